"""The control: the cosine of mean features, which cannot see order."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from rtw_tasks.arrays import Array, Arrays, Clips
from rtw_tasks.methods.base import Neighbours


class MeanPool(Neighbours):
    def query_bytes(self, n_frames: float, width: int) -> float:
        return 4 * width

    def encode(self, clips: Clips, built: Arrays) -> Tensor:
        means = torch.stack([torch.from_numpy(clip).float().mean(0) for clip in clips])
        return normalize(means.to(self.compute.device), dim=1)

    def similarities(self, queries: Tensor, clips: Clips, built: Arrays, groups: Array) -> Tensor:
        return self.encode([clips[start] for start in groups[:, 0]], built) @ queries.T

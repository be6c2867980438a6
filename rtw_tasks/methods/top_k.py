"""Class scores of a `Neighbours` method: every fraction, r_c and k from one pass over the pairs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rtw_tasks.arrays import Array, Arrays, Clips, blocks
from rtw_tasks.methods.base import Neighbours


class Cell(NamedTuple):
    """One way to score a class: its first `n_clips` clips, pooled `pool` at a time, and the `top_k` best of those."""

    n_clips: int
    pool: int
    top_k: int

    def groups(self) -> list[tuple[int, int]]:
        return [(start, min(self.pool, self.n_clips - start)) for start in range(0, self.n_clips, self.pool)]


def all_groups(cells: Sequence[Cell]) -> Array:
    """The references that the cells need, each once, by first clip."""
    return np.array(sorted({group for cell in cells for group in cell.groups()}), np.int64).reshape(-1, 2)


@torch.inference_mode()
def class_scores(method: Neighbours, queries: Any, clips: Clips, built: Arrays, cells: Sequence[Cell]) -> Array:
    """(cells, Q). A cell without references scores minus infinity."""
    groups = all_groups(cells)
    best: dict[Cell, Tensor] = {}
    for block in blocks(len(clips), method.block_size()):
        some = groups[slice(*np.searchsorted(groups[:, 0], [block.start, block.stop]))]
        if not len(some):
            continue
        similarities = method.similarities(queries, clips, built, some).T
        starts, sizes = some.T
        for cell in set(cells):
            mine = (starts % cell.pool == 0) & (sizes == np.minimum(cell.pool, cell.n_clips - starts))
            if mine.any():
                found = similarities[:, method.tensor(np.flatnonzero(mine))]
                found = torch.cat([best[cell], found], dim=1) if cell in best else found
                best[cell] = found.topk(min(cell.top_k, found.shape[1])).values
    nothing = np.full(len(queries), -np.inf, np.float32)
    return np.stack([best[cell].mean(1).cpu().numpy() if cell in best else nothing for cell in cells])

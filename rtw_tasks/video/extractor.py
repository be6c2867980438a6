"""Files to features, with decoding running ahead of the model."""

import os
from collections import deque
from collections.abc import Iterable, Iterator

import torch

from rtw_tasks.arrays import Array
from rtw_tasks.compute import Compute
from rtw_tasks.errors import BadVideoError
from rtw_tasks.settings.schema import Settings
from rtw_tasks.video.backbone import Backbone
from rtw_tasks.video.embedding import Embedder
from rtw_tasks.video.frames import Frames
from rtw_tasks.video.reader import DecoderPool, request_for

MOST_DECODERS = 32


def decoding_cores(compute: Compute) -> int:
    """A CPU worker's own cores; for an accelerator, its share of the node's."""
    if compute.device == "cpu":
        return torch.get_num_threads()
    return min(MOST_DECODERS, int(os.environ.get("RTW_CPUS_PER_GPU") or os.cpu_count() or 1))


class Extractor:
    def __init__(self, weights: bytes, settings: Settings, compute: Compute) -> None:
        self.embedder = Embedder(Backbone(weights, settings.backbone), compute)
        cores = decoding_cores(compute)
        # A CPU waits for its model, so few decoders with threads; an accelerator waits for frames, so many.
        processes = min(2, cores) if compute.device == "cpu" else cores
        self.request = request_for(settings.video, self.embedder.size, threads=min(cores, 8))
        self._pool = DecoderPool(processes, settings.video.timeout)

    def extract(self, locations: Iterable[str]) -> Iterator[Array | BadVideoError]:
        """For each clip in order, float16 (N, d) or why it cannot be read."""
        outcomes: deque[BadVideoError | None] = deque()

        def readable() -> Iterator[Frames]:
            for frames in self._pool.read(locations, self.request):
                outcomes.append(frames if isinstance(frames, BadVideoError) else None)
                if not isinstance(frames, BadVideoError):
                    yield frames

        for features in self.embedder.embed(readable()):
            while failure := outcomes.popleft():
                yield failure
            yield features
        yield from filter(None, outcomes)

    def close(self) -> None:
        self._pool.close()

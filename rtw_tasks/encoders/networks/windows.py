"""A network for clips, put to the pieces of a recording."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np

from rtw_tasks.arrays import blocks
from rtw_tasks.encoders.base import Network, Steps
from rtw_tasks.recordings import FRAMES_A_STEP
from rtw_tasks.video.frames import Sample


class InWindows:
    """Gives the network consecutive windows of `window` steps, with one frame for every `stride` steps."""

    def __init__(self, network: Network, window: int, stride: int = 1) -> None:
        self._network, self._window = network, window
        self._shown = np.arange(stride // 2, window, stride)
        self.frame_size = network.frame_size._replace(max_frames=None)

    def encode(self, clips: Iterable[Sample]) -> Iterator[dict[str, Steps]]:
        lengths: deque[int] = deque()

        def windows() -> Iterator[Sample]:
            for piece in clips:
                frames = piece.frames[::FRAMES_A_STEP]
                lengths.append(len(frames))
                for block in blocks(len(frames), self._window):
                    # The last window holds its last frame, as stretching it would slow the action down.
                    yield Sample(frames[np.minimum(block.start + self._shown, block.stop - 1)], None)

        encoded = self._network.encode(windows())
        for first in encoded:
            n_steps = lengths.popleft()
            parts = list(chain([first], islice(encoded, (n_steps - 1) // self._window)))
            streams = {}
            for name in first:
                values = np.concatenate([part[name].values for part in parts])
                nearest = (np.arange(n_steps) + 0.5) * len(values) / (len(parts) * self._window)
                streams[name] = Steps(values[nearest.astype(int)], None)
            yield streams

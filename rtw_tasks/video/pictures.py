"""Turning decoded frames into upright RGB pictures of the sizes that are wanted."""

from collections.abc import Sequence
from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from rtw_tasks.video.frames import Frames, FrameSize, Indices, Sample, Times, allocate, central, check_pixels, covering


class Collector:
    """Holds, for each size, the frames at its kept positions."""

    def __init__(
        self, first: av.VideoFrame, pixel_aspect: Fraction | None, sizes: Sequence[FrameSize], kept: list[Indices]
    ) -> None:
        self._kept = kept
        self._resizers = [Resizer(first, pixel_aspect, size) for size in sizes]
        self._frames = [
            allocate(len(positions), *resizer.shape) for positions, resizer in zip(kept, self._resizers, strict=True)
        ]

    def offer(self, position: int, frame: av.VideoFrame) -> None:
        for positions, resize, frames in zip(self._kept, self._resizers, self._frames, strict=True):
            slots = slice(positions.searchsorted(position), positions.searchsorted(position, side="right"))
            if slots.start < slots.stop:
                frames[slots] = resize(frame)

    def samples(self, times: Times) -> tuple[Sample, ...]:
        """`times` has one for every position."""
        return tuple(Sample(frames, times[kept]) for frames, kept in zip(self._frames, self._kept, strict=True))


class Resizer:
    """The clip's first frame settles how all of its frames are turned and stretched."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: Fraction | None, size: FrameSize) -> None:
        self._transpose, self._row_step, self._column_step = _orientation(first)
        upright = (first.width, first.height) if self._transpose else (first.height, first.width)
        stored_aspect = first.width * float(pixel_aspect or 1) / first.height
        aspect = 1 / stored_aspect if self._transpose else stored_aspect
        self.shape = size.shape_for(upright, aspect)
        height, width = covering(aspect, self.shape, size.crop)
        self._height, self._width = (width, height) if self._transpose else (height, width)
        self._scaler = VideoReformatter()

    def __call__(self, frame: av.VideoFrame) -> Frames:
        check_pixels(frame.height, frame.width)
        if frame.interlaced_frame:
            frame = _as_progressive(frame)
        scaled = self._scaler.reformat(frame, self._width, self._height, "rgb24", interpolation="BICUBIC", threads=1)
        picture = np.asarray(scaled.to_ndarray(), np.uint8)
        if self._transpose:
            picture = picture.transpose(1, 0, 2)
        return central(picture[:: self._row_step, :: self._column_step], self.shape)


def _as_progressive(frame: av.VideoFrame) -> av.VideoFrame:
    """The same pixels without the mark, which makes the scaler shrink each field alone and so keep the stripes."""
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1))
    graph.link_nodes(source, graph.add("setfield", "prog"), graph.add("buffersink")).configure()
    graph.vpush(frame)
    return graph.vpull()


def _orientation(frame: av.VideoFrame) -> tuple[bool, int, int]:
    """Whether to transpose, and then the direction of rows and of columns: rotation and mirroring at once."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, 1, 1
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    transpose = abs(b) > abs(a)
    rows, columns = (b, c) if transpose else (d, a)
    return transpose, -1 if rows < 0 else 1, -1 if columns < 0 else 1

"""What every decoder shares: the request, the answer, the limits and how a picture is fitted to a size."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtw_tasks.errors import BadVideoError

Frames = NDArray[np.uint8]
"""(N, height, width, 3), RGB, upright."""
Times = NDArray[np.float64]
"""(N,), seconds from the first frame shown."""
Indices = NDArray[np.int64]
Heartbeat = Callable[[], None]
"""Called whenever a decoder makes progress."""

DECODER_REVISION = 4
"""Part of the key of stored features. Raise it when any clip gives other frames, or a refused one becomes readable."""

MAX_PIXELS = 8192 * 8192
MAX_SECONDS = 24 * 3600
MAX_DECODED_BYTES = 8 << 30
_MOST_OBLONG = 4
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")


class FrameSize(NamedTuple):
    """One size in which frames are wanted."""

    shape: tuple[int, int] | None = None
    """(height, width). None keeps that of the clip's first frame."""
    max_frames: int | None = None
    """Keep at most this many, evenly spread from the first to the last."""
    crop: bool = False
    """Take the middle of the picture in place of stretching all of it."""
    height: int | None = None
    """In place of `shape`: this height, in the picture's own proportions."""

    def shape_for(self, stored: tuple[int, int], aspect: float) -> tuple[int, int]:
        """For a clip whose upright frames have this (height, width), and are shown with this ratio of the two."""
        if self.height:
            return self.height, round(self.height * min(max(aspect, 1 / _MOST_OBLONG), _MOST_OBLONG))
        return self.shape or stored


class FrameRequest(NamedTuple):
    sizes: tuple[FrameSize, ...] = (FrameSize(),)
    """All of them come from one decode."""
    fps: float | None = None
    """Keep at most this many frames a second."""
    decoder: str = "pyav"
    threads: int = 1
    start: float | None = None
    end: float | None = None
    """Keep the frames with start <= time < end, or else the one that is on show at `start`."""
    rate: float | None = None
    """Keep the frame on show at each tick, k / rate seconds, of the range. A frame may serve several ticks."""

    @property
    def has_range(self) -> bool:
        return self.start is not None or self.end is not None


class Sample(NamedTuple):
    """The frames that were kept in one size."""

    frames: Frames
    times: Times | None
    """None for a folder of frames, which has no clock."""


class Decoded(NamedTuple):
    samples: tuple[Sample, ...]
    """One for each of the request's sizes."""
    duration: float | None = None
    """Seconds from the first frame shown to the end of the last. None for a folder of frames."""
    notes: tuple[str, ...] = ()
    """What the user should know, such as that a damaged frame was skipped."""

    @property
    def frames(self) -> Frames:
        """In the first size."""
        return self.samples[0].frames

    @property
    def times(self) -> Times | None:
        return self.samples[0].times


class Probe(NamedTuple):
    """What a clip holds. A damaged frame may be counted, as it takes decoding to find one."""

    n_frames: int
    duration: float | None = None
    times: Times | None = None
    """Of every frame. This and the duration are None for a folder of frames."""


def check_pixels(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise BadVideoError(f"{width}×{height} is over the limit of {MAX_PIXELS // 10**6} million pixels a frame")


def check_duration(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise BadVideoError(f"the video is over the limit of {MAX_SECONDS // 3600} hours")


def allocate(count: int, height: int, width: int) -> Frames:
    if count * height * width * 3 > MAX_DECODED_BYTES:
        raise BadVideoError(
            f"{count} frames of {width}×{height} are over the limit of {MAX_DECODED_BYTES >> 30} GB; "
            "ask for fewer frames or a smaller size"
        )
    return np.empty((count, height, width, 3), np.uint8)


def covering(aspect: float, shape: tuple[int, int], crop: bool) -> tuple[int, int]:
    """The (height, width) to resize a picture to, so that `central` then gives `shape`."""
    height, width = shape
    if not crop:
        return shape
    return max(height, round(width / aspect)), max(width, round(height * aspect))


def central(picture: Frames, shape: tuple[int, int]) -> Frames:
    top, left = (picture.shape[0] - shape[0]) // 2, (picture.shape[1] - shape[1]) // 2
    return picture[top : top + shape[0], left : left + shape[1]]

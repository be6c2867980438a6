"""What every decoder shares: the request, the limits, which frames to keep and how to fit them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtw_tasks.arrays import evenly_spaced
from rtw_tasks.errors import BadVideoError

Frames = NDArray[np.uint8]
"""(N, height, width, 3), RGB, upright."""
Tick = Callable[[], None]
"""Called whenever a decoder makes progress."""

MAX_PIXELS = 8192 * 8192
MAX_SECONDS = 4 * 3600
MAX_DECODED_BYTES = 8 << 30
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")


class Request(NamedTuple):
    size: tuple[int, int] | None = None
    """(height, width) of the result; None keeps the first frame's."""
    max_frames: int | None = None
    fps: float | None = None
    crop: bool = False
    decoder: str = "pyav"
    threads: int = 1


def check_limits(height: int, width: int, seconds: float = 0) -> None:
    if height * width > MAX_PIXELS:
        raise BadVideoError(f"{width}×{height} is over the limit of {MAX_PIXELS // 10**6} million pixels a frame")
    if seconds > MAX_SECONDS:
        raise BadVideoError(f"{seconds / 3600:.1f} hours is over the limit of {MAX_SECONDS // 3600} hours")


def allocate(count: int, height: int, width: int) -> Frames:
    if count * height * width * 3 > MAX_DECODED_BYTES:
        raise BadVideoError(
            f"{count} frames of {width}×{height} are over the limit of {MAX_DECODED_BYTES >> 30} GB; "
            "ask for fewer frames or a smaller size"
        )
    return np.empty((count, height, width, 3), np.uint8)


def select(times: Sequence[float], request: Request) -> NDArray[np.int64]:
    """Indices of the frames to keep, given when each is shown."""
    kept = np.arange(len(times))
    if request.fps and len(times):
        # Containers round times to the millisecond, which must not move a frame into the tick before.
        ticks = np.floor((np.asarray(times) - times[0] + 1e-3) * request.fps)
        kept = np.unique(ticks, return_index=True)[1]
    return kept[evenly_spaced(len(kept), request.max_frames)]


def covering(aspect: float, size: tuple[int, int], crop: bool) -> tuple[int, int]:
    """The (height, width) to resize a picture to, so that `central` then gives `size`."""
    height, width = size
    if not crop:
        return size
    return max(height, round(width / aspect)), max(width, round(height * aspect))


def central(pictures: Frames, size: tuple[int, int]) -> Frames:
    top, left = (pictures.shape[-3] - size[0]) // 2, (pictures.shape[-2] - size[1]) // 2
    return pictures[..., top : top + size[0], left : left + size[1], :]

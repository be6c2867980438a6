"""Clips that are already pictures: a folder of frame images, or an array."""

from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from rtw_tasks.arrays import evenly_spaced
from rtw_tasks.errors import BadVideoError, first_line
from rtw_tasks.video.frames import Frames, Request, Tick, allocate, central, check_limits, covering


def decode(files: Iterable[IO[bytes]], count: int, request: Request, tick: Tick) -> Frames:
    def pictures() -> Iterator[Image.Image]:
        for file in files:
            tick()
            try:
                image = Image.open(file)
                check_limits(image.height, image.width)
                upright = ImageOps.exif_transpose(image)
                if upright.mode.startswith("I;16"):  # Pillow would clip 16-bit grey to white.
                    upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
                yield upright.convert("RGB")
            except Image.UnidentifiedImageError:
                raise BadVideoError("a frame is not a readable image") from None
            except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
                raise BadVideoError(f"a frame is not a readable image: {first_line(error)}") from None

    return _fit(pictures(), count, request)


def from_array(frames: Frames, request: Request) -> Frames:
    if frames.dtype != np.uint8 or frames.ndim != 4 or frames.shape[3] != 3 or not frames.size:
        raise BadVideoError(f"frames must be uint8 of shape (N, height, width, 3), not {frames.dtype} {frames.shape}")
    kept = evenly_spaced(len(frames), request.max_frames)
    return _fit((Image.fromarray(frames[index]) for index in kept), len(kept), request)


def _fit(pictures: Iterable[Image.Image], count: int, request: Request) -> Frames:
    for slot, picture in enumerate(pictures):
        if slot == 0:
            size = request.size or (picture.height, picture.width)
            frames = allocate(count, *size)
        height, width = covering(picture.width / picture.height, size, request.crop)
        frames[slot] = central(np.asarray(picture.resize((width, height), Image.Resampling.BICUBIC)), size)
    return frames

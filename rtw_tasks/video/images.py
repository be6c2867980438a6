"""Clips that are already pictures: a folder of frame images, or an array."""

from collections.abc import Callable
from io import BytesIO

import numpy as np
from PIL import Image, ImageOps

from rtw_tasks.arrays import evenly_spaced
from rtw_tasks.errors import BadVideoError, first_line
from rtw_tasks.video.frames import Decoded, FrameRequest, Frames, Sample, allocate, central, check_pixels, covering


def decode(read_file: Callable[[int], bytes], n_files: int, request: FrameRequest) -> Decoded:
    """Only the files that are kept are read, each once."""
    return _resize(lambda position: _open(read_file(position)), n_files, request)


def from_array(frames: Frames, request: FrameRequest) -> Decoded:
    check_array(frames)
    return _resize(lambda position: Image.fromarray(frames[position]), len(frames), request)


def check_array(frames: Frames) -> Frames:
    if frames.dtype != np.uint8 or frames.ndim != 4 or frames.shape[3] != 3 or not frames.size:
        raise BadVideoError(f"frames must be uint8 of shape (N, height, width, 3), not {frames.dtype} {frames.shape}")
    return frames


def _open(data: bytes) -> Image.Image:
    try:
        image = Image.open(BytesIO(data))
        check_pixels(image.height, image.width)
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith("I;16"):  # Pillow would clip 16-bit grey to white.
            upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
        return upright.convert("RGB")
    except Image.UnidentifiedImageError:
        raise BadVideoError("a frame is not a readable image") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        if getattr(error, "errno", None) or "out of memory" in str(error):  # The machine's fault, not the image's.
            raise
        raise BadVideoError(f"a frame is not a readable image: {first_line(error)}") from None


def _resize(picture_at: Callable[[int], Image.Image], count: int, request: FrameRequest) -> Decoded:
    kept = [evenly_spaced(count, size.max_frames) for size in request.sizes]
    samples: list[Sample] = []
    for position in np.unique(np.concatenate(kept)).tolist():
        picture = picture_at(position)
        if not samples:
            stored = picture.height, picture.width
            shapes = [size.shape_for(stored, picture.width / picture.height) for size in request.sizes]
            samples = [
                Sample(allocate(len(positions), *shape), None) for positions, shape in zip(kept, shapes, strict=True)
            ]
        for sample, positions, shape, size in zip(samples, kept, shapes, request.sizes, strict=True):
            if position in positions:
                height, width = covering(picture.width / picture.height, shape, size.crop)
                resized = np.asarray(picture.resize((width, height), Image.Resampling.BICUBIC))
                sample.frames[positions == position] = central(resized, shape)
    return Decoded(tuple(samples))

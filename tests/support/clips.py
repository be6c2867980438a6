"""Small clips written with PyAV."""

from fractions import Fraction

import av
import numpy as np


def numbered(count, height=48, width=64):
    """Frame n has the brightness 20 + 4n, and a white mark at its top left."""
    frames = (20 + 4 * np.arange(count, dtype=np.uint8))[:, None, None, None] + np.zeros((height, width, 3), np.uint8)
    frames[:, : height // 4, : width // 4] = 255
    return frames


def numbers(frames):
    return ((np.median(frames, axis=(1, 2, 3)) - 20) / 4).round().astype(int).tolist()


def write(path, frames, times=None, pix_fmt="yuv420p", configure=lambda stream: None):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libvpx-vp9" if path.suffix == ".webm" else "libx264", 10, options={"crf": "4"})
        stream.height, stream.width, stream.pix_fmt = *frames.shape[1:3], pix_fmt
        configure(stream)
        for number, picture in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts, frame.time_base = times[number] if times else number, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path

"""Decoding with decord, for comparison with other SSv2 code."""

from typing import IO

from rtw_tasks.errors import BadVideoError, RTWError
from rtw_tasks.video.frames import Frames, Request, Tick, allocate, central, covering, select
from rtw_tasks.video.pyav_decoder import frame_times


def decode(file: IO[bytes], request: Request, tick: Tick) -> Frames:
    try:
        import decord
    except ImportError:
        raise RTWError("video.decoder: decord is not installed; it has wheels for x86 Linux only") from None

    def reader(height: int = -1, width: int = -1) -> decord.VideoReader:
        file.seek(0)
        return decord.VideoReader(file, height=height, width=width, num_threads=1)  # More threads fail on VP9.

    times = frame_times(file, tick)  # decord itself notices neither a cut file nor a lost frame.
    try:
        height, width, _ = reader().next().shape
        size = request.size or (height, width)
        video = reader(*covering(width / height, size, request.crop))
        if len(video) != len(times):
            raise BadVideoError(f"decord finds {len(video)} of {len(times)} frames; use video.decoder=pyav")
        slots = {index: slot for slot, index in enumerate(select(times, request).tolist())}
        frames = allocate(len(slots), *size)
        for index in range(len(times)):  # In sequence: decord's seeks land on wrong frames.
            tick()
            picture = video.next()
            if index in slots:
                frames[slots[index]] = central(picture.asnumpy(), size)
    except (decord.DECORDError, RuntimeError, StopIteration):
        raise BadVideoError("decord cannot read this video; use video.decoder=pyav") from None
    return frames

"""Decoding with decord, for comparison with other SSv2 code."""

import math

from rtw_tasks.errors import BadVideoError, RTWError
from rtw_tasks.video.clip_bytes import Cursor
from rtw_tasks.video.frames import (
    Decoded,
    FrameRequest,
    Frames,
    FrameSize,
    Indices,
    Sample,
    allocate,
    central,
    covering,
)
from rtw_tasks.video.recording import Recording
from rtw_tasks.video.selection import select


def decode(recording: Recording, request: FrameRequest) -> Decoded:
    timeline = recording.timeline  # decord itself notices neither a cut file nor a lost frame.
    stamps = timeline.stamps[timeline.rows_shown_from(-math.inf)]
    times, duration = recording.seconds(stamps, stamps[0]), float(recording.seconds(timeline.end, stamps[0]))
    samples = tuple(
        Sample(_read(recording, len(times), kept, size), times[kept])
        for kept, size in zip(select(times, duration, request), request.sizes, strict=True)
    )
    return Decoded(samples, duration, recording.notes)


def _read(recording: Recording, n_frames: int, kept: Indices, size: FrameSize) -> Frames:
    try:
        import decord
    except ImportError:
        raise RTWError("video.decoder: decord is not installed; it has wheels for x86 Linux only") from None

    def reader(height: int = -1, width: int = -1) -> decord.VideoReader:
        file = Cursor(recording.clip)
        return decord.VideoReader(file, height=height, width=width, num_threads=1)  # More threads fail on VP9.

    try:
        height, width, _ = reader().next().shape
        shape = size.shape_for((height, width), width / height)
        video = reader(*covering(width / height, shape, size.crop))
        if len(video) != n_frames:
            raise BadVideoError(f"decord finds {len(video)} of {n_frames} frames; use video.decoder=pyav")
        frames = allocate(len(kept), *shape)
        for position in range(kept.max(initial=-1) + 1):  # In sequence: decord's seeks land on wrong frames.
            recording.heartbeat()
            picture = video.next()
            if position in kept:
                frames[kept == position] = central(picture.asnumpy(), shape)
    except (decord.DECORDError, RuntimeError, StopIteration):
        raise BadVideoError("decord cannot read this video; use video.decoder=pyav") from None
    return frames

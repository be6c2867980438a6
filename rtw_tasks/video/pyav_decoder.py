"""Decoding with PyAV: the frames that the ffmpeg command line shows."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import IO

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from rtw_tasks.errors import BadVideoError
from rtw_tasks.video.frames import Frames, Request, Tick, allocate, central, check_limits, covering, select

LARGE_FRAME = 1280 * 720


def decode(file: IO[bytes], request: Request, tick: Tick) -> Frames:
    expected = frame_times(file, tick)
    frames, times = _decode(file, expected, request, tick)
    if len(times) != len(expected):  # Some packets show no frame, so the wrong ones may have been kept.
        frames, _ = _decode(file, times, request, tick)
    return frames


def frame_times(file: IO[bytes], tick: Tick) -> list[float]:
    """When each frame is shown, from the packets alone. Refuses a clip that is cut short or too large."""
    with _open(file) as (container, stream):
        declared = (container.duration or 0) / av.time_base
        check_limits(stream.height, stream.width, declared)
        times: list[float] = []
        end = 0.0
        for packet in container.demux():
            tick()
            stamp = packet.dts if packet.pts is None else packet.pts
            if stamp is not None and packet.time_base:
                end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index == stream.index and packet.size and not packet.is_discard:
                known = stamp is not None and packet.time_base
                times.append(float(stamp * packet.time_base) if known else _by_rate(len(times), stream))  # type: ignore[operator]
    times.sort()
    if not times:
        raise BadVideoError("the video holds no frames")
    check_limits(0, 0, times[-1] - times[0])
    # A cut webm ends early without an error. The last frame may last as long as the longest before it.
    slack = 0.25 + 0.02 * declared + max((after - before for before, after in pairwise(times)), default=0)
    if end + slack < declared:
        raise BadVideoError(f"the file is cut short: it ends at {end:.1f} s of {declared:.1f} s")
    return times


@contextmanager
def _open(file: IO[bytes]) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    if not file.seek(0, 2):
        raise BadVideoError("the file is empty")
    file.seek(0)
    try:
        # With no protocol allowed, a playlist posing as a video cannot make FFmpeg open anything else.
        with av.open(file, "r", container_options={"protocol_whitelist": "none"}, metadata_errors="ignore") as opened:
            streams = [s for s in opened.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
            if not streams or streams[0].codec_context is None:
                raise BadVideoError("the file has no video stream that can be decoded")
            yield opened, streams[0]
    except av.FFmpegError as error:
        raise BadVideoError(f"not a readable video: {error.strerror}") from None


def _by_rate(index: int, stream: av.VideoStream) -> float:
    return index / float(stream.guessed_rate or 25)


def _decode(file: IO[bytes], expected: list[float], request: Request, tick: Tick) -> tuple[Frames, list[float]]:
    slots = {index: slot for slot, index in enumerate(select(expected, request).tolist())}
    frames, times = None, list[float]()
    scaler = VideoReformatter()
    with _open(file) as (container, stream):
        stream.thread_type = "AUTO"
        stream.thread_count = request.threads if stream.height * stream.width >= LARGE_FRAME else 1
        for index, frame in enumerate(container.decode(stream)):
            tick()
            times.append(_by_rate(index, stream) if frame.time is None else frame.time)
            if index not in slots:
                continue
            if frames is None:
                transpose, rows, columns = _orientation(frame)
                swap = -1 if transpose else 1
                size = request.size or (frame.height, frame.width)[::swap]
                aspect = (frame.width * float(stream.sample_aspect_ratio or 1) / frame.height) ** swap
                height, width = covering(aspect, (size[0], size[1]), request.crop)[::swap]
                frames = allocate(len(slots), *size)
            check_limits(frame.height, frame.width)
            picture = scaler.reformat(frame, width, height, "rgb24", interpolation="BICUBIC", threads=1).to_ndarray()
            upright = (picture.transpose(1, 0, 2) if transpose else picture)[::rows, ::columns]
            frames[slots[index]] = central(upright, (size[0], size[1]))  # type: ignore[arg-type]
    if frames is None:
        raise BadVideoError("no frame of the video can be decoded")
    return frames, times


def _orientation(frame: av.VideoFrame) -> tuple[bool, int, int]:
    """Whether to transpose, and then the direction of rows and of columns: rotation and mirroring at once."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, 1, 1
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    transpose = abs(b) > abs(a)
    rows, columns = (b, c) if transpose else (d, a)
    return transpose, -1 if rows < 0 else 1, -1 if columns < 0 else 1

"""Reading clips: child processes that can be replaced decode them, and ask this one for the bytes."""

import os
import pickle
import socket
import subprocess
import sys
import warnings
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import LifoQueue
from typing import Any, Self, TypeVar

import numpy as np

from rtw_tasks import files
from rtw_tasks.errors import BadVideoError, DecoderFailedError, RTWError, TimeRangeError, VideoWarning
from rtw_tasks.settings.sections import VideoSettings
from rtw_tasks.settings.values import validated
from rtw_tasks.video.clip_file import open_clip
from rtw_tasks.video.frame_files import frame_names
from rtw_tasks.video.frames import Decoded, FrameRequest, Frames, FrameSize, Probe
from rtw_tasks.video.messages import FolderJob, VideoJob, send
from rtw_tasks.video.selection import check_request

T = TypeVar("T")
U = TypeVar("U")

_PROBES_AT_ONCE = 8


class Decoder:
    """One child process, started on demand."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False

    def read(self, location: str, request: FrameRequest) -> Decoded:
        """A location that ends with a slash is a folder of frames."""
        check_request(request)
        if not location.endswith("/"):
            return self._ask_of_video(location, request)
        if request.has_range or request.rate:
            raise TimeRangeError("a folder of frames has no clock, so no time in it can be found")
        images = _frame_files(location)
        return self._ask(FolderJob(len(images), request), lambda number: b"".join(files.read_chunks(images[number])))

    def probe(self, location: str) -> Probe:
        if location.endswith("/"):
            return Probe(len(_frame_files(location)))
        return self._ask_of_video(location, None)

    def close(self) -> None:
        """For good. Another thread may be reading, and must not take this for a crash and start over."""
        self._closed = True
        self._stop()

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.wait()
            with suppress(OSError):
                self._channel.close()

    def _start(self) -> None:
        if self._closed:
            raise RTWError("the decoder was closed")
        ours, theirs = socket.socketpair()
        with ours, theirs:
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OMP_NUM_THREADS": "1"}
            command = [sys.executable, "-P", "-m", "rtw_tasks.video.child"]
            self._process = subprocess.Popen(command, stdin=theirs.fileno(), env=environment)
            self._channel = ours.makefile("rwb")
            theirs.close()
            try:
                pickle.load(self._channel)
            except EOFError:
                raise RTWError("the decoding process could not start") from None
            ours.settimeout(self.timeout)

    def _ask_of_video(self, location: str, request: FrameRequest | None) -> Any:
        with open_clip(location, whole=request is not None and not request.has_range) as clip:
            return self._ask(VideoJob(clip.preface, request), clip.read)

    def _ask(self, job: VideoJob | FolderJob, supply: Callable[..., bytes]) -> Any:
        """`supply` is called with the fields of each want."""
        answer = self._exchange(job, supply)
        if isinstance(answer, DecoderFailedError):  # A new process often succeeds, and one thread needs less memory.
            if job.request:
                job = job._replace(request=job.request._replace(threads=1))
            answer = self._exchange(job, supply)
        if isinstance(answer, RTWError):
            raise answer
        return answer

    def _exchange(self, job: VideoJob | FolderJob, supply: Callable[..., bytes]) -> Decoded | Probe | RTWError:
        try:
            if not self._process:
                self._start()
            answer = self._converse(job, supply)
        except BaseException:
            self._stop()
            raise
        if isinstance(answer, DecoderFailedError):
            self._stop()
        return answer

    def _converse(self, job: VideoJob | FolderJob, supply: Callable[..., bytes]) -> Decoded | Probe | RTWError:
        try:
            send(self._channel, job)
            while not isinstance(message := pickle.load(self._channel), Decoded | Probe | RTWError):
                if message is not None:
                    send(self._channel, supply(*message))
        except TimeoutError:
            return DecoderFailedError(f"the decoder made no progress for {self.timeout:g} s")
        except (EOFError, ConnectionError, pickle.UnpicklingError):
            return DecoderFailedError("the decoder crashed")
        return message


class DecoderPool:
    """Decodes clips ahead of their consumer, in order. One of the `failures` is given in place of its clip."""

    def __init__(self, size: int, timeout: float, failures: tuple[type[Exception], ...] = (BadVideoError,)) -> None:
        self._failures = failures
        self._decoders = [Decoder(timeout) for _ in range(size)]
        self._idle: LifoQueue[Decoder] = LifoQueue()
        for decoder in self._decoders:
            self._idle.put(decoder)
        self._threads = ThreadPoolExecutor(size)

    def read(self, clips: Iterable[tuple[str, FrameRequest]]) -> Iterator[Decoded | Exception]:
        """For each location and what is wanted of it, the frames or why it cannot be read."""
        return self._map(lambda decoder, clip: decoder.read(*clip), clips)

    def probe(self, locations: Iterable[str]) -> Iterator[Probe | Exception]:
        return self._map(Decoder.probe, locations)

    def _map(self, work: Callable[[Decoder, T], U], items: Iterable[T]) -> Iterator[U | Exception]:
        def on_idle_decoder(item: T) -> U | Exception:
            decoder = self._idle.get()
            try:
                return work(decoder, item)
            except self._failures as error:
                return error
            finally:
                self._idle.put(decoder)

        ahead: deque[Future[U | Exception]] = deque()
        for item in items:
            ahead.append(self._threads.submit(on_idle_decoder, item))
            if len(ahead) > 2 * len(self._decoders):
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for decoder in self._decoders:
            decoder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def probe_all(
    locations: Collection[str], timeout: float, failures: tuple[type[Exception], ...] = (BadVideoError,)
) -> Iterator[Probe | Exception]:
    """What each clip holds, or else one of the `failures`."""
    with DecoderPool(max(1, min(len(locations), _PROBES_AT_ONCE, os.cpu_count() or 1)), timeout, failures) as pool:
        yield from pool.probe(locations)


def request_for(video: VideoSettings, shape: tuple[int, int], threads: int = 1) -> FrameRequest:
    size = FrameSize(shape, video.max_frames, video.crop)
    return FrameRequest((size,), fps=video.fps, decoder=video.decoder, threads=threads)


def warn_of_notes(location: str, notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(f"{files.redacted(location)}: {note}", VideoWarning, stacklevel=3)


def _frame_files(folder: str) -> list[str]:
    paths = files.attempt(folder, lambda fs, path: fs.ls(path, detail=False))
    return [folder + name for name in frame_names(path.rpartition("/")[2] for path in paths)]


def clip_location(source: str | Path) -> str:
    """A user's path or URL in the form that `Decoder.read` takes."""
    location = str(source) if files.is_url(str(source)) else files.absolute(source)
    if files.is_web(location):
        return location
    is_folder = files.attempt(location, lambda fs, path: fs.info(path))["type"] == "directory"
    return location.rstrip("/") + "/" if is_folder else location


def read_video(
    source: str | Path,
    *,
    start: float | None = None,
    end: float | None = None,
    size: int | tuple[int, int] | None = None,
    max_frames: int | None = None,
    fps: float | None = None,
    crop: bool = False,
    decoder: str = "pyav",
) -> Frames:
    """A video file or a folder of frames, local or at a URL, as upright uint8 (N, height, width, 3).

    By default every frame, at its stored size. `size` is a side or (height, width). `start` and `end` are seconds
    from the first frame shown. A damaged frame is skipped, with a VideoWarning.
    """
    if isinstance(start, str) or isinstance(end, str):
        raise RTWError("start and end are numbers of seconds, such as 65.5")
    video = validated(VideoSettings, {"fps": fps, "decoder": decoder}, "video")
    shape = (int(size), int(size)) if isinstance(size, int | np.integer) else size
    if min(shape or (1,)) < 1 or (max_frames is not None and max_frames < 1):
        raise RTWError("size and max_frames must be positive")
    sizes = (FrameSize(shape, max_frames, crop),)
    threads = min(8, os.cpu_count() or 1)
    request = FrameRequest(sizes, start=start, end=end, fps=video.fps, decoder=video.decoder, threads=threads)
    with DecoderPool(1, video.timeout) as pool:
        (decoded,) = pool.read([(clip_location(source), request)])
    if isinstance(decoded, Exception):
        raise type(decoded)(f"{files.redacted(str(source))}: {decoded}")
    warn_of_notes(str(source), decoded.notes)
    return decoded.frames

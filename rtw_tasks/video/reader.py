"""Reading clips: fetch the bytes here, and decode them in child processes that can be replaced."""

import os
import pickle
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import LifoQueue
from typing import Self

from natsort import natsorted, ns

from rtw_tasks import files
from rtw_tasks.arrays import evenly_spaced
from rtw_tasks.errors import BadVideoError, DecoderStalledError, RTWError
from rtw_tasks.settings.loading import make_settings
from rtw_tasks.settings.schema import VideoSettings
from rtw_tasks.video.child import send
from rtw_tasks.video.frames import IMAGE_SUFFIXES, Frames, Request


class Decoder:
    """One child process, started on demand."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False

    def read(self, location: str, request: Request) -> Frames:
        """A location that ends with a slash is a folder of frames."""
        parts = _frame_files(location, request) if location.endswith("/") else []
        # The first failure may be the machine's (memory, a signal); only a second one is the clip's.
        with suppress(EOFError, ConnectionError, TimeoutError, pickle.UnpicklingError):
            return self._exchange(location, parts, request)
        try:
            return self._exchange(location, parts, request)
        except TimeoutError:
            raise DecoderStalledError(f"the decoder made no progress for {self.timeout:g} s") from None
        except (EOFError, ConnectionError, pickle.UnpicklingError):
            raise BadVideoError("the decoder crashed") from None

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

    def _exchange(self, location: str, parts: list[str], request: Request) -> Frames:
        try:
            if not self._process:
                self._start()
            with suppress(ConnectionError):  # A child that gave up early has left its reason to be read.
                send(self._channel, (request, len(parts)))
                for part in parts or [location]:
                    for chunk in files.read_chunks(part):
                        send(self._channel, chunk)
                    send(self._channel, None)
            while (answer := pickle.load(self._channel)) is None:
                pass
            if isinstance(answer, RTWError):
                raise answer
        except BaseException:
            self._stop()
            raise
        return answer


class DecoderPool:
    """Decodes clips ahead of their consumer, in order."""

    def __init__(self, size: int, timeout: float) -> None:
        self._decoders = [Decoder(timeout) for _ in range(size)]
        self._idle: LifoQueue[Decoder] = LifoQueue()
        for decoder in self._decoders:
            self._idle.put(decoder)
        self._threads = ThreadPoolExecutor(size)

    def read(self, locations: Iterable[str], request: Request) -> Iterator[Frames | BadVideoError]:
        ahead: deque[Future[Frames | BadVideoError]] = deque()
        for location in locations:
            ahead.append(self._threads.submit(self._read, location, request))
            if len(ahead) > 2 * len(self._decoders):
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()

    def _read(self, location: str, request: Request) -> Frames | BadVideoError:
        decoder = self._idle.get()
        try:
            return decoder.read(location, request)
        except BadVideoError as error:
            return error
        finally:
            self._idle.put(decoder)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for decoder in self._decoders:
            decoder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def request_for(video: VideoSettings, size: tuple[int, int], threads: int = 1) -> Request:
    return Request(size, video.max_frames, video.fps, video.crop, video.decoder, threads)


def is_frame(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES) and not name.rpartition("/")[2].startswith(".")


def _frame_files(folder: str, request: Request) -> list[str]:
    paths = files.attempt(folder, lambda fs, path: fs.ls(path, detail=False))
    names = natsorted((path.rpartition("/")[2] for path in paths if is_frame(path)), alg=ns.IGNORECASE)
    if not names:
        raise BadVideoError("the folder holds no frame images")
    return [folder + names[index] for index in evenly_spaced(len(names), request.max_frames)]


def clip_location(source: str | Path) -> str:
    """A user's path or URL in the form that `Decoder.read` takes."""
    location = str(source) if files.is_url(str(source)) else files.absolute(source)
    if location.startswith(("http://", "https://")):
        return location
    is_folder = files.attempt(location, lambda fs, path: fs.info(path))["type"] == "directory"
    return location.rstrip("/") + "/" if is_folder else location


def read_video(
    source: str | Path,
    *,
    size: int | tuple[int, int] | None = None,
    max_frames: int | None = None,
    fps: float | None = None,
    crop: bool = False,
    decoder: str = "pyav",
) -> Frames:
    """A video file or a folder of frames, local or at a URL, as upright uint8 (N, height, width, 3).

    By default every frame, at its stored size. `size` is a side or (height, width).
    """
    video = make_settings({"video.fps": fps, "video.decoder": decoder}).video
    shape = (size, size) if isinstance(size, int) else size
    if min(shape or (1,)) < 1 or (max_frames is not None and max_frames < 1):
        raise RTWError("size and max_frames must be positive")
    request = Request(shape, max_frames, video.fps, crop, video.decoder, threads=min(8, os.cpu_count() or 1))
    with DecoderPool(1, video.timeout) as pool:
        (frames,) = pool.read([clip_location(source)], request)
    if isinstance(frames, BadVideoError):
        raise BadVideoError(f"{files.redacted(str(source))}: {frames}")
    return frames

"""The decoding process. It gets bytes on a socket and never a path, so its failures are the clip's alone.

In: a Request and the number of images (0 for a video), then each file as chunks that end with None.
Out: None as a sign of progress, then the frames or an error.
"""

import os
import pickle
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from rtw_tasks.errors import BadVideoError, RTWError, StorageError, first_line
from rtw_tasks.video import images
from rtw_tasks.video.frames import Frames, Request, Tick

IN_MEMORY_BYTES = 32 << 20


def send(channel: Any, message: object) -> None:
    pickle.dump(message, channel, protocol=5)
    channel.flush()


def _receive_files(channel: Any, count: int) -> Iterator[IO[bytes]]:
    for _ in range(count):
        with SpooledTemporaryFile(IN_MEMORY_BYTES) as file:
            while (chunk := pickle.load(channel)) is not None:
                try:
                    file.write(chunk)
                except OSError as error:
                    raise StorageError(f"the temporary folder: {error.strerror}") from None
            file.seek(0)
            yield file


def _decode(channel: Any, request: Request, n_images: int, tick: Tick) -> Frames:
    files = _receive_files(channel, n_images or 1)
    if n_images:
        return images.decode(files, n_images, request, lambda: None)  # The sender sees its files being taken.
    decoder = import_module(f"rtw_tasks.video.{request.decoder}_decoder")
    return decoder.decode(next(files), request, tick)


def serve(channel: Any) -> None:
    last_sign = 0.0

    def tick() -> None:
        nonlocal last_sign
        if time.monotonic() - last_sign > 0.2:
            last_sign = time.monotonic()
            send(channel, None)

    send(channel, None)
    while True:
        request, n_images = pickle.load(channel)
        last_sign = time.monotonic()
        try:
            send(channel, _decode(channel, request, n_images, tick))
        except Exception as error:
            send(
                channel, error if isinstance(error, RTWError) else BadVideoError(f"cannot decode: {first_line(error)}")
            )
            return  # Unread chunks may remain, so the next clip gets a new process.


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C must not look like a clip that crashed the decoder.
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()
    import_module("rtw_tasks.video.pyav_decoder")  # Before the first sign, so that a broken install blames no clip.
    with suppress(EOFError, ConnectionError):
        serve(socket.socket(fileno=0).makefile("rwb"))

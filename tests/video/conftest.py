import functools
import threading
from types import SimpleNamespace

import pytest

from rtw_tasks.video.frames import FrameRequest
from rtw_tasks.video.reader import Decoder
from tests.video.kinds import DAMAGED_KINDS, SOUND_KINDS, make_all


@pytest.fixture(scope="session")
def clip_of_kind(tmp_path_factory):
    """Gives the path of each kind of readable clip."""
    make_all(SOUND_KINDS | DAMAGED_KINDS, folder := tmp_path_factory.mktemp("kinds"))
    return folder.joinpath


@pytest.fixture(scope="session")
def decoder():
    decoder = Decoder(timeout=60)
    yield decoder
    decoder.close()


@pytest.fixture(scope="session")
def whole_of_kind(decoder, clip_of_kind):
    """Decodes each kind in full once."""
    return functools.cache(lambda kind: decoder.read(str(clip_of_kind(kind)), FrameRequest()))


@pytest.fixture
def shared_decoder(decoder, monkeypatch):
    """Spares each call of read_video the start of a process."""
    turn = threading.Lock()  # A pool would otherwise talk to the one process from several threads at once.

    def read(location, request):
        with turn:
            return decoder.read(location, request)

    borrowed = SimpleNamespace(read=read, close=lambda: None)
    monkeypatch.setattr("rtw_tasks.video.reader.Decoder", lambda timeout: borrowed)

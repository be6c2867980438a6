import os
import subprocess
import sys
import threading
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from rtw_tasks import files
from rtw_tasks.store import cache
from tests.support.cached import read_cached
from tests.support.environment import ROOT

SIZE = 100_000


class Remote:
    """A web server that counts how often each file is fetched."""

    def __init__(self, folder):
        self.folder, self.fetches = folder, Counter()
        folder.mkdir()
        fetches = self.fetches

        class Handler(SimpleHTTPRequestHandler):
            def do_GET(self):
                fetches[self.path[1:]] += 1
                super().do_GET()

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def url(self, name):
        return f"http://127.0.0.1:{self.server.server_port}/{name}"

    def put(self, name, seed=0, size=SIZE):
        data = np.random.default_rng(seed).bytes(size)
        (self.folder / name).write_bytes(data)
        return self.url(name), data


@pytest.fixture
def remote(tmp_path):
    remote = Remote(tmp_path / "remote")
    yield remote
    remote.server.shutdown()
    remote.server.server_close()


def bytes_kept():
    return sum(path.stat().st_size for path in cache.folder().iterdir())


@pytest.mark.parametrize("size", [0, SIZE, files.CHUNK_BYTES + 1])
def test_a_file_is_fetched_once_for_each_version(remote, size):
    for seed, version in enumerate(("one", "two")):
        url, data = remote.put("a", seed, size)
        assert [read_cached(url, version, 1) for _ in range(3)] == [data] * 3
    assert remote.fetches == {"a": 2}


def test_processes_that_want_the_same_files_fetch_each_once(remote):
    urls = [remote.put(str(number), number)[0] for number in range(20)]
    program = (
        "import sys; from rtw_tasks import files; from rtw_tasks.store import cache; files.filesystem(sys.argv[1]);"
        "print(flush=True); input(); from tests.support.cached import read_cached;"
        "print(sum(len(read_cached(url, '', 1)) for url in sys.argv[1:]))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-c", program, *urls], cwd=ROOT, **pipes) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    assert files.in_threads(lambda process: int(process.communicate("\n")[0]), processes) == [20 * SIZE] * 2
    assert set(remote.fetches.values()) == {1}


@pytest.mark.parametrize("damage", ["flipped", "short", "gone", "no receipt", "ledger"])
def test_a_damaged_entry_is_fetched_again(remote, damage):
    url, data = remote.put("a")
    with cache.local_copy(url, "", 1) as location:
        path = Path(location)
    if damage in ("flipped", "short", "ledger"):
        path.write_bytes(data[:-1] + (b"" if damage == "short" else bytes([data[-1] ^ 1])))
    else:
        (path if damage == "gone" else path.with_suffix(".crc")).unlink()
    if damage == "ledger":
        path.with_name(".bytes").write_bytes(b"\xff")
    assert [read_cached(url, "", 1) for _ in range(2)] == [data] * 2
    assert remote.fetches == {"a": 2}


def test_the_bound_holds_and_spares_what_is_recent_or_in_use(remote):
    bound = 6 * SIZE
    (held, held_data), (favourite, _) = remote.put("held", 100), remote.put("favourite", 101)
    with cache.local_copy(held, "", bound / 1e9) as location:
        for number in range(20):
            for url in (favourite, remote.put(str(number), number)[0]):
                cache.fetch(url, "", bound / 1e9)
                assert bytes_kept() <= bound
        assert Path(location).read_bytes() == held_data
    assert remote.fetches["favourite"] == 1


def test_threads_get_the_right_bytes_while_they_evict_each_other(remote):
    remotes = [remote.put(str(number), number) for number in range(12)]
    wanted = [remotes[number] for number in np.random.default_rng(0).integers(0, 12, 150)]
    assert all(files.in_threads(lambda pair: read_cached(pair[0], "", 3 * SIZE / 1e9) == pair[1], wanted))


def test_only_its_user_can_read_it(remote):
    cache.folder().mkdir(parents=True)
    cache.folder().chmod(0o777)
    cache.fetch(remote.put("a")[0], "", 1)
    assert not any(path.stat().st_mode & 0o077 for path in (cache.folder(), *cache.folder().iterdir()))


@pytest.mark.parametrize("obstacle", ["a file", "another user"])
def test_without_a_usable_folder_the_file_itself_is_read(remote, monkeypatch, obstacle):
    url, data = remote.put("a")
    cache.folder().parent.mkdir(parents=True)
    if obstacle == "a file":
        cache.folder().touch()
    else:
        monkeypatch.setattr(os, "getuid", lambda: os.geteuid() + 1)
    with pytest.warns(UserWarning, match="nothing is cached in"):
        assert read_cached(url, "", 1) == data


def test_local_files_and_a_bound_of_zero_pass_it_by(remote):
    url, data = remote.put("a")
    assert read_cached(url, "", 0) == read_cached(str(remote.folder / "a"), "", 1) == data
    assert not cache.folder().exists()
    with pytest.raises(FileNotFoundError, match="absent: not found"):
        cache.fetch(remote.url("absent"), "", 1)

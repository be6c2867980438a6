import os
import shutil
from pathlib import Path

import pytest

from tests.support import environment  # noqa: F401 (sets the variables that keep every test on this machine)


def pytest_configure(config):
    if config.pluginmanager.has_plugin("hypothesispytest"):  # A bare GPU machine runs tests/gpu without it.
        from hypothesis import settings

        settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
        settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """Real clips and tools that are not part of the project."""
    folder = Path(os.environ.get("RTW_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip("the real clips are not here (RTW_SHARED)")
    return folder


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """32 drawn clips in SSv2's layout."""
    from rtw_tasks.datasets.demo import draw_dataset

    return draw_dataset(tmp_path_factory.mktemp("drawn") / "ssv2", per_class=4)


@pytest.fixture(scope="session")
def pristine(drawn, tmp_path_factory):
    """Four of its classes as folders, with three clips to train on and one to test."""
    root = tmp_path_factory.mktemp("folders")
    for number in range(16):
        folder = root / ("test" if number % 4 == 3 else "train") / ("near", "far", "cover", "uncover")[number // 4]
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(drawn / "20bn-something-something-v2" / f"{number + 1}.webm", folder)
    return root


@pytest.fixture
def folders(pristine, tmp_path):
    """A copy that a test may change."""
    return shutil.copytree(pristine, tmp_path / "data")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Overrides for a tiny random ViT and a tiny Transformer, in float32."""
    from tests.support.models import tiny_overrides

    return tiny_overrides(tmp_path_factory.mktemp("weights") / "tiny.safetensors")


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

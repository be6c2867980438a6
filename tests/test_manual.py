"""The manual's walk-throughs, run as they are written, on drawn data and with tiny networks.

Flows run their stages in this process. tests/flows runs them on Prefect and Ray.
"""

import json
import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

from rtw_flows.cli import main
from rtw_tasks import VideoClassifier
from rtw_tasks.api.answering import batch
from rtw_tasks.datasets.demo_recordings import draw_labelled_recordings
from rtw_tasks.datasets.ssv2 import VIDEOS
from rtw_tasks.pipeline import evaluation
from rtw_tasks.pipeline.run import recorded_here
from rtw_tasks.report.page import write_report
from rtw_tasks.report.summary import Summary
from tests.support.commands import sets
from tests.support.environment import ROOT

# Where a command has the word, these follow it.
SMALLER = {
    "episodes": ["episodes={count: 5, ways: 3, shots: 1}"],
    "splits": ["splits.count=2"],
    "ssv2-paper": ["finetune={epochs: 1, batch_size: 8}"],
}
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def without_servers(request):
    with recorded_here(request.command, request.settings, request.dataset, request.store) as run:
        if request.batch:
            return batch.predict(run, request.batch, request.encoders, evaluation.call_directly)
        evaluation.evaluate(run, request.encoders)
    return write_report(Summary(run.store, run.record))


@pytest.fixture
def follow(tiny, tmp_path, monkeypatch):
    """Runs a page's `rtw` commands and Python examples in order, in the current folder."""
    monkeypatch.chdir(tmp_path)
    for command in ("evaluate", "predict"):
        monkeypatch.setattr(f"rtw_flows.commands.{command}.launch", without_servers)
    small = [override for override in tiny if not override.startswith("rtw.")]

    def run_page(name):
        text = (ROOT / name).read_text().replace("/data/", f"{tmp_path}/").replace("\\\n", "")
        for language, code in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
            if language == "python":
                exec(code.replace('VideoClassifier("accurate")', f'VideoClassifier("accurate", {small})'), {})
            for line in re.findall(r"^rtw (.*)", code, re.MULTILINE):
                arguments = shlex.split(line, comments=True)
                if arguments[0] in ("fit", "evaluate"):
                    arguments += sets(*small, *(own for word in SMALLER if word in line for own in SMALLER[word]))
                assert main(arguments) == 0, line

    return run_page


@pytest.fixture
def clips(pristine, tmp_path):
    shutil.copytree(pristine, tmp_path / "clips")
    for name in ("incoming", "more-clips"):
        shutil.copytree(pristine / "test", tmp_path / name)
    shutil.copy(pristine / "test/near/4.webm", tmp_path / "new.mp4")


@pytest.fixture
def recordings(tmp_path):
    rows = pd.read_csv(draw_labelled_recordings(tmp_path / "videos", 3, 16))
    rows.assign(video="videos/" + rows["video"]).to_csv(tmp_path / "labels.csv", index=False)
    shutil.copy(tmp_path / "videos/take1.webm", tmp_path / "wednesday.mp4")


def test_the_readme(follow, clips, recordings):
    follow("README.md")
    assert all(Path(name).exists() for name in ("why.png", "events.html", "store/results"))


def test_classifying_clips(follow, clips):
    follow("docs/classify.md")
    assert len(pd.read_csv("answers.csv")) == 4
    assert all(Path(name).exists() for name in ("my.html", "answers.html", "why.png"))


def test_finding_actions(follow, recordings):
    follow("docs/recordings.md")
    assert VideoClassifier.load("mice2.rtw").description.detection
    assert len(pd.read_parquet("store/detection")) > 0


def test_experiments(follow, clips):
    follow("docs/experiments.md")
    assert Path("tables/rtw-table-2-top1.tex").exists()
    assert all(len(pd.read_parquet(f"store/{table}")) for table in ("episodes", "splits"))
    Path("store").rename("rtw-demo")
    follow("docs/store.md")


def test_reproducing_the_paper(follow, drawn, tmp_path):
    root = shutil.copytree(drawn, tmp_path / "ssv2")
    validation = json.loads((root / "labels/validation.json").read_text())
    for clip in validation:
        shutil.copy(root / VIDEOS / f"{clip['id']}.webm", root / VIDEOS / f"10{clip['id']}.webm")
    (root / "labels/test.json").write_text(json.dumps([{"id": f"10{clip['id']}"} for clip in validation]))
    (root / "labels/test-answers.csv").write_text("".join(f"10{c['id']};{c['template']}\n" for c in validation))
    follow("docs/paper.md")
    results = pd.read_parquet("store/results")
    assert set(zip(results["test_split"], results["backbone_fraction"], strict=True)) == {
        ("validation", 0),
        ("test", 1),
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            anchors = {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}
            assert anchor in anchors, f"{path}#{anchor}"

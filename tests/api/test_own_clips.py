"""What `rtw fit`, `classify`, `explain` and `inspect` tell a person about their own clips."""

import csv
import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from rtw_flows.cli import main
from rtw_tasks import VideoClassifier
from rtw_tasks.api.video_classifier import _each_once
from rtw_tasks.clips import Clip
from rtw_tasks.datasets.loading import load_manifest
from rtw_tasks.report import confusion
from rtw_tasks.settings.loading import load_settings
from tests.support.clips import numbered, write
from tests.support.commands import sets
from tests.support.reference import overlapping

HOSTILE = "=<img src=x onerror=alert(1)> & {{7}} é"
CLASSES = [HOSTILE, "b", "c"]


@pytest.fixture
def rtw(capsys):
    def run(*arguments, code=0):
        assert main(list(map(str, arguments))) == code
        return capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def arrays(tmp_path_factory):
    """Files of features in three clear classes, and a model of them. One label is wrong in each split."""
    root = tmp_path_factory.mktemp("arrays")
    clips, labels = overlapping(np.random.default_rng(0), [12] * 3, gap=2)
    labels[[0, 11]] = 1, 2
    for number, (clip, label) in enumerate(zip(clips, labels, strict=True)):
        folder = root / "data" / ("train" if number % 12 < 9 else "test") / CLASSES[label]
        folder.mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{number}.npy", clip)
    VideoClassifier(store=root / "store").fit(root / "data").save(root / "a.rtw")
    return root


@pytest.fixture(scope="module")
def video_model(pristine, tiny, tmp_path_factory):
    root = tmp_path_factory.mktemp("model")
    VideoClassifier(overrides=tiny, store=root / "store").fit(pristine).save(root / "a.rtw")
    return root / "a.rtw"


def test_inspect_describes_a_model_and_names_its_wrong_label(rtw, arrays):
    output = rtw("inspect", arrays / "a.rtw").out
    assert "rtw_plus on 27 clips of 3 classes." in output
    assert "It left out 9 clips of its data" in output
    assert output.split("Labels that look wrong")[1].splitlines()[3].split()[:2] == ["train/b/0.npy", "b"]
    assert HOSTILE in output.split("Most confused")[1].splitlines()[3]


def test_inspect_describes_a_model_of_format_1(rtw):
    output = rtw("inspect", Path(__file__).parents[1] / "fixtures/format-1/rtw.rtw").out
    assert "It is of format 1" in output
    assert "your own, kept in the model" in output


@pytest.mark.parametrize("suffix", ["csv", "PARQUET"])
def test_labelled_data_gives_the_accuracy_on_its_test_split_and_a_sheet(rtw, arrays, tmp_path, suffix):
    output = rtw("classify", arrays / "a.rtw", arrays / "data", "--out", sheet := tmp_path / f"answers.{suffix}").out
    assert "Accuracy: 88.9% (95% interval 56.5 to 98.0), on 9 clips of 3 classes." in output
    assert output.split("Most confused")[1].splitlines()[3].startswith("c ")
    rows = pd.read_csv(sheet) if suffix == "csv" else pd.read_parquet(sheet)
    assert list(rows)[:6] == ["video", "label", "probability", "uncertain", "unknown", "error"]
    (wrong,) = rows[rows["label"] != rows["true_label"]].itertuples()
    assert wrong.video == f"{arrays}/data/test/c/11.npy"
    assert wrong.label == (f"'{HOSTILE}" if suffix == "csv" else HOSTILE)
    assert (rows["runner_up_probability"] < rows["probability"]).all()


def test_json_stays_json_and_agrees_with_the_clips_given_one_by_one(rtw, arrays):
    printed = rtw("classify", arrays / "a.rtw", arrays / "data", "--json")
    assert "Accuracy: 88.9%" in printed.err
    answers = json.loads(printed.out)
    alone = json.loads(rtw("classify", arrays / "a.rtw", *(answer["video"] for answer in answers), "--json").out)
    assert answers == alone


def test_references_are_no_test_even_when_moved(rtw, arrays, tmp_path):
    moved = shutil.copytree(arrays / "data/train", tmp_path / "moved")
    for folder in (arrays / "data/train", moved):
        output = rtw("classify", arrays / "a.rtw", folder).out
        assert "Not counted: 27 clips that the model was fitted on" in output
        assert "No accuracy" in output
    shutil.copytree(arrays / "data/test/b", moved / "b", dirs_exist_ok=True)
    (moved / "b/broken.npy").write_text("text")
    (moved / "new").mkdir()
    np.save(moved / "new/1.npy", np.ones((8, 64)))
    tested = VideoClassifier.load(arrays / "a.rtw").test(moved)
    assert (tested.results.n_clips, tested.results.accuracy, sum(tested.counted)) == (4, 75, 4)
    assert "not given ('new'). It called 1 of them unknown." in " ".join(tested.notes)


def test_an_unreadable_clip_is_in_the_fit_report_and_alone_gives_no_accuracy(rtw, arrays, tmp_path):
    data, model = shutil.copytree(arrays / "data/train", tmp_path / "data"), tmp_path / "a.rtw"
    (data / "b/broken.npy").write_text("text")
    rtw("fit", data, "--out", model, "--report", tmp_path / "a.html")
    assert "b/broken.npy" in (tmp_path / "a.html").read_text().split("Unreadable clips")[1]
    output = rtw("classify", model, data, code=1).out
    assert "Not counted: 1 clip that could not be read.\nNo accuracy" in output


def test_a_model_of_videos_says_so_to_a_file_of_features(video_model, arrays):
    model = VideoClassifier.load(video_model)
    answers = model.classify([arrays / "data/train/b/0.npy"]) + model.test(arrays / "data").answers
    assert {answer.error for answer in answers} == {"the model was fitted on videos, and this is a .npy file"}


def test_a_manifest_is_told_of_groups_that_the_model_has_seen(rtw, arrays, tmp_path):
    rows = [("train/b/12.npy", "b", "anna"), ("test/b/21.npy", "b", "anna"), ("test/c/33.npy", "c", "ben")]
    with (manifest := tmp_path / "mine.csv").open("w") as file:
        csv.writer(file).writerows([("video", "label", "group"), *((arrays / "data" / v, *rest) for v, *rest in rows)])
    output = rtw("classify", arrays / "a.rtw", manifest).out
    assert "fitted on other clips of 'anna'." in output
    assert "on 2 clips of 2 classes" in output
    for arguments, message in (
        ([manifest, "--out", manifest], "is also an input"),
        ([manifest, "--out", tmp_path / "a.xlsx"], "must end with .csv or .parquet"),
        ([manifest, "--report", tmp_path / "a.csv"], "must end with .html"),
        ([manifest, arrays / "data"], "give a manifest by itself"),
        ([manifest, "--set", "rtw_plus.ridge=1"], "is fixed in the model"),
    ):
        assert message in rtw("classify", arrays / "a.rtw", *arguments, code=1).err


def test_an_earlier_sheet_of_answers_is_not_taken_for_labels(rtw, arrays, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(arrays / "data/test", tmp_path / "new"))
    for _ in range(2):
        assert "Accuracy: 88.9%" in rtw("classify", arrays / "a.rtw", ".", "--out", "answers.csv").out
    pd.read_csv("answers.csv").assign(label=lambda rows: rows["true_label"]).to_csv("answers.csv", index=False)
    assert "on 9 clips of 3 classes" in rtw("fit", "answers.csv", "--out", tmp_path / "b.rtw").out
    assert VideoClassifier.load(tmp_path / "b.rtw").description.classes == CLASSES


def test_a_sheet_is_a_manifest_wherever_it_is_written(rtw, arrays, tmp_path, monkeypatch):
    shutil.copytree(arrays / "data/test", tmp_path / "new")
    monkeypatch.chdir(tmp_path)
    Path("new/b/link.npy").symlink_to(arrays / "data/train/b/12.npy")
    for given, sheet in ((["new"], "results/a.csv"), (["new/b", "new/c"], "new/b/a.parquet")):
        answers = json.loads(rtw("classify", arrays / "a.rtw", *given, "--json", "--out", sheet).out)
        if sheet.endswith(".csv"):
            pd.read_csv(sheet).drop(columns="true_label").to_csv(sheet, index=False)
        listed = {
            entry.location: entry.label for entry in load_manifest(sheet, load_settings("default", ()))[1].entries
        }
        assert listed == {f"{tmp_path}/{answer['video']}": answer["label"] for answer in answers}


def test_a_sheet_replaces_neither_corrections_nor_labels(rtw, arrays, tmp_path):
    folder = shutil.copytree(arrays / "data/test/b", tmp_path / "new")
    (corrected := tmp_path / "answers.csv").touch()
    rtw("classify", arrays / "a.rtw", folder, "--out", corrected)
    corrected.write_bytes(corrected.read_bytes().replace(b",b,", b",c,", 1))
    (faulty := folder / "manifest.csv").write_text("video,label\n21.npy,b\n22.npy,B\n")
    for file in (corrected, faulty):
        before = file.read_bytes()
        assert "may hold your corrections" in rtw("classify", arrays / "a.rtw", folder, "--out", file, code=1).err
        assert file.read_bytes() == before


def test_all_clips_of_a_folder_are_answered_though_its_manifest_lists_only_some(rtw, arrays, tmp_path):
    folder = shutil.copytree(arrays / "data/test/b", tmp_path / "new")
    (folder / "manifest.csv").write_text("video,label\n21.npy,b\n22.npy,b\n")
    printed = rtw("classify", arrays / "a.rtw", folder, "--json")
    assert [answer["video"] for answer in json.loads(printed.out)] == [f"{folder}/{n}.npy" for n in (21, 22, 23)]
    assert "Not counted: 1 clip without a label ('23.npy')." in printed.err
    assert "on 2 clips." in printed.err
    assert len(json.loads(rtw("classify", arrays / "a.rtw", folder / "manifest.csv", "--json").out)) == 2


def test_other_ranges_of_a_reference_are_flagged_and_keep_their_times(rtw, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "day.mp4", numbered(40), times=list(range(0, 120, 3)))
    Path("old.csv").write_text("video,start,end,label\nday.mp4,0,1,a\nday.mp4,2,3,b\nday.mp4,3,4,\n")
    Path("new.csv").write_text("video,start,end,label\nday.mp4,0.5,1.5,a\nday.mp4,5,6,a\nday.mp4,7,8,b\n")
    rtw("fit", "old.csv", "--out", "a.rtw", "--config", "default", *sets(*tiny))
    assert "left out" not in rtw("inspect", "a.rtw").out
    assert "Not counted: 1 clip that the model was fitted on" in rtw("classify", "a.rtw", "new.csv").out
    Path("new.csv").write_text("video,start,end,label\nday.mp4,5,6,a\nday.mp4,7,8,b\n")
    assert "fitted on other clips of 'day.mp4'" in rtw("classify", "a.rtw", "new.csv", "--out", "answers.csv").out
    pd.read_csv("answers.csv").drop(columns=["true_label", "unknown"]).to_csv("answers.csv", index=False)
    listed = [entry.clip for entry in load_manifest("answers.csv", load_settings("default", ()))[1].entries]
    assert listed == [Clip(f"{tmp_path}/day.mp4", start, start + 1) for start in (5, 7)]


def test_a_black_video_is_unknown_and_a_long_one_points_to_detect(rtw, video_model, pristine, tmp_path):
    black = write(tmp_path / "black.mp4", np.zeros((5, 48, 64, 3), np.uint8))
    long = write(tmp_path / "long.mp4", numbered(4), times=[0, 100, 200, 300])
    own = pristine / "train/near/1.webm"
    first, _, last = VideoClassifier.load(video_model).classify([black, long, own])
    assert (first.unknown, first.uncertain, last.unknown) == (True, True, False)
    output = rtw("classify", video_model, black, long, "--set", "device=cpu").out
    assert f"unknown (closest to {first.label})" in output
    assert f"{long}: It lasts" in output
    assert "`rtw detect`" in output


def test_a_clip_that_is_given_twice_is_encoded_once():
    class Counting:
        def extract(self, sources, names):
            self.sources = sources
            return (source.location.upper() for source in sources)

    extractor = Counting()
    assert "".join(_each_once(extractor, list(map(Clip, "abacba")), ())) == "ABACBA"
    assert extractor.sources == list(map(Clip, "abc"))


def test_an_explanation_has_seconds_and_names_its_reference(rtw, video_model, pristine, tmp_path):
    clip = pristine / "train/near/1.webm"
    explanation = VideoClassifier.load(video_model).explain(clip)
    assert explanation.times == pytest.approx(np.arange(len(explanation.weights)) / 12, abs=1e-3)
    output = rtw("explain", video_model, clip, "--out", tmp_path / "why.png", "--set", "precision=float32").out
    assert "The most similar reference of near: train/near/1.webm (similarity 1.00)" in output


def test_a_large_confusion_matrix_keeps_the_classes_that_are_confused(monkeypatch):
    monkeypatch.setattr(confusion, "MOST_CLASSES", 2)
    counts = Counter({("a", "a"): 9, ("b", "b"): 1, ("b", "d"): 3, ("b", "c"): 1, ("d", "d"): 4})
    assert confusion.confusion_matrix(counts, "abcde") == ([("b", [1, 3], 5), ("d", [0, 4], 4)], 2)


def test_the_pages_in_a_browser(rtw, folders, tiny, tmp_path):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    for split in ("train", "test"):
        (folders / split / "cover").rename(folders / split / HOSTILE)
    write(folders / "test/far/<b>black.mp4", np.zeros((5, 48, 64, 3), np.uint8))
    model = tmp_path / "a.rtw"
    rtw("fit", folders, "--out", model, "--report", tmp_path / "fit.html", *sets(*tiny, "encoders=[backbone, motion]"))
    rtw("classify", model, folders, "--report", tmp_path / "answers.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, events = browser.new_page(viewport={"width": 390, "height": 900}), []
        for event in ("request", "console", "dialog"):
            page.on(event, lambda happened: events.append(getattr(happened, "url", happened)))
        for name, n_counted, sections in (("fit", 12, "curve suspects streams"), ("answers", 5, "unknown answers")):
            events.clear()
            page.goto(url := (tmp_path / f"{name}.html").as_uri())
            assert [event for event in events if not str(event).startswith("data:")] == [url]
            assert all(page.locator(f"#{section}").is_visible() for section in sections.split())
            assert HOSTILE in page.locator("#classes .text").all_inner_texts()
            assert sum(int(cell or 0) for cell in page.locator("#matrix td").all_inner_texts()) == n_counted
            assert set(page.evaluate("[...document.images].map(image => image.naturalWidth)")) == {5 * 128}
            assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert "<b>black.mp4" in page.inner_text("#unknown")
        browser.close()


def test_a_model_of_trimmed_clips_refuses_a_range_that_ends_long_after_its_video(rtw, video_model, tmp_path):
    write(tmp_path / "long.mp4", numbered(20))
    (sheet := tmp_path / "times.csv").write_text("video,start,end,label\nlong.mp4,1,130,near\n")
    error = rtw("classify", video_model, sheet, "--store", tmp_path / "store", code=1).err
    assert "row 2: the end, 130 s, is past the end of long.mp4, which lasts 2 s" in error

"""From drawn recordings and a manifest of time ranges to events."""

import re
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from PIL import Image

from rtw_flows.cli import main
from rtw_flows.request import check_prediction
from rtw_tasks import RTWError, VideoClassifier
from rtw_tasks.api.answering import batch
from rtw_tasks.api.answering.answers import Answer
from rtw_tasks.api.answering.prediction import _as_event
from rtw_tasks.clips import Clip
from rtw_tasks.compute import Compute
from rtw_tasks.datasets.demo import encode
from rtw_tasks.datasets.demo_recordings import draw_recording
from rtw_tasks.datasets.manifest import Entry
from rtw_tasks.encoders.extractor import Extractor
from rtw_tasks.pipeline.evaluation import call_directly
from rtw_tasks.pipeline.extraction import extract_shard
from rtw_tasks.pipeline.progress import Progress
from rtw_tasks.pipeline.run import recorded
from rtw_tasks.pipeline.stages.extract import extract_features
from rtw_tasks.pipeline.workers import InProcess
from rtw_tasks.recordings import Event
from rtw_tasks.settings.loading import load_settings
from tests.support.commands import last_record, sets
from tests.support.in_process import evaluate, running
from tests.support.models import tiny_vjepa


def predict(model, data, store, mode="auto"):
    request = check_prediction(str(model), str(data), str(store), mode, ["max_failed_fraction=0.5"])
    with (
        InProcess(Compute()) as workers,
        recorded("predict", request.settings, request.dataset, request.store, workers, Progress()) as run,
    ):
        return batch.predict(run, request.batch, request.encoders, call_directly)


def test_events_are_found_to_half_a_second_and_none_where_nothing_happens(takes, tmp_path):
    root, _, truth = takes
    draw_recording(tmp_path / "empty.webm", [], 12, np.random.default_rng(1))
    encode([Image.new("RGB", (320, 240))] * 120, tmp_path / "black.webm")
    (tmp_path / "text.mp4").write_text("not a video")
    videos = [
        root / "new/take.webm",
        *(tmp_path / name for name in ("empty.webm", "black.webm", "text.mp4", "gone.mp4")),
    ]
    found, empty, black, *failed = VideoClassifier.load(root / "a.rtw", store=root / "store").detect(videos)
    assert [event.label for event in found.events] == [event.label for event in truth]
    np.testing.assert_allclose([event[:2] for event in found.events], [event[:2] for event in truth], atol=0.5)
    assert (found.duration, empty.events, black.events) == (pytest.approx(36, abs=0.01), [], [])
    assert (found.note, black.note) == (None, "100% of the time is blank or unfamiliar, and counts as background")
    assert [bool(detection.error) for detection in (found, black, *failed)] == [False, False, True, True]


def test_the_same_model_classifies_and_points_to_detect(takes, tmp_path):
    root, _, truth = takes
    draw_recording(tmp_path / "clip.webm", [truth[0]._replace(start=0, end=3)], 3, np.random.default_rng(2))
    clip, recording = VideoClassifier.load(root / "a.rtw").classify([tmp_path / "clip.webm", root / "new/take.webm"])
    assert (clip.label, clip.note, "`rtw detect`" in recording.note) == (truth[0].label, None, True)


def test_correcting_a_label_extracts_nothing(takes, tmp_path, capsys):
    root, settings, _ = takes
    store = shutil.copytree(root / "store", tmp_path / "store")
    rows = pd.read_csv(root / "labelled/manifest.csv").assign(video=lambda rows: f"{root}/labelled/" + rows["video"])
    rows.assign(start=rows["start"] + 0.1).iloc[1:].to_csv(tmp_path / "corrected.csv", index=False)
    arguments = ["fit", str(tmp_path / "corrected.csv"), "--out", str(tmp_path / "b.rtw"), "--store", str(store)]
    assert main([*arguments, "--config", "default", *sets(*settings)]) == 0
    stage = last_record(store)["stages"]["extract"]
    assert (stage["done"], stage["reused"]) == (0, 6)
    output = capsys.readouterr().out
    assert all(text in output for text in ("Finding events, cross-validated", "Unlabelled time is taken as background"))
    rows.assign(start=rows["start"] * 1000, end=rows["end"] * 1000).to_csv(tmp_path / "corrected.csv", index=False)
    with pytest.raises(RTWError, match=r"corrected.csv, row \d+: the start, .* is past the end of .* which lasts 40"):
        VideoClassifier(overrides=settings, store=store).fit(tmp_path / "corrected.csv")


def test_an_end_far_past_the_recording_is_refused_and_one_class_is_enough(takes, tmp_path, capsys):
    root, settings, _ = takes
    store, data = shutil.copytree(root / "store", tmp_path / "store"), tmp_path / "labels.csv"
    video = root / "labelled/take1.webm"
    arguments = ["fit", str(data), "--out", str(tmp_path / "b.rtw"), "--store", str(store), *sets(*settings)]
    data.write_text(f"video,start,end,label\n{video},2,5,a\n{video},11,15:00,a\n")
    assert main(arguments) == 1
    assert "row 3: the end, 900 s, is past the end" in capsys.readouterr().err
    data.write_text(f"video,start,end,label\n{video},2,5,a\n{video},11,15,a\n{video},37,41,a\n")
    assert main(arguments) == 0
    output = capsys.readouterr().out
    assert ("of 1 class." in output, "cross-validated" in output, "No cross-validation" in output) == (
        True,
        True,
        False,
    )


def test_a_folder_stands_for_its_recordings(takes, tmp_path):
    root = takes[0]
    classifier = VideoClassifier.load(root / "a.rtw", store=root / "store")
    in_folder, empty, alone = classifier.detect([root / "new", tmp_path, root / "new/take.webm"])
    assert (in_folder, alone.error, empty.error) == (alone, None, "the folder holds no videos")


def test_an_extraction_that_was_cut_off_resumes_part_way(takes, tmp_path, monkeypatch):
    root, _, _ = takes

    def until_the_second_piece(shard, worker):
        if shard.jobs[0].clip.start:
            raise KeyboardInterrupt
        extract_shard(shard, worker)

    classifier = VideoClassifier.load(root / "a.rtw", store=tmp_path / "store")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("rtw_tasks.pipeline.extraction.extract_shard", until_the_second_piece)
        classifier.detect([root / "new/take.webm"])
    resumed = classifier.detect([root / "new/take.webm"])
    stage = last_record(tmp_path / "store")["stages"]["extract"]
    assert (stage["reused"], stage["done"]) == (1, 1)
    assert resumed == VideoClassifier.load(root / "a.rtw", store=root / "store").detect([root / "new/take.webm"])


def test_a_ranges_features_are_a_slice_of_the_recordings(takes, tmp_path):
    root, settings, _ = takes
    video = root / "labelled/take1.webm"
    (tmp_path / "a.csv").write_text(f"video,start,end,label,split\n{video},30,34.5,a,train\n{video},39.9,41,a,test\n")
    settings = [*settings, "encoders=motion,vjepa", *tiny_vjepa(tmp_path / "vjepa"), "vjepa.recording_size=32"]
    with running(tmp_path / "a.csv", root / "store", *settings) as (run, encoders):
        entries = [run.dataset.train[0].whole_file(), *run.dataset.entries]
        with extract_features(run, encoders).clips(entries).open(run.store) as features:
            for whole, across_pieces, last in features.streams.values():
                assert (len(whole), (across_pieces == whole[120:138]).all(), (last == whole[159:]).all()) == (
                    160,
                    True,
                    True,
                )


def test_evaluate_gives_the_usual_tables_and_f1_for_each_fraction(takes, tmp_path):
    root, settings, _ = takes
    store = shutil.copytree(root / "store", tmp_path / "store")
    run_id = evaluate(root / "labelled", store, *settings, "methods=rtw_plus,rtw", "fractions=[1, 0.25]", report=True)
    assert pd.read_parquet(store / "results").query("method == 'rtw_plus' and fraction == 1")["top1"].item() > 80
    overall = pd.read_parquet(store / "detection").query("label == ''").set_index("fraction")
    assert overall["labelled_minutes"].round(2).to_dict() == {1: 1.33, 0.25: 0.33}
    assert overall["f1"][1] > 85
    assert "Finding events: F1" in (store / f"reports/{run_id}.html").read_text()


def test_a_recording_that_is_labelled_as_background_has_no_events(takes, tmp_path, capsys):
    root, settings, _ = takes
    store, data = shutil.copytree(root / "store", tmp_path / "store"), tmp_path / "labels.csv"
    rows = pd.read_csv(root / "labelled/manifest.csv")[["video", "start", "end", "label"]]
    rows = rows.assign(video=f"{root}/labelled/" + rows["video"], split="train")
    rows.loc[rows["video"] == rows["video"].max(), "split"] = "test"
    empty = draw_recording(tmp_path / "empty.webm", [], 4, np.random.default_rng(1))
    data.write_text(rows.to_csv(index=False) + f"{empty},,,background,train\n")
    evaluate(data, store, *settings, "methods=rtw", "fractions=[0.01]", "seeds=[0, 1, 2]")
    assert set(pd.read_parquet(store / "detection")["label"]) == {"", *rows["label"]}

    data.write_text(f"video,start,end,label\n{rows['video'][0]},0,40,background\n")
    assert main(["detect", str(root / "a.rtw"), str(data), "--store", str(store)]) == 0
    assert re.search(r"All classes +0 +[1-9]", capsys.readouterr().out)
    with pytest.raises(RTWError, match="no event to learn from"):
        VideoClassifier(overrides=settings, store=store).fit(data)


def test_predict_does_only_the_new_files_and_agrees_with_detect(takes, tmp_path):
    root, _, truth = takes
    (data := tmp_path / "data").mkdir()
    draw_recording(data / "take.webm", truth[:1], 8, np.random.default_rng(1))
    store = tmp_path / "store"
    events = Path(predict(root / "a.rtw", data, store))
    (data / "more").mkdir()
    draw_recording(data / "more/empty.webm", [], 2, np.random.default_rng(1))
    (data / "text.mp4").write_text("not a video")
    table = predict(root / "a.rtw", data, store)
    assert {name: stage["done"] for name, stage in last_record(store)["stages"].items()} == {"extract": 1, "detect": 1}
    (expected,) = VideoClassifier.load(root / "a.rtw", store=store).detect([data / "take.webm"])
    assert (
        list(pd.read_parquet(table)[["start", "end", "label", "probability"]].itertuples(False, None))
        == expected.events
    )
    assert [event.label for event in expected.events] == [truth[0].label]
    recordings = pd.read_parquet(store / "recordings").set_index("video")
    assert recordings["n_events"].to_dict() == {"more/empty.webm": 0, "take.webm": len(expected.events), "text.mp4": 0}
    assert recordings["error"].notna().tolist() == [False, False, True]
    pq.write_table(pq.read_table(events).slice(0, 0), events)  # As if killed between writing the two tables.
    assert len(pd.read_parquet(predict(root / "a.rtw", data, store))) == len(expected.events)
    (data / "take.webm").unlink()
    assert pd.read_parquet(predict(root / "a.rtw", data, store)).empty


def test_a_window_that_is_unknown_or_doubtful_is_no_event():
    window = Entry("take@1-3", Clip("take", 1, 3), "key")
    answers = [
        Answer("", "a", 0.9, uncertain=False),
        Answer("", "a", None),
        Answer("", "a", 0.6),
        Answer("", "a", None, unknown=True),
        Answer("", "background", 0.9, uncertain=False),
    ]
    assert [_as_event(window, answer) for answer in answers] == [Event(1, 3, "a", 0.9), Event(1, 3, "a"), *[None] * 3]


def test_a_model_of_trimmed_clips_predicts_and_detects(takes, tmp_path):
    _, settings, truth = takes
    rng = np.random.default_rng(3)
    for number in range(12):
        (folder := tmp_path / "clips" / truth[number % 3].label).mkdir(parents=True, exist_ok=True)
        draw_recording(folder / f"{number}.webm", [truth[number % 3]._replace(start=0, end=2)], 2, rng)
    classifier = VideoClassifier(overrides=settings, store=tmp_path / "store").fit(tmp_path / "clips")
    classifier.save(tmp_path / "clips.rtw")
    answers = pd.read_parquet(predict(tmp_path / "clips.rtw", tmp_path / "clips", tmp_path / "store"))
    direct = classifier.classify([tmp_path / "clips" / name for name in answers["video"]])
    assert answers["label"].tolist() == [name.partition("/")[0] for name in answers["video"]]
    assert answers["probability"].tolist() == pytest.approx([answer.probability for answer in direct], abs=0.01)
    truth = truth[:3]
    (detection,) = classifier.detect([draw_recording(tmp_path / "take.webm", truth, truth[-1].end + 1, rng)])
    assert "fitted on trimmed clips" in detection.note
    middles = [(event.start + event.end) / 2 for event in truth]
    at_middles = [next((e.label for e in detection.events if e.start <= middle < e.end), None) for middle in middles]
    assert np.mean([label == event.label for label, event in zip(at_middles, truth, strict=True)]) > 0.6


@pytest.mark.parametrize(("rate", "shown"), [(2, [1, 1, 3, 3, 5, 5]), (1, [2, 2, 2, 2, 5, 5])])
def test_at_a_lower_rate_steps_share_the_frame_in_their_middle(takes, rate, shown):
    root, settings, _ = takes

    def backbone(rate):
        own = load_settings("default", [*settings, f"backbone.recording_rate={rate}"])
        encoder = own.encoder("backbone").with_weights().for_recordings()
        with closing(Extractor([encoder], own.video, Compute(), 1)) as extractor:
            (encoded,) = extractor.extract([Clip(str(root / "new/take.webm"), 4, 5.5)])
        return encoded.streams["backbone"].values, encoder.recipe(own.video, "float32")

    (every_step, recipe), (fewer, other_recipe) = backbone(4), backbone(rate)
    np.testing.assert_allclose(fewer, every_step[shown], atol=2e-3)
    assert (len(np.unique(every_step, axis=0)), recipe != other_recipe) == (6, True)

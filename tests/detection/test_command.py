"""`rtw detect`, and the files that it writes."""

import html
import json
import re
import shutil

import av
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright

from rtw_flows.cli import main
from rtw_flows.commands.demo import find_events
from rtw_tasks.api.output.event_files import EventFiles, _subtitle_locations
from rtw_tasks.datasets.loading import load_manifest
from rtw_tasks.detection.labels import Labelled
from rtw_tasks.errors import RTWError, StorageError
from rtw_tasks.recordings import Detection, Event
from rtw_tasks.report.events import Examined, Survey
from rtw_tasks.report.subtitles import to_webvtt
from rtw_tasks.report.timeline import timeline_page
from rtw_tasks.settings.loading import load_settings
from rtw_tasks.store.store import Store
from rtw_tasks.video import reader
from tests.support.commands import last_record

HOSTILE = '<img src=x onerror=alert(1)> & "{{7}}" -->'


@pytest.fixture
def detect(takes, capsys):
    def run(*arguments, code=0):
        root = takes[0]
        assert main(["detect", str(root / "a.rtw"), *map(str, arguments), "--store", str(root / "store")]) == code
        return capsys.readouterr()

    return run


def ranges_in(manifest):
    entries = load_manifest(str(manifest), load_settings("default"))[1].entries
    assert all(entry.key for entry in entries)
    return [(*entry.clip, entry.label) for entry in entries]


def test_unreadable_recordings_lose_no_other_answer(takes, detect, tmp_path, monkeypatch):
    def open_clip(location, whole, plain=reader.open_clip):
        if location.endswith("locked.mp4"):
            raise StorageError("Permission denied")
        return plain(location, whole=whole)

    monkeypatch.setattr(reader, "open_clip", open_clip)  # Permissions do not stop root.
    root, _, truth = takes
    (tmp_path / "empty").mkdir()
    for name in ("text.mp4", "locked.mp4", "caf\udce9.mp4"):
        (tmp_path / name).write_text("not a video")
    videos = [tmp_path, tmp_path / "empty", tmp_path / "gone.mp4", root / "new", root / "new/take.webm"]
    output = detect(*videos, "--json", "--out", tmp_path / "out/events.parquet", code=1)
    *failed, found = json.loads(output.out)
    assert [bool(detection["error"]) for detection in failed] == [True] * 5
    assert output.err.count("is unreadable") == 5
    assert [event["label"] for event in found["events"]] == [event.label for event in truth]
    expected = [(found["video"], event["start"], event["end"], event["label"]) for event in found["events"]]
    assert ranges_in(tmp_path / "out/events.parquet") == expected


def test_labelled_data_is_compared_with_the_events(takes, detect, tmp_path):
    root, _, truth = takes
    rows = pd.DataFrame(truth).assign(video=root / "new/take.webm")
    rows.assign(label=["other", *rows["label"][1:]]).to_csv(tmp_path / "labels.csv", index=False)
    output = detect(tmp_path / "labels.csv")
    right = f"{100 * (len(truth) - 1) / len(truth):.0f}"
    assert re.search(rf"All classes +{len(truth)} +{len(truth)} +{right} +{right} +{right}", output.out)
    assert "was fitted on" not in output.err
    output = detect(root / "labelled", root / "labelled/manifest.csv")
    assert re.search(rf"All classes +{len(pd.read_csv(root / 'labelled/manifest.csv'))} ", output.out)
    assert "The model was fitted on" in output.err
    rows.assign(start=1000 * rows["start"], end=1000 * rows["end"]).to_csv(tmp_path / "labels.csv", index=False)
    output = detect(tmp_path / "labels.csv")
    assert (truth[0].label in output.out, "F1" in output.out, "past the end" in output.err) == (True, False, True)


def test_its_own_events_are_no_labels_and_corrections_are_never_replaced(takes, detect, tmp_path):
    folder = shutil.copytree(takes[0] / "new", tmp_path / "new")
    sheet = folder / "labels.csv"
    for _ in range(2):
        assert "F1" not in detect(folder, "--out", sheet).out
    assert pd.read_csv(sheet).columns.tolist() == ["video", "start", "end", "label", "probability"]
    pd.read_csv(sheet)[1:].to_csv(sheet, index=False)
    corrected, runs = sheet.read_bytes(), last_record(takes[0] / "store")
    assert "may hold your corrections" in detect(folder / "take.webm", "--out", sheet, code=1).err
    assert "is also an input" in detect(folder, "--out", sheet, code=1).err
    assert (sheet.read_bytes(), last_record(takes[0] / "store")) == (corrected, runs)
    assert "F1" in detect(folder).out


@pytest.mark.parametrize(
    ("option", "name", "message"),
    [
        ("--out", "events.xlsx", "must end with .csv or .parquet or .vtt"),
        ("--report", "take.webm", "must end with .html"),
        ("--out", "file/events.csv", "file"),
        ("--report", "file/page.html", "file"),
        ("--report", "folder.html", "is a folder"),
        ("--out", "folder.csv", "folder.csv"),
    ],
)
def test_outputs_are_checked_before_the_work(takes, detect, tmp_path, option, name, message):
    (tmp_path / "file").touch()
    for folder in ("folder.html", "folder.csv"):
        (tmp_path / folder).mkdir()
    before = last_record(takes[0] / "store")
    assert message in detect(takes[0] / "new", option, tmp_path / name, code=1).err
    assert last_record(takes[0] / "store") == before


@pytest.mark.parametrize("out", ["events.csv", "a/EVENTS.CSV", "elsewhere/below/events.csv", "link/events.parquet"])
def test_the_table_is_a_manifest_wherever_it_is_written(tmp_path, out):
    (tmp_path / "a/deep/down").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "a/deep/down")
    videos = [tmp_path / name for name in ("=1.mp4", " space.mp4", "#2.mp4", 'a/é, "x"; y@z.mp4', "a/-b.mp4")]
    for video in videos:
        video.touch()
    events = [Event(0.25, 2, "wave", 0.5), Event(0.25, 2, "lève")]
    locations = list(map(str, videos))
    files = EventFiles(str(tmp_path / out), locations, locations, Store.create(tmp_path / "store"))
    files.write([Examined(location, Detection("", 5, events)) for location in locations])
    assert ranges_in(tmp_path / out) == [(location, *event[:3]) for location in locations for event in events]


def test_a_file_is_kept_if_it_was_edited_meanwhile_or_nothing_was_readable(tmp_path):
    sheet = tmp_path / "events.csv"
    files = EventFiles(str(sheet), ["/a.mp4"], [], Store.create(tmp_path / "store"))
    sheet.write_text("mine")
    assert files.write([Examined("/a.mp4", Detection("a", error="gone"))]) == []
    with pytest.raises(RTWError, match="corrections"):
        files.write([Examined("/a.mp4", Detection("a", 5))])
    assert sheet.read_text() == "mine"


def test_each_recording_gets_subtitles_that_ffmpeg_reads(takes, detect, tmp_path):
    root, _, truth = takes
    detect(root / "new/take.webm", "--out", tmp_path / "one.vtt")
    detect(root / "new", root / "labelled/take1.webm", "--out", tmp_path / "events.vtt")
    written = sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.vtt"))
    assert written == ["labelled/take1.events.vtt", "new/take.events.vtt", "one.vtt"]
    with av.open(str(tmp_path / "one.vtt")) as container:
        cues = [(packet.pts / 1000, bytes(packet).decode().split()[0]) for packet in container.demux() if packet.size]
    assert cues == [(pytest.approx(event.start, abs=0.5), event.label) for event in truth]
    alike = _subtitle_locations("/out/e.vtt", ["s3://b/a.mp4", "s3://b/A.mov"])
    assert list(alike.values()) == ["/out/a.mp4.e.vtt", "/out/A.mov.e.vtt"]


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 9), st.sampled_from(["a", "b", HOSTILE])), unique=True))
def test_one_cue_at_a_time_names_all_that_is_going_on(spans):
    events = [Event(3590.25 + start, 3590.25 + start + length, label) for start, length, label in spans]
    header, *blocks = to_webvtt(events).decode().strip().split("\n\n")
    cues = []
    for timing, *lines in (block.split("\n") for block in blocks):
        assert not re.search("[<>]", "".join(lines))
        start, end = (pd.Timedelta(stamp).total_seconds() for stamp in timing.split(" --> "))
        cues.append((start, end, sorted(map(html.unescape, lines))))
    assert header == "WEBVTT"
    for moment in range(3590, 3632):
        going_on = sorted(event.label for event in events if event.start <= moment < event.end)
        assert [lines for start, end, lines in cues if start <= moment < end] == ([going_on] if going_on else [])


def test_the_page_in_a_browser(takes, tmp_path, monkeypatch):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    monkeypatch.setattr("rtw_tasks.report.timeline.MOST_PICTURES", 3)
    found = [Event(9, 18, HOSTILE, 0.5), *(Event(start, start + 1, "often", 0.9) for start in range(20, 30, 2))]
    labels = Labelled.of("", [Event(9, 17, HOSTILE)], 144).without([Event(27, 36, "")])
    recordings = [
        Examined(str(takes[0] / "new/take.webm"), Detection(HOSTILE, 36, found), labels),
        Examined("/still.mp4", Detection("still.mp4", 4 * 3600)),
        Examined("/bad.mp4", Detection("<b>bad.mp4", error="not a video")),
    ]
    survey, path = Survey([HOSTILE, "often"], recordings, []), tmp_path / "page.html"
    path.write_text(timeline_page(survey, "my.rtw", load_settings("default").video))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, events = browser.new_page(viewport={"width": 390, "height": 900}), []
        for event in ("request", "console", "dialog"):
            page.on(event, lambda happened: events.append(getattr(happened, "url", happened)))
        page.goto(path.as_uri())
        assert [event for event in events if not str(event).startswith("data:")] == [path.as_uri()]
        assert page.locator("figcaption b").all_inner_texts() == [HOSTILE, "often", "often"]
        assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [3 * 96] * 3
        assert "<b>bad.mp4 is unreadable" in page.inner_text("#notes")
        assert page.inner_text("#classes tr:last-child").split() == ["often", "5", "0:05", "1.0", "s", "0.0%"]
        track = page.locator(".track").first.bounding_box()
        expected = {
            ".found a": (9, 18),
            ".labelled [title]": (9, 17),
            ".track .unwatched": (27, 36),
        }
        for selector, times in expected.items():
            bar = page.locator(selector).first.bounding_box()
            edges = [36 * (x - track["x"]) / track["width"] for x in (bar["x"], bar["x"] + bar["width"])]
            assert edges == pytest.approx(times, abs=0.1)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.evaluate("[...document.querySelectorAll('.scroll')].every(e => e.scrollWidth == e.clientWidth)")
        browser.close()


def test_the_demo_finds_events_and_says_where_its_page_is(takes, tmp_path, capsys):
    root, _, truth = takes
    (tmp_path / "labelled").symlink_to(root / "labelled")  # As if drawn before, and with their features stored.
    (tmp_path / "new").mkdir()
    pd.DataFrame(truth).assign(video=root / "new/take.webm").to_csv(tmp_path / "new/manifest.csv", index=False)
    assert find_events(tmp_path, Store.create(shutil.copytree(root / "store", tmp_path / "store"))) == 0
    output = capsys.readouterr().out
    assert int(re.search(r"All classes.* (\d+)", output)[1]) == 100
    assert f"Timelines: {tmp_path}/store/demo/timeline.html" in output
    assert "<figure" in (tmp_path / "store/demo/timeline.html").read_text()

"""Ranges, grids and probes, each against the whole decode."""

from itertools import pairwise

import numpy as np
import pytest
from PIL import Image

from rtw_tasks import RTWError, read_video
from rtw_tasks.errors import TimeRangeError
from rtw_tasks.video.frames import FrameRequest, FrameSize
from rtw_tasks.video.reader import DecoderPool
from rtw_tasks.video.selection import grid_ticks
from tests.support.clips import numbered, numbers, write
from tests.video.kinds import DAMAGED_KINDS, HEVC, SOUND_KINDS, ffmpeg, scene


def on_show(times, moment):
    return max(position for position, time in enumerate(times) if time < moment + 0.00099)


@pytest.mark.parametrize("kind", SOUND_KINDS | DAMAGED_KINDS)
def test_ranges_and_grids_give_frames_of_the_whole_decode(decoder, clip_of_kind, whole_of_kind, kind):
    location, whole = str(clip_of_kind(kind)), whole_of_kind(kind)
    for share, seconds in ((0.03, 0.2), (0.31, 0.7), (0.64, 0.01), (0.86, 0.7)):
        start = share * whole.duration
        end = start + seconds
        part = decoder.read(location, FrameRequest(start=start, end=end))
        kept = [position for position, time in enumerate(whole.times) if start <= time + 0.00099 < end]
        kept = kept or [on_show(whole.times, start)]
        assert (part.times.tolist(), part.duration) == (whole.times[kept].tolist(), whole.duration)
        assert np.array_equal(part.frames, whole.frames[kept])
        assert kind in DAMAGED_KINDS or not part.notes

    rate, bounds = 12.5, np.arange(0, whole.duration + 0.85, 0.85)
    pieces = [FrameRequest(start=start, end=end, rate=rate) for start, end in pairwise(bounds)]
    joined = np.concatenate([decoder.read(location, piece).frames for piece in pieces if piece.start < whole.duration])
    kept = [on_show(whole.times, tick / rate) for tick in range(1000) if tick / rate < whole.duration - 0.00099]
    assert np.array_equal(joined, whole.frames[kept])


@pytest.mark.parametrize("kind", SOUND_KINDS)
def test_a_probe_gives_the_times_of_the_whole_decode(decoder, clip_of_kind, whole_of_kind, kind):
    whole, probe = whole_of_kind(kind), decoder.probe(str(clip_of_kind(kind)))
    assert (probe.n_frames, probe.duration) == (len(whole.frames), whole.duration)
    assert probe.times.tolist() == whole.times.tolist()


@pytest.mark.parametrize("kind", ["b_frames.mp4", "b_frames.mkv"])
@pytest.mark.parametrize("digits", [3, 12])
def test_rounding_to_the_millisecond_moves_no_frame(decoder, clip_of_kind, whole_of_kind, kind, digits):
    location, whole = str(clip_of_kind(kind)), whole_of_kind(kind)
    for first in range(6):
        request = FrameRequest(start=round(first / 30, digits), end=round((first + 2) / 30, digits))
        assert decoder.read(location, request).times.tolist() == whole.times[first : first + 2].tolist()
    assert decoder.read(location, FrameRequest(rate=30)).times.tolist() == whole.times.tolist()


def test_a_range_in_read_video(shared_decoder, tmp_path):
    path = write(tmp_path / "a.mp4", numbered(30))
    assert numbers(read_video(path, start=1, end=1.3)) == [10, 11, 12]
    assert numbers(read_video(path, start=2.75, end=100)) == [28, 29]
    assert numbers(read_video(path, end=0.2)) == [0, 1]
    assert numbers(read_video(path, start=1.26, end=1.26)) == [12]
    assert numbers(read_video(path, start=0.7, fps=2)) == [10, 15, 20, 25]
    assert numbers(read_video(path, start=1, end=2.1, max_frames=3)) == [10, 15, 20]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ({"start": 3}, "the start, 3 s, is past the end of the video, which lasts 3 s"),
        ({"start": 2, "end": 1}, "the end, 1 s, is not at or after the start, 2 s"),
        ({"start": -1}, "must be 0 or more"),
        ({"start": float("nan")}, "must be 0 or more"),
    ],
)
def test_an_impossible_range_is_refused(shared_decoder, tmp_path, times, message):
    with pytest.raises(TimeRangeError, match=message):
        read_video(write(tmp_path / "a.mp4", numbered(30)), **times)


def test_a_grid_repeats_the_frames_of_a_slow_video(decoder, tmp_path):
    location = str(write(tmp_path / "a.webm", numbered(4), times=[0, 1, 6, 7]))
    assert numbers(decoder.read(location, FrameRequest(rate=5)).frames) == [0, 1, 1, 2]
    assert numbers(decoder.read(location, FrameRequest(rate=20, start=0.5)).frames) == [1, 1, 2, 2, 3, 3]
    assert grid_ticks(20, 0.5, None, 0.8) == range(10, 16)
    assert decoder.read(location, FrameRequest(rate=1, start=0.5)).frames.shape == (0, 48, 64, 3)
    with pytest.raises(RTWError, match="cannot go with"):
        decoder.read(location, FrameRequest((FrameSize(max_frames=8),), rate=5))


@pytest.fixture
def frame_folder(tmp_path):
    (folder := tmp_path / "frames").mkdir()
    for number, frame in enumerate(numbered(12)):
        Image.fromarray(frame).save(folder / f"{number}.png")
    return f"{folder}/"


def test_several_sizes_are_what_each_gives_alone(decoder, clip_of_kind, frame_folder):
    sizes = (FrameSize((32, 32), 5), FrameSize((40, 24), 8, crop=True), FrameSize())
    for location in (str(clip_of_kind("turned.mp4")), frame_folder):
        together = decoder.read(location, FrameRequest(sizes))
        for sample, size in zip(together.samples, sizes, strict=True):
            alone = decoder.read(location, FrameRequest((size,)))
            assert np.array_equal(sample.frames, alone.frames)
            assert np.array_equal(sample.times, alone.times)


def test_a_folder_of_frames_has_no_clock(frame_folder):
    with DecoderPool(1, 60) as pool:
        assert list(pool.probe([frame_folder])) == [(12, None, None)]
        for refusal in pool.read((frame_folder, request) for request in (FrameRequest(end=1), FrameRequest(rate=5))):
            assert isinstance(refusal, TimeRangeError)
            assert "has no clock" in str(refusal)


def test_a_range_does_not_depend_on_the_one_read_before_it(decoder, tmp_path):
    """The second part brings parameters of its own, and the codec would keep them for the first."""
    ffmpeg(scene(3, "320x240"), f"{HEVC}:qp=10", tmp_path / "a.mp4")
    ffmpeg(scene(3, "320x240"), f"{HEVC}:qp=10:cbqpoffs=8:repeat-headers=1", tmp_path / "b.mp4")
    (tmp_path / "parts.txt").write_text("file a.mp4\nfile b.mp4\n")
    ffmpeg("-f concat -i", tmp_path / "parts.txt", "-c copy", tmp_path / "joined.mp4")
    location = str(tmp_path / "joined.mp4")
    first, _, again = (decoder.read(location, FrameRequest(start=start, end=start + 0.3)) for start in (2, 5, 2))
    assert np.array_equal(first.frames, again.frames)


def test_times_as_text_are_refused():
    with pytest.raises(RTWError, match="numbers of seconds"):
        read_video("a.mp4", start="1:05")

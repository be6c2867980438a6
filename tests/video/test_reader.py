import functools
import http.server
import threading
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from rtw_tasks import RTWError, read_video
from rtw_tasks.clips import Clip
from rtw_tasks.errors import BadVideoError
from rtw_tasks.settings.sections import VideoSettings
from rtw_tasks.video.reader import Decoder
from rtw_tasks.video.thumbnails import small_frames
from tests.support.clips import numbered, numbers, write

pytestmark = pytest.mark.usefixtures("shared_decoder")


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_phone_clips_stand_upright(tmp_path, degrees, mirrored):
    frames = numbered(3)
    path = write(tmp_path / "a.mov", frames, configure=lambda s: s.set_display_rotation(degrees, hflip=mirrored))
    expected = np.rot90(frames, degrees // 90, (1, 2))[:, :, :: -1 if mirrored else 1]
    assert np.abs(read_video(path).astype(int) - expected).mean() < 3


def test_frames_are_chosen_by_count_or_by_time(tmp_path):
    path = write(tmp_path / "a.webm", numbered(21), times=[*range(11), *range(15, 65, 5)])
    assert numbers(read_video(path)) == list(range(21))
    assert numbers(read_video(path, max_frames=5)) == [0, 5, 10, 15, 20]
    assert numbers(read_video(path, fps=1)) == [0, 10, 12, 14, 16, 18, 20]


def test_a_crop_is_square_on_screen_also_with_wide_pixels(tmp_path):
    frames = np.zeros((2, 64, 64, 3), np.uint8)
    frames[:, :, 16:48] = 200

    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    path = write(tmp_path / "a.mp4", frames, configure=widen)
    assert read_video(path, size=32, crop=True)[:, :, 2:-2].min() > 180
    assert read_video(path, size=np.int64(32)).mean() == pytest.approx(100, abs=4)


def test_thumbnails_have_the_proportions_of_the_screen(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    frames = numbered(3)
    upright = write(tmp_path / "a.mov", frames, configure=lambda stream: stream.set_display_rotation(90))
    clips = [Clip(str(upright)), Clip(str(write(tmp_path / "b.mp4", frames, configure=widen))), frames]
    shapes = [sample.frames.shape for sample in small_frames(clips, VideoSettings(), 2)]
    assert shapes == [(2, 96, 72, 3), (2, 96, 256, 3), (2, 96, 128, 3)]


def test_ten_bit_hdr_a_single_frame_and_a_black_screen(tmp_path):
    def hdr(stream):
        stream.codec_context.color_trc, stream.codec_context.color_primaries = 18, 9

    path = write(tmp_path / "a.mp4", numbered(4), pix_fmt="yuv420p10le", configure=hdr)
    assert numbers(read_video(path)) == [0, 1, 2, 3]
    black = read_video(write(tmp_path / "b.mp4", np.zeros((1, 48, 64, 3), np.uint8)))
    assert (black.shape, black.max()) == ((1, 48, 64, 3), 0)


def test_a_folder_of_frames_is_read_in_natural_order(tmp_path):
    for number, frame in enumerate(numbered(12)):
        Image.fromarray(frame).resize((64 + number, 48)).save(tmp_path / f"f{number}.PNG")
    (tmp_path / "._f0.PNG").write_text("resource fork")
    assert numbers(read_video(tmp_path)) == list(range(12))
    (tmp_path / "f3.PNG").write_text("not a picture")
    with pytest.raises(BadVideoError, match="not a readable image"):
        read_video(tmp_path)


def test_decord_gives_the_same_frames(tmp_path):
    pytest.importorskip("decord")
    path = write(tmp_path / "a.webm", numbered(20))
    assert (
        np.abs(read_video(path, decoder="decord", max_frames=6).astype(int) - read_video(path, max_frames=6)).mean() < 1
    )


def test_a_name_is_no_pattern_and_no_chain_of_protocols(tmp_path):
    assert numbers(read_video(write(tmp_path / "a [1]::b.mp4", numbered(9)))) == list(range(9))


def test_a_url_is_read_and_its_secret_is_not_shown(tmp_path):
    write(tmp_path / "a.mp4", numbered(3))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert numbers(read_video(f"http://127.0.0.1:{server.server_port}/a.mp4?token=secret")) == [0, 1, 2]
        with pytest.raises(FileNotFoundError, match=r"b\.mp4: not found$"):
            read_video(f"http://127.0.0.1:{server.server_port}/b.mp4?token=secret")
        server.shutdown()


def test_a_playlist_cannot_open_another_file(tmp_path, monkeypatch):
    write(tmp_path / "other.mp4", numbered(3))
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    monkeypatch.setattr("rtw_tasks.video.reader.Decoder", Decoder)  # A process of its own, started in this folder.
    monkeypatch.chdir(tmp_path)
    with pytest.raises(BadVideoError):
        read_video("a.mp4")


def test_clips_past_the_limits_or_cut_short_are_refused(tmp_path):
    assert len(read_video(write(tmp_path / "day.webm", numbered(2), times=[0, 860_000]))) == 2
    with pytest.raises(BadVideoError, match="over the limit of 24 hours"):
        read_video(write(tmp_path / "long.webm", numbered(2), times=[0, 870_000]))
    (tmp_path / "huge").mkdir()
    Image.new("1", (9000, 9000)).save(tmp_path / "huge/1.png")
    with pytest.raises(BadVideoError, match="million pixels"):
        read_video(tmp_path / "huge")
    noise = write(tmp_path / "cut.webm", np.random.default_rng(0).integers(0, 255, (40, 48, 64, 3), np.uint8))
    noise.write_bytes(noise.read_bytes()[: noise.stat().st_size // 2])
    with pytest.raises(BadVideoError, match="cut short"):
        read_video(noise)
    with pytest.raises(RTWError, match="must be positive"):
        read_video(noise, size=0)

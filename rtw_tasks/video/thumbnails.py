"""Small pictures of clips, in their own proportions."""

import base64
from collections.abc import Iterator, Sequence
from io import BytesIO

import numpy as np
from PIL import Image

from rtw_tasks.arrays import Array
from rtw_tasks.clips import Clip
from rtw_tasks.errors import RTWError
from rtw_tasks.settings.sections import VideoSettings
from rtw_tasks.video.frames import FrameRequest, Frames, FrameSize, Sample
from rtw_tasks.video.images import from_array
from rtw_tasks.video.reader import DecoderPool

HEIGHT = 96
MOMENT_HEIGHT = 72
MOMENTS = 3
_FARTHEST_SECONDS = 5
_DECODERS = 2


def small_frames(clips: Sequence[Clip | Frames | None], video: VideoSettings, most: int) -> Iterator[Sample | None]:
    """At most so many frames of each clip, evenly spread. None where it has no pictures that can still be read."""
    request = FrameRequest((FrameSize(max_frames=most, height=HEIGHT),), fps=video.fps, decoder=video.decoder)
    in_files = (clip for clip in clips if isinstance(clip, Clip))
    with DecoderPool(_DECODERS, video.timeout, (RTWError, FileNotFoundError)) as pool:
        decoded = pool.read((clip.location, request._replace(start=clip.start, end=clip.end)) for clip in in_files)
        for clip in clips:
            if clip is None:
                yield None
            else:
                outcome = next(decoded) if isinstance(clip, Clip) else from_array(clip, request)
                yield None if isinstance(outcome, Exception) else outcome.samples[0]


def frames_at(frames: Frames, positions: Array) -> Frames:
    """Positions run from 0 for the first frame to 1 for the last, as a stream's steps need not be frames."""
    return frames[np.round(positions * (len(frames) - 1)).astype(int)]


def filmstrip(clip: Clip, video: VideoSettings, positions: Array) -> str:
    """The frames side by side, as a JPEG in base 64. Empty where the clip can no longer be read."""
    (sample,) = small_frames([clip], video, video.max_frames)
    return "" if sample is None else side_by_side(frames_at(sample.frames, positions))


def moments(clips: Sequence[Clip], video: VideoSettings) -> list[str]:
    """For each time range, a filmstrip of a few frames from within it."""
    with DecoderPool(_DECODERS, video.timeout, (RTWError, FileNotFoundError)) as pool:
        strips = pool.read((clip.location, _middle_of(clip)) for clip in clips)
        positions = np.linspace(0, 1, MOMENTS)
        return ["" if isinstance(s, Exception) else side_by_side(frames_at(s.frames, positions)) for s in strips]


def _middle_of(clip: Clip) -> FrameRequest:
    """At its very ends an action has hardly begun, or is over."""
    assert clip.start is not None and clip.end is not None
    middle, reach = (clip.start + clip.end) / 2, min(0.3 * (clip.end - clip.start), _FARTHEST_SECONDS)
    size = FrameSize(max_frames=MOMENTS, height=MOMENT_HEIGHT)
    return FrameRequest((size,), start=middle - reach, end=middle + reach)


def side_by_side(frames: Frames) -> str:
    """As a JPEG in base 64."""
    Image.fromarray(np.hstack(list(frames))).save(buffer := BytesIO(), "JPEG", quality=80)
    return base64.b64encode(buffer.getvalue()).decode()

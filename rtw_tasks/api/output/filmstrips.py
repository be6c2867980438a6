"""Small pictures of many clips, for pages."""

from collections.abc import Sequence

from rtw_tasks.clips import Clip
from rtw_tasks.settings.sections import VideoSettings
from rtw_tasks.video.thumbnails import side_by_side, small_frames

FRAMES_IN_A_STRIP = 5


def filmstrips(clips: Sequence[Clip | None], video: VideoSettings) -> dict[Clip | None, str]:
    """For each clip, a few frames side by side as a JPEG in base 64, or nothing."""
    distinct = list(dict.fromkeys(clips))
    samples = zip(distinct, small_frames(distinct, video, FRAMES_IN_A_STRIP), strict=True)
    return {clip: "" if sample is None else side_by_side(sample.frames) for clip, sample in samples}

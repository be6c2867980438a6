"""Times that only the videos can tell: those of their frames, and of their ends."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from rtw_tasks.datasets.manifest import RangeError
from rtw_tasks.datasets.ranges.times import DECIMALS, OVERSHOOT
from rtw_tasks.datasets.rows import Row
from rtw_tasks.errors import RTWError
from rtw_tasks.video.frames import Times
from rtw_tasks.video.reader import probe_all


def frame_boundaries(needed_by: Mapping[str, str], timeout: float) -> Iterator[Times]:
    """For each video, when each of its frames is first shown and, last, when it ends.

    `needed_by` gives for each location the row to name if it cannot be read.
    """
    for (location, where), probe in zip(needed_by.items(), probe_all(needed_by, timeout), strict=True):
        if isinstance(probe, Exception):
            raise RTWError(f"{where}: the times of the frames of {location} are needed, but: {probe}")
        if probe.times is None or probe.duration is None:
            raise RTWError(f"{where}: {location} is a folder of frames, and a time range needs a video")
        yield np.append(probe.times, probe.duration)


def in_seconds(
    rows: Sequence[Row], location_of: Callable[[Row], str | None], timeout: float, advice: str = ""
) -> list[Row]:
    """With times in place of frames. The rows of a missing video keep their numbers, which nothing will use.

    `advice` ends the message on a frame that the video does not have.
    """
    positions = defaultdict(list)
    for position, row in enumerate(rows):
        if row.in_frames and (location := location_of(row)):
            positions[location].append(position)
    converted = list(rows)
    needed_by = {location: rows[own[0]].where for location, own in positions.items()}
    for own, boundaries in zip(positions.values(), frame_boundaries(needed_by, timeout), strict=True):
        for position in own:
            converted[position] = _timed(rows[position], boundaries, advice)
    return converted


def _timed(row: Row, boundaries: Times, advice: str) -> Row:
    assert row.start is not None and row.end is not None
    n_frames = len(boundaries) - 1
    seconds_over = (row.end - n_frames) * boundaries[-1] / n_frames
    if row.start >= n_frames or seconds_over > OVERSHOOT:
        fault = "starts" if row.start >= n_frames else "ends"
        raise RangeError(
            f"{row.where}: the range {fault} past the end of {row.video}, which has {n_frames:,} frames{advice}"
        )
    start, end = (round(float(boundaries[min(int(frame), n_frames)]), DECIMALS) for frame in (row.start, row.end))
    return row._replace(start=start, end=end, in_frames=False)

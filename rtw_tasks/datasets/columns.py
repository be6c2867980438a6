"""What each column of a table means, told from its heading."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rtw_tasks.datasets.manifest import LabelFileError
from rtw_tasks.datasets.split_names import words

# Within a role, the earlier heading is preferred.
HEADINGS = {
    "video": (
        *("video", "videopath", "path", "filepath", "file", "filename", "clip", "clippath", "videofile"),
        *("videofilename", "mediafilename", "mediafile", "fname", "videoname", "clipname", "vidname", "framedir"),
        *("folder", "videoid", "clipid", "youtubeid", "id", "name"),
    ),
    "label": ("label", "class", "classname", "category", "labelname", "labels", "classlabel"),
    "split": ("split", "subset"),
    "group": ("group", "groupid"),
}
_TOPICS = ("tag", "action", "activity", "gesture", "gloss", "behavior", "behaviour", "emotion", "target")
"""One of these is the label where no column has a heading from HEADINGS."""
_EVENT_TOPICS = ("event", "eventtype", "phase", "step", "annotation")
"""Failing those too, one of these is the label of a time range."""
_CLASS_NUMBERS = ("labelid", "classid", "labelidx", "classidx", "labelindex", "classindex")

_BOUNDS = {
    "start": {"start", "begin", "beginning", "onset"},
    "end": {"end", "stop", "offset", "finish"},
}
_PAIRED_BOUNDS = (("from", "to"), ("in", "out"), ("first", "last"))
"""Common words, which bound a range only in pairs and beside nothing but a unit."""
BOUND_WORDS = {*_BOUNDS["start"], *_BOUNDS["end"], *(word for pair in _PAIRED_BOUNDS for word in pair)}
UNIT_WORDS = {
    *("t", "time", "times", "timestamp", "timecode", "tc", "pts", "frame", "frames", "f", "idx", "index"),
    *("s", "sec", "secs", "second", "seconds", "ms", "msec", "millis", "milliseconds"),
    *("min", "minutes", "hh", "mm", "ss"),
}
_GLUED_BOUND = re.compile(r"(t|time|frame)?(start|begin|onset|end|stop|offset)(t|time|frame|secs?|ms|s)?")
_TIME_WORDS = {
    *("time", "times", "timestamp", "timestamps", "timecode", "t", "sec", "secs", "seconds", "ms", "duration"),
    *("dur", "msec", "millis", "milliseconds", "minutes"),
    *("length", "segment", "segments", "range", "interval", "span", "frame", "from", "to"),
    *_BOUNDS["start"],
    *_BOUNDS["end"],
}
_MEASURES = {
    *("fps", "width", "height", "resolution", "shape", "size", "bytes", "frames", "format", "codec", "bitrate"),
    *("unnamed", "index", "url", "license", "licence", "date"),
}


class Columns(NamedTuple):
    """Positions in a header."""

    roles: dict[str, int]
    """Of `video`, `label`, `split` and `group`, as far as they are there."""
    bounds: dict[int, str]
    """Position -> `start` or `end`, for every column that bounds a time range."""
    other_times: list[int]
    unknown: list[int]
    """The rest, without measures such as the frame rate. Labels could be in any of these."""


def plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).lower()


def header_score(cells: Sequence[str]) -> int:
    """How many of our roles a row names; 0 without the video's."""
    headings = set(map(plain, cells))
    roles = {role for role, names in HEADINGS.items() if headings.intersection(names)}
    if headings.intersection(_TOPICS + _CLASS_NUMBERS):
        roles.add("label")
    if roles == {"video"} and headings.intersection(HEADINGS["video"]) == {"name"}:
        return 0
    return len(roles) if "video" in roles else 0


def read_header(location: str, header: Sequence[str]) -> Columns:
    headings = list(map(plain, header))
    roles = {}
    for role, names in (HEADINGS | {"label": _label_headings(location, headings)}).items():
        if name := next((name for name in names if name in headings), None):
            if headings.count(name) > 1:
                raise LabelFileError(f"{location}: two columns are called {name!r}")
            roles[role] = headings.index(name)
    rest = {
        position: frozenset(heading_words(heading))
        for position, heading in enumerate(header)
        if headings[position] and position not in roles.values()
    }
    bounds = _range_bounds(rest)
    events = [position for position in rest if headings[position] in _EVENT_TOPICS]
    if bounds and len(events) == 1 and "label" not in roles:
        roles["label"] = events[0]
        del rest[events[0]]
    other_times = [position for position in rest if position not in bounds and rest[position] & _TIME_WORDS]
    unknown = [
        position
        for position in rest
        if not rest[position] & (_TIME_WORDS | _MEASURES) and headings[position] not in HEADINGS["video"]
    ]
    return Columns(roles, bounds, other_times, unknown)


def _label_headings(location: str, headings: list[str]) -> tuple[str, ...]:
    if {"template", "placeholders"} <= set(headings):  # Something-Something's `label` is a caption.
        return ("template",)
    topics = [name for name in _TOPICS if name in headings]
    if len(topics) > 1 and not set(headings).intersection(HEADINGS["label"]):
        raise LabelFileError(f"{location}: either of the columns {topics[0]!r} and {topics[1]!r} could be the label")
    return (*HEADINGS["label"], *topics, *_CLASS_NUMBERS)


def heading_words(heading: str) -> list[str]:
    glued = _GLUED_BOUND.fullmatch(plain(heading))
    return list(filter(None, glued.groups())) if glued else words(heading)


def _range_bounds(headings: dict[int, frozenset[str]]) -> dict[int, str]:
    """`Start (s)` is a bound by itself. `fall_start` is one beside `fall_end`, and `from` beside `to`."""
    subjects = {position: heading - UNIT_WORDS for position, heading in headings.items() if "date" not in heading}
    bounds: dict[int, str] = {}
    for side, names in _BOUNDS.items():
        bounds |= {position: side for position, subject in subjects.items() if subject and subject <= names}
    starts, ends = ([position for position in subjects if subjects[position] & names] for names in _BOUNDS.values())
    if starts and ends:
        bounds |= dict.fromkeys(starts, "start") | dict.fromkeys(ends, "end")
    alone = {next(iter(subject)): position for position, subject in subjects.items() if len(subject) == 1}
    for start, end in _PAIRED_BOUNDS:
        if start in alone and end in alone:
            bounds |= {alone[start]: "start", alone[end]: "end"}
    return dict(sorted(bounds.items()))

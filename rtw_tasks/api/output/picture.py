"""The picture that `rtw explain` draws."""

from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from rtw_tasks.arrays import Array, evenly_spaced
from rtw_tasks.video.frames import Sample

COLUMNS = 10
FOR, AGAINST = "#d95f02", "#7f8ea3"
LONGEST_TITLE = 100


def draw(
    *,
    title: str,
    label: str,
    weights: Array,
    times: Array | None,
    frames: Array | None,
    about_reference: str,
    reference: Sample | None,
) -> Figure:
    """Each frame's weight, the weightiest frame of each stretch of the clip, and the reference below it."""
    edges = np.linspace(0, len(weights), min(COLUMNS, len(weights)) + 1).round().astype(int)
    shown = np.array([start + weights[start:stop].argmax() for start, stop in pairwise(edges)])
    figure = Figure((11, 5.8), layout="constrained")
    figure.suptitle(_shortened(title), fontweight="bold", parse_math=False)
    bars, ours, theirs = figure.subplots(3, height_ratios=[1.3, 1, 1])
    _bars(bars, label, weights, times, shown)
    captions = [f"{_moment(frame, times)}\n{weights[frame]:+.3f}" for frame in shown]
    _strip(ours, "The clip: the weightiest frame of each stretch", None if frames is None else frames[shown], captions)
    if reference is None:
        _strip(theirs, about_reference, None, [])
    else:
        spread = evenly_spaced(len(reference.frames), COLUMNS)
        _strip(theirs, about_reference, reference.frames[spread], [_moment(frame, reference.times) for frame in spread])
    return figure


def _bars(axes: Axes, label: str, weights: Array, times: Array | None, shown: Array) -> None:
    places = np.arange(1, len(weights) + 1) if times is None else times
    gaps = np.diff(np.unique(places))
    axes.bar(places, weights, 0.8 * (gaps.min() if len(gaps) else 1), color=np.where(weights < 0, AGAINST, FOR))
    (dots,) = axes.plot(places[shown], weights[shown], "o", color="black", markersize=3, label="Shown below")
    axes.set_xlabel("Frame" if times is None else "Seconds")
    axes.set_title(
        _shortened(f"What each frame adds to the score of {label}"), loc="left", fontsize=10, parse_math=False
    )
    axes.spines[["top", "right"]].set_visible(False)
    keys = [Patch(color=FOR, label="Speaks for it"), Patch(color=AGAINST, label="Speaks against it"), dots]
    axes.legend(handles=keys, loc="lower right", bbox_to_anchor=(1, 0.97), ncols=3, frameon=False, fontsize=9)


def _strip(axes: Axes, title: str, frames: Array | None, captions: list[str]) -> None:
    axes.set_title(_shortened(title), loc="left", fontsize=10, parse_math=False)
    axes.set(xticks=[], yticks=[], frame_on=False, anchor="W")
    if frames is None:
        axes.text(0.5, 0.5, "There are no pictures to show.", ha="center", color=AGAINST)
        return
    spaced = np.pad(frames, ((0, 0), (0, 0), (2, 2), (0, 0)), constant_values=255)
    axes.imshow(np.hstack(list(spaced)))
    axes.set_xticks((np.arange(len(frames)) + 0.5) * spaced.shape[2], captions)
    axes.tick_params(length=0, labelsize=8)


def _moment(frame: int, times: Array | None) -> str:
    return f"frame {frame + 1}" if times is None else f"{times[frame]:.2f} s"


def _shortened(text: str) -> str:
    """The middle goes, as a path ends with what matters most."""
    half = LONGEST_TITLE // 2
    return text if len(text) <= LONGEST_TITLE else f"{text[: half - 10]}…{text[-half - 9 :]}"

"""Which frames decided a clip's class."""

import warnings
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rtw_tasks.api.answering.answers import Answer, answers_from, by_similarity
from rtw_tasks.api.classifier import Classifier
from rtw_tasks.api.models.description import Description, Reference
from rtw_tasks.api.output.picture import draw
from rtw_tasks.api.output.targets import check_output
from rtw_tasks.arrays import Array, blocks
from rtw_tasks.clips import Clip
from rtw_tasks.encoders.extractor import Source
from rtw_tasks.errors import RTWError
from rtw_tasks.settings.sections import VideoSettings
from rtw_tasks.store.store import write_atomically
from rtw_tasks.streams import Features
from rtw_tasks.video.frames import Sample
from rtw_tasks.video.thumbnails import frames_at, small_frames

KEPT_SHARE = 0.75
TRIALS_A_FRAME = 8
FEWEST_TRIALS = 480
MOST_FRAMES = 2048


class ShownClip(NamedTuple):
    name: str
    source: Source
    times: Array | None
    """Of its steps, in seconds. None for frames without a clock."""


class Explanation(NamedTuple):
    answer: Answer
    weights: Array
    """One for each frame that was used. A negative one spoke against the class."""
    video: Source
    reference: Reference | None
    """The most similar reference of that class."""
    settings: VideoSettings
    times: Array | None = None
    """Of those frames, in seconds. None for frames without a clock."""
    similarity: float | None = None
    """Of the clip and the reference."""

    @property
    def about_reference(self) -> str:
        if self.reference is None:
            return "This method compares a clip with no single reference."
        return (
            f"The most similar reference of {self.reference.label}: {self.reference.id} "
            f"(similarity {self.similarity:.2f})"
        )

    def save(self, path: str | Path) -> None:
        """Draw it as a PNG."""
        clips = [self.video, self.reference.clip if self.reference else None]
        location = check_output(path, [clip.location for clip in clips if isinstance(clip, Clip)])
        ours, theirs = small_frames(clips, self.settings, max(self.settings.max_frames, len(self.weights)))
        figure = draw(
            title=f"{self.answer.video}: {self.answer.verdict}",
            label=self.answer.label or "",
            weights=self.weights,
            times=self.times,
            frames=None if ours is None else self._frame_of_each_step(ours),
            about_reference=self.about_reference,
            reference=theirs,
        )
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of letters that the font lacks.
            figure.savefig(picture := BytesIO(), format="png", dpi=110)
        write_atomically(location, picture.getvalue())

    def _frame_of_each_step(self, decoded: Sample) -> Array:
        if self.times is None or decoded.times is None:
            return frames_at(decoded.frames, np.linspace(0, 1, len(self.weights)))
        return decoded.frames[np.abs(self.times[:, None] - decoded.times).argmin(1)]


def explain(
    clip: ShownClip, query: Features, classifier: Classifier, about: Description, settings: VideoSettings
) -> Explanation:
    comparison = classifier.compare(query)
    (answer,) = answers_from(comparison, [clip.name], query, classifier, about)
    assert answer.label is not None
    of_its_class = (match for match in by_similarity(comparison, 0, about) if match[0].label == answer.label)
    reference, similarity = next(of_its_class, (None, None))
    weights = frame_contributions(classifier, query, about.classes.index(answer.label))
    return Explanation(answer, weights, clip.source, reference, settings, clip.times, similarity)


def frame_contributions(classifier: Classifier, query: Features, label: int) -> Array:
    """How much each step of the one query's first stream adds to the class's score.

    The classifier itself scores random subsets of the frames, and a regression shares the differences out. Leaving
    out one frame at a time would show little, as its neighbours stand in for it.
    """
    sequences = {name: only for name, (only,) in query.only(classifier.method.inputs).streams.items()}
    n_frames = len(next(iter(sequences.values())))
    if n_frames > MOST_FRAMES:
        raise RTWError(f"the clip has {n_frames:,} steps, over the limit of {MOST_FRAMES:,} for an explanation")
    # A stream with fewer steps than frames loses its steps by lots of their own. If each went with one of the frames
    # that it covers, that frame would get the credit of all.
    n_parts = {name: min(len(sequence), n_frames) for name, sequence in sequences.items()}
    kept = _draw_kept_parts(sorted(set(n_parts.values())))
    masks = {name: kept[n_parts[name]][:, _part_of_each(len(s), n_parts[name])] for name, s in sequences.items()}
    scores = []
    for block in blocks(len(kept[n_frames]), FEWEST_TRIALS):
        subsets = {name: [sequence[mask] for mask in masks[name][block]] for name, sequence in sequences.items()}
        scores.append(classifier.scores(Features(subsets, list(query.ids) * (block.stop - block.start)))[:, label])
    all_kept, all_scores = np.hstack(list(kept.values())), np.concatenate(scores)
    credits = np.linalg.lstsq(all_kept - all_kept.mean(0), all_scores - all_scores.mean())[0]
    by_division = np.split(credits, np.cumsum(list(kept))[:-1])
    return np.sum([_spread_over(n_frames, own) for own in by_division], axis=0)


def _draw_kept_parts(divisions: list[int]) -> dict[int, Array]:
    """For each number of parts that the clip is divided into, which ones each trial keeps. It always keeps some."""
    rng, n_trials = np.random.default_rng(0), max(FEWEST_TRIALS, TRIALS_A_FRAME * sum(divisions))
    kept = {n_parts: rng.random((n_trials, n_parts)) < KEPT_SHARE for n_parts in divisions}
    keeps_some = np.all([mask.any(1) for mask in kept.values()], axis=0)
    return {n_parts: mask[keeps_some] for n_parts, mask in kept.items()}


def _part_of_each(n_steps: int, n_parts: int) -> Array:
    """The part that each step's middle lies in."""
    return ((np.arange(n_steps) + 0.5) * n_parts / n_steps).astype(int)


def _spread_over(n_frames: int, credits: Array) -> Array:
    """Each part's credit goes to the frames that it covers, by how much of each it covers."""
    return np.repeat(credits / n_frames, n_frames).reshape(n_frames, -1).sum(1)

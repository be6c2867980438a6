"""From the scores of steps to events.

A Markov chain with the labels' own transitions says which courses of events are plausible. Many courses are drawn from
it, given the scores. An event's probability is the share of the courses that hold one like it, and the events that
most courses agree on are kept. That finds more of them than the single most probable course does.
"""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from rtw_tasks.arrays import Array, blocks
from rtw_tasks.detection.chain import Chain
from rtw_tasks.detection.gapless import Found, filled
from rtw_tasks.detection.labels import FEW_EVENTS, runs
from rtw_tasks.records import Record

COURSES = 64
PHASES = 4
"""An event passes through this many, which makes its usual length the likeliest one."""
SAME_EVENT = 0.5
"""Two events of one class are the same if their overlap is this share of their union."""
LEAST_PROBABILITY = 0.35
EVIDENCE = 0.7
"""How much a step's score counts, as its neighbours say much the same."""
RARITY = 0.5
"""How far a class is compensated for being rare, which the transitions also hold against it."""
EDGE = 0.5
FLOOR = 0.03
"""Scores are no more exact than this."""
SOME_BACKGROUND = 0.05
"""Labels count as gapless if less than this share of the time between their events is background."""
SHARED_TIME = 0.1
"""Classes may overlap if, in the labels, they do so for more than this share of the rarer one's time."""


class Track(Record):
    """Classes that exclude each other. State 0 is none of them, and state k is `classes[k - 1]`."""

    classes: list[int]
    shares: np.ndarray
    """Of the watched time, for each state."""
    transitions: np.ndarray
    longest: list[float]
    """For each class, the steps that few of its labelled events exceed."""
    shortest: list[float]
    """For each class, the steps below which an event is far shorter than the labelled ones."""
    is_gapless: bool
    """Whether one labelled event directly follows another, almost always."""
    most_phases: int = 1

    @classmethod
    def fit(cls, classes: list[int], stretches: Sequence[Array]) -> Self:
        """Each stretch is the (steps, all classes) targets of consecutive watched steps."""
        n_states = len(classes) + 1
        counts = np.zeros((n_states, n_states))
        lengths: list[list[int]] = [[] for _ in classes]
        courses = []
        for targets in stretches:
            own = targets[:, classes]
            states = np.where(own.any(1), own.argmax(1) + 1, 0)
            courses.append(states)
            np.add.at(counts, (states[:-1], states[1:]), 1)
            for own_lengths, is_on in zip(lengths, own.T, strict=True):
                own_lengths += [stop - start for start, stop in runs(is_on)]
        shares = counts.sum(1) / max(1, counts.sum())
        # What was never seen is still possible. With many classes, all that must not outweigh an event's real end.
        counts += min(0.1, 0.6 / n_states)
        return cls(
            classes=classes,
            shares=shares,
            transitions=counts / counts.sum(1, keepdims=True),
            longest=[float(np.quantile(own_lengths, 0.95)) for own_lengths in lengths],
            shortest=list(map(_far_shorter, lengths)),
            is_gapless=bool((np.concatenate(list(map(_between_events, courses))) == 0).mean() < SOME_BACKGROUND),
            most_phases=PHASES,
        )

    def find(self, scores: Array) -> list[Found]:
        """From the (steps, all classes) scores."""
        own = scores[:, self.classes].astype(float)
        states = np.concatenate([1 - own.sum(1, keepdims=True), own], axis=1)
        likelihoods = ((states.clip(min=0) + FLOOR) / (self.shares + FLOOR) ** RARITY) ** EVIDENCE
        courses = self._draw_courses(likelihoods)
        events = self._best_agreed(courses)
        if self.is_gapless:
            events = self._without_gaps(events, courses, scores)
        else:
            events = [part for event in events for part in self._parted(event, scores)]
        is_taken = _covered(events, len(scores))
        return [_tightened(event, scores, is_taken) for event in events]

    def _best_agreed(self, courses: Array) -> list[Found]:
        """In order of time. A candidate is kept if better ones take only a little from its ends."""
        states = range(1, len(self.shares))
        candidates = [candidate for state in states for candidate in _candidates(courses, state)]
        chosen_states, events = np.zeros(courses.shape[1], int), []
        for _, probability, start, stop, state in sorted(candidates, reverse=True):
            free = start + np.flatnonzero(chosen_states[start:stop] == 0)
            touches_own_class = state in chosen_states[max(0, start - 1) : stop + 1]
            if touches_own_class or len(free) <= 0.75 * (stop - start):
                continue
            event = Found(int(free[0]), int(free[-1]) + 1, self.classes[state - 1], probability)
            if len(free) == event.length:
                chosen_states[free] = state
                events.append(event)
        return sorted(events)

    def _without_gaps(self, events: list[Found], courses: Array, scores: Array) -> list[Found]:
        """Only the time stays free that most courses call background, such as a blank picture."""
        is_active = _covered(events, len(scores)) | ((courses != 0).mean(0) >= 0.5)
        shortest, starts = dict(zip(self.classes, self.shortest, strict=True)), np.array([e.start for e in events])
        covering = []
        for start, stop in runs(is_active):
            inside = slice(*np.searchsorted(starts, [start, stop]))
            covering += filled(events[inside], start, stop, scores, shortest)
        return covering

    def _parted(self, event: Found, scores: Array) -> list[Found]:
        """The chain bridges short pauses. An event that is too long for its class is cut where its score halves."""
        longest = self.longest[self.classes.index(event.number)]
        margin = max(2, int(longest / 4))
        if event.length <= max(longest, 2 * margin):
            return [event]
        own = scores[event.start : event.stop, event.number]
        dip = margin + int(own[margin:-margin].argmin())
        if own[dip] >= EDGE * min(np.quantile(own[:dip], 0.75), np.quantile(own[dip + 1 :], 0.75)):
            return [event]
        halves = event._replace(stop=event.start + dip), event._replace(start=event.start + dip + 1)
        return [part for half in halves for part in self._parted(half, scores)]

    def _draw_courses(self, likelihoods: Array) -> Array:
        """(COURSES, steps) states."""
        # An event takes at least a step for each phase, which must not rule out the short ones of its class.
        n_phases = np.array([1, *np.clip(self.shortest, 1, self.most_phases)], int)
        return Chain.in_phases(self.shares + FLOOR, self.transitions, n_phases).draw(likelihoods, COURSES)


def _far_shorter(lengths: list[int]) -> float:
    """Half the length of a short one, and less where there are few to judge by."""
    return float(np.quantile(lengths, 0.05)) / 2 * len(lengths) / (len(lengths) + 1)


def _between_events(states: Array) -> Array:
    """A course without its background before the first event and after the last, if it has enough events to tell."""
    n_events = np.count_nonzero(states[np.diff(states, prepend=0) != 0])
    return np.trim_zeros(states) if n_events >= FEW_EVENTS else states


def _covered(events: Sequence[Found], n_steps: int) -> Array:
    is_covered = np.zeros(n_steps, bool)
    for event in events:
        is_covered[event.start : event.stop] = True
    return is_covered


def _tightened(event: Found, scores: Array, is_taken: Array) -> Found:
    """Favouring rare classes finds them, but also stretches them. An end goes back to half of the event's own score."""
    start, stop, number, probability = event
    own = scores[start:stop, number]
    strong = np.flatnonzero(own >= min(own.max(), EDGE * np.quantile(own, 0.75)))
    new_start = start + int(strong[0]) if start and not is_taken[start - 1] else start
    new_stop = start + int(strong[-1]) + 1 if stop < len(is_taken) and not is_taken[stop] else stop
    return Found(new_start, new_stop, number, probability)


def tracks_of(stretches: Sequence[Array]) -> list[Track]:
    """Each class joins the first track with none of whose classes it overlaps."""
    together = sum(targets.T.astype(float) @ targets for targets in stretches)
    own_time = np.diag(together)
    overlaps = together > SHARED_TIME * np.minimum(own_time[:, None], own_time)
    members: list[list[int]] = []
    for number in np.flatnonzero(own_time).tolist():
        track = next((track for track in members if not overlaps[number, track].any()), None)
        if track is None:
            members.append([number])
        else:
            track.append(number)
    return [Track.fit(classes, stretches) for classes in members]


def overlap(starts: Array, ends: Array, other_starts: Array, other_ends: Array) -> Array:
    """As a share of the union, for every pair. It is negative for events that lie apart."""
    shared = np.minimum(ends[:, None], other_ends) - np.maximum(starts[:, None], other_starts)
    return shared / np.maximum(1e-9, np.maximum(ends[:, None], other_ends) - np.minimum(starts[:, None], other_starts))


def _candidates(courses: Array, state: int) -> Iterator[tuple[float, float, int, int, int]]:
    """The state's probable events in any course: how well others agree, the probability, the steps, the state."""
    edges = np.diff(courses == state, axis=1, prepend=False, append=False)
    events, counts = np.unique(np.nonzero(edges)[1].reshape(-1, 2), axis=0, return_counts=True)
    starts, stops = events.T
    for block in blocks(len(events), 256):
        # An event that is the same starts at most one length earlier.
        near = slice(*np.searchsorted(starts, [(2 * starts[block] - stops[block]).min(), stops[block].max()]))
        shares = overlap(starts[block], stops[block], starts[near], stops[near])
        probabilities = np.minimum(1, (shares >= SAME_EVENT) @ counts[near] / len(courses))
        agreements = (np.clip(shares, 0.3, 1) - 0.3) @ counts[near]
        for row in np.flatnonzero(probabilities >= LEAST_PROBABILITY):
            yield agreements[row], float(probabilities[row]), starts[block][row], stops[block][row], state

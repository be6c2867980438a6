"""On generated features, where the right events are known."""

import re
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtw_tasks.detection.chain import Chain
from rtw_tasks.detection.context import SPANS, in_context
from rtw_tasks.detection.decoding import Track, _candidates
from rtw_tasks.detection.detector import Detector, Fitter, Recording
from rtw_tasks.detection.gapless import Found, filled
from rtw_tasks.detection.labels import Labelled, as_far_as_labelled, runs
from rtw_tasks.detection.learning import learn
from rtw_tasks.detection.matching import Tally, tally, total
from rtw_tasks.detection.windows import joined, windows_of
from rtw_tasks.recordings import Event
from rtw_tasks.streams import Features, Stream

CLASSES = ["a", "b", "c"]
LOOKS = dict(zip(CLASSES, np.random.default_rng(0).normal(size=(3, 16)), strict=True))


def events_of(rng, labels, seconds=90):
    events, start = [], rng.uniform(1, 4)
    while (end := start + rng.uniform(2, 5)) < seconds:
        events.append(Event(start, end, str(rng.choice(labels))))
        start = end + rng.uniform(2, 6)
    return events


def streams_of(rng, events, seconds=90):
    middles = (np.arange(4 * seconds) + 0.5) / 4
    signal = rng.normal(size=(len(middles), 16))
    for event in events:
        signal[(event.start <= middles) & (middles < event.end)] += LOOKS[event.label]
    return {"signal": signal.astype(np.float16), "noise": rng.normal(size=signal.shape).cumsum(0).astype(np.float16)}


def learned(rng, truths, labelled=None, names=("signal",), seconds=90):
    recordings = [streams_of(rng, events, seconds) for events in truths]
    features = Features({name: [streams[name] for streams in recordings] for name in names}, [""] * len(truths))
    fitter = Fitter.of(features, list(map(Stream, names)), CLASSES, "cpu")
    labels = [Labelled.of(f"take {n}", events, 4 * seconds) for n, events in enumerate(labelled or truths)]
    return learn(fitter, list(map(Recording, fitter.project(features), labels, range(len(truths)))))


def f1_on_new(rng, detector, draw=lambda rng: events_of(rng, CLASSES)):
    truths = [draw(rng) for _ in range(3)]
    found = [detector.detect(detector.project(streams_of(rng, events))) for events in truths]
    return total(tally(zip(truths, found, strict=True), CLASSES).values()).f1


def test_it_finds_events_with_their_boundaries_and_trusts_the_stream_that_shows_them():
    rng = np.random.default_rng(0)
    detector, tallies, assumptions = learned(
        rng, [events_of(rng, CLASSES) for _ in range(3)], names=("signal", "noise")
    )
    assert (total(tallies.values()).f1 > 90, detector.scorer.shares["signal"] > 0.75) == (True, True)
    assert [note.partition(":")[0] for note in assumptions] == ["Unlabelled time is taken as background"]
    detector, truth = Detector.from_arrays(detector.to_arrays()), events_of(rng, CLASSES)
    found = detector.detect(detector.project(streams_of(rng, truth)))
    assert [event.label for event in found] == [event.label for event in truth]
    np.testing.assert_allclose([event[:2] for event in found], [event[:2] for event in truth], atol=0.5)
    assert detector.detect(detector.project(streams_of(rng, []))) == []


def test_blank_and_unfamiliar_time_is_background_unless_blank_is_a_class(monkeypatch):
    rng = np.random.default_rng(0)
    truths = [events_of(rng, CLASSES) for _ in range(2)]
    detector = learned(rng, truths).detector
    blank, foreign = np.zeros((80, 16), np.float16), (30 + rng.normal(size=(80, 16))).astype(np.float16)
    assert [detector.examine(detector.project({"signal": steps})) for steps in (blank, foreign)] == [([], 1.0)] * 2

    def dark_during_a(rng, events, seconds, plain=streams_of):
        is_dark = Labelled.of("", events, 4 * seconds).targets(["a"])
        return {"signal": (3 + plain(rng, events, seconds)["signal"]) * ~is_dark}

    monkeypatch.setitem(globals(), "streams_of", dark_during_a)
    detector = learned(rng, truths).detector
    (found,) = detector.detect(detector.project(dark_during_a(rng, [Event(8, 12, "a")], 20)))
    assert (found.label, found[:2]) == ("a", pytest.approx((8, 12), abs=0.5))


def test_classes_may_overlap():
    def draw(rng):
        return events_of(rng, ["a", "b"]) + events_of(rng, ["c"])

    rng = np.random.default_rng(0)
    detector = learned(rng, [draw(rng) for _ in range(3)]).detector
    assert [track.classes for track in detector.tracks] == [[0, 1], [2]]
    assert f1_on_new(rng, detector, draw) > 85


def test_only_the_first_minute_of_one_recording_is_labelled():
    rng = np.random.default_rng(0)
    truth = events_of(rng, CLASSES, 400)
    detector, tallies, assumptions = learned(rng, [truth], [[e for e in truth if e.end < 100]], seconds=400)
    assert re.search(r"this time is not used: take 0 from 1:\d\d to 6:40\.", assumptions[0])
    assert (total(tallies.values()).precision > 80, f1_on_new(rng, detector) > 90) == (True, True)


def test_time_that_is_marked_as_unwatched_is_no_assumption():
    labels = Labelled.of("mon", [Event(3, 7, "a"), Event(11, 15, "b")], 280)
    assert as_far_as_labelled([labels])[1] == ["mon from 0:17 to 1:10"]
    assert as_far_as_labelled([labels.without([Event(16, 70, "")])])[1] == []


def test_only_some_instances_are_labelled():
    rng = np.random.default_rng(0)
    truths = [events_of(rng, CLASSES) for _ in range(4)]
    detector, _, assumptions = learned(rng, truths, [events[::2] for events in truths])
    assert assumptions[0].startswith("Only some instances seem to be labelled")
    assert f1_on_new(rng, detector) > 85


def gestures_of(rng, seconds=90):
    times = [0, *np.arange(5, seconds - 4, 5) + rng.uniform(-1, 1), seconds]
    numbers = rng.integers(1, 3, len(times) - 1).cumsum() % 3
    return [Event(start, end, CLASSES[number]) for (start, end), number in zip(pairwise(times), numbers, strict=True)]


def test_labels_without_gaps_give_events_without_gaps_except_in_a_blank_picture():
    rng = np.random.default_rng(0)
    detector, _, assumptions = learned(rng, [gestures_of(rng) for _ in range(2)])
    assert "every moment will be given a class" in assumptions[0]
    assert f1_on_new(rng, detector, gestures_of) > 95
    doubtful = streams_of(rng, [])
    found = detector.detect(detector.project(doubtful))
    assert [0, *(event.end for event in found)] == [*(event.start for event in found), 90]
    # With some thirty classes, the chain leaves a background that it has never seen this readily.
    detector.tracks[0].transitions[0] = [0.01, 0.33, 0.33, 0.33]
    assert detector.detect(detector.project({"signal": np.zeros((400, 16), np.float16)})) == []


@pytest.mark.parametrize("unlabelled_steps", [0, 100])
def test_a_few_doubtful_seconds_do_not_cut_a_long_phase(unlabelled_steps):
    lengths, states = [unlabelled_steps, 300, 400, 300], np.eye(4, dtype=bool)[:, 1:]
    targets = states.repeat(lengths, axis=0)
    scores = targets.astype(float)
    scores[unlabelled_steps + 450 : unlabelled_steps + 480] = [0, 0, 1]
    events = Track.fit([0, 1, 2], [targets] * 3).find(scores)
    assert [event[:3] for event in events] == [(*steps, n) for n, steps in enumerate(pairwise(np.cumsum(lengths)))]


@given(st.integers(0, 2**32))
def test_filled_events_cover_the_time_and_none_is_too_short(seed):
    rng = np.random.default_rng(seed)
    bounds = np.sort(rng.choice(100, 2 * rng.integers(1, 12), replace=False)).reshape(-1, 2)
    events, shortest = [Found(*steps, rng.integers(3), 1) for steps in bounds], dict(enumerate(rng.uniform(1, 30, 3)))
    covering = filled(events, 0, 100, rng.random((100, 3)), shortest)
    assert [0, *(event.stop for event in covering)] == [*(event.start for event in covering), 100]
    assert all(before.number != after.number for before, after in pairwise(covering))
    assert all(event.length >= shortest[event.number] for event in covering)


def test_with_one_event_in_each_recording_the_rest_is_background():
    falls = [Labelled.of("", [Event(start, start + 3, "fall")], 4 * 180) for start in (20, 150, 70, 110, 45)]
    trimmed, notes = as_far_as_labelled(falls)
    assert (all(labels.watched.all() for labels in trimmed), notes) == (True, [])


def test_time_that_is_labelled_as_background_is_learned_as_no_event(monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.setitem(LOOKS, "Background", LOOKS["a"] + rng.normal(size=16) * 0.7)
    truths, lookalikes = [events_of(rng, CLASSES) for _ in range(2)], events_of(rng, ["Background"])
    detector, tallies, assumptions = learned(rng, [*truths, lookalikes], [*truths, [Event(0, 90, "Background")]])
    assert (list(tallies), len(assumptions), "labelled 'background'" in assumptions[0]) == (CLASSES, 1, True)
    new = streams_of(rng, lookalikes)
    unwarned = learned(rng, truths).detector
    assert len(detector.detect(detector.project(new))) <= 1 < 5 < len(unwarned.detect(unwarned.project(new)))


def test_a_single_short_label_is_enough_to_fit():
    rng = np.random.default_rng(0)
    tallies = learned(rng, [[Event(1, 1, "a")]], seconds=3).tallies
    assert tallies["a"].n_true == 1


def test_pauses_of_a_usual_length_are_background():
    sparse = Labelled.of("sparse", [Event(start, start + 5, "a") for start in (100, 300, 450)], 4 * 700)
    (trimmed,), notes = as_far_as_labelled([sparse])
    assert (trimmed.watched.all(), notes) == (True, [])


@given(st.integers(1, 120), st.integers(0, 2**32))
def test_contexts_are_plain_means_over_the_spans(n_steps, seed):
    rng = np.random.default_rng(seed)
    projected, steps = rng.normal(size=(n_steps, 2)).astype(np.float16), np.unique(rng.integers(0, n_steps, 5))

    def mean(start, stop):
        inside = projected[max(0, start) : max(0, stop)]
        return (inside if len(inside) else projected[[0 if stop <= 0 else -1]]).astype(float).mean(0)

    expected = [np.concatenate([mean(step + start, step + stop) for start, stop in SPANS]) for step in steps]
    np.testing.assert_allclose(in_context(projected, steps, SPANS), expected, atol=1e-5)


TRANSITIONS = np.array([[0.9, 0.08, 0.02], [0.03, 0.9, 0.07], [0.4, 0.1, 0.5]])


def test_courses_are_drawn_from_the_chains_posterior():
    chain, likelihoods = (
        Chain.in_phases(np.ones(3), TRANSITIONS, np.array([1, 2, 2])),
        np.random.default_rng(0).random((3, 3)),
    )
    joint = np.zeros((3, 3, 3))
    for a, b, c in product(range(len(chain.state_of)), repeat=3):
        states = tuple(chain.state_of[[a, b, c]])
        prior = chain.initial[a] * chain.transitions[a, b] * chain.transitions[b, c]
        joint[states] += prior * likelihoods[range(3), states].prod()
    drawn = np.bincount(chain.draw(likelihoods, 20_000) @ [9, 3, 1], minlength=27) / 20_000
    np.testing.assert_allclose(drawn, joint.ravel() / joint.sum(), atol=0.01)


def test_phases_keep_the_mean_stay_and_what_follows_but_gather_the_stays():
    chain = Chain.in_phases(np.ones(3), TRANSITIONS, np.array([1, 4, 4]))
    assert chain.state_of.tolist() == [0, 1, 1, 1, 1, 2]  # The last state's mean stay is only two steps.
    courses = chain.draw(np.ones((5000, 3)), 50)
    counts = np.zeros((3, 3))
    np.add.at(counts, (courses[:, :-1], courses[:, 1:]), 1)
    np.testing.assert_allclose(counts / counts.sum(1, keepdims=True), TRANSITIONS, atol=0.01)
    stays = [stop - start for course in courses for start, stop in list(runs(course == 1))[1:-1]]
    assert (min(stays), np.std(stays) < 6) == (4, True)  # With one phase: 1, and 9.5.


@pytest.mark.parametrize(("n_classes", "steps"), [(100, 16), (3, 320)])
def test_clear_events_stay_whole_among_many_classes_and_at_an_unusual_length(n_classes, steps):
    states = np.eye(n_classes + 1, dtype=bool)[:, 1:]
    course = [state for number in range(1, n_classes + 1) for state in (0, number)]
    track = Track.fit(list(range(n_classes)), [states[course * 3].repeat(16, axis=0)])
    scores = states[[0, 1, 0, 2, 0]].repeat(steps, axis=0).astype(float)
    assert [event[:3] for event in track.find(scores)] == [(steps, 2 * steps, 0), (3 * steps, 4 * steps, 1)]


def test_it_looks_far_only_where_that_tells_the_classes_apart(monkeypatch):
    rng = np.random.default_rng(0)
    near = learned(rng, [events_of(rng, CLASSES) for _ in range(2)]).detector
    assert near.scorer.spans[0][0] >= -18

    def cued(rng):
        """Two classes that look alike, and one of them comes 8 seconds after a third."""
        events = []
        for start in np.arange(0, 360, 30) + rng.uniform(0, 4, 12):
            has_cue = rng.random() < 0.5
            events += [Event(start, start + 4, "c")] * has_cue + [Event(start + 12, start + 15, "ab"[has_cue])]
        return events

    monkeypatch.setitem(LOOKS, "b", LOOKS["a"])
    far = learned(rng, [cued(rng) for _ in range(4)], seconds=360)
    assert far.detector.scorer.spans == SPANS
    assert total(far.tallies.values()).f1 > 85


@pytest.mark.parametrize(("labelled_steps", "expected"), [(14, [(20, 32), (35, 47)]), (30, [(20, 47)])])
def test_a_short_pause_parts_an_event_only_if_it_is_too_long_for_its_class(labelled_steps, expected):
    targets = np.tile([False] * 30 + [True] * labelled_steps, 10)[:, None]
    scores = np.array([0] * 20 + [0.9] * 12 + [0.3] * 3 + [0.9] * 12 + [0] * 20)[:, None]
    assert [event[:2] for event in Track.fit([0], [targets]).find(scores)] == expected


def test_an_events_probability_is_the_share_of_courses_that_hold_one_like_it():
    courses = np.zeros((4, 40), int)
    courses[0, 10:20] = courses[1, 12:20] = courses[2, 10:28] = courses[3, 30:33] = 1
    assert {(start, stop): p for _, p, start, stop, _ in _candidates(courses, 1)} == {
        (10, 20): 0.75,
        (12, 20): 0.5,
        (10, 28): 0.5,
    }


def test_a_detection_claims_one_event_of_its_class_that_it_half_overlaps():
    true = [Event(0, 4, "a"), Event(10, 14, "a"), Event(20, 24, "b")]
    found = [Event(0, 2, "a"), Event(2, 4, "a"), Event(12.1, 14, "a"), Event(20, 24, "c")]
    assert tally([(true, found)], CLASSES) == {"a": Tally(2, 3, 1), "b": Tally(1, 0, 0), "c": Tally(0, 1, 0)}
    assert Tally(2, 3, 1).f1 == 40


@pytest.mark.parametrize(("duration", "starts"), [(0.4, [0]), (2.4, [0]), (5, [0, 1, 2, 3])])
def test_windows_cover_a_recording(duration, starts):
    assert [window.start for window in windows_of("", duration, 2)] == starts


def test_sure_windows_join_into_events():
    windows = [Event(0, 2, "a", 0.9), Event(1, 3, "a", 1.0), Event(2, 4, "b", 0.8), None, None, Event(5, 7, "b", 0.9)]
    assert joined(windows) == [Event(0, 2.5, "a", 0.95), Event(2.5, 4, "b", 0.8), Event(5, 7, "b", 0.9)]

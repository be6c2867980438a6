"""What `rtw fit` reports must be what was measured."""

import shutil
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from rtw_flows.cli import main
from rtw_tasks import VideoClassifier
from rtw_tasks.api.learning_curve import gain_interval, measure_curve
from rtw_tasks.api.output.summary import curve_verdict, doubted_labels
from rtw_tasks.api.validation import CrossValidation, summarise
from rtw_tasks.groups import related_groups
from tests.support.commands import sets
from tests.support.reference import fitted, method, overlapping, references


def validated(name, clips, labels, groups=None):
    validation = CrossValidation(fitted(method(name), clips, labels, groups), references(clips, labels, groups))
    return summarise(validation, validation.hold_out(validation.splits), list("abcd"))


@given(st.lists(st.tuples(st.none() | st.sampled_from("abcd"), st.sampled_from("stuvwxyz")), min_size=1, max_size=12))
def test_groups_and_copies_join_clips_also_through_others(clips):
    tied = np.array([[bool(a[0] and a[0] == b[0]) or a[1] == b[1] for b in clips] for a in clips])
    ours, theirs = np.array(related_groups(*zip(*clips, strict=True))), connected_components(tied)[1]
    assert ((ours[:, None] == ours) == (theirs[:, None] == theirs)).all()


def test_copies_in_different_groups_do_not_vouch_for_each_other(tiny):
    rng = np.random.default_rng(0)
    noise = [rng.integers(0, 255, (3, 1, 1, 3), np.uint8).repeat(32, 1).repeat(32, 2) for _ in range(40)]
    classifier = VideoClassifier(overrides=tiny).fit(noise * 3, [n % 2 for n in range(120)], groups=range(120))
    assert classifier.description.validation.accuracy < 68


def test_fit_names_the_classes_and_says_what_was_counted(folders, tiny, tmp_path, capsys):
    rows = ["video,label,group"]
    for number, path in enumerate(sorted(folders.glob("*/*/*"))):
        label = path.parent.name
        if label != "far" or path.stem in "56":
            rows.append(f"{path.relative_to(folders)},{label},{number if label in ('near', 'far') else label}")
    shutil.copy(folders / "train/cover/9.webm", folders / "copy.webm")
    (folders / "manifest.csv").write_text("\n".join([*rows, "copy.webm,cover,another group"]))
    assert main(["fit", str(folders), "--out", str(tmp_path / "a.rtw"), *sets(*tiny)]) == 0
    output = capsys.readouterr().out
    assert "rtw_plus on 15 clips of 4 classes." in output
    assert ", on 6 clips of 2 classes." in output
    assert "Not counted: 9 clips of 'cover', 'uncover'." in output
    validation = VideoClassifier.load(tmp_path / "a.rtw").description.validation
    counts = {result.label: (result.n_clips, result.n_counted) for result in validation.classes}
    assert counts == {"cover": (5, 0), "far": (2, 2), "near": (4, 4), "uncover": (4, 0)}
    balanced = np.mean([100 * result.n_right / result.n_counted for result in validation.classes if result.n_counted])
    assert f"Balanced accuracy, the mean over classes: {balanced:.1f}%" in output


@pytest.mark.parametrize("name", ["rtw_plus", "mean_pool"])
@pytest.mark.parametrize(("gap", "sure_shares"), [(0, (0, 3)), (0.3, (15, 75)), (0.42, (60, 97))])
def test_answers_are_sure_as_far_as_they_deserve_it(name, gap, sure_shares):
    clips, labels = overlapping(np.random.default_rng(0), [60] * 4, gap)
    validation = validated(name, clips, labels)
    assert sure_shares[0] <= validation.sure_share <= sure_shares[1]
    if gap:
        assert validation.sure_accuracy > max(85, validation.accuracy)


@pytest.mark.parametrize("name", ["rtw_plus", "mean_pool"])
def test_swapped_labels_are_the_first_suspects_and_the_only_confusions(name):
    clips, labels = overlapping(np.random.default_rng(0), [20] * 4, gap=1)
    labels[[3, 5, 70]] = 1, 1, 2
    validation = validated(name, clips, labels)
    assert set(validation.suspects[:3]) == {clip.video for clip in doubted_labels(validation)} == {"3", "5", "70"}
    assert sorted(map(int, validation.suspects)) == list(range(80))
    assert validation.confusions == Counter({("b", "a"): 2, ("c", "d"): 1})


def test_a_label_that_its_own_group_contradicts_is_a_suspect_also_where_the_classes_are_hard():
    rng = np.random.default_rng(0)
    videos, labels = overlapping(rng, [5] * 4, gap=0)
    clips = [video + np.float32(0.1) * rng.normal(size=video.shape) for video in videos for _ in range(5)]
    labels = labels.repeat(5)
    labels[[3, 58]] = 1, 0
    validation = validated("rtw_plus", clips, labels, np.arange(100) // 5)
    assert set(validation.suspects[:2]) == {"3", "58"}
    assert validation.accuracy < 50


@pytest.mark.parametrize(
    ("size", "gap", "verdict"),
    [(50, 0.25, "would probably help"), (16, 2, "would add little"), (4, 0.3, "not clear"), (2, 1, "too few clips")],
)
def test_the_learning_curve_says_whether_more_clips_would_help(size, gap, verdict):
    clips, labels = overlapping(np.random.default_rng(0), [size] * 4, gap)
    validation = CrossValidation(fitted(method("rtw_plus"), clips, labels), references(clips, labels))
    held_out = validation.hold_out(validation.splits)
    curve = measure_curve(validation, held_out)
    assert verdict in curve_verdict(curve)
    assert curve[-1].accuracy == pytest.approx(100 * (held_out.scores.argmax(1) == labels).mean())
    assert [point.n_clips for point in curve] == sorted({point.n_clips for point in curve})


def test_a_gain_within_one_group_is_no_evidence_that_more_clips_help():
    before, after = np.zeros(100, bool), np.arange(100) < 20
    changes = np.append(after, [1, -1])
    plain = 100 * (changes.mean() + np.array([-1.96, 1.96]) * changes.std() / np.sqrt(102))
    assert gain_interval(before, after, np.arange(100)) == pytest.approx(plain)
    assert gain_interval(before, after, np.arange(100) % 5) == pytest.approx(plain)
    assert gain_interval(before, after, np.arange(100) // 20)[0] < 0 < plain[0]

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier

from rtw_tasks import RTWClassifier
from rtw_tasks.api.answering.explanation import frame_contributions
from rtw_tasks.api.classifier import NAMELESS
from rtw_tasks.hashing import digest_bytes
from rtw_tasks.methods.base import Cell
from tests.support import reference


@pytest.fixture(scope="module")
def data():
    clips, labels = reference.orderings(np.random.default_rng(0), 8)
    return clips, np.array(["up", "down", "swap"])[labels]


@pytest.mark.parametrize("method", ["rtw_plus", "rtw", "dtw"])
def test_it_works_with_scikit_learns_tools(data, method):
    model = clone(RTWClassifier(method, top_k=3))
    assert cross_val_score(model, *data, cv=2).mean() > 0.9
    search = GridSearchCV(model, {"top_k": np.array([1, 3]), "videos_per_subspace": [1, 2]}, cv=2, error_score="raise")
    restored = pickle.loads(pickle.dumps(search.fit(*data).best_estimator_))
    assert restored.decision_function(data[0][:5]).shape == (5, 3)
    assert restored.predict(data[0][:1]).tolist() == ["up"]


@pytest.mark.parametrize("method", ["rtw_plus", "rtw"])
def test_two_classes_work_with_rankings_and_calibration(data, method):
    clips, labels = data[0][:16], data[1][:16]
    model = RTWClassifier(method, top_k=3).fit(clips, labels)
    scores, probabilities = model.decision_function(clips), model.predict_proba(clips)
    assert (scores.shape, probabilities.shape) == ((16,), (16, 2))
    assert (model.classes_[(scores > 0) * 1] == model.predict(clips)).all()
    assert (model.classes_[probabilities.argmax(1)] == labels).all()
    np.testing.assert_allclose(probabilities.sum(1), 1)
    assert cross_val_score(model, clips, labels, cv=2, scoring="roc_auc").min() > 0.9
    assert cross_val_score(model, *data, cv=2, scoring="neg_log_loss").min() > -0.7
    assert CalibratedClassifierCV(model, cv=2).fit(clips, labels).score(clips, labels) > 0.9
    assert OneVsRestClassifier(model).fit(*data).score(*data) > 0.9


def test_every_parameter_of_every_method_is_a_keyword():
    model = clone(RTWClassifier("vivit", epochs=3)).set_params(ridge=2.0)
    assert {"epochs": 3, "ridge": 2.0, "top_k": 10, "n_angles": None}.items() <= model.get_params().items()
    with pytest.raises(TypeError, match="topk"):
        RTWClassifier(topk=1)


def test_one_flipped_bit_hardly_moves_a_score(data):
    model, query = RTWClassifier("rtw").fit(*data), data[0][0].copy()
    query.view(np.uint32)[3, 3] ^= 1
    np.testing.assert_allclose(*model.decision_function([data[0][0], query]), atol=1e-5)


@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 1), (0, 1e-30), (0, 1e200), (1e3, 1e-6)])
def test_units_and_offsets_change_nothing(data, offset, scale):
    clips, labels = data
    moved = [offset + scale * clip.astype(float) for clip in clips]
    expected = RTWClassifier().fit(clips[::2], labels[::2]).decision_function(clips[1::2])
    np.testing.assert_allclose(
        RTWClassifier().fit(moved[::2], labels[::2]).decision_function(moved[1::2]), expected, atol=1e-3
    )
    if offset:
        with pytest.raises(ValueError, match="subtract their mean"):
            RTWClassifier("rtw").fit(moved, labels)
    else:
        assert RTWClassifier("dtw").fit(moved[::2], labels[::2]).score(moved, labels) == 1


def test_masked_padding_is_dropped_and_columns_go_by_name(data):
    clips, labels = data
    expected = RTWClassifier().fit(clips, labels).decision_function(clips)
    padded = np.ma.masked_equal(
        np.stack([np.pad(c, ((0, 30 - len(c)), (0, 0)), constant_values=-99) for c in clips]), -99
    )
    np.testing.assert_allclose(RTWClassifier().fit(padded, labels).decision_function(padded), expected, atol=1e-5)
    tables = [pd.DataFrame(clip).add_prefix("x") for clip in clips]
    shuffled = [table.sample(frac=1, axis=1, random_state=number) for number, table in enumerate(tables)]
    model = RTWClassifier().fit([tables[0], *shuffled[1:]], labels)
    np.testing.assert_allclose(model.decision_function(shuffled), expected, atol=1e-5)
    with pytest.raises(ValueError, match="sequence 0 has the columns"):
        model.predict([tables[0].rename(columns={"x3": "y"})])


@pytest.mark.parametrize("channels", [1, 3])
def test_time_along_the_last_axis_is_caught_or_declared(channels):
    labels = np.arange(20) % 2
    signals = np.random.default_rng(0).normal(size=(20, channels, 60)).cumsum(2) + labels[:, None, None] * np.arange(60)
    for transposed in (signals, [signal[:, number:] for number, signal in enumerate(signals)]):
        with pytest.raises(ValueError, match="time_axis=1"):
            RTWClassifier().fit(transposed, labels)
    declared = RTWClassifier(time_axis=1).fit(signals, labels).decision_function(signals)
    np.testing.assert_allclose(declared, RTWClassifier().fit(signals.mT, labels).decision_function(signals.mT))
    assert RTWClassifier(time_axis=0).fit(signals, labels).n_features_in_ == 60


def test_dtw_refuses_what_would_exhaust_memory():
    with pytest.raises(ValueError, match="sequence 1 has 100,000 steps, over the limit of 8,192"):
        RTWClassifier("dtw").fit([np.ones((5, 2)), np.ones((100_000, 2))], [0, 1])


def test_rtw_scores_are_the_papers(data):
    clips, labels = data
    model = RTWClassifier("rtw", top_k=3, precision="float32", random_state=7).fit(clips[1:], labels[1:])
    ids, rtw = [digest_bytes(clip.tobytes()) for clip in clips], reference.method("rtw", seed=7)
    expected = reference.class_score(rtw, clips[0], NAMELESS, clips[8:16], ids[8:16], Cell(8, 1, 3))
    assert model.decision_function(clips[:1])[0, list(model.classes_).index("down")] == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize("method", ["rtw_plus", "rtw", "dtw", "mean_pool"])
def test_tiny_sets(data, method):
    clips, labels = data
    assert RTWClassifier(method, videos_per_subspace=5).fit(clips[:1], ["only"]).predict(clips[9:10]).tolist() == [
        "only"
    ]
    assert RTWClassifier(method).fit(clips[::8], labels[::8]).predict(clips[::8]).tolist() == labels[::8].tolist()


def test_a_tie_goes_to_the_first_class(data):
    assert RTWClassifier("rtw").fit([data[0][0]] * 2, ["b", "a"]).predict(data[0][1:2]).tolist() == ["a"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (np.full((5, 32), np.nan), "sequence 1 holds NaN"),
        (np.full((5, 32), 1e300), "sequence 1 holds a value that is out of all proportion"),
        (np.ones((5, 31)), "width 31; expected 32"),
        (np.ones((0, 32)), "sequence 1 is empty"),
        (np.ma.masked_equal(np.eye(32), 1), "only partly masked"),
        (np.ones((5, 32), complex), "holds complex128"),
        (np.ones(32), "expected .N, d."),
        ([[1, 2], [3]], "not an .N, d. array"),
        ("clip.mp4", "VideoClassifier takes videos"),
    ],
)
def test_bad_sequences_are_named(data, query, message):
    with pytest.raises(ValueError, match=message):
        RTWClassifier("mean_pool").fit(*data).predict([data[0][0], query])


def test_bad_use_is_named(data):
    with pytest.raises(NotFittedError):
        RTWClassifier().predict(data[0])
    with pytest.raises(ValueError, match="24 sequences but 2 labels"):
        RTWClassifier().fit(data[0], [0, 1])
    with pytest.raises(ValueError, match="top_k"):
        RTWClassifier("dtw", top_k=0).fit(*data)


@pytest.mark.parametrize("method", ["rtw_plus", "rtw"])
def test_removing_the_weightiest_frames_hurts_more_than_removing_random_ones(method):
    rng = np.random.default_rng(0)
    events, labels = rng.normal(size=(2, 4, 96)), np.arange(20) % 2
    clips = [rng.normal(size=(24, 96)).astype(np.float32) for _ in labels]
    for clip, label in zip(clips, labels, strict=True):
        clip[10:14] += 2 * events[label]
    classifier = RTWClassifier(method).fit(clips[4:], labels[4:]).classifier_
    for clip, label in zip(clips[:4], labels, strict=False):
        top = np.argsort(-frame_contributions(classifier, reference.features([clip]), label))[:4]
        removals = [top, *(rng.choice(24, 4, replace=False) for _ in range(20))]
        without_top, *others = classifier.scores(
            reference.features([np.delete(clip, frames, axis=0) for frames in removals], [0] * 21)
        )[:, label]
        assert without_top < min(others)
        assert len(set(top) & set(range(10, 14))) >= 3


def test_imports_stay_light():
    script = (
        "import sys, rtw_tasks, rtw_flows.cli, rtw_flows.launch, rtw_tasks.pipeline.evaluation as e;"
        "from rtw_tasks.settings.loading import load_settings; load_settings('demo');"
        "assert 'torch' not in sys.modules;"
        "from rtw_tasks import RTWClassifier; print(sorted({'ray', 'prefect', 'timm'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"

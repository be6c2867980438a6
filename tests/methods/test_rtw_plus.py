import numpy as np
import pytest

from rtw_tasks.api.answering.explanation import frame_contributions
from rtw_tasks.api.classifier import Classifier
from rtw_tasks.compute import Compute
from rtw_tasks.maths.calibration import softmax
from rtw_tasks.methods.rtw_plus import RTWPlus
from rtw_tasks.streams import Features, References, Stream
from tests.support import rtw_plus_reference
from tests.support.reference import features, fitted, method, orderings, overlapping, references, walks


def scores(plus, clips, labels, queries):
    return fitted(plus, clips, labels).scores(features(queries))


@pytest.mark.parametrize("seed", range(3))
def test_it_matches_a_plain_reference(seed):
    rng = np.random.default_rng(seed)
    clips, labels = walks(rng, rng.integers(4, 40, 30), 64), np.arange(24) % 3
    expected = rtw_plus_reference.scores(clips[:24], labels, clips[24:])
    np.testing.assert_allclose(scores(method("rtw_plus"), clips[:24], labels, clips[24:]), expected, atol=2e-4)


@pytest.mark.parametrize("width", [1, 3, 96])
@pytest.mark.parametrize("landmarks", [4096, 9])
def test_it_tells_orders_apart_at_any_width(width, landmarks):
    rng = np.random.default_rng(0)
    (clips, labels), (queries, truth) = orderings(rng, 12, width), orderings(rng, 10, width, 9, 60)
    predicted = scores(method("rtw_plus", landmarks=landmarks), clips, labels, queries).argmax(1)
    assert (predicted == truth).mean() >= (0.7 if width == 1 else 0.95)


def test_neither_the_seed_nor_the_order_nor_the_other_queries_matter():
    rng = np.random.default_rng(1)
    clips, labels, queries = walks(rng, range(5, 35), 96), np.arange(30) % 3, walks(rng, range(8, 14), 96)
    first = scores(method("rtw_plus"), clips, labels, queries)
    plus = method("rtw_plus", seed=5)
    state = plus.fit(references(clips, labels).subset(range(29, -1, -1)))
    np.testing.assert_allclose(plus.score(state, features(queries[:2])), first[:2], atol=1e-4)


def test_bfloat16_is_close_to_float32():
    clips, labels = walks(np.random.default_rng(2), range(5, 35), 384), np.arange(24) % 3
    exact, rounded = (
        scores(method("rtw_plus", Compute("cpu", precision)), clips[:24], labels, clips[24:])
        for precision in ("float32", "bfloat16")
    )
    assert np.abs(rounded - exact).max() < 0.02


def test_still_clips_are_told_apart_by_their_looks():
    looks = walks(np.random.default_rng(3), [1] * 3, 96)
    clips = [look.repeat(n, axis=0) for look, n in zip(looks, (1, 7, 30), strict=True)]
    queries = [look.repeat(11, axis=0) for look in looks]
    assert scores(method("rtw_plus"), clips, np.arange(3), queries).argmax(1).tolist() == [0, 1, 2]


@pytest.mark.parametrize("labels", [[0], [0, 0], [0, 1], [0, 0, 1], [0, 0, 1, 1]])
def test_identical_or_single_references_give_finite_scores(labels):
    clips = [np.zeros((4, 96), np.float32)] * len(labels)
    assert np.isfinite(scores(method("rtw_plus"), clips, np.array(labels), clips)).all()


@pytest.mark.parametrize(
    ("sizes", "landmarks"), [([200, 5], 4096), ([200, 1], 4096), ([300, 5], 100), ([150, 150, 5], 4096)]
)
def test_a_rare_class_is_found_and_takes_few_clips_of_the_others(sizes, landmarks):
    rng = np.random.default_rng(0)
    gap = 0.9 if sizes[-1] == 1 else 0.55
    queries, truth = overlapping(rng, [150] * len(sizes), gap)
    right = scores(method("rtw_plus", landmarks=landmarks), *overlapping(rng, sizes, gap), queries).argmax(1) == truth
    assert right[truth < len(sizes) - 1].mean() >= 0.88
    assert right[truth == len(sizes) - 1].mean() >= 0.55


@pytest.mark.parametrize("gap", [0, 0.2, 0.35])
def test_probabilities_say_how_often_answers_are_right(gap):
    rng = np.random.default_rng(0)
    classifier = fitted(method("rtw_plus"), *overlapping(rng, [40] * 5, gap))
    queries, truth = overlapping(rng, [150] * 5, gap)
    probabilities = softmax(classifier.scores(features(queries)) / classifier.temperature)
    assert probabilities.max(1).mean() == pytest.approx((probabilities.argmax(1) == truth).mean(), abs=0.08)


@pytest.mark.parametrize("landmarks", [4096, 40])
def test_related_clips_do_not_vouch_for_each_other(landmarks):
    rng = np.random.default_rng(0)
    sources, labels = overlapping(rng, [15, 15], gap=0)
    takes = [source + 0.05 * rng.normal(size=source.shape).astype(np.float32) for source in sources for _ in range(3)]
    classifier = fitted(
        method("rtw_plus", landmarks=landmarks), takes, labels.repeat(3), groups=np.arange(30).repeat(3)
    )
    queries, _ = overlapping(rng, [50, 50], gap=0)
    assert softmax(classifier.scores(features(queries)) / classifier.temperature).max() < 0.8


@pytest.mark.parametrize("groups", [np.repeat([0, 1], [200, 5]), np.zeros(205, int), np.r_[np.zeros(200, int), 1:6]])
def test_unequal_classes_are_corrected_also_where_a_class_is_one_group(groups):
    rng = np.random.default_rng(0)
    classifier = fitted(method("rtw_plus"), *overlapping(rng, [200, 5], 0.55), groups)
    queries, truth = overlapping(rng, [150, 150], 0.55)
    right = classifier.scores(features(queries)).argmax(1) == truth
    assert (right[truth == 0].mean() >= 0.88, right[truth == 1].mean() >= 0.55) == (True, True)
    assert (classifier.temperature is None) == (groups.max() < 2)


def streams_of(rng, per_class, gaps):
    """Five classes, with a stream for each gap between them."""
    streams = {f"gap {number}": overlapping(rng, [per_class] * 5, gap)[0] for number, gap in enumerate(gaps)}
    labels = np.arange(5).repeat(per_class)
    return References(Features(streams, list(map(str, range(len(labels))))), labels, np.arange(len(labels)))


def fitted_on(train, *priors):
    inputs = tuple(Stream(name, prior) for name, prior in zip(train.features.streams, priors, strict=True) if prior)
    return Classifier.fit(RTWPlus(inputs=inputs), train)


@pytest.mark.parametrize("priors", [(1, 1), (0.3, 1)])
def test_it_learns_to_ignore_a_stream_of_noise(priors):
    rng = np.random.default_rng(0)
    train, test = streams_of(rng, 30, [0.35, 0]), streams_of(rng, 120, [0.35, 0])
    both, alone = fitted_on(train, *priors), fitted_on(train, 1, 0)
    accuracies = [(classifier.scores(test.features).argmax(1) == test.labels).mean() for classifier in (both, alone)]
    assert accuracies[0] > accuracies[1] - 0.02
    signal, noise = both.states[0].shares
    assert (signal.share > 75, signal.accuracy_alone > 55, noise.accuracy_alone < 32) == (True, True, True)


def test_with_one_clip_a_class_the_priors_decide():
    shares = fitted_on(streams_of(np.random.default_rng(0), 1, [0.3, 0.3]), 3, 1).states[0].shares
    assert shares == [("gap 0", 75, None), ("gap 1", 25, None)]


def test_folds_that_share_the_kernels_score_as_new_fits_do():
    references = streams_of(np.random.default_rng(0), 24, [0.4, 0.2])
    classifier, (train, test) = fitted_on(references, 1, 1), np.split(np.random.default_rng(0).permutation(120), [100])
    shared, temperature = classifier.method.fold_scorer(classifier.states[0], references)(train, test)
    refitted = fitted_on(references.subset(train), 1, 1)
    np.testing.assert_allclose(shared, refitted.scores(references.features.subset(test)), atol=0.04)
    assert temperature == pytest.approx(refitted.temperature, rel=0.15)


def two_streams(rng, labels, second=None):
    """Each class is a course of 8 poses, in a stream of 24 steps and one of 8."""
    courses = np.random.default_rng(0).normal(size=(2, 4, 8, 64))

    def clips(stream, n_steps):
        poses = courses[stream, labels][:, np.arange(n_steps) * 8 // n_steps]
        return list((poses + 0.7 * rng.normal(size=poses.shape)).astype(np.float16))

    streams = {"fine": clips(0, 24), "coarse": [second] * len(labels) if second is not None else clips(1, 8)}
    return References(Features(streams, list(map(str, range(len(labels))))), labels, np.arange(len(labels)))


TWO_STREAMS = RTWPlus(inputs=(Stream("fine"), Stream("coarse", prior=2, steps=8)), compute=Compute())


def test_a_coarse_streams_credit_goes_to_all_the_frames_of_a_step():
    rng = np.random.default_rng(1)
    classifier = Classifier.fit(TWO_STREAMS, two_streams(rng, np.arange(24) % 4))
    weights = frame_contributions(classifier, two_streams(rng, np.array([0])).features, 0)
    by_place_in_step = weights.reshape(8, 3).sum(0) / weights.sum()
    np.testing.assert_allclose(by_place_in_step, 1 / 3, atol=0.08)


def test_a_stream_that_is_the_same_for_all_clips_gets_no_share():
    rng = np.random.default_rng(1)
    labelled = two_streams(rng, np.arange(24) % 4, second=rng.random((8, 64)).astype(np.float16))
    classifier = Classifier.fit(TWO_STREAMS, labelled)
    assert [share for _, share, _ in classifier.states[0].shares] == [100, 0]
    comparison = classifier.compare(labelled.features)
    assert comparison.similarities.min() < 0.5
    np.testing.assert_allclose(comparison.scores, classifier.scores(labelled.features), atol=1e-5)

import numpy as np
import pytest

from rtw_tasks.compute import Compute
from tests.support.reference import method, orderings, walks


def scores(plus, clips, labels, queries, order=slice(None)):
    at = np.arange(len(clips))[order]
    return plus.score(plus.fit([clips[i] for i in at], at.tolist(), labels[at]), queries)


@pytest.mark.parametrize("width", [1, 3, 96])
@pytest.mark.parametrize("landmarks", [4096, 9])
def test_it_tells_orders_apart_at_any_width(width, landmarks):
    rng = np.random.default_rng(0)
    (clips, labels), (queries, truth) = orderings(rng, 12, width), orderings(rng, 10, width, 9, 60)
    predicted = scores(method("rtw_plus", rtw_plus__landmarks=landmarks), clips, labels, queries).argmax(1)
    assert (predicted == truth).mean() >= (0.7 if width == 1 else 0.95)


def test_neither_the_seed_nor_the_order_nor_the_other_queries_matter():
    rng = np.random.default_rng(1)
    clips, labels, queries = walks(rng, range(5, 35), 96), np.arange(30) % 3, walks(rng, range(8, 14), 96)
    first = scores(method("rtw_plus"), clips, labels, queries)
    second = scores(method("rtw_plus", seed=5), clips, labels, queries[:2], slice(None, None, -1))
    np.testing.assert_allclose(second, first[:2], atol=1e-4)


def test_bfloat16_is_close_to_float32():
    rng = np.random.default_rng(2)
    clips, labels = walks(rng, range(5, 35), 384), np.arange(30) % 3
    exact = scores(method("rtw_plus"), clips[:24], labels[:24], clips[24:])
    assert (
        np.abs(
            scores(method("rtw_plus", Compute("cpu", "bfloat16")), clips[:24], labels[:24], clips[24:]) - exact
        ).max()
        < 0.02
    )


def test_still_clips_are_told_apart_by_their_looks():
    clips = [
        clip.repeat(n, axis=0) for clip, n in zip(walks(np.random.default_rng(3), [1] * 3, 96), (1, 7, 30), strict=True)
    ]
    assert scores(method("rtw_plus"), clips, np.arange(3), [clip[:1].repeat(11, 0) for clip in clips]).argmax(
        1
    ).tolist() == [0, 1, 2]


@pytest.mark.parametrize("labels", [[0], [0, 0], [0, 1]])
def test_identical_or_single_references_give_finite_scores(labels):
    clips = [np.zeros((4, 96), np.float32)] * len(labels)
    assert np.isfinite(scores(method("rtw_plus"), clips, np.array(labels), clips)).all()

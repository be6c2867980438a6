"""A method's answers for many draws of references and queries from the same clips.

Any method can be fitted for each draw. Where the draws are many and small, as few-shot episodes are, it is far quicker
to compare the clips once and then look the similarities up.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from rtw_tasks import maths
from rtw_tasks.arrays import Array, blocks
from rtw_tasks.hashing import shuffled
from rtw_tasks.lazy import torch
from rtw_tasks.methods.base import Cell, Method, Trial, members_in_order
from rtw_tasks.methods.neighbours import Neighbours, pools_of
from rtw_tasks.methods.rtw import RTW
from rtw_tasks.methods.rtw_plus import RTWPlus, RTWPlusState
from rtw_tasks.methods.views import BLOCK
from rtw_tasks.streams import References

QUERIES_AT_ONCE = 512
MOST_GRAM_ELEMENTS = 1 << 25

DrawScorer = Callable[[Array, Array], Array]
"""The positions of references and of queries -> scores (variants, Q, the references' classes in ascending order)."""


def for_episodes(variants: Sequence[Method], clips: References, all_queries: Array, base_state: Any) -> DrawScorer:
    """The quickest way that the method allows. Only `rtw_plus` takes a `base_state`: see `by_shared_kernels`."""
    method = variants[0]
    if isinstance(method, RTWPlus) and base_state:
        return by_shared_kernels(method, base_state, clips)
    unpooled = [variant for variant in variants if isinstance(variant, Neighbours) and variant.pool_size == 1]
    if len(unpooled) == len(variants):
        return by_looking_up(unpooled, clips, all_queries)
    if isinstance(method, RTW) and grams_fit(method, clips):
        return by_shared_grams([variant for variant in variants if isinstance(variant, RTW)], clips)
    return by_fitting(variants, clips)


def by_fitting(variants: Sequence[Method], clips: References) -> DrawScorer:
    """The variants differ only in `shared_parameters`. Each gives the scores that `rtw fit` would."""
    method = variants[0]

    def score(chosen: Array, queries: Array) -> Array:
        references = clips.subset(chosen)
        members = members_in_order(references, method.seed)
        parts = method.divide([Trial(variant, members) for variant in variants])
        own_clips = [references.subset(part.members) for part in parts]
        states = [method.fit_part(own, part.cells) for part, own in zip(parts, own_clips, strict=True)]
        scores = np.empty((len(variants), len(queries), len(members)), np.float32)
        for block in blocks(len(queries), QUERIES_AT_ONCE):
            encoded = method.encode(clips.features.subset(queries[block]))
            for part, own, state in zip(parts, own_clips, states, strict=True):
                places = np.ix_(part.trials, range(block.start, block.stop), part.classes)
                scores[places] = method.score_part(encoded, own.features, state, part.cells)
        return scores

    return score


def by_looking_up(variants: Sequence[Neighbours], clips: References, all_queries: Array) -> DrawScorer:
    """The same scores as `by_fitting`, for variants whose references are single clips."""
    method = variants[0]
    state = method.fit_part(clips, [Cell(len(clips.labels), 1, 1)])
    similarities = np.empty((len(clips.labels), len(clips.labels)), np.float32)
    for block in blocks(len(all_queries), QUERIES_AT_ONCE):
        encoded = method.encode(clips.features.subset(all_queries[block]))
        similarities[all_queries[block]] = method.compare_part(encoded, clips.features, state)[1]

    def score(references: Array, queries: Array) -> Array:
        labels, own = clips.labels[references], similarities[np.ix_(queries, references)]
        ascending = [np.sort(own[:, labels == label]) for label in np.unique(labels)]
        return np.array([[ranked[:, -variant.top_k :].mean(1) for ranked in ascending] for variant in variants]).mT

    return score


def grams_fit(method: RTW, clips: References) -> bool:
    """Whether `by_shared_grams` can hold those of all classes."""
    return np.square(np.bincount(clips.labels) * method.n_samples).sum() <= MOST_GRAM_ELEMENTS


def by_shared_grams(variants: Sequence[RTW], clips: References) -> DrawScorer:
    """The same scores as `by_fitting`, for draws with as many references in each class.

    A pool's subspace follows from the inner products of its TE features, and those are computed once for each class.
    """
    method, features = variants[0], clips.features
    n_samples, frame_draws = method.n_samples, method.draw(features)
    in_seeds_order = np.array(shuffled(range(len(features)), method.seed, features.ids.__getitem__))

    def te_features(positions: Array) -> "torch.Tensor":
        """(clips·L, D)."""
        drawn = [features.sequences[position][frame_draws[position]] for position in positions.tolist()]
        return torch.from_numpy(np.concatenate(drawn)).flatten(1)

    @cache
    def class_gram(label: int) -> tuple[Array, "torch.Tensor"]:
        members = in_seeds_order[clips.labels[in_seeds_order] == label]
        samples = te_features(members).double()
        return members, samples @ samples.T

    @lru_cache(QUERIES_AT_ONCE)
    def query_basis(position: int) -> "torch.Tensor":
        return method.encode(features.subset([position]))[0].cpu()

    def score(references: Array, queries: Array) -> Array:
        bases = torch.stack(list(map(query_basis, queries.tolist()))).float()
        class_grams, class_products = [], []
        for members, gram in map(class_gram, np.unique(clips.labels[references]).tolist()):
            is_chosen = np.isin(members, references)
            rows = np.flatnonzero(is_chosen.repeat(n_samples))
            class_grams.append(gram[rows[:, None], rows])
            class_products.append(te_features(members[is_chosen]).float() @ bases.flatten(0, 1).T)
        grams, products = torch.stack(class_grams), torch.stack(class_products)

        @cache
        def similarities(start: int, size: int) -> "torch.Tensor":
            """Of each class's pool of these clips to each query: (classes, Q)."""
            own = slice(start * n_samples, (start + size) * n_samples)
            coefficients = maths.bases.coefficients(grams[:, own, own], method.subspace_dim).float()
            overlaps = (coefficients.mT @ products[:, own]).unflatten(2, bases.shape[:2])
            return maths.similarity.mean_squared_cosine(overlaps, method.n_angles)

        scores = []
        for variant in variants:
            pools = pools_of([Cell(len(references) // len(grams), variant.pool_size, variant.top_k)]).tolist()
            by_pool = torch.stack([similarities(*pool) for pool in pools])
            scores.append(by_pool.topk(min(variant.top_k, len(pools)), dim=0).values.mean(0).T)
        return torch.stack(scores).numpy()

    return score


def by_shared_kernels(method: RTWPlus, base: RTWPlusState, clips: References) -> DrawScorer:
    """The mean, whitening and scales, which use no label, are those of the fit `base`. The rest is fitted each time."""
    streams = {}
    for name, stream in base.streams.items():
        sequences, viewer = clips.features.streams[name], stream.landmarks.viewer
        parts = [viewer.views(sequences[block], method.compute) for block in blocks(len(sequences), BLOCK)]
        views = {view: torch.cat([part[view].half() for part in parts]).cpu().numpy() for view in parts[0]}
        streams[name] = stream.model_copy(update={"landmarks": stream.landmarks.model_copy(update={"views": views})})
    on_these_clips = base.model_copy(update={"streams": streams, "positions": np.arange(len(clips.labels))})
    score_fold = method.fold_scorer(on_these_clips, clips)
    assert score_fold
    return lambda references, queries: score_fold(references, queries)[0][None]

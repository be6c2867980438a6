"""The mathematics at Table 2's settings and SSv2's shapes. It runs on a bare GPU machine too."""

from importlib.util import find_spec

import numpy as np
import torch

from benchmarks.timing import against, seconds
from rtw_tasks.compute import resolve
from rtw_tasks.maths.similarity import similarity
from rtw_tasks.methods import method_type
from rtw_tasks.methods.base import Cell
from rtw_tasks.methods.neighbours import pools_of, singles
from rtw_tasks.streams import Features, References, Stream

STREAM = Stream("backbone")
WIDTH = 768
COMPUTE = resolve().after_extraction()
N_QUERIES, N_REFERENCES = (24_000, 1920) if COMPUTE.device == "cuda" else (1200, 720)


def method(name):
    return method_type(name)(compute=COMPUTE, inputs=(STREAM,))


def features(clips):
    return Features({STREAM.name: clips}, list(map(str, range(len(clips)))))


def random_clips(count, seed=0):
    rng = np.random.default_rng(seed)
    bank = (rng.normal(size=(4096, WIDTH)) + 2).astype(np.float16)
    return [bank[rng.integers(0, len(bank), n)] for n in rng.normal(45, 10, count).clip(17, 119).astype(int)]


def table_2(n_clips):
    return [Cell(round(n_clips * fraction), pool, 10) for fraction in (1, 0.2, 0.1) for pool in (1, 2, 3, 5)]


def bare_rate(n_queries=480, n_references=480):
    """Pairs a second of the matrix product alone."""
    a, b = (torch.randn(10 * n, 16 * WIDTH, device=COMPUTE.device).to(COMPUTE.dtype) for n in (n_queries, n_references))
    return n_queries * n_references / seconds(lambda: a @ b.T)


def numpy_rate(n_queries=400, n_references=300):
    """Pairs of videos a second for all of Table 2, cell by cell, from ready float32 bases."""
    rng = np.random.default_rng(0)
    queries, references = (rng.random((10 * n, 16 * WIDTH), np.float32) for n in (n_queries, n_references))

    def cells():
        for cell in table_2(n_references):
            count = len(pools_of([cell]))
            products = (queries @ references[: 10 * count].T).reshape(n_queries, 10, count, 10)
            np.sort(np.einsum("qipj,qipj->qp", products, products))[:, -10:].mean(1)

    return n_queries * n_references / seconds(cells, 2)


def measure():
    rtw, clips, queries = method("rtw"), random_clips(N_REFERENCES), random_clips(N_QUERIES, 1)
    stored, pairs, cells = features(clips), N_QUERIES * N_REFERENCES, table_2(N_REFERENCES)
    built = rtw.build(stored, pools_of(cells))
    ready = rtw.encode(features(queries))
    references = rtw.encode(stored)
    bare = bare_rate(*(4800, 1920) if COMPUTE.device == "cuda" else ())
    rivals = {"the_bare_product": bare}
    if find_spec("scipy"):
        from scipy.linalg import subspace_angles

        x, y = (basis.T.double().cpu().numpy() for basis in ready[:2])
        rivals["SciPy"] = 1 / seconds(lambda: subspace_angles(x, y))
    blocks = references.split(rtw.block_size())
    rate = pairs / seconds(lambda: [similarity(ready, block, 10) for block in blocks])
    yield f"Scoring ready bases ({COMPUTE.device}, {COMPUTE.precision})", *against(rate, "pairs", **rivals)

    one, twelve = (pairs / seconds(lambda c=c: rtw.score_part(ready, stored, built, c)) for c in (cells[:1], cells))
    rivals = {"one_cell": one, "the_bare_product": bare, "NumPy_cell_by_cell": numpy_rate()}
    yield "All 12 cells of Table 2, expanding included", *against(twelve, "pairs", **rivals)

    draws = built.draws[:40]
    sets = (clip[at].reshape(10, -1).astype(np.float32) for clip, at in zip(clips, draws, strict=False))
    svd = len(draws) / seconds(lambda: [np.linalg.svd(each.T, full_matrices=False) for each in sets], 1, warm=False)
    for name, some in (("r_c = 1", cells[:1]), ("every r_c of Table 2", cells)):
        rate = N_REFERENCES / seconds(lambda some=some: rtw.build(stored, pools_of(some)))
        yield f"Building subspaces, {name}", *against(rate, "videos", an_SVD_for_each_video=svd)

    plus, many = method("rtw_plus"), random_clips(4096, 2)
    state = plus.fit(References(features(many), np.arange(len(many)) % 174, np.arange(len(many))))
    rate = N_QUERIES / seconds(lambda: plus.score(state, features(queries)), 1)
    yield "`rtw_plus`, encoding included", *against(rate * len(many), "pairs", rtw=one)
    yield "`rtw_plus` with 168,913 references", *against(rate, "queries", rtw=one / 168_913)

    if find_spec("dtaidistance"):
        yield _dtw(clips[:200], queries[:200])


def _dtw(clips, queries):
    from dtaidistance import dtw_ndim

    dtw, series = method("dtw"), [clip.astype(float) for clip in clips[:40]]
    ours = seconds(lambda: dtw.similarities(dtw.encode(features(queries)), features(clips), None, singles(len(clips))))
    theirs = seconds(lambda: dtw_ndim.distance_matrix_fast(series, parallel=True), 1)
    return "`dtw`", *against(len(clips) * len(queries) / ours, "pairs", dtaidistance=40 * 39 / 2 / theirs)

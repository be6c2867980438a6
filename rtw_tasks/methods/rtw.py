"""Randomized Time Warping, exactly as in the paper."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rtw_tasks import maths
from rtw_tasks.arrays import Array, blocks
from rtw_tasks.lazy import torch
from rtw_tasks.memory import BlockSize
from rtw_tasks.methods.base import Part
from rtw_tasks.methods.neighbours import pools_of, singles
from rtw_tasks.methods.time_elastic import TimeElastic
from rtw_tasks.records import Record
from rtw_tasks.streams import Features, Sequences

_GRAM_ELEMENTS = 1 << 20
_GRAMS_AT_ONCE = 512
# The float32 bases of a few clips stay in a CPU's cache until they are cast.
_BLOCK_ELEMENTS = {"cpu": 1 << 20, "cuda": 1 << 28}


class Pooled(Record):
    """The subspaces of the pools of one size."""

    starts: np.ndarray
    """Each pool's first clip, in order."""
    coefficients: np.ndarray
    """(pools, size·L, m): the mix of TE features that makes each basis vector."""


class Subspaces(Record):
    draws: np.ndarray
    """(clips, L, R)."""
    by_size: dict[int, Pooled]
    """The size 1 is always there, and has every clip."""


class RTW(TimeElastic):
    state_type = Subspaces

    def query_bytes(self, n_steps: float, width: int) -> float:
        te_width = self.frames_per_sample * width
        return self._rank * te_width * self.compute.product_dtype(te_width).itemsize

    def state_bytes(self, part: Part, widths: Sequence[int]) -> int:
        n_clips = len(part.members)
        pooled_clips = n_clips + sum(size for size in pools_of(part.cells)[:, 1].tolist() if size > 1)
        n_coefficients = pooled_clips * self.n_samples * self.subspace_dim
        return 4 * n_coefficients + n_clips * self.n_samples * self.frames_per_sample

    @property
    def _rank(self) -> int:
        return min(self.subspace_dim, self.n_samples)

    def block_size(self) -> int:
        rows = maths.similarity.tile_rows(torch.device(self.compute.device))
        size = rows // (self._rank * max(1, self.frames_per_sample // 16))
        return size // 30 * 30 or max(1, size)  # No pool of 2, 3 or 5 then straddles two blocks.

    def build(self, clips: Features, pools: Array) -> Subspaces:
        draws, by_size = self.draw(clips), {}
        for size in sorted({1, *pools[:, 1].tolist()}):
            starts = np.arange(len(clips)) if size == 1 else pools[pools[:, 1] == size, 0]
            coefficients = []
            for block in blocks(len(starts), max(1, _GRAM_ELEMENTS // (size * self.n_samples) ** 2)):
                grams = self._grams(clips.sequences, draws, starts[block], size)
                coefficients.append(maths.bases.coefficients(grams, self.subspace_dim))
            by_size[size] = Pooled(starts=starts, coefficients=torch.cat(coefficients).float().numpy())
        return Subspaces(draws=draws.astype(np.min_scalar_type(draws.max())), by_size=by_size)

    def _grams(self, sequences: Sequences, draws: Array, starts: Array, size: int) -> torch.Tensor:
        """Of the pools' TE sets, on the CPU. A GPU, which encodes its own queries, is given many sets at once."""
        if self.compute.device == "cpu":
            te_sets = (_te_sets(sequences, draws, start, size) for start in starts[:, None])
            return torch.stack([maths.bases.gram(self.tensor(steps), self.tensor(own[0])) for steps, own in te_sets])

        def of_block(block: slice) -> torch.Tensor:
            return maths.bases.grams(*map(self.tensor, _te_sets(sequences, draws, starts[block], size))).cpu()

        bytes_each = 12 * size * self.n_samples * self.frames_per_sample * sequences[0].shape[1]
        pools_at_once = BlockSize(_GRAMS_AT_ONCE, bytes_each, self.compute.device)
        return torch.cat(list(pools_at_once.map(of_block, len(starts))))

    def encode(self, queries: Features) -> torch.Tensor:
        subspaces = self.build(queries, singles(len(queries)))
        return self.bases(queries, subspaces, np.arange(len(queries)), 1, self.home_of(queries))

    def similarities(self, queries: torch.Tensor, clips: Features, state: Subspaces, pools: Array) -> torch.Tensor:
        rows_by_size = {size: np.flatnonzero(pools[:, 1] == size) for size in set(pools[:, 1].tolist())}
        if self.subspace_dim >= self.n_samples and rows_by_size.keys() != {1}:
            return self._through_members(queries, clips, state, pools, rows_by_size)
        result = torch.empty(len(pools), len(queries), device=self.compute.device)
        for size, rows in rows_by_size.items():
            references = self.bases(clips, state, pools[rows, 0], size)
            result[self.tensor(rows)] = maths.similarity.similarity(queries, references, self.n_angles).T
        return result

    def _through_members(
        self, queries: torch.Tensor, clips: Features, state: Subspaces, pools: Array, rows_by_size: dict[int, Array]
    ) -> torch.Tensor:
        """With m ≥ L each clip's basis spans its TE set, so one product with the clips serves every pool."""
        first = pools[0, 0]
        references = self.bases(clips, state, np.arange(first, pools.sum(1).max()), 1)
        plans = []
        for size, rows in rows_by_size.items():
            members = pools[rows, :1] + np.arange(size)
            pooled, own = self._coefficients(state, members[:, 0], size), self._coefficients(state, members, 1)
            mixes = maths.bases.mixes(pooled.double(), own.double()) if size > 1 else None
            plans.append((self.tensor(rows), self.tensor(members - first), mixes))

        def measure(overlaps: torch.Tensor) -> torch.Tensor:
            result = overlaps.new_empty(len(pools), overlaps.shape[2])
            for result_rows, indices, mixes in plans:
                if mixes is None:
                    result[result_rows] = maths.similarity.mean_squared_cosine(overlaps, self.n_angles)[indices[:, 0]]
                else:
                    pooled_overlaps = maths.similarity.pool_overlaps(overlaps, indices, mixes)
                    result[result_rows] = maths.similarity.mean_squared_cosine(pooled_overlaps, self.n_angles)
            return result

        return maths.similarity.from_overlaps(measure, queries, references)

    def _coefficients(self, state: Subspaces, starts: Array, size: int) -> torch.Tensor:
        pooled = state.by_size[size]
        return self.tensor(pooled.coefficients[np.searchsorted(pooled.starts, starts)])

    def bases(
        self, clips: Features, state: Subspaces, starts: Array, size: int, home: str | None = None
    ) -> torch.Tensor:
        """(pools, m, D) in the products' precision. They are made on the method's device, and kept on `home`."""
        device, weights = self.compute.device, self._coefficients(state, starts, size)
        n_steps, width = clips.sequences[0].shape
        rank, te_width = weights.shape[2], self.frames_per_sample * width
        dtype = self.compute.product_dtype(te_width)
        result = torch.empty(len(starts), rank, te_width, dtype=dtype, device=home or device)

        def fill(block: slice) -> None:
            steps, draws = _te_sets(clips.sequences, state.draws, starts[block], size)
            result[block] = maths.bases.expand(self.tensor(steps), self.tensor(draws), weights[block])

        bytes_each = 8 * (rank * te_width + size * n_steps * width)
        BlockSize(_BLOCK_ELEMENTS[device] // (rank * te_width), bytes_each, device).run(fill, len(starts))
        return result


def _te_sets(sequences: Sequences, draws: Array, starts: Array, size: int) -> tuple[Array, Array]:
    """The pools' steps end to end, and their pooled draws as indices into them: (N, d), (pools, size·L, R)."""
    members = (starts[:, None] + np.arange(size)).ravel()
    steps = [sequences[member] for member in members.tolist()]
    offsets = np.cumsum([0, *map(len, steps[:-1])])
    return np.concatenate(steps), (draws[members] + offsets[:, None, None]).reshape(len(starts), -1, draws.shape[2])

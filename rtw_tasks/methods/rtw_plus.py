"""RTW without its sampling: four views of each stream, weighed by held-out scores, and a closed-form read-out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from rtw_tasks import maths
from rtw_tasks.arrays import Array
from rtw_tasks.lazy import torch
from rtw_tasks.memory import BlockSize
from rtw_tasks.methods.base import FitSummary, FoldScorer, Part, StreamShare
from rtw_tasks.methods.stepwise import Earlier, Step, Stepwise
from rtw_tasks.methods.views import BLOCK, Landmarks, ViewRecipe
from rtw_tasks.records import Record
from rtw_tasks.settings.values import Count, Positive, Word
from rtw_tasks.streams import Features, References, Stream, no_such_stream


class WeighedStream(Record):
    landmarks: Landmarks
    factor: float
    """Of its similarities, in the kernel. The factors sum to 1."""


class RTWPlusState(Record):
    positions: np.ndarray
    """Of the landmarks among the references."""
    streams: dict[str, WeighedStream]
    weights: np.ndarray
    offsets: np.ndarray
    temperature: float | None
    shares: list[StreamShare]


class OwnKernel(Record):
    """What the first round gives for each stream."""

    landmarks: Landmarks
    kernel: np.ndarray


class Weighing(Record):
    """What the second round gives."""

    kernel: np.ndarray
    factors: np.ndarray
    shares: list[StreamShare]
    held_out_rows: np.ndarray


class Compared(Record):
    """What the third round gives for each share of the references that are not landmarks."""

    sums: list[np.ndarray]
    """As `ridge.Sums`."""
    held_out_rows: np.ndarray
    held_out_similarities: np.ndarray


class RTWPlus(Stepwise):
    version = 3
    state_type = RTWPlusState
    uses_seed = False
    uses_groups = True
    ignores_offset = True

    reads: Word[str] = "all"
    """The streams that it reads: `all`, or some joined by `+`."""
    ridge: Positive = 0.1
    """Regularisation of the read-out."""
    landmarks: Annotated[Count, Field(le=8192)] = 4096
    """Most references that a clip is compared with. All of them take part in the fit."""
    recipe: ViewRecipe = Field(ViewRecipe(), exclude=True)

    def choose_inputs(self, available: Sequence[Stream], picked: Stream) -> tuple[Stream, ...]:
        names = [stream.name for stream in available]
        wanted = names if self.reads == "all" else [name.strip() for name in self.reads.split("+")]
        if unknown := [name for name in wanted if name not in names]:
            raise no_such_stream("rtw_plus.reads", unknown[0], names)
        return tuple(stream for stream in available if stream.name in wanted)

    def identity(self, *, fit_only: bool = False) -> list[Any]:
        return [*super().identity(fit_only=fit_only), self.recipe.model_dump()]

    def state_bytes(self, part: Part, widths: Sequence[int]) -> int:
        recipe, n_landmarks = self.recipe, min(len(part.members), self.landmarks)
        total = 4 * n_landmarks * len(part.classes)
        for stream, own_width in zip(self.inputs, widths, strict=True):
            width = max(own_width, recipe.min_width)
            vectors_a_clip = self.recipe_for(stream).steps + recipe.motion_dim + 2 * recipe.path_dim
            total += 2 * n_landmarks * vectors_a_clip * width + 4 * width**2
        return total

    def temperature(self, state: RTWPlusState) -> float | None:
        return state.temperature

    def summary(self, state: RTWPlusState) -> FitSummary:
        return FitSummary(streams=state.shares)

    def rounds(self, references: References, n_shares: int) -> list[list[Step]]:
        """Nearly all the work on a large set is in the third round. A row is a reference's place in `order`."""
        order = _classes_in_turn(references.features.draw_seeds, references.labels)
        labels, groups, positions = references.labels[order], references.groups[order], order[: self.landmarks]
        by_stream = [
            Step(_landmarks_step(stream.name), partial(self._fit_landmarks, stream), positions.tolist(), [stream])
            for stream in self.inputs
        ]
        weighing = Step("weighing", partial(self._weigh, labels, groups))
        rest = len(positions) + np.argsort(labels[len(positions) :], kind="stable")  # A class is stored together.
        by_share = [
            Step(
                f"share-{number}-of-{n_shares}",
                partial(self._compare_share, rows, labels[rows], labels.max() + 1),
                order[rows].tolist(),
                self.inputs,
            )
            for number, rows in enumerate(np.array_split(rest, n_shares), 1)
            if len(rows)
        ]
        read_out = Step("read-out", partial(self._read_out, positions, labels, groups, [s.name for s in by_share]))
        return [by_stream, [weighing], by_share, [read_out]]

    def recipe_for(self, stream: Stream) -> ViewRecipe:
        return self.recipe.model_copy(update={"steps": stream.steps or self.recipe.steps})

    def _fit_landmarks(self, stream: Stream, clips: Features, earlier: Earlier) -> OwnKernel:
        landmarks, kernel = Landmarks.fit(self.recipe_for(stream), clips.sequences, self.compute)
        return OwnKernel(landmarks=landmarks, kernel=kernel.cpu().numpy())

    def _weigh(self, labels: Array, groups: Array, clips: Features, earlier: Earlier) -> Weighing:
        names, first = [stream.name for stream in self.inputs], slice(self.landmarks)
        kernels = [self.tensor(earlier(_landmarks_step(name), OwnKernel).kernel) for name in names]
        mix, shares = self.mix(kernels, labels[first], groups[first]), []
        if len(kernels) > 1:
            alone = maths.read_out.accuracies_alone(kernels, labels[first], groups[first], self.ridge)
            shares = [StreamShare(*row) for row in zip(names, (100 * mix.shares).tolist(), alone, strict=True)]
        rows = maths.read_out.held_out_rows(labels, groups)
        return Weighing(kernel=mix.kernel.cpu().numpy(), factors=mix.factors, shares=shares, held_out_rows=rows)

    def _compare_share(self, rows: Array, labels: Array, n_classes: int, clips: Features, earlier: Earlier) -> Compared:
        weighing = earlier("weighing", Weighing)
        streams = self._weighed_streams(weighing, earlier)
        targets = torch.eye(n_classes, device=self.compute.device)
        is_held_out, held_out = np.isin(rows, weighing.held_out_rows), []

        def similarities_and_targets() -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
            for block, similarities in self._against_landmarks(streams, clips):
                held_out.append(similarities[np.flatnonzero(is_held_out[block])].cpu().numpy())
                yield similarities, targets[labels[block].tolist()]

        sums = maths.ridge.Sums.of(similarities_and_targets())
        return Compared(
            sums=[tensor.cpu().numpy() for tensor in sums],
            held_out_rows=rows[is_held_out],
            held_out_similarities=np.concatenate(held_out),
        )

    def _read_out(
        self, positions: Array, labels: Array, groups: Array, shares: list[str], clips: Features, earlier: Earlier
    ) -> RTWPlusState:
        weighing = earlier("weighing", Weighing)
        held_out: dict[int, Array] = {}

        def sums_of(share: str) -> maths.ridge.Sums:
            compared = earlier(share, Compared)
            held_out.update(zip(compared.held_out_rows.tolist(), compared.held_out_similarities, strict=True))
            return maths.ridge.Sums(*map(self.tensor, compared.sums))

        def similarities(rows: Array) -> torch.Tensor:
            """Asked for once the regression has gone through all shares."""
            return self.tensor(np.stack([held_out[row] for row in rows.tolist()]))

        weights, offsets, temperature = maths.read_out.fit_read_out(
            self.tensor(weighing.kernel), similarities, labels, groups, self.ridge, map(sums_of, shares)
        )
        return RTWPlusState(
            positions=positions,
            streams=self._weighed_streams(weighing, earlier),
            weights=weights,
            offsets=offsets,
            temperature=temperature,
            shares=weighing.shares,
        )

    def _weighed_streams(self, weighing: Weighing, earlier: Earlier) -> dict[str, WeighedStream]:
        names = [stream.name for stream in self.inputs]
        return {
            name: WeighedStream(landmarks=earlier(_landmarks_step(name), OwnKernel).landmarks, factor=factor)
            for name, factor in zip(names, weighing.factors.tolist(), strict=True)
        }

    def score(self, state: RTWPlusState, queries: Features) -> Array:
        weights, offsets = self.tensor(state.weights), self.tensor(state.offsets)
        by_block = self._against_landmarks(state.streams, queries)
        return torch.cat([similarities @ weights + offsets for _, similarities in by_block]).cpu().numpy()

    def compare(self, state: RTWPlusState, queries: Features) -> tuple[Array, Array]:
        by_block = self._against_landmarks(state.streams, queries)
        return state.positions, torch.cat([similarities.cpu() for _, similarities in by_block]).numpy()

    def scores_from(self, state: RTWPlusState, similarities: Array) -> Array:
        return (self.tensor(similarities) @ self.tensor(state.weights) + self.tensor(state.offsets)).cpu().numpy()

    def fold_scorer(self, state: RTWPlusState, references: References) -> FoldScorer | None:
        """The kernels use no label, so all folds can share them. Everything that does use labels is fitted anew."""
        if len(state.positions) < len(references.labels):
            return None
        kernels = [stream.landmarks.kernel(self.compute) for stream in state.streams.values()]
        row_of = np.argsort(state.positions)

        def score_fold(train: Array, test: Array) -> tuple[Array, float | None]:
            rows = np.sort(row_of[train])
            _, labels, groups = references.subset(state.positions[rows])
            mix = self.mix([kernel[rows][:, rows] for kernel in kernels], labels, groups)
            to_train = torch.stack([kernel[row_of[test]][:, rows] for kernel in kernels], dim=-1).cpu().numpy()
            read_out = maths.read_out.fit_read_out(mix.kernel, mix.kernel.__getitem__, labels, groups, self.ridge)
            return to_train @ mix.factors @ read_out.weights + read_out.offsets, read_out.temperature

        return score_fold

    def mix(self, kernels: list[torch.Tensor], labels: Array, groups: Array) -> maths.read_out.Mix:
        """Of a kernel for each of its inputs."""
        priors = np.array([stream.prior for stream in self.inputs])
        return maths.read_out.mix_streams(kernels, priors, labels, groups, self.ridge)

    def _against_landmarks(
        self, streams: dict[str, WeighedStream], clips: Features
    ) -> Iterator[tuple[slice, torch.Tensor]]:
        """Each block of the clips, with its similarities to the landmarks. Those go to the device once."""
        on_device = {name: stream.landmarks.on_device(self.compute) for name, stream in streams.items()}

        def compare(block: slice) -> tuple[slice, torch.Tensor]:
            sequences = clips.subset(block).streams
            parts = [
                stream.factor * stream.landmarks.similarities(sequences[name], on_device[name], self.compute)
                for name, stream in streams.items()
            ]
            return block, torch.stack(parts).sum(0)

        return BlockSize(BLOCK).map(compare, len(clips))


def _landmarks_step(stream: str) -> str:
    return f"landmarks-{stream}"


def _classes_in_turn(draw_seeds: list[int], labels: Array) -> Array:
    """All positions. The classes take turns, each giving its clips in the order of their seeds."""
    turns: Counter[int] = Counter()
    ranked = []
    for position in np.argsort(np.array(draw_seeds, np.uint64), kind="stable").tolist():
        turns[labels[position]] += 1
        ranked.append((turns[labels[position]], draw_seeds[position], position))
    return np.array([position for _, _, position in sorted(ranked)])

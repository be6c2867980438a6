"""What every method is. To write one, subclass `Neighbours` or `Fitted`.

A method's fields are its parameters. Its settings, sweeps, content keys, result columns, entry in a model file,
estimator keywords and report labels are all derived from them.

The flow and the in-process classifiers drive every method alike: `divide` the references into parts, `fit_part` for
each, then `encode` some queries and `score_part` for each.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

from pydantic import Field

from rtw_tasks.arrays import Array, Checkpoints
from rtw_tasks.compute import Compute
from rtw_tasks.errors import RTWError
from rtw_tasks.hashing import shuffled
from rtw_tasks.lazy import torch
from rtw_tasks.records import Record
from rtw_tasks.sequences import offset_and_spread
from rtw_tasks.settings.values import Section
from rtw_tasks.streams import Features, References, Sequences, Stream


class Trial(NamedTuple):
    """One row of results: a method with all its parameters, on some of the references."""

    method: Method
    members: list[list[int]]
    """For each class, the positions of its references in the seed's order. A smaller fraction's are a prefix."""


def members_in_order(references: References, seed: int) -> list[list[int]]:
    """For each class, the positions of its references in the seed's order."""
    members: list[list[int]] = [[] for _ in range(references.labels.max() + 1)]
    for position in shuffled(range(len(references.labels)), seed, references.features.ids.__getitem__):
        members[references.labels[position]].append(position)
    return members


class Cell(NamedTuple):
    """How a trial scores a class: its first `n_clips` clips, pooled `pool` at a time, and the `top_k` best of those."""

    n_clips: int
    pool: int
    top_k: int


class Part(NamedTuple):
    """References that are fitted together, and independently of all others."""

    members: list[int]
    """Positions among the references."""
    trials: list[int]
    classes: list[int]
    """It gives the scores of these trials for these classes."""
    cells: list[Cell]
    """One for each trial, where the trials use the members differently."""


class StreamShare(NamedTuple):
    """What one stream gave to a method that reads several."""

    stream: str
    share: float
    """Of the similarity between clips, in percent."""
    accuracy_alone: float | None
    """On held-out references, in percent."""


class FitSummary(Record):
    """What reports say about a fit."""

    losses: list[float] = Field(default_factory=list)
    streams: list[StreamShare] = Field(default_factory=list)


FoldScorer = Callable[[Array, Array], tuple[Array, float | None]]
"""Positions to fit on and to score -> the scores for the classes among the former, and a temperature if any."""


class Method(Section, ABC):
    version: ClassVar[int] = 1
    """Raise it when the same parameters come to give other scores, so that stored scores are not reused."""
    state_type: ClassVar[type[Record] | None] = None
    """What fitting gives, if anything."""
    fit_stage: ClassVar[str]
    keeps_references: ClassVar[bool]
    """Whether scoring needs the references' features, besides the state."""
    uses_seed: ClassVar[bool] = True
    uses_groups: ClassVar[bool] = False
    ignores_offset: ClassVar[bool] = False
    """Whether adding one vector to every step of every clip changes nothing."""
    max_steps: ClassVar[int | None] = None
    """The longest sequence that it takes."""
    shared_parameters: ClassVar[frozenset[str]] = frozenset()
    """Trials that differ only in these share one pass over the queries."""
    scoring_parameters: ClassVar[frozenset[str]] = frozenset()
    """A change to these needs no new fit."""

    seed: int = Field(0, exclude=True)
    compute: Compute = Field(Compute(), exclude=True)
    inputs: tuple[Stream, ...] = Field((), exclude=True)
    """The streams that it reads."""

    @property
    def name(self) -> str:
        return type(self).__module__.rpartition(".")[2]

    def choose_inputs(self, available: Sequence[Stream], picked: Stream) -> tuple[Stream, ...]:
        """Of the encoders' streams. The setting `stream` picks one."""
        return (picked,)

    def identity(self, *, fit_only: bool = False) -> list[Any]:
        """All that a pass's scores depend on, or only its fits, besides the features and the cells."""
        ignored = self.shared_parameters | (self.scoring_parameters if fit_only else set())
        seed = self.seed if self.uses_seed else None
        parameters = self.model_dump(exclude=set(ignored))
        return [self.name, self.version, parameters, seed, self.compute.precision, self.inputs]

    def check_lengths(self, ids: Sequence[str], lengths: Sequence[int]) -> None:
        for clip_id, length in zip(ids, lengths, strict=True):
            if self.max_steps and length > self.max_steps:
                raise RTWError(
                    f"{clip_id} has {length:,} steps, over the limit of {self.max_steps:,} for {self.name}; "
                    "average neighbouring steps, or use rtw_plus"
                )

    def check_offset(self, sequences: Sequences) -> None:
        """For the user's own features. A method that compares directions would see next to nothing of such ones."""
        if not self.ignores_offset and offset_and_spread(sequences).is_mostly_offset:
            raise RTWError(
                f"the sequences change too little for the size of their values; for {self.name}, subtract their mean"
            )

    def query_bytes(self, n_steps: float, width: int) -> float:
        """Memory for one encoded query."""
        return 4 * n_steps * width

    def state_bytes(self, part: Part, widths: Sequence[int]) -> int:
        """Roughly what a part's state takes in the store, for a dry run. `widths` are those of its `inputs`."""
        return 0

    def temperature(self, state: Any) -> float | None:
        """What turns its scores into probabilities, where the fit has found that. Otherwise cross-validation does."""
        return None

    def summary(self, state: Any) -> FitSummary:
        return FitSummary()

    def scores_from(self, state: Any, similarities: Array) -> Array | None:
        """A part's (Q, classes), where they follow from what `compare_part` gave, which spares comparing twice."""
        return None

    def fold_scorer(self, state: Any, references: References) -> FoldScorer | None:
        """For cross-validation, where the fit on all references offers a quicker way than fitting for each fold."""
        return None

    def tensor(self, array: Array) -> torch.Tensor:
        return torch.from_numpy(array).to(self.compute.device)

    @abstractmethod
    def divide(self, trials: Sequence[Trial]) -> list[Part]:
        """The trials' methods differ from this one only in `shared_parameters`."""

    @abstractmethod
    def fit_part(self, references: References, cells: Sequence[Cell], checkpoints: Checkpoints | None = None) -> Any:
        """A `state_type`, or None."""

    @abstractmethod
    def encode(self, queries: Features) -> Any:
        """The queries in the form that scoring takes. It serves every part."""

    @abstractmethod
    def score_part(self, queries: Any, references: Features | None, state: Any, cells: Sequence[Cell]) -> Array:
        """(the part's trials, Q, the part's classes)."""

    @abstractmethod
    def compare_part(self, queries: Any, references: Features | None, state: Any) -> tuple[Array, Array]:
        """Which of the part's members the queries are compared with (P,), and their similarities (Q, P)."""

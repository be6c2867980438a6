"""A fitted method in memory. It calls the units that the flow spreads over its workers, in a plain loop."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from rtw_tasks.api.novelty import Novelty
from rtw_tasks.arrays import Array, Arrays, blocks, evenly_spaced
from rtw_tasks.methods.base import Method, Part, Trial, members_in_order
from rtw_tasks.records import Record
from rtw_tasks.streams import Features, References, Sequences

QUERY_BYTES = 512 << 20
NAMELESS = ""
"""The id of a query that is not in the data set. All such queries get the same draws, whatever their bytes."""


class JoinedSequences(Record):
    steps: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, sequences: Sequences) -> Self:
        in_memory = list(sequences)
        return cls(steps=np.concatenate(in_memory), ends=np.cumsum(list(map(len, in_memory))))


class SavedClassifier(Record):
    parts: list[Part]
    states: list[dict[str, np.ndarray]]
    references: dict[str, JoinedSequences]
    """By stream, for a method that keeps them."""
    temperature: float | None
    novelty: Novelty | None = None


class Comparison(NamedTuple):
    """Of Q queries with the references."""

    scores: Array
    """(Q, classes)."""
    positions: Array
    """(P,). Those of the references that the method compares queries with."""
    similarities: Array
    """(Q, P)."""


@dataclass(frozen=True)
class Classifier:
    method: Method
    parts: list[Part]
    states: list[Any]
    references: Features | None
    """For a method that keeps them."""
    temperature: float | None
    """What turns scores into probabilities, if that is known."""
    novelty: Novelty | None = None
    """What tells the clips that are none of its classes. A model of format 1 has none."""

    @classmethod
    def fit(cls, method: Method, references: References) -> Self:
        references = references._replace(features=references.features.only(method.inputs))
        parts = method.divide([Trial(method, members_in_order(references, method.seed))])
        states = [method.fit_part(references.subset(part.members), part.cells) for part in parts]
        kept = references.features if method.keeps_references else None
        return cls(method, parts, states, kept, method.temperature(states[0]))

    def scores(self, queries: Features) -> Array:
        """(Q, classes)."""
        return np.concatenate([self._score(encoded) for encoded in self._encoded(queries)])

    def compare(self, queries: Features) -> Comparison:
        """Each query is encoded once, for both its scores and its similarities."""
        scores, rows = [], []
        for encoded in self._encoded(queries):
            positions, part_scores, part_similarities = [], [], []
            for part, references, state in self._fitted_parts():
                compared, similarities = self.method.compare_part(encoded, references, state)
                own_scores = self.method.scores_from(state, similarities)
                if own_scores is None:
                    own_scores = self.method.score_part(encoded, references, state, part.cells)[0]
                positions.append(np.array(part.members)[compared])
                part_scores.append(own_scores)
                part_similarities.append(similarities)
            scores.append(np.concatenate(part_scores, axis=1))
            rows.append(np.concatenate(part_similarities, axis=1))
        return Comparison(np.concatenate(scores), np.concatenate(positions), np.concatenate(rows))

    def saved(self) -> SavedClassifier:
        streams = self.references.streams if self.references else {}
        references = {stream: JoinedSequences.of(sequences) for stream, sequences in streams.items()}
        states: list[Arrays] = [{} if state is None else state.to_arrays() for state in self.states]
        return SavedClassifier(
            parts=self.parts, states=states, references=references, temperature=self.temperature, novelty=self.novelty
        )

    @classmethod
    def restore(cls, method: Method, saved: SavedClassifier, reference_ids: list[str]) -> Self:
        states = [method.state_type.from_arrays(arrays) if method.state_type else None for arrays in saved.states]
        streams = {name: np.split(joined.steps, joined.ends[:-1]) for name, joined in saved.references.items()}
        references = Features(streams, reference_ids) if streams else None
        return cls(method, saved.parts, states, references, saved.temperature, saved.novelty)

    def _score(self, encoded: Any) -> Array:
        columns = [
            self.method.score_part(encoded, references, state, part.cells)[0]
            for part, references, state in self._fitted_parts()
        ]
        return np.concatenate(columns, axis=1)

    def _fitted_parts(self) -> Iterator[tuple[Part, Features | None, Any]]:
        for part, state in zip(self.parts, self.states, strict=True):
            yield part, self.references.subset(part.members) if self.references else None, state

    def _encoded(self, queries: Features) -> Iterator[Any]:
        """In blocks that fit into memory."""
        queries = queries.only(self.method.inputs)
        query_bytes = 0.0
        for sequences in queries.streams.values():
            sample = [sequences[position] for position in evenly_spaced(len(queries), 32)]
            query_bytes += self.method.query_bytes(max(map(len, sample)), sample[0].shape[1])
        for block in blocks(len(queries), max(1, int(QUERY_BYTES / query_bytes))):
            yield self.method.encode(queries.subset(block))

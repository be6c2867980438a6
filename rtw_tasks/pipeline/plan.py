"""All the work that follows from one set of features."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from rtw_tasks.arrays import evenly_spaced
from rtw_tasks.datasets.splits import fraction_size, training_entries
from rtw_tasks.encoders.base import Encoder, FileEncoder
from rtw_tasks.encoders.choice import streams_of
from rtw_tasks.errors import RTWError
from rtw_tasks.groups import related_groups
from rtw_tasks.hashing import digest
from rtw_tasks.methods.base import Method, Part, Trial
from rtw_tasks.methods.parameters import column_values
from rtw_tasks.pipeline import keys
from rtw_tasks.pipeline.run import Run
from rtw_tasks.pipeline.stages.extract import Extracted
from rtw_tasks.sequences import SAMPLE
from rtw_tasks.store.sequences import StoredClips

BLOCK_MB = {"cpu": 1024, "cuda": 8192}
MOST_QUERIES = {"cpu": 4096, "cuda": 32_768}


class Fit(NamedTuple):
    """One part of the references, with all that fitting it takes."""

    method: Method
    part: Part
    clips: StoredClips
    labels: list[int]
    """Positions in the part's classes."""
    groups: list[int]
    """Empty for a method that does not use them."""
    key: str

    @property
    def path(self) -> str | None:
        """Of its state, for a method that has any."""
        return keys.state_path(self.method, self.key) if self.method.state_type else None


class Bucket(NamedTuple):
    """As many queries as a worker can hold at once."""

    clips: StoredClips
    folder: str

    def scores_path(self, fit: Fit) -> str:
        return f"{self.folder}/{keys.scores_name(fit.key, fit.part.cells)}"


class Pass(NamedTuple):
    """One method going once over the queries. It yields a score for each trial, query and class."""

    method: Method
    variants: list[Method]
    """For each trial, the method with that trial's parameters."""
    rows: list[dict[str, Any]]
    """The results' columns for each trial."""
    fits: list[Fit]
    buckets: list[Bucket]


class Plan:
    def __init__(self, run: Run, extracted: Extracted, fractions: Sequence[float], seeds: Sequence[int]) -> None:
        """It reads no features, so it can also be made for ones that are yet to be extracted."""
        self._run, self._fractions, self.extracted = run, fractions, extracted
        self.train, self.test = (extracted.readable(side) for side in (run.dataset.train, run.dataset.test))
        self.references, self.queries = extracted.clips(self.train), extracted.clips(self.test)
        self.members = cache(self._members)
        self._orders = cache(self._order)
        self.passes: list[Pass] = []
        streams = streams_of(extracted.encoders)
        for name, seed in product(run.settings.methods, seeds):
            sharing_a_pass = defaultdict(list)
            for variant in run.settings.variants(name, seed, run.workers.compute, streams):
                sharing_a_pass[digest(variant.identity())].append(variant)
            self.passes += map(self._pass, sharing_a_pass.values())

    def check_own_features(self) -> None:
        """Refuses files of the user's own features that some method would misread."""
        reader, references = self.extracted.encoders[0], self.references
        if isinstance(reader, FileEncoder) and len(references):
            with references.subset(evenly_spaced(len(references), SAMPLE).tolist()).open(self._run.store) as sample:
                reader.check_together(sample.sequences)
                for one_pass in self.passes:
                    one_pass.method.check_offset(sample.sequences)

    def _order(self, seed: int) -> list[list[int | None]]:
        """For each class, its clips' positions among the references. An unreadable one has none."""
        positions = {entry.id: position for position, entry in enumerate(self.train)}
        classes = training_entries(self._run.dataset, seed, 1)
        return [[positions.get(entry.id) for entry in entries] for entries in classes]

    def _members(self, seed: int, fraction: float) -> list[list[int]]:
        """A smaller fraction is a prefix of a larger one. No other clip takes the place of an unreadable one."""
        prefixes = (order[: fraction_size(len(order), fraction)] for order in self._orders(seed))
        members = [[position for position in prefix if position is not None] for prefix in prefixes]
        if not any(members):
            raise RTWError(f"no training clip of the fraction {fraction:g} is readable")
        return members

    def _pass(self, variants: list[Method]) -> Pass:
        method = variants[0]
        streams = [stream.name for stream in method.inputs]
        references, queries = self.references.only(streams), self.queries.only(streams)
        for clips in (references, queries):
            method.check_lengths(clips.ids, [row.n_steps for row in clips.first_rows])
        grid = list(product(self._fractions, variants))
        trials = [Trial(variant, self.members(method.seed, fraction)) for fraction, variant in grid]
        rows = [self._row(trial, fraction) for trial, (fraction, _) in zip(trials, grid, strict=True)]
        fits = [self._fit(method, part, references) for part in method.divide(trials)]
        return Pass(method, [trial.method for trial in trials], rows, fits, self._buckets(method, queries))

    def _row(self, trial: Trial, fraction: float) -> dict[str, Any]:
        method, run = trial.method, self._run
        encoders = [encoder for encoder in self.extracted.encoders if set(encoder.streams()) & set(method.inputs)]
        recipes = {e.section: e.recipe(run.settings.video, run.workers.compute.precision) for e in encoders}
        return column_values(method) | {
            "method": method.name,
            "seed": method.seed,
            "fraction": fraction,
            "n_train": sum(map(len, trial.members)),
            "streams": "+".join(stream.name for stream in method.inputs),
            "preprocessing": json.dumps(recipes, sort_keys=True),
            "backbone": "+".join(recipe["name"] for recipe in recipes.values() if "name" in recipe),
            "backbone_fraction": max(self._fraction_seen(encoder, method) for encoder in encoders),
        }

    def _fraction_seen(self, encoder: Encoder, method: Method) -> float:
        """Of the training clips' labels, by the encoder's streams that the method reads. All of them get a note."""
        if encoder.weights is None:
            return 0
        supervised = [stream.name for stream in encoder.streams() if stream.supervised and stream in method.inputs]
        if supervised and encoder.weights.saw_labels_of(self._run.dataset.classes):
            self._run.note(
                f"The stream {supervised[0]} comes from layers that were trained on this data set's labels. Whatever "
                "the fraction, results that read it rest on all the training clips, and have backbone_fraction 1."
            )
            return 1
        return encoder.weights.tuned_on

    def _fit(self, method: Method, part: Part, references: StoredClips) -> Fit:
        clips, entries = references.subset(part.members), [self.train[position] for position in part.members]
        numbers = {self._run.dataset.classes[label]: number for number, label in enumerate(part.classes)}
        labels, groups = [numbers[entry.label or ""] for entry in entries], []
        if method.uses_groups:
            groups = related_groups([entry.group for entry in entries], [row.content for row in clips.first_rows])
        return Fit(method, part, clips, labels, groups, keys.fit_key(method, clips, labels, groups, part.cells))

    def _buckets(self, method: Method, queries: StoredClips) -> list[Bucket]:
        """A power of two of hash ranges, so that a query stays in its bucket while others come and go."""
        if not len(queries):
            return []
        device = method.compute.device
        memory = (self._run.settings.cluster.block_mb or BLOCK_MB[device]) * 2**20
        query_bytes = sum(
            method.query_bytes(float(np.mean([row.n_steps for row in rows])), rows[0].width)
            for rows in queries.rows.values()
        )
        size = min(MOST_QUERIES[device], max(1, memory / query_bytes))
        bits = max(0, math.ceil(math.log2(len(queries) / size)))
        members = defaultdict(list)
        for position, clip_id in enumerate(queries.ids):
            members[keys.bucket_hash(clip_id) >> (63 - bits)].append(position)
        subsets = (queries.subset(positions) for _, positions in sorted(members.items()))
        return [Bucket(clips, keys.scores_folder(method, clips)) for clips in subsets]

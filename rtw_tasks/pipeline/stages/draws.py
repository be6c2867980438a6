"""Accuracy over many draws of references and queries: the stages `episodes` and `splits`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rtw_tasks import files
from rtw_tasks.arrays import blocks
from rtw_tasks.datasets.draws import Draw, Episodes, draw_split
from rtw_tasks.datasets.manifest import Dataset, Entry, examples
from rtw_tasks.encoders.base import Encoder
from rtw_tasks.errors import RTWError
from rtw_tasks.groups import related_groups
from rtw_tasks.methods.base import Method
from rtw_tasks.methods.draws import DrawScorer, by_fitting, for_episodes
from rtw_tasks.methods.rtw_plus import RTWPlus
from rtw_tasks.pipeline import keys
from rtw_tasks.pipeline.plan import Pass, Plan
from rtw_tasks.pipeline.run import Run
from rtw_tasks.pipeline.stages.fit import read_state
from rtw_tasks.pipeline.workers import Worker
from rtw_tasks.settings.schema import Settings
from rtw_tasks.settings.sections import SplitSettings
from rtw_tasks.store.arrays import missing, read_arrays, write_arrays
from rtw_tasks.store.sequences import StoredClips
from rtw_tasks.store.store import Store
from rtw_tasks.streams import References

# Up to this many clips, episodes meet the same pairs so often that a task does best to compare all pairs once.
MOST_SHARED_CLIPS = 2560
EPISODES_SHARING = 500
EPISODES_APART = 10
USUAL_SHOTS = (1, 5)

Row = dict[str, Any]


class Pool(NamedTuple):
    """The clips that draws are made from."""

    entries: list[Entry]
    clips: StoredClips
    labels: list[int]
    groups: list[int]

    @classmethod
    def of(cls, plan: Plan, entries: list[Entry]) -> "Pool":
        clips = plan.extracted.clips(entries)
        labels = np.unique([entry.label or "" for entry in entries], return_inverse=True)[1].tolist()
        groups = related_groups([entry.group for entry in entries], [row.content for row in clips.first_rows])
        return cls(entries, clips, labels, groups)


class Batch(NamedTuple):
    """Some draws, with only the clips that they use."""

    rows: list[Row]
    """The table's columns for each draw."""
    draws: list[Draw]
    clips: StoredClips
    labels: list[int]
    groups: list[int]

    @classmethod
    def of(cls, pool: Pool, rows: list[Row], draws: list[Draw]) -> "Batch":
        used = _used(draws)
        renumbered = [Draw(*(np.searchsorted(used, side).tolist() for side in draw)) for draw in draws]
        labels, groups = [pool.labels[p] for p in used], [pool.groups[p] for p in used]
        return cls(rows, renumbered, pool.clips.subset(used), labels, groups)


class DrawsUnit(NamedTuple):
    store: Store
    variants: list[Method]
    batch: Batch
    are_episodes: bool
    base_state: str | None
    """For episodes of `rtw_plus`, the path of its fit on the training clips."""
    path: str


def check_draws(settings: Settings, dataset: Dataset, encoders: Sequence[Encoder]) -> None:
    """What can be refused before any clip is read."""
    train, test = _labelled(dataset.train), _labelled(dataset.test)
    if settings.episodes.count:
        groups = related_groups([entry.group for entry in train + test], [""] * len(train + test))
        for shots in settings.episodes.shots:
            _episodes(settings, train + test, groups, len(train), shots).draw(settings.seeds[0], 0)
    if settings.splits.count:
        for encoder in encoders:
            if encoder.weights and (encoder.weights.tuned_on or encoder.weights.saw_labels_of(dataset.classes)):
                raise RTWError(
                    f"setting splits.count: the weights of the encoder {encoder.section} were trained on labelled "
                    "clips that new splits might test on; use other weights"
                )
        _split_shots(settings.splits, dataset)


def _split_shots(settings: SplitSettings, dataset: Dataset) -> list[int | str]:
    """Those to measure. A number that no class can give in the first split is refused."""
    entries = sorted(_labelled(dataset.entries), key=lambda entry: entry.id)
    groups = related_groups([entry.group for entry in entries], [""] * len(entries))
    references = draw_split(entries, groups, settings.first_seed, None).references
    most = max(Counter(entries[position].label for position in references).values())
    if settings.shots is None:
        return [*(shots for shots in USUAL_SHOTS if shots <= most), "all"]
    if too_many := [shots for shots in settings.shots if isinstance(shots, int) and shots > most]:
        raise RTWError(
            f"setting splits.shots: no class has {too_many[0]:,} training clips, as a 70/30 split leaves the largest "
            f"with {most:,}; give numbers up to {most:,}, or all"
        )
    return settings.shots


def episodes(run: Run, plan: Plan) -> list[Row]:
    """Returns the rows of the table `episodes`."""
    settings, train = run.settings.episodes, _labelled(plan.train)
    pool = Pool.of(plan, train + _labelled(plan.test))
    assert settings.count
    _note_learned_classes(run, plan)
    batches = []
    for shots in settings.shots:
        sampler = _episodes(run.settings, pool.entries, pool.groups, len(train), shots)
        if sampler.too_small:
            run.note(f"Too few clips in other groups for {shots}-shot episodes: {examples(sampler.too_small)}.")
        draws = [sampler.draw(run.settings.seeds[0], number) for number in range(settings.count)]
        rows = [{"ways": settings.ways, "shots": shots, "draw": number} for number in range(settings.count)]
        n_clips = len(_used(draws))
        size = max(EPISODES_SHARING, n_clips) if n_clips <= MOST_SHARED_CLIPS else EPISODES_APART
        batches += [Batch.of(pool, rows[block], draws[block]) for block in blocks(len(draws), size)]
    return _measure(run, plan, "episodes", batches)


def _note_learned_classes(run: Run, plan: Plan) -> None:
    saw_labels = any(row["backbone_fraction"] for one_pass in plan.passes for row in one_pass.rows)
    if saw_labels and not {entry.label for entry in plan.test}.isdisjoint(run.dataset.classes):
        run.note(
            "The episodes overstate what a few clips teach, as an encoder was trained on labelled clips of their "
            "classes. Test on classes without training clips, or use other weights."
        )


def splits(run: Run, plan: Plan) -> list[Row]:
    """Returns the rows of the table `splits`."""
    settings = run.settings.splits
    pool = Pool.of(plan, sorted(_labelled(plan.train + plan.test), key=lambda entry: entry.id))
    assert settings.count
    batches = []
    for shots in _split_shots(settings, run.dataset):
        most = shots if isinstance(shots, int) else None
        for seed in range(settings.first_seed, settings.first_seed + settings.count):
            row = {"ways": max(pool.labels) + 1, "shots": most or 0, "draw": seed}
            batches.append(Batch.of(pool, [row], [draw_split(pool.entries, pool.groups, seed, most)]))
    return _measure(run, plan, "splits", batches)


def _labelled(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.label]


def _episodes(settings: Settings, entries: list[Entry], groups: list[int], n_train: int, shots: int) -> Episodes:
    return Episodes(entries, groups, n_train, settings.episodes.ways, shots, settings.episodes.queries)


def _used(draws: list[Draw]) -> list[int]:
    return sorted({position for draw in draws for side in draw for position in side})


def _measure(run: Run, plan: Plan, stage: str, batches: list[Batch]) -> list[Row]:
    with run.stage(stage, "draws"):
        passes = [one_pass for one_pass in plan.passes if one_pass.method.seed == run.settings.seeds[0]]
        planned = [_unit(run, one_pass, batch, stage == "episodes") for one_pass in passes for batch in batches]
        units = {unit.path: unit for unit, _ in planned}
        run.record.use(run.store, [path.rpartition("/")[0] for path in units])
        absent = missing(run.store, list(units))
        to_do = [unit for path, unit in units.items() if path in absent]
        run.work(stage, count_right, to_do, _n_draws, sum(map(_n_draws, units.values())))
        counts = files.in_threads(lambda pair: read_arrays(run.store, pair[0].path)["right"], planned)
    rows = []
    for (unit, variant_rows), by_draw in zip(planned, counts, strict=True):
        for draw_row, draw, by_variant in zip(unit.batch.rows, unit.batch.draws, by_draw.tolist(), strict=True):
            sizes = {"n_train": len(draw.references), "n_test": len(draw.queries)}
            for variant_row, n_right in zip(variant_rows, by_variant, strict=True):
                rows.append(variant_row | draw_row | sizes | {"top1": 100 * n_right / len(draw.queries)})
    return rows


def _n_draws(unit: DrawsUnit) -> int:
    return len(unit.batch.draws)


def _unit(run: Run, one_pass: Pass, batch: Batch, are_episodes: bool) -> tuple[DrawsUnit, list[Row]]:
    """With the table's columns for its variants."""
    method = one_pass.method
    largest = max(row["fraction"] for row in one_pass.rows)
    trials = [trial for trial, row in enumerate(one_pass.rows) if row["fraction"] == largest]
    variants = [one_pass.variants[trial] for trial in trials]
    batch = batch._replace(clips=batch.clips.only(stream.name for stream in method.inputs))
    base = None
    if are_episodes and isinstance(method, RTWPlus) and len(batch.draws[0].references) <= method.landmarks:
        base = next(fit.path for fit in one_pass.fits if fit.part.trials == trials)
    path = keys.draws_path(method, variants, batch.clips, batch.draws, batch.labels, batch.groups, base)
    return DrawsUnit(run.store, variants, batch, are_episodes, base, path), [one_pass.rows[trial] for trial in trials]


def count_right(unit: DrawsUnit, worker: Worker) -> None:
    """Stores the number of right answers for each draw and variant."""
    worker.release()
    batch, labels = unit.batch, np.array(unit.batch.labels)
    right = []
    with batch.clips.open(unit.store) as features:
        score = _scorer(unit, References(features, labels, np.array(batch.groups)))
        for draw in batch.draws:
            references, queries = np.array(draw.references), np.array(draw.queries)
            answers = np.unique(labels[references])[score(references, queries).argmax(2)]
            right.append((answers == labels[queries]).sum(1))
    write_arrays(unit.store, unit.path, {"right": np.array(right)})


def _scorer(unit: DrawsUnit, clips: References) -> DrawScorer:
    if not unit.are_episodes:
        return by_fitting(unit.variants, clips)
    all_queries = np.unique(np.concatenate([draw.queries for draw in unit.batch.draws]))
    return for_episodes(unit.variants, clips, all_queries, read_state(unit.store, unit.variants[0], unit.base_state))

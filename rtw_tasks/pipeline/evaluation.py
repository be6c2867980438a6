"""The stages of an evaluation, in their order."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, TypeVar

from rtw_tasks.encoders.base import Encoder
from rtw_tasks.errors import DamagedError
from rtw_tasks.pipeline.figures import Figures
from rtw_tasks.pipeline.plan import Plan
from rtw_tasks.pipeline.run import Run
from rtw_tasks.pipeline.stages.attention import attention
from rtw_tasks.pipeline.stages.detect import detect
from rtw_tasks.pipeline.stages.draws import episodes, splits
from rtw_tasks.pipeline.stages.extract import Extracted, extract_features
from rtw_tasks.pipeline.stages.finetune import Round, finetune, rounds
from rtw_tasks.pipeline.stages.fit import build, train
from rtw_tasks.pipeline.stages.score import score
from rtw_tasks.store.arrays import scrub

T = TypeVar("T")

REPAIRS = 20
_DRAWS = {"episodes": episodes, "splits": splits}


class StageRunner(Protocol):
    """Calls a stage. The flow makes each call a Prefect task."""

    def __call__(self, name: str, stage: Callable[..., T], *arguments: Any) -> T: ...


def call_directly(name: str, stage: Callable[..., T], *arguments: Any) -> T:
    return stage(*arguments)


def evaluate(run: Run, encoders: list[Encoder], call: StageRunner = call_directly) -> None:
    """Up to the stored results. Work that turns out to be damaged is removed and done again."""
    for _ in range(REPAIRS):
        try:
            return _stages(run, encoders, call)
        except DamagedError as error:
            run.note(f"Rebuilding: {error}.")
            call("repair", _repair, run)
    return _stages(run, encoders, call)


def extract(run: Run, encoders: list[Encoder]) -> Extracted:
    """The features of the run's data set, and the list of its clips."""
    extracted = extract_features(run, encoders)
    from rtw_tasks.pipeline.stored_features import record_clips  # pandas need not hold up the first frame.

    record_clips(run, extracted)
    return extracted


def planned_stages(run: Run, this_round: Round) -> dict[str, Callable[[Run, Plan], Any]]:
    """The stages that follow from a round's plan, by name and in their order."""
    settings = run.settings
    stages: dict[str, Callable[[Run, Plan], Any]] = {"build": build, "train": train, "score": score}
    if "vivit" in settings.methods:
        stages["attention"] = attention
    if run.dataset.has_ranges:
        stages["detect"] = partial(detect, fractions=this_round.fractions, seeds=this_round.seeds)
    # Draws use the backbone of the largest fraction and the first seed.
    if max(settings.fractions) in this_round.fractions and settings.seeds[0] in this_round.seeds:
        stages |= {name: stage for name, stage in _DRAWS.items() if getattr(settings, name).count}
    return stages


def _stages(run: Run, pretrained: list[Encoder], call: StageRunner) -> None:
    passes, detection, figures = [], [], Figures()
    drawn: dict[str, Any] = {}
    for this_round in rounds(run.settings):
        encoders = call("finetune", finetune, run, pretrained, this_round) if this_round.tune_on else pretrained
        extracted = call("extract", extract, run, encoders)
        # It imports pandas, which need not hold up the first frame.
        from rtw_tasks.pipeline.stages.aggregate import aggregate, scored_passes

        plan = Plan(run, extracted, this_round.fractions, this_round.seeds)
        plan.check_own_features()
        outcomes = {name: call(name, stage, run, plan) for name, stage in planned_stages(run, this_round).items()}
        detection += outcomes.get("detect", [])
        drawn |= {name: outcomes[name] for name in _DRAWS if name in outcomes}
        figures.add_attention(outcomes.get("attention"))
        figures.add_fits(run, plan)
        passes += scored_passes(run, plan)
    figures.save(run)
    call("aggregate", aggregate, run, passes, {"attention": figures.table, "detection": detection}, drawn)


def _repair(run: Run) -> None:
    for folder in run.record.folders:
        scrub(run.store, folder)
    for stage in run.record.stages.values():
        stage.reused = 0

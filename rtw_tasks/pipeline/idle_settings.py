"""Settings that the user gave, and that this run will not use."""

from collections.abc import Iterable, Sequence

from rtw_tasks.compute import Compute
from rtw_tasks.datasets.manifest import Dataset, by_class, examples
from rtw_tasks.datasets.splits import HOLDOUT, fraction_size
from rtw_tasks.encoders import ENCODERS
from rtw_tasks.encoders.base import Encoder
from rtw_tasks.encoders.choice import streams_of
from rtw_tasks.methods import METHODS, method_type
from rtw_tasks.settings.schema import Settings


def idle_settings(given: Iterable[str], settings: Settings, dataset: Dataset, encoders: Sequence[Encoder]) -> list[str]:
    """A note for each reason. `given` has the dotted names of what the user set."""
    reasons = _reasons(settings, dataset, encoders)
    names_by_reason: dict[str, list[str]] = {}
    for name in given:
        if reason := reasons.get(name) or reasons.get(name.partition(".")[0]):
            names_by_reason.setdefault(reason, []).append(name)
    return [f"No effect, as {reason}: {examples(names)}." for reason, names in names_by_reason.items()]


def _reasons(settings: Settings, dataset: Dataset, encoders: Sequence[Encoder]) -> dict[str, str]:
    """Why a setting, or a whole section, would change nothing."""
    is_tuned = settings.finetune.protocol != "frozen"
    in_use = {*settings.methods, *(encoder.section for encoder in encoders), *(["vivit"] if is_tuned else [])}
    reasons = {name: f"{name} is not among the methods" for name in METHODS.keys() - in_use}
    reasons |= {name: f"{name} is not among the encoders" for name in ENCODERS.keys() - in_use}
    if "vivit" not in settings.methods:
        reasons["attention"] = "vivit is not among the methods"
    if not is_tuned:
        reasons["finetune"] = "finetune.protocol is frozen"
    for section in ("episodes", "splits"):
        if not getattr(settings, section).count:
            reasons[section] = f"{section}.count is not set"
    if dataset.test_split != HOLDOUT:
        reasons["data.split_seed"] = "the data has its own split"
    if encoders[0].suffixes:
        reasons["video"] = reasons["encoders"] = "the clips are not videos"
    elif dataset.has_ranges:
        for name in ("video.max_frames", "video.fps", "motion.max_frames"):
            reasons[name] = "recordings are read at a fixed rate"
        reasons["vjepa.image_size"] = "recordings are read at vjepa.recording_size"
    else:
        reasons["backbone.recording_rate"] = reasons["vjepa.recording_size"] = "the data has no time ranges"
    if settings.stream and _inputs(settings, encoders) == _inputs(
        settings.model_copy(update={"stream": None}), encoders
    ):
        reasons["stream"] = "the methods read the same streams without it"
    is_seeded = any(method_type(name).uses_seed for name in settings.methods)
    if not (is_seeded or is_tuned or settings.episodes.count or _seed_picks_clips(settings, dataset)):
        reasons["seeds"] = "these methods draw nothing at random and get all training clips"
    return reasons | _idle_top_k(settings, dataset)


def _inputs(settings: Settings, encoders: Sequence[Encoder]) -> set[tuple[str, object]]:
    streams = streams_of(encoders)
    return {(name, v.inputs) for name in settings.methods for v in settings.variants(name, 0, Compute(), streams)}


def _seed_picks_clips(settings: Settings, dataset: Dataset) -> bool:
    sizes = map(len, by_class(dataset.train).values())
    return dataset.has_ranges or any(fraction_size(size, min(settings.fractions)) < size for size in sizes)


def _idle_top_k(settings: Settings, dataset: Dataset) -> dict[str, str]:
    """Every k from the size of the largest class upwards averages all references."""
    if settings.episodes.count or settings.splits.count:
        return {}
    largest = fraction_size(max(map(len, by_class(dataset.train).values())), max(settings.fractions))
    reason = f"no class has more than {largest:,} training clips, so all of them are averaged"
    lists = {name: settings.sweep(name).values.get("top_k") for name in settings.methods}
    return {f"{name}.top_k": reason for name, values in lists.items() if values and min(values) > largest}

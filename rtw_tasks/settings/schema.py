"""All settings together: the general ones, and a section for each method and encoder."""

from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SkipValidation, model_validator
from pydantic.fields import FieldInfo

from rtw_tasks.clips import Clip
from rtw_tasks.compute import Compute
from rtw_tasks.encoders import ENCODERS, encoder_type
from rtw_tasks.encoders.base import Encoder
from rtw_tasks.encoders.choice import encoder_names, streams_of
from rtw_tasks.errors import RTWError
from rtw_tasks.methods import METHODS, method_type
from rtw_tasks.methods.base import Method
from rtw_tasks.methods.sweeps import Sweep
from rtw_tasks.settings.sections import (
    AttentionSettings,
    ClusterSettings,
    DataSettings,
    EpisodeSettings,
    FinetuneSettings,
    SplitSettings,
    VideoSettings,
)
from rtw_tasks.settings.values import Count, Section, Seed, Several, Share, Word
from rtw_tasks.streams import Stream, no_such_stream
from rtw_tasks.vivit.settings import NetworkSettings

# Settings, or whole sections, for how and where the work runs. They do not determine results.
_OPERATIONAL = {
    *("tag", "device", "cluster", "max_drop", "max_failed_fraction"),
    *("video.timeout", "finetune.workers", "finetune.micro_batch"),
}


def _one_of(names: Collection[str]) -> Callable[[str], str]:
    def check(name: str) -> str:
        if name not in names:
            raise ValueError(f"must be one of {', '.join(names)}")
        return name

    return check


MethodName = Word[Annotated[str, AfterValidator(_one_of(METHODS))]]
EncoderName = Word[Annotated[str, AfterValidator(_one_of(ENCODERS))]]


class Settings(Section):
    """Made by `settings.loading`."""

    methods: Several[MethodName] = Field(["rtw_plus", "rtw", "mean_pool"])
    """The methods to evaluate. `rtw fit` takes the first."""
    encoders: Several[EncoderName] = Field(["backbone"])
    """What turns frames into streams."""
    stream: Several[Word[str]] | None = None
    """The stream for methods that read one; by default the first encoder's first. `rtw_plus` ignores it."""
    fractions: Several[Annotated[Share, Field(gt=0)]] = Field([1.0, 0.2, 0.1])
    """Shares of each class's training clips."""
    seeds: Several[Seed] = Field([0])
    """Each seed gives its own fractions, draws and training."""
    device: Word[Literal["auto", "cuda", "mps", "cpu"]] = "auto"
    """`auto`, `cuda`, `mps` or `cpu`."""
    precision: Word[Literal["auto", "float32", "bfloat16", "float16"]] = "auto"
    """`auto` (the fastest that the device has), `float32`, `bfloat16` or `float16`."""
    tag: Annotated[str, BeforeValidator(lambda value: "" if value is None else value)] = ""
    """Your own label for the run's results."""
    limit: Count | None = None
    """Clips a class in each split, for a trial."""
    max_failed_fraction: Share = 0.05
    """The run fails when a larger share of the videos is unreadable."""
    max_drop: Annotated[float, Field(ge=0)] | None = None
    """The run fails when top-1 is more points below that of an earlier run on the same data."""
    video: VideoSettings = VideoSettings()
    data: DataSettings = DataSettings()
    episodes: EpisodeSettings = EpisodeSettings()
    splits: SplitSettings = SplitSettings()
    finetune: FinetuneSettings = FinetuneSettings()
    attention: AttentionSettings = AttentionSettings()
    cluster: ClusterSettings = ClusterSettings()

    sweeps: SkipValidation[dict[str, Any]] = Field(exclude=True)
    """A `Sweep` for every method, chosen or not."""
    encoder_settings: SkipValidation[dict[str, Any]] = Field(exclude=True)
    """An `Encoder` for every name, chosen or not, and still without its weights."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        layers = self.tuning_network().layers
        if not -layers <= self.attention.layer < layers:
            raise ValueError(f"attention.layer: the Transformer has only {layers} layers")
        if self.splits.count and self.finetune.protocol != "frozen":
            raise ValueError("splits.count: new splits would test on clips that the backbone was fine-tuned on")
        return self

    def encoder(self, name: str) -> Encoder:
        return self.encoder_settings[name]

    def encoders_for(self, clips: Sequence[Clip]) -> list[Encoder]:
        """Those that read such clips, still without their weights. Settings that do not fit them are refused."""
        names = encoder_names(self.encoders, (clip.location for clip in clips))
        if self.finetune.protocol != "frozen" and "backbone" not in names:
            raise RTWError(f"setting finetune.protocol: it tunes the backbone, and the encoder is {names[0]}")
        has_ranges = any(clip.has_range for clip in clips)
        encoders = [self.encoder(name).for_recordings(has_ranges) for name in names]
        if has_ranges and encoders[0].suffixes:
            raise RTWError(f"a {encoders[0].suffixes[0]} file has no clock, so it cannot have time ranges")
        for method in self.methods:
            self.variants(method, 0, Compute(), streams_of(encoders))
        return encoders

    def sweep(self, method: str) -> Sweep:
        return self.sweeps[method]

    def variants(self, method: str, seed: int, compute: Compute, streams: Sequence[Stream]) -> list[Method]:
        """The method with each combination of its parameters and of `stream`, ready to run on these streams."""
        by_name = {stream.name: stream for stream in streams}
        if unknown := [name for name in self.stream or () if name not in by_name]:
            raise no_such_stream("stream", unknown[0], by_name)
        context = {"seed": seed, "compute": compute.after_extraction()}
        variants = []
        for variant in self.sweep(method).variants():
            choices = (variant.choose_inputs(streams, by_name[name]) for name in self.stream or [streams[0].name])
            variants += [variant.model_copy(update=context | {"inputs": inputs}) for inputs in dict.fromkeys(choices)]
        return variants

    def tuning_network(self) -> NetworkSettings:
        """The Transformer that is trained with the backbone: `vivit`'s first, without what only that method uses."""
        return NetworkSettings(**{name: self.sweep("vivit").values[name][0] for name in NetworkSettings.model_fields})

    def nested(self) -> dict[str, Any]:
        """As a settings file would give them."""
        encoders = {name: encoder.model_dump() for name, encoder in self.encoder_settings.items()}
        sections = encoders | {name: sweep.values for name, sweep in self.sweeps.items()}
        return self.model_dump() | {name: section for name, section in sections.items() if section}

    def dotted(self) -> dict[str, Any]:
        """The inverse of `make_settings`."""
        values: dict[str, Any] = {}
        for name, value in self.nested().items():
            values |= {f"{name}.{last}": v for last, v in value.items()} if isinstance(value, dict) else {name: value}
        return values

    def experiment(self) -> dict[str, Any]:
        """The settings that determine results, as opposed to how and where the work runs."""
        unused = (METHODS.keys() - {*self.methods, "vivit"}) | (ENCODERS.keys() - set(self.encoders))
        unused |= {name for name in ("episodes", "splits") if not getattr(self, name).count}
        in_use = {name: value for name, value in self.dotted().items() if name.partition(".")[0] not in unused}
        return {name: value for name, value in in_use.items() if determines_results(name)}


def determines_results(name: str) -> bool:
    return not {name, name.partition(".")[0]} & _OPERATIONAL


@cache
def section_types() -> dict[str, type[Section]]:
    own = {name: type(field.default) for name, field in Settings.model_fields.items()}
    return {
        **{name: encoder_type(name) for name in ENCODERS},
        **{name: method_type(name) for name in METHODS},
        **{name: kind for name, kind in own.items() if issubclass(kind, Section)},
    }


@cache
def setting_fields() -> dict[str, FieldInfo]:
    """Every setting under its dotted name."""
    general = {name: Settings.model_fields[name] for name in Settings.setting_names() if name not in section_types()}
    return general | {
        f"{section}.{name}": kind.model_fields[name]
        for section, kind in section_types().items()
        for name in kind.setting_names()
    }

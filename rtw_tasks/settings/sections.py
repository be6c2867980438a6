"""The sections of the settings that belong to no method or encoder."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from rtw_tasks.settings.values import Count, Positive, Section, Seed, Several, Word


class VideoSettings(Section):
    decoder: Word[Literal["pyav", "decord"]] = "pyav"
    """`pyav` or `decord`."""
    max_frames: Annotated[Count, Field(le=2048)] = 128
    """A longer clip keeps this many frames, evenly spaced."""
    fps: Positive | None = None
    """Keep at most this many frames a second; by default all."""
    crop: bool = False
    """Take the central square in place of resizing the whole frame."""
    timeout: Positive = 60
    """Seconds without progress after which a clip is recorded as failed."""


class DataSettings(Section):
    test_split: Word[Literal["auto", "validation", "test"]] = "auto"
    """`validation`, `test` or `auto`: the split to test on. Data that lacks the split that you name is refused."""
    train_on_validation: bool = False
    """Add the validation split to the training set when testing on `test`."""
    split_seed: Seed = 0
    """Seed of the 70/30 split made for data that has none."""
    split_is_from_preset: bool = Field(default=False, exclude=True)
    """Whether a preset chose `test_split`, and not the user."""


class EpisodeSettings(Section):
    count: Annotated[Count, Field(le=100_000)] | None = None
    """Few-shot episodes to draw for each K; by default none."""
    ways: Annotated[Count, Field(ge=2, le=1000)] = 5
    """N: classes in an episode."""
    shots: Several[Annotated[Count, Field(le=1000)]] = Field(default=[5])
    """K: references for each class."""
    queries: Annotated[Count, Field(le=1000)] = 1
    """Test clips to classify for each class, where it has that many."""


def _count_or_all(value: Any) -> int | str:
    text = str(value).strip().lower()
    if text != "all" and not (text.isdecimal() and 0 < int(text) < 2**31):
        raise ValueError("must be a number of clips, or all")
    return text if text == "all" else int(text)


class SplitSettings(Section):
    count: Annotated[Count, Field(le=1000)] | None = None
    """New 70/30 splits of all labelled clips to measure on; by default none."""
    shots: Several[Annotated[int | str, BeforeValidator(_count_or_all)]] | None = None
    """Training clips to keep of each class: numbers, or `all`. By default 1, 5 (if a class has that many) and all."""
    first_seed: Annotated[Seed, Field(lt=2**62)] = 0
    """Seed of the first split. The others count up from it."""


class FinetuneSettings(Section):
    protocol: Word[Literal["frozen", "once", "per_fraction"]] = "frozen"
    """`frozen`, `once` (on all training clips) or `per_fraction`."""
    epochs: Positive = 15
    """Passes over the training set."""
    batch_size: Count = 64
    """Clips in an optimiser step, over all workers."""
    micro_batch: Count = 4
    """Clips on one worker at a time; gradients accumulate up to the batch."""
    learning_rate: Positive = 5e-4
    """Peak learning rate of the temporal Transformer."""
    backbone_learning_rate: Positive = 5e-5
    """Peak learning rate of the backbone."""
    workers: Count | None = None
    """Data-parallel workers; by default one for each worker that the cluster has when the run starts."""


class AttentionSettings(Section):
    frames_per_sample: Annotated[Count, Field(le=128)] = 8
    """R for Table 1."""
    n_samples: Annotated[Count, Field(le=1000)] = 100
    """L for Table 1."""
    subspace_dim: Annotated[Count, Field(le=256)] = 50
    """m for Table 1."""
    n_angles: Count = 10
    """Canonical angles to pair with heads; at most `vivit.heads` and m are used."""
    queries_per_class: Count = 10
    """Test clips looked at in each class."""
    references_per_class: Count = 50
    """References among which the most similar is found."""
    layer: int = -1
    """Transformer layer whose attention is read; negative counts from the last."""


class ClusterSettings(Section):
    cpus_per_worker: Count | None = None
    """Cores of a CPU worker; by default one, or an eighth of a large node."""
    shard_size: Annotated[Count, Field(le=4096)] | None = None
    """Videos in an extraction task; by default up to 32 on CPUs and 1,024 on GPUs."""
    block_mb: Positive | None = None
    """Memory for the queries that a worker scores at once; by default 1,024 on CPUs and 8,192 on GPUs."""
    cache_gb: Annotated[float, Field(ge=0)] = 20
    """The most that each node keeps of fetched features and videos; 0 keeps none."""
    checkpoint_seconds: Positive = 120
    """Time between training checkpoints."""
    wait_seconds: Positive = 1200
    """How long to wait for the autoscaler's first worker, and for all of `finetune.workers`."""

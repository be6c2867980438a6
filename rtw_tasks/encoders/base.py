"""What every encoder is. To write one, subclass `FrameEncoder` or `FileEncoder`.

An encoder's fields are its settings. The keys of its features and its entry in a model file are derived from them.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from pydantic import Field

from rtw_tasks.arrays import Array
from rtw_tasks.compute import Compute
from rtw_tasks.recordings import STEP_RATE
from rtw_tasks.settings.sections import VideoSettings
from rtw_tasks.settings.values import Section
from rtw_tasks.streams import Sequences, Stream
from rtw_tasks.video.frames import FrameSize, Sample

WINDOW_SECONDS = 4
"""Of a recording, a network for clips is given this much at a time."""


class Steps(NamedTuple):
    """One clip's part of one stream."""

    values: Array
    """(steps, d), in float16 where that is precise enough."""
    times: Array | None
    """Each step's, in seconds from the start of the file. None for a clip without a clock."""


class Weights(NamedTuple):
    """Which weights a network has. Workers fetch them by this, and check them against the digest."""

    digest: str
    location: str | None = None
    """Of the user's own. Without one they come from the hub."""
    revision: str | None = None
    """The hub's commit, so that a later change there changes nothing here."""
    tuned_on: float = 0
    """The fraction of the training clips that they were trained on."""
    losses: tuple[float, ...] = ()
    trained_classes: frozenset[str] = frozenset()
    """Those of the labels that the publisher trained them on, as `plain_class_name` spells them."""
    content: bytes | None = None
    """Where they came inside a model file."""

    def saw_labels_of(self, classes: Sequence[str]) -> bool:
        """Whether a data set with these classes is, by all appearances, the one that they were trained on."""
        return 2 * len(self.trained_classes & set(map(plain_class_name, classes))) > len(classes)


def plain_class_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


class Encoder(Section, ABC):
    version: ClassVar[int] = 1
    """Raise it when the same settings come to give other features, so that stored ones are not reused."""
    suffixes: ClassVar[tuple[str, ...]] = ()
    """Clips with these suffixes are not videos, and go to this encoder whatever `encoders` says."""
    weights_setting: ClassVar[str | None] = None
    """The setting that says where the user's own weights are. Keys take their digest instead."""

    weights: Weights | None = Field(None, exclude=True, repr=False)
    on_grid: bool = Field(False, exclude=True)
    """Whether it reads recordings, at a fixed rate, in place of clips."""

    @property
    def section(self) -> str:
        """Its name in `encoders`, and that of its section of the settings."""
        return type(self).__module__.rpartition(".")[2]

    def streams(self) -> tuple[Stream, ...]:
        return (Stream(self.section),)

    def find_weights(self) -> Weights | None:
        """Downloads them if need be."""
        return None

    def weights_to_embed(self) -> bytes | None:
        """For a model file, where they could not be fetched again by name."""
        return None

    def with_weights(self, weights: Weights | None = None) -> Self:
        return self.model_copy(update={"weights": weights or self.weights or self.find_weights()})

    def for_recordings(self, on_grid: bool = True) -> Self:
        return self.model_copy(update={"on_grid": on_grid})

    def settings_without_weights(self) -> dict[str, Any]:
        return self.model_dump(exclude={self.weights_setting} if self.weights_setting else None)

    def recipe(self, video: VideoSettings, precision: str) -> dict[str, Any]:
        """All that its features depend on, besides the clip and the decoder's revision."""
        network = {"weights": self.weights.digest, "precision": precision} if self.weights else {}
        return self.settings_without_weights() | network


class Network(Protocol):
    """A `FrameEncoder` that is ready to run."""

    @property
    def frame_size(self) -> FrameSize:
        """The frames that it wants of a clip."""

    def encode(self, clips: Iterable[Sample]) -> Iterator[dict[str, Steps]]:
        """For each clip in turn, by stream. It may take a few clips ahead to fill its batches."""


class FrameEncoder(Encoder):
    """Reads decoded frames. A clip is decoded once for all such encoders."""

    @abstractmethod
    def load(self, video: VideoSettings, compute: Compute) -> Network: ...

    def load_on_grid(self, video: VideoSettings, compute: Compute) -> Network:
        """A network that is given FRAMES_A_STEP frames for each step of a recording, and gives those steps."""
        from rtw_tasks.encoders.networks.windows import InWindows

        return InWindows(self.load(video, compute), window=WINDOW_SECONDS * STEP_RATE)

    def recipe(self, video: VideoSettings, precision: str) -> dict[str, Any]:
        frames = {"steps_a_second": STEP_RATE} if self.on_grid else {"fps": video.fps}
        return super().recipe(video, precision) | frames | {"decoder": video.decoder, "crop": video.crop}


class FileEncoder(Encoder):
    """Reads files that are not videos. A subclass names its `suffixes`."""

    @abstractmethod
    def parse(self, data: bytes) -> dict[str, Steps]:
        """A file's content -> its steps, by stream. A ValueError makes it an unreadable clip, with that reason."""

    def check_together(self, sample: Sequences) -> None:
        """Raises RTWError for a mistake that shows only in several clips together."""

"""What a method is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from rtw_tasks.arrays import Array, Arrays, Checkpoints, Clips
from rtw_tasks.compute import Compute
from rtw_tasks.settings.schema import METHODS, Settings


@dataclass(frozen=True)
class Method(ABC):
    """A method with every choice made that takes a pass of its own over the data."""

    settings: Settings
    seed: int
    compute: Compute

    @classmethod
    def variants(cls, settings: Settings, seed: int, compute: Compute) -> list[Self]:
        return [cls(settings, seed, compute)]

    @property
    def name(self) -> str:
        return type(self).__module__.rpartition(".")[2]

    def identity(self) -> list[Any]:
        """All that its scores depend on, the clips aside."""
        return [self.name, self.compute.precision]

    def columns(self) -> dict[str, int]:
        """Its values in the results' `rtw.*` columns."""
        return {}

    def query_bytes(self, n_frames: float, width: int) -> float:
        """Memory for one encoded query."""
        return 4 * n_frames * width

    def tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.compute.device)


class Neighbours(Method):
    """Scores a class by its most similar references. Nothing is fitted, so classes are independent.

    A reference is a group of consecutive clips of the class; groups are rows of (first clip, size).
    """

    pools: ClassVar[bool] = False
    """Whether a reference may be made of several clips."""
    builds: ClassVar[bool] = False
    """Whether `build` gives anything to store."""

    def build(self, clips: Clips, keys: Sequence[int], groups: Array) -> Arrays:
        return {}

    def block_size(self) -> int:
        """Reference clips to score at once."""
        return 1024

    @abstractmethod
    def encode(self, clips: Clips, built: Arrays) -> Any:
        """Queries, ready on the device."""

    @abstractmethod
    def similarities(self, queries: Any, clips: Clips, built: Arrays, groups: Array) -> Tensor:
        """(groups, Q) for one block of a class's references."""


class Fitted(Method):
    """Is fitted on the references of all classes together."""

    @abstractmethod
    def fit(self, clips: Clips, keys: Sequence[int], labels: Array, checkpoints: Checkpoints | None = None) -> Arrays:
        """Labels number the classes from 0, and each class has a clip."""

    @abstractmethod
    def score(self, state: Arrays, clips: Clips) -> Array:
        """(Q, classes)."""

    def nearest(self, state: Arrays, clip: Array) -> tuple[Array, Array]:
        """The positions of the references that the clip is compared with, and its similarity to each."""
        return np.zeros(0, int), np.zeros(0)


def make_methods(name: str, settings: Settings, seed: int, compute: Compute) -> list[Method]:
    """The method's variants."""
    kind: type[Method] = getattr(import_module(f"rtw_tasks.methods.{name}"), METHODS[name])
    return list(kind.variants(settings, seed, compute.after_extraction()))


def singles(count: int) -> Array:
    """Each clip as a group of its own."""
    return np.stack([np.arange(count), np.ones(count, np.int64)], axis=1)

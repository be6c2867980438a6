"""What encoders make and methods read. A stream gives each clip one sequence of shape (steps, d)."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rtw_tasks.arrays import Array
from rtw_tasks.errors import RTWError
from rtw_tasks.hashing import hash_int

Sequences = Sequence[Array]
"""One stream's sequence for each clip. They may live on disk, so take them a block at a time."""


class Stream(NamedTuple):
    name: str
    prior: float = 1.0
    """How much `rtw_plus` trusts it, against the backbone, before it has seen any labels."""
    steps: int | None = None
    """Into how many steps `rtw_plus` averages it, where fewer than usual will do."""
    supervised: bool = False
    """Whether it passes through layers that the network's publisher trained on labels."""


def no_such_stream(setting: str, name: str, available: Iterable[str]) -> RTWError:
    return RTWError(
        f"setting {setting}: the encoders make {', '.join(available)}, and not {name!r}; "
        "the setting `encoders`, or another preset, adds streams"
    )


class Subset(Sequence[Array]):
    """Some of the sequences, read only when they are asked for."""

    def __init__(self, sequences: Sequences, positions: Sequence[int]) -> None:
        self._sequences, self._positions = sequences, positions

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, index: Any) -> Any:
        chosen = self._positions[index]
        return Subset(self._sequences, chosen) if isinstance(index, slice) else self._sequences[chosen]


@dataclass(frozen=True)
class Features:
    """Some clips, as a method sees them."""

    streams: Mapping[str, Sequences]
    ids: Sequence[str]
    """A clip's random draws depend on its id, and not on its place among the others."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def sequences(self) -> Sequences:
        """For a method that reads one stream."""
        (only,) = self.streams.values()
        return only

    @property
    def draw_seeds(self) -> list[int]:
        return [hash_int(clip_id) for clip_id in self.ids]

    def only(self, streams: Sequence[Stream]) -> "Features":
        return Features({stream.name: self.streams[stream.name] for stream in streams}, self.ids)

    def subset(self, chosen: slice | Sequence[int] | Array) -> "Features":
        positions = range(len(self))[chosen] if isinstance(chosen, slice) else list(map(int, chosen))
        streams = {name: Subset(sequences, positions) for name, sequences in self.streams.items()}
        return Features(streams, [self.ids[position] for position in positions])


class References(NamedTuple):
    """Labelled clips."""

    features: Features
    labels: Array
    """They number the classes from 0, and each class has a clip."""
    groups: Array
    """Clips with the same number are related, so they are held out together."""

    def subset(self, positions: Sequence[int] | Array) -> "References":
        """Its classes are numbered anew, in the same order."""
        labels = np.unique(self.labels[positions], return_inverse=True)[1]
        return References(self.features.subset(positions), labels, self.groups[positions])

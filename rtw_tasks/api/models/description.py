"""What a model says about itself."""

from typing import Any

from pydantic import BaseModel, Field

from rtw_tasks.api.results import Results
from rtw_tasks.clips import Clip
from rtw_tasks.detection.matching import Tally
from rtw_tasks.methods.base import StreamShare


class Reference(BaseModel):
    id: str
    label: str
    location: str | None
    """None for a clip that was given as an array."""
    start: float | None = None
    end: float | None = None
    content: str | None = None
    """A digest of its frames, by which a copy is recognised. A model of format 1 has none."""

    @property
    def clip(self) -> Clip | None:
        return Clip(self.location, self.start, self.end) if self.location else None


class CurvePoint(BaseModel):
    """Cross-validation with only some of each fold's references."""

    n_clips: float
    """How many each classifier was fitted on, on average."""
    accuracy: float
    gain_interval: tuple[float, float] | None = None
    """The 95% interval, in points, of its gain over the point before."""


class Validation(Results):
    """From cross-validation. No clip's label had a part in its own answer."""

    folds: int
    suspects: list[str] = Field(default_factory=list)
    """The ids of all the references that were counted, with the most doubtful label first."""
    learning_curve: list[CurvePoint] = Field(default_factory=list)
    """From the fewest clips to all. It is only measured on request."""


class RecordedWeights(BaseModel):
    digest: str
    revision: str | None = None
    tuned_on: float = 0
    location: str | None = None
    """Of the user's own, where they are too large to go into the model."""


class DetectionSummary(BaseModel):
    """For a model that was fitted on time ranges."""

    tallies: dict[str, Tally]
    """By class, from cross-validation. Each has its `f1`, `precision` and `recall`."""
    shares: dict[str, float]
    """Each stream's weight in the detector, in percent."""
    assumptions: list[str]


class Description(BaseModel):
    settings: dict[str, Any]
    """By their dotted names: those of its method and encoders, and the preprocessing."""
    weights: dict[str, RecordedWeights]
    """By encoder."""
    versions: dict[str, int]
    """Of its encoders."""
    widths: dict[str, int]
    """By stream."""
    classes: list[str]
    references: list[Reference]
    validation: Validation | None
    """None where there were too few clips."""
    streams: list[StreamShare] = []
    """What each contributed, where the method read several."""
    clip_seconds: float | None = None
    """How long a reference typically is."""
    detection: DetectionSummary | None = None
    test_clips: dict[str, str] = {}
    """For each clip that the data set kept for testing, a digest of its location and the id that seeds its draws."""
    unreadable: dict[str, str] = {}
    """For each labelled clip that could not be read, and so is no reference, its id and the reason."""
    least_lead: float | None = None
    """A model of format 1 has no probabilities. Its answer is sure if the best class leads the next by this much."""

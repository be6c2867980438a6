"""All that a model holds."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from rtw_tasks import files
from rtw_tasks.api.classifier import Classifier, SavedClassifier
from rtw_tasks.api.models.description import Description
from rtw_tasks.compute import Compute
from rtw_tasks.encoders import ENCODERS, encoder_type
from rtw_tasks.encoders.base import Encoder, Weights
from rtw_tasks.encoders.choice import reader_of, streams_of
from rtw_tasks.errors import RTWError
from rtw_tasks.methods import METHODS, method_type
from rtw_tasks.methods.base import Method
from rtw_tasks.records import Record
from rtw_tasks.settings.loading import make_settings, parse_overrides
from rtw_tasks.settings.schema import Settings, determines_results

if TYPE_CHECKING:
    from rtw_tasks.detection.detector import Detector


class Model(Record):
    description: Description
    classifier: SavedClassifier
    own_weights: dict[str, np.ndarray]
    """By encoder, the bytes of weights that are the user's own and so cannot be fetched by name."""
    detector: dict[str, np.ndarray] | None = None
    """A `Detector`'s arrays, for a model that was fitted on time ranges."""

    def settings(self, overrides: Sequence[str] = ()) -> Settings:
        """The overrides may say how and where it runs, and nothing that its answers depend on."""
        own = self.description.settings
        if unknown := sorted({*own["methods"], *own["encoders"]} - {*METHODS, *ENCODERS}):
            raise RTWError(f"the model was fitted with {unknown[0]!r}, which this installation of rtw-video lacks")
        for name, version in self.description.versions.items():
            if encoder_type(name).version != version:
                raise RTWError(f"the encoder {name!r} has changed since the model was fitted; fit it again")
        changes = parse_overrides(overrides)
        places = {f"{name}.{encoder_type(name).weights_setting}" for name in own["encoders"]}
        free = {"precision", "data.test_split", *places}
        if fixed := [name for name in changes if determines_results(name) and name not in free]:
            make_settings(own | changes)  # A misspelt setting gets its own message.
            raise RTWError(f"{fixed[0]} is fixed in the model; fit it again to change that")
        return make_settings(own | changes)

    def encoders(self, settings: Settings) -> list[Encoder]:
        """With the weights that it was fitted with. The settings may say where a copy of those is."""
        encoders = []
        for name in settings.encoders:
            encoder = settings.encoder(name).for_recordings(self.detector is not None)
            if recorded := self.description.weights.get(name):
                content = self.own_weights[name].tobytes() if name in self.own_weights else None
                weights = Weights(**recorded.model_dump(), content=content)
                if encoder.weights_setting and (place := getattr(encoder, encoder.weights_setting)):
                    weights = weights._replace(location=files.absolute(place), content=None)
                encoder = encoder.with_weights(weights)
            encoders.append(encoder)
        return encoders

    def restore_classifier(self, compute: Compute) -> Classifier:
        settings = self.settings()
        method = first_method(settings, compute, [settings.encoder(name) for name in settings.encoders])
        return Classifier.restore(method, self.classifier, [reference.id for reference in self.description.references])

    def restore_detector(self) -> "Detector":
        from rtw_tasks.detection.detector import Detector  # It loads torch.

        assert self.detector
        return Detector.from_arrays(self.detector)

    def not_a_video(self, location: str) -> str | None:
        """Why a model of videos cannot classify this clip, if it is a file of features."""
        reads_videos = not encoder_type(self.description.settings["encoders"][0]).suffixes
        if reads_videos and (reader := reader_of(location)):
            return f"the model was fitted on videos, and this is a {encoder_type(reader).suffixes[0]} file"
        return None

    def misfit(self, shapes: Mapping[str, tuple[int, int]]) -> str | None:
        """Why a clip with these streams cannot be classified. Files of the user's own features may have any shape."""
        method = self.description.settings["methods"][0]
        most = method_type(method).max_steps
        for stream, (n_steps, width) in shapes.items():
            if width != self.description.widths[stream]:
                return f"it has the shape {n_steps, width}, and the model takes (N, {self.description.widths[stream]})"
            if most and n_steps > most:
                return f"it has {n_steps:,} steps, over the limit of {most:,} for {method}"
        return None


def first_method(settings: Settings, compute: Compute, encoders: Sequence[Encoder]) -> Method:
    """Where settings are lists, a classifier takes the first of each."""
    return settings.variants(settings.methods[0], settings.seeds[0], compute, streams_of(encoders))[0]

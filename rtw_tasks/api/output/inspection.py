"""What `rtw inspect` says of a model. It needs neither the model's weights nor its clips."""

import json

from rtw_tasks.api.models.description import RecordedWeights
from rtw_tasks.api.models.model import Model
from rtw_tasks.api.models.model_file import read_model
from rtw_tasks.api.output.summary import print_summary
from rtw_tasks.report.plurals import count_of
from rtw_tasks.report.table import Table, print_table


def print_model(location: str) -> None:
    model = read_model(location)
    about = model.description
    print_summary(about)
    print("", *_abilities(model), sep="\n")
    print_table(_encoder_table(model))
    rows = [[name, value if isinstance(value, str) else json.dumps(value)] for name, value in about.settings.items()]
    print_table(Table("settings", "", ["Setting", "Value"], rows, text_columns=2))


def _abilities(model: Model) -> list[str]:
    about = model.description
    lines = ["It was fitted on time ranges, so `rtw detect` finds its classes in recordings."] if model.detector else []
    if about.clip_seconds:
        lines.append(f"A reference typically lasts {about.clip_seconds:,.1f} s.")
    if about.test_clips:
        lines.append(
            f"It left out {count_of(len(about.test_clips), 'clip')} of its data, for `rtw classify` to test on."
        )
    if model.classifier.novelty is None:
        lines.append(
            "It is of format 1, so it gives no probabilities and calls no clip unknown. Fit it again for those."
        )
    return lines


def _encoder_table(model: Model) -> Table:
    about = model.description
    rows = [
        [name, _origin(about.weights.get(name), about.settings.get(f"{name}.name"), name in model.own_weights)]
        for name in about.settings["encoders"]
    ]
    return Table("encoders", "", ["Encoder", "Weights"], rows, text_columns=2)


def _origin(weights: RecordedWeights | None, published_as: str | None, is_embedded: bool) -> str:
    if weights is None:
        return "none"
    if is_embedded:
        return "your own, kept in the model"
    if weights.location:
        return f"your own, read from {weights.location}"
    return f"{published_as}, fetched by name" + (f" at revision {weights.revision[:12]}" if weights.revision else "")

"""Opening a model of format 1: loose arrays for one of four methods on the backbone's stream."""

import json
from typing import Any

import numpy as np

from rtw_tasks.api.classifier import JoinedSequences, SavedClassifier
from rtw_tasks.api.models.description import Description
from rtw_tasks.api.models.model import Model
from rtw_tasks.arrays import Array, Arrays
from rtw_tasks.methods.base import Cell, Part
from rtw_tasks.methods.rtw import Pooled, Subspaces
from rtw_tasks.methods.rtw_plus import RTWPlusState, WeighedStream
from rtw_tasks.methods.views import Landmarks, Viewer, ViewRecipe

_STREAM = "backbone"
# The file does not hold it. These values must never follow those of later releases.
_RECIPE = ViewRecipe(
    steps=16,
    by_change=0.8,
    min_width=64,
    shrinkage=8,
    motion_dim=6,
    motion_power=0.75,
    path_dim=4,
    path_width=0.25,
    view_weights={"subspace": 1, "path": 1, "motion": 1, "motion_path": 0.5},
)


def migrate(arrays: Arrays) -> Model:
    about = json.loads(arrays["_description"].tobytes())
    settings, n_classes = about["settings"], len(about["classes"])
    method = settings["methods"][0]
    if method == "rtw_plus":
        classifier, width = _rtw_plus(arrays, len(about["references"]), n_classes), len(arrays["mean"])
    else:
        settings[f"{method}.top_k"] = settings["rtw.top_k"]
        classifier, width = _neighbours(arrays, settings, n_classes), arrays["0.frames"].shape[1]
    description = Description(
        settings=settings | {"encoders": [_STREAM]},
        weights={_STREAM: {"digest": about["weights_digest"]}},  # type: ignore[dict-item]
        versions={_STREAM: 1},
        widths={_STREAM: width},
        classes=about["classes"],
        references=about["references"],
        validation=about["validation"],
        least_lead=about["validation"] and about["validation"]["threshold"],
    )
    own_weights = {_STREAM: arrays["_weights"]} if "_weights" in arrays else {}
    return Model(description=description, classifier=classifier, own_weights=own_weights)


def _rtw_plus(arrays: Arrays, n_references: int, n_classes: int) -> SavedClassifier:
    landmarks = Landmarks(
        viewer=Viewer(recipe=_RECIPE, mean=arrays["mean"], whitener=arrays["whitener"]),
        views={name: arrays[name] for name in _RECIPE.view_weights},
        scales=dict(zip(_RECIPE.view_weights, arrays["scales"].tolist(), strict=True)),
    )
    state = RTWPlusState(
        positions=arrays["landmarks"],
        streams={_STREAM: WeighedStream(landmarks=landmarks, factor=1)},
        weights=arrays["read_out"],
        offsets=arrays["offsets"],
        temperature=None,
        shares=[],
    )
    part = Part(list(range(n_references)), [0], list(range(n_classes)), [])
    return SavedClassifier(parts=[part], states=[state.to_arrays()], references={}, temperature=None)


def _neighbours(arrays: Arrays, settings: dict[str, Any], n_classes: int) -> SavedClassifier:
    is_rtw = settings["methods"][0] == "rtw"
    pool = settings["rtw.videos_per_subspace"][0] if is_rtw else 1
    parts, states = [], []
    sequences: dict[int, Array] = {}
    for label in range(n_classes):
        own = {name.partition(".")[2]: array for name, array in arrays.items() if name.startswith(f"{label}.")}
        members = own["members"].tolist()
        parts.append(Part(members, [0], [label], [Cell(len(members), pool, settings["rtw.top_k"][0])]))
        states.append(_subspaces(own).to_arrays() if is_rtw else {})
        sequences |= dict(zip(members, np.split(own["frames"], own["ends"][:-1]), strict=True))
    in_order = [sequences[position] for position in range(len(sequences))]
    return SavedClassifier(
        parts=parts, states=states, references={_STREAM: JoinedSequences.of(in_order)}, temperature=None
    )


def _subspaces(arrays: Arrays) -> Subspaces:
    sizes = [int(name.removeprefix("starts")) for name in arrays if name.startswith("starts")]
    by_size = {
        size: Pooled(starts=arrays[f"starts{size}"], coefficients=arrays[f"coefficients{size}"]) for size in sizes
    }
    return Subspaces(draws=arrays["draws"], by_size=by_size)

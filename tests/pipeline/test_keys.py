"""Each setting is changed in turn. Exactly the work that depends on it must get another key."""

from collections import defaultdict
from types import SimpleNamespace

import pytest

from rtw_tasks.clips import Clip
from rtw_tasks.compute import Compute
from rtw_tasks.datasets.loading import to_dataset
from rtw_tasks.datasets.manifest import Entry, Manifest
from rtw_tasks.encoders import ENCODERS, encoder_type
from rtw_tasks.encoders.base import Weights
from rtw_tasks.hashing import digest
from rtw_tasks.methods import METHODS, method_type
from rtw_tasks.pipeline import keys
from rtw_tasks.pipeline.plan import Plan
from rtw_tasks.pipeline.stages.extract import Extracted
from rtw_tasks.settings.loading import make_settings
from rtw_tasks.settings.schema import setting_fields
from rtw_tasks.store.features import FeatureRow

VIDEO_ENCODERS = [name for name in ENCODERS if not encoder_type(name).suffixes]
BASE = {"methods": list(METHODS), "encoders": VIDEO_ENCODERS, "precision": "float32", "fractions": [1]}
ENTRIES = [
    Entry(f"{n}.mp4", Clip(f"/{n}.mp4"), digest(n), "ab"[n % 2], "test" if n < 4 else "train") for n in range(16)
]


def work(values):
    """Each kind of stored work -> its keys. The features are made up, and differ as their folders do."""
    settings = make_settings(BASE | values)
    compute, dataset = Compute("cpu", settings.precision), to_dataset("/", Manifest("", ENTRIES), settings)
    encoders = [settings.encoder(name) for name in settings.encoders]
    encoders = [
        e.with_weights(Weights(digest(getattr(e, e.weights_setting)))) if e.weights_setting else e for e in encoders
    ]
    stored, rows = defaultdict(set), {}
    for encoder in encoders:
        for stream in encoder.streams():
            folder = keys.features_folder(encoder, stream, settings.video, compute)
            stored[f"{encoder.section} features"].add(folder)
            rows[stream.name] = {e: FeatureRow("", 0, 20, 8, "", digest(folder, e.id), e.id, None) for e in ENTRIES}
    run = SimpleNamespace(settings=settings, dataset=dataset, workers=SimpleNamespace(compute=compute))
    plan = Plan(run, Extracted(encoders, {}, rows, {}), settings.fractions, settings.seeds)
    for one_pass in plan.passes:
        for fit in one_pass.fits:
            stored[f"{fit.method.name} fit"].add(fit.path)
            stored[f"{fit.method.name} scores"].update(bucket.scores_path(fit) for bucket in one_pass.buckets)
            if fit.method.name == "vivit":
                stored["patterns"].add(keys.patterns_folder(fit.key, settings.attention))
    labels = [entry.label == "a" for entry in dataset.train]
    stored["tuned weights"].add(keys.tuned_weights_key(settings, encoders[0], compute, 1, dataset.train, labels))
    return stored


def of(*methods):
    """All work of these methods."""
    fits = {f"{name} fit" for name in methods if method_type(name).state_type}
    return fits | {f"{name} scores" for name in methods} | ({"patterns"} if "vivit" in methods else set())


ALL_METHODS = of(*METHODS)
BACKBONE = {"backbone features", "tuned weights"} | ALL_METHODS
ALL_FEATURES = {f"{name} features" for name in VIDEO_ENCODERS} | BACKBONE
NETWORK = ("frames", "stride", "layers", "heads", "head_width", "width", "weight_decay", "label_smoothing", "dropout")
NOTHING = (
    *("device", "tag", "max_failed_fraction", "max_drop", "video.timeout", "npy.time_axis", "vjepa.recording_size"),
    *("backbone.recording_rate", "finetune.protocol", "finetune.workers", "finetune.micro_batch"),
    *(name for name in setting_fields() if name.startswith(("cluster.", "data.", "episodes.", "splits."))),
)
EXPECTED = {
    # A method's own parameters concern all its work and nothing else, except where it says otherwise below.
    **{f"{name}.{own}": of(name) for name in METHODS for own in method_type(name).setting_names()},
    **{f"{name}.top_k": {f"{name} scores"} for name in METHODS if "top_k" in method_type(name).setting_names()},
    "vivit.views": {"vivit scores"},
    **{f"vivit.{name}": of("vivit") | {"tuned weights"} for name in NETWORK},
    **{name: {"tuned weights"} for name in setting_fields() if name.startswith("finetune.")},
    **{name: {"patterns"} for name in setting_fields() if name.startswith("attention.")},
    **dict.fromkeys(("backbone.name", "backbone.checkpoint", "backbone.image_size", "video.max_frames"), BACKBONE),
    **dict.fromkeys(("video.decoder", "video.fps", "video.crop"), ALL_FEATURES),
    **{name: {"motion features"} | of("rtw_plus") for name in setting_fields() if name.startswith("motion.")},
    **{name: {"vjepa features"} | of("rtw_plus") for name in setting_fields() if name.startswith("vjepa.")},
    "precision": BACKBONE | {"vjepa features"},
    "fractions": ALL_METHODS,
    "limit": ALL_METHODS | {"tuned weights"},
    "seeds": ALL_METHODS - of("rtw_plus"),
    **dict.fromkeys(NOTHING, frozenset()),
}
# These choose which work there is.
CHOICES = {"methods", "encoders", "stream"}
OTHER_VALUES = {
    "device": "cpu",
    "precision": "bfloat16",
    "video.decoder": "decord",
    "data.test_split": "test",
    "finetune.protocol": "once",
    "fractions": [0.5],
    "seeds": [1],
    "limit": 3,
    "backbone.recording_rate": 2,
    "vjepa.recording_size": 64,
    "npy.time_axis": "last",
    "vjepa.image_size": 128,
    "vjepa.frames": 8,
    "rtw_plus.reads": "motion",
    "attention.layer": -2,
}


def another_value(name):
    default = setting_fields()[name].default
    if name in OTHER_VALUES:
        return OTHER_VALUES[name]
    if isinstance(default, bool):
        return not default
    return {int: lambda: default + 1, float: lambda: default / 2}.get(type(default), lambda: 4)()


@pytest.mark.parametrize("name", sorted(setting_fields().keys() - CHOICES))
def test_a_setting_changes_the_keys_of_what_depends_on_it_and_no_others(name):
    before, after = work({}), work({name: another_value(name)})
    assert {kind for kind in before if before[kind] != after[kind]} == EXPECTED[name]


def test_fewer_methods_leave_the_keys_of_the_others():
    everything = work({})
    assert all(everything[kind] == paths for kind, paths in work({"methods": ["rtw", "dtw"]}).items())


def test_the_recipe_and_the_version_of_a_method_are_in_its_keys(monkeypatch):
    plus = method_type("rtw_plus")()
    changed = plus.model_copy(update={"recipe": plus.recipe.model_copy(update={"path_width": 0.5})})
    assert changed.identity(fit_only=True) != plus.identity(fit_only=True)
    before = work({})
    monkeypatch.setattr(method_type("dtw"), "version", 99)
    assert {kind for kind, paths in work({}).items() if paths != before[kind]} == {"dtw scores"}

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from torch.nn.functional import adaptive_avg_pool2d, layer_norm
from transformers import AutoModel, AutoModelForVideoClassification

from rtw_flows.cli import main
from rtw_tasks import RTWError, VideoClassifier
from rtw_tasks.api.models.choice import choose_encoders
from rtw_tasks.compute import Compute
from rtw_tasks.encoders.vjepa import VJepa
from rtw_tasks.settings.loading import load_settings, own_values
from rtw_tasks.settings.sections import VideoSettings
from rtw_tasks.video.frames import Sample
from tests.support.commands import last_record, sets
from tests.support.in_process import evaluate
from tests.support.models import tiny_vjepa


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    tiny_vjepa(folder := tmp_path_factory.mktemp("vjepa"), ["Near", "far", "[cover]", "other"])
    return folder


@torch.no_grad()
def plain_streams(folder, frames, with_pooler=True):
    """From the library's own forward pass, in float32."""
    size, n_steps = frames.shape[1], len(frames) // 2
    model = (AutoModelForVideoClassification if with_pooler else AutoModel).from_pretrained(folder, crop_size=size)
    encoder, outputs = model.vjepa2.encoder if with_pooler else model.encoder, []
    for layer in encoder.layer:
        layer.register_forward_hook(lambda module, inputs, output: outputs.append(output[0]))
    pictures = (torch.from_numpy(frames) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor(
        [0.229, 0.224, 0.225]
    )
    tokens = encoder(pictures.permute(0, 3, 1, 2)[None]).last_hidden_state
    streams = {"vjepa": tokens.view(n_steps, -1, tokens.shape[2]).mean(1)}
    if with_pooler:
        for layer in model.pooler.self_attention_layers:
            tokens = layer(tokens, None)[0]
        steps = [
            model.pooler.cross_attention_layer(model.pooler.query_tokens, step)[0] for step in tokens.chunk(n_steps, 1)
        ]
        streams["vjepa"] = torch.cat(steps)[:, 0]
    for name, depth in (("vjepa_middle", len(outputs) // 2), ("vjepa_late", 3 * len(outputs) // 4)):
        normal = layer_norm(outputs[depth - 1], tokens.shape[2:])
        quarters = adaptive_avg_pool2d(normal.view(n_steps, size // 16, size // 16, -1).permute(0, 3, 1, 2), 2)
        streams[name] = quarters.permute(0, 2, 3, 1).reshape(n_steps, -1, 4).mean(2)
    return streams


def our_streams(folder, clips, precision="float32", batch_size=1):
    encoder = VJepa(checkpoint=str(folder), image_size=clips[0].shape[1], frames=len(clips[0])).with_weights()
    network = encoder.load(VideoSettings(), Compute("cpu", precision))
    network.batch_size = batch_size
    return list(network.encode(Sample(frames, np.arange(len(frames)) / 10) for frames in clips))


@pytest.mark.parametrize(("size", "n_frames"), [(64, 16), (16, 16), (80, 6)])
@pytest.mark.parametrize(("precision", "least"), [("float32", 0.99999), ("bfloat16", 0.999)])
def test_the_streams_are_those_of_the_librarys_forward_pass(checkpoint, size, n_frames, precision, least):
    clips = list(np.random.default_rng(0).integers(0, 255, (3, n_frames, size, size, 3), np.uint8))
    for frames, ours in zip(clips, our_streams(checkpoint, clips, precision, batch_size=2), strict=True):
        for name, expected in plain_streams(checkpoint, frames).items():
            assert torch.cosine_similarity(torch.tensor(ours[name].values).float(), expected).min() > least
            np.testing.assert_allclose(ours[name].times, 0.05 + np.arange(n_frames // 2) / 5)


def test_a_model_without_a_pooler_and_a_clip_of_one_frame(tmp_path):
    tiny_vjepa(tmp_path, classes=())
    frames = np.random.default_rng(0).integers(0, 255, (1, 32, 32, 3), np.uint8)
    _, still = our_streams(tmp_path, [frames.repeat(4, axis=0), frames])
    for name, expected in plain_streams(tmp_path, frames.repeat(4, axis=0), with_pooler=False).items():
        np.testing.assert_allclose(still[name].values, expected, atol=3e-3)


def test_wrong_or_partial_weights_are_refused(checkpoint, tmp_path):
    with pytest.raises(RTWError, match="is not a V-JEPA 2 model"):
        VJepa(checkpoint=str(tmp_path)).find_weights()
    folder = shutil.copytree(checkpoint, tmp_path / "copy")
    encoder = VJepa(checkpoint=str(folder), image_size=32).with_weights()
    state = safetensors.torch.load_file(checkpoint / "model.safetensors")
    safetensors.torch.save_file(
        {k: v for k, v in state.items() if "layer.2.mlp" not in k}, folder / "model.safetensors"
    )
    with pytest.raises(RTWError, match="not the ones that were recorded"):
        encoder.load(VideoSettings(), Compute())
    with pytest.raises(RTWError, match=r"it lacks .*layer\.2\.mlp"):
        VJepa(checkpoint=str(folder), image_size=32).with_weights().load(VideoSettings(), Compute())


def test_fit_reads_all_streams_by_default_and_says_what_each_gave(checkpoint, pristine, tiny, tmp_path, capsys):
    settings = [setting for setting in tiny if not setting.startswith("encoders")]
    settings += [f"vjepa.checkpoint={checkpoint}", "vjepa.image_size=32"]
    model, clip = str(tmp_path / "a.rtw"), pristine / "train/near/1.webm"
    assert main(["fit", str(pristine), "--out", model, *sets(*settings)]) == 0
    assert "vjepa_middle" in capsys.readouterr().out
    classifier = VideoClassifier.load(model)
    shares = {stream.stream: stream.share for stream in classifier.description.streams}
    assert (list(shares), sum(shares.values())) == (
        ["backbone", "motion", "vjepa", "vjepa_late", "vjepa_middle"],
        pytest.approx(100),
    )
    explanation = classifier.explain(clip)
    explanation.save(tmp_path / "why.png")
    assert (explanation.answer.label, explanation.answer.nearest[0]["similarity"]) == (
        "near",
        pytest.approx(1, abs=2e-3),
    )
    assert explanation.weights.shape == classifier.features([clip])[0].shape[:1]
    assert classifier.features([clip], "vjepa")[0].shape == (8, 64)


def test_an_added_encoder_extracts_only_its_own_streams_and_the_papers_methods_take_any(
    checkpoint, pristine, tiny, tmp_path
):
    evaluate(pristine, tmp_path, *tiny, "methods=rtw", "fractions=1")
    before = set(tmp_path.glob("features/*/*"))
    settings = ["encoders=backbone,vjepa", f"vjepa.checkpoint={checkpoint}", "vjepa.image_size=32", "fractions=1"]
    run_id = evaluate(
        pristine,
        tmp_path,
        *tiny,
        *settings,
        "methods=rtw_plus,rtw,vivit",
        "stream=backbone,vjepa,vjepa_late",
        report=True,
    )
    assert set((tmp_path / last_record(tmp_path)["streams"]["backbone"]).iterdir()) == before
    results = pd.read_parquet(tmp_path / "results").query("run_id == @run_id")
    # The tiny model's pooler names three of the four classes, as the real one names those of SSv2.
    assert set(results[["method", "streams", "backbone_fraction"]].itertuples(False, None)) == {
        ("rtw_plus", "backbone+vjepa+vjepa_late+vjepa_middle", 1),
        *(
            (method, stream, stream == "vjepa")
            for method in ("rtw", "vivit")
            for stream in ("backbone", "vjepa", "vjepa_late")
        ),
    }
    assert json.loads(results.query("streams == 'vjepa'")["preprocessing"].iloc[0]).keys() == {"vjepa"}
    page = (tmp_path / f"reports/{run_id}.html").read_text()
    assert all(
        text in page for text in ("rtw on vjepa r_c=2", "What each stream contributed", "have backbone_fraction 1")
    )


@pytest.mark.parametrize(("setting", "kept"), [("methods=rtw", "backbone"), ("rtw_plus.reads=motion", "motion")])
def test_a_fit_leaves_out_the_encoders_that_its_method_does_not_read(pristine, tiny, tmp_path, setting, kept):
    overrides = [*tiny, "encoders=backbone,motion,vjepa", f"vjepa.checkpoint={tmp_path / 'none'}", setting]
    classifier = VideoClassifier(overrides=overrides, store=tmp_path / "store").fit(pristine)
    classifier.save(tmp_path / "a.rtw")
    assert classifier.description.settings["encoders"] == [kept]
    assert VideoClassifier.load(tmp_path / "a.rtw").classify([pristine / "train/near/1.webm"])[0].label == "near"


@pytest.mark.parametrize(
    ("settings", "notes"),
    [
        ([], []),
        (["methods=rtw"], ["rtw reads only backbone, so motion and vjepa are not run."]),
        (["stream=motion"], ["The setting stream has no effect on rtw_plus; choose its streams with rtw_plus.reads."]),
        (
            ["rtw_plus.reads=motion,vjepa"],
            [
                "A model takes the first value of a list: rtw_plus.reads=motion. To read several, join them with +.",
                "rtw_plus reads only motion, so backbone and vjepa are not run.",
            ],
        ),
    ],
)
def test_a_fit_says_which_of_the_settings_it_cannot_follow(settings, notes):
    loaded = load_settings("accurate", settings)
    assert choose_encoders(loaded, loaded.encoders_for([]), own_values("accurate", settings))[1] == notes

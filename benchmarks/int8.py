"""The backbone in int8 on ONNX Runtime, against our own: speed, features and top-1. Needs onnx and onnxruntime."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic

from benchmarks.accuracy import CLIPS_A_CLASS, SPLIT_SEEDS
from benchmarks.features import print_rows
from rtw_flows.request import check_request
from rtw_tasks import RTWClassifier
from rtw_tasks.compute import resolve
from rtw_tasks.datasets.draws import draw_split
from rtw_tasks.encoders.networks.embedding import Embedder
from rtw_tasks.encoders.networks.timm_model import TimmModel
from rtw_tasks.groups import related_groups
from rtw_tasks.video.frames import FrameRequest
from rtw_tasks.video.reader import DecoderPool


def in_int8(model):
    """A function from a clip's frames to its features. Weights have 7 bits, so that AVX2's sums cannot overflow."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        exact, quantised = Path(folder, "float32.onnx"), Path(folder, "int8.onnx")
        example = torch.zeros(1, *model.size, 3)
        torch.onnx.export(model.eval(), (example,), exact, input_names=["frames"], dynamo=False)
        quantize_dynamic(exact, quantised, ["MatMul"], per_channel=True, reduce_range=True)
        session = onnxruntime.InferenceSession(quantised, options)
    # One frame at a time, so that each has its own scales.
    return lambda frames: np.stack([session.run(None, {"frames": frame[None]})[0][0] for frame in np.float32(frames)])


def top_1(features, entries, clips_a_class):
    labels = np.array([entry.label for entry in entries])
    groups = np.array(related_groups([entry.group for entry in entries], [own.tobytes() for own in features]))
    accuracies = []
    for seed in SPLIT_SEEDS:
        train, test = draw_split(entries, groups.tolist(), seed, clips_a_class)
        classifier = RTWClassifier().fit([features[at] for at in train], labels[train], groups=groups[train])
        accuracies.append(classifier.score([features[at] for at in test], labels[test]))
    return 100 * np.mean(accuracies)


def rows(request):
    backbone, video = request.settings.encoder("backbone").with_weights(), request.settings.video
    entries = sorted(request.dataset.entries, key=lambda entry: entry.id)
    int8 = in_int8(TimmModel(backbone.read_weights(), backbone.name, backbone.image_size))
    ours = Embedder(TimmModel(backbone.read_weights(), backbone.name, backbone.image_size), video, resolve("cpu"))
    with DecoderPool(1, video.timeout) as pool:
        whole = FrameRequest((ours.frame_size,), video.fps)
        wanted = ((e.clip.location, whole._replace(start=e.clip.start, end=e.clip.end)) for e in entries)
        clips = [clip.frames for clip in pool.read(wanted)]

    our_steps = None
    for name, embed in {resolve("cpu").precision: ours.embed, "int8": lambda clips: map(int8, clips)}.items():
        start = time.process_time()
        features = list(embed(clips))
        rate = sum(map(len, clips)) / (time.process_time() - start)
        steps = torch.from_numpy(np.concatenate(features)).float()
        our_steps = steps if our_steps is None else our_steps
        cosines = torch.cosine_similarity(steps, our_steps)
        accuracies = (f"{top_1(features, entries, count):.1f}" for count in CLIPS_A_CLASS)
        yield name, f"{rate:.2f}", f"{cosines.mean():.3f}; {cosines.min():.3f}", *accuracies


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.int8", description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--set", action="append", default=[], dest="overrides")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as unused_store:
        request = check_request("extract", arguments.data, unused_store, "default", arguments.overrides)
    header = ["Precision", "Frames a processor second", "Mean; least cosine", "1 clip a class", "5 clips", "All clips"]
    print_rows(header, rows(request))


if __name__ == "__main__":
    main()

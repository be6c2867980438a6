"""Top-1 over many group-disjoint splits of one data set: rtw_plus, its ablations and its controls."""

import warnings
from collections import defaultdict
from itertools import product
from typing import NamedTuple

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.features import data_parser, load, print_rows
from rtw_tasks.api.classifier import Classifier
from rtw_tasks.datasets.draws import draw_split
from rtw_tasks.encoders.choice import streams_of
from rtw_tasks.groups import related_groups
from rtw_tasks.maths.calibration import softmax
from rtw_tasks.maths.read_out import fit_read_out
from rtw_tasks.maths.steps import retime
from rtw_tasks.methods.rtw_plus import RTWPlus
from rtw_tasks.methods.views import Landmarks
from rtw_tasks.streams import Features, References, Stream

SPLIT_SEEDS = range(100, 110)  # No choice in rtw_plus was made on these.
CLIPS_A_CLASS = (1, 5, None)
NOISE = Stream("noise", steps=8)


class OwnKernels(NamedTuple):
    comparisons: dict
    """By stream, the references' kernel, and the test clips' similarities to them."""
    labels: np.ndarray
    groups: np.ndarray


class Experiment:
    def __init__(self, request, compute, extracted):
        self.compute, self.streams = compute.after_extraction(), streams_of(request.encoders)
        self.entries = sorted(extracted.readable(request.dataset.entries), key=lambda entry: entry.id)
        clips = extracted.clips(self.entries)
        with clips.open(request.store) as stored:
            streams = {name: list(sequences) for name, sequences in stored.streams.items()}
        streams[NOISE.name] = list(np.random.default_rng(0).normal(size=(len(clips), 8, 512)).astype(np.float16))
        labels = np.unique([entry.label for entry in self.entries], return_inverse=True)[1]
        groups = related_groups([entry.group for entry in self.entries], [row.content for row in clips.first_rows])
        self._probe_inputs = {}
        self.all = References(Features(streams, clips.ids), labels, np.array(groups))

    def split(self, seed, clips_a_class=None):
        """The positions of the training and of the test clips."""
        return map(np.array, draw_split(self.entries, self.all.groups.tolist(), seed, clips_a_class))

    def plus(self, streams, **recipe):
        method = RTWPlus(inputs=tuple(streams), compute=self.compute)
        return method.model_copy(update={"recipe": method.recipe.model_copy(update=recipe)})

    def by_method(self, method, train, test):
        return Classifier.fit(method, self.all.subset(train)).scores(self.all.features.subset(test)).argmax(1)

    def compared(self, train, test):
        """What `rtw_plus` computes for each stream by itself, so that every choice of streams can share it."""
        assert len(train) <= RTWPlus().landmarks, "this takes every reference for a landmark"
        plus, references = self.plus([*self.streams, NOISE]), self.all.subset(train)
        comparisons = {}
        for stream in plus.inputs:
            own = references.features.only([stream]).sequences
            landmarks, kernel = Landmarks.fit(plus.recipe_for(stream), own, self.compute)
            queries = self.all.features.only([stream]).subset(test).sequences
            similarities = landmarks.similarities(queries, landmarks.on_device(self.compute), self.compute)
            comparisons[stream.name] = kernel, similarities.cpu().numpy()
        return OwnKernels(comparisons, references.labels, references.groups)

    def by_streams(self, streams, compared):
        """The answers of `rtw_plus` on these streams."""
        plus, (comparisons, labels, groups) = self.plus(streams), compared
        kernels, similarities = zip(*(comparisons[stream.name] for stream in streams), strict=True)
        mix = plus.mix(list(kernels), labels, groups)
        weights, offsets, _ = fit_read_out(mix.kernel, mix.kernel.__getitem__, labels, groups, plus.ridge)
        return (np.stack(similarities, axis=-1) @ mix.factors @ weights + offsets).argmax(1)

    def by_linear_probe(self, n_parts, train, test):
        """Logistic regression on all streams' standardised means over each of some equal parts of the time."""
        if n_parts not in self._probe_inputs:
            sequences = (self.all.features.streams[stream.name] for stream in self.streams)
            means = [[retime(steps.astype(np.float32), n_parts, 0).ravel() for steps in own] for own in sequences]
            self._probe_inputs[n_parts] = np.concatenate(means, axis=1)
        inputs = self._probe_inputs[n_parts]
        # All principal components only turn the inputs, which changes no answer and makes the regression quick.
        probe = make_pipeline(StandardScaler(), PCA(), LogisticRegression(max_iter=1000))
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of classes with one clip each.
            return probe.fit(inputs[train], self.all.labels[train]).predict(inputs[test])

    def top_1(self, answers_of):
        """A row for each name in what `answers_of(train, test)` gives."""
        values = defaultdict(lambda: defaultdict(list))
        for count, seed in product(CLIPS_A_CLASS, SPLIT_SEEDS):
            train, test = self.split(seed, count)
            for name, answers in answers_of(train, test).items():
                values[name][count].append(100 * (answers == self.all.labels[test]).mean())
        for name, by_count in values.items():
            error = np.std(by_count[None], ddof=1) / len(SPLIT_SEEDS) ** 0.5
            yield name, *(f"{np.mean(own):.1f}" for own in by_count.values()), f"{error:.1f}"


def stream_rows(experiment):
    streams = experiment.streams
    cheap = [stream for stream in streams if not stream.name.startswith("vjepa")]
    choices = {"all streams": streams, "all streams and one of noise": [*streams, NOISE]}
    if cheap and cheap != streams:
        choices |= {"without V-JEPA": cheap, "without V-JEPA, with noise": [*cheap, NOISE]}
        choices["V-JEPA's streams alone"] = [stream for stream in streams if stream not in cheap]
    choices |= {f"{stream.name} alone": [stream] for stream in streams}

    def answers_of(train, test):
        compared = experiment.compared(train, test)
        answers = {name: experiment.by_streams(chosen, compared) for name, chosen in choices.items()}
        return answers | {
            f"linear probe on means over 1/{n} of the time": experiment.by_linear_probe(n, train, test) for n in (1, 4)
        }

    return experiment.top_1(answers_of)


def view_rows(experiment):
    first = experiment.streams[:1]
    weights = experiment.plus(first).recipe.view_weights
    recipes = {"whole": {}, "without retiming": {"by_change": 0}, "without whitening": {"shrinkage": 1e6}}
    for view in weights:
        recipes[f"without the {view} view"] = {"view_weights": {k: v for k, v in weights.items() if k != view}}
    methods = {name: experiment.plus(first, **recipe) for name, recipe in recipes.items()}
    return experiment.top_1(lambda *split: {name: experiment.by_method(m, *split) for name, m in methods.items()})


def calibration_rows(experiment):
    plus, labels = experiment.plus(experiment.streams), experiment.all.labels
    confidences, hits = [], []
    for train, test in map(experiment.split, SPLIT_SEEDS):
        classifier = Classifier.fit(plus, experiment.all.subset(train))
        probabilities = softmax(classifier.scores(experiment.all.features.subset(test)) / classifier.temperature)
        confidences += probabilities.max(1).tolist()
        hits += (probabilities.argmax(1) == labels[test]).tolist()
    confidences, hits = np.array(confidences), np.array(hits)
    error = np.abs(np.bincount((10 * confidences).astype(int), confidences - hits)).sum() / len(hits)
    yield "Calibration error, in 10 bins", f"{error:.3f}"
    sure = confidences >= 0.8
    yield "Sure answers; right among them", f"{sure.mean():.0%}; {hits[sure].mean():.0%}"

    recalls, rng = [], np.random.default_rng(0)
    for rare in range(labels.max() + 1):
        train, test = experiment.split(SPLIT_SEEDS[rare % len(SPLIT_SEEDS)])
        is_rare = (labels == rare).astype(int)
        chosen = np.r_[
            rng.permutation(train[is_rare[train] == 0])[:200], rng.permutation(train[is_rare[train] == 1])[:5]
        ]
        classifier = Classifier.fit(plus, experiment.all._replace(labels=is_rare).subset(chosen))
        right = classifier.scores(experiment.all.features.subset(test)).argmax(1) == is_rare[test]
        recalls.append([right[is_rare[test] == label].mean() for label in (0, 1)])
    yield (
        "5 clips of one class against 200 of the rest: the rest right; it found",
        "{:.0%}; {:.0%}".format(*np.mean(recalls, 0)),
    )


def main():
    parser = data_parser("accuracy", __doc__)
    parser.add_argument("--part", choices=("streams", "views", "calibration"), default="streams")
    arguments = parser.parse_args()
    experiment = Experiment(*load(arguments))
    if arguments.part == "calibration":
        print_rows(["What", "Measured"], calibration_rows(experiment))
    else:
        rows = (stream_rows if arguments.part == "streams" else view_rows)(experiment)
        print_rows(["Top-1 (%)", "1 clip a class", "5 clips", "All clips", "Its standard error"], rows)


if __name__ == "__main__":
    main()

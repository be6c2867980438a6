"""What a model says about its clips: which labels look wrong, and which clips are none of its classes."""

import subprocess
import tempfile
from argparse import Namespace
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.features import data_parser, load, print_rows
from rtw_tasks import VideoClassifier
from rtw_tasks.api.answering.answers import answers_for
from rtw_tasks.api.fitting import fit_features
from rtw_tasks.api.models.description import Reference
from rtw_tasks.api.output.summary import doubted_labels
from rtw_tasks.datasets.splits import first_of_each_class
from rtw_tasks.groups import related_groups
from rtw_tasks.streams import Features

SWAPPED = 0.05
SEEDS = range(5)
FEW_CLIPS = 3
# FFmpeg's own sources. The first four are still.
EMPTY_CLIPS = {
    "black": "color=black",
    "white": "color=white",
    "bars": "smptebars",
    "pal_bars": "pal100bars",
    "moving_card": "testsrc",
    "busy_card": "testsrc2",
    "noisy_black": "color=0x080808,noise=alls=12:allf=t",
    "snow": "color=gray,noise=alls=100:allf=t",
}


def draw_empty_clips(folder):
    paths = [Path(folder) / f"{name}.mp4" for name in EMPTY_CLIPS]
    for path, source in zip(paths, EMPTY_CLIPS.values(), strict=True):
        command = ["ffmpeg", "-v", "error", "-f", "lavfi", "-i", source, "-t", "1.5", "-pix_fmt", "yuv420p", path]
        subprocess.run(command, check=True)
    return paths


class Clips:
    """A data set's features, in memory."""

    def __init__(self, arguments):
        self.request, self.compute, extracted = load(arguments)
        self.entries = extracted.readable(self.request.dataset.entries)
        self.train, self.test = map(extracted.readable, (self.request.dataset.train, self.request.dataset.test))
        clips = extracted.clips(self.entries)
        with clips.open(self.request.store) as stored:
            self.all = Features({name: list(sequences) for name, sequences in stored.streams.items()}, clips.ids)
        groups = related_groups([entry.group for entry in self.entries], [row.content for row in clips.first_rows])
        self._groups = dict(zip(clips.ids, groups, strict=True))

    def features(self, entries):
        return self.all.subset([self.all.ids.index(entry.id) for entry in entries])

    def fit(self, entries):
        references = [Reference(id=entry.id, label=entry.label, location=None) for entry in entries]
        groups = [self._groups[entry.id] for entry in entries]
        return fit_features(self.features(entries), references, groups, self.request.settings, self.request.encoders)

    def answers(self, model, queries):
        return answers_for(list(queries.ids), queries, model.restore_classifier(self.compute), model.description)


def suspect_rows(clips):
    """Each swapped label becomes another class, at random."""
    in_top_tenth, named, swapped_among_named = [], [], []
    for seed in SEEDS:
        rng, entries = np.random.default_rng(seed), list(clips.entries)
        classes, swapped = sorted({entry.label for entry in entries}), set()
        for position in rng.choice(len(entries), round(SWAPPED * len(entries)), replace=False):
            entry = entries[position]
            entries[position] = entry._replace(label=str(rng.choice([c for c in classes if c != entry.label])))
            swapped.add(entry.id)
        validation = clips.fit(entries).description.validation
        in_top_tenth.append(len(swapped.intersection(validation.suspects[: round(len(entries) / 10)])) / len(swapped))
        doubted = [clip.video for clip in doubted_labels(validation)]
        named.append(len(swapped.intersection(doubted)) / len(swapped))
        swapped_among_named += [video in swapped for video in doubted[:10]]
    spread = f"{min(in_top_tenth):.0%} to {max(in_top_tenth):.0%} over {len(SEEDS)} draws"
    yield f"{len(swapped)} swapped labels: in the top tenth of the suspects", f"{np.mean(in_top_tenth):.0%} ({spread})"
    yield "Of those, among the labels that look wrong", f"{np.mean(named):.0%}"
    yield "Of the first ten labels that look wrong, swapped", f"{np.mean(swapped_among_named):.0%}"


def unknown_rows(clips, others):
    """`others` are features by name."""
    queries = {"its own test clips": clips.features(clips.test)} | others
    for size, entries in (
        ("all", clips.train),
        (f"{FEW_CLIPS} a class", first_of_each_class(clips.train, FEW_CLIPS, 0)),
    ):
        model = clips.fit(entries)
        for name, features in queries.items():
            n_unknown = sum(answer.unknown for answer in clips.answers(model, features))
            yield f"Unknown, fitted on {size}: {name}", f"{n_unknown} of {len(features)}"


def left_out_rows(clips):
    """Each class is left out once, three at a time."""
    classes = sorted({entry.label for entry in clips.train})
    n_rounds, answers = len(classes) // 3, {True: [], False: []}
    for left_out in (classes[start::n_rounds] for start in range(n_rounds)):
        model = clips.fit([entry for entry in clips.train if entry.label not in left_out])
        for entry, answer in zip(clips.test, clips.answers(model, clips.features(clips.test)), strict=True):
            answers[entry.label in left_out].append(answer)
    for name, own in (("a class that it was not given", answers[True]), ("its own classes", answers[False])):
        unknown, uncertain = np.mean([(answer.unknown, answer.uncertain) for answer in own], axis=0)
        yield f"Test clips of {name}: unknown; unknown or uncertain", f"{unknown:.0%}; {uncertain:.0%}"
    is_own = [False] * len(answers[True]) + [True] * len(answers[False])
    area = roc_auc_score(is_own, [answer.probability for answer in answers[True] + answers[False]])
    yield "Telling those apart by the probability: AUC", f"{area:.2f}"


def empty_features(arguments, streams):
    classifier = VideoClassifier(arguments.config, arguments.overrides)
    with tempfile.TemporaryDirectory() as folder:
        paths = draw_empty_clips(folder)
        return Features({stream: classifier.features(paths, stream) for stream in streams}, list(EMPTY_CLIPS))


def main():
    parser = data_parser("own_clips", __doc__)
    parser.add_argument("--part", choices=("suspects", "unknown", "left-out"), default="suspects")
    parser.add_argument("--other", nargs=2, metavar=("DATA", "STORE"), help="foreign footage, for --part unknown")
    arguments = parser.parse_args()
    clips = Clips(arguments)
    if arguments.part == "unknown":
        others = {"blank videos and test cards": empty_features(arguments, clips.all.streams)}
        if arguments.other:
            data, store = arguments.other
            others["the other data set"] = Clips(Namespace(**vars(arguments) | {"data": data, "store": store})).all
        rows = unknown_rows(clips, others)
    else:
        rows = (suspect_rows if arguments.part == "suspects" else left_out_rows)(clips)
    print_rows(["What", "Measured"], rows)


if __name__ == "__main__":
    main()

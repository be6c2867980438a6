"""A model's classes and its cross-validation, in words."""

from collections import Counter

from rtw_tasks.api.answering.answers import SURE
from rtw_tasks.api.models.description import CurvePoint, Description, DetectionSummary, Validation
from rtw_tasks.api.results import Judged, Results
from rtw_tasks.datasets.manifest import examples
from rtw_tasks.report.confusion import confused_pairs
from rtw_tasks.report.events import MATCHING, tally_table
from rtw_tasks.report.plurals import count_of
from rtw_tasks.report.streams import stream_table
from rtw_tasks.report.table import Table, print_table

# Below this ratio of the largest class to the smallest, balanced accuracy adds little to accuracy.
UNEQUAL = 1.5
MOST_CONFUSIONS = 5
MOST_SUSPECTS = 10
DOUBTED = 0.5
"""A label looks wrong if another class gets this probability."""
SMALL_GAIN = 3
"""In points of accuracy."""


def print_summary(about: Description) -> None:
    if about.detection:
        print_table(detection_table(about.detection))
        print("", *about.detection.assumptions, sep="\n")
        print("\nAs a classifier of trimmed clips, for `rtw classify`:")
    print(headline(about))
    print_table(class_table(about))
    if about.streams:
        print_table(stream_table(about.streams))
    print("", *validation_lines(about), sep="\n")
    if about.validation:
        if about.validation.learning_curve:
            print(curve_verdict(about.validation.learning_curve))
        print_confusions(about.validation)
        if doubted := doubted_labels(about.validation):
            print_table(_suspect_table(doubted))


def headline(about: Description) -> str:
    clips, classes = count_of(len(about.references), "clip"), count_of(len(about.classes), "class")
    return f"{about.settings['methods'][0]} on {clips} of {classes}."


def print_confusions(results: Results) -> None:
    if results.confusions:
        print_table(confusion_table(results))


def confusion_table(results: Results, most: int = MOST_CONFUSIONS) -> Table:
    counted = {result.label: result.n_counted for result in results.classes}
    return confused_pairs("Most confused", results.confusions, counted, most)


def doubted_labels(validation: Validation) -> list[Judged]:
    return [clip for clip in validation.mistakes if (clip.probability or 0) >= DOUBTED]


def _suspect_table(doubted: list[Judged]) -> Table:
    rows = [
        [clip.video, clip.label, f"{clip.taken_for}", f"{clip.probability:.0%}"] for clip in doubted[:MOST_SUSPECTS]
    ]
    caption = f"{len(rows):,} of {len(doubted):,}, the most doubtful first. Watch a clip before you change its label."
    return Table(
        "suspects", "Labels that look wrong", ["Clip", "Labelled", "Looks like", "Probability"], rows, caption, 3
    )


def curve_verdict(curve: list[CurvePoint]) -> str:
    """It judges by the last doubling of the clips or, where that gained but too noisily to tell, by the one before."""
    last = curve[-1]
    if last.gain_interval is None:
        return "There are too few clips to tell whether more would help. They nearly always do at this size."
    (low, high), before = last.gain_interval, curve[-2]
    gain, gained_before = last.accuracy - before.accuracy, bool(before.gain_interval and before.gain_interval[0] > 0)
    if high < SMALL_GAIN or last.accuracy >= 100 - SMALL_GAIN:
        verdict = "More clips like these would add little"
    elif low > 0:
        verdict = "More clips would probably help"
    elif gain >= SMALL_GAIN and gained_before:
        verdict = "More clips would probably still help"
    else:
        verdict = "It is not clear whether more clips would help"
    return (
        f"{verdict}: going from {before.n_clips:,.0f} clips to {last.n_clips:,.0f} changed the accuracy by "
        f"{gain:+.1f} points (95% interval {low:+.1f} to {high:+.1f})."
    )


def detection_table(detection: DetectionSummary) -> Table:
    weights = ", ".join(f"{stream} {share:.0f}%" for stream, share in detection.shares.items())
    caption = f"{MATCHING} Streams: {weights}."
    return tally_table(detection.tallies, "Finding events, cross-validated (%)", caption)


def class_table(about: Description) -> Table:
    if about.validation and about.validation.classes:
        return results_by_class(about.validation)
    sizes = Counter(reference.label for reference in about.references)
    return Table("classes", "", ["Class", "Clips"], [[label, f"{sizes[label]:,}"] for label in about.classes])


def results_by_class(results: Results) -> Table:
    rows = [
        [c.label, f"{c.n_clips:,}", f"{c.n_counted:,}", f"{c.n_right / c.n_counted:.0%}" if c.n_counted else ""]
        for c in results.classes
    ]
    return Table("classes", "", ["Class", "Clips", "Counted", "Right"], rows)


def validation_lines(about: Description) -> list[str]:
    validation = about.validation
    if validation is None and about.detection:
        return [
            "Telling the classes apart is not measured: that takes two classes, with ranges in two groups each.",
            "`rtw classify` will mark every answer uncertain. `rtw detect` is not affected.",
        ]
    if validation is None:
        return [
            "No cross-validation: that takes two classes, with clips in two groups each. Copies share a group.",
            "Every answer will be marked uncertain; add more clips.",
        ]
    lines, sizes = accuracy_lines("Cross-validated accuracy", validation), _counted_sizes(validation)
    top_k = about.settings.get(f"{about.settings['methods'][0]}.top_k", 0)
    if sizes and min(sizes) < top_k and max(sizes) >= UNEQUAL * min(sizes):
        lines.append(f"A class with fewer clips than top_k ({top_k}) is at a disadvantage; lower it, or use rtw_plus.")
    if left_out := [result.label for result in validation.classes if result.n_counted < result.n_clips]:
        lines.append(
            f"Not counted: {count_of(len(about.references) - validation.n_clips, 'clip')} of "
            f"{examples(left_out, 10)}. Holding "
            "one out takes other groups with its class and with another class; copies share a group."
        )
    return [*lines, sure_line(validation, about)]


def accuracy_lines(name: str, results: Results) -> list[str]:
    (low, high), sizes = results.interval, _counted_sizes(results)
    basis = count_of(results.n_clips, "clip") + (f" of {len(sizes):,} classes" if len(sizes) > 1 else "")
    lines = [f"{name}: {results.accuracy:.1f}% (95% interval {low:.1f} to {high:.1f}), on {basis}."]
    if sizes and max(sizes) >= UNEQUAL * min(sizes):
        lines.append(
            f"The classes are unequal. Balanced accuracy, the mean over classes: {results.balanced_accuracy:.1f}%."
        )
    return lines


def sure_line(results: Results, about: Description) -> str:
    sure = f"sure, with a probability of {SURE:.0%} or more" if about.least_lead is None else "sure"
    if results.sure_accuracy is None:
        return f"None of those answers was {sure}."
    return f"{results.sure_share:.0f}% of those answers were {sure}; {results.sure_accuracy:.0f}% of them were right."


def _counted_sizes(results: Results) -> list[int]:
    return [result.n_counted for result in results.classes if result.n_counted]

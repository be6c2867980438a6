"""How long a data set's events last, which shows times that were typed in another unit."""

from collections.abc import Mapping, Sequence
from statistics import median

from rtw_tasks.datasets.manifest import Entry, by_class
from rtw_tasks.detection.labels import clock
from rtw_tasks.pipeline.recordings import by_file
from rtw_tasks.report.table import Table


def range_table(entries: Sequence[Entry], durations: Mapping[Entry, float]) -> Table:
    """`durations` has the seconds of each readable recording. The ranges of the others are left out."""
    labelled = [entry for entry in entries if entry.label and entry.whole_file() in durations]
    classes = sorted((label or "", own) for label, own in by_class(labelled).items())
    total, rows = sum(durations.values()), []
    for name, own in [*classes, ("All classes", labelled)] if labelled else []:
        spans = [_spans(ranges, durations[file]) for file, ranges in by_file(own).items()]
        lengths = [end - start for of_file in spans for start, end in of_file]
        seconds = (f"{length:,.2f} s" for length in (min(lengths), median(lengths), max(lengths)))
        rows.append([name, f"{len(own):,}", *seconds, f"{sum(map(_covered, spans)) / total:.1%}"])
    header = ["Class", "Events", "Shortest", "Typical", "Longest", "Of the time"]
    caption = f"The recordings last {clock(total)} in all. A plain number is in seconds: 1.05 is not 1:05."
    return Table("ranges", "Labelled time", header, rows, caption)


def _spans(ranges: Sequence[Entry], duration: float) -> list[tuple[float, float]]:
    clips = (entry.clip for entry in ranges)
    return sorted((start or 0, duration if end is None else min(end, duration)) for _, start, end in clips)


def _covered(spans: Sequence[tuple[float, float]]) -> float:
    """Of sorted spans. Time in which several overlap counts once."""
    covered = reached = 0.0
    for start, end in spans:
        covered += max(0, end - max(start, reached))
        reached = max(reached, end)
    return covered

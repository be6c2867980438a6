"""Progress, rate and time left: a bar in a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")

LOG_EVERY_SECONDS = 10
_LEAST_SHARE_MEASURED = 0.1
"""Of the time so far."""
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt} {unit}{postfix}"


class Pace:
    """The rate of work, taken over whole rounds in which as many tasks finish as there are workers.

    Between the ends of rounds, much of the work that has been done is in tasks that have yet to report. Only the later
    half of the rounds counts, as the first includes loading a model, and a cluster may have grown since.
    """

    def __init__(self, total: int, workers: int, start: float) -> None:
        self.done = 0
        self._total, self._workers, self._start = total, workers, start
        self._tasks = 0
        self._round_ends: list[tuple[float, int]] = []
        """The time, and how much was done by then."""
        self._per_second = 0.0

    def add(self, amount: int, now: float) -> None:
        self.done += amount
        self._tasks += 1
        if self._tasks % self._workers:
            return
        self._round_ends.append((now, self.done))
        then, done_then = self._round_ends[max(0, len(self._round_ends) // 2 - 1)]
        # With more workers than expected, several rounds end in the same moment.
        if now - then > _LEAST_SHARE_MEASURED * (now - self._start):
            self._per_second = (self.done - done_then) / (now - then)

    def estimate(self) -> str:
        """The rate and the time left. Empty until two rounds have ended."""
        if not self._per_second:
            return ""
        rate = f"{self._per_second:,.1f} a second" if self._per_second >= 1 else f"{1 / self._per_second:,.1f} s each"
        return f"{rate}, {tqdm.format_interval(round((self._total - self.done) / self._per_second))} left"


class Progress:
    def say(self, line: str) -> None:
        tqdm.write(line, file=sys.stderr)

    def update(self, stage: str, share: float, line: str) -> None:
        """Called at most every LOG_EVERY_SECONDS."""
        if not sys.stderr.isatty():
            self.say(line)

    def finish(self, stage: str) -> None:
        """Called when all of a stage's work is done."""

    def each(self, stage: str, items: Sequence[T], unit: str) -> Iterator[T]:
        """The items, of which each counts as done when the next is asked for."""
        with self.track(stage, len(items), unit) as advance:
            for item in items:
                yield item
                advance(1)

    @contextmanager
    def track(self, stage: str, total: int, unit: str, workers: int = 1) -> Iterator[Callable[[int], None]]:
        """Gives a function to call with the amount that each task has done."""
        logged = time.monotonic()
        pace = Pace(total, workers, start=logged)

        def advance(amount: int) -> None:
            nonlocal logged
            now = time.monotonic()
            pace.add(amount, now)
            estimate = pace.estimate()
            bar.set_postfix_str(estimate, refresh=False)
            bar.update(amount)
            if now - logged > LOG_EVERY_SECONDS:
                logged = now
                share = pace.done / total
                count = f"{stage}: {share:.0%}, {pace.done:,} of {total:,} {unit}"
                self.update(stage, share, f"{count}, {estimate}" if estimate else count)

        with tqdm(
            desc=stage, total=total, unit=unit, unit_scale=total >= 10_000, bar_format=_BAR, disable=None, leave=False
        ) as bar:
            yield advance
        self.finish(stage)

"""Progress, rate and time left: a bar in a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

LOG_EVERY_SECONDS = 10
_LINE = "{desc}: {percentage:.0f}% {n_fmt}/{total_fmt}, {rate_fmt}, {remaining} left"


class Progress:
    def say(self, line: str) -> None:
        tqdm.write(line, file=sys.stderr)

    def update(self, stage: str, share: float, line: str) -> None:
        """Called at most every LOG_EVERY_SECONDS."""
        if not sys.stderr.isatty():
            self.say(line)

    def finish(self, stage: str) -> None:
        """Called when all of a stage's work is done."""

    @contextmanager
    def track(self, stage: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
        """Gives a function to call with each amount done."""
        start = logged = time.monotonic()
        done = 0
        style = {"unit": f" {unit}", "unit_scale": total >= 10_000}

        def advance(amount: int) -> None:
            nonlocal done, logged
            done += amount
            bar.update(amount)
            if time.monotonic() - logged > LOG_EVERY_SECONDS:
                logged = time.monotonic()
                line = tqdm.format_meter(done, total, logged - start, prefix=stage, bar_format=_LINE, **style)
                self.update(stage, done / total, line)

        with tqdm(desc=stage, total=total, disable=None, leave=False, smoothing=0, **style) as bar:
            yield advance
        self.finish(stage)

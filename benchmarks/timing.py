import time

import torch


def seconds(function, repeats=3, warm=True):
    """The best of a few calls."""
    times = []
    for _ in range(repeats + warm):
        start = time.perf_counter()
        function()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times[warm:])


def against(rate, unit, **rivals):
    """The last two cells of a row."""
    ratios = (
        f"{rate / theirs:,.2f}× {name.replace('_', ' ')} ({theirs:,.{0 if theirs > 100 else 1}f})"
        for name, theirs in rivals.items()
    )
    return f"{rate:,.{0 if rate > 100 else 1}f} {unit}/s", "; ".join(ratios)

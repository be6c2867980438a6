"""How far an accuracy can be trusted."""

import math

_Z = 1.96


def wilson(percent: float, count: int) -> tuple[float, float]:
    """The 95% interval, in percent, of an accuracy measured on `count` clips."""
    share, shrink = percent / 100, 1 + _Z**2 / count
    centre = (share + _Z**2 / (2 * count)) / shrink
    half = _Z * math.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2)) / shrink
    return max(0, 100 * (centre - half)), min(100, 100 * (centre + half))

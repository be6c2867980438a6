"""How far an accuracy, or a difference between two, can be trusted."""

import math

import numpy as np

from rtw_tasks.arrays import Array

Z = 1.96
"""Standard errors to each side of a 95% interval."""


def wilson(percent: float, count: int) -> tuple[float, float]:
    """The 95% interval, in percent, of an accuracy measured on `count` clips."""
    share, shrink = percent / 100, 1 + Z**2 / count
    centre = (share + Z**2 / (2 * count)) / shrink
    half = Z * math.sqrt(share * (1 - share) / count + Z**2 / (4 * count**2)) / shrink
    return max(0, 100 * (centre - half)), min(100, 100 * (centre + half))


def margin_of_mean(values: Array) -> float:
    """Half the width of the 95% interval of the mean of two or more independent values."""
    from scipy.special import stdtrit  # type: ignore[import-untyped, unused-ignore]

    return float(stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / math.sqrt(len(values)))


def sign_flip_p(gains: Array) -> float:
    """The chance of a sum at least this far from zero, if each of these integers got its sign by a toss of a coin.

    It is exact. Where every gain is 1, 0 or −1, it is McNemar's test.
    """
    observed, n_sums = abs(int(gains.sum())), 2 * int(np.abs(gains).sum()) + 1
    if not observed:
        return 1.0
    # The Fourier transform of the distribution of ±g is a cosine, and that of a sum is the product of its terms'.
    angles = 2 * np.pi * np.fft.rfftfreq(n_sums)
    spectrum = np.ones(len(angles))
    for size, count in zip(*np.unique(np.abs(gains), return_counts=True), strict=True):
        spectrum *= np.cos(size * angles) ** count
    chances = np.fft.irfft(spectrum, n_sums)  # Those of negative sums are at the end.
    return float(np.clip(chances[observed : n_sums - observed + 1].sum(), 0, 1))

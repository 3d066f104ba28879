"""A source's many weak events as two groups of equal ones, which give the same likelihood.

``sum_i ln(1 + n r_i)`` is the integral of ``ln(1 + n r) / r`` over a measure with the weight r_i at
each r_i. Its two-point Gauss rule keeps the sums of r to r^4, and stays close for any count n.
"""

import numpy as np
from numpy.typing import NDArray

from nubayes.arrays import Floats, Singles
from nubayes.compiled import kernel
from nubayes.stacking.engine.table import Crowd

POWERS = np.arange(1, 5)
_TINY = 1e-30
_LEAST_RATIO = 1e-6  # A smaller one would be lost in rounding ``1 + n r``.


@kernel(_nrt=False)
def add_powers(start: NDArray[np.int64], ratio: Singles, sums: Floats) -> None:
    """Add each source's sums of the `POWERS` of its ratios to `sums`, of shape (4, sources)."""
    for j in range(len(start) - 1):
        first = second = third = fourth = 0.0
        for p in range(np.uint64(start[j]), np.uint64(start[j + 1])):
            r = float(np.float64(ratio[p]))
            square = r * r
            first, second = first + r, second + square
            third, fourth = third + square * r, fourth + square * square
        for power, total in enumerate((first, second, third, fourth)):
            sums[power, j] += total


def crowd_with(sums: Floats) -> Crowd:
    """Return the crowds that have these sums of the `POWERS`."""
    mean, square, cube = sums[1:] / np.maximum(sums[0], _TINY)
    variance = np.maximum(square - mean**2, 1e-9 * mean**2 + _TINY)
    lean = 0.5 * (cube - 3 * mean * square + 2 * mean**3) / variance
    half_gap, side = np.sqrt(variance + lean**2), np.array([[-1], [1]])
    ratio = np.maximum(mean + lean + side * half_gap, _LEAST_RATIO)
    size = sums[0] * 0.5 * (1 - side * lean / half_gap) / ratio
    return Crowd(size.T.copy(), ratio.T.copy())

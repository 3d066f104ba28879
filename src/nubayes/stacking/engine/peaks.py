"""How high a further peak of ln Z could rise, at a larger normalisation than those seen so far.

With scatter, sources without events can stay faint while the normalisation grows. So ln Z may fall,
and rise again where a source of little weight, or a group of them, gets to explain its events.
"""

import math

import numpy as np

from nubayes.arrays import Floats
from nubayes.compiled import inner_kernel, kernel
from nubayes.stacking.engine.simd import log
from nubayes.stacking.engine.table import RatioTable

_GROUP_WIDTH = 2.0  # In ln n: sources whose medians are this close light up together.


@kernel
def possible_gain(table: RatioTable, centre: Floats) -> float:
    """Return the ln L that sources could add alone, plus what groups of them could.

    Among n sources, chance lets some gain up to ln n each. Only the excess over that counts.
    """
    brightest, faintest, chance = -math.inf, math.inf, math.log(len(centre))
    for j in range(len(centre)):
        brightest, faintest = max(brightest, centre[j]), min(faintest, centre[j])
    ratios, gain = np.empty(len(table.ratio)), 0.0
    for group in range(int((brightest - faintest) / _GROUP_WIDTH) + 1):
        exposure, size = 0.0, 0
        for j in range(len(centre)):
            fainter = brightest - centre[j]
            if int(fainter / _GROUP_WIDTH) != group:
                continue
            own = table.ratio[table.start[j] : table.start[j + 1]]
            median = math.exp(_GROUP_WIDTH * group - fainter)
            first, size = size, size + len(own)
            for p in range(len(own)):
                ratios[first + p] = median * own[p]
            exposure += median * table.exposure[j]
            alone = _best_gain(ratios[first:size], median * table.exposure[j], chance)
            gain += max(alone - chance, 0.0)
        gain += _best_gain(ratios[:size], exposure, 0.0)
    return gain


@inner_kernel
def _best_gain(ratios: Floats, exposure: float, wanted: float) -> float:
    """Return about the maximum of ``sum_i ln(1 + n r_i) - exposure n``; 0 if below `wanted`."""
    n, first_slope = 0.0, 0.0
    while True:  # Newton's method on 1 / slope, which is concave, so n rises to the maximum.
        slope = curvature = 0.0
        for ratio in ratios:
            weight = ratio / (1 + n * ratio)
            slope += weight
            curvature += weight * weight
        first_slope = first_slope or slope - exposure
        step = (slope / exposure - 1) * slope / curvature if slope > exposure else 0.0
        n += step
        if not step > 0.1 * n:
            break
    if not n * first_slope > wanted:
        return 0.0
    gain = -exposure * n
    for ratio in ratios:
        gain += log(1 + n * ratio)
    return gain

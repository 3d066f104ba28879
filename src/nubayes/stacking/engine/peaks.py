"""How high a further peak of ln Z could rise, at a larger normalisation than those seen so far.

With scatter, sources without events can stay faint while the normalisation grows. So ln Z may fall,
and rise again where a source of little weight, or a group of them, gets to explain its events.
"""

import math

import numpy as np

from nubayes.arrays import Floats
from nubayes.compiled import kernel
from nubayes.stacking.engine.likelihood import sum_logs
from nubayes.stacking.engine.table import RatioTable

_GROUP_WIDTH = 2.0  # In ln n: sources whose medians are this close light up together.


@kernel
def possible_gain(table: RatioTable, centre: Floats) -> float:
    """Return the ln L that sources could add alone, plus what groups of them could.

    Among n sources, chance lets some gain up to ln n each. Only the excess over that counts.
    """
    fainter, chance = centre.max() - centre, math.log(len(centre))
    group = (fainter / _GROUP_WIDTH).astype(np.int64)
    order, ratios = np.argsort(group, kind="mergesort"), np.empty(len(table.ratio))
    gain = exposure = 0.0
    size = 0
    for place, j in enumerate(order):
        own = table.ratio[table.start[j] : table.start[j + 1]]
        median = math.exp(_GROUP_WIDTH * group[j] - fainter[j])
        first, size = size, size + len(own)
        for p in range(len(own)):
            ratios[first + p] = median * own[p]
        exposure += median * table.exposure[j]
        alone = _best_gain(ratios[first:size], median * table.exposure[j], chance)
        gain += max(alone - chance, 0.0)
        if place == len(order) - 1 or group[order[place + 1]] != group[j]:
            gain += _best_gain(ratios[:size], exposure, 0.0)
            exposure, size = 0.0, 0
    return gain


@kernel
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
    return sum_logs(1 + n * ratios) - exposure * n if n * first_slope > wanted else 0.0

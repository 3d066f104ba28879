"""One source's likelihood, marginalised over its log-normal expected count.

With ``x = ln n``, the integral is

    Z = int dx Normal(x | centre, width) exp(-exposure e^x) prod_i (1 + e^x q_i).

The events of the source's crowd are among the q_i.

The trapezoid rule converges exponentially on it (Trefethen and Weideman 2014, SIAM Review 56, 385).
The first grid covers every place where the integrand can peak, and later grids close in until the
peaks are resolved.
"""

import math
from typing import NamedTuple

import numpy as np

from nubayes.arrays import Floats
from nubayes.compiled import inner_kernel, kernel
from nubayes.stacking.engine.likelihood import crowd_terms
from nubayes.stacking.engine.simd import exp, log
from nubayes.stacking.engine.table import Groups

NODES, MAX_NODES = 32, 4096
ZERO_WIDTH = 1e-7  # A narrower prior is a point.
MAX_LOG_COUNT = 25.0
#: Standard deviations past the outermost peak. It is wide because the tails that it cuts off add up
#: over a million sources.
_MARGIN = 6.0
_NARROW = 0.002  # Below this width, the grid's estimate of d ln Z / d centre is mostly noise.
_ZOOM = 0.7  # If less than this share of the nodes matter, close in on them; else double the nodes.
_NEGLIGIBLE = 13.0  # In ln of the integrand, below its peak.
_ALIASING = 10.0  # Minus ln of the accepted relative error of the trapezoid rule.
_HIDDEN_RISE = 1.5  # In ln of the integrand. A peak that rises less between nodes shows in them.


class Marginal(NamedTuple):
    """A source's ln Z and the posterior moments of its count n."""

    log_z: float
    mean: float
    variance: float
    slope: float  # d ln Z / d centre
    elasticity: float  # d ln(mean) / d centre
    nodes: int


@kernel(_nrt=False)
def log_products(q: Floats, counts: Floats, logs: Floats, product: Floats) -> None:
    """Write ``sum_i ln(1 + n q_i)`` to `logs` for each n of the ascending `counts`.

    Four factors at a time are multiplied out as a polynomial in n, and a logarithm is taken only
    when the product nears overflow.
    """
    size, pairs = len(counts), len(q)
    for k in range(size):
        logs[k], product[k] = 0.0, 1.0
    for i in range(0, pairs, 4):
        a = q[i]
        b = q[i + 1] if i + 1 < pairs else 0.0
        c = q[i + 2] if i + 2 < pairs else 0.0
        d = q[i + 3] if i + 3 < pairs else 0.0
        e1, e2 = a + b + c + d, a * b + c * d + (a + b) * (c + d)
        e3, e4 = a * b * (c + d) + c * d * (a + b), a * b * c * d
        for k in range(size):
            n = counts[k]
            product[k] *= 1 + n * (e1 + n * (e2 + n * (e3 + n * e4)))
        if i + 4 >= pairs or product[size - 1] > 1e180:
            for k in range(size):
                logs[k] += log(product[k])
                product[k] = 1.0


@inner_kernel
def _peak_range(events: float, exposure: float, centre: float, width: float) -> tuple[float, float]:
    """Bound the integrand's support, from its slope if no event, or every event, is signal."""
    variance, most, scale = width * width, events + 2.0, -log(exposure)
    lowest = max(centre - variance * exposure * exp(centre), min(centre, scale) - variance)
    highest = min(centre + variance * most, max(centre, scale + log(most)))
    reach = 1 / math.sqrt(1 / variance + exposure * exp(highest))
    return lowest - _MARGIN * width, min(highest + _MARGIN * reach, MAX_LOG_COUNT)


@inner_kernel
def _survey(logs: Floats, curvature: Floats, size: int, step: float) -> tuple[int, int, int, bool]:
    """Return the highest node, the first and last that matter, and whether the grid suffices.

    For a Gaussian peak whose second difference is ``bend``, the trapezoid rule's relative error is
    ``exp(-2 pi^2 / bend)``. A narrow peak may not show in the nodes at all. `curvature` bounds
    minus the second derivative below each node, and so how high such a peak can rise.
    """
    top = 0
    for k in range(size):
        top = k if logs[k] > logs[top] else top
    peak, first, last, resolved = logs[top], top, top, 0 < top < size - 1
    for k in range(1, size - 1):
        rise, bend = curvature[k + 1] * step * step / 8, 2 * logs[k] - logs[k - 1] - logs[k + 1]
        drop = peak - logs[k] - rise
        if drop - max(k - top, 0) * step < _NEGLIGIBLE:  # The mean weighs the right tail more.
            first, last = min(first, k), max(last, k)
            is_smooth = bend * (_ALIASING - drop) < 2 * math.pi**2 and rise < _HIDDEN_RISE
            resolved &= is_smooth or drop > _ALIASING
    return top, max(first - 1, 0), min(last + 1, size - 1), resolved


@inner_kernel
def marginalise(
    q: Floats,
    crowd: Groups,
    exposure: float,
    centre: float,
    width: float,
    work: Floats,
) -> Marginal:
    """Integrate over one source's count.

    `work` has shape (3, MAX_NODES). On return, its first two rows start with the nodes' counts and
    their posterior weights.
    """
    counts, weights, logs = work[0], work[1], work[2]
    if width < ZERO_WIDTH:
        n = counts[0] = math.exp(centre)
        log_products(q, counts[:1], logs, weights)
        weights[0] = 1.0
        log_z = logs[0] + crowd_terms(crowd, n)[0] - exposure * n
        return Marginal(log_z, n, 0.0, _point_slope(q, crowd, exposure, n), 1.0, 1)

    low, high = _peak_range(len(q) + crowd[0][0] + crowd[1][0], exposure, centre, width)
    size, precision = NODES, 0.5 / (width * width)
    while True:
        step = (high - low) / (size - 1)
        for k in range(size):
            counts[k] = exp(low + step * k)
        log_products(q, counts[:size], logs, weights)
        for k in range(size):
            offset = low - centre + step * k
            logs[k] -= exposure * counts[k] + precision * offset * offset
            weights[k] = exposure * counts[k] + 2 * precision  # The events' terms only bend upward.
        for repeats, ratio in crowd:
            for k in range(size if repeats else 0):
                logs[k] += repeats * log(1 + counts[k] * ratio)
        top, first, last, resolved = _survey(logs, weights, size, step)
        zooms = last - first < _ZOOM * size
        if resolved or step < 1e-7 * width or (size == MAX_NODES and not zooms):
            break
        low, high = low + step * first, low + step * last
        size = size if zooms else 2 * size

    peak = logs[top]
    for k in range(size):
        weights[k] = exp(logs[k] - peak)
    total = mean = square = shift = cross = 0.0
    pivot = counts[top]  # Moments about the peak lose no digits.
    for k in range(size):
        weight, excess, offset = weights[k], counts[k] - pivot, low - centre + step * k
        total += weight
        mean += weight * excess
        square += weight * excess * excess
        shift += weight * offset
        cross += weight * excess * offset
    for k in range(size):
        weights[k] /= total
    mean, square, shift, cross = mean / total, square / total, shift / total, cross / total
    n = pivot + mean
    return Marginal(
        peak + log(total * step / (width * math.sqrt(2 * math.pi))),
        n,
        max(square - mean * mean, 0.0),
        2 * precision * shift if width > _NARROW else _point_slope(q, crowd, exposure, n),
        2 * precision * (cross - mean * shift) / n,
        size,
    )


@inner_kernel
def _point_slope(q: Floats, crowd: Groups, exposure: float, n: float) -> float:
    slope = (crowd_terms(crowd, n)[1] - exposure) * n
    for i in range(len(q)):
        slope += n * q[i] / (1 + n * q[i])
    return slope


@inner_kernel
def mean_without(q: float, nodes: int, work: Floats) -> float:
    """Return the last marginalised source's mean count with one event, of ratio `q`, left out."""
    total = moment = 0.0
    for k in range(nodes):
        weight = work[1, k] / (1 + work[0, k] * q)
        total += weight
        moment += weight * work[0, k]
    return moment / total


@kernel
def new_workspace() -> Floats:
    """Return the scratch array that `marginalise` needs."""
    return np.empty((3, MAX_NODES))

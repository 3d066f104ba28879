"""The Poisson mixture likelihood (Eq. 2.3) and the classical fixed-weight fit (Eq. 4.1).

Relative to background alone,

    ln L = sum_i ln(b_i + sum_j n_j r_ij) + sum_c D_c (1 - b_c) - sum_j a_j n_j,

where ``a_j`` is the exposure, ``D_c`` the count of class c, and ``b`` the share of that
count which is background rather than signal. For a known background, ``b = 1``. Each group of
k events with the ratio q in a source's crowd adds ``k ln(1 + n_j q)``.
"""

from typing import NamedTuple

import numpy as np

from nubayes.arrays import Floats
from nubayes.compiled import inline_kernel, kernel
from nubayes.stacking.engine.simd import log, unsigned
from nubayes.stacking.engine.table import Groups, RatioTable, Subtraction

KNEE, FLOOR = 0.85, 0.05  # Past a signal share of KNEE, b bends smoothly towards FLOOR.
_MAX_STEPS, _MAX_EVENTS = 100, 1e9
_GAIN_TOLERANCE, _STEP_TOLERANCE = 1e-5, 0.01  # In ln L, and as a share of n_s.


class Fit(NamedTuple):
    """The best total count ``n_s >= 0`` and ``TS = 2 ln L(n_s)``."""

    n_s: float
    ts: float


@inline_kernel
def background_share(signal_share: float) -> tuple[float, float]:
    """Return ``b = 1 - signal_share``, kept positive, and minus its derivative."""
    span = 1 - KNEE - FLOOR
    bend = span / (span + max(signal_share - KNEE, 0.0))
    return (1 - signal_share if signal_share < KNEE else FLOOR + span * bend), bend * bend


@kernel
def zone_totals(subtraction: Subtraction, counts: Floats) -> Floats:
    """Return the sum of the sources' `counts` in each zone."""
    totals = np.zeros(subtraction.n_zones)
    for j in range(len(counts)):
        totals[subtraction.source_zone[j]] += counts[j]
    return totals


@kernel
def add_signal(table: RatioTable, counts: Floats) -> Floats:
    """Return each event's signal term ``sum_j n_j r_ij``."""
    signal = np.zeros(len(table.subtraction.event_class))
    for j in range(len(counts)):
        events = table.event[table.start[j] : table.start[j + 1]]
        ratios = table.ratio[table.start[j] : table.start[j + 1]]
        count = counts[j]
        for p in range(len(events)):
            signal[unsigned(events[p])] += count * ratios[p]
    return signal


@kernel
def event_terms(
    subtraction: Subtraction, totals: Floats, signal: Floats, factor: Floats
) -> tuple[float, Floats]:
    """Return ln L without its last term, and its derivatives by the zones' `totals`.

    Each event's ``b_i + signal_i`` is written to `factor`.
    """
    n_classes = len(subtraction.share)
    b, steepness = np.empty(n_classes), np.empty(n_classes)
    for c in range(n_classes):
        b[c] = totals[unsigned(subtraction.class_zone[c])] * subtraction.share[c]
    for c in range(n_classes):
        b[c], steepness[c] = background_share(b[c])
    # Events that are in no pair count too: each has the factor b of its class.
    unpaired, slope = np.empty(n_classes), np.empty(n_classes)
    for c in range(n_classes):
        unpaired[c], slope[c] = subtraction.observed[c], subtraction.expected[c]
    for i in range(len(signal)):
        c = unsigned(subtraction.event_class[i])
        factor[i] = b[c] + signal[i]
        if c > 0:
            unpaired[c] -= 1
            slope[c] -= 1 / factor[i]
    class_terms = np.empty(n_classes)
    for c in range(n_classes):
        slope[c] = (slope[c] - unpaired[c] / b[c]) * steepness[c] * subtraction.share[c]
        class_terms[c] = unpaired[c] * log(b[c]) + subtraction.expected[c] * (1 - b[c])
    value, slopes = 0.0, np.zeros(subtraction.n_zones)
    for c in range(n_classes):
        value += class_terms[c]
        slopes[unsigned(subtraction.class_zone[c])] += slope[c]
    return sum_logs(factor) + value, slopes


@inline_kernel
def dot(a: Floats, b: Floats) -> float:
    """Return ``sum(a * b)``."""
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@kernel(_nrt=False)
def sum_logs(values: Floats) -> float:
    """Return ``sum(ln(values))`` for values between 1e-35 and 1e35, with one logarithm in eight."""
    total, whole = 0.0, len(values) // 8 * 8
    for i in range(0, whole, 8):
        v = values[i : i + 8]
        total += log(((v[0] * v[1]) * (v[2] * v[3])) * ((v[4] * v[5]) * (v[6] * v[7])))
    for i in range(whole, len(values)):
        total += log(values[i])
    return total


@inline_kernel
def crowd_of(table: RatioTable, j: int) -> Groups:
    """Return one source's crowd."""
    size, ratio = table.crowd
    if not len(size):
        return (0.0, 0.0), (0.0, 0.0)
    return (size[j, 0], ratio[j, 0]), (size[j, 1], ratio[j, 1])


@inline_kernel
def crowd_terms(crowd: Groups, count: float) -> tuple[float, float, float]:
    """Return a source's crowd's part of ln L, its derivative by the count, and minus the second."""
    value = slope = curvature = 0.0
    for size, ratio in crowd:
        weight = ratio / (1 + count * ratio)
        value += size * log(1 + count * ratio)
        slope, curvature = slope + size * weight, curvature + size * weight * weight
    return value, slope, curvature


@kernel(_nrt=False)
def source_terms(table: RatioTable, counts: Floats) -> float:
    """Return the terms of ln L that `event_terms` leaves out: the crowds and the exposure."""
    value = 0.0
    for j in range(len(table.crowd.size)):
        value += crowd_terms(crowd_of(table, j), counts[j])[0]
    return value - dot(table.exposure, counts)


@kernel
def log_likelihood(table: RatioTable, counts: Floats) -> float:
    """Return ln L for the sources' expected `counts`."""
    signal = add_signal(table, counts)
    value, _ = event_terms(
        table.subtraction, zone_totals(table.subtraction, counts), signal, signal
    )
    return value + source_terms(table, counts)


@kernel
def fit_total(table: RatioTable, shares: Floats) -> Fit:
    """Maximise the likelihood of counts ``n_s * shares`` over ``n_s >= 0``.

    The secant method finds where its slope vanishes, and bisection keeps it within a bracket.
    A deficit gives exactly ``n_s = 0`` and ``TS = 0``.
    """
    signal, totals = add_signal(table, shares), zone_totals(table.subtraction, shares)
    exposure = dot(table.exposure, shares)
    factor, scaled_totals = np.empty(len(signal)), np.empty(len(totals))
    low, high = 0.0, _MAX_EVENTS
    n = value = last_n = last_miss = 0.0
    for step in range(_MAX_STEPS):
        for zone in range(len(totals)):
            scaled_totals[zone] = n * totals[zone]
        for i in range(len(signal)):
            factor[i] = n * signal[i]
        value, slopes = event_terms(table.subtraction, scaled_totals, factor, factor)
        gain, curvature = dot(slopes, totals), 0.0
        for i in range(len(signal)):
            weight = signal[i] / factor[i]
            gain += weight
            curvature += weight * weight
        for j in range(len(table.crowd.size)):
            own, slope, bend = crowd_terms(crowd_of(table, j), n * shares[j])
            value, gain = value + own, gain + shares[j] * slope
            curvature += shares[j] ** 2 * bend
        value -= n * exposure
        if step == 0 and gain <= exposure:
            return Fit(0.0, 0.0)
        low, high = (n, high) if gain > exposure else (low, n)
        # The maximum has gain = exposure, and 1 / gain is nearly linear in n.
        miss = 1 / max(gain, 1e-6 * exposure) - 1 / exposure
        slope = curvature / gain**2 if step == 0 else (miss - last_miss) / (n - last_n)
        proposal = n - miss / slope
        if not low < proposal < high:
            proposal = min(0.5 * (low + high), 4 * low + 1)
        rise = (proposal - n) * (gain - exposure)  # Twice what ln L has left to gain.
        if abs(rise) < _GAIN_TOLERANCE and abs(proposal - n) < _STEP_TOLERANCE * n:
            return Fit(proposal, max(2 * value + rise, 0.0))
        if high - low < 1e-9 * high:
            break
        last_n, last_miss, n = n, miss, proposal
    return Fit(n, max(2 * value, 0.0))

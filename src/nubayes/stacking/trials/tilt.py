"""Scrambles that lean towards the sources, with a likelihood ratio that is known exactly.

Event i draws its right ascension from the density ``(1 + sum_j n_j r_ij) / (1 + u_i)``, where
``u_i`` is the mean of the sum over right ascension. Here r is the analysis's own ratio, redrawn on
a flat, square grid inside the event's radius, so that u is a finite sum. Events close to a pole,
where the sky is not flat, stay uniform.

Of a deep catalogue only the brightest sources are taken one by one. The others make a `Glow`,
which counts as one last source.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nubayes.arrays import Floats, Indices, Singles
from nubayes.compiled import kernel
from nubayes.stacking.engine.simd import unsigned
from nubayes.stacking.model.events import ClassifiedEvents
from nubayes.stacking.model.field import Field, Folded
from nubayes.stacking.model.pairing import Pairs
from nubayes.stacking.model.poles import in_caps
from nubayes.stacking.trials.glow import Glow, column_at

# These two limits keep every square of the flat grid within the event's true radius.
_MAX_BEND = 0.25  # The largest radius / cos(dec).
_EDGE = 0.94  # The share of the radius that the grid fills.


class Tilt(NamedTuple):
    """What the draws at one index need."""

    folded: Folded
    glow: Glow
    ra: Floats  # (sources,) radians
    dec: Floats
    first: Indices  # (events,) the range of sources within reach in declination
    last: Indices
    height: Floats  # (events,) the ratio's scale times one square's share of the parallel
    square_ring: Indices  # (steps in declination, steps along the parallel); -1 outside the radius
    strips: Singles  # (regions, sets x classes of point spread, steps) profile summed along it

    @classmethod
    def at(cls, field: Field, gamma: float, sources: NDArray[np.intp], glow: Glow) -> "Tilt":
        """Prepare the draws for a field's events, towards some of its sources and a map."""
        events, folded = field.events, field.folded(gamma).take(sources)
        rings, ra, dec = field.detector.binning.rings, field.ra[sources], field.dec[sources]
        reach = events.radius * (events.radius < _MAX_BEND * events.cos_dec)
        reach[in_caps(events)] = 0
        first = np.searchsorted(dec, events.dec - reach, side="right")
        last = np.maximum(np.searchsorted(dec, events.dec + reach, side="left"), first)
        height = events.scale / field.detector.background.expected[events.cell] * reach
        height /= rings * np.pi * np.maximum(events.cos_dec, 1e-9)
        steps = np.arange(rings)
        inside = np.hypot(steps[:, None] + 1, steps + 1) <= _EDGE * rings
        ring = np.where(inside, np.hypot(steps[:, None] + 0.5, steps + 0.5), -1).astype(np.int32)
        squares = (ring[:, :, None] == steps).sum(axis=1)
        strips = folded.profile.reshape(len(folded.profile), -1, rings) @ squares.T
        ranges = first.astype(np.int32), last.astype(np.int32)
        return cls(folded, glow, ra, dec, *ranges, height, ring, strips.astype(np.float32))


@kernel(inline="always")
def _step(offset: float, radius: float, rings: int) -> int:
    return min(int(abs(offset) * rings / radius), rings - 1)


@kernel(inline="always")
def _mean_ratio(tilt: Tilt, events: ClassifiedEvents, i: int, j: int) -> float:
    """Return the mean over right ascension of r, for a source within the event's reach."""
    folded, rings = tilt.folded, len(tilt.square_ring)
    step = unsigned(_step(events.dec[i] - tilt.dec[j], events.radius[i], rings))
    strip = tilt.strips[unsigned(folded.region[j]), unsigned(events.profile[i]), step]
    density = folded.probability[unsigned(folded.segment[j]), events.kind[i]] * strip
    return float(tilt.height[i] * density * folded.factor[j, events.response[i]])


@kernel
def mean_signal(tilt: Tilt, events: ClassifiedEvents, counts: Floats) -> Floats:
    """Return each event's u."""
    signal = np.zeros(len(events.ra))
    for i in range(len(signal)):
        signal[i] = counts[-1] * tilt.glow.mean[i]
        for j in range(tilt.first[i], tilt.last[i]):
            signal[i] += counts[j] * _mean_ratio(tilt, events, i, j)
    return signal


@kernel
def mean_ratios(tilt: Tilt, events: ClassifiedEvents, j: int) -> tuple[np.ndarray, Floats]:
    """Return the events that reach source j, and their mean ratios."""
    band = np.searchsorted(events.dec, np.array([-_MAX_BEND, _MAX_BEND]) + tilt.dec[j])
    first, last = tilt.first[band[0] : band[1]], tilt.last[band[0] : band[1]]
    reached = band[0] + np.flatnonzero((first <= j) & (j < last))
    return reached, np.array([_mean_ratio(tilt, events, i, j) for i in reached])


@kernel
def draw_tilted(
    tilt: Tilt, events: ClassifiedEvents, counts: Floats, rng: np.random.Generator
) -> tuple[Floats, float]:
    """Return right ascensions for the sources' `counts`, and ``sum_i ln(1 + u_i)``."""
    ra, means, log_norm = np.empty(len(events.ra)), np.empty(len(tilt.ra)), 0.0
    for i in range(len(ra)):
        first, size = tilt.first[i], tilt.last[i] - tilt.first[i]
        total = glow = counts[-1] * tilt.glow.mean[i]
        for k in range(size):
            means[k] = _mean_ratio(tilt, events, i, unsigned(first + k))
            total += counts[unsigned(first + k)] * means[k]
        # For the many faint events, three terms of the series spare the logarithm.
        log_norm += math.log1p(total) if total > 1e-4 else total * (1 - total * (0.5 - total / 3))
        pick = rng.random() * (1 + total) - 1
        if pick < 0:  # The uniform part, within which `pick` is itself uniform.
            ra[i] = -2 * np.pi * pick * (1 - 1e-15)
            continue
        if pick < glow:
            column = column_at(tilt.glow, events.dec[i], pick / glow)
            ra[i] = (column + rng.random()) * (2 * np.pi / tilt.glow.pattern.shape[1])
            continue
        j, pick = first, pick - glow
        while j < first + size - 1 and pick >= counts[j] * means[j - first]:
            pick -= counts[j] * means[j - first]
            j += 1
        ra[i] = _draw_near_source(tilt, events, i, j, rng)
    return ra, log_norm


@kernel
def _draw_near_source(
    tilt: Tilt, events: ClassifiedEvents, i: int, j: int, rng: np.random.Generator
) -> float:
    """Return event i's right ascension, from source j's profile along the event's parallel."""
    region, rings = tilt.folded.region[j], len(tilt.square_ring)
    row = _step(events.dec[i] - tilt.dec[j], events.radius[i], rings)
    profile, ring = tilt.folded.profile[region, events.profile[i] * rings :], tilt.square_ring[row]
    pick, step = rng.random() * tilt.strips[region, events.profile[i], row], 0
    while ring[step + 1] >= 0 and pick >= profile[ring[step]]:
        pick -= profile[ring[step]]
        step += 1
    offset = (step + rng.random()) * events.radius[i] / (rings * events.cos_dec[i])
    return float((tilt.ra[j] + (offset if rng.random() < 0.5 else -offset)) % (2 * np.pi))


@kernel
def on_grid(tilt: Tilt, events: ClassifiedEvents, pairs: Pairs, expected: Floats) -> Pairs:
    """Return the pairs with the rings and scales of the flat grid."""
    rings = len(tilt.square_ring)
    places, scales = pairs.ring.copy(), np.zeros(len(pairs.scale), np.float32)
    for j in range(len(tilt.ra)):
        for p in range(pairs.start[j], pairs.start[j + 1]):
            i = pairs.paired[pairs.event[p]]
            turn = abs(events.ra[i] - tilt.ra[j])
            along = min(turn, 2 * np.pi - turn) * events.cos_dec[i]
            row = _step(events.dec[i] - tilt.dec[j], events.radius[i], rings)
            ring = tilt.square_ring[row, _step(along, events.radius[i], rings)]
            if ring >= 0 and tilt.height[i] > 0:
                places[p] = events.profile[i] * rings + ring
                scales[p] = events.scale[i] / expected[events.cell[i]]
    return Pairs(pairs.start, pairs.paired, pairs.event, pairs.response, pairs.kind, places, scales)

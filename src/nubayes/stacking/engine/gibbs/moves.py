"""The compiled steps of the Gibbs sampler. Each leaves the posterior unchanged."""

import math

import numpy as np
from numpy.typing import NDArray

from nubayes.arrays import Floats, Indices, Singles
from nubayes.compiled import inner_kernel, kernel
from nubayes.stacking.engine.likelihood import background_share, crowd_of, crowd_terms, zone_totals
from nubayes.stacking.engine.quadrature import ZERO_WIDTH
from nubayes.stacking.engine.simd import exp, log, unsigned
from nubayes.stacking.engine.table import RatioTable, Subtraction

_RIVAL_SHARE = 0.3  # A rival's ratio for a source's best event is at least this share of its own.
_LEAST_SWAPPED = 0.5  # In ln n. Fainter pairs of sources mix well enough without swaps.


def draw_origins(
    table: RatioTable,
    counts: Floats,
    signal: Floats,
    factor: Floats,
    membership: Singles,
    rng: np.random.Generator,
) -> tuple[Floats, Floats, Floats]:
    """Draw each event's origin: source j with probability ``n_j r_ij / factor_i``, else background.

    These probabilities are added to `membership`.

    Returns
    -------
    owned, information
        For each source, its number of events and the sum of their squared probabilities.
    background
        The number of background events in each class.
    """
    draw, inverse = rng.random(len(signal)) * factor, 1 / factor
    owned, information = np.zeros(len(counts)), np.zeros(len(counts))
    background = table.subtraction.observed.copy()
    _assign(table, counts, draw, inverse, membership, owned, information, background)
    background[0] = 0
    return owned, information, background


@kernel(_nrt=False)
def _assign(
    table: RatioTable,
    counts: Floats,
    draw: Floats,
    inverse: Floats,
    membership: Singles,
    owned: Floats,
    information: Floats,
    background: Floats,
) -> None:
    """Give each event to the source whose term uses up its `draw`, and fill the last four."""
    for j in range(len(counts)):
        squares = 0.0
        for p in range(np.uint64(table.start[j]), np.uint64(table.start[j + 1])):
            i, term = unsigned(table.event[p]), counts[j] * table.ratio[p]
            probability = term * inverse[i]
            membership[p] += probability
            squares += probability * probability
            draw[i] -= term
            if draw[i] < 0:
                draw[i] = np.inf  # The event has found its origin.
                owned[j] += 1
                background[table.subtraction.event_class[i]] -= 1
        information[j] = squares


@kernel(inline="always")
def draw_log_count(
    owned: float, exposure: float, centre: float, width: float, rng: np.random.Generator
) -> float:
    """Draw x from ``exp(owned x - exposure e^x) Normal(x | centre, width)``, by rejection.

    The tangent to ``e^x`` at the mode gives a Gaussian envelope.
    """
    variance = width * width
    mode = min(centre + variance * owned, max(centre, log((owned + 1e-9) / exposure)))
    rate = exposure * exp(mode)
    for _ in range(200):  # Newton's method, from above.
        step = (centre + variance * (owned - rate) - mode) / (1 + variance * rate)
        if abs(step) * (1 + variance * rate) ** 2 < 0.1 * width:
            break
        mode += step
        rate = exposure * exp(mode)
    while True:
        x = centre + variance * (owned - rate) + width * rng.standard_normal()
        if rate * (exp(x - mode) - 1 - (x - mode)) < rng.standard_exponential():
            return x


@kernel
def _zone_terms(
    subtraction: Subtraction, background: Floats, totals: Floats
) -> tuple[Floats, Floats]:
    """Return the subtraction's log-likelihood in each zone given the origins, and its slope."""
    values, slopes = np.zeros(len(totals)), np.zeros(len(totals))
    for c in range(len(background)):
        zone, share = subtraction.class_zone[c], subtraction.share[c]
        expected = subtraction.expected[c]
        b, steepness = background_share(totals[zone] * share)
        values[zone] += background[c] * log(b) + expected * (1 - b)
        slopes[zone] += steepness * share * (expected - background[c] / b)
    return values, slopes


@kernel
def draw_counts(
    table: RatioTable,
    owned: Floats,
    background: Floats,
    centre: Floats,
    width: Floats,
    log_count: Floats,
    rng: np.random.Generator,
) -> None:
    """Redraw each ``log_count`` given the origins.

    The proposals treat the subtraction as linear in the counts. A Metropolis step corrects for
    that, and accepts or refuses all sources of a zone together.
    """
    subtraction, zones = table.subtraction, table.subtraction.source_zone
    counts, proposal = np.empty(len(owned)), np.empty(len(owned))
    for j in range(len(owned)):
        counts[j] = owned[j] / table.exposure[j] if width[j] >= ZERO_WIDTH else exp(centre[j])
    _, slopes = _zone_terms(subtraction, background, zone_totals(subtraction, counts))
    for j in range(len(owned)):
        if width[j] >= ZERO_WIDTH:  # It keeps a tenth of its exposure.
            slopes[zones[j]] = min(slopes[zones[j]], 0.9 * table.exposure[j])
    old, new = np.zeros(len(slopes)), np.zeros(len(slopes))
    for j in range(len(owned)):
        proposal[j] = log_count[j]
        if width[j] >= ZERO_WIDTH:
            exposure = table.exposure[j] - slopes[zones[j]]
            proposal[j] = draw_log_count(owned[j], exposure, centre[j], width[j], rng)
        old[zones[j]] += math.exp(log_count[j])
        new[zones[j]] += math.exp(proposal[j])
    old_value, _ = _zone_terms(subtraction, background, old)
    new_value, _ = _zone_terms(subtraction, background, new)
    margin = np.empty(len(slopes))
    for z in range(len(slopes)):
        gain = new_value[z] - old_value[z] - slopes[z] * (new[z] - old[z])
        margin[z] = gain + rng.standard_exponential()
    for j in range(len(owned)):
        if margin[zones[j]] > 0:
            log_count[j] = proposal[j]


def find_rivals(table: RatioTable) -> NDArray[np.intp]:
    """Return pairs of sources of one zone that compete for the first one's best event."""
    leaders, strength = np.full((table.n_events, 2), -1, np.int32), np.zeros((table.n_events, 2))
    best = np.full(table.n_sources, -1)
    _find_leaders(table, leaders, strength, best)
    source = np.flatnonzero(best >= 0)
    event, ratio = table.event[best[source]], table.ratio[best[source]].astype(float)
    other = event, (leaders[event, 0] == source).astype(int)
    rival, zones = leaders[other], table.subtraction.source_zone
    competes = (strength[other] > _RIVAL_SHARE * ratio) & (zones[rival] == zones[source])
    return np.column_stack([source[competes], rival[competes]])


@kernel(_nrt=False)
def _find_leaders(
    table: RatioTable, leaders: Indices, strength: Floats, best: NDArray[np.int64]
) -> None:
    """Fill in each event's two sources with the largest ratios, and each source's best pair."""
    for j in range(len(best)):
        for p in range(table.start[j], table.start[j + 1]):
            i, ratio = table.event[p], table.ratio[p]
            best[j] = p if best[j] < 0 or ratio > table.ratio[best[j]] else best[j]
            if ratio > strength[i, 0]:
                leaders[i, 1], strength[i, 1] = leaders[i, 0], strength[i, 0]
                leaders[i, 0], strength[i, 0] = j, ratio
            elif ratio > strength[i, 1]:
                leaders[i, 1], strength[i, 1] = j, ratio


@kernel(_nrt=False)
def shift_source(table: RatioTable, j: int, change: float, terms: Floats) -> None:
    """Add ``change * r_ij`` to each event's term."""
    for p in range(table.start[j], table.start[j + 1]):
        terms[table.event[p]] += change * table.ratio[p]


@inner_kernel
def _shift_gain(table: RatioTable, j: int, old: float, new: float, factor: Floats) -> float:
    change, crowd = new - old, crowd_of(table, j)
    gain = crowd_terms(crowd, new)[0] - crowd_terms(crowd, old)[0] - change * table.exposure[j]
    for p in range(table.start[j], table.start[j + 1]):
        gain += log(max(1 + change * table.ratio[p] / factor[table.event[p]], 1e-300))
    shift_source(table, j, change, factor)
    return float(gain)


@kernel
def swap_rivals(
    table: RatioTable,
    rivals: NDArray[np.intp],
    centre: Floats,
    width: Floats,
    log_count: Floats,
    factor: Floats,
    rng: np.random.Generator,
) -> int:
    """Propose that rivals exchange their counts, with the origins summed over. Count the swaps."""
    swaps = 0
    for row in range(len(rivals)):
        j, k = rivals[row, 0], rivals[row, 1]
        if log_count[j] > log_count[k]:
            j, k = k, j
        x, y = log_count[j], log_count[k]
        if y < _LEAST_SWAPPED or min(width[j], width[k]) < ZERO_WIDTH:
            continue
        # Equal rivals would accept every swap, and each is listed by the other, so the second
        # swap would always undo the first. Skipping half of them at random avoids that.
        if rng.random() < 0.5:
            continue
        low, high = math.exp(x), math.exp(y)
        gain = _shift_gain(table, j, low, high, factor) + _shift_gain(table, k, high, low, factor)
        middle = 0.5 * (x + y)
        gain += (y - x) * (
            (middle - centre[k]) / width[k] ** 2 - (middle - centre[j]) / width[j] ** 2
        )
        if gain > -rng.standard_exponential():
            log_count[j], log_count[k] = y, x
            swaps += 1
        else:
            shift_source(table, k, high - low, factor)
            shift_source(table, j, low - high, factor)
    return swaps

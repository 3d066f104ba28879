"""The marginal likelihood of overlapping sources, by belief propagation.

Sources and events form a factor graph, with an edge for each pair. An event's factor is linear in
each count, so a source's message to it is one number: ``m_ji``, the source's posterior mean count
with event i left out. Source j then sees ``q_ij = r_ij / (b_i + sum_{k != j} r_ik m_ki)``, and is
integrated as if alone, with q for r. The marginal likelihood is the Bethe approximation

    ln Z = sum_j ln Z_j + sum_i ln(b_i + sum_j r_ij m_ji) - sum_ij ln(1 + q_ij m_ji).

It is exact for a graph without loops and for zero scatter. It is stationary in the messages
(Yedidia, Freeman and Weiss 2005, IEEE Trans. Inf. Theory 51, 2282), so its error is of second order
in theirs. The subtracted signal follows the zones' posterior mean totals.
"""

import math
from typing import NamedTuple

import numpy as np

from nubayes.arrays import Floats, Indices, Singles
from nubayes.compiled import inner_kernel, kernel
from nubayes.stacking.engine.likelihood import crowd_of, dot, event_terms, sum_logs, zone_totals
from nubayes.stacking.engine.quadrature import ZERO_WIDTH, marginalise, mean_without, new_workspace
from nubayes.stacking.engine.simd import exp, unsigned
from nubayes.stacking.engine.table import RatioTable

_MAX_SWEEPS = 60
_BRIGHT = 2.0  # Sources with a larger ln Z on their own choose their events first.
_FEW_EVENTS = 2.5  # A source with fewer strong pairs cannot be that bright.
_WEAK_EVENT = 0.15  # Below this relative effect on a source's mean, a message is a closed form.
_LEAST_FACTOR = 1e-3  # Keeps rounding from turning an event's remaining factor negative.
_LEAST_EXPOSURE = 0.02  # The share of a source's exposure that the subtraction must leave.


class Messages(NamedTuple):
    """The state of the message passing, kept from one normalisation to the next."""

    claim: Singles  # (pairs,) r_ij m_ji
    mean: Floats  # (sources,) posterior mean counts
    elasticity: Floats  # (sources,) d ln(mean) / d ln(normalisation)
    order: Indices  # (sources,) in which a sweep updates them
    log_scale: Floats  # (1,) the normalisation of this state
    seen: Floats  # scratch: one source's q_ij
    work: Floats  # scratch of the quadrature


@kernel
def start_messages(table: RatioTable, centre: Floats, width: Floats, log_scale: float) -> Messages:
    """Return first messages for counts with ``ln n_j ~ Normal(centre_j + log_scale, width_j)``.

    The iteration gives a shared bright signal to whichever source sees it first. So the sources
    that explain most on their own go first. Each starts from its prior mean if that is small, and
    otherwise from about one event above its prior median.
    """
    n_sources = len(centre)
    longest = 0
    for j in range(n_sources):
        longest = max(longest, table.start[j + 1] - table.start[j])
    claim, mean = np.empty(len(table.ratio), np.float32), np.empty(n_sources)
    seen, work, priority = np.empty(longest), new_workspace(), np.zeros(n_sources)
    elasticity, order, scale = np.empty(n_sources), np.empty(n_sources, np.int32), np.empty(1)
    for j in range(n_sources):
        first, size = table.start[j], table.start[j + 1] - table.start[j]
        median = exp(centre[j] + log_scale)
        prior_mean = median * exp(0.5 * width[j] ** 2)
        mean[j] = median + (prior_mean - median) / (1 + prior_mean)
        elasticity[j], strong_events = 1.0, 0.0
        for p in range(size):
            seen[p] = table.ratio[first + p]
            claim[first + p] = mean[j] * seen[p]
            strong_events += min(seen[p], 1.0)
        if strong_events > _FEW_EVENTS:
            alone = marginalise(
                seen[:size],
                crowd_of(table, j),
                table.exposure[j],
                centre[j] + log_scale,
                width[j],
                work,
            )
            priority[j] = alone.log_z if alone.log_z > _BRIGHT else 0.0
    _rank(priority, order)
    scale[0] = log_scale
    return Messages(claim, mean, elasticity, order, scale, seen, work)


@inner_kernel
def _rank(priority: Floats, order: Indices) -> None:
    """Fill `order` with the sources by falling priority. Few have any, so insertion serves."""
    size = 0
    for j in range(len(priority)):
        if priority[j] > 0:
            place = size
            while place > 0 and priority[order[place - 1]] < priority[j]:
                order[place] = order[place - 1]
                place -= 1
            order[place] = j
            size += 1
    for j in range(len(priority)):
        if priority[j] == 0:
            order[size] = j
            size += 1


@inner_kernel
def _rescale(table: RatioTable, state: Messages, log_scale: float, signal: Floats) -> None:
    """Carry the messages over to another normalisation, and add them to the events' `signal`."""
    for j in range(len(state.mean)):
        growth = exp(min(max(state.elasticity[j], 0.0), 1.0) * (log_scale - state.log_scale[0]))
        state.mean[j] *= growth
        events = table.event[table.start[j] : table.start[j + 1]]
        claims = state.claim[table.start[j] : table.start[j + 1]]
        for p in range(len(events)):
            claims[p] *= growth
            signal[unsigned(events[p])] += claims[p]
    state.log_scale[0] = log_scale


@kernel
def propagate(
    table: RatioTable,
    centre: Floats,
    width: Floats,
    log_scale: float,
    state: Messages,
    tolerance: float,
    negligible: float = -np.inf,
) -> tuple[float, float, bool]:
    """Sweep until ln Z is good to `tolerance`.

    Return it, its derivative by `log_scale`, and whether the messages settled within the cap.

    The sweeps stop early once ln Z is certain to lie below `negligible`.
    """
    subtraction = table.subtraction
    signal = np.zeros(len(subtraction.event_class))
    _rescale(table, state, log_scale, signal)
    factor, before = np.empty(len(signal)), np.empty(len(signal))
    totals = zone_totals(subtraction, state.mean)
    _, zone_slopes = event_terms(subtraction, totals, signal, factor)
    log_z = slope = 0.0
    halvings, last_miss = np.zeros(len(totals)), np.zeros(len(totals))
    for _ in range(_MAX_SWEEPS):
        for i in range(len(signal)):
            before[i] = factor[i]
        log_z, slope, own_change = _sweep(
            table, centre, width, log_scale, state, zone_slopes, signal, factor
        )
        change = 0.0
        for i in range(len(signal)):
            step = factor[i] - before[i]
            signal[i] = max(signal[i] + step, 0.0)
            change += (step / max(factor[i], before[i])) ** 2
        new_totals = zone_totals(subtraction, state.mean)
        value, new_slopes = event_terms(subtraction, new_totals, signal, factor)
        log_z += value - dot(zone_slopes, new_totals)
        # The second-order error: products of the changes of two sources that share an event or a
        # zone.
        error = abs(change - own_change)
        for z in range(len(totals)):
            miss = new_slopes[z] - zone_slopes[z]
            error += abs(miss * (new_totals[z] - totals[z]))
            # A zone whose slope swings to and fro takes smaller steps.
            halvings[z] += miss * last_miss[z] < -0.25 * last_miss[z] ** 2
            zone_slopes[z] += 0.5 ** halvings[z] * miss
            totals[z], last_miss[z] = new_totals[z], miss
        if 0.5 * error < tolerance or log_z + 10 * error < negligible:
            return log_z, slope, True
    return log_z, slope, False


@inner_kernel
def _sweep(
    table: RatioTable,
    centre: Floats,
    width: Floats,
    log_scale: float,
    state: Messages,
    zone_slopes: Floats,
    signal: Floats,
    factor: Floats,
) -> tuple[float, float, float]:
    """Update every source in turn, and `factor` with them.

    Return the sources' part of ln Z, its derivative by `log_scale`, and the sum of the squared
    relative changes that single sources made to the events' factors.
    """
    log_z = slope = own_change = 0.0
    for j in state.order:
        first, last = table.start[j], table.start[j + 1]
        events, ratios = table.event[first:last], table.ratio[first:last]
        claims, q = state.claim[first:last], state.seen[: last - first]
        for p in range(len(q)):
            q[p] = ratios[p] / max(factor[unsigned(events[p])] - claims[p], _LEAST_FACTOR)
        zone_slope = zone_slopes[table.subtraction.source_zone[j]]
        exposure = table.exposure[j] - zone_slope
        if width[j] >= ZERO_WIDTH:
            exposure = max(exposure, _LEAST_EXPOSURE * table.exposure[j])
        source = marginalise(
            q, crowd_of(table, j), exposure, centre[j] + log_scale, width[j], state.work
        )
        mean, spread = source.mean, source.variance / source.mean
        for p in range(len(q)):
            i = unsigned(events[p])
            base, shift = 1 + q[p] * mean, q[p] * spread
            if shift > _WEAK_EVENT * base and abs(signal[i] - claims[p]) > 1e-6 * claims[p]:
                message = mean_without(q[p], source.nodes, state.work)
            else:  # A weak event barely moves the mean, and an unshared one needs no message.
                message = mean * base / (base + shift)
            claim = np.float32(ratios[p] * message)
            step, old = np.float64(claim) - np.float64(claims[p]), factor[i]
            claims[p], factor[i] = claim, old + step
            own_change += (step / max(old, old + step)) ** 2
            q[p] = 1 + q[p] * message
        log_z += source.log_z + (exposure + zone_slope - table.exposure[j]) * mean - sum_logs(q)
        slope += source.slope
        state.mean[j], state.elasticity[j] = mean, source.elasticity
    return log_z, slope, own_change


@kernel
def log_marginal(
    table: RatioTable, centre: Floats, width: Floats, tolerance: float
) -> tuple[float, bool]:
    """Return ln Z for ``ln n_j ~ Normal(centre_j, width_j)``, and whether it converged."""
    state = start_messages(table, centre, width, 0.0)
    log_z, _, converged = propagate(table, centre, width, 0.0, state, tolerance, -math.inf)
    return log_z, converged

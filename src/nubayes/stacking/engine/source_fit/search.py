"""The search for the global maximum of the source-normalisation objective.

A source with a few strong events has two maxima: faint near its prior, or bright enough to explain
them. So the objective has several maxima in the normalisation too. The search scans the
normalisation with every source in its better state, climbs by Newton's method from the promising
nodes, and lets sources change state until none gains.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from nubayes.stacking.engine.source_fit.batch import Batch
from nubayes.stacking.engine.source_fit.newton import (
    FLATTEST,
    TOLERANCE,
    climb,
    offset_step,
    slopes,
)
from nubayes.stacking.engine.source_fit.runs import largest, pick
from nubayes.stacking.engine.source_fit.states import WORTH_MOVING, ceilings, change_states

_NODES, _FEWEST_EVENTS = 10, 0.3  # The scan starts at this many signal events.
_CONTENDER = 1.5  # Nodes this close to the best one may lie under a higher maximum.
_MAX_ROUNDS = 20


def maximise(batch: Batch) -> Tensor:
    """Return each table's largest ``ln L - sum_j z_j^2 / 2``, which is at least zero."""
    size = len(batch)
    brightest, log_ceiling = ceilings(batch)
    tables = torch.arange(size, device=log_ceiling.device).repeat_interleave(_NODES)
    log_scale = _scan_nodes(batch, brightest).flatten()
    batch, sources = batch.take(tables)
    log_ceiling = pick(log_ceiling, sources)
    known_background = replace(batch, classes=None)  # Cheaper, and good enough for a start.
    z = _first_offsets(known_background, log_scale, pick(brightest, sources))
    z, _ = change_states(batch, log_scale, z, log_ceiling, ("bright",))
    profile = batch.objective(batch.terms(log_scale, z), z).view(size, _NODES)

    keep = _promising(profile).flatten()
    best, value = profile.new_zeros(size), torch.full_like(log_scale, -math.inf)
    for _ in range(_MAX_ROUNDS):
        chosen = keep.nonzero()[:, 0]
        if not len(chosen):
            break
        batch, sources = batch.take(chosen)
        tables, log_ceiling, before = tables[chosen], pick(log_ceiling, sources), value[chosen]
        log_scale, z, value = climb(batch, log_scale[chosen], pick(z, sources))
        best = best.maximum(largest(value, tables, size))
        _, bend = slopes(batch, batch.terms(log_scale, z))
        curvature = batch.by_table(bend / (1 + batch.width**2 * bend).clamp_(min=FLATTEST))
        variance = 1 / curvature.clamp(min=FLATTEST)
        z, changed = change_states(batch, log_scale, z, log_ceiling, scale_variance=variance)
        keep = changed & (value > before + TOLERANCE)
        # Neighbouring nodes of one table often climb to the same maximum. One of them goes on.
        keep[1:] &= (tables.diff() != 0) | (value.diff().abs() > WORTH_MOVING)
    return best


def likelihood_at_maximum(batch: Batch) -> Tensor:
    """Return ln L where ``ln L - sum_j z_j^2 / 2`` is largest, at a normalisation of 1."""
    log_scale = batch.centre.new_zeros(len(batch))
    brightest, log_ceiling = ceilings(batch)
    z = _first_offsets(batch, log_scale, brightest)
    for _ in range(_MAX_ROUNDS):
        _, z, value = climb(batch, log_scale, z, rescale=False)
        log_likelihood = value + 0.5 * batch.by_table(z * z)
        z, changed = change_states(batch, log_scale, z, log_ceiling)
        if not changed.any():
            break
    return log_likelihood


def _promising(profile: Tensor) -> Tensor:
    """Return which nodes to climb from: each local peak, and the three highest if they contend."""
    padded = torch.nn.functional.pad(profile, (1, 1), value=-math.inf)
    is_peak = (profile >= padded[:, :-2]) & (profile >= padded[:, 2:])
    leaders: Tensor = profile.topk(3).values
    highest, third = leaders[:, :1], leaders[:, 2:]
    return is_peak | ((profile >= third) & (profile > highest - _CONTENDER))


def _scan_nodes(batch: Batch, brightest: Tensor) -> Tensor:
    """Return ln of the normalisations to scan, with shape (tables, nodes).

    At a maximum the z_j of equal widths add up to zero. So the geometric mean of the medians is
    that of the fitted counts, which cannot exceed the mean of the `brightest` counts.
    """
    detected = batch.exposure * batch.centre.exp()
    total = batch.by_table(detected)
    counted = (detected > 1e-9 * batch.spread(total)).double()
    size = batch.by_table(counted)
    lowest = (_FEWEST_EVENTS / total).log()
    mean_centre = batch.by_table(counted * batch.centre) / size
    highest = (batch.by_table(brightest) / size).log() - mean_centre
    nodes = torch.linspace(0, 1, _NODES, dtype=torch.float64, device=size.device)
    return lowest[:, None] + (highest - lowest).clamp(min=3)[:, None] * nodes


def _first_offsets(batch: Batch, log_scale: Tensor, brightest: Tensor) -> Tensor:
    """Return z near each source's faintest maximum."""
    excess = batch.spread(log_scale) + batch.centre - brightest.log1p()
    z = -excess.clamp_(min=0) * (batch.width / (batch.width**2 + 0.1))
    for _ in range(2):
        z = z + offset_step(batch.width, z, *slopes(batch, batch.terms(log_scale, z)))
    return z

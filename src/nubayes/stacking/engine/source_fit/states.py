"""Moves between a source's two maxima: faint near its prior, or bright enough for its events."""

import math
from typing import Literal

import torch
from torch import Tensor

from nubayes.stacking.engine.source_fit.batch import Batch
from nubayes.stacking.engine.source_fit.newton import TOLERANCE, offset_step
from nubayes.stacking.engine.source_fit.runs import add_up, largest, pick

State = Literal["bright", "faint"]

WORTH_MOVING = 100 * TOLERANCE
_CONTESTED = 0.3  # A change of an event's factor by this share concerns its other sources.
_NEWTON_STEPS = 4
_FIRST_COUNT, _LAST_COUNT, _COUNT_FACTOR = 0.02, 1e12, 3


def ceilings(batch: Batch) -> tuple[Tensor, Tensor]:
    """Return a count just above each source's best fit on its own, and ln of it.

    The logarithm is -inf if the source has only one maximum. Two need
    ``width^2 d ln L / d ln n > 1`` somewhere, and neighbours only lower that slope.
    """
    ceiling, steepest = torch.zeros_like(batch.centre), torch.zeros_like(batch.centre)
    rising, count = torch.ones_like(ceiling, dtype=torch.bool), _FIRST_COUNT
    while rising.any() and count < _LAST_COUNT:
        claim = count * batch.ratio
        slope = batch.by_source(claim / (1 + claim)) - count * batch.exposure
        ceiling.masked_fill_(rising, count)
        steepest = steepest.maximum(slope)
        rising, count = slope > 0, _COUNT_FACTOR * count
    has_two = steepest * batch.width**2 > 0.9  # A little less than 1, as the counts are coarse.
    return ceiling, ceiling.log().where(has_two, -math.inf)


class _Candidates:
    """The sources that have two maxima, each with all other sources held where they are."""

    def __init__(self, batch: Batch, log_scale: Tensor, z: Tensor, log_ceiling: Tensor) -> None:
        chosen = log_ceiling > -math.inf
        self.batch, self.sources = batch, chosen.nonzero()[:, 0]
        terms = batch.terms(log_scale, z)
        exposure = batch.net_exposure(terms, terms.b.reciprocal(), terms.factor.reciprocal())
        self.table, self.width, self.exposure, self.z, self.log_ceiling = (
            pick(values, self.sources)
            for values in (batch.layout.sources.table, batch.width, exposure, z, log_ceiling)
        )
        self.log_median = pick(batch.spread(log_scale) + batch.centre, self.sources)

        pairs = pick(chosen, batch.source).nonzero()[:, 0]
        self.owner = pick(chosen.cumsum(0) - 1, pick(batch.source, pairs))
        self.event, self.ratio = pick(batch.event, pairs), pick(batch.ratio, pairs)
        self.factor = pick(terms.factor, self.event)
        b = pick(terms.b, pick(batch.classes.event_class, self.event)) if batch.classes else 1
        #: Each pair's ratio, with the other sources counted as background.
        self.q = self.ratio / (self.factor - pick(terms.claim, pairs)).clamp_(min=b)

    def counts(self, z: Tensor) -> Tensor:
        return self.log_median.addcmul(self.width, z).exp_()

    def by_source(self, values: Tensor) -> Tensor:
        return add_up(values, self.owner, len(self.sources))

    def objective(self, z: Tensor) -> Tensor:
        """Return each source's own part of the objective."""
        n = self.counts(z)
        events = self.by_source(pick(n, self.owner).mul_(self.q).log1p_())
        return events - self.exposure * n - 0.5 * z * z

    def maximum(self, state: State) -> Tensor:
        """Return z at the maximum below the ceiling, or at that near the prior's median."""
        z = torch.zeros_like(self.z)
        if state == "bright":
            z = ((self.log_ceiling - self.log_median) / self.width).clamp_(min=0)
        for _ in range(_NEWTON_STEPS):
            n = self.counts(z)
            inverse = pick(n, self.owner).mul_(self.q).add_(1).reciprocal_()
            share, detected = 1 - inverse, self.exposure * n
            slope = self.by_source(share) - detected
            bend = detected - self.by_source(share * inverse)
            z = z + offset_step(self.width, z, slope, bend)
        return z

    def is_outbid(self, z: Tensor, gain: Tensor) -> Tensor:
        """Return whether a source that gains more wants to change one of the same events."""
        change = (self.counts(z) - self.counts(self.z)).abs_()
        contests = pick(change, self.owner) * self.ratio > _CONTESTED * self.factor
        # Scaling each gain by a trifle lets the first of two equal sources win.
        rank = self.sources - pick(self.batch.layout.sources.starts, self.table)
        bid = pick(gain / (1 + 1e-11 * rank.double()), self.owner) * contests
        highest = pick(largest(bid, self.event, self.batch.layout.events.total), self.event)
        return self.by_source((contests & (bid < highest)).double()) > 0


def change_states(
    batch: Batch,
    log_scale: Tensor,
    z: Tensor,
    log_ceiling: Tensor,
    states: tuple[State, ...] = ("bright", "faint"),
    scale_variance: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Move each source to the best of its `states`. Return z, and which tables changed.

    `scale_variance` is one over each table's curvature in ln of the normalisation. With it, a move
    is credited with what refitting the normalisation would gain, and one source of each table may
    move on that credit alone.
    """
    candidates = _Candidates(batch, log_scale, z, log_ceiling)
    old, table = candidates.z, candidates.table
    new, gain, present = old, torch.zeros_like(old), candidates.objective(old)
    for state in states:
        peak = candidates.maximum(state)
        rise = candidates.objective(peak) - present
        if scale_variance is not None:
            rise += pick(scale_variance, table) * ((peak - old) / candidates.width) ** 2
        new, gain = peak.where(rise > gain + WORTH_MOVING, new), gain.maximum(rise)
    if scale_variance is not None:
        gains_most = gain == pick(largest(gain, table, len(batch)), table)
        new = new.where(gains_most | (candidates.objective(new) > present), old)

    moves = (new != old) & ~candidates.is_outbid(new, gain)
    changed = add_up(moves.double(), table, len(batch)) > 0
    return z.index_put((candidates.sources,), new.where(moves, old)), changed

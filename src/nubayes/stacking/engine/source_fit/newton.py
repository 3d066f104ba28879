"""Newton's method for the local maxima of ``ln L - sum_j z_j^2 / 2``, for a whole batch at once.

The parameters of a table are ln of its normalisation, and each source's offset z from its prior's
centre in units of the prior's width.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from nubayes.stacking.engine.source_fit.batch import Batch, Terms
from nubayes.stacking.engine.source_fit.runs import pick

TOLERANCE = 1e-6  # In the objective.
FLATTEST = 0.1  # The least curvature in z that a step assumes.
_LONGEST = 1.5  # The longest step in ln n.
_MAX_STEPS = 300
_PLAIN_STEPS = 6  # Slower climbs are along a ridge between overlapping sources, and get momentum.


class Point(NamedTuple):
    """Parameters with their objective, or a step with the gain that it promises."""

    log_scale: Tensor  # (tables,)
    z: Tensor  # (sources,)
    value: Tensor  # (tables,)


def slopes(batch: Batch, terms: Terms) -> tuple[Tensor, Tensor]:
    """Return the derivative of ln L by each ``ln n_j``, and minus the second derivative.

    The second derivative includes those by the source and each of its neighbours. That is exact for
    an isolated source and for a change of the normalisation, and otherwise shortens the step.
    """
    by_class, by_event = terms.b.reciprocal(), terms.factor.reciprocal()
    detected = batch.net_exposure(terms, by_class, by_event) * terms.counts
    by_pair = pick(by_event, batch.event)
    share = terms.claim.mul_(by_pair)
    slope = batch.by_source(share).sub_(detected)
    if batch.classes:  # The second derivative has intercept / factor^2 in place of 1 / factor.
        scaled = pick(terms.intercept, batch.classes.event_class).mul_(by_event)
        by_class, by_event = by_class.square_().mul_(terms.intercept), by_event.mul_(scaled)
        detected = batch.net_exposure(terms, by_class, by_event) * terms.counts
        by_pair = pick(scaled, batch.event)
    return slope, detected - batch.by_source(share.mul_(by_pair))


def offset_step(width: Tensor, z: Tensor, slope: Tensor, bend: Tensor) -> Tensor:
    """Return Newton's step in z at a fixed normalisation."""
    stiffness = (width * width).mul_(bend).add_(1).clamp_(min=FLATTEST)
    return _shorten((width * slope).sub_(z).div_(stiffness), width)


def _shorten(step: Tensor, width: Tensor) -> Tensor:
    return step / (step * width).abs_().div_(_LONGEST).clamp_(min=1)


def _newton_step(batch: Batch, log_scale: Tensor, z: Tensor, rescale: bool) -> tuple[Point, Tensor]:
    """Return Newton's step in all parameters with the gain it promises, and the present value."""
    terms = batch.terms(log_scale, z)
    slope, bend = slopes(batch, terms)
    width = batch.width
    bend = bend.maximum((FLATTEST - 1) / (width * width))
    stiffness, force = 1 + width * width * bend, width * slope - z
    # Each z's own step, and how far it moves against a step of the normalisation.
    own, follow = force / stiffness, width * bend / stiffness
    rise = batch.by_table(slope - follow * force)
    if not rescale:
        rise = torch.zeros_like(rise)
    # The step is taken in the normalisation itself, in which ln L is concave. It can at most
    # multiply it by 4, or divide it by 10.
    curvature = batch.by_table(bend / stiffness) + rise
    growth = (rise / curvature.maximum(rise.abs() / 3).clamp(min=1e-300)).clamp(min=-0.9)
    step = growth.log1p()
    promise = batch.by_table(force * own) + rise * growth
    following = follow * batch.spread(step)
    # A long step in the normalisation leads uphill only if the bright sources follow it in full.
    offsets = _shorten(own, width) - following
    return Point(step, offsets, promise), batch.objective(terms, z)


def climb(
    batch: Batch, log_scale: Tensor, z: Tensor, rescale: bool = True, first: int = 0
) -> Point:
    """Return the local maximum above each table's starting point.

    A step that fails is tried again shorter. From time to time the tables that have arrived are set
    aside, and the rest go on from step number `first`.
    """
    step, value = _newton_step(batch, log_scale, z, rescale)
    length, successes = torch.ones_like(value), torch.zeros_like(value)
    last_scale_move, last_move = torch.zeros_like(log_scale), torch.zeros_like(z)
    last = min(3 * first + _PLAIN_STEPS, _MAX_STEPS)
    for _ in range(first, last):
        active = step.value * length > TOLERANCE
        if not active.any():
            break
        scale_move, move = length * step.log_scale, batch.spread(length) * step.z
        if first:
            momentum = successes / (successes + 3)  # Nesterov's schedule.
            scale_move += momentum * last_scale_move
            move += batch.spread(momentum) * last_move
        new_step, new_value = _newton_step(batch, log_scale + scale_move, z + move, rescale)
        better = active & (new_value > value)
        moved = batch.spread(better)
        last_scale_move, last_move = scale_move.where(better, 0), move.where(moved, 0)
        log_scale, z = log_scale + last_scale_move, z + last_move
        value = new_value.where(better, value)
        step = Point(
            new_step.log_scale.where(better, step.log_scale),
            new_step.z.where(moved, step.z),
            new_step.value.where(better, step.value),
        )
        length = torch.where(better, (2 * length).clamp(max=1), 0.3 * length)
        successes = (successes + 1).where(better, 0)
    pending = (step.value * length > TOLERANCE).nonzero()[:, 0]
    if len(pending) and last < _MAX_STEPS:
        rest, sources = batch.take(pending)
        log_scale[pending], z[sources], value[pending] = climb(
            rest, log_scale[pending], pick(z, sources), rescale, last
        )
    return Point(log_scale, z, value)

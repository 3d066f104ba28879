"""The posterior of every source and pair, from that of a condensed sky.

The sampler gives the population, the resolved sources and their kept events. A pooled source's
posterior is log-normal about the pool's draws, with the mean and the width that belief propagation
gives on the full table. That also gives the remaining pairs' probabilities.
"""

import math
from dataclasses import replace

import numpy as np

from nubayes.arrays import Floats, Singles
from nubayes.stacking.engine.belief_propagation import propagate, start_messages
from nubayes.stacking.engine.gibbs.moves import draw_origins
from nubayes.stacking.engine.gibbs.sampler import KEPT_FLUXES, Posterior
from nubayes.stacking.engine.likelihood import add_signal, event_terms, zone_totals
from nubayes.stacking.engine.prior import PopulationPrior, centres
from nubayes.stacking.engine.seeds import generator
from nubayes.stacking.model.condensed.sky import CondensedSky
from nubayes.stacking.model.field import Sky

_STRATA = 8  # Equal parts of the draws, at whose means the full table is used.
_FEWEST_DRAWS = 80  # Of each source's flux.


def with_pooled_scatter(
    found: Posterior, condensed: CondensedSky, prior: PopulationPrior, seed: int
) -> Posterior:
    """Add the pooled sources' scatter to the draws of the total flux. `prior` is the field's.

    The events hardly constrain it. Their sum is taken as log-normal, with its mean and variance.
    """
    shares = np.delete(prior.weight / prior.weight.sum(), condensed.resolved)
    width = np.delete(prior.widths(prior.scatter_dex.low), condensed.resolved)
    spread = math.log1p((shares / shares.sum()) ** 2 @ np.expm1(width**2))
    flux, rng = found.draws["flux"], generator(seed, "pooled flux")
    scatter = np.expm1(rng.normal(-0.5 * spread, math.sqrt(spread), flux.shape))
    flux = flux + shares.sum() * scatter * found.draws["population_flux"]
    return replace(found, draws=found.draws | {"flux": flux})


def for_every_source(
    found: Posterior, condensed: CondensedSky, prior: PopulationPrior, seed: int
) -> Posterior:
    """Return the posterior of the field's sources and the sky's pairs. `prior` is the field's."""
    sky, resolved, rng = condensed.sky, condensed.resolved, generator(seed, "pooled sources")
    # Each source's own, or its pool, among the condensed sky's sources.
    origin = len(resolved) + np.argsort(condensed.segment[len(resolved) :])[sky.field.segment]
    origin[resolved] = np.arange(len(resolved))
    part = prior.weight / condensed.weight[origin]
    count_gain, flux_gain, width, membership = _on_full_table(found, sky, prior, rng)
    count_gain[resolved], flux_gain[resolved], width[resolved] = 1, 1, 0

    # A resolved source has the same pairs in both tables, in the same order.
    start, own = sky.pairs.start, condensed.places
    sizes = np.diff(start)[resolved]
    shift = np.repeat(start[resolved] - (np.cumsum(sizes) - sizes), sizes)
    membership[own + shift[own]] = found.membership[: len(own)]

    mean, variance = found.source_counts[origin], found.source_counts_sd[origin] ** 2
    variance += (variance + mean**2) * np.expm1(width**2)
    draws = found.source_flux_draws
    most = max(len(found.draws["flux"]) * KEPT_FLUXES // len(origin), _FEWEST_DRAWS)
    draws = draws[:: math.ceil(len(draws) / most)].take(origin, axis=1)
    for draw in draws:
        draw *= part * flux_gain * np.exp(rng.normal(-0.5 * width**2, width))

    return replace(
        found,
        source_counts=part * count_gain * mean,
        source_counts_sd=part * count_gain * np.sqrt(variance),
        source_flux=part * flux_gain * found.source_flux[origin],
        source_flux_draws=draws,
        membership=membership,
    )


def _on_full_table(
    found: Posterior, sky: Sky, prior: PopulationPrior, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats, Singles]:
    """Return what belief propagation gives, averaged over the draws.

    Returns
    -------
    count_gain, flux_gain, width
        Shape (sources,): the posterior over the prior mean, and the standard deviation of ln n.
    membership
        Shape (pairs,).
    """
    gammas, totals = found.draws["gamma"].ravel(), found.draws["total"].ravel()
    width = prior.widths(prior.scatter_dex.low)
    count_sums = flux_sums = np.zeros((2, len(width)))  # Of the posterior and the prior mean.
    elasticity, ones = np.zeros(len(width)), np.ones(len(width))
    membership = np.zeros(len(sky.pairs.event), np.float32)
    for stratum in np.array_split(np.lexsort((totals, gammas)), _STRATA):
        gamma = float(np.median(gammas[stratum]))
        table, acceptance = sky.table(gamma=gamma), sky.acceptance(gamma=gamma)
        counts = totals[stratum].mean() * prior.shares(acceptance)[0]
        centre = centres(counts, width)
        messages = start_messages(table, centre, width, 0.0)
        propagate(table, centre, width, 0.0, messages, 1.0, -math.inf)
        means = np.array([messages.mean, counts])
        count_sums, flux_sums = count_sums + means, flux_sums + means / acceptance
        # For a log-normal, this is the posterior's variance of ln n over the prior's.
        elasticity += messages.elasticity.clip(0) / _STRATA

        claims, zones = table._replace(ratio=messages.claim), table.subtraction
        signal, factor = add_signal(claims, ones), np.empty(table.n_events)
        event_terms(zones, zone_totals(zones, messages.mean), signal, factor)
        draw_origins(claims, ones, signal, factor, membership, rng)
    membership /= _STRATA
    count_gain, flux_gain = (sums[0] / sums[1].clip(1e-300) for sums in (count_sums, flux_sums))
    return count_gain, flux_gain, width * np.sqrt(elasticity), membership

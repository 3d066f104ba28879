"""Importance sampling of the background's far tail, for the ideal detector.

This is defensive mixture sampling: trials are drawn from a mixture of the background and of signal
models. The engine gives each model's likelihood ratio to the background, and so the weight that
undoes the mixture. The choice of models changes the error of a p-value, and not its expectation.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nubayes.arrays import Floats
from nubayes.stacking.engine.belief_propagation import log_marginal
from nubayes.stacking.engine.likelihood import log_likelihood
from nubayes.stacking.engine.odds import TOLERANCE
from nubayes.stacking.engine.prior import log_counts
from nubayes.stacking.engine.table import RatioTable
from nubayes.stacking.paper.simulation import SimulatedSources, Simulation
from nubayes.stacking.trials.p_values import mixture_log_weight

_TOTALS = np.geomspace(0.01, 1e4, 9)


class Component(NamedTuple):
    """One model of a mixture: ``ln n_j ~ Normal(ln median_j, width_j)``."""

    probability: float
    median: Floats
    width: Floats | float = 0.0

    def log_ratio(self, table: RatioTable, tolerance: float) -> float:
        """Return ln of the model's likelihood ratio to the background."""
        if not np.any(self.width):
            return log_likelihood(table, self.median)
        width = np.full(len(self.median), self.width)
        return log_marginal(table, log_counts(self.median), width, tolerance)[0]


def draw_counts(rng: np.random.Generator, median: Floats, width: Floats | float) -> Floats:
    """Return expected counts whose logarithms scatter by `width` about their medians'."""
    return median * np.exp(width * rng.standard_normal(len(median)))


def log_weight(
    table: RatioTable, mixture: Sequence[Component], tolerance: float = TOLERANCE
) -> float:
    """Return ln of the weight, as a background trial, of a table drawn from the mixture."""
    odds = np.array([model.probability for model in mixture])
    log_ratios = [model.log_ratio(table, tolerance) for model in mixture]
    return mixture_log_weight(np.log(odds / odds.sum()), log_ratios)


def draw_weighted(
    simulation: Simulation,
    rng: np.random.Generator,
    sources: SimulatedSources,
    mixture: Sequence[Component],
) -> tuple[RatioTable, float]:
    """Return a table drawn from the mixture, and its `log_weight`."""
    cumulative = np.cumsum([model.probability for model in mixture])
    chosen = mixture[int(np.searchsorted(cumulative[:-1], cumulative[-1] * rng.random(), "right"))]
    table = simulation.observe(rng, sources, draw_counts(rng, chosen.median, chosen.width))
    return table, log_weight(table, mixture)


def aimed_components(
    simulation: Simulation,
    weights: Floats,
    aims: Mapping[float, float],
    width: float = 0.0,
    cap: float = 1.0,
) -> list[Component]:
    """Return multiples of `weights` that would reach so many sigma if sources were isolated.

    Parameters
    ----------
    aims
        Each significance, with its model's probability.
    width, cap
        The scatter of ln n. A wide one gives some source far more events than background ever
        does, and such trials are wasted. So the log-normal is narrowed and moved down, about as a
        factor ``exp(-n / cap)`` would do.
    """

    def model(scale: Floats) -> tuple[Floats, Floats | float]:
        if width == 0:
            return scale * weights, 0.0
        pull = np.log1p(width**2 / cap * scale * weights)
        return cap / width**2 * pull, width / np.sqrt(1 + pull)

    scales = _TOTALS / weights.sum()
    median, spread = model(scales[:, None])
    ts = simulation.expected_ts(median * np.exp(0.5 * np.square(spread))).sum(axis=1)
    aimed = np.exp(np.interp(2 * np.log(list(aims)), np.log(ts), np.log(scales)))
    return [
        Component(share, *model(scale)) for share, scale in zip(aims.values(), aimed, strict=True)
    ]

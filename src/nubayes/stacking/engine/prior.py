"""The hierarchical prior: how the sources' expected counts follow from a few hyperparameters.

Source j's flux is log-normal about a mean that is proportional to ``weight_j exp(slope x_j)``. The
means of the expected counts add up to the hyperparameter N.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nubayes.arrays import Floats

LN10 = math.log(10)
_TINY = 1e-60  # Stands in for a count of zero.


class Range(NamedTuple):
    """The ends of a uniform prior. Equal ends fix the parameter."""

    low: float
    high: float

    @classmethod
    def fixed(cls, value: float) -> "Range":
        """Return the range that holds one value."""
        return cls(value, value)

    @property
    def is_free(self) -> bool:
        return self.low < self.high

    @property
    def middle(self) -> float:
        return 0.5 * (self.low + self.high)

    @property
    def width(self) -> float:
        return self.high - self.low


SCATTER_RANGE = Range(0.0, 1.5)
_ZERO, _HALF_A_DEX = Range.fixed(0.0), Range.fixed(0.5)


@dataclass(frozen=True, eq=False)
class PopulationPrior:
    """The sources' weights and the hyperpriors.

    Attributes
    ----------
    weight
        Shape (sources,): relative mean flux.
    events
        The scale of the prior on N: a number, or a function of the expected events per unit of
        total flux and of the `parameters`.
    prior_power
        Up to that scale, the prior is proportional to ``N^(prior_power - 1)``: 1 is uniform and 0.5
        is Jeffreys's.
    half_cauchy
        The odds take a half-Cauchy prior on N instead, as wide as the scale.
    flat_posterior
        The posterior takes a prior without an end instead: flat in the sum of the sources' counts
        over the scale. Its upper limits then depend neither on the scale nor, without background,
        on the scatter.
    parameters
        The ranges of the named parameters that the table depends on.
    scatter_dex, slope
        The ranges of their uniform priors.
    own_scatter_dex
        Shape (sources,): replaces the common scatter, except where it is NaN.
    extra_scatter_dex
        Shape (sources,): added in quadrature, as for uncertain distances.
    covariate
        Shape (sources,): x_j. ``ln(1 + z_j)`` makes the slope an evolution index.
    """

    weight: Floats
    events: float | Callable[..., float]
    prior_power: float = 1.0
    half_cauchy: bool = False
    flat_posterior: bool = False
    parameters: Mapping[str, Range] = field(default_factory=lambda: {"gamma": Range.fixed(2.5)})
    scatter_dex: Range = _HALF_A_DEX
    slope: Range = _ZERO
    own_scatter_dex: Floats | None = None
    extra_scatter_dex: Floats | None = None
    covariate: Floats | None = None

    @property
    def typical(self) -> dict[str, float]:
        """The middle of each of the table's parameters."""
        return {name: span.middle for name, span in self.parameters.items()}

    def shares(self, acceptance: Floats, slope: float = 0.0) -> tuple[Floats, float]:
        """Return each source's share of N, and the events per unit of total mean flux."""
        flux = self.weight
        if slope and self.covariate is not None:
            exponent = slope * self.covariate
            flux = flux * np.exp(exponent - exponent.max())
        events = flux * acceptance
        total = float(events.sum())
        return events / total, total / float(flux.sum())

    def widths(self, scatter_dex: float) -> Floats:
        """Return the standard deviation of each source's ln flux."""
        scatter = np.full(len(self.weight), scatter_dex, dtype=float)
        if self.own_scatter_dex is not None:
            scatter = np.where(np.isnan(self.own_scatter_dex), scatter, self.own_scatter_dex)
        if self.extra_scatter_dex is not None:
            scatter = np.hypot(scatter, np.nan_to_num(self.extra_scatter_dex))
        return np.asarray(LN10 * scatter)

    def scale(self, events_per_flux: float, **parameters: float) -> float:
        """Return the scale of the prior on N."""
        if callable(self.events):
            return self.events(events_per_flux, **parameters)
        return float(self.events)

    def log_prior(self, log_total: float, counts: Floats, scale: float) -> float:
        """Return ln of the posterior's prior density of ln N, up to a constant."""
        if self.flat_posterior:
            return math.log(counts.sum() / scale)
        excess = log_total - math.log(scale)
        return self.prior_power * excess if excess <= 0 else -math.inf


def log_counts(counts: Floats) -> Floats:
    """Return ln of counts that may be zero."""
    return np.log(np.maximum(counts, _TINY))


def centres(shares: Floats, widths: Floats) -> Floats:
    """Return the mean of each ``ln n_j`` for N = 1."""
    return log_counts(shares) - 0.5 * widths**2

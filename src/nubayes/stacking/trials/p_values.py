"""P-values and thresholds from background trials, plain or importance-sampled."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nubayes.arrays import Floats, Mask

_MIN_EFFECTIVE = 10.0  # Fewer effective trials in the tail cannot give a trustworthy error.
_BOUND_EFFECTIVE = 25.0
_BOUND_LEVEL = 0.95
_CHECKED_TAIL, _CHECKED_ERRORS = 0.02, 5
#: Statistics this close, relative to their size, are equal. Many skies can share one value, as when
#: a short window is empty, and another processor may round that value differently.
_TIE = 1e-9


def to_sigma(p_value: float) -> float:
    """Return the one-sided significance ``norm.isf(p)``."""
    return -math.inf if p_value >= 1 else -NormalDist().inv_cdf(p_value)


def to_p_value(sigma: float) -> float:
    """Return the one-sided tail probability ``norm.sf(sigma)``."""
    return 0.5 * math.erfc(sigma / math.sqrt(2))


def reach(values: Floats | float, threshold: Floats | float) -> Mask:
    """Return ``values >= threshold``, with ties decided regardless of rounding."""
    return np.asarray(values >= threshold - _TIE * np.maximum(np.abs(threshold), 1))


def exceed(values: Floats, threshold: Floats | float) -> Mask:
    """Return ``values > threshold``, with ties decided regardless of rounding."""
    return ~reach(threshold, values)


def mixture_log_weight(log_shares: ArrayLike, log_ratios: ArrayLike) -> float:
    """Return ln of the weight that makes a draw from a mixture count as a background trial.

    The weight is ``1 / sum_m c_m R_m``, for components with the shares c_m and the likelihood
    ratios R_m to the background. Where the background itself is one of them, no weight exceeds one
    over its share. That is defensive mixture sampling (Hesterberg 1995, Technometrics 37, 185).
    """
    return -float(np.logaddexp.reduce(np.add(log_shares, log_ratios)))


@dataclass(frozen=True)
class PValue:
    """A tail probability and its Monte Carlo error, or else an upper bound with no error."""

    value: float
    error: float | None
    method: str

    @property
    def is_bound(self) -> bool:
        return self.error is None

    @property
    def sigma(self) -> float:
        """The one-sided significance, or its lower bound. It is 0 where there is no excess."""
        return max(0.0, to_sigma(self.value))

    @property
    def relative_error(self) -> float:
        return math.inf if self.error is None else self.error / self.value


class Tail(NamedTuple):
    """The background's probability of reaching a value, and the effective trials that do."""

    probability: float
    error: float
    effective: float


@dataclass(frozen=True)
class NullTrials:
    """Values of a statistic in background trials.

    Attributes
    ----------
    log_weights
        For importance-sampled trials, ln of the background's density over the proposal's.
    """

    values: Floats
    log_weights: Floats | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def weights(self) -> Floats:
        return np.ones(len(self)) if self.log_weights is None else np.exp(self.log_weights)

    def tail(self, threshold: float) -> Tail:
        """Return the estimate of P(value >= threshold)."""
        weights = self.weights[reach(self.values, threshold)]
        count, total, squares = len(self), float(weights.sum()), float((weights**2).sum())
        if squares == 0:
            return Tail(0.0, 0.0, 0.0)
        error = math.sqrt(max(squares - total**2 / count, 0)) / count
        return Tail(min(total / count, 1.0), error, total**2 / squares)

    def p_value(self, observed: float) -> PValue:
        """Return the p-value, or an upper bound if under ten effective trials carry it."""
        tail = self.tail(observed)
        if self.log_weights is None:
            return _plain_p_value(round(tail.effective), len(self))
        if tail.effective >= _MIN_EFFECTIVE:
            return PValue(tail.probability, tail.error, "importance sampling")
        # The bound is the tail above the highest lower value that is well measured, plus two
        # errors.
        values, weights = self._descending()
        effective = np.cumsum(weights) ** 2 / np.maximum(np.cumsum(weights**2), 1e-300)
        usable = values[reach(observed, values) & (effective >= _BOUND_EFFECTIVE)]
        tail = self.tail(usable[0]) if len(usable) else Tail(1.0, 0.0, 0.0)
        return PValue(min(tail.probability + 2 * tail.error, 1.0), None, "importance sampling")

    def agrees_with(self, plain: "NullTrials") -> bool:
        """Return whether the tail that holds the top 2% of `plain` trials is within five errors."""
        level = float(np.quantile(plain.values, 1 - _CHECKED_TAIL))
        (ours, error, _), theirs = self.tail(level), plain.tail(level).probability
        variance = error**2 + max(ours, theirs) / len(plain)
        return abs(ours - theirs) <= _CHECKED_ERRORS * math.sqrt(variance)

    def threshold(self, p_value: float) -> float:
        """Return the value that the background reaches with probability `p_value`."""
        values, weights = self._descending()
        place = int(np.searchsorted(np.cumsum(weights), p_value * len(values)))
        return float(values[min(place, len(values) - 1)])

    def resampled(self, rng: np.random.Generator, samples: int) -> list["NullTrials"]:
        """Return bootstrap samples."""
        return [
            NullTrials(
                self.values[picks], None if self.log_weights is None else self.log_weights[picks]
            )
            for picks in rng.integers(len(self), size=(samples, len(self)))
        ]

    def _descending(self) -> tuple[Floats, Floats]:
        order = np.argsort(-self.values, kind="stable")
        return self.values[order], self.weights[order]


def median_thresholds(nulls: Mapping[str, Floats]) -> dict[str, float]:
    """Return each statistic's median, or a higher value, so that background exceeds all as often.

    A fit's TS is 0 in over half of the trials, so fewer than half exceed its median. The other
    statistics are held to that rate. All values are from the same plain trials.
    """
    above = min(int(exceed(values, np.median(values)).sum()) for values in nulls.values())
    return {test: float(np.sort(values)[-above - 1]) for test, values in nulls.items()}


def _plain_p_value(above: int, count: int) -> PValue:
    """Return ``(k + 1) / (n + 1)`` for k of n trials, or the 95% Clopper-Pearson upper bound."""
    if above >= _MIN_EFFECTIVE or above == count:
        value = (above + 1) / (count + 1)
        return PValue(value, math.sqrt(value * (1 - value) / count), "plain")
    from scipy.special import betaincinv

    return PValue(float(betaincinv(above + 1, count - above, _BOUND_LEVEL)), None, "plain")

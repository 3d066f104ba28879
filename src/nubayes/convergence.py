"""Whether Markov chains have converged, and the Monte Carlo errors of what they estimate.

R-hat and the effective sample size are the rank-normalised ones of Vehtari et al. (2021,
arXiv:1903.08008), as ArviZ computes them. Draws have shape (..., chains, draws).
"""

from typing import Any, NamedTuple

import numpy as np

from nubayes.arrays import Floats

GOOD_R_HAT, GOOD_ESS = 1.05, 100.0


class Convergence(NamedTuple):
    """R-hat and the bulk effective sample size: numbers, or arrays over the draws' leading axes."""

    r_hat: Any
    ess: Any

    @property
    def is_good(self) -> Any:
        return (self.r_hat < GOOD_R_HAT) & (self.ess > GOOD_ESS)


def diagnose(draws: Floats) -> Convergence:
    """Return the diagnostics of chains. The halves of a single chain are compared instead."""
    # R-hat ranks distances from the median, and the two middle draws tie for the least. Rounding
    # to single precision keeps that tie exact, so that no last digit decides it.
    compared = draws = draws.astype(np.float32).astype(float)
    if draws.shape[-2] == 1:
        half = draws.shape[-1] // 2
        compared = draws[..., : 2 * half].reshape(*draws.shape[:-2], 2, half)
    return Convergence(_arviz().rhat(compared)[()], _arviz().ess(draws)[()])


def mean_error(draws: Floats) -> Any:
    """Return the Monte Carlo error of the draws' mean."""
    return _arviz().mcse(draws, method="mean")[()]


def quantile_error(draws: Floats, level: float) -> Any:
    """Return the Monte Carlo error of the draws' quantile at `level`."""
    return _arviz().mcse(draws, method="quantile", prob=level)[()]


def _arviz() -> Any:
    """Import ArviZ's statistics when they are needed, which spares each worker half a second."""
    from arviz_stats.base import array_stats

    return array_stats

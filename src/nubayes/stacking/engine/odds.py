"""The odds of a population against background alone (Eqs. 2.6 and 4.4), for one table."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nubayes.arrays import Floats
from nubayes.compiled import kernel
from nubayes.errors import InputError
from nubayes.stacking.engine.belief_propagation import log_marginal, propagate, start_messages
from nubayes.stacking.engine.curves import integrate_exp, interpolate
from nubayes.stacking.engine.peaks import possible_gain
from nubayes.stacking.engine.prior import LN10, log_counts
from nubayes.stacking.engine.table import RatioTable

TOLERANCE = 1e-3
UNCONVERGED = "An iteration reached its cap, so the statistics are less precise than usual."
_MAX_NODES = 96
_NEGLIGIBLE = 4.0  # Nodes this far below the highest, in ln of the integrand, may be rough.
_GROWTH_RISING, _GROWTH_FALLING = 2.0, 1.5  # Of sqrt(s) from node to node, as the integrand goes.


class ScaleScan(NamedTuple):
    """The marginal likelihood as a function of the factor s on all sources' medians."""

    log_odds: float
    root: Floats  # sqrt(s) at the nodes
    log_z: Floats
    slope: Floats  # d ln Z / d sqrt(s)
    prior_power: float
    converged: bool

    def posterior(self, size: int = 2000) -> tuple[Floats, Floats]:
        """Return `size` ascending values of s that span the posterior, and their probabilities."""
        low, high = 0.0, float(self.root[-1])
        for _ in range(2):
            step = (high - low) / size
            root = low + step * (np.arange(size) + 0.5)
            log_p = interpolate(self.root, self.log_z, self.slope, root)
            log_p += (2 * self.prior_power - 1) * np.log(root)
            kept = root[log_p > log_p.max() - 20]
            low, high = max(kept[0] - step, low), min(kept[-1] + step, high)
        probability = np.exp(log_p - log_p.max())
        return root**2, probability / probability.sum()


def marginal_log_ratio(ratios: Any, median: ArrayLike, scatter_dex: ArrayLike) -> float:
    """Return ``ln p(x | sources) / p(x | background)`` with each source's count marginalised.

    That is ln of ``Z = int dn p(n) exp(-sum_j n_j) prod_i (1 + sum_j n_j r_ij)``, computed by
    belief propagation. It is exact where no two sources share an event.

    Parameters
    ----------
    ratios
        scipy sparse array of shape (events, sources), or a `RatioTable`:
        ``r_ij = S_j(x_i) / (n_bg B(x_i))``.
    median
        Shape (sources,). Source j's expected count is log-normal about ``median[j]``.
    scatter_dex
        The standard deviation of its log10: one number, or one for each source.

    Examples
    --------
    Without scatter, one event with the ratio 3 gives ``ln(1 + 3 n) - n``:

    >>> round(marginal_log_ratio([[3.0]], median=[1.0], scatter_dex=0.0), 3)
    0.386
    """
    table, centre, width = _checked(ratios, median, scatter_dex)
    if not len(centre):
        return 0.0
    log_z, converged = log_marginal(table, centre, width, 0.1 * TOLERANCE)
    if not converged:
        warnings.warn(UNCONVERGED, RuntimeWarning, stacklevel=2)
    return log_z


def scan_scale(
    ratios: Any,
    median: ArrayLike,
    scatter_dex: ArrayLike,
    bound: float,
    *,
    prior_power: float = 1.0,
    tolerance: float = TOLERANCE,
) -> ScaleScan:
    """Integrate `marginal_log_ratio` over a factor s on all medians, from 0 to `bound`.

    The prior is proportional to ``s^(prior_power - 1)``: uniform by default, Jeffreys's for 0.5.
    `tolerance` is the target error of the integration in ``log_odds``.
    """
    table, centre, width = _checked(ratios, median, scatter_dex)
    if not 0 < bound < math.inf or not len(centre):
        raise InputError("The odds need at least one source and a positive, finite bound.")
    scan = integrate_scale(table, centre, width, float(bound), float(prior_power), False, tolerance)
    if not scan.converged:
        warnings.warn(UNCONVERGED, RuntimeWarning, stacklevel=2)
    return scan


def log_odds(
    ratios: Any, median: ArrayLike, scatter_dex: ArrayLike, bound: float, **options: float
) -> float:
    """Return ln of the odds of sources against background alone, for even prior odds.

    ``O = int_0^bound ds Z(s median) / bound``, with the Z of `marginal_log_ratio`.

    Parameters
    ----------
    ratios, median, scatter_dex
        As for `marginal_log_ratio`: the table, each source's median count, and its scatter in dex.
    bound
        The prior on a common factor s of all medians is uniform from 0 to this.
    **options
        ``prior_power`` and ``tolerance``, as for `scan_scale`.

    Examples
    --------
    One event with the ratio 3 gives ``O = int_0^10 (1 + 3 s) exp(-s) ds / 10``, about 0.4:

    >>> round(math.exp(log_odds([[3.0]], median=[1.0], scatter_dex=0.0, bound=10)), 2)
    0.4
    """
    return scan_scale(ratios, median, scatter_dex, bound, **options).log_odds


def _checked(
    ratios: Any, median: ArrayLike, scatter_dex: ArrayLike
) -> tuple[RatioTable, Floats, Floats]:
    table = ratios if isinstance(ratios, RatioTable) else RatioTable.from_sparse(ratios)
    centre = log_counts(table.per_source("median", median, most=1e9))
    return table, centre, LN10 * table.per_source("scatter_dex", scatter_dex, most=5.0)


@kernel
def integrate_scale(
    table: RatioTable,
    centre: Floats,
    width: Floats,
    scale: float,
    power: float,
    half_cauchy: bool,
    tolerance: float,
) -> ScaleScan:
    """Do the work of `scan_scale`, for ``ln n_j ~ Normal(centre_j + ln s, width_j)``.

    The prior on s is a power law that ends at `scale`, or else a half-Cauchy of that width.

    ln Z is nearly a polynomial in sqrt(s). Nodes march upward until the integrand has died away
    for good, and then halve whichever interval is least certain.
    """
    root, log_z, slope = np.zeros(_MAX_NODES), np.zeros(_MAX_NODES), np.zeros(_MAX_NODES)
    end, knee = (math.inf, math.sqrt(scale)) if half_cauchy else (math.sqrt(scale), math.inf)
    log_norm = math.log(2 / math.pi if half_cauchy else power) - power * math.log(scale)
    events_per_scale, has_scatter = 0.0, False
    for j in range(len(centre)):
        events_per_scale += math.exp(centre[j] + 0.25 * width[j] ** 2)
        has_scatter |= width[j] > 0
    # One source, or sources without scatter, give ln Z a single peak.
    gain = possible_gain(table, centre) if len(centre) > 1 and has_scatter else 0.0
    # The first node expects less than a search can notice: 0.6 sqrt(sources) events, or a share of
    # the half-Cauchy's width, which is the count of a discovery.
    unnoticed = max(0.6 * math.sqrt(len(centre)) / events_per_scale, half_cauchy * scale / 6)
    at = math.sqrt(min(unnoticed, scale / 4))
    state = start_messages(table, centre, width, 2 * math.log(at))
    size, place, best, marching, converged = 1, 1, -math.inf, True, True
    while True:
        log_scale = 2 * math.log(at)
        log_prior = power * log_scale - math.log1p((at / knee) ** 4)
        negligible = best - log_prior - _NEGLIGIBLE
        value, gradient, settled = propagate(
            table, centre, width, log_scale, state, tolerance / 4, negligible
        )
        converged &= settled
        for k in range(size, place, -1):
            root[k], log_z[k], slope[k] = root[k - 1], log_z[k - 1], slope[k - 1]
        root[place], log_z[place], slope[place] = at, value, 2 * gradient / at
        size += 1
        height = value + log_prior
        best = max(best, height)
        decline = 2 / (1 + (knee / at) ** 4) - power - gradient
        if marching:
            # Were ln Z concave in ln s, at most exp(height) / decline would lie beyond this node.
            died_away = decline > 0 and height + gain - best < math.log(0.1 * tolerance * decline)
            marching = not died_away and at < end
        if marching and size < _MAX_NODES // 2:
            growth = _GROWTH_RISING if decline < 0 else _GROWTH_FALLING
            at, place = min(at * growth, end), size
            continue
        converged, marching = converged and not marching, False
        total, errors = integrate_exp(root[:size], log_z[:size], slope[:size], 2 * power - 1, knee)
        error, worst = 0.0, 0
        for k in range(len(errors)):
            error += errors[k]
            worst = k if errors[k] > errors[worst] else worst
        is_precise = error < 0.4 * tolerance
        if is_precise or size == _MAX_NODES:
            total += math.log(2) + log_norm
            converged &= is_precise
            return ScaleScan(total, root[:size], log_z[:size], slope[:size], power, converged)
        place = worst + 1
        at = 0.5 * (root[place - 1] + root[place])

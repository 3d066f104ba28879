"""About how many signal events would give 5 sigma. It sets the scale of the default prior.

With N events shared by the weights, the classical fit expects (Cowan et al. 2011, EPJ C 71, 1554)

    TS = 2 N < (1 + 1 / x) ln(1 + x) - 1 >,    x = N share_j r_ij,

where the mean runs over signal events i, each with its own source j. A fixed draw of such events
gives it, so the count depends on the catalogue and the background's estimate alone.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.polynomial import Polynomial

from nubayes.stacking.engine.prior import Range
from nubayes.stacking.model.field import Field, pair_ratios
from nubayes.stacking.model.injection import Injector

_TS = 25.0
_FEWEST, _MOST = 2.0, 1e9  # Events. Even without background, a discovery takes a doublet.
_DRAWN, _NODES, _DEGREE = 4000, 5, 3


@dataclass(frozen=True)
class DiscoveryCount:
    """The count as a smooth function of the index, in the form that `PopulationPrior` takes."""

    log_count: Polynomial

    @classmethod
    def of(cls, field: Field, gammas: Range) -> "DiscoveryCount":
        """Measure it over a range of indices."""
        if not gammas.is_free:
            return cls(Polynomial([_log_count(field, gammas.low)]))
        nodes = np.linspace(*gammas, _NODES).tolist()
        return cls(Polynomial.fit(nodes, [_log_count(field, gamma) for gamma in nodes], _DEGREE))

    def __call__(self, events_per_flux: float, gamma: float) -> float:
        return math.exp(self.log_count(gamma))


def _log_count(field: Field, gamma: float) -> float:
    detector, weight = field.detector, field.sources.weight / field.sources.weight.max()
    injector = Injector(detector.release, field.sources, detector.spectrum, gamma)
    rows, season, source = injector.draw(weight, _DRAWN, np.random.default_rng(0))
    pairs = field.pair_alone(detector.prepare(rows, season))
    paired_with = np.repeat(np.arange(len(weight)), np.diff(pairs.start))
    share = weight * injector.acceptance / (weight * injector.acceptance).sum()
    contrast = share[paired_with] * pair_ratios(pairs, field.folded(gamma))
    contrast = contrast[(paired_with == source[pairs.paired[pairs.event]]) & (contrast > 0)]

    def excess(log_count: float) -> float:
        x = math.exp(log_count) * contrast
        return float(2 * (((1 + x) * np.log1p(x) - x) / contrast).sum() / _DRAWN - _TS)

    low, high = math.log(_FEWEST), math.log(_MOST)
    if excess(low) > 0 or excess(high) < 0:
        return low if excess(low) > 0 else high
    return float(scipy.optimize.brentq(excess, low, high))

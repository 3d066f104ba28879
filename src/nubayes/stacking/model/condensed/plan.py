"""All that the condensed skies of one catalogue share."""

import math
from collections.abc import Callable

import numpy as np
import scipy
from numpy.typing import NDArray

from nubayes.arrays import Floats
from nubayes.stacking.engine.likelihood import zone_totals
from nubayes.stacking.engine.prior import LN10, PopulationPrior
from nubayes.stacking.engine.statistics import FIRST_NODES
from nubayes.stacking.model.condensed.pool import Pool
from nubayes.stacking.model.condensed.selection import Selector
from nubayes.stacking.model.field import Field, Sky, event_sums, pair_ratios
from nubayes.stacking.model.pairing import find_reach
from nubayes.stacking.model.signal import GAMMAS

FEWEST_SOURCES, FEWEST_PAIRS = 500, 50_000  # A smaller table is no slower than its condensing.
MOST_SCATTER_DEX = 0.7  # Beyond it, most sources can stand out.
_LEAST_WIDTH = 0.5 * LN10  # A smaller scatter is planned for as this.
_SAMPLED_PAIRS, _PAIRS_AT_ONCE = 4e7, 4e6  # From which `bends` are measured.
_MOST_BEND = 0.05  # Of one event. More is a chance coincidence, which other skies do not share.


def can_condense(field: Field, prior: PopulationPrior) -> bool:
    """Return whether a catalogue is large, steady and of little scatter, and its PSF tabulated."""
    return (
        len(prior.weight) >= FEWEST_SOURCES
        and field.expected_pairs > FEWEST_PAIRS
        and prior.widths(prior.scatter_dex.high).max() < (MOST_SCATTER_DEX + 1e-9) * LN10
        and not (len(field.sources.windows) or field.detector.binning.gaussian)
    )


class Plan:
    """The selector, the pool and the tables of one field. `discovery` gives its count of 5 sigma.

    Attributes
    ----------
    segment_start
        Shape (segments + 1,): the first source of each segment of declination.
    by_segment, log_acceptance
        For each of the `GAMMAS`, the signal tables of those sources.
    bends
        Shape (indices, cells). At 5 sigma, a summed event takes ``(signal - subtracted)^2`` from
        2 ln L. This is its mean without the crowds' part, times the cell's expected count squared.
    """

    def __init__(
        self, field: Field, prior: PopulationPrior, discovery: Callable[[float], float]
    ) -> None:
        self.field, self.prior, self.discovery = field, prior, discovery
        self.segment_start = np.searchsorted(field.segment, np.arange(field.segment[-1] + 2))
        self.by_segment = [field.folded_for(self.segment_start[:-1], g) for g in GAMMAS.tolist()]
        self.log_acceptance = np.log([folded.acceptance for folded in self.by_segment])

        span, width = prior.parameters["gamma"], prior.widths(prior.scatter_dex.high).max()
        self.selector = selector = Selector(field, self._counts, span, max(width, _LEAST_WIDTH))
        self.pool = Pool.of(field, prior.weight * ~selector.bright, selector.brightness)
        gammas = np.unique(np.linspace(*span, FIRST_NODES)).tolist()
        degree = min(3, len(gammas) - 1)
        spline = scipy.interpolate.make_interp_spline(gammas, self._measure_bends(gammas), degree)
        self.bends: Floats = spline(GAMMAS)

    def _counts(self, gamma: float) -> Floats:
        """Return the sources' mean counts at 5 sigma."""
        acceptance = self.field.folded(gamma).acceptance
        return self.discovery(gamma) * self.prior.shares(acceptance)[0]

    def _measure_bends(self, gammas: list[float]) -> Floats:
        """Return `bends` at some indices. So many events are averaged that one scramble serves."""
        field, background = self.field, self.field.detector.background
        events = field.scrambler.scramble(field.scrambler.events, np.random.default_rng(0))
        sky = Sky(field, events, find_reach(field.index, events), background)
        summed = np.flatnonzero(~self.selector.select(sky).is_kept)
        stride = math.ceil(field.expected_pairs / _SAMPLED_PAIRS)
        parts = np.array_split(
            summed[::stride], math.ceil(field.expected_pairs / stride / _PAIRS_AT_ONCE)
        )
        bends = sum(self._bends_of(sky, part, gammas) for part in parts)
        in_cell = np.bincount(events.cell[summed], minlength=len(background.expected)).clip(1)
        return np.asarray(stride * bends * background.expected**2 / in_cell)

    def _bends_of(self, sky: Sky, chosen: NDArray[np.intp], gammas: list[float]) -> Floats:
        """Return some events' ``(signal - subtracted)^2`` less the crowds', by index and cell."""
        field, bends = self.field, []
        pairs = sky.pair(field.index, chosen)
        layout = field.plan.lay_out(sky.events, pairs.paired, sky.background)
        for gamma in gammas:
            ratio, counts = pair_ratios(pairs, field.folded(gamma)), self._counts(gamma)
            classes = field.plan.subtraction(layout, gamma)
            subtracted = zone_totals(classes, counts)[classes.class_zone] * classes.share
            net = event_sums(pairs, ratio, counts) - subtracted[classes.event_class]
            in_crowds = event_sums(pairs, ratio * ratio, counts**2 * self.selector.bright)
            terms = np.minimum(net**2 - in_crowds, _MOST_BEND)
            bends.append(np.bincount(sky.events.cell[chosen], terms, len(sky.background.expected)))
        return np.array(bends)

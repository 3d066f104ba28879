"""One sky's condensed table, which the engine takes in place of the full one."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nubayes.arrays import Floats, Singles
from nubayes.stacking.engine.prior import LN10, PopulationPrior
from nubayes.stacking.engine.table import RatioTable
from nubayes.stacking.model.condensed.classes import KeptClasses
from nubayes.stacking.model.condensed.crowds import POWERS, add_powers, crowd_with
from nubayes.stacking.model.condensed.plan import Plan
from nubayes.stacking.model.field import Sky, event_sums, pair_ratios
from nubayes.stacking.model.signal import GAMMAS, at_gamma

_LEAST_POOL = 1e-9  # Of its segment's weight, so that no pool is empty.
#: ``n r`` of the pools' crowd at 5 sigma, where ln L bends down and up. Any small value gives the
#: same parabola. Upward bends are slight, and take a larger one so that exposures stay positive.
_DOWNWARD, _UPWARD = 0.001, 0.1


class CondensedSky:
    """A `Dataset` whose sources are the resolved ones, and then a pool for each segment.

    The pools have no scatter, so all follow N. Each adds its count to its zone's subtraction, and
    the last one carries the pairs, the exposure and the crowd of all.

    Attributes
    ----------
    resolved
        The resolved sources' numbers in the field.
    places
        Where the table's first pairs lie among all pairs of the resolved sources.
    segment, weight
        Of this dataset's sources.
    """

    def __init__(self, plan: Plan, sky: Sky) -> None:
        self.plan, self.sky, field, weight = plan, sky, plan.field, plan.prior.weight
        self.resolved, pairs, is_kept = plan.selector.select(sky)
        kept, pooled, firsts = np.flatnonzero(is_kept), weight.copy(), plan.segment_start[:-1]
        pooled[self.resolved] = 0
        self._pooled = np.add.reduceat(pooled, firsts)
        pools = self._pooled + _LEAST_POOL * np.add.reduceat(weight, firsts)
        largest_last = np.argsort(np.log(pools) + plan.log_acceptance.mean(axis=0), kind="stable")
        self.segment: NDArray[np.intp] = np.append(field.segment[self.resolved], largest_last)
        self.weight = np.append(weight[self.resolved], pools[largest_last])

        # There are four sets of pairs: resolved or pooled sources, with kept or summed events.
        self.places = np.flatnonzero(is_kept[pairs.paired][pairs.event])
        self._resolved_kept = own = pairs.take(self.places)
        pairs.scale[self.places] = 0
        self._resolved_summed = pairs
        near = sky.pair(field.index, kept)
        scale = near.scale * pooled.astype(np.float32).repeat(np.diff(near.start))
        self._pooled_kept = near._replace(start=near.start[plan.segment_start], scale=scale)
        self._pooled_summed = plan.pool.histogram(sky, is_kept)

        event = np.searchsorted(kept, own.paired[own.event])
        self._event = np.append(event, np.arange(len(kept))).astype(np.int32)
        self._start = np.hstack([own.start, np.full(len(pools) - 1, len(event)), len(self._event)])
        self._classes = KeptClasses(sky, near.paired, plan.selector.kept_cell, firsts[self.segment])
        observed, expected = sky.background.observed, sky.background.expected
        summed = observed - np.bincount(sky.events.cell[kept], minlength=len(observed))
        self._bending = summed / expected**2
        self._nodes: dict[int, NDArray[np.object_]] = {}

    def prior_for(self, prior: PopulationPrior) -> PopulationPrior:
        """Return a prior of the field's sources as one of this dataset's."""
        scatter = np.zeros(len(self.weight))
        scatter[: len(self.resolved)] = prior.widths(prior.scatter_dex.low)[self.resolved] / LN10
        return replace(prior, weight=self.weight, own_scatter_dex=scatter, extra_scatter_dex=None)

    def acceptance(self, **parameters: float) -> Floats:
        return np.asarray(
            np.exp(at_gamma(self.plan.log_acceptance, parameters["gamma"]))[self.segment]
        )

    def table(self, **parameters: float) -> RatioTable:
        ratio, exposure, sums, (bend, at_discovery), classes = at_gamma(self, parameters["gamma"])
        # The pools' crowd gives the parabola -bend n^2 / 2, and their exposure undoes its slope.
        crowd, contrast = crowd_with(sums), (_DOWNWARD if bend > 0 else _UPWARD) / at_discovery
        crowd.size[-1, 0], crowd.ratio[-1, 0] = bend / contrast**2, contrast
        exposure = np.append(exposure[:-1], exposure[-1] + bend / contrast)
        return RatioTable(
            self._start, self._event, ratio, exposure, self._classes.filled(classes), crowd
        )

    def __getitem__(self, node: int) -> NDArray[np.object_]:
        """Return the table's parts at one of the `GAMMAS`, for `at_gamma` to interpolate."""
        if node not in self._nodes:
            self._nodes[node] = np.fromiter(self._at(node), object)
        return self._nodes[node]

    def _at(self, node: int) -> tuple[Singles, Floats, Floats, Floats, Floats]:
        """Return the ratios, the exposures, the crowds' sums, the pools' numbers and the classes.

        The pools' are their bend, and the last one's count at 5 sigma.
        """
        plan, gamma, by_segment = self.plan, float(GAMMAS[node]), self.plan.by_segment[node]
        classes, subtracted_squares = self._classes.numbers(gamma)
        own, is_faint = slice(len(self.resolved)), ~plan.selector.bright[self.resolved]
        folded = by_segment.take(self.segment[own])
        exposure, sums = np.zeros(len(self.weight)), np.zeros((len(POWERS), len(self.weight)))
        add_powers(self._resolved_summed.start, pair_ratios(self._resolved_summed, folded), sums)

        # The pools' part is per event of the last. The histogram still holds the sources that are
        # resolved in this sky alone, so their part is taken out.
        events = self.weight * by_segment.acceptance[self.segment]
        counts, per_weight = events / events[-1], by_segment.acceptance / events[-1]
        paid = plan.pool.summed_ratios(self._pooled_summed, by_segment)
        exposure[-1] = per_weight @ (self._pooled * by_segment.exposure - paid)
        exposure[-1] += (counts * sums[0])[own][is_faint].sum()
        at_discovery = plan.discovery(gamma) / counts.sum()
        bend = plan.bends[node] @ self._bending / at_discovery**2
        pooled = event_sums(
            self._pooled_kept, pair_ratios(self._pooled_kept, by_segment), per_weight
        )
        ratio = np.hstack([pair_ratios(self._resolved_kept, folded), pooled], dtype=np.float32)

        # A faint source that proves bright also bends ln L by what it subtracts from its zone, as
        # far as its own events are kept. That acts as a further crowd.
        extra = is_faint * (1 - 2 * sums[0, own] / folded.exposure).clip(0)
        sums[:, own] += extra * subtracted_squares[own] ** (POWERS[:, None] - 1)
        exposure[own] = folded.exposure + extra
        return ratio, exposure, sums, np.array([bend, at_discovery]), classes

"""Which sources of a sky are resolved, and which of its events are kept."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nubayes.arrays import Floats, Mask, Singles, bin_index
from nubayes.compiled import kernel
from nubayes.stacking.engine.prior import Range
from nubayes.stacking.engine.statistics import FIRST_NODES
from nubayes.stacking.model.condensed.contrast import Contrast
from nubayes.stacking.model.condensed.hot_spots import Boxes
from nubayes.stacking.model.field import Field, Sky, pair_ratios
from nubayes.stacking.model.pairing import Pairs, index_sources
from nubayes.stacking.model.poles import CAP

# All of these are judged at the count that gives the catalogue 5 sigma.
#: In ln O, from the scatter of all pooled sources. None may give a tenth. The smaller error holds
#: while the resolved sources make few pairs: so many if the index is free, and if it is fixed.
_POOLING_ERROR, _SMALLER_ERROR, _FEW_PAIRS = 0.04, 0.01, (400_000, 1_500_000)
_MULTIPLET = 0.003  # In ln O. A source whose multiplets of rare events add more is resolved.
_KEPT_SHARE = 0.04  # A cell's events are kept if signal makes up this share of them.
_KEPT_PAIR = 0.015  # An event is kept if a resolved source's ``n_j r_ij`` reaches this.
#: A cell's events are kept, or count as rare, if a lone source of 5 sigma outshines their
#: background so many times.
_KEPT_CONTRAST, _RARE_CONTRAST = 20.0, 30.0
_POINT = 1e-12  # Steradians: far smaller than any point spread.
_GAMMAS = (2.25, 3.5)  # A hard and a soft spectrum stand for all.


class Selection(NamedTuple):
    """One sky's resolved sources, their pairs with all events, and the mask of kept events."""

    resolved: NDArray[np.intp]
    pairs: Pairs
    is_kept: Mask


class Selector:
    """Makes that choice in any sky of a field.

    Parameters
    ----------
    counts
        Gives the sources' mean counts at 5 sigma, for an index within `span`.
    width
        The standard deviation of their logarithms.

    Attributes
    ----------
    brightness
        Shape (sources,): those counts over the one at which the source alone gives 5 sigma, at the
        index where that is largest.
    bright, kept_cell
        The sources that are resolved in every sky, and the cells whose events are always kept.
    """

    def __init__(
        self, field: Field, counts: Callable[[float], Floats], span: Range, width: float
    ) -> None:
        self.field, detector, edges = field, field.detector, field.detector.binning.zone_edges
        zone, background = bin_index(edges, field.sources.dec), detector.background
        gammas = np.unique(np.linspace(*span, FIRST_NODES)).tolist()
        spectra = [(Contrast.at(detector, gamma), counts(gamma)) for gamma in gammas]
        self.brightness = np.max([n / own.discovery[zone] for own, n in spectra], axis=0)

        shares = [own.share * np.bincount(zone, n, len(edges) - 1)[:, None] for own, n in spectra]
        in_cap = np.minimum(np.abs(edges[1:]), np.abs(edges[:-1]))[:, None] >= 90 - CAP
        is_crowded = np.ravel(in_cap | (np.max(shares, axis=0) > _KEPT_SHARE))
        # The contrast is that of one more event. A recorded one has less background under it.
        recorded = np.where(background.observed > 0, background.raised / background.expected, 1)
        outshining = recorded * np.max([own.within(_POINT) for own, _ in spectra], axis=0).ravel()
        self.kept_cell = is_crowded | (outshining > _KEPT_CONTRAST)
        self._rare_cell = outshining > _RARE_CONTRAST

        self._variance = float(np.expm1(width**2))
        affordable = _FEW_PAIRS[0 if span.is_free else 1] / field.expected_pairs
        self.bright = _beyond_pooling(self._variance * 25 * self.brightness**2, affordable)

        gammas = np.unique(np.clip(_GAMMAS, *span)).tolist()
        self._spectra = [(field.folded(gamma), counts(gamma)) for gamma in gammas]
        contrast_of = [Contrast.at(detector, gamma) for gamma in gammas]
        self._boxes = Boxes.around(field, self.brightness, width, contrast_of)

    def select(self, sky: Sky) -> Selection:
        """Return the choice for one sky."""
        field = self.field
        hot, is_kept = self._boxes.search(sky.events, self.kept_cell)
        kept = np.flatnonzero(is_kept)
        rare = sky.pair(field.index, kept[self._rare_cell[sky.events.cell[kept]]])
        (hard, counts), multiplets = self._spectra[0], np.zeros(len(hot))
        _multiplets(rare, pair_ratios(rare, hard), counts, multiplets)
        resolved = np.flatnonzero(self.bright | hot | (multiplets > _MULTIPLET / self._variance))

        windows, binning = field.sources.windows, field.detector.binning
        pairs = sky.pair(index_sources(field.ra[resolved], field.dec[resolved], windows, binning))
        for folded, counts in self._spectra:
            least = (_KEPT_PAIR / counts[resolved].clip(1e-30)).astype(np.float32)
            is_strong = pair_ratios(pairs, folded.take(resolved)) > least.repeat(
                np.diff(pairs.start)
            )
            is_kept[pairs.paired[pairs.event[is_strong]]] = True
        return Selection(resolved, pairs, is_kept)


def _beyond_pooling(effect: Floats, affordable: float) -> Mask:
    """Return the sources that are left when the faintest are pooled.

    A source's scatter adds ``effect (chi^2 - 1) / 2`` to ln O, where the `effect` is about
    ``var(n) sum_i r_i^2``. A share `affordable` of all sources costs little to resolve.
    """
    faintest_first, bright = np.argsort(effect, kind="stable"), np.zeros(len(effect), bool)
    ascending = effect[faintest_first]
    error = np.maximum(np.sqrt(np.cumsum(ascending**2 / 2)), 10 * ascending)
    allowed = np.where(np.linspace(1, 0, len(effect)) > affordable, _POOLING_ERROR, _SMALLER_ERROR)
    bright[faintest_first[error > allowed]] = True
    return bright


@kernel(_nrt=False)
def _multiplets(pairs: Pairs, ratio: Singles, counts: Floats, effect: Floats) -> None:
    """Write ``n_j^2 sum_{i<k} r_ij r_kj``. Times n_j's relative variance, that adds to ln O."""
    for j in range(len(effect)):
        before = 0.0
        for p in range(np.uint64(pairs.start[j]), np.uint64(pairs.start[j + 1])):
            effect[j] += before * counts[j] * ratio[p]
            before += counts[j] * ratio[p]

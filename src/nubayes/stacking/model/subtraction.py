"""What a catalogue's signal adds to the events from which the background is estimated.

A source's own events barely bias its flux, except in the small polar caps; the other sources'
events do. So nothing is subtracted in a zone of declination that holds a lone source, or only brief
ones. In any other zone all of the signal is, since subtracting only a part would overestimate
bright fluxes.

The terms of `balance` have the form of a class's, ``observed ln(1 - share T)``, and are listed as
further classes. They serve every zone whose sources are not all brief.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nubayes.arrays import Floats, Indices, Singles, bin_index
from nubayes.stacking.engine.table import Subtraction
from nubayes.stacking.model.background import Background
from nubayes.stacking.model.balance import RATES, Balance, Terms
from nubayes.stacking.model.events import ClassifiedEvents
from nubayes.stacking.model.far_events import FarEvents
from nubayes.stacking.model.poles import CAP
from nubayes.stacking.model.signal import SignalTables, at_gamma
from nubayes.stacking.model.sources.catalog import Catalog
from nubayes.stacking.model.sources.spectrum import TYPICAL_GAMMA
from nubayes.stacking.model.sphere import pixel

_BRIEF = 0.01  # As a share of the livetime.
_SHARED_ZONE = 0.01  # The least chance that two signal events are from other, simultaneous sources.


class Layout(NamedTuple):
    """One sky's subtraction without its shares, and what they are computed from."""

    subtraction: Subtraction
    cell: NDArray[np.intp]  # (classes of events,) among the planned cells
    background_cell: NDArray[np.intp]  # (classes of events,) among all cells
    excess: Floats  # (classes of events,) of far events, over the mean at their declination
    inverse: Floats  # (classes of events,) one over the cell's expected count
    terms: Terms | None  # None if all sources are brief


class SubtractionPlan:
    """The signal in each cell of the background, per event of the zone's sources and by index.

    Parameters
    ----------
    signal, segment
        The signal tables, and each source's segment in them.
    days
        Shape (sources, sets): the livetime for which each source shines.
    duty
        Shape (sources,): that as a share of all livetime.
    """

    def __init__(
        self,
        sources: Catalog,
        signal: SignalTables,
        segment: Indices,
        days: Floats,
        duty: Floats,
        background: Background,
    ) -> None:
        binning = background.binning
        exposure = (sources.weight / sources.weight.max()).clip(1e-100)[:, None] * days
        counts = (exposure * np.exp(at_gamma(signal.log_rate, TYPICAL_GAMMA))[segment]).sum(axis=1)
        zone = bin_index(binning.zone_edges, sources.dec)
        share = counts / np.bincount(zone, counts)[zone]
        others = np.where(np.abs(sources.dec) > 90 - CAP, 1, 1 - share)
        shared = np.bincount(zone, share * others * duty, binning.n_zones) > _SHARED_ZONE
        self._balanced = shared | (np.bincount(zone, share * duty, binning.n_zones) > _BRIEF)
        # The engine numbers those zones from 1, and puts all others in its zone 0.
        number = np.where(self._balanced, np.cumsum(self._balanced), 0).astype(np.int32)
        self._source_zone, self._n_zones = number[zone], int(self._balanced.sum()) + 1

        zone_exposure = np.zeros((binning.n_zones, *signal.log_rate.shape[1:]))
        np.add.at(zone_exposure, (zone, segment), exposure)
        events = zone_exposure * np.exp(signal.log_rate)[:, None]  # index, zone, segment, set
        self._near, self._far = _signal_by_cell(events[:, shared], signal)
        cells = np.arange(binning.n_zones * signal.probability[0, 0].size).reshape(len(shared), -1)
        self._cells, self._cell_zone = cells[shared].ravel(), number[shared].repeat(cells.shape[1])

        self._far_events = far = FarEvents.of(sources.ra, sources.dec, counts * duty, binning)
        area = far.area[shared] if far else np.ones((shared.sum(), 1))
        self._area = area.repeat(cells.shape[1], axis=0)  # (planned cells, levels)
        self._excess = far.excess if far else np.zeros((binning.n_zones, 1))

        self._terms = None
        if self._balanced.any():
            by_segment = events.sum(axis=1) / events.sum(axis=(1, 2, 3))[:, None, None]
            balance = Balance(
                sources.dec, segment, zone, counts, share, duty, by_segment, shared, signal, binning
            )
            self._terms = Terms(balance, background)

    @property
    def counts_all_events(self) -> bool:
        """Whether events far from every source matter too, through their level."""
        return self._far_events is not None

    def lay_out(self, events: ClassifiedEvents, paired: Indices, background: Background) -> Layout:
        """Sort one sky's events into classes: the background's cells, split by level."""
        n_levels, n_classes = self._area.shape[1], len(background.expected) // len(self._excess)
        slot, observed = events.cell[paired], background.observed[:, None]
        if far := self._far_events:
            slot = slot * n_levels + far.level[pixel(events.ra[paired], events.dec[paired])]
            observed = far.count(events, len(observed))
        observed = observed[self._cells]
        expected = background.observed[self._cells, None] * self._area
        cell, level = np.nonzero(observed + expected)
        slot_class = np.zeros(len(background.expected) * n_levels, np.int32)
        slot_class[self._cells[cell] * n_levels + level] = np.arange(1, len(cell) + 1)
        zone, term_zone = self._cell_zone[cell], np.arange(1, self._n_zones).repeat(len(RATES))
        none = np.zeros(len(term_zone))
        subtraction = Subtraction(
            event_class=slot_class[slot],
            source_zone=self._source_zone,
            class_zone=np.hstack([0, zone, term_zone], dtype=np.int32),
            share=np.hstack([0, np.zeros(len(cell)), np.tile(-RATES, self._n_zones - 1)]),
            observed=np.hstack([0, observed[cell, level], none]),
            expected=np.hstack([0, expected[cell, level], none]),
            n_zones=self._n_zones,
        )
        terms = self._terms
        if terms and background is not terms.background:
            terms = Terms(terms.balance, background)
        cell_of_all = self._cells[cell]
        excess = self._excess[cell_of_all // n_classes, level]
        inverse = 1 / background.expected[cell_of_all]
        return Layout(subtraction, cell, cell_of_all, excess, inverse, terms)

    def subtraction(self, layout: Layout, gamma: float) -> Subtraction:
        """Return a sky's subtraction at a spectral index."""
        if layout.terms is None:
            return layout.subtraction
        signal = at_gamma(self._near, gamma)[layout.cell]
        if self._far_events:
            signal = signal - at_gamma(self._far, gamma)[layout.cell] * layout.excess
        share, observed = layout.subtraction.share.copy(), layout.subtraction.observed.copy()
        share[1 : 1 + len(signal)] = signal * layout.inverse
        factors = at_gamma(layout.terms, gamma)[self._balanced]
        observed[1 + len(signal) :] = np.ravel(factors / RATES)
        return layout.subtraction._replace(share=share, observed=observed)


def _signal_by_cell(events: Floats, signal: SignalTables) -> tuple[Singles, Singles]:
    """Return the share of a zone's signal in each cell, within and beyond the pairing radius.

    `events` has shape (indices, zones, segments, sets), and the results have (indices, cells).
    """
    events = events / events.sum(axis=(2, 3), keepdims=True).clip(1e-300)
    weights = events.transpose(0, 3, 1, 2)  # index, set, zone, segment

    def averaged(probability: Singles) -> Singles:
        # Summed in double precision: single sums depend on the processor in their seventh digit.
        mean = weights @ probability.swapaxes(1, 2)
        return np.asarray(mean.swapaxes(1, 2).reshape(len(events), -1), dtype=np.float32)

    return averaged(signal.probability), averaged(signal.far_probability)

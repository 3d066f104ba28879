"""The correction that makes the likelihood level at zero signal, on average over scrambles.

The likelihood charges each expected signal event its exposure a, and the pairs pay that back:
over scrambles, their ratios add up to a if the events lie just as the background's estimate says.
Real events do not. Some classes are empty, and others lie unevenly in their zone. The sum misses a
by a few percent, which is a whole standard deviation for a deep catalogue.

So each event's ratios are averaged over right ascension, to u_i for one signal event of the zone.
In class c they add up to d_c more than the class's exposure. For T events in the zone,

    ln L  +=  - sum_c d_c g(k_c) - sum_i v_i^2 g'(k_c + |v_i| / 2),     g(k) = ln(1 + k T) / k,

where v_i is u_i less the share that is subtracted from its class. While ``k T`` is small, the terms
are ``-d T + v^2 T^2 / 2``: they leave the likelihood of the right ascensions alone, which is all
that scrambles test. They fade once a source stands out of the class's background, at ``k T = 1``.
An event at the source then counts in full, so its absence must too, as in Poisson statistics.
"""

import math
from typing import Any

import numpy as np
import scipy
from numba.extending import register_jitable
from numpy.typing import NDArray

from nubayes.arrays import Floats, Indices, Mask, bin_index
from nubayes.compiled import kernel
from nubayes.stacking.model.background import ROW_DECS, Background
from nubayes.stacking.model.binning import Binning
from nubayes.stacking.model.footprint import FOOTPRINT_GAMMAS, Footprint, footprint, typical_density
from nubayes.stacking.model.signal import GAMMAS, SignalTables
from nubayes.stacking.model.sphere import solid_angles

_STEP = 8.0
#: Each k is shared between its neighbours on this ladder, so that a zone needs few terms.
RATES = 1e-5 * _STEP ** np.arange(12)
#: k is T's factor in a typical event's ``n_j r_ij``, times one of these: below and in the spectra's
#: tails. They were chosen to level the fit's bias on real tracks; see docs/stacking-methods.md.
_FADING, _TAIL_FADING = 0.7, 1.4


class Balance:
    """The terms of a catalogue, as far as they do not depend on the events.

    Parameters
    ----------
    dec, segment, zone
        Shape (sources,): degrees, the segment of `signal`, and the zone of the background.
    counts, share, duty
        Shape (sources,): the relative number of events, that as a share of the zone's, and the
        share of the livetime in which they come.
    events
        Shape (indices, segments, sets): the relative number of events.
    subtracted
        Shape (zones,): whether the zone's signal is subtracted from its background.
    """

    def __init__(
        self,
        dec: Floats,
        segment: Indices,
        zone: NDArray[np.intp],
        counts: Floats,
        share: Floats,
        duty: Floats,
        events: Floats,
        subtracted: Mask,
        signal: SignalTables,
        binning: Binning,
    ) -> None:
        self.subtracted = subtracted
        self.footprint = footprint(dec, segment, counts, signal, binning)
        self.segment_zone = np.zeros(events.shape[1], np.int32)
        self.segment_zone[segment] = zone
        # For each index: the signal by segment and class, and each zone's events.
        self.signal = np.reshape(events[..., None] * signal.probability, (*events.shape[:2], -1))
        totals = [np.bincount(self.segment_zone, e, binning.n_zones) for e in events.sum(axis=2)]
        self.total = np.clip(totals, 1e-100, None)[..., None]

        # A row's second-order terms go with the zone that gives most of its signal.
        row, _, reaching, landing = self.footprint
        given = np.zeros((len(ROW_DECS), binning.n_zones))
        weight = np.bincount(segment, counts)[reaching] * landing.sum(axis=(1, 2), dtype=float)
        np.add.at(given, (row, self.segment_zone[reaching]), weight)
        self.row_owner = given.argmax(axis=1).astype(np.int32)

        # A source's k is its zone's, times its share of the zone's events, over its duty. So the
        # sources spread each step of the ladder: by zone, a matrix of shape (rates, rates).
        region = bin_index(binning.region_edges, binning.zone_edges[:-1])
        density = typical_density(signal, binning)[region]
        self.contrast = solid_angles(binning.zone_edges)[:, None] * density
        self.typical_share = np.exp(
            np.bincount(zone, scipy.special.xlogy(share, share / duty), binning.n_zones)
        )
        self.spread = np.zeros((binning.n_zones, len(RATES), len(RATES)))
        for step, rate in enumerate(RATES):
            lower, rest = _on_ladder(rate * share / duty)
            np.add.at(self.spread[:, step], (zone, lower), share * (1 - rest))
            np.add.at(self.spread[:, step], (zone, lower + 1), share * rest)


class Terms:
    """The terms for the events of one background.

    Indexed as `GAMMAS` is, it gives the factor of each ``g(rate)``, of shape (zones, rates).
    """

    def __init__(self, balance: Balance, background: Background) -> None:
        self.balance, self.background, shape = balance, background, balance.contrast.shape
        self._inverse = 1 / background.expected.reshape(shape)
        fading = np.where(background.in_tail, _TAIL_FADING, _FADING) / background.raised
        self._contrast = balance.contrast * fading.reshape(shape)
        self._known: dict[int, Floats] = {}

    def __getitem__(self, node: int) -> Floats:
        if node not in self._known:
            self._known[node] = self._at(node)
        return self._known[node]

    def _at(self, node: int) -> Floats:
        balance, background, total = self.balance, self.background, self.balance.total[node]
        exposure, pays, squares, cubes = _moments(
            balance.footprint,
            float(np.interp(GAMMAS[node], FOOTPRINT_GAMMAS, (0, 1))),
            balance.signal[node],
            balance.segment_zone,
            balance.row_owner,
            balance.subtracted,
            background.in_rows,
            background.counted,
            self._inverse,
        )
        rate = exposure / total * self._contrast
        misses = (pays - exposure) / total
        first = np.einsum("zk,zkl->zl", _by_rate(misses, rate), balance.spread)
        rate = rate * balance.typical_share[:, None] + 0.5 * cubes / squares.clip(1e-300) / total
        # g' is the difference of g between neighbouring steps, over that of their rates.
        second = _by_rate(squares / total**2, rate / math.sqrt(_STEP))[:, :-1] / np.diff(RATES)
        return np.asarray(np.diff(second, prepend=0, append=0) - first)


@kernel
def _moments(
    footprint: Footprint,
    softness: float,
    signal: Floats,
    segment_zone: Indices,
    row_owner: Indices,
    subtracted: Mask,
    in_rows: Floats,
    counted: Floats,
    inverse: Floats,
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the exposure, what the pairs pay, and the sums of v^2 and |v|^3, by zone and class.

    `softness` runs from 0 to 1 between the footprint's indices, `signal` is by segment and class,
    and `inverse` is one over the background's expected counts.
    """
    n_classes = signal.shape[1]
    exposure, pays = np.zeros(inverse.shape), np.zeros(inverse.shape)
    squares, cubes = np.zeros(inverse.shape), np.zeros(inverse.shape)
    for segment in range(len(segment_zone)):
        for c in range(n_classes):
            exposure[segment_zone[segment], c] += signal[segment, c]
    in_row = np.zeros(n_classes)  # The sum of u over the row's events.
    for entry in range(len(footprint.row)):
        row = footprint.row[entry]
        segment, zone = footprint.segment[entry], footprint.row_zone[entry]
        own, hard, soft = signal[segment], footprint.landing[entry, 0], footprint.landing[entry, 1]
        pay = pays[segment_zone[segment]]
        for c in range(n_classes):
            landing = hard[c] + softness * (soft[c] - hard[c])
            paid = own[c] * landing * counted[row, c] * inverse[zone, c]
            pay[c] += paid
            in_row[c] += paid
        if entry == len(footprint.row) - 1 or footprint.row[entry + 1] != row:
            for c in range(n_classes):
                share = exposure[zone, c] * inverse[zone, c] if subtracted[zone] else 0.0
                count = in_rows[row, c]
                v = abs(in_row[c] / max(count, 1) - share)
                squares[row_owner[row], c] += count * v * v
                cubes[row_owner[row], c] += count * v * v * v
                in_row[c] = 0
    return exposure, pays, squares, cubes


@kernel
def _by_rate(values: Floats, rates: Floats) -> Floats:
    """Return each zone's sum of the classes' values, at each of the `RATES`."""
    sums = np.zeros((len(values), len(RATES)))
    for zone in range(len(values)):
        for c in range(values.shape[1]):
            if values[zone, c] != 0:
                lower, rest = _on_ladder(rates[zone, c])
                sums[zone, lower] += values[zone, c] * (1 - rest)
                sums[zone, lower + 1] += values[zone, c] * rest
    return sums


@register_jitable
def _on_ladder(rate: Any) -> tuple[Any, Any]:
    """Return the step of `RATES` below a rate, and the share that goes to the next step."""
    place = np.log(np.maximum(rate / RATES[0], 1)) / math.log(_STEP)
    place = np.minimum(place, len(RATES) - 1.001)
    return np.int64(place), place % 1

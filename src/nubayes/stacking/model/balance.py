"""The correction that makes the likelihood level at zero signal, on average over scrambles.

The likelihood charges each expected signal event its exposure a, and the pairs pay that back:
over scrambles, their ratios add up to a if the events lie just as the background's estimate says.
Real events do not. Some classes are empty, and others lie unevenly in their zone. The sum misses a
by a few percent, which is a whole standard deviation for a deep catalogue.

So the miss d_c of each class c is measured from the events' own declinations, and taken off:

    ln L  -=  sum_c d_c ln(1 + k_c T) / k_c,

for T expected events in the zone. At T = 0 this cancels the mean slope. It fades once a source
stands out of the class's background, at ``k_c T = 1``. An event at the source then counts in full
wherever it lies, so the absence of one must count in full too, as in plain Poisson statistics.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from nubayes.arrays import Floats, Indices, Singles, bin_index
from nubayes.compiled import kernel
from nubayes.stacking.model.background import ROW_DECS, ROW_EDGES, ROW_GROUP, Background
from nubayes.stacking.model.binning import Binning
from nubayes.stacking.model.signal import SignalTables, at_gamma
from nubayes.stacking.model.sources.spectrum import TYPICAL_GAMMA
from nubayes.stacking.model.sphere import solid_angles

#: Each k is shared between its neighbours on this ladder, so that a zone needs few terms.
RATES = 1e-6 * 8.0 ** np.arange(10)
#: A point spread's faint outskirts fade last, so k is this share of its typical value. The factor
#: levels the fit's bias on three seasons of tracks; 0.5 or 1 would move it by up to 0.3 sigma.
_FADING = 0.7


class Balance:
    """Measures how the events miss the background's estimate, as seen from a catalogue.

    Parameters
    ----------
    dec, segment, zone
        Shape (sources,): degrees, the segment of `signal`, and the zone of the background.
    share, duty
        Shape (sources,): the share of its zone's events that each gives, and the share of the
        livetime in which they come.
    segment_share
        Shape (indices, segments, sets): the share of its zone's events that each segment gives.
    """

    def __init__(
        self,
        dec: Floats,
        segment: Indices,
        zone: NDArray[np.intp],
        share: Floats,
        duty: Floats,
        segment_share: Floats,
        signal: SignalTables,
        binning: Binning,
    ) -> None:
        self.segment_share, self.probability = segment_share, signal.probability
        self.segment_zone = np.zeros(segment_share.shape[1], np.int32)
        self.segment_zone[segment] = zone
        share = share.clip(1e-100)
        self._segment_region = np.zeros(len(self.segment_zone), np.int32)
        self._segment_region[segment] = bin_index(binning.region_edges, dec)
        self._sources = np.zeros((len(self.segment_zone), len(ROW_DECS)))
        np.add.at(self._sources, (segment, bin_index(ROW_EDGES, dec)), share)
        self._sources /= self._sources.sum(axis=1, keepdims=True)
        self._landing, peak = _point_spreads(signal, binning)

        # A typical source's share of its zone, over the share of that zone's sky and time in which
        # its events come.
        typical = np.exp(np.bincount(zone, share * np.log(share / duty), binning.n_zones))
        region = bin_index(binning.region_edges, binning.zone_edges[:-1])
        self._contrast = (
            (typical * solid_angles(binning.zone_edges))[:, None] * peak[region] * _FADING
        )

    def misses(self, background: Background) -> "Misses":
        """Return the misses of the events from which `background` was estimated."""
        expected = background.expected.reshape(self._contrast.shape)
        zone = bin_index(background.binning.zone_edges, ROW_DECS)
        seen = _occupancy(
            self._sources,
            self._segment_region,
            self._landing,
            background.counted,
            1 / expected,
            zone,
        )
        return Misses(self, seen, self._contrast / background.raised.reshape(expected.shape))


@dataclass(frozen=True, eq=False)
class Misses:
    """Indexed as `GAMMAS` is, it gives the sums of d by zone and by rate k.

    Attributes
    ----------
    occupancy
        Shape (segments, sets x classes): the density of events over its estimate, where the
        segment's signal lands.
    contrast
        Shape (zones, sets x classes): k over the class's share of the signal.
    """

    balance: Balance
    occupancy: Floats
    contrast: Floats
    _known: dict[int, Floats] = field(default_factory=dict)

    def __getitem__(self, node: int) -> Floats:
        if node not in self._known:
            balance = self.balance
            self._known[node] = _sum_by_rate(
                balance.segment_zone,
                balance.segment_share[node],
                balance.probability[node].reshape(self.occupancy.shape),
                self.occupancy,
                self.contrast,
            )
        return self._known[node]


def _point_spreads(signal: SignalTables, binning: Binning) -> tuple[Floats, Floats]:
    """Return what the point spreads give, by region and by set and class.

    Returns
    -------
    landing
        Shape (regions, rows, sets x classes): the share of a source's events in each row about its
        own. A ring is uniform in its bearing, so its declinations follow the arcsine law.
    density
        Shape (regions, sets x classes): per steradian, at a typical event. It is a geometric mean.
    """
    height, radii = np.diff(ROW_EDGES)[0], binning.typical_radii
    offsets, reach = (
        (np.arange(binning.rings) + 0.5) / binning.rings,
        math.ceil(radii.max() / height),
    )
    profile = at_gamma(signal.profile, TYPICAL_GAMMA).astype(float)
    profile = profile.reshape(binning.n_regions, -1, len(radii), binning.rings)
    profile = profile.repeat(binning.energy_bins_per_profile, axis=1)  # region, energy, error, ring
    shares = profile * offsets / (profile @ offsets)[..., None]
    edges = height * (np.arange(-reach, reach + 2) - 0.5)
    by_ring = np.diff(np.arcsin((edges / np.outer(radii, offsets)[..., None]).clip(-1, 1))) / np.pi
    landing = np.einsum("gper,erd->gdpe", shares, by_ring, order="C")
    density = np.exp(xlogy(shares, profile).sum(axis=3)) / np.radians(radii) ** 2
    return landing.reshape(*landing.shape[:2], -1), density.reshape(len(density), -1)


@kernel
def _occupancy(
    sources: Floats,
    region: Indices,
    landing: Floats,
    counted: Floats,
    inverse: Floats,
    zone: NDArray[np.intp],
) -> Floats:
    """Return the mean of `counted` over the expected count, where each segment's events land.

    `sources` has shape (segments, rows), `inverse` (zones, sets x classes), and `zone` (rows,).
    """
    mean, reach = np.zeros((len(sources), counted.shape[1])), landing.shape[1] // 2
    for segment, row in np.ndindex(sources.shape):
        share = sources[segment, row]
        for step in range(landing.shape[1] if share > 0 else 0):
            there = ROW_GROUP[min(max(row + step - reach, 0), len(counted) - 1)]
            lands, ours, theirs = (
                landing[region[segment], step],
                counted[there],
                inverse[zone[there]],
            )
            for c in range(len(lands)):
                mean[segment, c] += share * lands[c] * ours[c] * theirs[c]
    return mean


@kernel
def _sum_by_rate(
    segment_zone: Indices, share: Floats, probability: Singles, occupancy: Floats, contrast: Floats
) -> Floats:
    """Return the sum of d at each of the `RATES`, of shape (zones, rates)."""
    signal, miss = np.zeros(contrast.shape), np.zeros(contrast.shape)
    n_classes = contrast.shape[1] // share.shape[1]
    for segment, zone in enumerate(segment_zone):
        for s in range(share.shape[1]):
            for c in range(s * n_classes, (s + 1) * n_classes):
                events = share[segment, s] * probability[segment, c]
                signal[zone, c] += events
                miss[zone, c] += events * (occupancy[segment, c] - 1)
    sums = np.zeros((len(contrast), len(RATES)))
    for zone, c in np.ndindex(contrast.shape):
        if signal[zone, c] > 0:
            rate = signal[zone, c] * contrast[zone, c]
            place = math.log(rate / RATES[0]) / math.log(RATES[1] / RATES[0])
            place = min(max(place, 0.0), len(RATES) - 1.001)
            lower = int(place)
            sums[zone, lower] += miss[zone, c] * (lower + 1 - place)
            sums[zone, lower + 1] += miss[zone, c] * (place - lower)
    return sums

"""A map of the signal that lands beyond the pairing radius, for catalogues whose sources cluster.

Such far events count as background. Where sources cluster, they raise the background around every
source, and would pass for near ones. So the sky is split into levels of their density.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nubayes.arrays import Floats, bin_index
from nubayes.compiled import kernel
from nubayes.stacking.engine.simd import unsigned
from nubayes.stacking.model.binning import Binning
from nubayes.stacking.model.events import ClassifiedEvents
from nubayes.stacking.model.sphere import COLUMNS, ROWS, pixel

_ROW_DECS = np.linspace(-90, 90, ROWS + 1)[:-1] + 90 / ROWS
_LEVEL_EDGES = np.array([0, 0.5, 0.9, 1.2, 1.7, 3.5, 10, np.inf])  # Over the row's mean density.
_CLUSTERED = 0.05  # Below this share of clustering in the signal's contrast, the bias is under 2%.
_FEW_SOURCES = 20
_MOST_GAINED = 1.5  # A zone's few faint sources should not answer for its bright neighbours.
_BRIGHTEST = 0.95  # The quantile of the sources' counts at which they are capped.


@dataclass(frozen=True, eq=False)
class FarEvents:
    """The levels of the far events' density.

    Attributes
    ----------
    level
        Shape (rows, columns): each pixel's level.
    area, excess
        Shape (zones, levels): the level's share of the zone, and by how much its density exceeds
        the mean at its declination, as a share of what the zone's own sources give.
    """

    level: NDArray[np.uint8]
    area: Floats
    excess: Floats

    @classmethod
    def of(cls, ra: Floats, dec: Floats, counts: Floats, binning: Binning) -> "FarEvents | None":
        """Map them for sources at positions in degrees. Return None if those hardly cluster."""
        if len(ra) < _FEW_SOURCES:
            return None
        # With scatter, the many faint sources set the total. The cap keeps a few bright ones from
        # dominating the map.
        counts = np.minimum(counts, np.quantile(counts[counts > 0], _BRIGHTEST))
        share = counts / counts.sum()
        if (absolute := _density(ra, dec, share, binning)) is None:
            return None
        mean = absolute.mean(axis=1, keepdims=True)
        density = np.where(mean > 1e-12, absolute / mean.clip(1e-12), 1.0).clip(0)
        level, n_levels = bin_index(_LEVEL_EDGES, density), len(_LEVEL_EDGES) - 1
        slot = (bin_index(binning.zone_edges, _ROW_DECS)[:, None] * n_levels + level).ravel()
        pixel_area = np.cos(np.radians(_ROW_DECS)).repeat(COLUMNS)

        def by_zone_and_level(values: Floats) -> Floats:
            sums = np.bincount(slot, values, binning.n_zones * n_levels)
            return sums.reshape(-1, n_levels).astype(float)

        area = by_zone_and_level(pixel_area)
        excess = by_zone_and_level(pixel_area * (density.ravel() - 1))
        # A narrow zone loses many of its far events to its neighbours, and gains theirs.
        landed = by_zone_and_level(pixel_area * absolute.ravel()).sum(axis=1)
        sent = np.bincount(bin_index(binning.zone_edges, dec), share, binning.n_zones)
        excess *= np.minimum(landed / sent.clip(1e-300), _MOST_GAINED)[:, None]
        shares = area / area.sum(axis=1, keepdims=True).clip(1e-300)
        return cls(level.astype(np.uint8), shares, excess / area.clip(1e-300))

    def count(self, events: ClassifiedEvents, n_cells: int) -> Floats:
        """Return the events in each cell of the background, of shape (cells, levels)."""
        counts = np.zeros((n_cells, self.area.shape[1]))
        _count(self.level, events, counts)
        return counts


@kernel(_nrt=False)
def _count(level: NDArray[np.uint8], events: ClassifiedEvents, counts: Floats) -> None:
    for i in range(len(events.ra)):
        row, column = pixel(events.ra[i], events.dec[i])
        counts[unsigned(events.cell[i]), level[unsigned(row), unsigned(column)]] += 1


def _density(ra: Floats, dec: Floats, share: Floats, binning: Binning) -> Floats | None:
    """Return a map of the far events' share per square degree; None if sources hardly cluster."""
    from astropy.coordinates import angular_separation

    sources = np.zeros((ROWS, COLUMNS))
    np.add.at(sources, pixel(np.radians(ra % 360), np.radians(dec)), share)

    # Each row of sources is convolved with the point spread's tail, by an FFT in right ascension.
    spectra, density = np.fft.rfft(sources), np.zeros((ROWS, COLUMNS))
    decs, turns = np.radians(_ROW_DECS), np.linspace(0, 2 * np.pi, COLUMNS, endpoint=False)
    inner, outer = binning.far_offsets
    for row in np.flatnonzero(sources.any(axis=1)):
        band = np.abs(_ROW_DECS - _ROW_DECS[row]) < outer
        angle = angular_separation(0.0, decs[row], turns, decs[band, None])
        chord = np.degrees(2 * np.sin(angle / 2))
        tail = np.where(
            (chord > inner) & (chord < outer), chord.clip(inner) ** -binning.far_slope, 0
        )
        tail /= (tail * np.cos(decs[band, None])).sum() * (180 / ROWS) * (360 / COLUMNS)
        density[band] += np.fft.irfft(np.fft.rfft(tail) * spectra[row], COLUMNS)

    mean = density.mean(axis=1, keepdims=True)
    from_neighbours = float((sources * (density - mean)).sum())
    from_themselves = (share**2).sum() / binning.near_area
    if from_neighbours < _CLUSTERED * (from_neighbours + from_themselves):
        return None
    return density

"""A map of the signal that lands beyond the pairing radius, for catalogues whose sources cluster.

Such far events count as background. Where sources cluster, they raise the background around every
source, and would pass for near ones. So the sky is split into levels of their density.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nubayes.arrays import Floats, Indices, bin_index
from nubayes.stacking.model.binning import Binning

_ROWS, _COLUMNS = 180, 360  # Pixels of one degree in declination and right ascension.
_ROW_DECS = np.linspace(-90, 90, _ROWS + 1)[:-1] + 90 / _ROWS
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

    level: NDArray[np.intp]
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
        pixel_area = np.cos(np.radians(_ROW_DECS)).repeat(_COLUMNS)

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
        return cls(level, shares, excess / area.clip(1e-300))

    def level_at(self, ra: Floats, dec: Floats) -> NDArray[np.intp]:
        """Return the level at positions in radians."""
        return self.level[_pixel(ra, dec)]


def _pixel(ra: Floats, dec: Floats) -> tuple[Indices, Indices]:
    """Return the row and column of positions in radians."""
    row = (dec * (_ROWS / np.pi) + _ROWS / 2).astype(np.int32)
    column = (ra * (_COLUMNS / (2 * np.pi))).astype(np.int32)
    return np.minimum(row, _ROWS - 1), np.minimum(column, _COLUMNS - 1)


def _density(ra: Floats, dec: Floats, share: Floats, binning: Binning) -> Floats | None:
    """Return a map of the far events' share per square degree; None if sources hardly cluster."""
    from astropy.coordinates import angular_separation

    sources = np.zeros((_ROWS, _COLUMNS))
    np.add.at(sources, _pixel(np.radians(ra % 360), np.radians(dec)), share)

    # Each row of sources is convolved with the point spread's tail, by an FFT in right ascension.
    spectra, density = np.fft.rfft(sources), np.zeros((_ROWS, _COLUMNS))
    decs, turns = np.radians(_ROW_DECS), np.linspace(0, 2 * np.pi, _COLUMNS, endpoint=False)
    inner, outer = binning.far_offsets
    for row in np.flatnonzero(sources.any(axis=1)):
        band = np.abs(_ROW_DECS - _ROW_DECS[row]) < outer
        angle = angular_separation(0.0, decs[row], turns, decs[band, None])
        chord = np.degrees(2 * np.sin(angle / 2))
        tail = np.where(
            (chord > inner) & (chord < outer), chord.clip(inner) ** -binning.far_slope, 0
        )
        tail /= (tail * np.cos(decs[band, None])).sum() * (180 / _ROWS) * (360 / _COLUMNS)
        density[band] += np.fft.irfft(np.fft.rfft(tail) * spectra[row], _COLUMNS)

    mean = density.mean(axis=1, keepdims=True)
    from_neighbours = float((sources * (density - mean)).sum())
    from_themselves = (share**2).sum() / binning.near_area
    if from_neighbours < _CLUSTERED * (from_neighbours + from_themselves):
        return None
    return density

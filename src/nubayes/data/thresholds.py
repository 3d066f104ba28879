"""Restores the selection's energy threshold to smearing tables with wide bands of declination.

In the southern sky, a cut on the reconstructed energy removes atmospheric muons, and the cut moves
with declination. A wide band averages over that, but the finely binned effective area still shows
it. So each slice of a band gets a smooth factor ``t(E_rec)`` on the band's ``P(E_rec | E)``, with

    A_slice(E) / A_band(E) = sum over E_rec of P(E_rec | E) t(E_rec).

Events that land far from their source meet the cut of another declination. They get one factor of
their own, near 1. Below a slice's threshold they make up most of its area.

In northern bands the area changes through absorption in the Earth, which this fit would mistake for
a cut. There, a slice's reconstructed energies shift in proportion to ln(A_slice / A_band). Towards
the vertical, tracks also get lower energies and larger angular errors. The area does not show that,
but the release's events do: they are neutrinos too, and each slice follows its own.
"""

import itertools
from dataclasses import replace

import numpy as np
import scipy

from nubayes.arrays import Floats, bin_index
from nubayes.data.response import EffectiveArea, Response, Smearing

_WIDE_BAND = 0.25  # In sin(dec). IceTracks-DR2's bands span up to 0.1, the 10-year ones from 0.35.
_STEEP_FROM = -25.0  # Degrees. From here to the horizon a slice takes one area bin, elsewhere two.
_RECONSTRUCTED_EDGES = np.linspace(1, 6.4, 28)  # Of t, in log10(E / GeV). The outer bins are open.
_N_FACTORS = len(_RECONSTRUCTED_EDGES)  # One for each bin, and the last for far events.
_FAR_OFFSET = 2.5  # Degrees from the source.
_HIGHEST_ENERGY = 5.5  # Above this true energy, the area follows the ice's depth, not the cut.
_AREA_ERROR = 0.1  # Of ln A, where events are many.
_SPARSE_SHARE = 0.1  # An energy with this share of the richest one's events has half the weight.
_CURVATURE_SCALE = 0.15  # Of the second differences of ln t.
_FAR_SCALE = 0.3  # Of ln t for far events.
_NORTHERN_SHIFT = 0.15  # In log10 E_rec per ln A: the slope in IceTracks-DR2's northern tables.
_EVENTS_SHIFT = 0.5  # Of the change in the events' mean log10 E_rec. The area gives the rest.
_ERROR_EDGES = np.linspace(-0.76, 0.44, 9)  # In log10 of degrees. The outer bins are open.
_PRIOR_EVENTS = 30.0  # A slice with fewer events leans on its band.


def with_thresholds(response: Response, events: Floats) -> Response:
    """Return the response with its wide bands sliced; without any, the same object.

    `events` are the rows of the seasons that have this response.
    """
    area, smearing = response.area, response.smearing
    slices = [_slice_edges(*band, area) for band in itertools.pairwise(smearing.dec_edges)]
    if all(len(edges) == 2 for edges in slices):
        return response
    probability = np.diff(smearing.cumulative)
    log_energy, log_offset, log_error = smearing.boxes.reshape(-1, 3, 2).mean(axis=2).T
    kind = bin_index(_RECONSTRUCTED_EDGES, log_energy)
    kind[10**log_offset > _FAR_OFFSET] = _N_FACTORS - 1
    error_bin = bin_index(_ERROR_EDGES, log_error)
    boxes, fractions = [], []
    for edges, first, last in zip(slices, smearing.first, smearing.last, strict=True):
        cells = list(map(slice, first, last))
        migration = np.array(
            [np.bincount(kind[c], probability[c], _N_FACTORS) for c in cells], float
        )
        (band_area,) = _mean_area(area, edges[[0, -1]], smearing.energy_edges)
        areas = _mean_area(area, edges, smearing.energy_edges)
        for slice_area, by_error, shift in zip(areas, *_changes(events, edges), strict=True):
            log_ratio = np.log((slice_area + 1e-30) / (band_area + 1e-30)) * (slice_area > 0)
            moves = np.zeros((len(cells), 6), np.float32)
            if edges[0] < 0:
                weight = _fit_factor(migration, slice_area, log_ratio, smearing.energy_edges)[kind]
            else:
                weight = by_error[error_bin]
                moves[:, :2] = (_NORTHERN_SHIFT * log_ratio[:, None] + shift).round(3)
            for cell, move in zip(cells, moves, strict=True):
                passing = probability[cell] * weight[cell]
                boxes.append(smearing.boxes[cell] + move)
                fractions.append(passing / passing.sum())
    sizes = np.reshape([len(cell) for cell in boxes], (-1, smearing.first.shape[1]))
    last = sizes.cumsum().reshape(sizes.shape)
    sliced = Smearing(
        energy_edges=smearing.energy_edges,
        dec_edges=np.unique(np.concatenate(slices)),
        first=last - sizes,
        last=last,
        boxes=np.vstack(boxes),
        cumulative=np.append(0, np.concatenate(fractions).cumsum()),
    )
    return replace(response, smearing=sliced)


def _slice_edges(low: float, high: float, area: EffectiveArea) -> Floats:
    """Return the declinations at which to cut a band, with its own two edges."""
    if np.ptp(np.sin(np.radians([low, high]))) < _WIDE_BAND:
        return np.array([low, high])
    steep = (area.dec_edges > _STEEP_FROM) & (area.dec_edges <= 0)
    edges = np.union1d(area.dec_edges[::2], area.dec_edges[steep])
    # A band that crosses the horizon keeps its northern part whole.
    return np.array([low, *edges[(low < edges) & (edges < high) & (low * edges >= 0)], high])


def _changes(events: Floats, edges: Floats) -> tuple[Floats, Floats]:
    """Return how each slice's events differ from those of the whole band.

    That is a factor for each bin of angular error, and a shift of log10 E_rec.
    """
    _, log_energy, error, _, dec = events[(edges[0] <= events[:, 4]) & (events[:, 4] < edges[-1])].T
    place, counts = bin_index(edges, dec), np.zeros((len(edges) - 1, len(_ERROR_EDGES) - 1))
    np.add.at(counts, (place, bin_index(_ERROR_EDGES, np.log10(error))), 1)
    in_band, in_slice = counts.sum(axis=0) + 1, counts.sum(axis=1) + _PRIOR_EVENTS
    excess = np.bincount(place, log_energy - log_energy.sum() / max(len(dec), 1), len(counts))
    return counts * in_band.sum() / in_band + _PRIOR_EVENTS, _EVENTS_SHIFT * excess / in_slice


def _mean_area(area: EffectiveArea, dec_edges: Floats, energy_edges: Floats) -> Floats:
    """Return the area in other bins, averaged over solid angle and over an E^-2 spectrum."""
    sines = [np.sin(np.radians(edges)) for edges in (dec_edges, area.dec_edges)]
    fluxes = [-(10**-edges) for edges in (energy_edges, area.energy_edges)]
    return _overlap(*sines) @ area.area @ _overlap(*fluxes).T


def _overlap(edges: Floats, old_edges: Floats) -> Floats:
    """Return the share of each bin that lies in each old bin."""
    clipped = np.clip(old_edges, edges[:-1, None], edges[1:, None])
    return np.diff(clipped) / np.diff(edges)[:, None]


def _fit_factor(migration: Floats, area: Floats, log_ratio: Floats, energy_edges: Floats) -> Floats:
    """Return a slice's t, for the band's `migration` of shape (true energies, factors).

    The tables' lowest energies rest on a handful of simulated events. So each energy counts by its
    events from an E^-2.5 source, and a penalty keeps t from following their noise. It is on the
    curvature of ln t, so that t goes on falling below the cut, where the area says little.
    """
    used = (area > 0) & (energy_edges[1:] <= _HIGHEST_ENERGY)
    if not used.any():
        return np.ones(_N_FACTORS)
    migration, log_ratio = migration[used], log_ratio[used]
    events = (area * -np.diff(10 ** (-1.5 * energy_edges)))[used]
    error = _AREA_ERROR * np.sqrt(1 + _SPARSE_SHARE * events.max() / events)
    unit = np.eye(_N_FACTORS)
    # The highest energies pass every cut, so ln t goes on as zero above its last bin.
    curvature = np.diff(unit[:-1], 2, axis=0, append=np.zeros((2, _N_FACTORS)))
    penalty = np.vstack([curvature / _CURVATURE_SCALE, unit[-1] / _FAR_SCALE])

    def residuals(log_factor: Floats) -> Floats:
        misfit = np.log(migration @ np.exp(log_factor)) - log_ratio
        return np.append(misfit / error, penalty @ log_factor)

    def jacobian(log_factor: Floats) -> Floats:
        passing = migration * np.exp(log_factor)
        return np.vstack([passing / (passing.sum(axis=1) * error)[:, None], penalty])

    start = np.zeros(_N_FACTORS)
    log_factor = scipy.optimize.least_squares(residuals, start, jacobian, method="lm").x
    # Rounded, so that every processor gives the same table, and the release the same digest.
    return np.asarray(np.exp(log_factor.round(3)).astype(np.float32), float)

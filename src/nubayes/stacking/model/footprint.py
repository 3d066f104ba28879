"""Where in declination a catalogue's signal lands, by class of event."""

import math
from typing import NamedTuple

import numpy as np
import scipy

from nubayes.arrays import Floats, Indices, Singles, bin_index
from nubayes.stacking.model.background import ROW_DECS, ROW_EDGES, ROW_GROUP
from nubayes.stacking.model.binning import Binning
from nubayes.stacking.model.signal import SignalTables, at_gamma
from nubayes.stacking.model.sources.spectrum import TYPICAL_GAMMA

#: The footprint is tabulated at a hard and a soft index, and is linear between them.
FOOTPRINT_GAMMAS = (2.0, 3.5)


class Footprint(NamedTuple):
    """One entry for each thin row of the background that a segment's sources reach, by row."""

    row: Indices  # (entries,)
    row_zone: Indices  # (entries,)
    segment: Indices  # (entries,)
    landing: Singles  # (entries, 2 indices, sets x classes) the share of the segment's events


def footprint(
    dec: Floats, segment: Indices, weight: Floats, signal: SignalTables, binning: Binning
) -> Footprint:
    """Return it for sources at declinations in degrees, with `weight` as their relative events.

    A ring of the point spread is uniform in its bearing, so its declinations follow the arcsine
    law.
    """
    height, radii = np.diff(ROW_EDGES)[0], binning.typical_radii
    reach = math.ceil(radii.max() / height)
    steps = np.arange(-reach, reach + 1)
    edges = height * (np.append(steps, reach + 1) - 0.5)
    sines = edges / np.outer(radii, _ring_offsets(binning))[..., None]
    by_ring = np.diff(np.arcsin(sines.clip(-1, 1))) / np.pi  # error, ring, step
    rings = [_rings(signal, binning, gamma)[1] for gamma in FOOTPRINT_GAMMAS]
    by_step = np.einsum("igper,erd->gdipe", rings, by_ring)
    by_step = by_step.reshape(binning.n_regions, len(steps), -1)

    sources = np.zeros((len(ROW_DECS), segment.max() + 1))
    weight = weight / np.bincount(segment, weight)[segment]
    np.add.at(sources, (bin_index(ROW_EDGES, dec), segment), weight)
    # The sources from which each step leads to a row: shape (rows, segments, steps).
    leading = np.zeros((*sources.shape, len(steps)))
    own_row, own_segment = np.nonzero(sources)
    there = ROW_GROUP[(own_row[:, None] + steps).clip(0, len(ROW_DECS) - 1)]
    places = there, own_segment[:, None], steps + reach
    np.add.at(leading, places, sources[own_row, own_segment, None])

    region = np.zeros(sources.shape[1], np.intp)
    region[segment] = bin_index(binning.region_edges, dec)
    row, reaching = np.nonzero(leading.any(axis=2))
    landing = np.empty((len(row), by_step.shape[2]), np.float32)
    for number, shares in enumerate(by_step):
        own = region[reaching] == number
        landing[own] = leading[row[own], reaching[own]] @ shares
    indices = row, bin_index(binning.zone_edges, ROW_DECS[row]), reaching
    return Footprint._make(
        [*(index.astype(np.int32) for index in indices), landing.reshape(len(row), 2, -1)]
    )


def typical_density(signal: SignalTables, binning: Binning) -> Floats:
    """Return the point spread's geometric mean per sr, of shape (regions, sets x classes)."""
    profile, shares = _rings(signal, binning, TYPICAL_GAMMA)
    density = (
        np.exp(scipy.special.xlogy(shares, profile).sum(axis=3))
        / np.radians(binning.typical_radii) ** 2
    )
    return np.reshape(density, (binning.n_regions, -1))


def _ring_offsets(binning: Binning) -> Floats:
    return (np.arange(binning.rings) + 0.5) / binning.rings


def _rings(signal: SignalTables, binning: Binning, gamma: float) -> tuple[Floats, Floats]:
    """Return the profiles, and the rings' shares of events, by region, energy, error and ring."""
    profile = at_gamma(signal.profile, gamma).astype(float)
    profile = profile.reshape(binning.n_regions, -1, binning.n_errors, binning.rings)
    profile, offsets = profile.repeat(binning.energy_bins_per_profile, 1), _ring_offsets(binning)
    return profile, profile * offsets / (profile @ offsets)[..., None]

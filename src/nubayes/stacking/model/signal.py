"""The signal density (Eq. 2.4): what a source at any declination gives, for any index.

A source's events have the density ``P(class) * profile(offset / radius) / radius^2`` in class and
solid angle. P counts only events within their radius, so the cut costs no flux.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nubayes.arrays import Floats, Singles, bin_index
from nubayes.compiled import inner_kernel, kernel
from nubayes.data.response import Response, Smearing
from nubayes.stacking.model.binning import GAUSSIAN_REACH, Binning
from nubayes.stacking.model.sources.spectrum import GAMMA_RANGE, Spectrum

GAMMA_STEP = 0.05
GAMMAS = np.linspace(*GAMMA_RANGE, round(GAMMA_RANGE.width / GAMMA_STEP) + 1)
SECONDS_PER_DAY = 86_400.0
_NO_RATE = 1e-20  # Events a day per unit flux; keeps blind declinations finite.
_PROFILE_PRIOR = 0.002  # A class with less of the signal borrows its profile from other energies.
_ENERGY_STEP = 0.05  # In log10(E / GeV).


def at_gamma(values: Any, gamma: float) -> np.ndarray:
    """Interpolate linearly along a first axis that runs over `GAMMAS`."""
    node, rest = divmod(round((gamma - GAMMAS[0]) / GAMMA_STEP, 9), 1)
    lower: np.ndarray = values[int(node)]
    return lower + float(rest) * (values[int(node) + 1] - lower) if rest else lower


def energy_steps(response: Response) -> Floats:
    """Return edges in log10(E / GeV), at most 0.05 apart, that refine both tables' bins."""
    tables = (response.area.energy_edges, response.smearing.energy_edges)
    low, high = max(edges[0] for edges in tables), min(edges[-1] for edges in tables)
    edges = np.concatenate([*tables, np.arange(low, high, _ENERGY_STEP)])
    return np.unique(np.clip(edges, low, high).round(6))


def daily_rates(response: Response, spectrum: Spectrum, gamma: float, dec: Floats) -> Floats:
    """Return events a day per unit flux, of shape (declinations, `energy_steps`)."""
    edges, table = energy_steps(response), response.area
    column = bin_index(table.energy_edges, 0.5 * (edges[1:] + edges[:-1]))
    area = table.area[bin_index(table.dec_edges, dec)][:, column]
    return np.asarray(SECONDS_PER_DAY * area * spectrum.integrals(edges, gamma))


@dataclass(frozen=True, eq=False)
class SignalTables:
    """Tables over the index, the segments of declination and the response sets.

    Attributes
    ----------
    segment_edges
        Degrees. No table, zone or region changes within a segment.
    log_rate
        Shape (indices, segments, sets): ln of events a day per unit flux.
    probability, far_probability
        Shape (indices, segments, sets, classes): of events within their radius, and beyond it
        out to the binning's `far_offsets`.
    profile
        Shape (indices, regions, sets, classes of point spread, rings); it integrates to 1 over the
        unit disc.
    """

    segment_edges: Floats
    log_rate: Floats
    probability: Singles
    far_probability: Singles
    profile: Singles

    @classmethod
    def build(
        cls, responses: list[Response], spectrum: Spectrum, binning: Binning
    ) -> "SignalTables":
        """Fold the spectrum with each response."""
        edges = [binning.zone_edges]
        edges += [table.dec_edges for r in responses for table in (r.area, r.smearing)]
        segment_edges = np.unique(np.clip(np.concatenate(edges), -90, 90))
        parts = [_fold(response, spectrum, binning, segment_edges) for response in responses]
        rate, *tables = (np.stack(part, axis=2) for part in zip(*parts, strict=True))
        return cls(
            segment_edges,
            np.log(rate + _NO_RATE),
            *(t.astype(np.float32, order="C") for t in tables),
        )

    def of_segments(self, used: NDArray[np.intp]) -> "SignalTables":
        """Return the tables for some segments alone, which are then numbered in that order."""
        names = ("log_rate", "probability", "far_probability")
        return replace(self, **{name: getattr(self, name).take(used, axis=1) for name in names})


def _fold(
    response: Response, spectrum: Spectrum, binning: Binning, segment_edges: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return one response's rate, near and far probabilities, and profile."""
    smearing, steps = response.smearing, energy_steps(response)
    dec = 0.5 * (segment_edges[1:] + segment_edges[:-1])
    true_bin = bin_index(smearing.energy_edges, 0.5 * (steps[1:] + steps[:-1]))
    to_true_bins = np.eye(len(smearing.energy_edges) - 1)[true_bin]
    rates = np.array([daily_rates(response, spectrum, g, dec) @ to_true_bins for g in GAMMAS])
    total = rates.sum(axis=2)
    mix = (rates / np.maximum(total, 1e-300)[..., None]).swapaxes(0, 1)  # segment, index, energy
    counts, band = _rebin(smearing, binning), bin_index(smearing.dec_edges, dec)

    def mixed(shares: Floats) -> Floats:
        """Average (band, true energy, classes...) over each segment's spectrum."""
        return np.asarray(mix @ shares.reshape(*shares.shape[:2], -1)[band]).swapaxes(0, 1)

    if binning.gaussian:
        inside = -math.expm1(-0.5 * GAUSSIAN_REACH**2)
        near = inside * mixed(counts.sum(axis=(3, 4)))
        offsets = GAUSSIAN_REACH * (np.arange(binning.rings) + 0.5) / binning.rings
        rings = np.exp(-0.5 * offsets**2) * GAUSSIAN_REACH**2 / (2 * np.pi * inside)
        shape = (len(GAMMAS), binning.n_regions, binning.n_profiles, binning.rings)
        return total, near, np.zeros_like(near), np.broadcast_to(rings, shape)

    # Each region's profile is the mean over its sky, which beats the simulation's noise.
    weights = np.zeros((binning.n_regions, len(counts), *mix.shape[1:]))
    solid_angle = np.diff(np.sin(np.radians(segment_edges)))[:, None, None]
    np.add.at(weights, (bin_index(binning.region_edges, dec), band), mix * solid_angle)
    within, beyond = counts[..., :-2], counts[..., -2]
    return total, mixed(within.sum(axis=4)), mixed(beyond), _profiles(within, weights, binning)


def _profiles(counts: Floats, weights: Floats, binning: Binning) -> Floats:
    """Return the radial profiles, for `weights` of shape (region, band, index, true energy)."""
    areas = np.pi * np.diff(np.linspace(0, 1, binning.rings + 1) ** 2)
    grouped = (-1, binning.energy_bins_per_profile, binning.n_errors, binning.rings)
    counts = counts.reshape(*counts.shape[:2], *grouped).sum(axis=3)
    # The axes are now index, region, energy, error and ring.
    rings = np.tensordot(weights, counts, axes=([1, 3], [0, 1])).swapaxes(0, 1)
    pooled = rings.sum(axis=2, keepdims=True) + 1e-12 * areas
    prior = _PROFILE_PRIOR * pooled.sum(axis=(3, 4), keepdims=True)
    rings += prior * pooled / pooled.sum(axis=4, keepdims=True)
    profile: Floats = rings / rings.sum(axis=4, keepdims=True) / areas
    return profile.reshape(len(GAMMAS), binning.n_regions, -1, binning.rings)


def _rebin(smearing: Smearing, binning: Binning) -> Floats:
    """Return shares by (band, true energy, energy, error, ring); two more rings hold far events."""
    offsets = np.linspace(1e-6, 1, binning.rings + 1) * binning.radii[:, None]
    beyond = np.tile([binning.far_offsets[1], np.inf], (len(offsets), 1))
    ring_edges = np.log10(np.hstack([offsets, beyond]))
    edges = (binning.energy_edges, np.log10(binning.error_edges), ring_edges)
    fraction = np.diff(smearing.cumulative)
    counts = np.zeros((smearing.first.size, *(bins.shape[-1] - 1 for bins in edges)))
    cells = smearing.first.ravel(), smearing.last.ravel()
    _histogram(*cells, smearing.boxes, fraction, *edges, counts)
    return counts.reshape(*smearing.first.shape, *counts.shape[1:])


@inner_kernel
def _overlaps(edges: Floats, low: float, high: float, shares: Floats) -> tuple[int, int]:
    """Fill `shares` with an interval's part in each bin it touches; the outer bins are open."""
    first = last = 0
    for k in range(1, len(edges) - 1):
        first += edges[k] <= low
        last += edges[k] < high
    last = max(last, first)
    for k in range(first, last + 1):
        a, b = (low if k == first else edges[k]), (high if k == last else edges[k + 1])
        shares[k] = (b - a) / (high - low) if last > first else 1.0
    return first, last + 1


@kernel
def _histogram(
    first: NDArray[np.int64],
    last: NDArray[np.int64],
    boxes: Singles,
    fraction: Floats,
    energy_edges: Floats,
    error_edges: Floats,
    ring_edges: Floats,
    counts: Floats,
) -> None:
    """Share each cell's boxes among the bins of `counts` that they overlap."""
    energy, error = np.empty(counts.shape[1]), np.empty(counts.shape[2])
    ring = np.empty(counts.shape[3])
    for cell in range(len(first)):
        for box in range(first[cell], last[cell]):
            e0, e1 = _overlaps(energy_edges, boxes[box, 0], boxes[box, 1], energy)
            s0, s1 = _overlaps(error_edges, boxes[box, 4], boxes[box, 5], error)
            for s in range(s0, s1):
                r0, r1 = _overlaps(ring_edges[s], boxes[box, 2], boxes[box, 3], ring)
                for e in range(e0, e1):
                    for r in range(r0, r1):
                        counts[cell, e, s, r] += fraction[box] * energy[e] * error[s] * ring[r]

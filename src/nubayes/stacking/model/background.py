"""The background density, estimated from the events themselves.

It is a histogram over response set, declination zone, energy and angular error, smoothed where
events are few, uniform in right ascension and tilted in declination within each zone. Around the
poles it follows `PolarCaps`.
"""

from dataclasses import dataclass, replace

import numpy as np

from nubayes.arrays import Floats, Mask, bin_index
from nubayes.stacking.model.binning import Binning
from nubayes.stacking.model.events import ClassifiedEvents
from nubayes.stacking.model.poles import CAP, PolarCaps, in_caps
from nubayes.stacking.model.sphere import solid_angles

ROW_EDGES = np.linspace(-90, 90, 721)  # Of thin rows of declination.
ROW_DECS = 0.5 * (ROW_EDGES[1:] + ROW_EDGES[:-1])
_CAP_ROWS = np.count_nonzero(ROW_DECS > 90 - CAP)
#: The row under which each is counted. Scrambles mix a polar cap's rows, so these share one.
ROW_GROUP = np.arange(len(ROW_DECS)).clip(_CAP_ROWS - 1, len(ROW_DECS) - _CAP_ROWS)
_GROUP_AREA = np.bincount(ROW_GROUP, solid_angles(ROW_EDGES))
_PRIOR_EVENTS = 30.0  # Bins with fewer events lean on their region, and are tilted less.
_MAX_TILT = 0.9
_STIFFNESS = 40.0  # One over the prior variance of a log spectrum's second difference.
_TAIL_EVENTS, _TAIL_SHARE = 100.0, 0.1  # A tail holds at most so many events, and this share.
_TAIL_RISE = 0.2  # About so much of an event goes to its own cell in a smoothed tail.
_SEED_EVENTS = 1e-3  # In every bin, so that a spectrum without events has a fit.
_MAX_STEPS, _TOLERANCE = 100, 1e-3  # Of Newton's method; the second is in events.


@dataclass(frozen=True, eq=False)
class Background:
    """Counts by cell, which is a flat index into (zones, sets, energies, errors).

    Attributes
    ----------
    observed, expected
        Shape (cells,): the events in each cell, and the smoothed estimate of that number.
    in_tail
        Shape (cells,): whether it lies in a spectrum's high-energy tail, which is smoothed.
    tilt, level
        Shape (cells / errors,): the density goes as ``level * (1 + tilt * t)``, with t from -1 to 1
        across the zone.
    caps
        A further factor around the poles.
    in_rows, counted
        Shape (rows, sets x classes): the events in each thin row of declination, and the count of
        the whole cell that they imply. That equals `expected` where the estimate holds.
    """

    binning: Binning
    observed: Floats
    expected: Floats
    in_tail: Mask
    tilt: Floats
    level: Floats
    caps: PolarCaps
    in_rows: Floats
    counted: Floats

    @classmethod
    def shaped_like(cls, events: ClassifiedEvents, n_sets: int, binning: Binning) -> "Background":
        """Fit its shape within the zones to the events. `with_events` then counts them."""
        n_bins = binning.n_zones * n_sets * binning.n_energies
        nothing = np.zeros(n_bins * binning.n_errors)
        bins = events.cell // binning.n_errors
        across, _ = _place_in_zone(events, len(nothing), binning)
        count = np.bincount(bins, minlength=n_bins)
        # Under the density 1 + tilt * t, the mean of t is tilt / 3.
        tilt = 3 * np.bincount(bins, across, n_bins) / (count + _PRIOR_EVENTS)
        tilt = tilt.clip(-_MAX_TILT, _MAX_TILT)
        inverse = np.bincount(bins, 1 / (1 + tilt[bins] * across), n_bins)
        level = np.where(count > 0, inverse / np.maximum(count, 1), 1.0)
        rows = np.zeros((len(ROW_DECS), n_sets * binning.n_classes))
        caps = PolarCaps.estimate(events, n_sets, binning)
        return cls(binning, nothing, nothing, nothing > 0, tilt, level, caps, rows, rows)

    def with_events(self, events: ClassifiedEvents) -> "Background":
        """Return the estimate with further `scaled` events counted. Its shape stays."""
        observed = self.observed + np.bincount(events.cell, minlength=len(self.observed))
        first = np.searchsorted(ROW_DECS, self.binning.zone_edges)  # Each zone's first row.
        zone = events.cell // self.counted.shape[1]
        row = bin_index(np.radians(ROW_EDGES), events.dec).clip(first[zone], first[zone + 1] - 1)
        row, in_rows, counted = ROW_GROUP[row], self.in_rows.copy(), self.counted.copy()
        np.add.at(counted, (row, events.kind), events.scale * events.radius**2 / _GROUP_AREA[row])
        np.add.at(in_rows, (row, events.kind), 1)
        expected, in_tail = _smooth(observed, self.binning)
        return replace(
            self,
            observed=observed,
            expected=expected,
            in_tail=in_tail,
            in_rows=in_rows,
            counted=counted,
        )

    @property
    def raised(self) -> Floats:
        """About what each cell's `expected` would be, with one more event in it."""
        return self.expected + np.where(self.in_tail, _TAIL_RISE, 1)

    def shape(self, events: ClassifiedEvents) -> Floats:
        """Return the density per steradian of each event, per expected event of its cell."""
        across, solid_angle = _place_in_zone(events, len(self.observed), self.binning)
        bins = events.cell // self.binning.n_errors
        tilted = self.level[bins] * (1 + self.tilt[bins] * across)
        return tilted * self.caps.pile_up(events) / solid_angle

    def scaled(self, events: ClassifiedEvents) -> ClassifiedEvents:
        """Return the events with the `shape` in their ``scale``."""
        return events._replace(scale=events.radius**-2 / self.shape(events))


def _place_in_zone(
    events: ClassifiedEvents, n_cells: int, binning: Binning
) -> tuple[Floats, Floats]:
    """Return each event's t, from -1 to 1 across its zone, and the zone's solid angle.

    The polar caps are not tilted, so t is 0 there.
    """
    zone = events.cell // (n_cells // binning.n_zones)
    sines = np.sin(np.radians(binning.zone_edges))
    height = np.diff(sines)[zone]
    across = 2 * (events.sin_dec - sines[zone]) / height - 1
    across[in_caps(events)] = 0
    return across, 2 * np.pi * height


def _smooth(observed: Floats, binning: Binning) -> tuple[Floats, Mask]:
    """Steady the sparse cells: first each spectrum, then how its bins split by angular error.

    The split leans on the zone's whole region, at that energy and at the two next to it. Below
    the tail, no cell falls short of its own count: a soft signal can fill cells that its neighbours
    call empty, and would be subtracted several times over. Return `expected` and `in_tail`.
    """
    n_energies, n_errors, edges = binning.n_energies, binning.n_errors, binning.zone_edges
    region = bin_index(binning.region_edges, 0.5 * (edges[1:] + edges[:-1]))
    counts = observed.reshape(binning.n_zones, -1, n_energies, n_errors)
    regional = np.add.reduceat(counts, np.searchsorted(region, np.arange(binning.n_regions)))
    prior = regional + 1 / n_errors
    prior[:, :, 1:] += 0.5 * regional[:, :, :-1]
    prior[:, :, :-1] += 0.5 * regional[:, :, 1:]
    prior = (prior / prior.sum(axis=3, keepdims=True))[region]
    totals = counts.sum(axis=3, keepdims=True)
    above = np.cumsum(totals[:, :, ::-1], axis=2)[:, :, ::-1]
    in_tail = above <= np.minimum(_TAIL_EVENTS, _TAIL_SHARE * above[:, :, :1])
    spectra = _smooth_spectra(totals.reshape(-1, n_energies), in_tail.reshape(-1, n_energies))
    split = (counts + _PRIOR_EVENTS * prior) / (totals + _PRIOR_EVENTS)
    expected = np.maximum(spectra.reshape(totals.shape) * split, np.where(in_tail, 0, counts))
    return expected.ravel(), in_tail.repeat(n_errors)


def _smooth_spectra(counts: Floats, in_tail: Mask) -> Floats:
    """Fit each row's Poisson means, with a penalty on the curvature of its high-energy tail.

    The tail's sparse bins then follow a power law through their neighbours. All other bins keep
    their counts: thresholds are too sharp to smooth.
    """
    n_energies = counts.shape[1]
    curvature, diagonal = np.diff(np.eye(n_energies), 2, axis=0), np.eye(n_energies)
    penalty = _STIFFNESS * (curvature.T * in_tail[:, None, 1:-1]) @ curvature
    counts = counts + _SEED_EVENTS
    logs = np.log(counts + 0.1 * in_tail)
    for _ in range(_MAX_STEPS):
        means = np.exp(logs)
        gradient = (counts - means)[..., None] - penalty @ logs[..., None]
        step = np.linalg.solve(penalty + (means[..., None] + 1e-9) * diagonal, gradient)[..., 0]
        logs += step / np.maximum(step.max(axis=1, keepdims=True) / 2, 1)  # At most 2 upward.
        if np.abs(step * means).max() < _TOLERANCE:
            break
    return np.exp(np.maximum(logs, -30))

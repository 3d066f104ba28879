"""The caps around the celestial poles, where a turn in right ascension hardly moves an event.

Scrambles draw new declinations there too. They follow a model of the density, since down-going
tracks pile up towards the zenith: at the angle t from the south pole, the density is

    1 + amplitude * (cap / t - 1)

times that at the cap's edge. The amplitude is at most 1, where tracks are uniform in t. It is
measured outside the core of a source at the pole, so that such a source does not pass for
background. The northern cap has none. At both poles, fits that end on the vertical itself make a
spike, which is measured where it lies.

Energetic tracks pile up far less than the others. A density for all of them would expect too many
at the pole, and take that many from a source there. So groups of energies each have their own.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nubayes.arrays import Floats, Mask, bin_index
from nubayes.stacking.model.binning import Binning
from nubayes.stacking.model.events import ClassifiedEvents

CAP = 6.0  # All angles here are degrees from the nearer pole.
_RING_EDGES = np.linspace(0, CAP, 61)  # The innermost ring holds the spike.
_MEASURED, _OUTSIDE = (2.0, 4.5), (CAP, 9.0)  # The densities in these rings give the amplitude.
_GROUP_EVENTS = 250  # Within the outer ring. They measure the amplitude to about 0.2.


@dataclass(frozen=True, eq=False)
class PolarCaps:
    """The density in each cap over its mean there.

    Attributes
    ----------
    density
        Shape (2 caps, sets x energies, rings), with the south first.
    n_errors
        The classes of events in each bin of energy.
    """

    density: Floats
    n_errors: int

    @classmethod
    def estimate(cls, events: ClassifiedEvents, n_sets: int, binning: Binning) -> "PolarCaps":
        """Fit it to the events."""
        near = events.take(np.abs(events.dec) > np.radians(90 - _OUTSIDE[1]))
        place, angle = _place(near, binning.n_errors)

        def count(chosen: Mask) -> Floats:
            counts = np.zeros((2, n_sets * binning.n_energies))
            np.add.at(counts, place, chosen)
            return counts.reshape(-1, binning.n_energies)

        together = _in_one_group(count(angle >= 0))

        def density_in(low: float, high: float, more: float = 0.0) -> Floats:
            counts = together @ count((low <= angle) & (angle < high))[..., None]
            return (counts.reshape(2, -1) + more) / (high**2 - low**2)

        contrast = density_in(*_MEASURED) / density_in(*_OUTSIDE, more=1.0)
        amplitude = (contrast - 1) / (CAP / np.mean(_MEASURED) - 1)
        amplitude[1] = 0  # The northern cap.
        middles = 0.5 * (_RING_EDGES[1:] + _RING_EDGES[:-1])
        density = 1 + amplitude.clip(0, 1)[..., None] * (CAP / middles - 1)
        areas = np.diff(_RING_EDGES**2) / CAP**2
        density /= (density @ areas)[..., None]
        spike = density_in(*_RING_EDGES[:2]) / density_in(0, CAP, more=1.0)
        density[..., 0] = np.maximum(density[..., 0], spike)
        return cls(density / (density @ areas)[..., None], binning.n_errors)

    def pile_up(self, events: ClassifiedEvents) -> Floats:
        """Return the `density` at each event; 1 outside the caps."""
        inside, factor = in_caps(events), np.ones(len(events.dec))
        place, angle = _place(events.take(inside), self.n_errors)
        factor[inside] = self.density[*place, bin_index(_RING_EDGES, angle)]
        return factor

    def scramble(self, events: ClassifiedEvents, rng: np.random.Generator) -> ClassifiedEvents:
        """Return the events with new declinations in the caps, and with the background there."""
        inside = in_caps(events)
        if not len(inside):
            return events
        place, angle = _place(events.take(inside), self.n_errors)
        # Each density adds 1 to the running sum, so a uniform number picks one of its rings.
        shares = self.density * np.diff(_RING_EDGES**2) / CAP**2
        row, n_rings = np.ravel_multi_index(place, shares.shape[:2]), shares.shape[2]
        ring = np.searchsorted(np.cumsum(shares), row + rng.random(len(inside))) - row * n_rings
        ring = ring.clip(0, n_rings - 1)
        drawn = np.sqrt(rng.uniform(_RING_EDGES[ring] ** 2, _RING_EDGES[ring + 1] ** 2))
        dec, sin_dec, cos_dec, scale = map(
            np.copy, (events.dec, events.sin_dec, events.cos_dec, events.scale)
        )
        dec[inside] = np.copysign(np.radians(90 - drawn), dec[inside])
        sin_dec[inside], cos_dec[inside] = np.sin(dec[inside]), np.cos(dec[inside])
        before = self.density[*place, bin_index(_RING_EDGES, angle)]
        scale[inside] *= before / self.density[*place, ring]
        return events._replace(dec=dec, sin_dec=sin_dec, cos_dec=cos_dec, scale=scale)


def in_caps(events: ClassifiedEvents) -> NDArray[np.intp]:
    """Return the numbers of the events in either cap."""
    return np.flatnonzero(np.abs(events.dec) > np.radians(90 - CAP))


def _place(events: ClassifiedEvents, n_errors: int) -> tuple[tuple[np.ndarray, np.ndarray], Floats]:
    """Return each event's cap and row in `PolarCaps.density`, and its angle from the pole."""
    place = (events.dec > 0).astype(np.intp), events.kind // n_errors
    return place, 90 - np.degrees(np.abs(events.dec))


def _in_one_group(counts: Floats) -> Mask:
    """Return which bins of each spectrum share a group, with shape (spectra, energies, energies).

    Groups are filled from the highest energy down, and the last takes what is left.
    """
    total = counts.sum(axis=1, keepdims=True)
    group = np.minimum(total - counts.cumsum(axis=1), total - _GROUP_EVENTS) // _GROUP_EVENTS
    return np.asarray(group[:, :, None] == group[:, None, :])

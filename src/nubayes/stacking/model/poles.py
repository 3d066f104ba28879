"""The caps around the celestial poles, where a turn in right ascension hardly moves an event.

Scrambles draw new declinations there too. They follow a model of the density, since down-going
tracks pile up towards the zenith: at the angle t from the south pole, the density is

    1 + amplitude * (cap / t - 1)

times that at the cap's edge. The amplitude is at most 1, where tracks are uniform in t. It is
measured outside the core of a source at the pole, so that such a source does not pass for
background. The northern cap has none. At both poles, fits that end on the vertical itself make a
spike, which is measured where it lies.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nubayes.arrays import Floats, bin_index
from nubayes.stacking.model.events import ClassifiedEvents

CAP = 6.0  # All angles here are degrees from the nearer pole.
_RING_EDGES = np.linspace(0, CAP, 61)  # The innermost ring holds the spike.
_MEASURED, _OUTSIDE = (2.0, 4.5), (CAP, 9.0)  # The densities in these rings give the amplitude.


@dataclass(frozen=True, eq=False)
class PolarCaps:
    """The density in each cap over its mean there, of shape (sets x 2, rings): south first."""

    density: Floats

    @classmethod
    def estimate(cls, events: ClassifiedEvents, n_sets: int) -> "PolarCaps":
        """Fit it to the events."""
        near = events.take(np.abs(events.dec) > np.radians(90 - _OUTSIDE[1]))
        cap, angle = _place(near)

        def density_in(low: float, high: float, more: float = 0.0) -> Floats:
            counts = np.bincount(cap[(low <= angle) & (angle < high)], minlength=2 * n_sets)
            return (counts + more) / (high**2 - low**2)

        contrast = density_in(*_MEASURED) / density_in(*_OUTSIDE, more=1.0)
        amplitude = (contrast - 1) / (CAP / np.mean(_MEASURED) - 1)
        amplitude[1::2] = 0  # The northern caps.
        middles = 0.5 * (_RING_EDGES[1:] + _RING_EDGES[:-1])
        density = 1 + np.outer(amplitude.clip(0, 1), CAP / middles - 1)
        areas = np.diff(_RING_EDGES**2) / CAP**2
        density /= (density @ areas)[:, None]
        spike = density_in(*_RING_EDGES[:2]) / density_in(0, CAP, more=1.0)
        density[:, 0] = np.maximum(density[:, 0], spike)
        return cls(density / (density @ areas)[:, None])

    def pile_up(self, events: ClassifiedEvents) -> Floats:
        """Return the `density` at each event; 1 outside the caps."""
        inside, factor = in_caps(events), np.ones(len(events.dec))
        cap, angle = _place(events.take(inside))
        factor[inside] = self.density[cap, bin_index(_RING_EDGES, angle)]
        return factor

    def scramble(self, events: ClassifiedEvents, rng: np.random.Generator) -> ClassifiedEvents:
        """Return the events with new declinations in the caps, and with the background there."""
        inside = in_caps(events)
        if not len(inside):
            return events
        cap, angle = _place(events.take(inside))
        cumulative = np.cumsum(self.density * np.diff(_RING_EDGES**2), axis=1)[cap]
        ring = (cumulative < rng.random((len(cap), 1)) * cumulative[:, -1:]).sum(axis=1)
        drawn = np.sqrt(rng.uniform(_RING_EDGES[ring] ** 2, _RING_EDGES[ring + 1] ** 2))
        dec, sin_dec, cos_dec, scale = map(
            np.copy, (events.dec, events.sin_dec, events.cos_dec, events.scale)
        )
        dec[inside] = np.copysign(np.radians(90 - drawn), dec[inside])
        sin_dec[inside], cos_dec[inside] = np.sin(dec[inside]), np.cos(dec[inside])
        scale[inside] *= self.density[cap, bin_index(_RING_EDGES, angle)] / self.density[cap, ring]
        return events._replace(dec=dec, sin_dec=sin_dec, cos_dec=cos_dec, scale=scale)


def in_caps(events: ClassifiedEvents) -> NDArray[np.intp]:
    """Return the numbers of the events in either cap."""
    return np.flatnonzero(np.abs(events.dec) > np.radians(90 - CAP))


def _place(events: ClassifiedEvents) -> tuple[NDArray[np.intp], Floats]:
    """Return each event's row in `PolarCaps.density`, and its angle from the nearer pole."""
    cap = 2 * events.response.astype(np.intp) + (events.dec > 0)
    return cap, 90 - np.degrees(np.abs(events.dec))

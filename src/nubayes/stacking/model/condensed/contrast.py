"""How well a source stands out of the background, by zone of declination and class of event."""

from typing import NamedTuple

import numpy as np

from nubayes.arrays import Floats, bin_index
from nubayes.stacking.model.detector import Detector
from nubayes.stacking.model.footprint import typical_density
from nubayes.stacking.model.signal import at_gamma
from nubayes.stacking.model.sphere import solid_angles

_GAIN = 12.5  # In ln L: 5 sigma.
_STEPS = 12
_MOST = 1e9  # Events, for a zone in which no signal is seen.


class Contrast(NamedTuple):
    """The contrast of a steady source at one spectral index.

    Attributes
    ----------
    share
        Shape (zones, classes): the share of the cell's events that one signal event makes up.
    area, density
        Shape (zones, 1) and (zones, classes): the zone's steradians, and the typical density of
        the point spread.
    discovery
        Shape (zones,): the count at which a lone source expects 5 sigma.
    """

    share: Floats
    area: Floats
    density: Floats
    discovery: Floats

    @classmethod
    def at(cls, detector: Detector, gamma: float) -> "Contrast":
        """Compute it from the detector's tables and its background."""
        signal, binning = detector.signal, detector.binning
        livetime = [season.livetime_days for season in detector.release.seasons]
        events = np.bincount(detector.season_set, livetime) * np.exp(
            at_gamma(signal.log_rate, gamma)
        )
        events *= solid_angles(signal.segment_edges)[:, None]
        in_zone = np.eye(binning.n_zones)[bin_index(binning.zone_edges, signal.segment_edges[:-1])]
        by_class = (events[..., None] * at_gamma(signal.probability, gamma)).reshape(
            len(events), -1
        )
        probability = (in_zone.T @ by_class) / (in_zone.T @ events).sum(axis=1, keepdims=True)

        share = probability / detector.background.raised.reshape(probability.shape)
        area = solid_angles(binning.zone_edges)[:, None]
        region = bin_index(binning.region_edges, binning.zone_edges[:-1])
        density, count = typical_density(signal, binning)[region], np.full(area.shape, 10.0)
        for _ in range(_STEPS):  # The gain is that of `discovery`, and goes as a power from 1 to 2.
            x = count * share * area * density + 1e-6
            gain = count * (probability * ((1 + 1 / x) * np.log1p(x) - 1)).sum(
                axis=1, keepdims=True
            )
            count = np.minimum(count * (_GAIN / gain.clip(1e-30)) ** 0.6, _MOST)
        return cls(share, area, density, count[:, 0])

    def within(self, solid_angle: float) -> Floats:
        """Return the signal over the background, in a patch around a source of 5 sigma."""
        contained = -np.expm1(-self.density * solid_angle)
        return np.asarray(
            self.discovery[:, None] * self.share * self.area * contained / solid_angle
        )

"""A deep catalogue's faint sources as a smoothed map, towards which scrambles can lean.

Any map gives valid weights. The closer it is to what the likelihood sees, the fewer trials are
needed. So it has the point spread's core, and the far events that raise the background around it.
"""

from typing import NamedTuple

import numpy as np
import scipy

from nubayes.arrays import Floats, Singles, bin_index
from nubayes.compiled import inline_kernel, kernel
from nubayes.stacking.engine.simd import unsigned
from nubayes.stacking.model.condensed.contrast import Contrast
from nubayes.stacking.model.events import ClassifiedEvents
from nubayes.stacking.model.field import Field
from nubayes.stacking.model.poles import in_caps
from nubayes.stacking.model.signal import at_gamma
from nubayes.stacking.model.sphere import pixel

_ROWS = 720
_NEAR_WIDTHS, _NEAR_SHARES, _FAR_WIDTH = (0.3, 1.0), (0.35, 0.65), 3.0  # Of Gaussians, in degrees.


class Glow(NamedTuple):
    """For one event of the faint sources, event i has ``r = mean_i * pattern``."""

    mean: Floats  # (events,)
    pattern: Singles  # (rows, columns); its mean in each row is 1

    @classmethod
    def of(cls, field: Field, gamma: float, counts: Floats) -> "Glow":
        """Map the sources by their `counts`, which may all be zero."""
        if not counts.any():
            return cls(np.zeros(len(field.events.ra)), np.ones((1, 2), np.float32))
        detector, shares, dec = field.detector, counts / counts.sum(), field.sources.dec
        signal, binning = detector.signal, detector.binning
        by_segment = np.bincount(
            bin_index(signal.segment_edges, dec), shares, len(signal.segment_edges) - 1
        )
        near, far = (
            by_segment @ at_gamma(table, gamma).sum(axis=(1, 2), dtype=float)
            for table in (signal.probability, signal.far_probability)
        )
        sources = np.zeros((_ROWS, 2 * _ROWS))
        np.add.at(sources, pixel(field.ra, field.dec, _ROWS), shares)
        parts = zip((*_NEAR_WIDTHS, _FAR_WIDTH), (*_NEAR_SHARES, far / near), strict=True)
        pattern = sum(share * _smoothed(sources, width) for width, share in parts)

        in_zone = np.bincount(bin_index(binning.zone_edges, dec), shares, binning.n_zones)
        mean = np.ravel(Contrast.at(detector, gamma).share * in_zone[:, None])[field.events.cell]
        mean[in_caps(field.events)] = 0
        return cls(mean * (1 + far / near), np.asarray(pattern / (1 + far / near), np.float32))


def _smoothed(sources: Floats, width: float) -> Floats:
    """Return a map blurred by a Gaussian of this width in degrees, over each row's mean."""
    pixels, rows = width * _ROWS / 180, (np.arange(_ROWS) + 0.5) / _ROWS
    spectra = np.fft.rfft(scipy.ndimage.gaussian_filter1d(sources, pixels, axis=0))
    turns = 2 * np.pi * np.fft.rfftfreq(2 * _ROWS) * pixels / np.sin(np.pi * rows)[:, None]
    blurred = np.fft.irfft(spectra * np.exp(-0.5 * turns**2)).clip(0) + 1e-15
    return np.asarray(blurred / blurred.mean(axis=1, keepdims=True))


@inline_kernel
def column_at(glow: Glow, dec: float, share: float) -> int:
    """Return the column at which so much of the pattern along a parallel has gone by."""
    row, columns = pixel(0.0, dec, len(glow.pattern))[0], glow.pattern.shape[1]
    left, column = share * columns, 0
    while column < columns - 1 and left >= glow.pattern[row, column]:
        left -= glow.pattern[row, column]
        column += 1
    return column


@kernel
def glow_ratios(glow: Glow, events: ClassifiedEvents) -> Singles:
    """Return each event's r."""
    ratio = np.empty(len(events.ra), np.float32)
    for i in range(len(ratio)):
        row, column = pixel(events.ra[i], events.dec[i], len(glow.pattern))
        ratio[i] = glow.mean[i] * glow.pattern[unsigned(row), unsigned(column)]
    return ratio

"""A quick look at the whole sky, for places where a source may stand out.

Each source lies in a box of about two by two degrees. A box is hot if the weights of its events add
up to enough standard deviations. The brighter its sources are expected to be, the fewer suffice.
Even the faintest source's box is hot long before that source could change the odds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nubayes.arrays import Floats, Indices, Mask, Singles
from nubayes.compiled import kernel
from nubayes.stacking.engine.simd import unsigned
from nubayes.stacking.model.condensed.contrast import Contrast
from nubayes.stacking.model.events import ClassifiedEvents
from nubayes.stacking.model.field import Field
from nubayes.stacking.model.sphere import COLUMNS, ROWS, pixel

_BOX = np.radians(2.0) ** 2
#: A box sees about this share of a source's significance. A bright source's crowd serves well up to
#: a small excess, so some standard deviations are added.
_EFFICIENCY, _MARGIN = 0.75, 0.5
_ALWAYS_HOT = 4.7  # Standard deviations.
_NEGLIGIBLE = 2.0  # A source whose gain in ln L falls this short of its prior's cost adds little.
#: Events are kept within so many degrees of a hot box's centre. A soft source that blazes has so
#: many events that it needs all within their pairing radius.
_REACH, _BLAZING_REACH = 2, 3


class Boxes(NamedTuple):
    """The boxes that hold sources. Each spans two rows of pixels, about a pixel's corner."""

    row: Indices  # (boxes,) the upper one
    column: Indices
    half_width: Indices  # in columns
    threshold: Singles  # (boxes, spectra) of the summed weights
    blazing: Floats  # (boxes,) the same for `_ALWAYS_HOT`, at the softest spectrum
    weight: Singles  # (cells, spectra)
    of_source: NDArray[np.intp]  # (sources,)

    @classmethod
    def around(
        cls, field: Field, brightness: Floats, width: float, spectra: Sequence[Contrast]
    ) -> "Boxes":
        """Lay them out for sources whose mean counts are `brightness` times those of 5 sigma.

        `width` is the standard deviation of their logarithms. The `spectra` run from hard to soft.
        """
        row = np.rint(field.sources.dec + ROWS / 2).clip(1, ROWS - 1).astype(np.int32)
        half_width = np.rint(1 / np.sin(np.arange(1, ROWS) * np.pi / ROWS)).astype(np.int32)
        step = half_width[row - 1]
        column = (np.rint(np.degrees(field.ra) / step) * step).astype(np.int32) % COLUMNS
        corner, of_source = np.unique(row * COLUMNS + column, return_inverse=True)
        row, column = np.divmod(corner, COLUMNS)

        # To reach 4 sigma, a box's sources must lie so many widths above their median.
        together = np.sqrt(np.bincount(of_source, brightness**2)).clip(1e-100)
        rarity = np.maximum(np.log(0.8 / together) / width + width / 2, 0)
        needed = np.sqrt(np.maximum(rarity**2 - 2 * _NEGLIGIBLE, 0))
        sigmas = np.minimum(_EFFICIENCY * needed + _MARGIN, _ALWAYS_HOT)

        weight = np.column_stack([np.log1p(own.within(_BOX)).ravel() for own in spectra])
        events, part = field.events, 2 * half_width[row - 1, None] / COLUMNS
        in_row = np.zeros((ROWS, len(weight)))
        np.add.at(in_row, (pixel(events.ra, events.dec)[0], events.cell), 1)
        in_band = in_row[1:] + in_row[:-1]
        mean, variance = (part * (in_band @ weight**power)[row - 1] for power in (1, 2))
        threshold = mean + sigmas[:, None] * np.sqrt(variance)
        threshold[needed == 0] = -np.inf
        blazing = (mean + _ALWAYS_HOT * np.sqrt(variance))[:, -1].copy()
        arrays = threshold.astype(np.float32), blazing, weight.astype(np.float32)
        return cls(row, column, half_width[row - 1], *arrays, of_source)

    def search(self, events: ClassifiedEvents, kept_cell: Mask) -> tuple[Mask, Mask]:
        """Return the sources in hot boxes, and the events near those or in a `kept_cell`."""
        sums = np.zeros((ROWS, COLUMNS, self.weight.shape[1]), np.float32)
        hot, near = np.zeros(len(self.row), bool), np.zeros((ROWS, COLUMNS), bool)
        kept = np.empty(len(events.ra), bool)
        _search(self, events, kept_cell, sums, hot, near, kept)
        return hot[self.of_source], kept


@kernel(_nrt=False)
def _search(
    boxes: Boxes,
    events: ClassifiedEvents,
    kept_cell: Mask,
    sums: Singles,
    hot: Mask,
    near: Mask,
    kept: Mask,
) -> None:
    """Fill the last four: the pixels' weights, and the boxes, pixels and events singled out."""
    for i in range(len(kept)):
        row, column = pixel(events.ra[i], events.dec[i])
        for s in range(sums.shape[2]):
            sums[unsigned(row), unsigned(column), s] += boxes.weight[unsigned(events.cell[i]), s]
    for b in range(len(hot)):
        row, centre, half = boxes.row[b], boxes.column[b], boxes.half_width[b]
        total = 0.0
        for s in range(sums.shape[2]):
            total = 0.0
            for column in range(centre - half, centre + half):
                total += sums[row - 1, column % COLUMNS, s] + sums[row, column % COLUMNS, s]
            hot[b] |= total > boxes.threshold[b, s]
        if hot[b]:
            degrees = _BLAZING_REACH if total > boxes.blazing[b] else _REACH
            for line in range(max(row - degrees, 0), min(row + degrees, ROWS)):
                for column in range(centre - degrees * half, centre + degrees * half):
                    near[line, column % COLUMNS] = True
    for i in range(len(kept)):
        row, column = pixel(events.ra[i], events.dec[i])
        kept[i] = near[unsigned(row), unsigned(column)] | kept_cell[unsigned(events.cell[i])]

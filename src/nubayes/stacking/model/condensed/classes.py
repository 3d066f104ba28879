"""The subtraction of a condensed sky: only the classes that hold kept events."""

import numpy as np

from nubayes.arrays import Floats, Indices, Mask
from nubayes.stacking.engine.table import Subtraction
from nubayes.stacking.model.field import Sky

_LINEAR = -1e-6  # The share of a class that only adds a term linear in its zone's count.


class KeptClasses:
    """The classes of the `kept` events, and one more for each zone.

    A class of a `kept_cell` stays whole. Any other counts only its kept events. Its summed events
    and its expected count give a term linear in the zone's count, which the zone's class adds up.

    Attributes
    ----------
    blank
        The subtraction for the field's `sources`, without the numbers that depend on the index.
    """

    def __init__(self, sky: Sky, kept: Indices, kept_cell: Mask, sources: np.ndarray) -> None:
        self._plan = sky.field.plan
        self._layout = self._plan.lay_out(sky.events, kept, sky.background)
        full, cells = self._layout.subtraction, self._layout.background_cell
        is_whole = np.ones(len(full.share), bool)
        is_whole[1 : 1 + len(cells)] = kept_cell[cells]
        in_class = np.bincount(full.event_class, minlength=len(is_whole))
        is_used = is_whole | (in_class > 0)
        self._used = np.flatnonzero(is_used)
        self._is_whole, self._in_class = is_whole[self._used], in_class[self._used]
        self._summed = np.where(is_whole, 0, full.observed - in_class)
        self._missing = np.where(is_whole, 0, full.expected) - self._summed
        self._zone = full.class_zone.astype(np.intp)
        zones = np.arange(full.n_zones, dtype=np.int32)
        self.blank = full._replace(
            event_class=(np.cumsum(is_used, dtype=np.int32) - 1)[full.event_class],
            source_zone=full.source_zone[sources],
            class_zone=np.append(full.class_zone[self._used], zones),
        )

    def numbers(self, gamma: float) -> tuple[Floats, Floats]:
        """Return the classes' numbers, and for each source the summed events' squared shares.

        The numbers have shape (3, classes): share, observed and expected. The squares are added up
        over the source's zone.
        """
        full, used = self._plan.subtraction(self._layout, gamma), self._used
        own = full.share[used], np.where(self._is_whole, full.observed[used], self._in_class)
        linear = np.bincount(self._zone, full.share * self._missing, full.n_zones)
        zones = np.broadcast_arrays(_LINEAR, 0.0, linear / _LINEAR)
        squares = np.bincount(self._zone, full.share**2 * self._summed, full.n_zones)
        numbers = np.hstack([(*own, full.expected[used] * self._is_whole), zones])
        return numbers, np.asarray(squares[self.blank.source_zone], float)

    def filled(self, numbers: Floats) -> Subtraction:
        """Return the subtraction with these `numbers`."""
        return self.blank._replace(share=numbers[0], observed=numbers[1], expected=numbers[2])

"""Geometry on the sphere for the trials' inner loops, where astropy is too slow or cannot run."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from nubayes.arrays import Floats

ROWS, COLUMNS = 180, 360  # Pixels of one degree in declination and right ascension.


def unit_vectors(ra: Floats, dec: Floats) -> Floats:
    """Return directions that are given in radians, with shape (directions, 3)."""
    return np.column_stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])


def solid_angles(dec_edges: Floats) -> Floats:
    """Return the steradians between neighbouring declinations, which are in degrees."""
    return np.asarray(2 * np.pi * np.diff(np.sin(np.radians(dec_edges))))


@register_jitable
def pixel(ra: Any, dec: Any, rows: int = ROWS) -> tuple[Any, Any]:
    """Return the row and column of positions in radians: arrays, or numbers in a kernel."""
    row, column = np.int32(dec * (rows / np.pi) + rows / 2), np.int32(ra * (rows / np.pi))
    return np.minimum(row, rows - 1), np.minimum(column, 2 * rows - 1)


@register_jitable
def cos_and_sin(ra: float) -> tuple[float, float]:
    """Return them for an angle from 0 to 2 pi, good to 1e-13 and faster than the C library.

    They come from the Taylor series at a quarter of the angle from pi, doubled twice.
    """
    x = 0.25 * (ra - np.pi)
    t = x * x
    tail = 1 / 362880 - t * (1 / 39916800 - t * (1 / 6227020800))
    sin = x * (1 - t * (1 / 6 - t * (1 / 120 - t * (1 / 5040 - t * tail))))
    cos_half = 1 - 2 * sin * sin
    sin_half = 2 * sin * np.sqrt(1 - sin * sin)
    return 2 * sin_half * sin_half - 1, -2 * sin_half * cos_half


@register_jitable
def displace(dec: Any, offset: Any, bearing: Any) -> tuple[Any, Any]:
    """Return the change of right ascension and the new declination, after an offset.

    The bearing runs from north through east. Angles are in radians: arrays, or numbers in a kernel.
    """
    north, east = np.sin(offset) * np.cos(bearing), np.sin(offset) * np.sin(bearing)
    from_axis = np.cos(offset) * np.cos(dec) - north * np.sin(dec)
    up = np.cos(offset) * np.sin(dec) + north * np.cos(dec)
    return np.arctan2(east, from_axis), np.arctan2(up, np.hypot(east, from_axis))

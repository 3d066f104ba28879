"""Geometry on the sphere for the trials' inner loops, where astropy is too slow or cannot run."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from nubayes.arrays import Floats


def unit_vectors(ra: Floats, dec: Floats) -> Floats:
    """Return directions that are given in radians, with shape (directions, 3)."""
    return np.column_stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])


def solid_angles(dec_edges: Floats) -> Floats:
    """Return the steradians between neighbouring declinations, which are in degrees."""
    return np.asarray(2 * np.pi * np.diff(np.sin(np.radians(dec_edges))))


@register_jitable
def displace(dec: Any, offset: Any, bearing: Any) -> tuple[Any, Any]:
    """Return the change of right ascension and the new declination, after an offset.

    The bearing runs from north through east. Angles are in radians: arrays, or numbers in a kernel.
    """
    north, east = np.sin(offset) * np.cos(bearing), np.sin(offset) * np.sin(bearing)
    from_axis = np.cos(offset) * np.cos(dec) - north * np.sin(dec)
    up = np.cos(offset) * np.sin(dec) + north * np.cos(dec)
    return np.arctan2(east, from_axis), np.arctan2(up, np.hypot(east, from_axis))

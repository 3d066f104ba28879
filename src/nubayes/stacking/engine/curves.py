"""Integrals of ``exp(f)`` from a few costly values of a smooth ``f``."""

import math

import numpy as np

from nubayes.arrays import Floats
from nubayes.compiled import inline_kernel, inner_kernel, kernel
from nubayes.stacking.engine.simd import exp

_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(12)
_POINTS, _WEIGHTS = 0.5 * (_POINTS + 1), 0.5 * _WEIGHTS
_TERMS, _COARSE_TERMS = 6, 4  # Of a quintic, and of the cubic that checks it.
_MAX_PIECES = 32
#: Halving an interval leaves nodes at equal distances, up to rounding. Within this share of the
#: interval the lower node counts as nearer, so that rounding does not choose the interpolant.
_TIE = 1e-6
_STEEP = 60.0  # One Gauss-Legendre rule follows a change of f up to this size.


@inner_kernel
def _newton_form(x: Floats, f: Floats, slopes: Floats, left: int, form: Floats) -> int:
    """Find the divided differences around one interval, nearest nodes first. Return how many.

    The rows of `form` receive the knots, the coefficients and the slopes at the knots.
    """
    knots, coefficients, knot_slopes = form[0], form[1], form[2]
    repeats = 2 if len(slopes) else 1
    terms, below, above = 0, left, left + 1
    middle = 0.5 * (x[left] + x[left + 1]) - _TIE * (x[left + 1] - x[left])
    while terms < _TERMS and (below >= 0 or above < len(x)):
        downward = above == len(x) or (below >= 0 and middle - x[below] <= x[above] - middle)
        node = below if downward else above
        for _ in range(repeats):
            knots[terms], coefficients[terms] = x[node], f[node]
            knot_slopes[terms] = slopes[node] if len(slopes) else 0.0
            terms += 1
        below, above = (below - 1, above) if downward else (below, above + 1)
    for order in range(1, terms):
        for k in range(terms - 1, order - 1, -1):
            gap = knots[k] - knots[k - order]
            coefficients[k] = (
                knot_slopes[k] if gap == 0 else (coefficients[k] - coefficients[k - 1]) / gap
            )
    return terms


@inline_kernel
def _polynomial(form: Floats, terms: int, at: float) -> float:
    value = form[1, terms - 1]
    for k in range(terms - 2, -1, -1):
        value = form[1, k] + (at - form[0, k]) * value
    return float(value)


@kernel
def integrate_exp(
    x: Floats, f: Floats, slopes: Floats, power: float, knee: float
) -> tuple[float, Floats]:
    """Return ``ln int x^power exp(f) / (1 + (x / knee)^4) dx``, and each interval's error.

    The errors are relative to the whole integral. `f` is interpolated by local quintics through the
    ascending nodes `x`, using `slopes` unless that array is empty. The error is judged from the
    difference to local cubics.
    """
    form, intervals = np.empty((3, _TERMS)), len(x) - 1
    log_mass, errors, most = np.empty(intervals), np.empty(intervals), -math.inf
    for left in range(intervals):
        terms, span = _newton_form(x, f, slopes, left, form), x[left + 1] - x[left]
        ends = max(f[left], f[left + 1])
        middle = _polynomial(form, terms, x[left] + 0.5 * span)
        change = abs(f[left + 1] - f[left]) + 4 * abs(middle - 0.5 * (f[left] + f[left + 1]))
        pieces = int(min(1 + change / _STEEP, _MAX_PIECES))
        top, mass, error = ends, 0.0, 1e-300  # Both sums are in units of exp(top).
        for piece in range(pieces):
            for k in range(len(_POINTS)):
                at = x[left] + span * (piece + _POINTS[k]) / pieces
                fine = _polynomial(form, terms, at)
                coarse = _polynomial(form, min(terms, _COARSE_TERMS), at)
                highest = max(fine, coarse)
                if highest > top:
                    shrink = exp(top - highest)
                    mass, error, top = mass * shrink, error * shrink, highest
                weight = _WEIGHTS[k] * span / pieces * (at if power == 1 else at**power)
                weight /= 1 + (at / knee) ** 4
                mass += weight * exp(fine - top)
                error += weight * exp(highest - top) * min(abs(fine - coarse), 1.0)
        log_mass[left], errors[left] = top + math.log(mass), top + math.log(error)
        most = max(most, log_mass[left])
    mass = 0.0
    for left in range(intervals):
        mass += math.exp(log_mass[left] - most)
    total = most + math.log(mass)
    for left in range(intervals):
        errors[left] = math.exp(min(errors[left] - total, 600.0))
    return total, errors


@kernel
def interpolate(x: Floats, f: Floats, slopes: Floats, at: Floats) -> Floats:
    """Return the interpolant of `integrate_exp` at points within the nodes' range."""
    form, values = np.empty((3, _TERMS)), np.empty(len(at))
    for k in range(len(at)):
        left = min(max(np.searchsorted(x, at[k]) - 1, 0), len(x) - 2)
        terms = _newton_form(x, f, slopes, left, form)
        values[k] = _polynomial(form, terms, at[k])
    return values

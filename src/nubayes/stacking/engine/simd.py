"""Exponentials and logarithms that the compiler can vectorise, good to 1e-10.

Numba calls the C library for each ``exp`` and ``log``, which would take most of the time of the
quadrature.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import types
from numba.extending import intrinsic

from nubayes.compiled import inline_kernel

#: Marks an index as not negative, which spares numba a check in each look-up.
unsigned = cast(Callable[[Any], int], np.uint32)

_LN2 = float(np.log(2))
_LOG2_E = 1 / _LN2
_ROUNDER = 1.5 * 2**52  # Adding it leaves the nearest integer in the low bits.
_SQRT_HALF_BITS = int(np.float64(np.sqrt(0.5)).view(np.int64))


def _bit_cast(source: Any, target: Any) -> Any:
    def typer(_context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), generate

    return intrinsic(typer)


_to_bits = _bit_cast(types.float64, types.int64)
_from_bits = _bit_cast(types.int64, types.float64)


@inline_kernel
def exp(x: float) -> float:
    """Return ``exp(x)``, with `x` clipped to [-700, 700].

    It is ``2^k exp(r)`` for a whole k, with the Taylor series of the small remainder r.
    """
    x = min(max(x, -700.0), 700.0)
    shifted = x * _LOG2_E + _ROUNDER
    r = x - (shifted - _ROUNDER) * _LN2
    tail = 1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880))))
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * tail))))
    return series * float(_from_bits((_to_bits(shifted) + 1023) << 52))


@inline_kernel
def log(x: float) -> float:
    """Return ``ln(x)`` for positive, finite `x`.

    For ``x = 2^k m`` with m near 1, it is ``k ln 2 + 2 atanh((m - 1) / (m + 1))``.
    """
    bits = _to_bits(x)
    power = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = _from_bits(bits - (power << 52))
    s = (mantissa - 1) / (mantissa + 1)
    t = s * s
    series = 1 + t * (1 / 3 + t * (1 / 5 + t * (1 / 7 + t * (1 / 9 + t * (1 / 11)))))
    return float(power * _LN2 + 2 * s * series)

"""The decorator for numba kernels."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

import numba

from nubayes import source

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath. With it, each caller's copy of a kernel is optimised differently, and which copy runs
# depends on whether it came from the cache. Workers then disagree in the last digits.
_DEFAULTS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_digest = functools.cache(source.digest)


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile a function with ``numba.njit`` and cache the machine code on disk.

    Use it bare or with the options of ``njit``, as in ``@kernel(inline="always")``. Kernels
    release Python's lock, and divide by zero as NumPy does.

    Numba's cache misses edits to the functions, constants and classes of other files. So the cached
    name carries a digest of the kernel's module and of all that it imports.
    """
    options = _DEFAULTS | options

    def compile_lazily(function: Function) -> Function:
        function.__qualname__ += f"_{_digest(function.__module__)}"
        try:
            return cast(Function, numba.njit(cache=True, **options)(function))
        except RuntimeError:  # Neither the installation nor the home folder is writable.
            return cast(Function, numba.njit(**options)(function))

    return compile_lazily if function is None else compile_lazily(function)

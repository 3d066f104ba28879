"""The decorator for numba kernels."""

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast, overload

import numba
from numba.core.registry import CPUDispatcher

from nubayes import source
from nubayes.processes import is_interruptible, uninterrupted

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath. With it, each caller's copy of a kernel is optimised differently, and which copy runs
# depends on whether it came from the cache. Workers then disagree in the last digits.
_DEFAULTS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_digest = functools.cache(source.digest)


class _Kernel(CPUDispatcher):
    """Numba runs Python code to compile and to return arrays, and crashes if Ctrl-C lands there."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if not is_interruptible():  # The usual case in loops, where microseconds count.
            return super().__call__(*arguments, **keywords)
        with uninterrupted():
            return super().__call__(*arguments, **keywords)


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile a function with ``numba.njit`` and cache the machine code on disk.

    Use it bare or with the options of ``njit``, as in ``@kernel(inline="always")``. Kernels
    release Python's lock, divide by zero as NumPy does, and finish before Ctrl-C takes effect.

    Numba's cache misses edits to the functions, constants and classes of other files. So the cached
    name carries a digest of the kernel's module and of all that it imports.
    """
    options = _DEFAULTS | options

    def compile_lazily(function: Function) -> Function:
        function.__qualname__ += f"_{_digest(function.__module__)}"
        dispatcher = numba.njit(**options)(function)
        dispatcher.__class__ = _Kernel
        with suppress(RuntimeError):  # Neither the installation nor the home folder is writable.
            dispatcher.enable_caching()
        return cast(Function, dispatcher)

    return compile_lazily if function is None else compile_lazily(function)

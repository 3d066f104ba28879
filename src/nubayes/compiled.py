"""The decorators for numba kernels.

Every user's first run compiles them, so they are written to compile quickly. Numba compiles each
NumPy function, array expression and assignment to a slice anew, at 0.05 to 1 s apiece. Loops cost
far less, and so does leaving such steps to the Python caller.
"""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any, TypeVar, cast, overload

import numba
from numba.core import event
from numba.core.registry import CPUDispatcher
from numba.core.types import unliteral

from nubayes import source
from nubayes.processes import collector_paused, is_interruptible, uninterrupted

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath. With it, each caller's copy of a kernel is optimised differently, and which copy runs
# depends on whether it came from the cache. Workers then disagree in the last digits.
_DEFAULTS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_DEFAULTS["_nrt"] = True  # Unless this is set, a kernel takes it from the first that calls it.
COMPILING = "numba:compile"  # The event; a kernel that comes from the cache has none.
_digest = functools.cache(source.digest)


class _Dispatcher(CPUDispatcher):
    """Spares the compiler needless work."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        # A constant argument would get machine code of its own.
        return super().get_call_template(tuple(map(unliteral, args)), kws)

    def compile(self, sig: Any) -> Any:
        with collector_paused():
            return super().compile(sig)


class _Kernel(_Dispatcher):
    """Numba runs Python code to compile and to return arrays, and crashes if Ctrl-C lands there."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if not is_interruptible():  # The usual case in loops, where microseconds count.
            return super().__call__(*arguments, **keywords)
        with uninterrupted():
            return super().__call__(*arguments, **keywords)


class _InnerKernel(_Dispatcher):
    """It has no entry for Python, and numba would crash in looking for one."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        raise TypeError(f"Only kernels can call {self.py_func.__name__}. Declare it with @kernel.")


class CompilerWatch(event.Listener):
    """Calls ``progress(done, begun, description, name)`` as kernels are compiled.

    How many a run will need is not known beforehand, so the total counts those begun so far.
    """

    def __init__(self, progress: Callable[[int, int, str, str], None]) -> None:
        self._progress, self._done, self._names = progress, 0, list[str]()

    def on_start(self, event: Any) -> None:
        if isinstance(dispatcher := event.data["dispatcher"], _Dispatcher):
            module = dispatcher.py_func.__module__.rpartition(".")[2]
            self._names.append(f"{module}.{dispatcher.py_func.__name__}")
            self._report()

    def on_end(self, event: Any) -> None:
        if isinstance(event.data["dispatcher"], _Dispatcher):
            self._names.pop()
            self._done += 1
            self._report()

    def _report(self) -> None:
        begun, name = self._done + len(self._names), self._names[-1] if self._names else ""
        self._progress(self._done, begun, "Compiling, on first use only", name)


def watching_compiler(
    progress: Callable[[int, int, str, str], None],
) -> AbstractContextManager[Any]:
    """Return a block within which `progress` follows the compiler, as for `CompilerWatch`."""
    return event.install_listener(COMPILING, CompilerWatch(progress))


def inner_kernel(function: Function) -> Function:
    """Compile a function that only kernels call, and that neither makes nor returns an array.

    It needs no entry for Python and counts no references, so it compiles sooner. Its
    machine code becomes part of its callers'.
    """
    return _inner(function)


def inline_kernel(function: Function) -> Function:
    """Compile a small `inner_kernel` that is copied into its callers, so that loops vectorise."""
    return _inner(function, forceinline=True)


def _inner(function: Function, **options: Any) -> Function:
    options = _DEFAULTS | {"no_cpython_wrapper": True, "_nrt": False} | options
    dispatcher = numba.njit(**options)(function)
    dispatcher.__class__ = _InnerKernel
    return cast(Function, dispatcher)


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile a function with ``numba.njit`` and cache the machine code on disk.

    Use it bare or with the options of ``njit``, as in ``@kernel(_nrt=False)`` for one that makes no
    array. Kernels release Python's lock, divide by zero as NumPy does, and finish before Ctrl-C
    takes effect.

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

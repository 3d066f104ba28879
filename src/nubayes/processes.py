"""How processes end: Ctrl-C at a safe moment, and whether another process is gone."""

import gc
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

_is_holding = False


def is_interruptible() -> bool:
    """Return whether Ctrl-C could raise here. It does so only in the main thread."""
    return not _is_holding and threading.get_ident() == threading.main_thread().ident


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Let Ctrl-C take effect only when the block has ended."""
    global _is_holding
    if not is_interruptible():
        yield
        return
    pressed = []
    handler = signal.signal(signal.SIGINT, lambda number, _: pressed.append(number))
    _is_holding = True
    try:
        yield
    finally:
        _is_holding = False
        signal.signal(signal.SIGINT, handler or signal.SIG_DFL)
        if pressed:
            signal.raise_signal(signal.SIGINT)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the garbage collector, which takes a fifth of the time of importing and compiling."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def is_running(pid: int) -> bool:
    """Return whether this machine has a process of that number which has not ended."""
    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)

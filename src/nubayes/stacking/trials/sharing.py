"""One copy of an object's arrays for all the processes of a machine."""

import mmap
import os
import pickle
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from multiprocessing import reduction
from operator import methodcaller
from typing import IO, Any

import cloudpickle

from nubayes.errors import RunError

_ALIGNMENT = 64  # Bytes: a cache line.
_SMALLEST_SHARED = 1 << 14  # Bytes. Each process gets its own copy of smaller arrays.


@dataclass(frozen=True)
class _Descriptor:
    """An open file, which arrives in a new process as a file descriptor."""

    file: IO[bytes]

    def __reduce__(self) -> tuple[Any, ...]:
        if sys.platform == "win32":  # The file has a name until its last handle is closed.
            return os.open, (self.file.name, os.O_RDONLY | os.O_BINARY | os.O_TEMPORARY)
        return methodcaller("detach"), (reduction.DupFd(self.file.fileno()),)


@dataclass(frozen=True)
class Shared:
    """An object in a file. Pass it to a process as that starts, and `load` it there."""

    descriptor: Any
    spans: list[slice]  # Of each array's bytes, and last of the pickle.

    def load(self) -> Any:
        """Return the object. Its arrays map the file, and a write changes this process's alone.

        They are not made read-only, as numba would compile every kernel again for such arrays.
        """
        memory = memoryview(mmap.mmap(self.descriptor, 0, access=mmap.ACCESS_COPY))
        *arrays, pickled = (memory[span] for span in self.spans)
        return pickle.loads(pickled, buffers=arrays)


@contextmanager
def shared(thing: Any) -> Iterator[Shared]:
    """Put an object into a temporary file, which the system removes however the processes end."""
    spans: list[slice] = []

    def write(content: memoryview | bytes) -> None:
        file.write(bytes(-file.tell() % _ALIGNMENT))
        spans.append(slice(file.tell(), file.tell() + len(content)))
        file.write(content)

    def stays_in_pickle(array: pickle.PickleBuffer) -> bool:
        is_small = array.raw().nbytes < _SMALLEST_SHARED
        if not is_small:
            write(array.raw())
        return is_small

    try:
        with ExitStack() as unless_written:
            file = unless_written.enter_context(tempfile.TemporaryFile(prefix="nubayes-"))
            write(cloudpickle.dumps(thing, protocol=5, buffer_callback=stays_in_pickle))
            file.flush()
            unless_written.pop_all()
    except OSError as error:
        raise RunError(
            f"the workers' tables cannot be written to {tempfile.gettempdir()}: {error.strerror}. "
            "Free some space or set TMPDIR to another folder, then run the same command again."
        ) from error
    with file:
        yield Shared(_Descriptor(file), spans)

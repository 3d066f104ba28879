"""The connection to a Dask scheduler, and what its workers get: bulky data, and checked tasks."""

import ctypes
import functools
import pickle
import platform
import shutil
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloudpickle

from nubayes import __version__, source
from nubayes.errors import InputError, RunError

if TYPE_CHECKING:
    from distributed import Client

_CONNECT_SECONDS = 10
#: Dask sets it so that workers return freed memory at once. That slows trials by 40%.
TRIM_VARIABLE = "MALLOC_TRIM_THRESHOLD_"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # See mallopt(3).
_GO_ON = "Finished work that was saved is kept; run the same command to go on."
_UNPACKING = threading.Lock()


def keep_freed_memory() -> None:
    """Give glibc the thresholds that it would grow to, whatever `TRIM_VARIABLE` says."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)


@contextmanager
def connect(address: str) -> Iterator["Client"]:
    """Yield a client of the scheduler at `address`, such as ``tcp://node1:8786``."""
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at '{address}'. Give the address that `dask scheduler` "
            "printed, such as tcp://node1:8786."
        ) from error
    try:
        yield client
    except KilledWorker as error:
        raise RunError(
            f"the workers keep dying, the last at {error.last_worker.address}, perhaps for lack of "
            f"memory. See their logs. {_GO_ON}"
        ) from error
    except CancelledError as error:
        raise RunError(
            f"the scheduler at {address} is gone or dropped the work. {_GO_ON}"
        ) from error
    finally:
        client.close()


@contextmanager
def deliver(client: "Client", parcel: Any) -> Iterator[str]:
    """Send data to every worker once, also to those that join or restart later. Yield their key.

    Until the block ends, tasks get them from `delivered`, and may keep files in the
    `scratch_folder` of that key.
    """
    from distributed import WorkerPlugin

    class Delivery(WorkerPlugin):
        """It names nothing of nubayes, so that a worker with other code can still take it."""

        def __init__(self, packed: bytes) -> None:
            self.name, self.packed = f"nubayes-{uuid.uuid4().hex}", packed

        def teardown(self, worker: Any) -> None:
            shutil.rmtree(Path(worker.local_directory, self.name), ignore_errors=True)

    delivery = Delivery(cloudpickle.dumps(parcel))
    client.register_plugin(delivery)
    try:
        yield delivery.name
    finally:
        with suppress(OSError):  # The scheduler is gone.
            client.unregister_worker_plugin(delivery.name)


def delivered(key: str) -> Any:
    """In a task, return the data of a delivery. The first task that needs them unpacks them."""
    from distributed import get_worker

    delivery: Any = get_worker().plugins[key]
    with _UNPACKING:
        if delivery.packed:
            keep_freed_memory()
            delivery.parcel, delivery.packed = pickle.loads(delivery.packed), None
    return delivery.parcel


def scratch_folder(key: str, worker: Any) -> Path:
    """Return a worker's folder for the files of a delivery. It may not exist yet."""
    return Path(worker.local_directory, key).resolve()


@functools.cache
def software(package: str) -> str:
    """Name the versions that decide the numbers of a part of nubayes, with a digest of its code."""
    python = ".".join(platform.python_version_tuple()[:2])
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numba", "numpy", "scipy"))
    return f"nubayes {__version__}+{source.digest(package)}, Python {python}, {libraries}"


def with_same_code(task: Callable[[], Any], package: str) -> Callable[[], Any]:
    """Return a task that raises ImportError in a worker whose `software` differs from ours."""
    ours, packed = software(package), cloudpickle.dumps(task)

    def run() -> Any:  # A local function travels as code, and so runs without nubayes too.
        try:
            from nubayes.cluster import software

            theirs = software(package)
        except ImportError:
            theirs = "an earlier nubayes, or none"
        if theirs != ours:
            raise ImportError(
                f"a worker on {platform.node()} has {theirs}, but this process has {ours}. "
                "Install the same everywhere, then start both anew."
            )
        return pickle.loads(packed)()

    return run

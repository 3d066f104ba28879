"""Processes that run batches of trials, on this machine or on a Dask cluster."""

import gc
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from nubayes.arrays import Floats
from nubayes.cluster import connect, deliver, delivered, keep_freed_memory, with_same_code
from nubayes.errors import RunError
from nubayes.processes import collector_paused, is_running
from nubayes.stacking.trials.series import Series
from nubayes.stacking.trials.sharing import Shared, shared

_context: Any = None  # In a worker on this machine.


@dataclass(frozen=True)
class Workers:
    """`count` processes, in each of which `context` returns the runner's context."""

    executor: Executor
    count: int
    context: Callable[[], Any]

    def submit(self, series: Series, seed: int, trials: Sequence[int]) -> "Future[Floats]":
        """Hand out one batch."""
        task = partial(_run_batch, self.context, series, seed, trials)
        return self.executor.submit(with_same_code(task, "nubayes.stacking"))

    def result(self, future: "Future[Floats]") -> Floats:
        """Return a batch's rows."""
        try:
            return future.result()
        except ImportError as error:
            raise RunError(str(error)) from error
        except BrokenExecutor as error:
            raise RunError(
                "a worker was killed, perhaps for lack of memory. Run again with fewer workers."
            ) from error


def _run_batch(
    context: Callable[[], Any], series: Series, seed: int, trials: Sequence[int]
) -> Floats:
    return series.run_batch(context(), seed, trials)


@contextmanager
def on_this_machine(context: Any, count: int) -> Iterator[Workers]:
    """Start `count` processes of one thread each, all at once. They share the context's arrays."""
    with shared(context) as tables, _pool(tables, count) as pool:
        yield Workers(pool, count, _kept_context)


@contextmanager
def _pool(tables: Shared, count: int) -> Iterator[Executor]:
    import loky

    pool = loky.ProcessPoolExecutor(
        count,
        initializer=_start_worker,
        initargs=(os.getpid(), tables),
        # By default, loky restarts a worker that has grown by 300 MB. Importing torch takes that.
        env={
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            "LOKY_MAX_MEMORY_LEAK_SIZE": "1e12",
        },
    )
    others = set(multiprocessing.active_children())
    try:
        pool.submit(int)  # The first task starts them all.
    except BaseException:  # A pool that is half started ends none, and Python would wait for good.
        for process in set(multiprocessing.active_children()) - others:
            process.terminate()
            process.join()
        raise
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def _start_worker(parent: int, tables: Shared) -> None:
    """Load the context, leave Ctrl-C to the parent, and end when the parent is gone."""
    global _context

    def watch() -> None:
        while is_running(parent):  # On Windows, os.getppid() keeps naming a parent that has ended.
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
    keep_freed_memory()
    with collector_paused():
        _context = tables.load()
        gc.freeze()  # What was imported stays for good, so no collection need look at it.


def _kept_context() -> Any:
    return _context


@contextmanager
def on_cluster(context: Any, address: str) -> Iterator[Workers]:
    """Use the workers of the Dask scheduler at `address`."""
    with connect(address) as client, deliver(client, context) as key:
        executor = client.get_executor(pure=False)
        try:
            threads = max(sum(client.nthreads().values()), 1)
            yield Workers(executor, threads, partial(delivered, key))
        finally:
            executor.shutdown(wait=False)

"""The one trial runner. It hands out batches: to this process, to this machine's cores, or to Dask.

Trial k of a series draws from a generator seeded by (seed, series, k), so its numbers depend
neither on where it runs nor on which trials ran before it.

If a series has a last step, this process gathers the batches and applies it. So one process feeds a
GPU, with many trials at a time.
"""

import hashlib
import math
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, as_completed, wait
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np

from nubayes.arrays import Floats
from nubayes.stacking.trials import workers
from nubayes.stacking.trials.resources import Resources
from nubayes.stacking.trials.series import Columns, LastStep, Rows, Series
from nubayes.stacking.trials.store import TrialStore

_BATCH_SECONDS = 0.5
_POOL_START_SECONDS = 3.0  # Less work than this is done before new processes would be ready.
_HANDOVER_SECONDS = 0.05  # Less work than this is not worth sending to processes that run already.
_GATHERED_TRIALS, _GATHERED_BYTES = 200, 500e6  # A last step starts when either is reached.
_BATCHES_AHEAD = 4  # For each worker. No more than these can pile up before a last step.

#: The numbers of some trials, and their rows.
Batch = tuple[list[int], Rows]


class Runner:
    """Runs series of trials. Use it as a context manager.

    Parameters
    ----------
    context
        The bulky data that all tasks share. Each worker gets it once.
    seed
        Of all trials.
    resources
        Where they run and are saved.
    identity
        Text that changes whenever `context` does. It keeps saved trials of other analyses apart.

    Examples
    --------
    >>> from nubayes.stacking.trials.series import one_by_one
    >>> def count(mean, rng):
    ...     return {"events": rng.poisson(mean)}
    >>> with Runner(context=3.0, seed=0) as runner:
    ...     trials = runner.run(Series("counts", one_by_one(count), ("events",)), 1000)
    >>> round(trials["events"].mean())
    3
    """

    def __init__(
        self, context: Any, seed: int, resources: Resources | None = None, identity: str = ""
    ) -> None:
        self.context, self.seed, self.identity = context, seed, identity
        self._resources = resources = resources or Resources()
        self._store = TrialStore(Path(resources.store)) if resources.store else None
        self._rows: dict[str, dict[int, Floats]] = {}
        self._seconds_each: dict[str, float] = {}
        self._local_seconds = 0.0
        self._workers: workers.Workers | None = None
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        if address := self._resources.scheduler:
            self._workers = self._cleanup.enter_context(workers.on_cluster(self.context, address))
        return self

    def __exit__(self, *exception: Any) -> None:
        self._cleanup.__exit__(*exception)  # A cluster's own errors are put into words there.

    @property
    def trials_done(self) -> int:
        """The trials of all series so far, whether they were run or loaded."""
        return sum(map(len, self._rows.values()))

    def run(self, series: Series, count: int) -> Columns:
        """Return the first `count` trials. Those that were run or saved before do not run again."""
        rows = self._rows.setdefault(series.name, {})
        label = f"{self.identity} {self.seed} {series.name}"
        saved_as = hashlib.sha256(label.encode()).hexdigest()[:32]
        if self._store:
            rows.update(self._store.load(saved_as, count))
        missing = [trial for trial in range(count) if trial not in rows]
        total = self.trials_done + len(missing)
        batches = self._batches(series, missing)
        if step := series.last_step:
            batches = _completed(batches, step, series.columns.index(step.column))
        for trials, results in batches:
            if self._store:
                self._store.save(saved_as, trials, results)
            rows.update(zip(trials, results, strict=True))
            self._resources.report("Trials", self.trials_done, total)
        return series.to_columns([rows[trial] for trial in range(count)])

    def _batches(self, series: Series, trials: list[int]) -> Iterator[Batch]:
        """Yield the task's batches. The first ones run here, to compile and to time the task."""
        done = 0
        while done < len(trials):
            each = self._seconds_each.get(series.name)
            size = math.ceil(_BATCH_SECONDS / each) if each else 1
            if each and (pool := self._workers_for(each * (len(trials) - done))):
                yield from self._hand_out(pool, series, trials[done:], size)
                return
            batch, began = trials[done : done + size], time.perf_counter()
            results = series.run_batch(self.context, self.seed, batch)
            seconds = time.perf_counter() - began
            if done or each:  # The very first trial may have compiled.
                self._seconds_each[series.name] = max(seconds / len(batch), 1e-6)
                self._local_seconds += seconds
            done += len(batch)
            yield batch, results

    def _workers_for(self, seconds: float) -> workers.Workers | None:
        """Return workers, started if need be, unless so much work is done sooner without them."""
        if seconds < _HANDOVER_SECONDS:
            return None
        is_long = self._local_seconds + seconds > _POOL_START_SECONDS
        if self._workers is None and is_long and (count := self._resources.processes) > 1:
            self._workers = self._cleanup.enter_context(
                workers.on_this_machine(self.context, count)
            )
        return self._workers

    def _hand_out(
        self, pool: workers.Workers, series: Series, trials: list[int], size: int
    ) -> Iterator[Batch]:
        futures: dict[Future[Rows], list[int]] = {}
        at = 0
        while at < len(trials):  # Batches shrink towards the end, so that workers finish together.
            half_share = math.ceil((len(trials) - at) / (2 * pool.count))
            batch = trials[at : at + min(size, max(half_share, size // 8))]
            futures[pool.submit(series, self.seed, batch)] = batch
            at += len(batch)
            if series.last_step and len(futures) >= _BATCHES_AHEAD * pool.count:
                future = wait(futures, return_when=FIRST_COMPLETED).done.pop()
                yield futures.pop(future), pool.result(future)
        for future in as_completed(futures):
            yield futures.pop(future), pool.result(future)


def _completed(batches: Iterator[Batch], step: LastStep, column: int) -> Iterator[Batch]:
    """Yield the batches after the last step, joined into larger ones."""
    for gathered in _gathered(batches, column):
        rows = np.concatenate([rows for _, rows in gathered])
        rows[:, column] = step.apply(list(rows[:, column]))
        yield [trial for trials, _ in gathered for trial in trials], rows.astype(float)


def _gathered(batches: Iterator[Batch], column: int) -> Iterator[list[Batch]]:
    """Yield lists of batches. After Ctrl-C or a worker's failure, the last list is yielded too."""
    gathered, count, size = [], 0, 0
    try:
        for trials, rows in batches:
            gathered.append((trials, rows))
            count, size = count + len(trials), size + sum(item.nbytes for item in rows[:, column])
            if count >= _GATHERED_TRIALS or size >= _GATHERED_BYTES:
                full, gathered, count, size = gathered, [], 0, 0
                yield full
    finally:
        if gathered:
            yield gathered

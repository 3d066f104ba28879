"""A series of trials: what is computed in each, and under which names."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nubayes.arrays import Floats
from nubayes.processes import uninterrupted
from nubayes.stacking.engine.seeds import generator

#: What one trial gives, by name.
Outcome = Mapping[str, ArrayLike]
#: The outcomes of many trials: for each name, an array whose first axis runs over the trials.
Columns = dict[str, Floats]
#: Runs a batch. It gets the runner's context, and a generator for each trial.
Task = Callable[[Any, Sequence[np.random.Generator]], Iterable[Outcome]]
#: A flat row for each trial. They hold only numbers once the series' last step is done.
Rows = NDArray[Any]


@dataclass(frozen=True)
class LastStep:
    """Work that the runner does in its own process, for many trials at once: that of a GPU.

    Attributes
    ----------
    column
        Here the task leaves an object that knows its ``nbytes``, in place of a number.
    apply
        Turns these objects into the numbers, each whatever the others are.
    """

    column: str
    apply: Callable[[Sequence[Any]], Floats]


@dataclass(frozen=True)
class Series:
    """Trials of one kind.

    Attributes
    ----------
    name
        It seeds the trials and keeps them apart in the store, so it holds every parameter of the
        task. Changing it changes the numbers.
    task
        A trial's outcome may not depend on the others in its batch.
    columns, shape
        The names in each outcome, in the order in which they are stored, and their values' shape.
    last_step
        Completes outcomes whose values are single numbers.
    """

    name: str
    task: Task
    columns: tuple[str, ...]
    shape: tuple[int, ...] = ()
    last_step: LastStep | None = None

    def run_batch(self, context: Any, seed: int, trials: Sequence[int]) -> Rows:
        """Return the task's outcomes for these trials."""
        with uninterrupted():  # Once for the batch, which is cheaper than once for each kernel.
            outcomes = self.task(context, [generator(seed, self.name, trial) for trial in trials])
            rows = [[outcome[name] for name in self.columns] for outcome in outcomes]
        return np.array(rows, object if self.last_step else float).reshape(len(trials), -1)

    def to_columns(self, rows: Sequence[Floats]) -> Columns:
        """Return finished rows by name."""
        table = np.reshape(rows, (len(rows), len(self.columns), *self.shape))
        return dict(zip(self.columns, table.swapaxes(0, 1), strict=True))


def one_by_one(trial: Callable[..., Outcome], **parameters: Any) -> Task:
    """Return the task that calls ``trial(context, rng, **parameters)`` for each trial."""
    return partial(_run_each, partial(trial, **parameters))


def _run_each(
    trial: Callable[..., Outcome], context: Any, rngs: Sequence[np.random.Generator]
) -> list[Outcome]:
    return [trial(context, rng) for rng in rngs]


def join(parts: Iterable[Columns]) -> Columns:
    """Return the trials of several series as one."""
    parts = list(parts)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

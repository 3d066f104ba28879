"""A series of trials: what is computed in each, and under which names."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nubayes.arrays import Floats
from nubayes.processes import uninterrupted
from nubayes.stacking.engine.seeds import generator

#: What one trial gives, by name.
Outcome = Mapping[str, ArrayLike]
#: The outcomes of many trials: for each name, an array whose first axis runs over the trials.
Columns = dict[str, Floats]
#: Runs a batch. It gets the runner's context, and a generator for each trial.
Task = Callable[[Any, Sequence[np.random.Generator]], Iterable[Outcome]]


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
    """

    name: str
    task: Task
    columns: tuple[str, ...]
    shape: tuple[int, ...] = ()

    def run_batch(self, context: Any, seed: int, trials: Sequence[int]) -> Floats:
        """Return one flat row of numbers for each of these trials."""
        with uninterrupted():  # Once for the batch, which is cheaper than once for each kernel.
            outcomes = self.task(context, [generator(seed, self.name, trial) for trial in trials])
            rows = [[outcome[name] for name in self.columns] for outcome in outcomes]
        return np.array(rows, float).reshape(len(trials), -1)

    def to_columns(self, rows: Sequence[Floats]) -> Columns:
        """Return rows of `run_batch` by name."""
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

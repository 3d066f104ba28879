"""Progress bars, for commands and for notebooks."""

import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

_SECONDS_BETWEEN_LOG_LINES, _SECONDS_BETWEEN_REDRAWS = 15.0, 0.2
_BAR_LENGTH = 25

Item = TypeVar("Item")


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[..., None]]:
    """Yield a ``callback(done, total, description, detail)`` that shows progress on standard error.

    A terminal gets a live bar for each description. A log file gets a line now and then, and one at
    the end. A first line with a detail is logged at once.
    """
    console = Console(stderr=True, force_jupyter=False)
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
        console=console,
        disable=not console.is_terminal,
    )
    tasks: dict[str, TaskID] = {}
    unlogged: dict[str, str] = {}  # The latest line for each description.
    logged_at = time.monotonic()

    def log() -> None:
        for line in unlogged.values():
            print(line, file=sys.stderr, flush=True)
        unlogged.clear()

    def update(done: int, total: int, description: str = description, detail: str = "") -> None:
        nonlocal logged_at
        is_news = description not in tasks
        if is_news:
            tasks[description] = bar.add_task(description, detail=detail)
        bar.update(tasks[description], completed=done, total=total, detail=detail)
        if bar.disable:
            unlogged[description] = f"{description}: {done}/{total} {detail}".rstrip()
            is_due = time.monotonic() - logged_at > _SECONDS_BETWEEN_LOG_LINES
            if is_due or (is_news and detail):
                logged_at = time.monotonic()
                log()

    with nullcontext() if bar.disable else bar:  # Old rich prints a blank line even if disabled.
        yield update
    log()


class _CellBars:
    """The bars below the running cell.

    They are updates to an output that starts and ends empty, so a saved notebook keeps no trace of
    them, and nbval has nothing to compare.
    """

    def __init__(self) -> None:
        self.lines: dict[str, str] = {}
        self.output: Any = None
        self.drawn_at = 0.0

    def update(self, done: int, total: int, description: str, detail: str = "") -> None:
        from IPython.core.getipython import get_ipython
        from IPython.display import display

        if (shell := get_ipython()) is None:
            return
        if self.output is None:
            self.output = display(display_id=True)
            shell.events.register("post_run_cell", self.clear)
        is_due = time.monotonic() - self.drawn_at > _SECONDS_BETWEEN_REDRAWS
        is_news = description not in self.lines or done == total
        bar = ("█" * (_BAR_LENGTH * done // max(total, 1))).ljust(_BAR_LENGTH, "░")
        count = f": {done:,} of {total:,}" if total > 1 else ""
        self.lines[description] = f"{bar} {description}{count} {detail}".rstrip()
        if is_due or is_news:
            self.drawn_at = time.monotonic()
            self.output.update({"text/plain": "\n".join(self.lines.values())}, raw=True)

    def clear(self, _: object) -> None:
        if self.output is not None:
            self.output.update({}, raw=True)
        self.lines, self.output = {}, None


_CELL_BARS = _CellBars()


def show_progress(done: int, total: int, description: str = "Done") -> None:
    """Show a bar for each description below a notebook's running cell, until that cell ends.

    Pass it as ``Resources(progress=show_progress)``. Outside a notebook it does nothing.
    """
    _CELL_BARS.update(done, total, description)


def show_compiling() -> None:
    """From now on, show below a notebook's running cell which kernel is being compiled."""
    from numba.core import event

    from nubayes.compiled import COMPILING, CompilerWatch

    event.register(COMPILING, CompilerWatch(_CELL_BARS.update))


def tracked(items: Collection[Item], description: str) -> Iterator[Item]:
    """Yield the items, and `show_progress` through them.

    Examples
    --------
    >>> [dex for dex in tracked([0.0, 0.5], "Scatters")]
    [0.0, 0.5]
    """
    for done, item in enumerate(items):
        show_progress(done, len(items), description)
        yield item
    show_progress(len(items), len(items), description)


@contextmanager
def working(description: str) -> Iterator[None]:
    """Show what a block is doing, where it has no steps to count."""
    show_progress(0, 1, description)
    yield
    show_progress(1, 1, description)

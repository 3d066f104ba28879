"""Where trials run and are saved."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from nubayes.checks import checked, option

MAX_TRIALS = 100_000_000  # Of one series.


@checked
@dataclass(frozen=True)
class Resources:
    """Where trials run and are saved. None of it changes their numbers.

    Examples
    --------
    >>> Resources(workers=4, store="trials.sqlite").processes
    4
    """

    workers: Annotated[
        int | None, option("Processes on this machine. By default, one a core.", "N", ge=1, le=1024)
    ] = None
    scheduler: Annotated[
        str | None, option("A Dask scheduler, whose workers then run the trials.", "ADDRESS")
    ] = None
    store: Annotated[
        str | Path | None,
        option(
            "A file that keeps finished trials, so that a run goes on where it stopped. A command "
            "uses trials.sqlite in --out by default.",
            "FILE",
        ),
    ] = None
    progress: Annotated[
        Callable[[int, int, str], None] | None,
        option("Called with the number done, the number asked for so far, and what they count."),
    ] = None

    @property
    def processes(self) -> int:
        """The `workers`, or else the cores that this process may use."""
        import loky

        return self.workers or int(loky.cpu_count())

    def report(self, what: str, done: int, total: int) -> None:
        """Pass progress on, if anybody listens."""
        if self.progress:
            self.progress(done, total, what)

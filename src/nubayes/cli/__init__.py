"""The ``nubayes`` command: flags in, library calls out. Heavy imports stay inside commands."""

import atexit
import errno
import gc
import io
import sys
from typing import Annotated, NoReturn

import typer

from nubayes import __version__
from nubayes.cli import flavor, kit, stacking
from nubayes.errors import InputError, RunError

_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_EXAMPLES = """\b
Examples:
  nubayes reproduce --params quick --out results
  nubayes stack catalog.csv --weight flux --data tracks --out run
  nubayes flavor events.csv --out flavor-run
"""

app = typer.Typer(
    epilog=_EXAMPLES,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"nubayes {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Bayesian deep-stacking and per-event flavour inference for neutrino astronomy."""


app.command()(kit.reproduce)
app.command()(stacking.stack)
app.command()(stacking.sensitivity)
app.command()(stacking.scan)
app.command()(flavor.flavor)
app.command()(kit.copy)
app.command()(kit.fetch)


def _fail(message: str, status: int) -> NoReturn:
    print(f"nubayes: {message}", file=sys.stderr)
    sys.exit(status)


def main(arguments: list[str] | None = None) -> None:
    """Run the command line. Exits with 2 on bad input, 1 on a system error and 130 on Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Source names need not fit the terminal's code.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Searching the imported libraries for garbage, also on the way out, would take a second.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    try:
        app(arguments, prog_name="nubayes")
    except InputError as error:
        _fail(str(error), 2)
    except RunError as error:
        _fail(str(error), 1)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = " Free some space, then run the same command again." if full else ""
        _fail(f"{where}{error.strerror or error}.{remedy}", 1)
    except MemoryError:
        _fail("out of memory. Use fewer workers, a smaller input or a larger machine.", 1)
    except SystemExit as stop:
        if stop.code == 130:  # Typer's status for Ctrl-C.
            _fail("interrupted. Finished results are kept; run the same command to go on.", 130)
        raise

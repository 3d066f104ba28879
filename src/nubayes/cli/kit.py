"""The commands ``reproduce``, ``copy`` and ``fetch``."""

import shlex
from pathlib import Path
from typing import Annotated

import typer


def reproduce(
    notebooks: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NOTEBOOK]...", help="Names or .py files. [default: all]"),
    ] = None,
    params: Annotated[
        str, typer.Option(metavar="paper|quick|FILE", help="The parameter file.")
    ] = "paper",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to write. [default: results/PARAMS]")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace results made with other parameters.")
    ] = False,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run a sweep on.")
    ] = None,
) -> None:
    """Regenerate the figures and tables, or run a sweep.

    \b
    Examples:
      nubayes reproduce
      nubayes reproduce your_events --params mine.yaml --out mine
    """
    from nubayes.kit.reproduce import reproduce as run

    page = run(notebooks or (), params, out, overwrite=overwrite, scheduler=scheduler)
    print(f"Open {page}")


def copy(folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to copy to.")]) -> None:
    """Copy the notebooks and parameter files out for editing.

    \b
    Example:
      nubayes copy my-analysis
    """
    from nubayes.kit.notebooks import copy_kit

    copy_kit(folder)
    start = shlex.quote(str(folder / "notebooks" / "00_start.ipynb"))
    print(f"Edit them with: jupyter lab {start}")
    quick = shlex.quote(str(folder / "params" / "quick.yaml"))
    print(f"Run them with:  nubayes reproduce --params {quick}")


def fetch(
    release: Annotated[
        str,
        typer.Argument(metavar="RELEASE", help="14-year, or 10-year, with coarser tables."),
    ] = "14-year",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to put it. [default: icecube-RELEASE]")
    ] = None,
    version: Annotated[
        str | None, typer.Option(metavar="X.Y|latest", help="Its version. [default: 2.0]")
    ] = None,
    server: Annotated[
        str | None,
        typer.Option(metavar="URL", help="A mirror to use instead of Harvard Dataverse."),
    ] = None,
) -> None:
    """Download and verify one of IceCube's public track releases.

    \b
    Examples:
      nubayes fetch --out tracks
      nubayes fetch 14-year --version latest --out newest
    """
    from nubayes.data.fetch import SERVER
    from nubayes.data.fetch import fetch as download
    from nubayes.kit.progress import progress_bar

    with progress_bar("Megabytes") as progress:
        folder = download(
            release,
            out,
            version=version,
            server=server or SERVER,
            progress=progress,
            announce=typer.echo,
        )
    print(f"Verified. Analyse it with: --data {shlex.quote(str(folder))}")

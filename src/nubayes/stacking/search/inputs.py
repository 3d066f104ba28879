"""A search's inputs: the user's files, or made-up ones where none is given."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from nubayes.checks import takes
from nubayes.data.icecube import read_release
from nubayes.data.release import Release
from nubayes.stacking.model.simulated import simulated_catalog, simulated_release
from nubayes.stacking.model.sources.catalog import Catalog
from nubayes.stacking.model.sources.options import CatalogOptions
from nubayes.stacking.model.sources.reader import read_catalog

__all__ = ["open_catalog", "open_release", "read_release"]


def open_release(folder: str | Path | None, seasons: str | Iterable[str] = ()) -> Release:
    """Return `read_release` of a folder, or `simulated_release` if there is none.

    Parameters
    ----------
    folder
        A public release, or None.
    seasons
        Their names. By default, all seasons.

    Examples
    --------
    >>> release = open_release(None, seasons=["SIM_2"])
    >>> release.simulated, release.n_events
    (True, 40000)
    """
    return simulated_release().select(seasons) if folder is None else read_release(folder, seasons)


@takes(CatalogOptions)
def open_catalog(source: Any, **options: Any) -> Catalog:
    """Return `read_catalog` of a table, or 15 made-up sources if there is none.

    Parameters
    ----------
    source
        A file, a table, or None.

    Examples
    --------
    >>> open_catalog(None).notes
    ('The sources are made up.',)
    """
    if source is None:
        return replace(simulated_catalog(15), completeness=CatalogOptions(**options).completeness)
    return read_catalog(source, **options)

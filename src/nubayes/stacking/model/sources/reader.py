"""Reads a catalogue's positions, names, weights and time windows from any table."""

from dataclasses import asdict
from typing import Any

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from nubayes.checks import takes
from nubayes.io import tables
from nubayes.io.cells import MISSING
from nubayes.io.measures import read_measurements
from nubayes.io.sky import read_positions
from nubayes.stacking.model.sources.catalog import MAX_SOURCES, Catalog, faults
from nubayes.stacking.model.sources.options import CatalogOptions
from nubayes.stacking.model.sources.rows import Rows
from nubayes.stacking.model.sources.weights import read_weights
from nubayes.stacking.model.sources.windows import read_windows

_NAMES = (
    *("name", "source_name", "source", "cname", "object", "object_name"),
    *("designation", "identifier", "id"),
)


@takes(CatalogOptions)
def read_catalog(source: Any, **options: Any) -> Catalog:
    """Read a catalogue.

    A source's weight is its relative mean flux at Earth. By default that is the column ``weight``,
    or else all sources count equally. An expression is a column's name, or arithmetic and
    conditions on columns. In it, ``col('Mag V')`` names a column that is no plain word.

    Parameters
    ----------
    source
        A file, an astropy table, a pandas frame, a mapping of columns or a SkyCoord.

    Examples
    --------
    >>> table = {"ra": [77.4, 40.7, 166.1], "dec": [5.7, 0.0, 38.2], "d": [10, 20, 90]}
    >>> read_catalog(table, distance="d").weight.round(4)
    array([0.01  , 0.0025, 0.0001])
    >>> table |= {"type": ["Sy1", "Sy2", "Sy2"], "logL": [3, 4, 5]}
    >>> near = "type == 'Sy2' and d < 50"
    >>> read_catalog(table, where=near, weight="10**logL", distance="d").weight
    array([25.])
    """
    chosen = CatalogOptions(**options)
    table = tables.read_table(source, max_rows=MAX_SOURCES)
    ra, dec = read_positions(table, chosen.ra, chosen.dec, chosen.angle_unit)
    rows = Rows(table, _read_names(table, chosen.name), ra, dec, np.full(len(table), True), chosen)
    rows = rows.chosen()
    rows.require(None, np.isnan(rows.ra), "position")
    arrays: dict[str, Any] = {"name": rows.names.astype(str), "ra": rows.ra, "dec": rows.dec}
    arrays |= read_weights(rows)
    arrays["start"], arrays["stop"] = read_windows(rows)
    if scatter := tables.find_column(table, (), chosen.scatter_column):
        arrays["scatter_dex"] = read_measurements(rows.table, scatter)
    arrays = {name: values for name, values in arrays.items() if values is not None}
    for bad, problem in faults(arrays):
        rows.refuse(None, bad, problem)
    return Catalog(
        **{name: values[rows.kept] for name, values in arrays.items()},
        notes=tuple(table.meta["notes"]),
        origin=table.meta["origin"] | {"options": asdict(chosen)},
        completeness=chosen.completeness,
    )


def _read_names(table: Table, chosen: str | None) -> NDArray[np.object_]:
    """Return the names. Unless the column is `chosen`, words are preferred to running numbers."""
    column = tables.find_column(table, (), chosen)
    if column is None:
        likely = [c for name in _NAMES for c in table.colnames if tables.goes_by(c, [name])]
        likely += [c for end in ("name", "_id") for c in table.colnames if c.lower().endswith(end)]
        opening = table[:100]
        worded = (c for c in likely if any(map(_is_word, tables.read_text(opening, c))))
        column = next(worded, likely[0] if likely else None)
    names = np.full(len(table), "", object) if column is None else tables.read_names(table, column)
    for row in np.flatnonzero([name.casefold() in MISSING for name in names]):
        names[row] = f"source {row + 1}"
    return names


def _is_word(text: str) -> bool:
    return text.casefold() not in MISSING and not text.removesuffix(".0").isdigit()

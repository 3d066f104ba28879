"""Reads a catalogue's positions, names, weights and time windows from any table."""

from dataclasses import asdict
from typing import Any

import numpy as np

from nubayes.checks import takes
from nubayes.stacking.model.sources.catalog import MAX_SOURCES, Catalog, faults
from nubayes.stacking.model.sources.options import CatalogOptions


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
    # These take most of a second to import, and workers never need them.
    from nubayes.io import tables
    from nubayes.io.measures import read_measurements
    from nubayes.io.sky import read_positions
    from nubayes.stacking.model.sources.names import read_names
    from nubayes.stacking.model.sources.rows import Rows
    from nubayes.stacking.model.sources.weights import read_weights
    from nubayes.stacking.model.sources.windows import read_windows

    chosen = CatalogOptions(**options)
    table = tables.read_table(source, max_rows=MAX_SOURCES)
    ra, dec = read_positions(table, chosen.ra, chosen.dec, chosen.angle_unit)
    rows = Rows(table, read_names(table, chosen.name), ra, dec, np.full(len(table), True), chosen)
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

"""Finds the sources' names in a table."""

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from nubayes.io import tables
from nubayes.io.cells import MISSING

_NAMES = (
    *("name", "source_name", "source", "cname", "object", "object_name"),
    *("designation", "identifier", "id"),
)


def read_names(table: Table, chosen: str | None) -> NDArray[np.object_]:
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

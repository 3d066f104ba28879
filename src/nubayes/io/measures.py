"""Whether a column's numbers are plain measurements, or limits, placeholders or logarithms."""

import re
from typing import Literal

import numpy as np
from astropy import units
from astropy.table import Table

from nubayes.arrays import Floats
from nubayes.io import cells, tables

Scale = Literal["linear", "magnitude", "log10", "ln"]

_LIMIT_SIGNS = ("<", ">", "≤", "≥")
_LIMIT_NAMES = ("l_{}", "{}_lim", "{}_limit", "{}_ul", "{}_is_ul", "is_ul")  # CDS to Gammapy.
_FLAG_NAMES = ("f_{}", "{}_flag")  # In these, "true" may mean anything.
_SCALE_WORDS: dict[Scale, str] = {
    "magnitude": r"(?i:(mag|magnitude)s?(?![a-z])|^mag[a-z]$)|[Mm]ag[A-Z]"
    r"|mpro$|^[mM]_[UBVRIJHKGugriz]$",  # As WISE's W1mpro, and m_V.
    "ln": r"(?<![A-Za-z])ln(?![a-z])",
    "log10": r"(?<![A-Za-z])((?i:log)|(?i:lg|dex)(?![a-z]))|[a-z]Log",
}


def read_measurements(table: Table, column: str) -> Floats:
    """Return a column as floats, NaN where it holds no value, a placeholder or only a limit.

    A limit is marked by a sign such as ``<`` in the cell, or by that, ``UL`` or ``true`` in a
    column such as ``l_Flux``.
    """

    def parse(text: str, marks: str) -> float:
        return np.nan if text.startswith(_LIMIT_SIGNS) else cells.parse_number(text, marks)

    values = tables.convert(table, column, parse)
    limits, flags = ([form.format(column) for form in f] for f in (_LIMIT_NAMES, _FLAG_NAMES))
    for name in (name for name in table.colnames if tables.goes_by(name, limits + flags)):
        marks = [text.casefold() for text in tables.read_text(table, name)]
        if tables.goes_by(name, limits) and set(marks) <= cells.TRUTHS.keys():
            values[[cells.TRUTHS[mark] == 1 for mark in marks]] = np.nan
        values[[mark == "ul" or mark.startswith(_LIMIT_SIGNS) for mark in marks]] = np.nan
    return tables.without_placeholders(values)


def scale_of(table: Table, column: str) -> Scale:
    """Return a column's scale, by its unit, its heading or how its description begins."""
    unit, info = tables.stated_unit(table, column), table[column].info
    if isinstance(unit, units.MagUnit) or "phot.mag" in str((info.meta or {}).get("ucd")):
        return "magnitude"
    if isinstance(unit, units.DexUnit):
        return "log10"
    words = [column, str(unit or getattr(info, "unit", None) or "")]
    if unit is None:  # As in "V magnitude" or "log of the flux".
        words += str(info.description or "").split()[:3]
    found = (scale for scale, form in _SCALE_WORDS.items() for w in words if re.search(form, w))
    return next(found, "linear")


def require_linear(table: Table, column: str) -> None:
    """Raise InputError if a column holds magnitudes or logarithms."""
    if scale_of(table, column) != "linear":
        raise tables.column_error(table, column, "is logarithmic. Give linear values")

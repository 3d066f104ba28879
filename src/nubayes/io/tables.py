"""The one reader of users' tables, and the ways to take a column from one.

Cells of text files and spreadsheets stay text until `read_numbers`, `read_angles` or `read_mjd`
gives them a meaning. Pass these the table as `read_table` or `select_rows` returned it, so that
their messages name the right line.
"""

import difflib
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units
from astropy.table import Table
from numpy.typing import NDArray

from nubayes.arrays import Floats, Mask
from nubayes.errors import InputError
from nubayes.io import cells
from nubayes.io.delimited import TEXT_META
from nubayes.io.formats import from_memory, read_file, refuse_length
from nubayes.io.frames import frame_words
from nubayes.io.output import describe_file

MAX_ROWS = 10_000_000
MAX_NAME_LENGTH = 200
_MJD_RANGE = (15_020, 88_069)  # The years 1900 to 2100.
_LEAST_PLAIN_MJD = 50_000  # Spreadsheets' day numbers stay below this until 2036.
_JD_OF_MJD_ZERO = 2_400_000.5
_SHOWN_CHARACTERS, _SHOWN_COLUMNS = 60, 60  # The most that a message quotes.
# What catalogues write for "no value": -99, -99.9, -999 and so on.
_PLACEHOLDERS = [0.1**decimals - 10**digits for digits in range(2, 6) for decimals in range(4)]
# Units that end a heading only as a word of their own, unlike in E_thr.
_LAST_WORDS = {"ev": units.eV, "hr": units.hourangle, "hrs": units.hourangle}


def read_table(source: Any, *, max_rows: int = MAX_ROWS) -> Table:
    """Read a table from a file, an astropy table, a pandas frame or a mapping of columns.

    Files may be delimited or space-separated text, LaTeX, xlsx, JSON, ``.npy`` or one of astropy's
    formats, gzipped or not. The content decides which.

    Returns
    -------
    Table
        At least one row. ``meta["label"]`` names it in messages, and ``meta["origin"]`` holds a
        file's name, hash and size, or just the label. ``meta["notes"]`` lists sentences for the
        output, on rows that were skipped, and ``meta["frame"]`` is what it says of its coordinates.
    """
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        table, origin = read_file(path, max_rows), describe_file(path)
    else:
        table, origin = from_memory(source), {"name": "the table"}
    own = table.meta.get(TEXT_META, {"notes": []})
    table.meta = own | {"label": origin["name"], "origin": origin, "frame": frame_words(table.meta)}
    if len(table) == 0:
        raise InputError(f"{origin['name']} has no rows of data.")
    refuse_length(origin["name"], len(table), max_rows)
    return table


def select_rows(table: Table, keep: Mask) -> Table:
    """Return some rows as a table, whose messages name their places in the whole."""
    if keep.all():
        return table
    counted = "lines" if "lines" in table.meta else "rows"
    chosen = table[keep]
    chosen.meta = table.meta | {counted: table.meta.get(counted, np.arange(len(keep)) + 1)[keep]}
    return chosen


def locate(table: Table, row: int, column: str | None = None) -> str:
    """Return a place such as ``cat.csv, line 7, column 'dec'``. `row` counts from 0."""
    lines, rows = table.meta.get("lines"), table.meta.get("rows", range(1, len(table) + 1))
    place = f"row {rows[row]}" if lines is None else f"line {lines[row]}"
    return f"{table.meta['label']}, {place}" + (f", column '{column}'" if column else "")


def column_error(table: Table, column: str, problem: str) -> InputError:
    """Return the error for a column as a whole."""
    return InputError(f"{table.meta['label']}, column '{column}' {problem}.")


def refuse_rows(table: Table, column: str | None, bad: Mask, problem: str) -> None:
    """Raise InputError if any row is `bad`, naming the first, its value and the `problem`.

    `column` may also be an expression, or None for the row as a whole.
    """
    if len(rows := np.flatnonzero(bad)):
        place, subject = locate(table, rows[0]), f'"{column}"' if column else "the row"
        if column and column in table.colnames:
            value = _texts(_values(table, column)[rows[0] : rows[0] + 1])[0].strip()
            place = locate(table, rows[0], column)
            subject = repr(value[:_SHOWN_CHARACTERS]) if value else "the cell"
        others = f" This holds for {len(rows):,} rows." if len(rows) > 1 else ""
        raise InputError(f"{place}: {subject} {problem}.{others}")


@lru_cache(maxsize=4096)
def _key(name: str) -> str:
    """Return a heading in lower case, without punctuation or what stands in brackets."""
    return re.sub(r"[\W_]", "", cells.BRACKETS.sub("", name).casefold())


def goes_by(column: str, names: Sequence[str]) -> bool:
    """Whether a heading is one of `names`, ignoring letter case, punctuation and a unit."""
    key = _key(column)
    rests = (key.removeprefix(name) for name in map(_key, names) if key.startswith(name))
    return any(not rest or rest.removeprefix("in") in cells.COMMON_UNITS for rest in rests)


def find_column(
    table: Table, names: Sequence[str], chosen: str | None = None, remedy: str = ""
) -> str | None:
    """Return the column that goes by the earliest of `names`, or None.

    ``"ra"`` also finds ``RA [deg]`` and ``ra_rad``. If the user has `chosen` a name, only that one
    is looked for, and it must exist. The error then suggests a similar name, or gives the `remedy`.
    """
    if chosen in table.colnames:
        return chosen
    for name in names if chosen is None else [chosen]:
        matches = [column for column in table.colnames if goes_by(column, [name])]
        # VizieR adds computed copies, such as _RAJ2000 beside RAJ2000.
        matches = [column for column in matches if column[0] != "_"] or matches
        if len(matches) > 1:
            raise InputError(
                f"{table.meta['label']}: the columns {' and '.join(map(repr, matches))} could "
                f"each be '{name}'. Name the one you mean exactly, or rename the other."
            )
        if matches:
            return str(matches[0])
    if chosen is not None:
        close = difflib.get_close_matches(chosen, table.colnames, n=1)
        raise missing_column(
            table, f"'{chosen}'", f"Did you mean '{close[0]}'?" if close else remedy
        )
    return None


def require_column(
    table: Table, names: Sequence[str], chosen: str | None = None, *, remedy: str = ""
) -> str:
    """Return what `find_column` finds, or raise InputError with the `remedy`."""
    column = find_column(table, names, chosen)
    if column is None:
        raise missing_column(table, f"'{names[0]}'", remedy or "Add it, or rename its heading.")
    return column


def missing_column(table: Table, what: str, remedy: str) -> InputError:
    """Return the error for a column that is not there, listing those that are."""
    found = ", ".join(table.colnames[:_SHOWN_COLUMNS])
    if len(table.colnames) > _SHOWN_COLUMNS:
        found += ", ..."
    if all(re.fullmatch(r"col\d+", name) for name in table.colnames):
        remedy = "No header row with one name for each column was found: add one."
    message = f"{table.meta['label']} has no column {what}. Its columns are: {found}. {remedy}"
    return InputError(message.strip())


def stated_unit(table: Table, column: str) -> units.UnitBase | None:
    """Return the unit that the file gives a column, in its metadata or its heading, or None."""
    unit = getattr(table[column], "unit", None)
    if isinstance(unit, units.UnrecognizedUnit):
        unit = cells.parse_unit(unit.name)
    if unit is not None and unit != units.dimensionless_unscaled:
        return unit
    for text in cells.BRACKETS.findall(column):
        if (unit := cells.parse_unit(text)) is not None:
            return unit
    last_word = re.split(r"[\W_]+", cells.BRACKETS.sub("", column).strip(" _").casefold())[-1]
    # `goes_by` lets a unit follow a name without a break, as in RAdeg, so endings count too.
    endings = [ending for ending in cells.COMMON_UNITS if last_word.endswith(ending)]
    return cells.COMMON_UNITS[max(endings, key=len)] if endings else _LAST_WORDS.get(last_word)


def option_unit(table: Table, column: str, flag: str, text: str, like: str) -> units.UnitBase:
    """Return the unit that an option gives a column. It must be `like` another, and not clash.

    Hours are never the option's, which is for both coordinates, and so do not clash with it.
    """
    unit, stated = cells.parse_unit(text), stated_unit(table, column)
    if unit is None or unit == units.hourangle or not unit.is_equivalent(like):
        raise InputError(f"{flag} must be such as {like}, not '{text}'.")
    if stated not in (None, unit, units.hourangle, units.hour):
        remedy = "Leave the option out, or correct the file"
        raise column_error(table, column, f"is in {stated}, but {flag} says {unit}. {remedy}")
    return unit


def _values(table: Table, column: str) -> Any:
    data = table[column]
    if hasattr(data, "isot"):  # An astropy Time.
        return np.ma.asarray(data.utc.mjd)
    values = np.ma.array(np.asarray(data), mask=getattr(data, "mask", False))
    if values.ndim != 1:
        raise column_error(table, column, "has several values in a row")
    return values.astype("datetime64[us]") if values.dtype.kind == "M" else values


def read_text(table: Table, column: str) -> NDArray[np.object_]:
    """Return a column as stripped text, empty where it has no value."""
    texts = _texts(_values(table, column)).tolist()
    clean = str.strip if all(map(str.isascii, texts)) else cells.plain_text  # The first is quicker.
    return np.fromiter(map(clean, texts), object, len(texts))


def read_names(table: Table, column: str) -> NDArray[np.object_]:
    """Return `read_text` of a column whose cells all must be short enough to be names."""
    names = read_text(table, column)
    too_long = np.fromiter(map(len, names), int) > MAX_NAME_LENGTH
    problem = f"is longer than the limit of {MAX_NAME_LENGTH} characters for a name. Shorten it"
    refuse_rows(table, column, too_long, problem)
    return names


def _texts(values: Any) -> NDArray[Any]:
    """Return `_values` as an array of NumPy's text, empty where there is no value."""

    def text(cell: Any) -> str:
        if isinstance(cell, bytes):
            return cell.decode(errors="replace")
        return "" if cell is None or cell != cell else str(cell)  # NaN differs from itself.

    if values.dtype.kind == "T" and not np.ma.is_masked(values):
        return np.asarray(values)
    return np.array(list(map(text, values.tolist())), dtype=np.dtypes.StringDType())


def convert(
    table: Table,
    column: str,
    parse: Callable[[str, str], float] = cells.parse_number,
    problems: dict[int, str] | None = None,
) -> Floats:
    """Return a column as floats, calling ``parse(text, decimal_marks)`` where NumPy fails."""
    values, marks = _values(table, column), table.meta.get("decimal_marks", "")
    if values.dtype.kind in "biuf":
        return np.array(values.astype(float).filled(np.nan))
    with suppress(ValueError):
        texts = _texts(values)
        if marks == ",":  # A point may then mark thousands. Spoil it, so that `parse` decides.
            texts = np.strings.replace(np.strings.replace(texts, ".", "?"), ",", ".")
        numbers = np.full(len(texts), np.nan)
        np.copyto(numbers, texts, casting="unsafe", where=texts != "")
        return numbers
    return parse_cells(table, column, lambda text: parse(text, marks), problems)


def parse_cells(
    table: Table, column: str, parse: Callable[[str], float], problems: dict[int, str] | None = None
) -> Floats:
    """Return `parse` of each cell's text. A cell that fails is refused, or put in `problems`."""
    numbers, parse = np.full(len(table), np.nan), lru_cache(1024)(parse)
    for row, text in enumerate(read_text(table, column)):
        try:
            numbers[row] = parse(text)
        except ValueError as error:
            problem = f"{text[:_SHOWN_CHARACTERS]!r} {error}"
            if problems is None:
                raise InputError(f"{locate(table, row, column)}: {problem}.") from None
            problems[row] = f"{column} {problem}"
    return numbers


def without_placeholders(values: Floats) -> Floats:
    """Return the values with NaN for infinity, and for -99, -999.9 and their like."""
    is_placeholder = np.isin(values.clip(-1e9, 0).astype("f4"), np.array(_PLACEHOLDERS, "f4"))
    return np.where(is_placeholder | np.isinf(values), np.nan, values)


def unit_scale(
    table: Table, column: str, unit: str, assumed: units.UnitBase | None = None
) -> float:
    """Return the factor that takes a column to `unit`, from its stated unit or an `assumed` one."""
    stated = stated_unit(table, column) or assumed
    if unit == "deg" and stated == units.hour:
        stated = units.hourangle
    elif stated == units.hourangle and units.hour.is_equivalent(unit):
        stated = units.hour
    try:
        return 1.0 if stated is None else float(stated.to(unit))
    except (units.UnitsError, TypeError):
        problem = f"is in {stated}, which cannot be converted to {unit or 'a plain number'}"
        raise column_error(
            table, column, f"{problem}. Choose another, or correct its unit"
        ) from None


def read_numbers(table: Table, column: str, unit: str | None = None) -> Floats:
    """Return a column as floats, NaN where it has no value, and in `unit` if it states its own."""
    return (unit_scale(table, column, unit) if unit else 1.0) * convert(table, column)


def read_angles(
    table: Table, column: str, *, hours: bool = False, unit: str | None = None
) -> tuple[Floats, bool]:
    """Return a column of decimal or sexagesimal angles in degrees, NaN where it has no value.

    Parameters
    ----------
    hours
        Sexagesimal text such as ``05:09:26`` starts with hours, as right ascensions do.
    unit
        The option ``--angle-unit``: that of decimal values if the file states none.

    Returns
    -------
    angles, known
        `known` is false if degrees were assumed, with nothing in the file or `unit` to say so.
    """
    asked = None if unit is None else option_unit(table, column, "--angle-unit", unit, "deg")
    scale = unit_scale(table, column, "deg", asked)
    known = unit is not None or stated_unit(table, column) is not None

    def parse(text: str, marks: str) -> float:
        nonlocal known
        degrees = cells.parse_sexagesimal(text, hours)
        if degrees is None and text.rstrip().endswith("°"):
            degrees = cells.parse_number(text.rstrip("° "), marks)
        if degrees is None:
            return cells.parse_number(text, marks)
        known = True
        return degrees / scale

    return convert(table, column, parse) * scale, known


def read_mjd(table: Table, column: str) -> Floats:
    """Return a column of MJD, Julian or calendar dates as MJD, NaN where it has no value."""

    def parse(text: str, marks: str) -> float:
        with suppress(ValueError):
            return cells.parse_number(text, marks)
        return cells.parse_date(text) + _JD_OF_MJD_ZERO

    days = without_placeholders(convert(table, column, parse))
    mjd = np.where(days > _JD_OF_MJD_ZERO, days - _JD_OF_MJD_ZERO, days)
    is_mjd = "mjd" in column.casefold() or hasattr(table[column], "isot")
    is_mjd = is_mjd or bool(np.any((days >= _LEAST_PLAIN_MJD) & (days <= _MJD_RANGE[1])))
    refuse_rows(
        table,
        column,
        (days < (_MJD_RANGE[0] if is_mjd else _LEAST_PLAIN_MJD)) | (mjd > _MJD_RANGE[1]),
        "is not plainly an MJD. If it is one, put MJD in the heading. If it is a spreadsheet's "
        "day number or a year, write it as YYYY-MM-DD",
    )
    return mjd

"""A catalogue's time windows, from starts and either stops or durations."""

import re

import numpy as np
from astropy import units

from nubayes.arrays import Floats
from nubayes.errors import InputError
from nubayes.io import cells, tables
from nubayes.stacking.model.sources.rows import Rows

_STARTS = (
    *("start", "tstart", "start_mjd", "mjd_start"),
    *("start_time", "start_time_mjd", "start_date"),
)
_STOPS = tuple(name.replace("start", word) for word in ("stop", "end") for name in _STARTS)
_WITH_UNIT = re.compile(
    r"(.*(?:[\d.]|[\w)\]`]\s)\s*)([a-z]+)", re.IGNORECASE
)  # "10 d", "1e3s" or "T90 s".
_BURST_DURATION = re.compile(r"\W*T_?(50|90|100)\W*", re.IGNORECASE)  # In seconds, by convention.


def read_windows(rows: Rows) -> tuple[Floats, Floats] | tuple[None, None]:
    """Return each row's start and stop as MJD, or None twice if the sources are steady."""
    table, options = rows.table, rows.options
    if options.steady:
        rows.note("The sources are taken as steady, whatever times are listed.")
        return None, None
    start = tables.find_column(table, _STARTS, options.start)
    stop = None if options.duration else tables.find_column(table, _STOPS, options.stop)
    texts = (set(tables.read_text(table, column)) for column in (start, stop) if column)
    is_blank = all(cell.casefold() in cells.MISSING | {"0.0"} for text in texts for cell in text)
    if is_blank and not options.has_times:  # Catalogues of steady sources leave such columns so.
        return None, None
    if start is None or not (stop or options.duration):
        need, flags = ("'stop'", "--stop or --duration") if start else ("'start'", "--start")
        remedy = f"A time window needs both ends: give {flags}. Or give --steady to ignore times."
        raise tables.missing_column(table, need, remedy)

    starts = _read_times(rows, start)
    if stop:
        stops, end = _read_times(rows, stop), f"the column '{stop}'"
    else:
        days, length = _read_days(rows, "--duration", str(options.duration))
        rows.require(length, ~(days >= 0) | ((days == 0) & (not options.before)), "duration")
        stops, end = starts + days, f"{length} after it"
    opening = f"the column '{start}'"
    rows.refuse(stop or start, stops < starts, f"is not later than '{start}'")
    if options.before:
        days, length = _read_days(rows, "--before", options.before)
        rows.require(length, ~(days >= 0), "duration")
        starts, opening = starts - days, f"{length} before {opening}"
    rows.note(f"Time windows run from {opening} to {end}.")
    return starts, stops


def _read_times(rows: Rows, column: str) -> Floats:
    times = tables.read_mjd(rows.table, column)
    rows.require(column, np.isnan(times), "time", ", or --steady to ignore times")
    return times


def _read_days(rows: Rows, flag: str, text: str) -> tuple[Floats, str]:
    """Return the days in a length such as ``1000 s``, ``T90`` or ``2 * length d``, and its name."""
    arithmetic, unit = text, None
    match = _WITH_UNIT.fullmatch(text.strip())
    if match and text not in rows.table.colnames and (unit := _time_unit(match[2])):
        arithmetic = match[1]
    expression = rows.expression(arithmetic)
    columns = expression.columns()
    found = {u for u in [unit, *(_column_unit(rows, column) for column in columns)] if u}
    if len(found) != 1:
        problem = (
            f"mixes {' and '.join(sorted(map(str, found)))}" if found else "has no unit of time"
        )
        raise InputError(f'{flag} "{text}" {problem}. Give one, as in "1000 s" or "length d".')
    days = expression.numbers() * found.pop().to("d")
    if not columns and not days[0] >= 0:
        raise InputError(f'{flag} "{text}" must not be negative.')
    return days, expression.column or text


def _column_unit(rows: Rows, column: str) -> units.UnitBase | None:
    """Return a column's unit of time, which may also end its heading, as in ``length_s``."""
    if stated := tables.stated_unit(rows.table, column):
        return _time_unit(str(stated))
    if _BURST_DURATION.fullmatch(column):
        return units.s
    return _time_unit(re.split(r"[\W_]", column)[-1]) if not column.isalnum() else None


def _time_unit(text: str) -> units.UnitBase | None:
    unit = cells.parse_unit(text)
    if unit == units.hourangle:
        return units.hour
    return unit if unit is not None and unit.is_equivalent("s") else None

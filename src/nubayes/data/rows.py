"""Reads a release's tables of numbers, which reach 600 MB."""

import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from nubayes.arrays import Floats, Mask
from nubayes.errors import InputError

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.I)
_CELL_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")  # As spreadsheets write them; no comment.


def read_rows(path: Path, widths: tuple[int, ...], names: tuple[str, ...] = ()) -> Floats:
    """Read a table of numbers, whatever header it has and also with its rows in quotes.

    Parameters
    ----------
    widths
        The numbers of columns that it may have.
    names
        Of its columns. Those that the header has must stand in this order.
    """
    number, line = 0, ""

    def lines() -> Iterator[str]:
        nonlocal number, line
        for line in file:
            number += 1
            if "#" in line:
                line = _CELL_ERROR.sub("nan", line)
            comma = "." if ";" in line else " "  # Between semicolons, commas are decimal ones.
            yield line.replace('"', "").replace(",", comma).replace(";", " ")

    with path.open(encoding="utf-8-sig", errors="replace") as file:
        header, rest = "", lines()
        for first in rest:
            if _is_data(first):
                break
            header = first.strip() or header
        else:
            raise InputError(f"{path} holds no rows of numbers. Fetch it again.")
        _check_order(header, names, path)
        if (width := len(_fields(first))) not in widths:
            expected = " or ".join(map(str, widths))
            raise InputError(
                f"{path}, line {number}: {width} columns, where a release has {expected}."
            )
        try:
            rows = _plain_rows(path, number - 1)
            if rows is None:
                rows = np.loadtxt(itertools.chain([first], rest), ndmin=2)
        except ValueError as error:
            raise InputError(
                f"{path}, line {number}: '{' '.join(line.split())[:120]}' is not a full row of "
                "plain numbers. Mend it, or if the file is cut off, fetch it again."
            ) from error
    refuse_rows(np.asarray(~np.isfinite(rows).all(axis=1)), path, "a value is not a finite number")
    return rows


def _plain_rows(path: Path, skipped: int) -> Floats | None:
    """Return the rows if they hold only numbers and blanks. That takes half the time."""
    with suppress(ValueError):
        return np.loadtxt(path, comments=None, skiprows=skipped, ndmin=2, encoding="utf-8-sig")
    return None


def refuse_rows(bad: Mask, path: Path, problem: str) -> None:
    """Raise InputError for the first of the bad rows."""
    if bad.any():
        raise InputError(f"{path}, data row {np.argmax(bad) + 1}: {problem}. Mend or remove it.")


def _fields(line: str) -> list[str]:
    return line.partition("#")[0].split()


def _is_data(line: str) -> bool:
    """Tell a row from a header. Half its fields suffice, so that a damaged row is no header."""
    fields = _fields(line)
    return 0 < len(fields) <= 2 * sum(bool(_NUMBER.fullmatch(field)) for field in fields)


def _check_order(header: str, names: tuple[str, ...], path: Path) -> None:
    found = [re.search(rf"\b{name}\b", header, re.I) for name in names]
    places = [match.start() for match in found if match]
    if places != sorted(places):
        raise InputError(f"{path} has its columns in another order. Use {', '.join(names)}.")

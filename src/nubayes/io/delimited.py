"""Finds the table in delimited text or a spreadsheet, as people save and type them."""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, dropwhile, islice
from typing import Any

import numpy as np
from astropy.table import Column, Table
from numpy.typing import NDArray

from nubayes.errors import InputError
from nubayes.io.cells import BRACKETS, MISSING, decimal_marks, parse_unit
from nubayes.io.frames import EQUINOX

Row = tuple[int, list[str]]  # The line's number and its cells.
Splitter = Callable[[list[str]], Iterator[Row]]

#: The key in a table's metadata for the lines' numbers, the notes and the decimal marks.
TEXT_META = "nubayes.text"

_SAMPLE_ROWS = 500  # The first rows, from which the delimiter and the header are told.
# A number, with any decimal mark, or a sexagesimal angle.
_NUMERIC = re.compile(r"[-+−]?[.,]?\d[\d.,:\s°'\"′hdms]*([eEdD][-+]?\d+)?")
# A line that only draws, such as |---|---|, or a Markdown fence.
_RULE = re.compile(r"[-=+:|\s]*(--|==)[-=+:|\s]*|```\w*")
_SPREADSHEET_ERRORS = ("#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!")
# Text in quotes, or a word together with a unit in brackets, as in "dec [deg]".
_WORD = re.compile(rf'"([^"]*)"|((?:{BRACKETS.pattern}|\S)+(?:\s+(?:{BRACKETS.pattern}))?)')
# How archives and databases close a table.
_FOOTER = re.compile(r"Number of (rows|columns)\b|BatchEnd|\(\d+ rows?\)|\d+ rows? in set")
_VIZIER_COLUMN = re.compile(r"#Column\s+(\S+)\s+\S+\s+(.*)")  # Its name, format and description.


def _split_on(delimiter: str) -> Splitter:
    def split(lines: list[str]) -> Iterator[Row]:
        # A stray quote in a comment must not swallow the lines after it.
        ended = ((line.replace('"', "") if line[:1] == "#" else line) + "\n" for line in lines)
        reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True)
        number = 1
        for cells in reader:
            if reader.line_num > number:  # A quoted cell spans lines: a note, or whole rows?
                spanned = "".join(cell for cell in cells if "\n" in cell)
                if spanned.count(delimiter) >= max(len(cells) - 1, 1):
                    raise csv.Error(f"a quote in line {number} swallows the rows after it")
            yield number, cells
            number = reader.line_num + 1

    return split


def _split_on_spaces(lines: list[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if not ('"' in line or "[" in line or "(" in line):
            cells = line.split()
        elif not BRACKETS.sub("", line).strip("# \t"):  # A row of units, each in its brackets.
            cells = BRACKETS.findall(line)
        else:
            cells = [quoted or word for quoted, word in _WORD.findall(line)]
        if len(cells) > 1 and cells[0] == "#":  # The mark of a commented header is no column.
            cells = ["#" + cells[1], *cells[2:]]
        yield number, cells


def _split_on_gaps(lines: list[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        yield number, re.split(r"\s{2,}|\t", re.sub(r"^#\s+", "#", line.strip()))


_SPLITTERS = (*map(_split_on, "\t;|,"), _split_on_spaces, _split_on_gaps)


def parse_text(text: str, label: str) -> Table:
    """Return the table in delimited text, with every cell as text."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    try:
        split = max(_SPLITTERS, key=lambda split: _fit(_sample(_filled(split(lines)))))
        is_aligned = split in (_split_on_spaces, _split_on_gaps)
        return parse_rows(split(lines), label, lines if is_aligned else None)
    except csv.Error as error:
        raise InputError(f"{label} is not a readable table ({error}). Check its quotes.") from error


def parse_rows(rows: Iterable[Row], label: str, aligned: list[str] | None = None) -> Table:
    """Return the table in numbered rows of cells, without titles, comments and empty rows.

    Without a header, the columns are called ``col1``, ``col2`` and so on. `aligned` are the lines,
    if only spaces part their cells.
    """
    rows = _filled(rows)
    sample = _sample(rows)
    if not sample:
        raise InputError(f"{label} is empty.")
    header = _find_header(sample)
    names = [f"col{index + 1}" for index in range(_usual_width(sample))]
    units: list[str] = []
    if header is None:
        body = list(dropwhile(lambda row: not _is_data(row[1]), sample)) or sample
    else:
        names = [cell.strip() for cell in sample[header][1]]
        names[0] = names[0].lstrip("# ")
        body = sample[header + 1 :]
        if body and _is_units(body[0][1]):
            (number, units), body = body[0], body[1:]
            if aligned and len(units) < len(names):
                units = _place_under(
                    names, aligned[sample[header][0] - 1], units, aligned[number - 1]
                )
    comments = [" ".join(cells) for _, cells in sample[: header or 0]]
    described = {match[1]: match[2] for match in map(_VIZIER_COLUMN.match, comments) if match}
    lines, cells, notes = _gather(chain(body, rows), names, label)
    step = 1 + len(lines) // _SAMPLE_ROWS
    marks = decimal_marks(cells[::step].ravel())
    own = {"lines": np.array(lines, dtype=int), "notes": notes, "decimal_marks": marks}
    table = Table(meta={"comments": comments, TEXT_META: own})
    for index, name in enumerate(names):
        if name or any(cells[:, index]):
            under = units[index] if index < len(units) else ""
            description = f"{described.get(name, '')} {under}".strip()
            name = name or f"col{index + 1}"
            while name in table.colnames:  # Keep both, so that `find_column` sees the clash.
                name += "_"
            table[name] = Column(cells[:, index], unit=parse_unit(under), description=description)
    return table


def _place_under(names: list[str], header: str, units: list[str], line: str) -> list[str]:
    """Return for each name the unit that is typed under it, or ""."""

    def spans(cells: list[str], text: str) -> Iterator[tuple[int, int]]:
        end = 0
        for cell in (cell.lstrip("# ") for cell in cells):
            start = text.find(cell, end)
            yield start, (end := start + len(cell))

    placed, headings = [""] * len(names), np.array(list(spans(names, header)))
    for unit, span in zip(units, spans(units, line), strict=True):
        placed[np.abs(headings - span).min(axis=1).argmin()] = unit
    return placed


def _filled(rows: Iterable[Row]) -> Iterator[Row]:
    """Leave out rows that are empty or only draw a line."""
    for row in rows:
        joined = "".join(row[1]).strip()
        if joined and not (joined[0] in "-=+:|`" and _RULE.fullmatch(joined)):
            yield row


def _sample(rows: Iterator[Row]) -> list[Row]:
    """Take the opening comments, however many, and enough rows to tell the table's shape."""
    sample = []
    for row in rows:
        sample.append(row)
        if not _is_comment(row[1]):
            break
    return [*sample, *islice(rows, _SAMPLE_ROWS)]


def _is_comment(cells: list[str]) -> bool:
    return cells[0].lstrip().startswith("#") and cells[0] not in _SPREADSHEET_ERRORS


def _count_numbers(cells: list[str]) -> int:
    return sum(_NUMERIC.fullmatch(cell.strip()) is not None for cell in cells)


def _is_data(cells: list[str]) -> bool:
    return _count_numbers(cells) > 0 and not _is_comment(cells)


def _is_units(cells: list[str]) -> bool:
    """Whether a row holds units, as under VizieR's headers: a unit or an equinox, no numbers."""
    texts = [cell.strip("# ") for cell in cells if cell.casefold() not in MISSING]
    if _count_numbers([text.strip("[]() ") for text in texts]):
        return False
    return any(
        (len(text) > 2 and parse_unit(text)) or EQUINOX.fullmatch(text[1:-1]) for text in texts
    )


def _width(cells: list[str]) -> int:
    """Count the cells up to the last that is not empty."""
    return next((len(cells) - i for i, cell in enumerate(reversed(cells)) if cell.strip()), 0)


def _usual_width(sample: list[Row]) -> int:
    """Return the commonest number of cells in rows of data. In a tie, later rows win."""
    rows = [cells for _, cells in sample if _is_data(cells)] or [cells for _, cells in sample]
    return Counter(len(cells) for cells in reversed(rows)).most_common(1)[0][0]


def _fit(sample: list[Row]) -> tuple[bool, bool, float, bool]:
    """Rank a way of splitting lines into cells.

    In order of importance: it gives columns of numbers, it gives a header for them, a large share
    of the rows have the usual width, and the header is no wider.
    """
    rows = [cells for _, cells in sample if _is_data(cells)]
    if not rows or (width := _usual_width(sample)) < 2:
        splits_last_row = bool(sample) and _width(sample[-1][1]) > 1
        return False, False, float(splits_last_row), False
    header = _find_header(sample)
    body = sample if header is None else sample[header + 1 :]
    named = header is not None and _width(sample[header][1]) >= min(map(_width, rows))
    agree = [len(cells) == width for _, cells in body if _is_data(cells)]
    fits = header is not None and _width(sample[header][1]) <= width
    return True, named, round(sum(agree) / max(len(agree), 1), 1), fits


def _find_header(sample: list[Row]) -> int | None:
    """Return the index of the row that names most of the columns and holds no number."""
    width = _usual_width(sample)
    has_data = any(_is_data(cells) for _, cells in sample)
    ranks: dict[int, tuple[bool, int, bool, bool]] = {}
    for index, (_, cells) in enumerate(sample):
        if _count_numbers(cells):
            continue
        named = sum(cell.strip("# ").casefold() not in MISSING for cell in cells)
        if index - 1 in ranks and named <= ranks[index - 1][1] and _is_units(cells):
            continue
        fits = _width(cells) <= width <= len(cells) + 1
        if named < min(2, width) or (_is_comment(cells) and has_data and len(cells) != width):
            continue
        following = [row[1] for row in sample[index + 1 : index + 3] if not _is_units(row[1])]
        leads_data = bool(following) and _is_data(following[0])
        if fits or leads_data:
            ranks[index] = (fits, named, not _is_comment(cells), leads_data)
    if ranks:
        return max(ranks, key=ranks.__getitem__)
    # A heading such as "2020" is a number too. The header then has fewer than any row of data.
    counts = {i: _count_numbers(cells) for i, (_, cells) in enumerate(sample) if _is_data(cells)}
    if len(counts) < 2:
        return None
    first, *others = counts
    return first if counts[first] < min(counts[i] for i in others) else None


def _without_footer(rows: Iterable[Row], width: int, notes: list[str]) -> Iterator[Row]:
    """Leave out a closing total and the text after the table, with a note unless it is known."""
    last: deque[Row] = deque()
    for row in rows:
        last.append(row)
        if len(last) > _SAMPLE_ROWS:
            yield last.popleft()
    end = len(last)
    while end > 1 and (_is_known_footer(last[end - 1][1]) or not _is_data(last[end - 1][1])):
        end -= 1
    for index, (number, cells) in enumerate(last):
        if index >= end and _is_known_footer(cells):
            return
        # Only an empty line or a rule tells a remark from a row that is cut off or has no values.
        is_apart = index >= end and number > last[index - 1][0] + 1
        if is_apart and not _is_comment(cells) and (len(cells) != width or _width(cells) == 1):
            notes.append(f"The text after the table was skipped, from line {number}.")
            return
        yield number, cells


def _is_known_footer(cells: list[str]) -> bool:
    is_total = cells[0].strip(" :").casefold() in ("total", "totals", "sum")
    return is_total or _FOOTER.match(" ".join(cells).strip()) is not None


def _gather(
    rows: Iterable[Row], names: list[str], label: str
) -> tuple[list[int], NDArray[Any], list[str]]:
    """Return the data's line numbers and cells, and notes on skipped lines that may be data.

    Comments, repeated headers and a footer are left out.
    """
    width, needed = len(names), _width(names)
    notes: list[str] = []
    commented: list[int] = []
    lines: list[int] = []
    flat: list[str] = []
    for number, cells in _without_footer(rows, width, notes):
        if cells == names or ("#" in cells[0] and _is_comment(cells)):
            if cells != names and len(cells) == width and _count_numbers(cells):
                commented.append(number)
            continue
        if len(cells) != width:
            if len(cells) < needed or _width(cells) > width:
                remedy = (
                    "The file may be cut off: complete the line, or start a note with #."
                    if len(cells) < needed
                    else "Put quotes around values that contain the separator."
                )
                raise InputError(
                    f"{label}, line {number} has {len(cells)} values, but the table has "
                    f"{needed} columns. {remedy}"
                )
            cells = (cells + [""] * width)[:width]
        lines.append(number)
        flat += cells
    if commented:
        notes.append(
            f"Rows starting with # were skipped as comments: {len(commented):,}, "
            f"from line {commented[0]}."
        )
    return lines, np.array(flat, dtype=object).reshape(len(lines), width), notes

"""Finds the table in delimited text or a spreadsheet, as people save and type them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import dropwhile, islice
from typing import Any

import numpy as np
from astropy.table import Column, Table
from numpy.dtypes import StringDType
from numpy.typing import NDArray

from nubayes.errors import InputError
from nubayes.io.cells import BRACKETS, MISSING, decimal_marks, parse_unit
from nubayes.io.frames import EQUINOX

Row = tuple[int, list[str]]  # The line's number and its cells.

#: The key in a table's metadata for the lines' numbers, the notes and the decimal marks.
TEXT_META = "nubayes.text"

_SAMPLE_ROWS = 500  # The first rows, from which the delimiter and the header are told.
# A number, with any decimal mark, or a sexagesimal angle.
_NUMERIC = re.compile(r"[-+−]?[.,]?\d[\d.,:\s°'\"′″hdmsʰᵐˢ]*([eEdD][-+]?\d+)?")
# A line that only draws, such as |---|---|, or a Markdown fence.
_RULE = re.compile(r"[-=+:|\s]*(--|==)[-=+:|\s]*|```\w*")
_COMMENT = re.compile(r"\s*#(?!N/A$|[A-Z/0]+[!?]$)")  # Not a spreadsheet's error, such as #REF!.
# Text in quotes, or a word together with a unit in brackets, as in "dec [deg]".
_WORD = re.compile(rf'"([^"]*)"|((?:{BRACKETS.pattern}|\S)+(?:\s+(?:{BRACKETS.pattern}))?)')
# How spreadsheets, archives and databases close a table.
_FOOTER = re.compile(
    r"\s*((?i:totals?|sum)[ :]*\t|Number\sof\s(rows|columns)\b|BatchEnd|\(?\d+\srows?(\)|\sin\s))"
)
_VIZIER_COLUMN = re.compile(r"#Column\s+(\S+)\s+\S+\s+(.*)")  # Its name, format and description.


def _split_on(delimiter: str, lines: list[str]) -> Iterator[Row]:
    # A stray quote in a comment must not swallow the lines after it.
    quoted = (line.replace('"', "") if line[0] == "#" else line for line in lines)
    reader, number = csv.reader(quoted, delimiter=delimiter, skipinitialspace=True), 1
    for cells in reader:
        if reader.line_num > number:  # A quoted cell spans lines: a note, or whole rows?
            spanned = "".join(cell for cell in cells if "\n" in cell)
            if spanned.count(delimiter) >= max(len(cells) - 1, 1):
                raise csv.Error(f"a quote in line {number} swallows the rows after it")
        yield number, cells
        number = reader.line_num + 1


def _split_on_spaces(lines: list[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if not ('"' in line or "[" in line or "(" in line):
            cells = line.split()
        elif not BRACKETS.sub("", line).strip("# \t\n"):  # A row of units, each in its brackets.
            cells = BRACKETS.findall(line)
        else:
            cells = [quoted or word for quoted, word in _WORD.findall(line)]
        if len(cells) > 1 and cells[0] == "#":  # The mark of a commented header is no column.
            cells = ["#" + cells[1], *cells[2:]]
        yield number, cells


def _split_on_gaps(lines: list[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        yield number, re.split(r"\s{2,}|\t", re.sub(r"^#\s+", "#", line.strip()))


_SPLITTERS: list[Callable[[list[str]], Iterator[Row]]] = [
    *(partial(_split_on, mark) for mark in "\t;|,"),
    _split_on_spaces,
    _split_on_gaps,
]


def parse_text(text: str, label: str) -> Table:
    """Return the table in delimited text, with every cell as text."""
    lines = io.StringIO(text, newline=None).readlines()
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
    if not (sample := _sample(rows)):
        raise InputError(f"{label} is empty.")
    under: dict[int, str] = {}
    if (header := _find_header(sample)) is None:
        names = [f"col{index + 1}" for index in range(_usual_width(sample))]
        body = list(dropwhile(lambda row: not _is_data(row[1]), sample)) or sample
    else:
        first, *others = map(str.strip, sample[header][1])
        names, body = [first.lstrip("# "), *others], sample[header + 1 :]
        if body and _is_units(body[0][1]):
            under = _place_units(body.pop(0), sample[header], aligned)
    comments = [" ".join(cells) for _, cells in sample[: header or 0]]
    described = {match[1]: match[2] for match in map(_VIZIER_COLUMN.match, comments) if match}
    notes: list[str] = []
    lines, cells = _gather(_without_footer(body, rows, len(names), notes), names, label, notes)
    marks = decimal_marks(cells[:: 1 + len(cells) // _SAMPLE_ROWS].ravel().tolist())
    own = {"lines": np.array(lines, dtype=int), "notes": notes, "decimal_marks": marks}
    columns: dict[str, Column] = {}
    for index, name in enumerate(names):
        if name or any(cells[:, index]):
            unit = under.get(index, "")
            about = {"unit": parse_unit(unit), "description": f"{described.get(name, '')} {unit}"}
            name = name or f"col{index + 1}"
            while name in columns:  # Keep both, so that `find_column` sees the clash.
                name += "_"
            columns[name] = Column(cells[:, index], **about, copy=False)
    return Table(columns, meta={"comments": comments, TEXT_META: own}, copy=False)


def _place_units(units: Row, header: Row, aligned: list[str] | None) -> dict[int, str]:
    """Return the units by column. If aligned text has too few, each goes with the name above it."""
    if not aligned or len(units[1]) >= len(header[1]):
        return dict(enumerate(units[1]))

    def spans(number: int, cells: list[str]) -> Iterator[tuple[int, int]]:
        end = 0
        for cell in (cell.lstrip("# ") for cell in cells):
            start = aligned[number - 1].find(cell, end)
            yield start, (end := start + len(cell))

    headings = np.array(list(spans(*header)))
    nearest = (np.abs(headings - span).min(axis=1).argmin() for span in spans(*units))
    return dict(zip(map(int, nearest), units[1], strict=True))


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
    return _COMMENT.match(cells[0]) is not None


def _count_numbers(cells: Iterable[str]) -> int:
    return sum(_NUMERIC.fullmatch(cell.strip()) is not None for cell in cells)


def _is_data(cells: list[str]) -> bool:
    return any(_NUMERIC.fullmatch(cell.strip()) for cell in cells) and not _is_comment(cells)


def _is_units(cells: list[str]) -> bool:
    """Whether a row holds units, as under VizieR's headers: a unit or an equinox, no numbers."""
    texts = [cell.strip("# ") for cell in cells if cell.casefold() not in MISSING]
    return not _count_numbers(text.strip("[]() ") for text in texts) and any(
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
    body, named = (
        (sample, 0) if header is None else (sample[header + 1 :], _width(sample[header][1]))
    )
    agree = [len(cells) == width for _, cells in body if _is_data(cells)]
    share = round(sum(agree) / max(len(agree), 1), 1)
    return True, named >= min(map(_width, rows)), share, 0 < named <= width


def _find_header(sample: list[Row]) -> int | None:
    """Return the index of the row that names most of the columns and holds no number."""
    width = _usual_width(sample)
    counts = {i: _count_numbers(cells) for i, (_, cells) in enumerate(sample) if _is_data(cells)}
    ranks: dict[int, tuple[bool, int, bool, bool]] = {}
    for index, (_, cells) in enumerate(sample):
        if index in counts or _count_numbers(cells):
            continue
        named = sum(cell.strip("# ").casefold() not in MISSING for cell in cells)
        if index - 1 in ranks and named <= ranks[index - 1][1] and _is_units(cells):
            continue
        if named < min(2, width) or (_is_comment(cells) and counts and len(cells) != width):
            continue
        fits = _width(cells) <= width <= len(cells) + 1
        following = [row[1] for row in sample[index + 1 : index + 3] if not _is_units(row[1])]
        leads_data = bool(following) and _is_data(following[0])
        if fits or leads_data:
            ranks[index] = (fits, named, not _is_comment(cells), leads_data)
    if ranks or len(counts) < 2:
        return max(ranks, key=ranks.__getitem__, default=None)
    # A heading such as "2020" is a number too. The header then has fewer than any row of data.
    first, *others = counts
    return first if counts[first] < min(counts[i] for i in others) else None


def _without_footer(
    last: list[Row], rows: Iterator[Row], width: int, notes: list[str]
) -> Iterator[list[Row]]:
    """Yield `last` and the other rows in blocks, up to a closing total or text below the table."""

    def is_known(cells: list[str]) -> bool:
        return _FOOTER.match("\t".join(cells) + "\t") is not None

    while len(block := list(islice(rows, _SAMPLE_ROWS))) == _SAMPLE_ROWS:
        yield last
        last = block
    last = last + block
    end = len(last)
    while end > 1 and (is_known(last[end - 1][1]) or not _is_data(last[end - 1][1])):
        end -= 1
    while end < len(last) and not is_known(cells := last[end][1]):
        # Only an empty line or a rule tells a remark from a row that is cut off or has no values.
        is_apart = last[end][0] > last[end - 1][0] + 1 and not _is_comment(cells)
        if is_apart and (len(cells) != width or _width(cells) == 1):
            notes.append(f"The text after the table was skipped, from line {last[end][0]}.")
            break
        end += 1
    yield last[:end]


def _gather(
    blocks: Iterable[list[Row]], names: list[str], label: str, notes: list[str]
) -> tuple[list[int], NDArray[Any]]:
    """Return the data's line numbers and cells, without comments and repeated headers."""
    width, needed = len(names), _width(names)
    lines, commented, arrays = [], [], []
    for block in blocks:
        flat: list[str] = []
        for number, cells in block:
            if cells == names or ("#" in cells[0] and _is_comment(cells)):
                if cells != names and len(cells) == width and _count_numbers(cells):
                    commented.append(number)
                continue
            if len(cells) != width and (len(cells) < needed or _width(cells) > width):
                remedy = (
                    "The file may be cut off: complete the line, or start a note with #."
                    if len(cells) < needed
                    else "Put quotes around values that contain the separator."
                )
                raise InputError(
                    f"{label}, line {number} has {len(cells)} values, but the table has "
                    f"{needed} columns. {remedy}"
                )
            lines.append(number)
            flat += cells if len(cells) == width else (cells + [""] * width)[:width]
        arrays.append(np.array(flat, dtype=StringDType()))  # A quarter the size of objects.
    if commented:
        count = f"{len(commented):,}, from line {commented[0]}"
        notes.append(f"Rows starting with # were skipped as comments: {count}.")
    return lines, np.concatenate(arrays).reshape(-1, width)

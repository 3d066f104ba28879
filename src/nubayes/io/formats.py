"""Tells a file's format from its content and hands it to the library that reads it."""

import gzip
import io
import json
import re
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ftfy
import numpy as np
import pandas as pd
from astropy.io import ascii
from astropy.table import Table

from nubayes.errors import InputError
from nubayes.io.delimited import TEXT_META, parse_rows, parse_text

MAX_BYTES = 2 * 10**9
_SLACK_LINES = 10_000  # Headers and comments, which do not count as rows.
_MAX_PADDING = 5 * 10**7  # Characters. astropy pads every cell of a column to the longest.
_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"  # First bytes.
_OPENING = 50_000  # A format that names itself does so within this many characters.
_JSON = re.compile(r'\s*(\{\s*"|\[\s*\{)')  # An object, or a list of objects.
#: How the text formats of astropy begin.
_OPENINGS = {
    "ecsv": r"# %ECSV",
    "ipac": r"(\\.*\n)*\|.*\n\| *(char|double|int|long|float|real)",  # Names, then types.
    "tdat": r"(?i)(\s*(#|//).*\n)*\s*<HEADER>",
    "sextractor": r"# +1 [A-Z].*\n# +\d+ [A-Z]",
    "html": r"(?is)\s*<(!doctype html|html|table).*</t[dh]>",
}
_LATEX = re.compile(r"\\begin\{(tabular|deluxetable)")
# Mathematics, fonts, spaces and footnotes, which do not change a cell's meaning.
_LATEX_DRESS = re.compile(
    r"\\tablenotemark\{\w*\}|\$\^\{?[a-z*]\}?\$|\\(colhead|text\w\w|math\w\w|rm|ph[nsd])(?![a-z])|[${}]"
)
# A VOTable's field of text, or of no type, that does not state its length.
_UNSIZED_FIELD = re.compile(rb"<FIELD(?=\s)(?![^>]*(arraysize|datatype=.(?!char|unicodeChar)))")


def read_file(path: Path, max_rows: int) -> Table:
    """Return the table in a file. Text with far over `max_rows` lines is refused unparsed."""
    if not path.is_file():
        problem = "is a folder. Name the table in it" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {problem}.")
    try:
        with warnings.catch_warnings():
            # Archives' files break the standards in many harmless ways.
            warnings.simplefilter("ignore")
            warnings.filterwarnings("error", "File may have been truncated")
            return _parse(_read_bytes(path), path, max_rows)
    except (InputError, MemoryError, PermissionError):
        raise
    except ImportError as error:
        raise InputError(f"{path.name} needs another package: {error}. Install it.") from error
    except Exception as error:  # Each library has its own errors for a damaged file.
        reason = str(error).strip().split("\n")[0]
        raise InputError(
            f"{path.name} cannot be read as a table ({reason}). "
            "It may be cut off or damaged: export or download it again."
        ) from error


def from_memory(source: Any) -> Table:
    """Return a new table of a table, a pandas frame, a mapping of columns or a SkyCoord."""
    try:
        if isinstance(source, pd.DataFrame):
            keep_index = source.index.name not in (None, *source.columns)
            source = dict(source.reset_index(drop=not keep_index).items())
        elif is_sky_coordinate(source):
            source = {"position": source.reshape(-1)}
        if isinstance(source, Mapping):
            source = {str(name): _to_column(values) for name, values in source.items()}
        return Table(source, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"Expected a path, an astropy table or a pandas frame: {error}") from error


def is_sky_coordinate(value: object) -> bool:
    """Whether a value is a SkyCoord. It spares importing that, which is slow."""
    return hasattr(type(value), "transform_to")


def _to_column(values: Any) -> Any:
    """Return text and pandas' own types as objects, which are not padded. None is no value."""
    if isinstance(values, list | tuple) and any(isinstance(value, str) for value in values):
        return np.array(values, dtype=object)
    if not isinstance(values, pd.Series):
        return values
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "bif":
        return np.asarray(values)
    return np.asarray(values.astype(object).where(values.notna(), None))


def refuse_length(label: str, rows: int, max_rows: int) -> None:
    """Raise InputError if there are too many rows."""
    if rows > max_rows:
        raise InputError(f"{label} has more than the limit of {max_rows:,} rows. Select fewer.")


def _read_bytes(path: Path) -> bytes:
    if path.stat().st_size <= MAX_BYTES:
        content = path.read_bytes()
        if content.startswith(_GZIP):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
        size = len(content)
        if content.startswith(_ZIP):
            size = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist())
        if size <= MAX_BYTES:
            return content
    raise InputError(f"{path.name} is over the limit of 2 GB. Keep only the columns you need.")


def _parse(content: bytes, path: Path, max_rows: int) -> Table:
    stream = io.BytesIO(content)
    if content.startswith(b"SIMPLE  ="):
        return _parse_fits(stream)
    if content.startswith(b"\x93NUMPY"):
        return Table(np.load(stream, allow_pickle=False))
    if content.startswith(b"\x89HDF"):
        import h5py

        with h5py.File(stream) as file:
            return Table.read(file, format="hdf5")
    if content.startswith(b"PAR1"):
        return Table.read(stream, format="parquet")
    if content.startswith(_ZIP):
        return _parse_workbook(stream, path.name)
    if b"<VOTABLE" in content[:_OPENING]:
        return _parse_votable(content)
    text = ftfy.guess_bytes(content)[0].removeprefix("\N{BYTE ORDER MARK}")
    if "\0" in text:
        raise InputError(f"{path.name} is not in a known format. Save it as CSV, xlsx or FITS.")
    if _JSON.match(text):
        return from_memory(pd.DataFrame(json.loads(text)))
    refuse_length(path.name, text.count("\n") - _SLACK_LINES, max_rows)
    opening = text[:_OPENING]
    for name, pattern in _OPENINGS.items():
        if re.match(pattern, opening):
            return ascii.read(_lines(text, path.name), format=name, guess=False)
    if _LATEX.search(opening):
        return _parse_latex(text, path.name)
    if "Byte-by-byte Description" in opening:
        return _cds_reader().read(text.splitlines())
    readme = path.with_name("ReadMe")
    if path.name.endswith((".dat", ".dat.gz")) and readme.is_file():
        return _parse_cds(text, path.name.removesuffix(".gz"), readme)
    return parse_text(text, path.name)


def _lines(text: str, label: str) -> list[str]:
    """Return the lines for one of astropy's readers, unless one would make it run out of memory."""
    lines = text.splitlines()
    longest = max(lines, key=len)
    if len(longest) * len(lines) > _MAX_PADDING + 10 * len(text):
        raise InputError(
            f"{label}, line {lines.index(longest) + 1} has {len(longest):,} characters, far more "
            "than the others. Shorten it, or save the table as CSV."
        )
    return lines


def _parse_fits(stream: io.BytesIO) -> Table:
    """Return the first table, with the descriptions and frames that its headers give."""
    from astropy.io import fits

    with fits.open(stream, character_as_bytes=True) as parts:
        first = next((p for p in parts if isinstance(p, fits.BinTableHDU | fits.TableHDU)), None)
        if first is None:
            raise ValueError("it holds only images")
        table, header = Table.read(first, format="fits", unit_parse_strict="silent"), first.header
        frame_keys = ("RADESYS", "RADECSYS", "EQUINOX", "EPOCH")
        if not any(key in header for key in frame_keys):
            table.meta.update({k: v for k, v in parts[0].header.items() if k in frame_keys})
    for number, name in enumerate(first.columns.names, 1):
        if name in table.colnames:
            info, comment = table[name].info, header.comments[f"TTYPE{number}"]
            info.description = info.description or header.get(f"TCOMM{number}") or comment
            frame = f"{header.get(f'RADE{number}')} equinox {header.get(f'EQUI{number}')}"
            info.meta = {"frame": frame, **(info.meta or {})}
    return table


def _parse_votable(content: bytes) -> Table:
    """Return the first table. Its coordinate systems go, as words, to ``meta["frame"]``."""
    from astropy.io import votable

    if b"<TABLEDATA" in content:  # astropy would keep only the first character of such a field.
        content = _UNSIZED_FIELD.sub(b'<FIELD arraysize="*"', content)
    document = votable.parse(io.BytesIO(content), table_number=0)
    first = document.get_first_table()
    table = first.to_table(use_names_over_ids=True)
    systems = {s.ID: f"{s.system} equinox {s.equinox}" for s in document.iter_coosys()}
    for field, column in zip(first.fields, table.itercols(), strict=True):
        column.meta["frame"] = systems.get(field.ref, "")
    if len(systems) == 1 and not any(field.ref in systems for field in first.fields):
        table.meta["frame"] = systems.popitem()[1]
    return table


def _parse_latex(text: str, label: str) -> Table:
    """Return a tabular or a deluxetable, in plain text."""

    def as_tabular(head: re.Match[str]) -> str:  # astropy takes only a head of one line.
        rows = " ".join(head[1].split()).split("\\\\")
        return "\n".join([r"\begin{tabular}{}", *(row + "\\\\" for row in rows if row.strip())])

    def plain(cell: str) -> str:
        cell = re.sub(r"\\(nodata|l?dots)", "", _LATEX_DRESS.sub("", cell))
        cell = re.sub(r"\s*\\times\s*10\^", "e", cell).replace("^\\circ", "°")
        cell = re.sub(r"(?<=\d)\^\s*(?=[hms])|^-(?=-\d)", "", cell)  # 5^h, and -- for a minus.
        return re.sub(r"\\(?=[_&%#])", "", re.sub(r"~|\\[ ,;]", " ", cell))

    text = re.sub(r"\\(hline|(top|mid|bottom)rule)|(?<!\\)%.*", "", text)
    text = re.sub(r"(?s)\\tablehead\s*\{(.*?)\}\s*\\startdata", as_tabular, text)
    lines = _lines(text.replace(r"\enddata", r"\end{tabular}"), label)
    raw = ascii.read(lines, format="latex", guess=False, converters={"*": str}, fill_values=None)
    rows = ([plain(cell) for cell in row] for row in [raw.colnames, *raw.iterrows()])
    # Without a row that numbers the columns.
    table = parse_rows(enumerate(row for row in rows if row[:2] != ["(1)", "(2)"]), label)
    del table.meta[TEXT_META]["lines"]
    return table


def _cds_reader(readme: Path | None = None) -> Any:
    """Return astropy's reader, set to keep cells as text: one odd cell then spoils no others."""
    reader = ascii.Cds(readme and str(readme))
    reader.header.col_type_map = dict.fromkeys(reader.header.col_type_map, ascii.StrType)
    return reader


def _parse_cds(text: str, name: str, readme: Path) -> Table:
    description = readme.read_text(encoding="latin-1")
    # The ReadMe lists each file as: name, length of a line, number of rows.
    listed = re.search(rf"^{re.escape(name)}\s+\d+\s+(\d+)", description, re.MULTILINE)
    if listed is None:
        return parse_text(text, name)
    reader = _cds_reader(readme)
    reader.data.table_name = name
    table = reader.read(text.splitlines())
    if len(table) != int(listed[1]):
        raise InputError(
            f"{name} has {len(table)} rows, but its ReadMe lists {listed[1]}. Download it again "
            "if it is cut off, or correct the ReadMe if you edited it."
        )
    return table


def _parse_workbook(stream: io.BytesIO, label: str) -> Table:
    """Return the one sheet that holds a table of numbers."""
    import openpyxl

    tables, errors = {}, []
    for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
        sheet.reset_dimensions()  # The stated size counts cells that are only formatted.
        filled = {
            number: {place: str(cell) for place, cell in enumerate(row) if cell is not None}
            for number, row in enumerate(sheet.values, 1)
            if row
        }
        places = sorted(set().union(*filled.values()))
        rows = ((number, [row.get(p, "") for p in places]) for number, row in filled.items())
        try:
            table = parse_rows(rows, label)
        except InputError as error:
            errors.append(error)
            continue
        if sheet.sheet_state == "visible" and len(table) and len(table.columns) > 1:
            tables[sheet.title] = table
    if len(tables) > 1:
        raise InputError(
            f"{label} has tables on several sheets ({', '.join(tables)}). "
            "Save the one you mean as a file of its own."
        )
    if not tables:
        raise errors[0] if errors else InputError(f"{label} has no rows of data.")
    return tables.popitem()[1]

"""The meaning of one cell's text: a number, an angle, a date or a unit."""

import math
import re
import warnings
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from unicodedata import normalize

import dateutil.parser
from astropy import units

from nubayes.io.frames import EQUINOX

#: Spellings of "no value", in lower case.
MISSING = frozenset(
    ["", "-", "--", "---", "–", "...", "?", "~", "na", "n/a", "#n/a", "nan", "none", "null"]
)

#: Spellings of true and false, in lower case.
TRUTHS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], 1.0),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], 0.0),
    **dict.fromkeys(MISSING, math.nan),
}

#: Units that are recognised in any letter case, also as the end of a column's name.
COMMON_UNITS = {
    **dict.fromkeys(["deg", "degs", "degree", "degrees", "°"], units.deg),
    **dict.fromkeys(["rad", "radian", "radians"], units.rad),
    **dict.fromkeys(["hour", "hours", "hms", "h:m:s"], units.hourangle),
    **dict.fromkeys(["dms", "d:m:s"], units.deg),
    **{name.lower(): units.Unit(name) for name in ["keV", "MeV", "GeV", "TeV", "PeV", "EeV"]},
    **{name.lower(): units.Unit(name) for name in ["pc", "kpc", "Mpc", "Gpc"]},
}

DEGREES_PER_HOUR = 15

#: Text in brackets, which may hold more of them, as in ``[1/(GeV s)]``.
BRACKETS = re.compile(r"\[[^\]]*\]|\((?:[^()]|\([^()]*\))*\)")

#: Words for units that astropy spells otherwise, in lower case.
UNIT_WORDS = {
    **dict.fromkeys(["sec", "secs", "second", "seconds"], "s"),
    **dict.fromkeys(["mins", "minute", "minutes"], "min"),
    **{"hrs": "h", "days": "d", "weeks": "wk", "years": "yr", "ergs": "erg", "photons": "ph"},
    **{name.lower(): name for name in ["GeV", "TeV"]},
}

_THOUSANDS_OR_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")  # 1,234 or 1.234
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,' ])\d{3}(\1\d{3})*((?!\1)[.,]\d*)?")  # 1,234,567.8
_DECIMAL = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?")  # 0,5 or 1.25e3
_SEXAGESIMAL = re.compile(  # 05:09:25.9, 5h09m25.9s, +5° 41' 35" or 5 41.6
    r"(?P<sign>[-+]?)\s*(?P<whole>\d+)\s*(?P<mark>[:hd°\s])\s*(?P<minutes>\d+([.,]\d*)?)\s*"
    r"([:m'′\s]\s*((?P<seconds>\d+([.,]\d*)?)\s*(s|\"|''|′′)?)?)?"
)
_TYPOGRAPHY = str.maketrans("−–\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}", "--  ")
_MJD_ZERO = datetime(1858, 11, 17, tzinfo=UTC)


@lru_cache(maxsize=4096)
def parse_unit(text: str) -> units.UnitBase | None:
    """Return the unit that `text` spells, as in ``10^3 GeV`` or ``(deg, J2000)``, or None."""
    text = re.sub(r"[${}]|\(\)", "", EQUINOX.sub("", text)).strip('#"., ')
    text = text[1:-1].strip("., ") if BRACKETS.fullmatch(text) else text
    if text.casefold() in COMMON_UNITS:
        return COMMON_UNITS[text.casefold()]
    if text.isupper() and re.search(r"[/\s]", text):  # As in ERG/CM2/S.
        text = text.lower()
    text = re.sub(r"[A-Za-z]+", lambda word: UNIT_WORDS.get(word[0].lower(), word[0]), text)
    # astropy is slow over unknown words, as it looks for similar ones.
    if set(re.findall(r"[A-Za-z]{2,}", text)) <= units.get_current_unit_registry().registry.keys():
        with warnings.catch_warnings(action="ignore"):  # Of two slashes, as in erg/cm2/s.
            unit = units.Unit(text, parse_strict="silent")
        if not isinstance(unit, units.UnrecognizedUnit):
            return unit if getattr(unit, "bases", True) else None  # A bare number is no unit.
    if re.search(r"[/^]|[a-z]-?\d", text):  # One word of a compound unit is not the unit.
        return None
    words = re.split(r"[\s,;]+", text.casefold())
    named = [COMMON_UNITS[word] for word in words if word in COMMON_UNITS]
    return named[0] if len(named) == 1 else None


def plain_text(text: str) -> str:
    """Return text stripped, with one way to write an accent and ordinary spaces."""
    return (text if text.isascii() else re.sub(r"[^\S\n\t]", " ", normalize("NFC", text))).strip()


def decimal_marks(cells: Iterable[str]) -> str:
    """Return the decimal marks that the cells prove to be in use: '', '.', ',' or ',.'."""
    texts = (cell.translate(_TYPOGRAPHY).strip() for cell in cells)
    matches = (_DECIMAL.fullmatch(t) for t in texts if not _THOUSANDS_OR_DECIMAL.fullmatch(t))
    return "".join(sorted({match[1] for match in matches if match}))


def parse_number(text: str, marks: str = "") -> float:
    """Return a cell's number, or NaN if it is missing.

    The file's `decimal_marks` settle whether ``1,234`` is near one or near a thousand.
    """
    text = text.translate(_TYPOGRAPHY).strip()
    if text.casefold() in MISSING:
        return math.nan
    if match := _THOUSANDS_OR_DECIMAL.fullmatch(text):
        mark = match[1]
        if mark == "," and marks == ".":
            return float(text.replace(",", ""))
        # The mark is decimal if it is a comma in a file of decimal commas, or a point in any other.
        if mark != ("," if marks == "," else "."):
            raise ValueError(
                f"is ambiguous: '{mark}' may mark decimals or thousands. "
                "Use one decimal mark in the file, and no thousands separators"
            )
    elif match := _GROUPED.fullmatch(text):
        text = text.replace(match[1], "")
    try:
        return float(text.replace(",", ".").replace("D", "e"))  # Fortran writes 1D-3.
    except ValueError:
        raise ValueError("is not a number. Correct it, or leave the cell empty") from None


def parse_sexagesimal(text: str, hours: bool) -> float | None:
    """Return ``05:09:25.9`` or ``+5d41m35s`` in degrees, or None for any other form.

    `hours` says whether the first field is hours or degrees, if no letter in the text does.
    """
    match = _SEXAGESIMAL.fullmatch(normalize("NFKC", text).translate(_TYPOGRAPHY).strip())
    if match is None:
        return None
    hours = match["mark"] == "h" or (hours and match["mark"] not in "d°")
    fields = match.group("whole", "minutes", "seconds")
    whole, minutes, seconds = [float((field or "0").replace(",", ".")) for field in fields]
    # Rounding may give 60 seconds.
    if (hours and whole >= 24) or minutes >= 60 or seconds > 60 or (seconds and minutes % 1):
        raise ValueError("is not a valid angle: hours run to 23, and minutes and seconds to 59")
    degrees = (whole + minutes / 60 + seconds / 3600) * (DEGREES_PER_HOUR if hours else 1)
    return -degrees if match["sign"] == "-" else degrees


def parse_truth(text: str) -> float:
    """Return 1 for a word such as ``yes``, 0 for one such as ``False``, or NaN if it is missing."""
    if text.casefold() not in TRUTHS:
        raise ValueError("is neither true nor false. Compare it with something")
    return TRUTHS[text.casefold()]


def parse_date(text: str) -> float:
    """Return a calendar date, in UTC unless it states a zone, as MJD."""
    text = text.strip()
    try:
        date = other = datetime.fromisoformat(text)
    except ValueError:
        # One reading puts the month first and the other the day, and they fill in gaps differently.
        date = _read_loose_date(text, datetime(2000, 1, 1), day_first=False)
        other = _read_loose_date(text, datetime(2004, 3, 2), day_first=not text[:4].isdigit())
    if date != other or not re.search(r"\d{4}", text):
        raise ValueError("is an ambiguous date. Write it as YYYY-MM-DD, or as MJD")
    return (date.replace(tzinfo=date.tzinfo or UTC) - _MJD_ZERO) / timedelta(days=1)


def _read_loose_date(text: str, default: datetime, day_first: bool) -> datetime:
    def zone(name: str | None, offset: int | None) -> int | None:
        if name and offset is None:  # A name such as EST means several zones.
            raise ValueError(name)
        return offset

    try:
        return dateutil.parser.parse(text, default=default, dayfirst=day_first, tzinfos=zone)
    except (ValueError, OverflowError):
        raise ValueError("is not a date. Write it as YYYY-MM-DD in UTC, or as MJD") from None

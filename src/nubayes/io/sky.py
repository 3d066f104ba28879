"""Sky positions from a table, however it spells them."""

import re

import numpy as np
from astropy import units
from astropy.table import Table

from nubayes.arrays import Floats
from nubayes.errors import InputError
from nubayes.io import cells, tables
from nubayes.io.formats import is_sky_coordinate
from nubayes.io.frames import GALACTIC, ICRS, USUAL_YEARS, Frame, equatorial_frame
from nubayes.io.tables import find_column, goes_by, refuse_rows, require_column, stated_unit

_ENDINGS = ("", "j2000", "icrs", *(letter + year for year in USUAL_YEARS for letter in ("", "b")))
RA_NAMES = (
    *(stem + end for end in _ENDINGS for stem in ("ra", "rightascension")),
    *("ra_hr", "ra_hrs"),
    *("alphaj2000", "alpha"),  # Last, as alpha may be a spectral index.
)
DEC_NAMES = (
    *(stem + end for end in _ENDINGS for stem in ("dec", "de", "decl", "declination")),
    *("deltaj2000", "delta"),
)
_LONGITUDE_NAMES = ("glon", "galacticlongitude", "gallon", "gall", "lii", "l")
_LATITUDE_NAMES = ("glat", "galacticlatitude", "gallat", "galb", "bii", "b")
_ROUNDING = 0.02  # Degrees by which rounded radians may pass a pole or a full turn.

_PAIR_NAMES = ("coord", "coords", "coord1", "coordinates", "radec")
# Two angles in a cell are parted by a comma or the second's sign.
_BETWEEN_ANGLES = re.compile(r"\s*[,;]\s+|,(?=.*\.)|(?<=[^eE\s])\s*(?=[-+−])")
# The columns of a position in parts, such as RAh or DE-, and each part in hours or degrees.
_PART = re.compile(r"(ra|de)c?[ _.]?([bj]?\d{4})?[ _.]?([hdms]|d[ms]|cs|-|sign)")
_PART_SIZES = {"h": 1, "d": 1, "m": 1 / 60, "dm": 1 / 600}
_PART_SIZES |= {"s": 1 / 3600, "ds": 1 / 36_000, "cs": 1 / 360_000}
_GALACTIC = re.compile(r"^galactic\b|\(gal(actic)?\b", re.IGNORECASE)
_OTHER_SYSTEM = re.compile(r"^(ecl(iptic\b|_FK)|super_?galactic|el(on|at)|sg[lb])", re.IGNORECASE)
# So many sources, over so many degrees of declination, rarely all lie below 24 degrees in ra.
_ENOUGH_SOURCES, _WIDE_FIELD = 4, 30


def read_positions(
    table: Table, ra: str | None = None, dec: str | None = None, angle_unit: str | None = None
) -> tuple[Floats, Floats]:
    """Return each row's J2000 right ascension, in [0, 360), and declination, in degrees.

    They may be decimal or sexagesimal, in one column, two or a column for each part, or a
    SkyCoord. Both are NaN where either has no value. Positions are converted from the frame that
    the table states, with a note.

    Parameters
    ----------
    ra, dec
        The columns. If one column holds both, it is enough to name it as `ra`.
    angle_unit
        ``deg`` or ``rad``, for a table that does not say.
    """
    if ra is None and dec is None and (parts := _find_parts(table)):
        ra, dec = parts["ra"]["h"], parts["de"]["d"]
        longitude = cells.DEGREES_PER_HOUR * _join(table, parts["ra"], "h")
        latitude = _join(table, parts["de"], "deg")
        frame = stated_frame(table, ra, dec)
    else:
        ra, dec = _find_columns(table, ra, dec)
        if is_sky_coordinate(table[ra]):
            from astropy.coordinates import SkyCoord  # Slow to import.

            icrs = SkyCoord(table[ra]).icrs.spherical
            return np.ma.filled(icrs.lon.deg, np.nan), np.ma.filled(icrs.lat.deg, np.nan)
        frame = stated_frame(table, ra, dec)
        if ra == dec:
            table = _split_pairs(table, ra)
            ra, dec = table.colnames
        longitude, latitude = _read_angles(table, ra, dec, frame, angle_unit)
    refuse_outside(table, ra, longitude, -180, 360)
    refuse_outside(table, dec, latitude, -90, 90)
    latitude = latitude.clip(-90, 90)
    if frame != ICRS:
        table.meta["notes"].append(f"Positions were converted to J2000 from the frame {frame}.")
        longitude, latitude = frame.to_icrs(longitude, latitude)
    absent = np.isnan(longitude + latitude)
    return np.where(absent, np.nan, longitude % 360), np.where(absent, np.nan, latitude)


def has_positions(table: Table) -> bool:
    """Whether a table has positions in parts, in one column, or in galactic coordinates."""
    return bool(_find_parts(table) or _find_other_columns(table))


def _find_other_columns(table: Table) -> tuple[str, str] | None:
    """Return twice a column that holds both angles, or else a galactic pair."""
    objects = (name for name in table.colnames if is_sky_coordinate(table[name]))
    if pairs := next(objects, None):
        return pairs, pairs
    longitude = find_column(table, _LONGITUDE_NAMES)
    if longitude and (latitude := find_column(table, _LATITUDE_NAMES)):
        return longitude, latitude
    pairs = find_column(table, _PAIR_NAMES)
    return (pairs, pairs) if pairs else None


def _find_columns(table: Table, ra: str | None, dec: str | None) -> tuple[str, str]:
    """Return the columns of the two angles. They are the same if one column holds both."""
    if not (ra or dec or find_column(table, RA_NAMES)) and (found := _find_other_columns(table)):
        return found
    column = require_column(table, RA_NAMES, ra, remedy="Name the right ascension with --ra.")
    if ra and not dec and not find_column(table, DEC_NAMES):
        return column, column
    return column, require_column(table, DEC_NAMES, dec, remedy="Name the declination with --dec.")


def _split_pairs(table: Table, column: str) -> Table:
    """Return a table of the two angles in cells such as ``02 42 40.8 -00 00 47``."""

    def split(text: str) -> list[str]:
        if text.casefold() in cells.MISSING:
            return ["", ""]
        if len(halves := _BETWEEN_ANGLES.split(text)) == 2:
            return halves
        words = text.split()
        middle = len(words) // 2
        return [] if len(words) % 2 else [" ".join(words[:middle]), " ".join(words[middle:])]

    pairs = [split(text) for text in tables.read_text(table, column)]
    problem = "is not a pair of angles. Name the declination with --dec"
    refuse_rows(table, column, np.array([not pair for pair in pairs]), problem)
    names = [f"{place} angle of {column}" for place in ("first", "second")]
    unit = dict.fromkeys(names, stated_unit(table, column))
    return Table(
        np.array(pairs, dtype=object), names=names, units=unit, meta=table.meta, copy=False
    )


def stated_frame(table: Table, ra: str, dec: str) -> Frame:
    """Return the frame that the columns state, or else the table, or else ICRS."""

    def frame(column: str, *statements: object) -> Frame | None:
        is_equatorial = goes_by(column, RA_NAMES + DEC_NAMES)
        for words in map(str, statements):
            if not is_equatorial and _OTHER_SYSTEM.match(words):
                problem = "is neither equatorial nor galactic. Choose another, or give a SkyCoord"
                raise tables.column_error(table, column, problem)
            if not is_equatorial and _GALACTIC.search(words):
                return GALACTIC
            if found := equatorial_frame(words):
                return found
        return None

    first, second = (
        GALACTIC
        if goes_by(column, _LONGITUDE_NAMES + _LATITUDE_NAMES)
        else frame(column, column, (info.meta or {}).get("frame"), info.description, info.unit)
        for column, info in ((name, table[name].info) for name in (ra, dec))
    )
    if first != second and (GALACTIC in (first, second) or (first and second)):
        raise InputError(
            f"{table.meta['label']}: only one of '{ra}' and '{dec}' is in the frame "
            f"{first or second}. Name a matching pair with --ra and --dec."
        )
    return first or second or frame(ra, _equinox_column(table), table.meta["frame"]) or ICRS


def _equinox_column(table: Table) -> str:
    """Return what a column ``equinox`` says, which must be the same for all rows."""
    if not (column := find_column(table, ["equinox"])):
        return ""
    words = set(tables.read_text(table, column)) - cells.MISSING
    if len({equatorial_frame(f"equinox {word}") for word in words}) > 1:
        raise tables.column_error(
            table, column, "differs between rows. Convert them to one equinox"
        )
    return f"equinox {min(words, default='')}"


def _read_angles(
    table: Table, ra: str, dec: str, frame: Frame, angle_unit: str | None
) -> tuple[Floats, Floats]:
    """Return degrees. Refuse unlabelled numbers that would be as natural in radians or hours."""
    longitude, ra_known = tables.read_angles(table, ra, hours=frame != GALACTIC, unit=angle_unit)
    latitude, dec_known = tables.read_angles(table, dec, unit=angle_unit)
    latitude = tables.without_placeholders(latitude)
    longitude = np.where(np.abs(longitude) < 180, longitude, tables.without_placeholders(longitude))
    given = ~np.isnan(longitude + latitude)
    if (ra_known and dec_known) or not given.any():
        return longitude, latitude
    most_ra, most_dec = np.abs(longitude[given]).max(), np.abs(latitude[given]).max()
    ra_fits = stated_unit(table, ra) == units.rad if ra_known else most_ra <= 6.3  # 2 pi.
    dec_fits = stated_unit(table, dec) == units.rad if dec_known else most_dec <= 1.58
    start = f"{table.meta['label']}: the unit of the columns '{ra}' and '{dec}' is ambiguous."
    if ra_fits and dec_fits and (most_ra or most_dec):
        raise InputError(
            f"{start} Every value would fit radians as well as degrees. Put the unit in the "
            "headings, as in 'ra [rad]', or give --angle-unit deg or rad."
        )
    is_wide = given.sum() >= _ENOUGH_SOURCES and np.ptp(latitude[given]) > _WIDE_FIELD
    if is_wide and not ra_known and most_ra <= 24:
        raise InputError(
            f"{start} No right ascension is above 24, so they may be hours. Write the heading as "
            "'ra [hours]', or give --angle-unit deg."
        )
    return longitude, latitude


def refuse_outside(table: Table, column: str, degrees: Floats, low: int, high: int) -> None:
    """Raise InputError if an angle lies outside a range by more than rounding."""
    outside = (degrees < low - _ROUNDING) | (degrees > high + _ROUNDING)
    remedy = "Check the value, its unit, and whether two columns are swapped"
    refuse_rows(table, column, outside, f"lies outside {low} to {high} degrees. {remedy}")


def _find_parts(table: Table) -> dict[str, dict[str, str]] | None:
    """Return the columns of the first position that comes in parts, by angle and by part."""
    positions: dict[str | None, dict[str, dict[str, str]]] = {}
    for column in table.colnames:
        match = _PART.fullmatch(cells.BRACKETS.sub("", column).strip().casefold())
        if match and match.group(1, 3) not in [("ra", "d"), ("de", "h")]:  # Rad is a radius.
            angle, equinox, part = match.groups()
            positions.setdefault(equinox, {"ra": {}, "de": {}})[angle].setdefault(part, column)
    whole = (p for p in positions.values() if "h" in p["ra"] and "d" in p["de"])
    return next((p for p in whole if len(p["ra"]) > 1), None)


def _join(table: Table, parts: dict[str, str], unit: str) -> Floats:
    """Return the sum of an angle's parts in `unit`. A minus sign on any part is the angle's."""
    sign_column = parts.get("-") or parts.get("sign")
    total, is_negative = np.zeros(len(table)), np.zeros(len(table), dtype=bool)
    if sign_column:
        is_negative = np.isin(tables.read_text(table, sign_column), ["-", "−", "-1"])
    for part, column in parts.items():
        if column == sign_column:
            continue
        values, stated = tables.read_numbers(table, column), stated_unit(table, column)
        is_stated = stated is not None and stated.is_equivalent(unit)
        sizes = np.abs(values) * (
            tables.unit_scale(table, column, unit) if is_stated else _PART_SIZES[part]
        )
        is_negative |= np.signbit(np.nan_to_num(values))
        if part not in "hd":
            most = _PART_SIZES["m" if part.endswith("s") else "d"]
            refuse_rows(table, column, sizes > 1.000001 * most, "is above 60 minutes or seconds")
        total += sizes if part in "hd" else np.nan_to_num(sizes)
    if "d" in parts and not sign_column and table[parts["d"]].dtype.kind == "i":
        problem = "has no sign, as whole numbers cannot be -0. Add a column 'DE-' of signs"
        refuse_rows(table, parts["d"], (total > 0) & (total < 1) & ~is_negative, problem)
    return np.where(is_negative, -total, total)

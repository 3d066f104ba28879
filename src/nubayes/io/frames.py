"""The coordinate frame that a table states for its positions.

Each format has its own place for it: a heading, a column's description, a keyword or a comment.
All are read as words, such as ``RA (B1900)`` or ``FK4 equinox 1950.0``.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from nubayes.arrays import Floats

#: A letter and a year, as in B1950, but not the name of a source, as in B1957+20.
EQUINOX = re.compile(r"([BJ])((?:1[89]|20)\d\d(?:\.\d*)?)(?![\d+-]|\.\d)", re.IGNORECASE)
#: The equinoxes that are also written without a letter, as in RA1950.
USUAL_YEARS = ("2000", "1950", "1900", "1875", "1855")

_KEYWORD = re.compile(r"equinox[\W_]*([BJ]?)(\d{4}(?:\.\d*)?)", re.IGNORECASE)
_USUAL_YEAR = re.compile(rf"(?<!\d)()({'|'.join(USUAL_YEARS)})(?![\d+-]|\.[1-9])")
# When the stars were where they are listed, as for Hipparcos and Gaia, and former equinoxes.
_NO_EQUINOX = re.compile(r"(?:ep(?:och)?|from)\W*[BJ]\d{4}|J(?:1991\.25|201[56])", re.IGNORECASE)
_SYSTEM = re.compile(r"ICRS|FK[45]", re.IGNORECASE)
# In a comment, less counts: a year may be any date, J1908 a source, and B1950 the basis of names.
_MENTION = re.compile(
    rf"(?i:{_KEYWORD.pattern})|\b(ICRS|FK[45]|J2000|B(?:{'|'.join(USUAL_YEARS)}))\b(?![+-])"
)
_NAMING = re.compile(r"name|designation", re.IGNORECASE)
_FIRST_FK5_YEAR = 1984  # FITS takes an earlier equinox without a letter as Besselian.


class Frame(NamedTuple):
    """A frame of astropy, by its name, and its equinox if it has one."""

    name: str
    equinox: str | None = None

    def __str__(self) -> str:
        return f"{self.name.upper()}, equinox {self.equinox}" if self.equinox else self.name

    def to_icrs(self, longitude: Floats, latitude: Floats) -> tuple[Floats, Floats]:
        """Return right ascensions and declinations. All angles are in degrees."""
        from astropy.coordinates import SkyCoord  # Slow to import, and most tables are J2000.

        equinox = {"equinox": self.equinox} if self.equinox else {}
        icrs = SkyCoord(longitude, latitude, unit="deg", frame=self.name, **equinox).icrs
        return icrs.ra.deg, icrs.dec.deg


#: FK5 at J2000 counts as ICRS too. They differ by under 0.1 seconds of arc.
ICRS, GALACTIC = Frame("icrs"), Frame("galactic")


def equatorial_frame(words: str) -> Frame | None:
    """Return the equatorial frame that the words name, or None.

    Examples
    --------
    >>> equatorial_frame("Right ascension (1950)")
    Frame(name='fk4', equinox='B1950')
    """
    systems = [system.lower() for system in _SYSTEM.findall(words)]
    if "icrs" in systems:
        return ICRS
    found = _KEYWORD.findall(words)
    found = found or EQUINOX.findall(_NO_EQUINOX.sub("", words)) or _USUAL_YEAR.findall(words)
    if not found:
        return {"fk4": Frame("fk4", "B1950"), "fk5": ICRS}[systems[0]] if systems else None
    if any(float(year) == 2000 for _, year in found) and "fk4" not in systems:
        return ICRS
    letter, year = found[0][0].upper(), float(found[0][1])
    if not letter:
        is_old = systems[0] == "fk4" if systems else year < _FIRST_FK5_YEAR
        letter = "B" if is_old else "J"
    return Frame(systems[0] if systems else {"B": "fk4", "J": "fk5"}[letter], f"{letter}{year:g}")


def frame_words(meta: Mapping[str, Any]) -> str:
    """Return what a whole table's keywords, or else its comments, say of its frame."""
    nested = meta.get("keywords")  # Where astropy puts those of IPAC tables.
    keywords = {**meta, **nested} if isinstance(nested, Mapping) else meta
    values = {
        str(key).casefold(): value.get("value") if isinstance(value, Mapping) else value
        for key, value in keywords.items()
    }
    words = [str(values[k]) for k in ("radesys", "radecsys", "frame", "coordsys") if k in values]
    words += [f"{key} {values[key]}" for key in ("equinox", "epoch") if key in values]
    lines = values.get("comments")
    comments = (str(line) for line in (lines if isinstance(lines, list) else [lines]))
    text = " ".join(_NO_EQUINOX.sub("", line) for line in comments if not _NAMING.search(line))
    return " ".join(words or (match[0] for match in _MENTION.finditer(text)))

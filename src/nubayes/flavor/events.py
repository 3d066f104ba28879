"""Event lists: what each event deposited, how it looked and where it came from."""

import re
from dataclasses import asdict, dataclass, replace
from typing import Any, Self
from unicodedata import normalize

import numpy as np
import pandas as pd
from astropy import units
from astropy.table import Table
from numpy.typing import NDArray

from nubayes.arrays import Floats
from nubayes.checks import takes
from nubayes.errors import InputError
from nubayes.flavor.models import Model
from nubayes.flavor.options import EventColumns
from nubayes.flavor.physics.channels import DOUBLE_CASCADE, SHOWER, TOPOLOGIES, TRACK
from nubayes.io import measures, sky, tables
from nubayes.io.frames import ICRS
from nubayes.io.tables import find_column

Texts = NDArray[np.object_]

MAX_EVENTS = 5_000_000
#: Relative errors on the deposit: the paper's default, and the least and most that are computed.
DEFAULT_ERROR, LEAST_ERROR, MOST_ERROR = 0.15, 0.03, 0.5
UNKNOWN = -1

_EARLIEST_MJD = 50_000

NUMBERED_BY_ROW = "The list names no events, so their numbers are only their rows in it, from 1."
_ID = ("id", "eventid", "event", "eventname", "name", "eventnumber", "number", "no")
_ENERGY = (
    *("depositedenergy", "recodepositedenergy", "edep", "energydeposited", "deposit", "edepobs"),
    *("energy", "e", "evis", "visibleenergy", "recoenergy", "energyreco", "ereco"),
)
_ERROR = (
    *("sigma", "sigmae", "sigmaenergy", "sigmaedep", "energysigma", "energyerror", "energyerr"),
    *("eerr", "eerror", "eenergy", "eedep", "edeperr", "deltae", "energyuncertainty"),
    *("error", "err", "uncertainty"),
)
_RELATIVE_ERROR = ("relativeerror", "relerror", "relerr", "relsigma", "fractionalerror")
_SIDES = (
    ("lo", "low", "lower", "minus", "down", "neg"),
    ("hi", "high", "upper", "plus", "up", "pos"),
)
_TOPOLOGY = (
    *("topology", "morphology", "recomorphology", "eventtopology", "eventtype", "topo"),
    *("signature", "type", "class"),
)
_ZENITH = ("zenith", "recozenith", "zen", "zenithangle")
_COSINE = ("coszenith", "coszen", "cosz", "costheta")
_SPELLINGS = {
    **dict.fromkeys(["shower", "cascade", "singlecascade", "casc", "s", "c"], SHOWER),
    **dict.fromkeys(["track", "startingtrack", "t"], TRACK),
    **dict.fromkeys(["doublecascade", "doublebang", "doubleshower", "dc"], DOUBLE_CASCADE),
}
# IceCube's 7.5-year release states no units, and numbers its topologies.
_HESE_UNITS = {"recodepositedenergy": "GeV", "recozenith": "rad"}
_HESE_CODES = {"0": SHOWER, "1": TRACK, "2": DOUBLE_CASCADE}
# The columns of IceCube's printed lists, where one heading spans a deposit and its errors.
_PRINTED_LAYOUT = ("id", "energy", "err_lo", "err_hi", "mjd", "dec", "ra", "resolution", "topology")


@dataclass(frozen=True)
class EventList:
    """Events, from `read_events`. Each array has an entry for each event.

    Attributes
    ----------
    energy, sigma
        The observed deposit and its error in TeV, NaN where not given.
    topology
        A position in `TOPOLOGIES`, or `UNKNOWN`.
    zenith
        In degrees, 0 for straight down-going and NaN where not given.
    problem
        Why the row cannot be used under any model, or "".
    origin
        The name, hash and size of the file, and any ``options`` it was read with.
    remarks
        Notes on the file as a whole, such as rows that were skipped.

    Examples
    --------
    >>> events = read_events({"energy": [100, 30], "topology": ["track", "shower"]})
    >>> events[events.energy > 60].id
    array(['1'], dtype=object)
    """

    id: Texts
    energy: Floats
    sigma: Floats
    topology: NDArray[np.int_]
    zenith: Floats
    problem: Texts
    origin: dict[str, Any]
    remarks: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.energy)

    def __getitem__(self, rows: Any) -> Self:
        arrays = {name: a for name, a in vars(self).items() if isinstance(a, np.ndarray)}
        chosen: dict[str, Any] = {name: np.atleast_1d(a[rows]) for name, a in arrays.items()}
        return replace(self, **chosen)

    @property
    def relative_error(self) -> Floats:
        """The error that is used, over the deposit."""
        return np.maximum(np.nan_to_num(self.sigma / self.energy, nan=DEFAULT_ERROR), LEAST_ERROR)

    def reasons(self, model: Model) -> Texts:
        """Return why each event cannot be inferred under a model, or ""."""
        reasons, (low, high) = self.problem.copy(), model.deposit_range
        outside = (self.energy < low) | (self.energy > high)
        for rows, reason in [
            (
                outside,
                f"deposit outside the {model.name} model's {low:g} TeV to {high / 1e3:g} PeV",
            ),
            (self.relative_error > MOST_ERROR, f"error above {MOST_ERROR:.0%} of the deposit"),
            (
                (self.topology == DOUBLE_CASCADE) & (model.double_cascades is False),
                "double cascades need the physical model, with double cascades on",
            ),
        ]:
            reasons[rows & (reasons == "")] = reason
        return reasons

    def refuse(self, reasons: Texts, action: str) -> None:
        """Raise an `InputError` that names the first event with a reason, if there is one."""
        for name, reason in zip(self.id, reasons, strict=True):
            if reason:
                raise InputError(f"Event '{name}' cannot be {action}: {reason}.")

    def notes(self) -> Texts:
        """Return what was assumed about each event's error, or ""."""
        notes = np.full(len(self), "", object)
        notes[np.isnan(self.sigma)] = f"no error given: {DEFAULT_ERROR:.0%} assumed"
        notes[self.sigma < LEAST_ERROR * self.energy] = f"error raised to {LEAST_ERROR:.0%}"
        notes[self.problem != ""] = ""
        return notes

    def to_frame(self) -> pd.DataFrame:
        """Return the events as the plainest event list, with the errors that are used."""
        return pd.DataFrame(
            {
                "id": self.id,
                "energy": self.energy,
                "sigma": self.relative_error * self.energy,
                "topology": pd.Categorical.from_codes(self.topology, TOPOLOGIES),
                "dec": self.zenith - 90,
            }
        )


@takes(EventColumns)
def read_events(source: Any, **options: Any) -> EventList:
    """Read an event list from a file, an astropy table, a pandas frame or a mapping of columns.

    Parameters
    ----------
    source
        It needs the deposited ``energy`` (TeV unless it states a unit) and a ``topology``. An
        ``id``, the deposit's error ``sigma`` or a pair of errors, and ``dec`` or ``zenith``
        (degrees) are optional. A row that cannot be used is kept, with its `problem`.

    Examples
    --------
    >>> read_events({"E [GeV]": [2e5], "type": ["cascade"], "zenith": [60]}).to_frame()
      id  energy  sigma topology   dec
    0  1   200.0   30.0   shower -30.0
    """
    columns = EventColumns(**options)
    given = {name: value for name, value in asdict(columns).items() if value is not None}
    if isinstance(source, EventList):
        if given:
            raise InputError("These events are read already. Give the options with their table.")
        return source
    table = tables.read_table(source, max_rows=MAX_EVENTS)
    _name_printed_columns(table)
    problem = np.full(len(table), "", object)
    energy, scale = _read_energy(table, columns, problem)
    topology = _read_topology(table, columns.topology, problem)
    sigma = _read_error(table, columns.sigma, energy, scale, problem)
    names = find_column(table, _ID, columns.name)
    ids = tables.read_names(table, names) if names else np.arange(1, len(table) + 1).astype(str)
    if not names:
        table.meta["notes"].append(NUMBERED_BY_ROW)
    return EventList(
        id=ids.astype(object),
        energy=energy,
        sigma=sigma,
        topology=topology,
        zenith=_read_zenith(table, columns),
        problem=problem,
        origin=table.meta["origin"] | ({"options": given} if given else {}),
        remarks=tuple(table.meta["notes"]),
    )


def _read_energy(table: Table, columns: EventColumns, problem: Texts) -> tuple[Floats, float]:
    """Return the deposits in TeV, and the factor that took them there."""
    column = find_column(table, _ENERGY, columns.energy)
    if column is None:
        raise tables.missing_column(table, "'energy'", "Name the deposited energy with --energy.")
    measures.require_linear(table, column)
    unit = columns.energy_unit or _unit_in_hese(table, column)
    assumed = tables.option_unit(table, column, "--energy-unit", unit, "GeV") if unit else None
    scale = tables.unit_scale(table, column, "TeV", assumed)
    energy = _read_cells(table, column, problem) * scale
    energy[~np.isfinite(energy) | (energy <= 0)] = np.nan
    problem[np.isnan(energy) & (problem == "")] = "no energy"
    seen = energy[~np.isnan(energy)]
    is_high = len(seen) and seen.min() > 1e3 and np.median(seen) > 2e4
    if is_high and not (assumed or tables.stated_unit(table, column)):
        raise tables.column_error(
            table,
            column,
            "has an ambiguous unit. Read as TeV, most deposits exceed 20 PeV. Write the heading "
            f"as '{column} [GeV]' or '{column} [TeV]', or give --energy-unit",
        )
    return energy, scale


def _unit_in_hese(table: Table, column: str) -> str | None:
    return None if tables.stated_unit(table, column) else _HESE_UNITS.get(column.casefold())


def _name_printed_columns(table: Table) -> None:
    """Name the columns of a list like ``1 47.6 -5.4 +6.5 55351.3 -1.8 35.2 16.3 Shower``."""
    if table.colnames == [f"col{number + 1}" for number in range(len(_PRINTED_LAYOUT))]:
        low, high, mjd = (tables.convert(table, f"col{n}", problems={}) for n in (3, 4, 5))
        if ((low <= 0) & (high >= 0) & (mjd > _EARLIEST_MJD)).all():
            table.rename_columns(table.colnames, _PRINTED_LAYOUT)


def _read_cells(table: Table, column: str, problem: Texts) -> Floats:
    """Return a column's numbers, and note in `problem` the cells that hold something else."""
    found: dict[int, str] = {}
    numbers = tables.convert(table, column, problems=found)
    for row, reason in found.items():
        problem[row] = problem[row] or reason
    return numbers


def _read_topology(table: Table, chosen: str | None, problem: Texts) -> NDArray[np.int_]:
    remedy = "Name it with --topology. It holds 'shower', 'track' or 'double cascade' in each row."
    column = tables.require_column(table, _TOPOLOGY, chosen, remedy=remedy)
    codes, words = pd.factorize(tables.read_text(table, column))
    known = _SPELLINGS | (_HESE_CODES if column.casefold() == "recomorphology" else {})
    keys = [  # Without a spreadsheet's ".0", a plural's "s" or punctuation.
        re.sub(r"\.0$|(?<=..)s$|[\W_]", "", normalize("NFKC", word).casefold()) for word in words
    ]
    topology = np.array([known.get(key, UNKNOWN) for key in keys])[codes]
    reasons = [
        (f"unknown topology {word[:40]!r}" if word else "no topology")
        + ": use shower, track or double cascade"
        for word in words
    ]
    rows = (topology == UNKNOWN) & (problem == "")
    problem[rows] = np.array(reasons, object)[codes[rows]]
    return np.asarray(topology)


def _name_signed_errors(table: Table) -> None:
    """Rename ``err-`` and ``+err`` to ``err_lo`` and ``err_hi``: headings match without signs."""
    for name in table.colnames:
        if match := re.fullmatch(r"([-+]?)\s*(err\w*|sigma)\s*([-+]?)(.*)", name, re.IGNORECASE):
            sign_before, word, sign_after, unit = match.groups()
            if side := {"-": "lo", "+": "hi"}.get(sign_before + sign_after):
                table.rename_column(name, f"{word}_{side}{unit}")


def _read_error(
    table: Table, chosen: str | None, energy: Floats, energy_scale: float, problem: Texts
) -> Floats:
    """Return the errors in TeV: of a pair the larger, as in the paper. Zero means none given."""

    def read(column: str) -> Floats:
        numbers, unit = _read_cells(table, column, problem), tables.stated_unit(table, column)
        if "%" in column or unit == units.percent:
            return numbers * energy / 100
        if column == find_column(table, _RELATIVE_ERROR):
            return numbers * energy
        return numbers * (tables.unit_scale(table, column, "TeV") if unit else energy_scale)

    if chosen is None:
        _name_signed_errors(table)
    stems = (*_ERROR, "energy", "edep")
    pair = [find_column(table, tuple(s + end for s in stems for end in side)) for side in _SIDES]
    single = find_column(table, _ERROR + _RELATIVE_ERROR, chosen) or _delta_e(table)
    sigma = read(single) if single else np.full(len(table), np.nan)
    problem[(sigma < 0) & (problem == "")] = "negative error"
    if all(pair) and chosen is None:
        low, high = (np.abs(read(str(column))) for column in pair)
        named_as_errors = re.search("err|sig|unc|delta", str(pair[0]).casefold())
        if not named_as_errors and not (high < energy).any():  # The ends of an interval.
            low, high = energy - low, high - energy
        sigma = np.where(np.isnan(sigma), np.fmax(low, high), sigma)
    sigma[sigma <= 0] = np.nan
    given = sigma[~np.isnan(sigma + energy)]
    if single and len(given) >= 3 and given.max() < 1 and np.nanmax(sigma / energy) < LEAST_ERROR:
        hint = "Every error is below 1, as fractions would be. If so, name it 'relative_error'"
        raise tables.column_error(table, single, f"has an ambiguous unit. {hint}")
    return sigma


def _delta_e(table: Table) -> str | None:
    """Return a column ``dE``, which only its letter case tells from the declination ``DE``."""
    return next((name for name in table.colnames if re.match(r"dE(\W|_|$)", name)), None)


def _read_zenith(table: Table, columns: EventColumns) -> Floats:
    """Return zenith angles in degrees. At the South Pole they are the declination plus 90."""
    unit = columns.angle_unit
    if not columns.dec:
        if not columns.zenith and (column := find_column(table, _COSINE)):
            cosine = tables.read_numbers(table, column)
            tables.refuse_rows(table, column, np.abs(cosine) > 1, "is not a cosine. Correct it")
            return np.degrees(np.arccos(cosine))
        if column := find_column(table, _ZENITH, columns.zenith):
            return _read_polar_angle(table, column, unit, least=0, telling_values=1)
    names = tuple(name for name in sky.DEC_NAMES if name != "de" or not _delta_e(table))
    column = find_column(table, names, columns.dec)
    if column and sky.stated_frame(table, column, column) == ICRS:
        return _read_polar_angle(table, column, unit, least=-90, telling_values=3)
    if column or sky.has_positions(table):
        return sky.read_positions(table, dec=column, angle_unit=unit)[1] + 90
    return np.full(len(table), np.nan)


def _read_polar_angle(
    table: Table, column: str, unit: str | None, *, least: int, telling_values: int
) -> Floats:
    """Return a column that spans 180 degrees from `least`, as degrees above `least`.

    Without a unit, it is refused if it has `telling_values` different values that all fit radians.
    """
    angle, has_unit = tables.read_angles(table, column, unit=unit or _unit_in_hese(table, column))
    most = least + 180
    sky.refuse_outside(table, column, angle, least, most)
    seen = np.unique(np.abs(angle[~np.isnan(angle)]))
    if not has_unit and len(seen) >= telling_values and 0 < seen.max() <= np.radians(most + 1):
        hint = f"Every value would fit radians. Write '{column} [rad]', or give --angle-unit"
        raise tables.column_error(table, column, f"has an ambiguous unit. {hint}")
    return np.clip(angle - least, 0, 180)

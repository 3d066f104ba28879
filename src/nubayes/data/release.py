"""A release: seasons of events and good runs, with the detector's response in each."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from nubayes.arrays import Floats, Mask, digest
from nubayes.data.response import Response
from nubayes.errors import InputError

EVENT_COLUMNS = ("mjd", "log_energy", "error", "ra", "dec")


@dataclass(frozen=True, eq=False)
class Season:
    """One season of data.

    Attributes
    ----------
    response
        The name of its detector configuration.
    events
        Shape (events, 5): MJD, log10(E / GeV), angular error, RA and declination, in degrees.
    uptime
        Shape (runs, 2): ascending, disjoint intervals of MJD.
    """

    name: str
    response: str
    events: Floats
    uptime: Floats

    @property
    def livetime_days(self) -> float:
        return float(np.diff(self.uptime).sum())

    def is_live(self, mjd: Floats) -> Mask:
        """Return whether each date lies in a good run."""
        start, stop = self.uptime.T
        return np.searchsorted(start, mjd, side="right") > np.searchsorted(stop, mjd, side="left")

    def livetime_before(self, mjd: Floats) -> Floats:
        """Return the days of uptime before each date."""
        return np.interp(mjd, self.uptime.ravel(), self._elapsed())

    def date_after(self, livetime: Floats) -> Floats:
        """Return the MJD at which so many days of uptime have passed."""
        return np.interp(livetime, self._elapsed(), self.uptime.ravel())

    def _elapsed(self) -> Floats:
        return np.repeat(np.append(0, np.cumsum(np.diff(self.uptime))), 2)[1:-1]


@dataclass(frozen=True, eq=False)
class Release:
    """Seasons of events with their responses. `origin` names and hashes the files."""

    seasons: tuple[Season, ...]
    responses: dict[str, Response]
    simulated: bool = False
    notes: tuple[str, ...] = ()
    origin: dict[str, Any] = field(default_factory=dict)

    @property
    def n_events(self) -> int:
        return sum(len(season.events) for season in self.seasons)

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the events, the good runs and the response tables."""
        arrays = [array for season in self.seasons for array in (season.events, season.uptime)]
        for response in self.responses.values():
            arrays += [*vars(response.area).values(), *vars(response.smearing).values()]
        return digest(arrays)

    def select(self, names: str | Iterable[str]) -> "Release":
        """Return the release with only the named season or seasons."""
        known = {season.name.upper(): season for season in self.seasons}
        seasons = tuple(known[name] for name in choose_seasons(known, names))
        responses = {season.response: self.responses[season.response] for season in seasons}
        return replace(self, seasons=seasons, responses=responses)


def choose_seasons(available: Iterable[str], wanted: str | Iterable[str]) -> list[str]:
    """Return the available names that are wanted, in any letter case; all if none is named."""
    available = list(available)
    names = wanted.split(",") if isinstance(wanted, str) else wanted
    chosen = {str(name).strip().upper().replace("-", "_") for name in names} - {""}
    if unknown := sorted(chosen.difference(available)):
        raise InputError(f"There is no season '{unknown[0]}'. Choose from {', '.join(available)}.")
    return [name for name in available if name in chosen or not chosen]

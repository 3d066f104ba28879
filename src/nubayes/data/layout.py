"""Finds which file of a release's folder holds which table, and accounts for all the others."""

import filecmp
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from nubayes.data.release import choose_seasons
from nubayes.errors import InputError

PARTS = ("events", "irfs", "uptime")

# Browsers and Dataverse mark a second download as "IC79_exp (1).csv" or "IC79_exp-1.csv".
_FILE_NAME = re.compile(r"(.+)_(exp|effectivearea|smearing)(?:\W.*)?\.(?:csv|tab|txt)", re.I)
_LAYOUT = "A release holds events/<season>_exp.csv, uptime/<season>_exp.csv and irfs/."
_Tables = dict[tuple[str, str], list[Path]]


@dataclass(frozen=True)
class SeasonFiles:
    """A season's four tables. `response` names the set that `area` and `smearing` belong to."""

    name: str
    response: str
    events: Path
    uptime: Path
    area: Path
    smearing: Path


@dataclass(frozen=True)
class Layout:
    """The files of the chosen seasons, and those that are left over although no choice says so."""

    root: Path
    seasons: list[SeasonFiles]
    unread: list[Path]


def find_files(folder: Path, seasons: str | Iterable[str]) -> Layout:
    """Return the layout of a release for the named seasons, or for all if none is named."""
    root = _find_root(folder)
    paths = {part: sorted((root / part).glob("[!.]*")) for part in PARTS}
    events, irfs, uptime = (_by_table(paths[part]) for part in PARTS)
    available = sorted({name for name, kind in events | uptime if kind == "exp"})
    if not available:
        raise InputError(f"{root / 'events'} holds no file named <season>_exp.csv. {_LAYOUT}")
    chosen = []
    for name in choose_seasons(available, seasons):
        response = _response_set(name, irfs)
        files = SeasonFiles(
            name,
            response,
            events=_only_file(root / "events", events, name, "exp", name),
            uptime=_only_file(root / "uptime", uptime, name, "exp", name),
            area=_only_file(root / "irfs", irfs, response, "effectiveArea", name),
            smearing=_only_file(root / "irfs", irfs, response, "smearing", name),
        )
        chosen.append(files)
    known = {*available, *(_response_set(name, irfs) for name in available)}
    tables = [table for part in (events, irfs, uptime) for table in part.items()]
    expected = {copies[0] for (name, _), copies in tables if name in known}
    # The releases put plots of the effective areas beside the tables.
    others = [path for part in PARTS for path in paths[part] if path.suffix != ".pdf"]
    return Layout(root, chosen, [path for path in others if path not in expected])


def _find_root(folder: Path) -> Path:
    if not folder.is_dir():
        state = "is a file: unpack it first" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {state}. {_LAYOUT}")
    if (folder / "events").is_dir():
        return folder
    roots = sorted(events.parent for events in folder.glob("*/events"))
    if not roots:
        raise InputError(f"{folder} has no folder 'events'. {_LAYOUT}")
    if len(roots) > 1:
        raise InputError(f"{folder} holds several releases. Give one, such as {roots[0]}.")
    return roots[0]


def _by_table(paths: list[Path]) -> _Tables:
    """Group files by (season or response set, kind), with the plainest name first."""
    tables: _Tables = {}
    for path in sorted(paths, key=lambda path: len(path.name)):
        if match := _FILE_NAME.fullmatch(path.name):
            tables.setdefault((match[1].upper(), match[2].lower()), []).append(path)
    return tables


def _response_set(season: str, irfs: _Tables) -> str:
    """Return the season's own set, else IC86 (IceTracks-DR2), else IC86_II (10-year release)."""
    options = [season]
    if season.startswith("IC86_"):
        options += ["IC86"] if season == "IC86_I" else ["IC86", "IC86_II"]
    present = {name for name, _ in irfs}
    return next((option for option in options if option in present), season)


def _only_file(folder: Path, tables: _Tables, name: str, kind: str, season: str) -> Path:
    """Return a table's file. Further ones must be exact copies."""
    if (name, kind.lower()) not in tables:
        raise InputError(
            f"{folder} lacks {name}_{kind}.csv, which season {season} needs. Add it, or leave the "
            "season out with --seasons."
        )
    first, *copies = tables[name, kind.lower()]
    for copy in copies:
        if not filecmp.cmp(first, copy, shallow=False):
            raise InputError(f"{first} and {copy.name} differ, but name one table. Keep only one.")
    return first

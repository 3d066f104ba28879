"""The reader of IceCube's public track releases, in both of their layouts."""

import hashlib
import itertools
import json
import re
import warnings
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nubayes.arrays import Floats
from nubayes.data.release import Release, Season, choose_seasons
from nubayes.data.response import EffectiveArea, Response, Smearing
from nubayes.data.thresholds import with_thresholds
from nubayes.errors import InputError
from nubayes.io import cache_folder
from nubayes.io.output import describe_file, whole_file

MAX_EVENTS = 20_000_000
CACHE_FORMAT = 1

_FILE_NAME = re.compile(r"(.+)_(exp|effectivearea|smearing)(?:-\d+)?\.(?:csv|tab|txt)", re.I)
_DATA_LINE = re.compile(r'[\s"]*[-+.\d]')
_LAYOUT = "A release holds events/<season>_exp.csv, uptime/<season>_exp.csv and irfs/."
_WIDE_BANDS = (
    "The smearing tables have wide bands of declination, so the southern energy threshold is "
    "estimated from the effective area. The 14-year release tabulates it."
)


def read_release(folder: str | Path, seasons: Iterable[str] = ()) -> Release:
    """Read a folder in the layout of the 10-year release or of IceTracks-DR2.

    Parameters
    ----------
    folder
        It holds ``events/``, ``uptime/`` and ``irfs/``, as ``nubayes fetch`` leaves them. Its
        smearing tables are parsed once, and then read from the cache.
    seasons
        Names such as ``IC86_I``. By default, all seasons.

    Examples
    --------
    The result is a `Release`. A folder that is none is refused:

    >>> read_release("no-such-folder", seasons=["IC79", "IC86_I"])  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    nubayes.errors.InputError: no-such-folder does not exist. A release holds ...
    """
    root = _find_root(Path(folder))
    files = {part: _list_files(root / part) for part in ("events", "uptime", "irfs")}
    available = sorted(name for name, kind in files["events"] if kind == "exp")
    if not available:
        raise InputError(f"{root / 'events'} holds no file named <season>_exp.csv. {_LAYOUT}")
    names = choose_seasons(available, seasons)
    sets = {name: _response_set(name, files["irfs"], root) for name in names}
    for name in names:
        if (name, "exp") not in files["uptime"]:
            raise InputError(f"{root / 'uptime'} lacks {name}_exp.csv, the season's good runs.")

    hashes: dict[str, str] = {}
    notes: list[str] = []

    def read(part: str, name: str, kind: str, widths: tuple[int, ...]) -> Floats:
        paths = files[part][name, kind]
        hashes.update({f"{part}/{path.name}": describe_file(path)["sha256"] for path in paths})
        return np.vstack([_read_rows(path, widths)[:, -widths[0] :] for path in paths])

    loaded = []
    for name in names:
        uptime = _merge_runs(read("uptime", name, "exp", (2,)), files["uptime"][name, "exp"][0])
        # IceTracks-DR2 starts each row with run, event and subevent. Azimuth and zenith come last.
        events = read("events", name, "exp", (7, 10))[:, :5]
        season = Season(name, sets[name], events, uptime)
        loaded.append(_checked(season, files["events"][name, "exp"][0], notes))
        if sum(len(season.events) for season in loaded) > MAX_EVENTS:
            raise InputError(f"{root} has more than {MAX_EVENTS:,} events. Choose some --seasons.")
    responses = {}
    for name in dict.fromkeys(sets.values()):
        where = str(files["irfs"][name, "effectivearea"][0])
        area = EffectiveArea.from_rows(read("irfs", name, "effectivearea", (5,)), where)
        path = files["irfs"][name, "smearing"][0]
        smearing, hashes[f"irfs/{path.name}"] = _read_smearing(path)
        responses[name] = with_thresholds(Response(area, smearing))
        if responses[name].smearing is not smearing and _WIDE_BANDS not in notes:
            notes.append(_WIDE_BANDS)
    loaded.sort(key=lambda season: season.uptime[0, 0])
    origin = {"name": root.resolve().name, "sha256": hashes}
    return Release(tuple(loaded), responses, notes=tuple(notes), origin=origin)


def _find_root(folder: Path) -> Path:
    if not folder.is_dir():
        state = "is a file: unpack it first" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {state}. {_LAYOUT}")
    roots = (
        [folder] if (folder / "events").is_dir() else [p.parent for p in folder.glob("*/events")]
    )
    if len(roots) != 1:
        raise InputError(f"{folder} has no folder 'events'. {_LAYOUT}")
    return roots[0]


def _list_files(folder: Path) -> dict[tuple[str, str], list[Path]]:
    """Return the folder's tables by (season or response set, kind)."""
    found: dict[tuple[str, str], list[Path]] = {}
    for path in sorted(folder.glob("[!.]*"), key=lambda path: (len(path.name), path.name)):
        if match := _FILE_NAME.fullmatch(path.name):
            found.setdefault((match[1].upper(), match[2].lower()), []).append(path)
    return found


def _response_set(season: str, irfs: dict[tuple[str, str], list[Path]], root: Path) -> str:
    """Return the season's own set, else IC86 (IceTracks-DR2), else IC86_II (10-year release)."""
    options = [season]
    if season.startswith("IC86_"):
        options += ["IC86"] if season == "IC86_I" else ["IC86", "IC86_II"]
    present = {name for name, _ in irfs}
    name = next((option for option in options if option in present), season)
    for kind in ("effectiveArea", "smearing"):
        if (name, kind.lower()) not in irfs:
            raise InputError(
                f"{root / 'irfs'} lacks {name}_{kind}.csv, which season {season} needs. Add it, or "
                "leave the season out with --seasons."
            )
    return name


def _read_rows(path: Path, widths: tuple[int, ...]) -> Floats:
    """Read a table of numbers, whatever header it has and also with its rows in quotes."""
    with path.open(encoding="utf-8-sig", errors="replace") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # An empty file gets our own message.
        lines = itertools.dropwhile(lambda line: not _DATA_LINE.match(line), file)
        try:
            rows = np.loadtxt((line.replace('"', "").replace(",", " ") for line in lines), ndmin=2)
        except ValueError as error:
            cause = str(error).split(";")[0].rstrip(".")
            raise InputError(f"{path}: {cause}. It may be cut off: fetch it again.") from error
    if not len(rows):
        raise InputError(f"{path} holds no rows of numbers. Fetch it again.")
    if rows.shape[1] not in widths:
        expected = " or ".join(map(str, widths))
        raise InputError(f"{path} has {rows.shape[1]} columns, where a release has {expected}.")
    _refuse(~np.isfinite(rows).all(axis=1), path, "a value is not a finite number")
    return rows


def _refuse(bad: Any, path: Path, problem: str) -> None:
    if bad.any():
        raise InputError(f"{path}, data row {np.argmax(bad) + 1}: {problem}. Mend or remove it.")


def _merge_runs(runs: Floats, path: Path) -> Floats:
    _refuse(runs[:, 1] < runs[:, 0], path, "the run stops before it starts")
    runs = runs[np.argsort(runs[:, 0])]
    reach = np.maximum.accumulate(runs[:, 1])
    new = np.append(True, runs[1:, 0] > reach[:-1])
    merged = np.column_stack([runs[new, 0], reach[np.append(new[1:], True)]])
    if not np.diff(merged).sum() > 0:
        raise InputError(f"{path} has no livetime: every run stops when it starts.")
    return merged


def _checked(season: Season, path: Path, notes: list[str]) -> Season:
    """Refuse impossible events and drop repeated ones."""
    mjd, log_energy, error, ra, dec = season.events.T
    _refuse(np.abs(dec) > 90, path, "the declination is past 90 degrees")
    _refuse(error <= 0, path, "the angular error is not positive")
    _refuse(log_energy > 14, path, "the energy is not log10(E/GeV)")
    if len(ra) > 100 and np.abs(ra).max() < 6.3:  # So many would not all lie below 2 pi degrees.
        raise InputError(f"{path}: right ascensions end at {ra.max():.2f}. Give them in degrees.")
    covered = season.livetime_before(mjd.max(keepdims=True))[0] / season.livetime_days
    expected_after_last = len(mjd) * (1 - covered)
    if expected_after_last > 50 and covered < 0.99:
        gap = f"the events end after {covered:.0%} of the season's livetime"
        if not path.read_bytes().endswith(b"\n"):
            raise InputError(f"{path} is cut off: {gap}. Fetch it again.")
        notes.append(f"In {path.name}, {gap}. Fluxes assume all of it.")
    order = np.lexsort((dec, ra, mjd))
    repeated = order[1:][(np.diff(season.events[order], axis=0) == 0).all(axis=1)]
    if len(repeated):
        notes.append(f"{len(repeated)} repeated events of {season.name} count once.")
    return replace(season, events=np.delete(season.events, repeated, axis=0))


def _read_smearing(path: Path) -> tuple[Smearing, str]:
    """Return a smearing table and its hash, parsing it only if this content is not in the cache.

    Any write to the file changes its status, and then its content is hashed again.
    """

    def status() -> str:
        state = path.stat()
        facts = [str(path.resolve()), state.st_size, state.st_mtime_ns, state.st_ctime_ns]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()

    folder, before = cache_folder() / f"smearing-v{CACHE_FORMAT}", status()
    known = _load(folder / f"status-{before}.npz")
    digest = str(known["digest"]) if known else describe_file(path)["sha256"]
    cached = _load(folder / f"{digest}.npz")
    smearing = (
        Smearing(**cached) if cached else Smearing.from_rows(_read_rows(path, (11,)), str(path))
    )
    if status() != before:
        raise InputError(f"{path} changed while it was read. Run again when it is complete.")
    if not cached:
        _save(folder / f"{digest}.npz", vars(smearing))
    if not known:
        _save(folder / f"status-{before}.npz", {"digest": digest})
    return smearing, digest


def _load(path: Path) -> dict[str, Any] | None:
    """Return a cache file's arrays, or None if it is missing or fails its checksums."""
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), path.open("rb") as file:
        return dict(np.load(file))
    return None


def _save(path: Path, arrays: dict[str, Any]) -> None:
    """Write a cache file whole or not at all. A cache that cannot be written only costs time."""
    with suppress(OSError), whole_file(path) as scratch:
        np.savez(scratch, **arrays)

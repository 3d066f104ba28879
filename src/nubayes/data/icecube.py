"""The reader of IceCube's public track releases, in both of their layouts."""

import hashlib
import json
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from nubayes.data.layout import SeasonFiles, find_files
from nubayes.data.release import Release
from nubayes.data.response import EffectiveArea, Response, Smearing
from nubayes.data.rows import read_rows
from nubayes.data.seasons import read_season, refuse_copies
from nubayes.data.thresholds import with_thresholds
from nubayes.errors import InputError
from nubayes.io import cache_folder
from nubayes.io.output import describe_file, whole_file

MAX_EVENTS = 20_000_000
CACHE_FORMAT = 1

_MAX_DECADES_APART = 1.5  # The real areas end at most one decade above the smearing tables.
_WIDE_BANDS = (
    "The smearing tables have wide bands of declination. The southern energy threshold is "
    "estimated from the effective area, so a soft southern source's index can be off by a few "
    "tenths. The 14-year release has finer tables."
)


def read_release(folder: str | Path, seasons: str | Iterable[str] = ()) -> Release:
    """Read a folder in the layout of the 10-year release or of IceTracks-DR2.

    Parameters
    ----------
    folder
        It holds ``events/``, ``uptime/`` and ``irfs/``, as ``nubayes fetch`` leaves them. Its
        smearing tables are parsed once, and then read from the cache.
    seasons
        One name such as ``IC86_I``, or several. By default, all seasons.

    Examples
    --------
    The result is a `Release`. A folder that is none is refused:

    >>> read_release("no-such-folder", seasons=["IC79", "IC86_I"])  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    nubayes.errors.InputError: no-such-folder does not exist. A release holds ...
    """
    layout = find_files(Path(folder), seasons)
    loaded, notes, responses = [], [], {}
    hashes: dict[Path, str] = {}
    for files in layout.seasons:
        season, remarks = read_season(files)
        loaded.append(season)
        notes += remarks
        hashes |= {path: describe_file(path)["sha256"] for path in (files.uptime, files.events)}
        if sum(len(season.events) for season in loaded) > MAX_EVENTS:
            raise InputError(
                f"{layout.root} has more than {MAX_EVENTS:,} events. Choose some --seasons."
            )
    refuse_copies(loaded)
    for name, files in {files.response: files for files in layout.seasons}.items():
        hashes[files.area] = describe_file(files.area)["sha256"]
        listed, hashes[files.smearing] = _read_response(files)
        events = np.vstack([season.events for season in loaded if season.response == name])
        responses[name] = with_thresholds(listed, events)
        if responses[name] is not listed and _WIDE_BANDS not in notes:
            notes.append(_WIDE_BANDS)

    def short(path: Path) -> str:
        return path.relative_to(layout.root).as_posix()

    if layout.unread:
        unread = ", ".join(map(short, layout.unread))
        notes.append(f"Not read, as they are copies or no season's tables: {unread}.")
    loaded.sort(key=lambda season: season.uptime[0, 0])
    sha256 = {short(path): digest for path, digest in hashes.items()}
    origin = {"name": layout.root.resolve().name, "sha256": sha256}
    return Release(tuple(loaded), responses, notes=tuple(notes), origin=origin)


def _read_response(files: SeasonFiles) -> tuple[Response, str]:
    """Return the response as its tables list it, and the hash of the smearing table."""
    area = EffectiveArea.from_rows(read_rows(files.area, (5,)), str(files.area))
    smearing, digest = _read_smearing(files.smearing)
    ends = [(area.energy_edges[-1], files.area), (smearing.energy_edges[-1], files.smearing)]
    (low, shorter), (high, longer) = sorted(ends)
    if high - low > _MAX_DECADES_APART:
        raise InputError(
            f"{shorter} ends at log10(E/GeV) = {low:g}, and {longer.name} at {high:g}. It may be "
            "cut off: fetch it again."
        )
    return Response(area, smearing), digest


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
        Smearing(**cached) if cached else Smearing.from_rows(read_rows(path, (11,)), str(path))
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

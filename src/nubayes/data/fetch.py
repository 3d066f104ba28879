"""Downloads IceCube's public track releases from Harvard Dataverse.

Files come one by one, so that each is verified against the checksum that Dataverse lists, and a
second run fetches only what is missing.
"""

import json
import math
import re
import shutil
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import requests

from nubayes.data.dataverse import Dataset, RemoteFile, relative_path
from nubayes.data.layout import PARTS
from nubayes.errors import InputError, RunError
from nubayes.io.output import whole_file, write_json

SERVER = "https://dataverse.harvard.edu"
#: Each release's DOI, and its default version on Dataverse.
RELEASES = {"14-year": ("10.7910/DVN/MMIIZA", "2.0"), "10-year": ("10.7910/DVN/VKL316", "2.0")}
RECORD, FORMAT = "fetched.json", 1

_ALIASES = {"10y": "10-year", "14y": "14-year", "dr2": "14-year", "icetracks-dr2": "14-year"}
_MEGABYTE = 10**6


def fetch(
    release: str = "14-year",
    out: str | Path | None = None,
    *,
    version: str | None = None,
    server: str = SERVER,
    progress: Callable[[int, int], None] | None = None,
    announce: Callable[[str], None] = print,
) -> Path:
    """Download a release, and return the folder that holds ``events``, ``irfs`` and ``uptime``.

    Parameters
    ----------
    release
        ``14-year`` for IceTracks-DR2, or ``10-year``, whose response tables are coarser.
    out
        The folder to fill; by default ``icecube-`` and the release's name. No file in it is
        ever replaced.
    version
        On Dataverse, as in ``3.1``, or ``latest``. The default is 2.0, whatever is newest.
    server
        The Dataverse installation, or a mirror of it.
    progress
        Called with the megabytes done and their total.
    announce
        Called before the download with sentences on its size and on any newer version.
    """
    name = _ALIASES.get(release.casefold(), release.casefold())
    if name not in RELEASES:
        raise InputError(f"There is no release '{release}'. Choose {' or '.join(RELEASES)}.")
    if urlsplit(server).scheme not in ("http", "https"):
        raise InputError(f"The server '{server}' is no address. Give one such as {SERVER}.")
    doi, default = RELEASES[name]
    folder, dataset = Path(f"icecube-{name}" if out is None else out), Dataset(server, doi)
    try:
        with dataset.session:
            latest = dataset.latest_version()
            version = _choose_version(default if version is None else str(version), latest)
            _refuse_mixture(folder, doi, version)
            files = dataset.files(version)
            size = sum(file.size for file in files) / _MEGABYTE
            announce(f"The {name} release, version {version}: {len(files)} files, {size:,.0f} MB.")
            if latest not in (version, None):
                announce(f"Version {latest} is newer. Get it with --version {latest}.")
            _download(dataset, files, folder, progress)
    except requests.RequestException as error:
        raise RunError(
            f"{_explain(error, server)} Run the same command again: it goes on where it stopped. "
            f"Or download the release by hand from https://doi.org/{doi}."
        ) from error
    for root in [folder, *(events.parent for events in sorted(folder.rglob("events")))]:
        if all((root / part).is_dir() for part in PARTS):
            checksums = {str(file.path): file.checksum for file in files}
            record = {"format": FORMAT, "doi": doi, "version": version, "files": checksums}
            write_json(folder / RECORD, record)
            return root
    raise RunError(f"The download in {folder} lacks one of the folders {', '.join(PARTS)}.")


def _choose_version(wanted: str, latest: str | None) -> str:
    """Return a version as ``major.minor``."""
    if wanted.casefold() == "latest":
        if latest is None:
            raise RunError("The server does not name its latest version. Give a number, as in 2.0.")
        return latest
    if not (match := re.fullmatch(r"[vV]?(\d+)(?:\.(\d+))?", wanted)):
        raise InputError(f"'{wanted}' is no version. Give a number such as 2.0, or latest.")
    major, minor = map(int, match.groups("0"))
    if latest and [major, minor] > [int(number) for number in latest.split(".")]:
        raise InputError(f"There is no version {wanted}. The latest is {latest}.")
    return f"{major}.{minor}"


def _refuse_mixture(folder: Path, doi: str, version: str) -> None:
    record = {"doi": doi, "version": version}
    with suppress(FileNotFoundError, ValueError):
        record |= json.loads((folder / RECORD).read_bytes())
    if (record["doi"], record["version"]) != (doi, version):
        held = f"version {record['version']} of doi:{record['doi']}"
        raise InputError(f"{folder} already holds {held}. Choose another --out.")


def _download(
    dataset: Dataset,
    files: list[RemoteFile],
    folder: Path,
    progress: Callable[[int, int], None] | None,
) -> None:
    total, finished = sum(file.size for file in files), 0

    def show(before: int, current: int) -> None:
        if progress:
            done = min(before + current, total)
            progress(math.ceil(done / _MEGABYTE), math.ceil(total / _MEGABYTE))

    # With all good runs there first, the reader knows which seasons a stopped download lacks.
    for file in sorted(files, key=lambda file: "uptime" not in file.path.parts):
        target = folder / file.path
        if not target.exists():
            dataset.download(file, target, partial(show, finished))
        elif not file.matches(target):
            raise InputError(
                f"{target} differs from the release's file. Move it, or choose another --out."
            )
        if target.suffix == ".zip":
            _unpack(target)
        finished += file.size
        show(finished, 0)


def _explain(error: requests.RequestException, server: str) -> str:
    if isinstance(error, requests.HTTPError):
        return f"{server} answered with {error}."
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return f"The transfer from {server} was cut off."
    if isinstance(error, requests.exceptions.SSLError):
        return f"No secure connection to {server} could be made: {error}."
    return f"{server} cannot be reached. Check the address, and that you are online."


def _unpack(path: Path) -> None:
    """Add an archive's files beside it, each only once it is complete."""
    with zipfile.ZipFile(path) as archive:
        targets = {name: path.parent / relative_path(name) for name in archive.namelist()}
        for name, target in targets.items():
            if not (name.endswith("/") or target.exists()):
                with whole_file(target) as scratch, scratch.open("wb") as file:
                    shutil.copyfileobj(archive.open(name), file)

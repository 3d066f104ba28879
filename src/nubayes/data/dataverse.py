"""Lists and downloads a dataset's files through Dataverse's native and data access APIs."""

import hashlib
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from nubayes import __version__
from nubayes.errors import RunError

RETRIES, BACKOFF_SECONDS = 4, 1.0
_TIMEOUT_SECONDS = 60
_PASSING_ERRORS = (429, 500, 502, 503, 504)
_CUT_OFF = (requests.exceptions.ChunkedEncodingError, requests.ConnectionError)


@dataclass(frozen=True)
class RemoteFile:
    """A file as it was uploaded, not the ``.tab`` that Dataverse makes of a CSV.

    `checksum` is as in ``md5:9e10...``, and `size` is in bytes.
    """

    path: PurePosixPath
    address: str
    checksum: str
    size: int

    def matches(self, path: Path) -> bool:
        """Return whether a file on disk has this one's checksum."""
        algorithm, digest = self.checksum.split(":")
        with path.open("rb") as file:
            return hashlib.file_digest(file, algorithm).hexdigest() == digest


class Dataset:
    """One dataset on a server. Requests that fail in passing are repeated, with growing pauses."""

    def __init__(self, server: str, doi: str) -> None:
        self.server, self.doi = server.rstrip("/"), doi
        retry = Retry(
            RETRIES,
            status_forcelist=_PASSING_ERRORS,
            backoff_factor=BACKOFF_SECONDS,
            raise_on_status=False,
        )
        self.session = requests.Session()
        # A range counts the bytes of the file itself, so they may not be compressed on the way.
        headers = {"User-Agent": f"nubayes/{__version__}", "Accept-Encoding": "identity"}
        self.session.headers.update(headers)
        for scheme in ("http://", "https://"):
            self.session.mount(scheme, HTTPAdapter(max_retries=retry))

    def latest_version(self) -> str | None:
        """Return the newest published version, as in ``3.1``, if the server names it."""
        with suppress(requests.HTTPError, ValueError, KeyError, TypeError):
            data = self._metadata(":latest-published")
            return f"{int(data['versionNumber'])}.{int(data['versionMinorNumber'])}"
        return None

    def files(self, version: str) -> list[RemoteFile]:
        """Return the files of a version."""
        try:
            return [self._describe(entry) for entry in self._metadata(f"{version}/files")]
        except (ValueError, KeyError, TypeError):
            raise RunError(
                f"{self.server} answered with something other than a list of files, perhaps a "
                f"login or maintenance page. Try later, or download from https://doi.org/{self.doi}."
            ) from None

    def download(self, file: RemoteFile, target: Path, progress: Callable[[int], None]) -> None:
        """Write a verified file, going on from any part that an earlier try left beside it.

        `progress` is called with the file's bytes so far.
        """
        part = target.with_name(f"{target.name}.{file.checksum[-8:]}.part")  # One for each version.
        part.parent.mkdir(parents=True, exist_ok=True)
        part.touch()
        stalls = 0
        while (before := part.stat().st_size) < file.size:
            with self._get(file.address, {"Range": f"bytes={before}-"} if before else {}) as answer:
                try:
                    _receive(answer, part, progress)
                    break
                except _CUT_OFF:
                    # A transfer that gets further has not failed, unless it must start anew.
                    resumed = answer.status_code == requests.codes.partial_content
                    stalls = 0 if resumed and part.stat().st_size > before else stalls + 1
                    if stalls > RETRIES:
                        raise
            time.sleep(BACKOFF_SECONDS * stalls)
        if not file.matches(part):
            part.unlink()
            raise RunError(
                f"{file.path} arrived with the wrong checksum and was discarded. "
                "Run the same command again: verified files are kept."
            )
        part.replace(target)

    def _get(self, address: str, headers: dict[str, str]) -> requests.Response:
        answer = self.session.get(address, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS)
        if not answer.ok:
            with answer:
                reason = f"error {answer.status_code} ({_message(answer)})"
            raise requests.HTTPError(reason, response=answer)
        return answer

    def _metadata(self, path: str) -> Any:
        versions = f"{self.server}/api/datasets/:persistentId/versions"
        return self._get(f"{versions}/{path}?persistentId=doi:{self.doi}", {}).json()["data"]

    def _describe(self, entry: dict[str, Any]) -> RemoteFile:
        data, name, query = entry["dataFile"], PurePosixPath(entry["label"]), ""
        if original := data.get("originalFileName"):
            # The label follows renames, but has the suffix of the converted file.
            name, query = name.with_suffix(PurePosixPath(original).suffix), "?format=original"
        algorithm = hashlib.new(data["checksum"]["type"].lower().replace("-", "")).name
        return RemoteFile(
            path=relative_path(str(entry.get("directoryLabel", "") / name)),
            address=f"{self.server}/api/access/datafile/{int(data['id'])}{query}",
            checksum=f"{algorithm}:{bytes.fromhex(data['checksum']['value']).hex()}",
            size=int(data.get("originalFileSize") or data["filesize"]),
        )


def relative_path(name: str) -> PurePosixPath:
    """Return a relative path, refusing one that leaves its folder on any system."""
    path = PureWindowsPath(name)
    if path.anchor or ".." in path.parts:
        raise RunError(f"The download names the path '{name}', outside its folder. It is refused.")
    return PurePosixPath(name)


def _receive(answer: requests.Response, part: Path, progress: Callable[[int], None]) -> None:
    """Append the rest of a file, or start anew if the server sends all of it."""
    with part.open("ab" if answer.status_code == requests.codes.partial_content else "wb") as file:
        for chunk in answer.iter_content(2**16):
            file.write(chunk)
            progress(file.tell())


def _message(answer: requests.Response) -> str:
    """Return the server's reason for an error, as one short line of plain text."""
    try:
        text = str(answer.json()["message"])
    except (ValueError, KeyError, TypeError):
        text = re.sub(r"<[^<>]*>", " ", answer.text) or answer.reason
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())[:300]

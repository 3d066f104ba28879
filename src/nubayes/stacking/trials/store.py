"""Finished trials on disk, so that an interrupted run can go on."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nubayes.arrays import Floats
from nubayes.errors import InputError, RunError

FORMAT = 1
_LOCK_SECONDS = 60
# What SQLite reports where a file system refuses locks. ENOLCK counts as busy.
_LOCK_ERRORS = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_IOERR_LOCK,
    sqlite3.SQLITE_IOERR_RDLOCK,
)


@dataclass(frozen=True)
class TrialStore:
    """An SQLite file with one row of little-endian doubles for each trial of each series."""

    path: Path

    def load(self, series: str, count: int) -> dict[int, Floats]:
        """Return the saved trials among the first `count` of a series, by number."""
        with self._open() as database:
            query = "SELECT trial, numbers FROM trials WHERE series = ? AND trial < ?"
            rows = database.execute(query, (series, count))
            return {trial: np.frombuffer(numbers, "<f8") for trial, numbers in rows}

    def save(self, series: str, trials: list[int], rows: Floats) -> None:
        """Add trials, all or none."""
        blobs = (row.tobytes() for row in rows.astype("<f8"))
        with self._open() as database:
            database.executemany(
                "INSERT OR REPLACE INTO trials VALUES (?, ?, ?)",
                ((series, trial, blob) for trial, blob in zip(trials, blobs, strict=True)),
            )

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path, timeout=_LOCK_SECONDS)) as database, database:
                (version,) = database.execute("PRAGMA user_version").fetchone()
                if version > FORMAT:
                    raise InputError(f"{self.path} is from a newer nubayes. Upgrade to use it.")
                if version == 0:
                    database.execute(
                        "CREATE TABLE IF NOT EXISTS trials (series TEXT, trial INTEGER, "
                        "numbers BLOB, PRIMARY KEY (series, trial)) WITHOUT ROWID"
                    )
                    database.execute(f"PRAGMA user_version = {FORMAT}")
                yield database
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode in _LOCK_ERRORS:
                raise RunError(
                    f"{self.path} cannot be locked. Another program holds it, or its file system "
                    "has no locks, like some NFS and Lustre mounts. Close that program, or give "
                    "--store a file on a local disk."
                ) from error
            raise RunError(
                f"{self.path}: {error}. Mend that, then run the same command to go on."
            ) from error
        except sqlite3.DatabaseError as error:
            raise InputError(f"{self.path}: {error}. Delete it to start anew.") from error

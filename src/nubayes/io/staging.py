"""Hidden folders for unfinished work, which later runs clear away if their own run was killed."""

import os
import re
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nubayes.processes import is_running

_PREFIX = ".staging-"
_IDLE_SECONDS = 30 * 86400  # Longer than batch systems let a job run.


@contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    """Yield a new folder in `parent`, named for this machine and process, and remove it after."""
    machine = _PREFIX + re.sub(r"[^\w.-]", "_", socket.gethostname())
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):  # Another run is removing it, or it is another user's.
            if _is_abandoned(folder, machine):
                shutil.rmtree(folder)
    with tempfile.TemporaryDirectory(prefix=f"{machine}@{os.getpid()}-", dir=parent) as name:
        yield Path(name).resolve()


def _is_abandoned(folder: Path, machine: str) -> bool:
    """Go by the folder's process, or by its age if that process is on another machine."""
    if owner := re.fullmatch(rf"{re.escape(machine)}@(\d+)-\w+", folder.name):
        return not is_running(int(owner[1]))
    changed = max(path.lstat().st_mtime for path in [folder, *folder.rglob("*")])
    return time.time() - changed > _IDLE_SECONDS

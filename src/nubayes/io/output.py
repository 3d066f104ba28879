"""Writers whose results are safe to open and are never left half-written."""

import hashlib
import json
import math
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nubayes.errors import InputError
from nubayes.io.staging import staging_folder
from nubayes.processes import uninterrupted

if TYPE_CHECKING:  # Slow to import, and workers never need it.
    import pandas as pd

RESULT, REPORT = "result.json", "report.html"
RESULT_FILES = (RESULT, "sources.csv", "events.csv", REPORT)
_MANIFEST = ".{}.nubayes"  # Beside each marker: whose result it is, and which files belong to it.
_MANIFEST_FORMAT = 1
_REMEDY = "Choose another --out, or pass --overwrite to replace it."
_ROWS_PER_CHUNK = 20_000
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')  # Spreadsheets may also split at semicolons and tabs.

#: What makes one result of an analysis better than another, such as its trials. More is better.
Effort = Mapping[str, float | None]


def write_csv(path: str | Path, frame: "pd.DataFrame", *, digits: int | None = None) -> None:
    """Write a table as UTF-8 CSV, with NaN blank and floats to `digits` significant digits.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    # pandas' to_csv takes over twice as long, which slows `flavor` on a million events by half.
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(map(_field, frame.columns)) + "\n")
        for start in range(0, len(frame), _ROWS_PER_CHUNK):
            chunk = frame.iloc[start : start + _ROWS_PER_CHUNK]
            rows = zip(*(_fields(column, digits) for _, column in chunk.items()), strict=True)
            # A row of one empty field is quoted, since readers skip empty lines.
            file.writelines((",".join(row) or '""') + "\n" for row in rows)


def _fields(column: "pd.Series", digits: int | None) -> list[str]:
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    if column.dtype.kind == "f":
        pattern = "%r" if digits is None else f"%.{digits}g"
        return ["" if is_missing else pattern % cell for cell, is_missing in cells]
    return ["" if is_missing else _field(cell) for cell, is_missing in cells]


def _field(cell: Any) -> str:
    text = f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else str(cell)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def write_json(path: str | Path, content: Mapping[str, Any]) -> None:
    """Write strict JSON, which every language reads.

    Parameters
    ----------
    path
        The file to write or replace.
    content
        Values by name, such as a result's ``summary``. NumPy's numbers and arrays become plain
        ones, paths become text, and NaN and infinities become null.

    Examples
    --------
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "result.json")
    ...     write_json(path, {"p_value": np.float64(0.02), "flux": np.array([1e-18, np.nan])})
    ...     print(json.loads(path.read_text()))
    {'p_value': 0.02, 'flux': [1e-18, None]}
    """
    text = json.dumps(jsonable(content), indent=2, ensure_ascii=False, allow_nan=False)
    Path(path).write_text(text + "\n", encoding="utf-8")


def jsonable(value: Any) -> Any:
    """Return `value` as it reads back from JSON."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a scratch file that becomes `path` if the block succeeds, so no reader sees a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with staging_folder(path.parent) as folder:
        yield folder / path.name
        (folder / path.name).replace(path)


def describe_file(path: str | Path) -> dict[str, Any]:
    """Return the ``name``, ``sha256`` and size in ``bytes`` of a file."""
    path = Path(path)
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return {"name": path.name, "sha256": digest, "bytes": path.stat().st_size}


@contextmanager
def result_folder(
    out: str | Path,
    identity: Mapping[str, Any],
    overwrite: bool = False,
    *,
    names: Iterable[str] = RESULT_FILES,
    marker: str = RESULT,
    inputs: Iterable[Path] = (),
    effort: Effort | None = None,
) -> Iterator[Path]:
    """Yield a staging folder whose files replace the result in `out` if the block succeeds.

    Files of the replaced result that the new one lacks are removed. Everything else in `out` is
    left alone. A result may have files in subfolders, one level deep.

    Parameters
    ----------
    identity
        The inputs and options that tell this analysis from others, as JSON values.
    overwrite
        Replace a result of another identity or more effort, and files that nubayes did not write.
    names
        The files that the block will write, so that a clash is refused before the work starts.
    marker
        The file that moves last, and so marks a finished result. Results with different markers
        can share a folder.
    inputs
        Files that the result may never replace.
    effort
        It is compared before and after the block, which may fill in the values that were None.
    """
    out = Path(out)
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give a folder for the results.")
    names = list(names)
    replaced = {(out / name).resolve() for name in [*names, *_read_manifest(out, marker)["files"]]}
    for path in inputs:
        if path.resolve() in replaced:
            raise InputError(f"The results would replace {path} itself. Choose another --out.")
    for name in names:
        if (out / name).is_dir():
            raise InputError(f"{out / name} is a folder. Move it, or choose another --out.")
    if not overwrite:
        refuse_clash(out, identity, names, marker, effort)
    created = not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    try:
        with staging_folder(out) as staging:
            yield staging
            written = (f.relative_to(staging).as_posix() for f in staging.rglob("*") if f.is_file())
            names = sorted(written, key=lambda name: (name == marker, name))
            if not overwrite:
                refuse_clash(out, identity, names, marker, effort)
            manifest = {"identity": identity, "effort": effort or {}, "files": names}
            write_json(staging / _MANIFEST.format(marker), {"format": _MANIFEST_FORMAT} | manifest)
            _publish(staging, out, names, marker)
    finally:
        if created:
            with suppress(OSError):
                out.rmdir()


def finished_result(out: Path, marker: str = RESULT) -> dict[str, Any] | None:
    """Return the ``identity`` and ``files`` of the complete result in `out`, if there is one."""
    manifest = _read_manifest(out, marker)
    complete = marker in manifest["files"] and all((out / n).exists() for n in manifest["files"])
    return manifest if complete else None


def refuse_clash(
    out: Path,
    identity: Mapping[str, Any],
    names: Iterable[str],
    marker: str = RESULT,
    effort: Effort | None = None,
) -> None:
    """Raise InputError if writing this result into `out` would destroy another or a better one."""
    manifest = _read_manifest(out, marker)
    for name in names:
        if name not in manifest["files"] and (out / name).exists():
            raise InputError(f"{out} already holds {name}, which is not from this job. {_REMEDY}")
    earlier, identity = manifest["identity"], jsonable(identity)
    if earlier is None or not (out / marker).exists():
        return
    changed = sorted(key for key in earlier | identity if earlier.get(key) != identity.get(key))
    if "code" in changed:
        raise InputError(
            f"{out} holds a result from other code of nubayes, such as an earlier version. "
            f"This code may give other numbers, and uses none of that one's trials. {_REMEDY}"
        )
    if changed:
        raise InputError(
            f"{out} holds the finished result of another analysis "
            f"(it differs in: {', '.join(changed)}). {_REMEDY}"
        )
    spent = manifest.get("effort", {})
    if short := [k for k, v in (effort or {}).items() if v is not None and v < (spent.get(k) or 0)]:
        raise InputError(
            f"{out} holds a better result of this analysis "
            f"(this run falls short in: {', '.join(short)}). {_REMEDY}"
        )


def _read_manifest(out: Path, marker: str) -> dict[str, Any]:
    with suppress(FileNotFoundError, NotADirectoryError, ValueError):
        manifest: dict[str, Any] = json.loads((out / _MANIFEST.format(marker)).read_bytes())
        if manifest.get("format") == _MANIFEST_FORMAT:
            return manifest
    return {"identity": None, "files": []}


def _publish(staging: Path, out: Path, names: list[str], marker: str) -> None:
    """Swap the results, or else leave the old one. Its marker goes first, and the new one last."""
    # Everything is on disk before the earlier result is touched; only renames follow.
    for file in filter(Path.is_file, staging.rglob("*")):
        with file.open("r+b") as handle:
            os.fsync(handle.fileno())
    earlier, names = _read_manifest(out, marker)["files"], [_MANIFEST.format(marker), *names]
    # Only what lies in the folder can leave it, whatever the manifest lists.
    present = {f.relative_to(out).as_posix(): f for f in [*out.glob("*"), *out.glob("*/*")]}
    leaving = [name for name in present if name in (*earlier, *names) and present[name].is_file()]
    leaving.sort(key=lambda name: (name != marker, name == names[0]))
    with uninterrupted():
        # Nothing clears this folder away but success, so the old result outlives even a kill.
        aside = Path(tempfile.mkdtemp(prefix="replaced-", dir=out))
        moves = [(out / name, aside / name) for name in leaving]
        moves += [(staging / name, out / name) for name in names]
        with ExitStack() as undo:
            undo.callback(aside.rmdir)
            for origin, target in moves:
                if not target.parent.is_dir():
                    target.parent.mkdir()
                    undo.callback(target.parent.rmdir)
                origin.rename(target)
                undo.callback(target.rename, origin)
            undo.pop_all()
        shutil.rmtree(aside, ignore_errors=True)
    for folder in {(out / name).parent for name in leaving} - {out}:
        with suppress(OSError):  # It stays if it still holds anything.
            folder.rmdir()

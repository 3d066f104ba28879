"""Writers whose results are safe to open and are never left half-written."""

import hashlib
import json
import math
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nubayes.errors import InputError

RESULT, REPORT = "result.json", "report.html"
RESULT_FILES = (RESULT, "sources.csv", "events.csv", REPORT)
_MANIFEST = ".{}.nubayes"  # Beside each marker: whose result it is, and which files belong to it.
_MANIFEST_FORMAT = 1
_ROWS_PER_CHUNK = 20_000
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')  # Spreadsheets may also split at semicolons and tabs.


def write_csv(path: str | Path, frame: pd.DataFrame, *, digits: int | None = None) -> None:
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


def _fields(column: pd.Series, digits: int | None) -> list[str]:
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    if pd.api.types.is_float_dtype(column):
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
    with tempfile.TemporaryDirectory(prefix=".staging-", dir=path.parent) as folder:
        yield Path(folder, path.name)
        Path(folder, path.name).replace(path)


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
) -> Iterator[Path]:
    """Yield a staging folder whose files replace the result in `out` if the block succeeds.

    Files of the replaced result that the new one lacks are removed. Everything else in `out` is
    left alone.

    Parameters
    ----------
    identity
        The inputs and options that tell this analysis from others, as JSON values.
    overwrite
        Replace a finished result of another identity, and files that nubayes did not write.
    names
        The files that the block will write, so that a clash is refused before the work starts.
    marker
        The file that moves last, and so marks a finished result. Results with different markers
        can share a folder.
    inputs
        Files that the result may never replace.
    """
    out = Path(out)
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give a folder for the results.")
    names = list(names)
    replaced = {(out / name).resolve() for name in [*names, *_read_manifest(out, marker)["files"]]}
    for path in inputs:
        if path.resolve() in replaced:
            raise InputError(f"The results would replace {path} itself. Choose another --out.")
    if not overwrite:
        refuse_clash(out, identity, names, marker)
    created = not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".staging-", dir=out) as folder:
            staging = Path(folder).resolve()
            yield staging
            if not overwrite:
                refuse_clash(out, identity, (file.name for file in staging.iterdir()), marker)
            _publish(staging, out, identity, marker)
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
    out: Path, identity: Mapping[str, Any], names: Iterable[str], marker: str = RESULT
) -> None:
    """Raise InputError if writing this result into `out` would destroy something else."""
    manifest = _read_manifest(out, marker)
    remedy = "Choose another --out, or pass --overwrite to replace it."
    for name in names:
        if name not in manifest["files"] and (out / name).exists():
            raise InputError(f"{out} already holds {name}, which is not from this job. {remedy}")
    earlier, identity = manifest["identity"], jsonable(identity)
    if earlier is not None and earlier != identity and (out / marker).exists():
        changed = sorted(key for key in earlier | identity if earlier.get(key) != identity.get(key))
        if "code" in changed:
            raise InputError(
                f"{out} holds a result from other code of nubayes, such as an earlier version. "
                f"The numbers may differ now, and its trials would be run anew. {remedy}"
            )
        raise InputError(
            f"{out} holds the finished result of another analysis "
            f"(it differs in: {', '.join(changed)}). {remedy}"
        )


def _read_manifest(out: Path, marker: str) -> dict[str, Any]:
    with suppress(FileNotFoundError, NotADirectoryError, ValueError):
        manifest: dict[str, Any] = json.loads((out / _MANIFEST.format(marker)).read_bytes())
        if manifest.get("format") == _MANIFEST_FORMAT:
            return manifest
    return {"identity": None, "files": []}


def _publish(staging: Path, out: Path, identity: Mapping[str, Any], marker: str) -> None:
    """Swap the results. The old marker goes first and the new one comes last."""
    names = sorted((file.name for file in staging.iterdir()), key=lambda n: (n == marker, n))
    earlier, manifest = _read_manifest(out, marker)["files"], _MANIFEST.format(marker)
    write_json(
        staging / manifest, {"format": _MANIFEST_FORMAT, "identity": identity, "files": names}
    )
    # Everything is on disk before the earlier result is touched; only renames follow.
    for file in filter(Path.is_file, staging.rglob("*")):
        with file.open("r+b") as handle:
            os.fsync(handle.fileno())
    replaced = Path(tempfile.mkdtemp(dir=staging))
    for file in sorted(out.iterdir(), key=lambda file: file.name != marker):
        if file.name in earlier:
            file.rename(replaced / file.name)
    for name in [manifest, *names]:
        (staging / name).replace(out / name)

"""Runs a notebook many times on Dask workers, which need share no folder with this machine."""

import io
import tempfile
import threading
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from distributed import KilledWorker, as_completed, get_worker

from nubayes.cluster import connect, deliver, delivered, scratch_folder, with_same_code
from nubayes.errors import InputError, RunError
from nubayes.io.output import whole_file
from nubayes.kit.notebooks import Notebook
from nubayes.kit.runner import input_files, run_notebook

_UNPACKING = threading.Lock()


class _Input(NamedTuple):
    """What a worker gets in place of a path: the number of its archive, and its name in there."""

    archive: int
    name: str


def run_remotely(
    notebook: Notebook,
    runs: Mapping[str, Mapping[str, Any]],
    scheduler: str,
    destination: Callable[[str], AbstractContextManager[Path]],
) -> Iterator[tuple[str, Exception | None]]:
    """Yield the name of each run as it ends, with its error or None.

    Parameters
    ----------
    runs
        The overrides of each run, by name. The files that they name go to each worker once.
    destination
        Given a run's name, it opens the folder that receives the run's files.
    """
    paths = {value for run in runs.values() for value in run.values() if isinstance(value, Path)}
    inputs = {path: _Input(number, path.name) for number, path in enumerate(paths)}
    archives = [_pack(input_files(path), path.parent) for path in inputs]
    with connect(scheduler) as client, deliver(client, archives) as delivery:
        names = {}
        for name, overrides in runs.items():
            sent = {k: inputs[v] if isinstance(v, Path) else v for k, v in overrides.items()}
            task = partial(_run_on_worker, notebook, sent, delivery)
            names[client.submit(with_same_code(task, "nubayes"), pure=False)] = name
        for future in as_completed(names, loop=client.loop):
            name = names.pop(future)
            try:
                archive = future.result()
            except (InputError, RunError) as error:
                yield name, error
            except (KilledWorker, ImportError, OSError) as error:
                yield name, RunError(f"the worker failed: {error}")
            else:
                with destination(name) as folder:
                    _unpack(archive, folder)
                yield name, None


def _run_on_worker(notebook: Notebook, sent: dict[str, Any], delivery: str) -> bytes:
    """Run the notebook, and return an archive of what it wrote."""
    overrides = {k: _local(v, delivery) if isinstance(v, _Input) else v for k, v in sent.items()}
    with tempfile.TemporaryDirectory(dir=get_worker().local_directory) as scratch:
        results = Path(scratch).resolve()
        run_notebook(notebook, overrides, results)
        return _pack(input_files(results), results)


def _local(sent: _Input, delivery: str) -> Path:
    """Return this worker's copy of an input. The first run that needs it unpacks it."""
    folder = scratch_folder(delivery, get_worker()) / str(sent.archive)
    with _UNPACKING:
        if not folder.exists():
            with whole_file(folder) as scratch:
                scratch.mkdir()
                _unpack(delivered(delivery)[sent.archive], scratch)
    return folder / sent.name


def _pack(files: list[Path], root: Path) -> bytes:
    """Return a zip archive of `files`, named by their paths below `root`."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(
        buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as archive:
        for file in files:
            archive.write(file, file.relative_to(root))
    return buffer.getvalue()


def _unpack(content: bytes, folder: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        archive.extractall(folder)

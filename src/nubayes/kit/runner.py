"""Runs one notebook through papermill, in a kernel of this very environment."""

import hashlib
import logging
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager

import nubayes
from nubayes import source
from nubayes.cluster import TRIM_VARIABLE
from nubayes.errors import InputError, RunError
from nubayes.io.output import describe_file
from nubayes.kit import MANAGED_VARIABLE
from nubayes.kit.notebooks import Notebook, tidy

# Parameters are checked beforehand, and failures are raised; papermill's log repeats both.
logging.getLogger("papermill").setLevel(logging.CRITICAL)
# After Ctrl-C, asyncio may log the interrupted cell's traceback below the command's one message.
logging.getLogger("asyncio").addFilter(
    lambda record: not (record.exc_info and "KeyboardInterrupt" in str(record.exc_info[1]))
)


def kernel_environment() -> dict[str, str]:
    """Return the environment variables for a notebook's kernel.

    Two are left out: ``MPLBACKEND`` would hide its figures, and Dask's `TRIM_VARIABLE` slow it.
    """
    kept = {k: v for k, v in os.environ.items() if k not in ("MPLBACKEND", TRIM_VARIABLE)}
    return kept | {MANAGED_VARIABLE: "1"}


class _OwnKernel(AsyncKernelManager):
    """Starts this interpreter, whatever kernels the user has registered."""

    def __init__(self, **options: Any) -> None:
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)
        self._sockets = tempfile.TemporaryDirectory(prefix="nubayes-")
        if os.name == "posix":  # Socket files are private, while any user can reach a TCP port.
            self.transport, self.ip = "ipc", str(Path(self._sockets.name, "k"))

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        # Cells print to the notebook. This hides only the kernel's log, such as on Ctrl-C.
        await super().start_kernel(**options, env=kernel_environment(), stderr=subprocess.DEVNULL)

    async def cleanup_resources(self, restart: bool = False) -> None:  # type: ignore[override]
        await super().cleanup_resources(restart)
        self._sockets.cleanup()


def run_notebook(
    notebook: Notebook,
    overrides: Mapping[str, Any],
    folder: Path,
    progress: Callable[[int, int], None] | None = None,
) -> None:
    """Execute a notebook in `folder`, and write it there as ``name.ipynb`` with its outputs.

    Raises
    ------
    InputError
        With the notebook's own message, if it raised one.
    RunError
        On any other failure, with the traceback.
    """
    node = notebook.node()
    total = sum(cell.cell_type == "code" for cell in node.cells)
    if overrides:
        total += 1  # papermill adds a cell that assigns them.
    started = iter(range(total))

    def report(**_: Any) -> None:
        if progress:
            progress(next(started, total), total)

    try:
        node = papermill.execute_notebook(
            node,
            None,
            parameters={k: str(v) if isinstance(v, Path) else v for k, v in overrides.items()},
            kernel_name="python3",
            progress_bar=False,
            start_timeout=300,
            kernel_manager_class=_OwnKernel,
            resources={"metadata": {"path": str(folder)}},
            coalesce_streams=True,
            on_cell_execute=report,
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == InputError.__name__:
            raise InputError(f"{notebook.name}: {error.evalue}") from None
        message = (
            f"{notebook.name} failed in cell {error.exec_count}: {error.ename}: {error.evalue}"
        )
        if error.ename != "OSError":  # A full disk, say, needs no traceback.
            message += "\n" + strip_colors("\n".join(error.traceback))
        raise RunError(message) from None
    except RuntimeError as error:
        raise RunError(f"{notebook.name}: {error}. It may have run out of memory.") from None
    if progress:
        progress(total, total)
    tidy(node)
    nbformat.write(node, folder / f"{notebook.name}.ipynb")


def raise_failures(failures: Sequence[Exception]) -> None:
    """Raise the errors of several runs as one: an InputError if all of them are."""
    if failures:
        kind = InputError if all(isinstance(error, InputError) for error in failures) else RunError
        raise kind("\n".join(map(str, failures)))


def strip_colors(text: str) -> str:
    """Remove a terminal's colour codes."""
    return re.sub(r"\x1b\[[\d;]*m", "", text)


def describe_inputs(overrides: Mapping[str, Any], known: dict[Path, Any]) -> dict[str, Any]:
    """Return the overrides with each path replaced by its hash. `known` caches the hashes."""
    for path in overrides.values():
        if isinstance(path, Path) and path not in known:
            digest = _hash_files(input_files(path), path if path.is_dir() else path.parent)
            known[path] = {"name": path.name, "sha256": digest}
    return {k: known[v] if isinstance(v, Path) else v for k, v in overrides.items()}


def input_files(path: Path) -> list[Path]:
    """Return the files that an input consists of: a folder's, or a file and its CDS ReadMe."""
    files = sorted(path.rglob("*")) if path.is_dir() else [path, path.with_name("ReadMe")]
    return [file for file in files if file.is_file()]


def code_version() -> str:
    """Return the version of nubayes, with a hash that also changes when its source is edited."""
    return f"{nubayes.__version__}+{source.digest('nubayes')}"


def _hash_files(files: list[Path], root: Path) -> str:
    hashes = [(file.relative_to(root).as_posix(), describe_file(file)["sha256"]) for file in files]
    return hashlib.sha256(repr(hashes).encode()).hexdigest()

"""Finds the notebooks and parameter files, and reads what a notebook declares."""

import ast
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jupytext
import nbformat
from nbformat import NotebookNode

import nubayes
from nubayes.errors import InputError


def kit_folder() -> Path:
    """Return the folder that holds ``notebooks`` and ``params``: the package or the checkout."""
    package = Path(nubayes.__file__).parent
    return package if (package / "notebooks").is_dir() else package.parents[1]


@dataclass(frozen=True)
class Notebook:
    """A notebook's name, and its source in Jupytext's percent format."""

    name: str
    source: str

    @classmethod
    def read(cls, path: Path) -> "Notebook":
        """Read a ``.py`` notebook."""
        return cls(path.stem, path.read_text(encoding="utf-8-sig"))

    def node(self) -> NotebookNode:
        """Return the unexecuted notebook, with the same cell ids every time."""
        node: NotebookNode = jupytext.reads(self.source, fmt="py:percent")
        tidy(node)
        return node

    def defaults(self) -> dict[str, Any]:
        """Return the names and values that the cell tagged ``parameters`` assigns."""
        cells = [
            cell for cell in self.node().cells if "parameters" in cell.metadata.get("tags", ())
        ]
        defaults = {}
        try:
            for statement in ast.parse(cells[0].source if cells else "").body:
                match statement:
                    case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                        ast.Name(name), _, ast.expr() as value
                    ):
                        defaults[name] = ast.literal_eval(value)
                    case _:
                        raise ValueError(statement)
        except (SyntaxError, ValueError):
            raise InputError(
                f"{self.name}.py: the parameters cell may only assign plain values, as in "
                "'trials = 100'. Derive other values in a later cell."
            ) from None
        return defaults


def tidy(node: NotebookNode) -> None:
    """Remove what differs from run to run: timings, versions, cell ids and spent progress bars."""
    node.metadata = {
        "jupytext": {"formats": "ipynb,py:percent", "notebook_metadata_filter": "-all"},
        "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
        "language_info": {"name": "python"},
    }
    for index, cell in enumerate(node.cells):
        cell.id = f"cell-{index}"
        cell.metadata = {"tags": cell.metadata["tags"]} if cell.metadata.get("tags") else {}
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("data") != {}]


def find_notebooks(folder: Path) -> dict[str, Notebook]:
    """Return the notebooks in a folder by name: every ``.py`` file with percent cells."""
    notebooks = map(Notebook.read, sorted(folder.glob("*.py")))
    return {notebook.name: notebook for notebook in notebooks if "# %%" in notebook.source}


def copy_kit(target: Path) -> None:
    """Copy the notebooks, each with an unexecuted ``.ipynb``, and parameter files to `target`."""
    kit = kit_folder()
    notebooks = find_notebooks(kit / "notebooks")
    names = [f"notebooks/{name}.py" for name in notebooks] + ["notebooks/jupytext.toml"]
    names += [f"params/{file.name}" for file in (kit / "params").iterdir() if file.is_file()]
    for name in names + [f"notebooks/{name}.ipynb" for name in notebooks]:
        if (target / name).exists():
            raise InputError(f"{target / name} already exists. Copy into another folder.")
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(kit / name, target / name)
    for name, notebook in notebooks.items():
        nbformat.write(notebook.node(), target / "notebooks" / f"{name}.ipynb")

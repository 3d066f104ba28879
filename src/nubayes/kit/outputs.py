"""What a notebook shows and saves: its figures, its tables, and its verdicts on a paper."""

import itertools
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from IPython.core.getipython import get_ipython
from IPython.display import display
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from nubayes.io.output import jsonable, write_csv, write_json
from nubayes.kit import MANAGED_VARIABLE, figures, html, progress

_RECORD, _RECORD_FORMAT = "run.json", 1
_LONGEST_STUDY = 60

# Every notebook imports this module before it computes. Nobody watches those that nubayes runs.
if get_ipython() and MANAGED_VARIABLE not in os.environ:
    progress.show_compiling()


@dataclass(frozen=True)
class Claim:
    """A figure, a table or a statement of a paper, beside our result.

    Attributes
    ----------
    item, statement
        Where it stands, such as "Figure 2", and what it says.
    theirs, ours
        The two values, as text.
    reproduces
        Computed from them. "redrawn" is for a figure that has no number to compare with.
    evidence
        The name of the figure or table that shows ours, if there is one.
    """

    item: str
    statement: str
    theirs: str
    ours: str
    reproduces: bool | Literal["partly", "redrawn"]
    evidence: str = ""


class Outputs:
    """A notebook's folder of results. Its methods show a result, and save it there.

    A run with another `identity` gets a folder of its own, such as ``4lac-2``. A run with the same
    one first removes the files of the earlier run. Under ``nubayes reproduce``, all files go to
    that command's folder instead.

    Parameters
    ----------
    folder
        Such as ``results/my_notebook``.
    study
        The name of a subfolder, such as the name of the catalogue's file.
    identity
        The inputs and options that tell this run from others, as JSON values.
    simulated
        Whether results come from simulated events. Every figure and file then says so.

    Examples
    --------
    >>> import contextlib, tempfile
    >>> with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    ...     for index in (2, 3, 2):
    ...         out = Outputs("results", "4LAC.fits", {"gamma": index})
    Results go to results/4LAC
    Results go to results/4LAC-2
    Results go to results/4LAC
    """

    def __init__(
        self,
        folder: str | Path,
        study: str = "",
        identity: Mapping[str, Any] | None = None,
        *,
        simulated: bool = False,
    ) -> None:
        figures.use_style()
        self.simulated, self._name, self._files = simulated, Path(folder).name, set[str]()
        self._identity, self._is_managed = jsonable(identity or {}), MANAGED_VARIABLE in os.environ
        self.folder = Path()
        if not self._is_managed:
            subfolder = re.sub(r"[^\w+-]+", "_", Path(study).stem)[:_LONGEST_STUDY]
            self.folder = _empty_folder(Path(folder, subfolder), self._identity)
            self._record()
            print(f"Results go to {self.folder.as_posix()}")

    def figure(
        self,
        name: str,
        figure: Figure,
        numbers: pd.DataFrame,
        caption: str,
        *,
        simulated: bool | None = None,
    ) -> None:
        """Show a figure with its caption. Save it as PNG and PDF, and its `numbers` as CSV.

        `simulated` overrides the notebook's setting.
        """
        figure, numbers = figures.stamped(figure, numbers, self._is_simulated(simulated))
        files = self._record(f"{name}.pdf", f"{name}.png", f"{name}.csv")
        figures.save_figure(figure, name, numbers, folder=self.folder)
        display(figure, metadata={"nubayes": {"name": name, "caption": caption, "files": files}})
        display(html.Text(caption), metadata={"nubayes": {"repeats_caption": True}})
        plt.close(figure)

    def table(
        self,
        name: str,
        frame: pd.DataFrame,
        caption: str,
        headings: Mapping[str, str] | None = None,
        *,
        decimals: int | Mapping[str, int] | None = None,
        rows: int | None = None,
        latex_headings: Mapping[str, str] | None = None,
        latex_digits: int = 3,
        simulated: bool | None = None,
    ) -> None:
        """Show a table as `show_table` does, and save all of it as CSV and LaTeX.

        `rows` limits the rows that are shown, and `simulated` overrides the notebook's setting.
        `latex_headings` and `latex_digits` are the ``headers`` and ``digits`` of `save_table`.
        """
        frame = self._marked(frame, simulated)
        # Plain LaTeX sets Latin-1, but no Greek. Such a column keeps its name.
        latin = {key: text for key, text in (headings or {}).items() if max(text, default="") < "Ā"}
        headers = latex_headings or {key: figures.latex_cell(text) for key, text in latin.items()}
        files = self._record(f"{name}.csv", f"{name}.tex")
        figures.save_table(frame, name, headers=headers, digits=latex_digits, folder=self.folder)
        table = html.Table.of(frame[:rows], caption, headings, decimals)
        display(table, metadata={"nubayes": {"name": name, "files": files}})

    def save(self, name: str, frame: pd.DataFrame) -> None:
        """Save a table as CSV and LaTeX, without showing it."""
        self._record(f"{name}.csv", f"{name}.tex")
        figures.save_table(self._marked(frame), name, folder=self.folder)

    def json(self, name: str, content: Mapping[str, Any]) -> None:
        """Save values, such as a result's ``summary``, as ``name.json``."""
        write_json(self.folder / self._record(f"{name}.json")[0], content)

    def claims(self, *claims: Claim) -> None:
        """Show and save the notebook's verdicts. ``index.html`` gathers those of all notebooks."""
        rows = []
        for claim in claims:
            if claim.evidence and f"{claim.evidence}.csv" not in self._files:
                raise ValueError(f"No figure or table is called {claim.evidence}.")
            verdict = claim.reproduces
            word = verdict if isinstance(verdict, str) else "yes" if verdict else "no"
            rows.append(asdict(claim) | {"reproduces": word})
        name, frame = f"{self._name}_claims", self._marked(pd.DataFrame(rows))
        files = self._record(f"{name}.csv")
        write_csv(self.folder / files[0], frame)
        table = html.Table.of(frame, "The paper's results beside ours.", html.CLAIM_HEADINGS)
        display(table, metadata={"nubayes": {"name": name, "files": files, "claims": rows}})

    def _is_simulated(self, simulated: bool | None) -> bool:
        return self.simulated if simulated is None else simulated

    def _marked(self, frame: pd.DataFrame, simulated: bool | None = None) -> pd.DataFrame:
        return frame.assign(simulated=True) if self._is_simulated(simulated) else frame

    def _record(self, *files: str) -> tuple[str, ...]:
        """Note that these files belong to this run, and return them."""
        self._files.update(files)
        if not self._is_managed:
            record = {"identity": self._identity, "files": sorted(self._files)}
            write_json(self.folder / _RECORD, {"format": _RECORD_FORMAT} | record)
        return files


def show_table(
    frame: pd.DataFrame,
    caption: str,
    headings: Mapping[str, str] | None = None,
    *,
    decimals: int | Mapping[str, int] | None = None,
) -> None:
    """Show a table without its index, and save nothing.

    Parameters
    ----------
    frame, caption
        The table, and a sentence that says what it holds.
    headings
        The columns to show, each with its heading and unit. By default all, under their names.
    decimals
        For all floats, or by column. The others get three significant digits.

    Examples
    --------
    >>> show_table(pd.DataFrame({"e": [104.26]}), "One event.", {"e": "Energy [TeV]"}, decimals=1)
    One event.
    Energy [TeV]
           104.3
    """
    display(html.Table.of(frame, caption, headings, decimals))


def _empty_folder(wanted: Path, identity: Any) -> Path:
    """Return `wanted` or a numbered twin: a new folder, or this identity's without its files."""
    twins = (wanted.with_name(f"{wanted.name}-{number}") for number in itertools.count(2))
    for folder in itertools.chain([wanted], twins):
        if not any(folder.glob("*")):
            break
        with suppress(FileNotFoundError, ValueError):  # Without a record, it is not ours.
            record = json.loads((folder / _RECORD).read_bytes())
            if record.get("identity") == identity:
                for file in [file for file in folder.iterdir() if file.name in record["files"]]:
                    file.unlink()
                break
    folder.mkdir(parents=True, exist_ok=True)
    return folder

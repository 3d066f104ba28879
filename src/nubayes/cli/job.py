"""What ``stack``, ``sensitivity`` and ``scan`` share: their inputs, and the folder they write."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nubayes import stacking
from nubayes.checks import option
from nubayes.stacking.model.sources.options import CatalogOptions
from nubayes.stacking.search.options import Options, Seeded
from nubayes.stacking.trials.resources import Resources

if TYPE_CHECKING:
    from nubayes.stacking.search.analysis import Analysis

TRIALS_FILE = "trials.sqlite"
#: The options that only refine a result. All others make it that of another analysis.
_REFINING = ("trials", "draws", "limits", "differential", "precision")


@dataclass(frozen=True, kw_only=True)
class Job:
    """A catalogue, data, a model, and where to run and write."""

    catalog: Annotated[
        Path, typer.Argument(metavar="CATALOG", help="Sources: ra, dec, and perhaps name, weight.")
    ]
    out: Annotated[Path, option("The folder for the results and the saved trials.", "DIR")]
    data: Annotated[
        Path | None, option("A public IceCube release. By default, a simulated sample.", "DIR")
    ] = None
    seasons: Annotated[tuple[str, ...], option("Use only these seasons.", "A,B")] = ()
    columns: CatalogOptions
    model: Options
    spectrum: Annotated[
        Path | None, option("A table of energy and flux, in place of the power law.", "FILE")
    ] = None
    resources: Resources
    report: Annotated[bool, option("Write report.html.")] = True
    overwrite: Annotated[bool, option("Replace another or a better result in --out.")] = False

    def analysis(self) -> "Analysis":
        """Read the inputs."""
        model, notes = self.model, list[str]()
        if self.spectrum:
            model = replace(model, spectrum=stacking.read_spectrum(self.spectrum, notes))
        catalog = stacking.read_catalog(self.catalog, **asdict(self.columns))
        catalog = replace(catalog, notes=(*catalog.notes, *notes))
        release = stacking.open_release(self.data, ",".join(self.seasons))
        return stacking.Analysis(catalog, release, model)

    @contextmanager
    def running(
        self, command: str, options: Seeded, tables: list[str]
    ) -> Iterator[tuple["Analysis", Path, Resources]]:
        """Yield the analysis, a folder for its result, and the resources. Progress is shown."""
        from nubayes.compiled import watching_compiler
        from nubayes.kit.progress import progress_bar

        store = self.resources.store or self.out / TRIALS_FILE
        with progress_bar("Trials") as progress, watching_compiler(progress):
            analysis = self.analysis()
            with self._folder(command, analysis, options, tables) as folder:
                yield analysis, folder, replace(self.resources, store=store, progress=progress)

    @contextmanager
    def _folder(
        self, command: str, analysis: "Analysis", options: Seeded, tables: list[str]
    ) -> Iterator[Path]:
        """Yield a folder that moves to ``out`` at the end.

        Unasked, it replaces only a result of the same analysis that is nowhere more refined.
        """
        from nubayes.io.output import REPORT, RESULT, result_folder
        from nubayes.stacking.search.identity import identity

        search = {"command": command, "completeness": self.columns.completeness, **asdict(options)}
        search |= identity(analysis.catalog, analysis.release, analysis.options)
        effort = {name: search.pop(name) for name in _REFINING if name in search}
        effort["report"] = self.report
        if "precision" in effort:
            effort["precision"] = 1 / effort["precision"]
        names = [RESULT, *tables, REPORT] if self.report else [RESULT, *tables]
        inputs = [path for path in (self.catalog, self.spectrum) if path]
        with result_folder(
            self.out, search, self.overwrite, names=names, inputs=inputs, effort=effort
        ) as folder:
            yield folder
            if effort["trials"] is None:  # The search chose. A scan counts them for each source.
                summary = json.loads((folder / RESULT).read_bytes())
                effort["trials"] = summary["trials"] // summary.get("searched", 1)

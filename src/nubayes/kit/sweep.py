"""Sweeps: one notebook at many parameter points, each in its own folder, then gathered."""

import hashlib
import itertools
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from nubayes.errors import InputError, RunError
from nubayes.io.output import finished_result, jsonable, refuse_clash, result_folder, write_json
from nubayes.kit import figures, html
from nubayes.kit.book import INDEX
from nubayes.kit.notebooks import Notebook
from nubayes.kit.parameters import Parameters, Sweep, unknown
from nubayes.kit.progress import progress_bar
from nubayes.kit.runner import code_version, describe_inputs, raise_failures, run_notebook

FORMAT = 1

_RECORD = "point.json"
_GATHERED = (INDEX, "sweep.csv", "sweep.tex", "sweep.png", "sweep.pdf")
_MAX_PANELS, _MAX_LEGEND_ENTRIES = 4, 12
_MARKERS = "os^vDPX*"
_PANEL_HEIGHT, _AXIS_LABEL_HEIGHT = 1.9, 0.6  # Inches.
_MAX_FOLDER_NAME = 100


@dataclass(frozen=True)
class Point:
    """One combination: its `values` in the grid, all its overrides, and its own folder."""

    values: dict[str, Any]
    overrides: dict[str, Any]
    identity: dict[str, Any]
    folder: Path

    def is_finished(self) -> bool:
        """Whether the folder holds this point's result, from these inputs and this code."""
        result = finished_result(self.folder, _RECORD)
        return result is not None and result["identity"] == self.identity

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Yield the folder whose files replace the point's result, with a record of the run."""
        with result_folder(self.folder, self.identity, overwrite=True, marker=_RECORD) as staging:
            yield staging
            write_json(staging / _RECORD, {"format": FORMAT, **self.identity})


def run_sweep(
    parameters: Parameters, out: Path, *, overwrite: bool = False, scheduler: str | None = None
) -> Path:
    """Run the points that are not finished, gather all of them, and return the page to open.

    A point that fails does not stop the others. Its error is raised once they are gathered.
    """
    sweep = parameters.sweep
    assert sweep is not None
    notebook = parameters.notebooks[sweep.notebook]
    points = _plan(parameters, sweep, out)
    identity = {"sweep of": sweep.notebook}
    pending = {name: point for name, point in points.items() if not point.is_finished()}
    if not overwrite:
        refuse_clash(out, identity, _GATHERED, INDEX)
        for point in pending.values():
            refuse_clash(point.folder, point.identity, (), _RECORD)
    if scheduler and pending:
        from nubayes.kit.remote import run_remotely  # Dask is slow to import.

        runs = {name: point.overrides for name, point in pending.items()}
        outcomes = run_remotely(notebook, runs, scheduler, lambda name: points[name].staging())
    else:
        outcomes = _run_locally(notebook, pending)
    errors: dict[str, Exception] = {}
    skipped = len(points) - len(pending)
    with progress_bar(f"Points ({skipped} finished earlier)") as progress:
        progress(skipped, len(points))
        for done, (name, error) in enumerate(outcomes, skipped + 1):
            if error is not None:
                errors[name] = type(error)(f"{name}: {error}")
            progress(done, len(points))
    if len(errors) < len(points):
        with result_folder(out, identity, overwrite, names=_GATHERED, marker=INDEX) as staging:
            _write_summary(staging, sweep, points, errors)
    raise_failures(list(errors.values()))
    return out / INDEX


def _plan(parameters: Parameters, sweep: Sweep, out: Path) -> dict[str, Point]:
    """Return every point of the sweep, by the name of its folder."""
    source = parameters.notebooks[sweep.notebook].source
    common = {
        "notebook": sweep.notebook,
        "notebook_sha256": hashlib.sha256(source.encode()).hexdigest(),
        "version": code_version(),
    }
    hashes: dict[Path, Any] = {}
    points = {}
    for values in sweep.points():
        overrides = parameters.overrides(sweep.notebook, values)
        identity = jsonable(common | {"parameters": describe_inputs(overrides, hashes)})
        name = _folder_name(values)
        points[name] = Point(values, overrides, identity, out / name)
    return points


def _folder_name(values: dict[str, Any]) -> str:
    """Return a name such as ``gamma=2.5,seed=1``, with a hash where it had to be simplified."""
    name = ",".join(f"{key}={value}" for key, value in values.items())
    safe = re.sub(r"[^a-z0-9_=,.+-]+", "_", name.lower())[:_MAX_FOLDER_NAME]
    return name if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _run_locally(
    notebook: Notebook, points: dict[str, Point]
) -> Iterator[tuple[str, Exception | None]]:
    for name, point in points.items():
        try:
            with point.staging() as staging:
                run_notebook(notebook, point.overrides, staging)
        except (InputError, RunError) as error:
            yield name, error
        else:
            yield name, None


def _write_summary(
    folder: Path, sweep: Sweep, points: dict[str, Point], errors: dict[str, Exception]
) -> None:
    """Write the table of all points, its plot, and the page that shows both."""
    failures = {name: str(error).split("\n")[0] for name, error in errors.items()}
    parts = []
    for name, point in points.items():
        if name in failures:
            part = pd.DataFrame({"status": [failures[name]]})
        else:
            part = _read_part(point.folder, sweep.table).assign(status="finished")
        values = {
            key: json.dumps(value, default=str) if isinstance(value, list | dict) else value
            for key, value in point.values.items()
        }
        part = part.rename(columns={key: f"{key}_result" for key in values})
        parts.append(part.assign(**values, folder=name))
    table = pd.concat(parts)  # Each row keeps the number that it has in its point's own table.
    results = [name for name in table if name not in (*sweep.grid, "status", "folder")]
    table = table[[*sweep.grid, *results, "status", "folder"]]
    with mpl.rc_context():
        figures.use_style()
        figure = _plot(table[table.status == "finished"], sweep, results)
        figures.stamped(figure, table, figures.holds_simulated(table))
        figures.save_figure(figure, "sweep", table, folder=folder)
        figures.save_table(table, "sweep", folder=folder)
        notices = map(html.Notice, failures.values())
        plot = html.Figure("sweep", figure, table, f"The table {sweep.table} across the sweep.")
        listing = html.Listing(table, "The rows of every point.", digits=4)
        title = f"Sweep of {sweep.notebook}"
        html.write_report(folder / INDEX, title, [*notices, plot, listing], figures=".")


def _read_part(folder: Path, table: str) -> pd.DataFrame:
    tables = {file.stem: file for file in sorted(folder.glob("*.csv"))}
    if (name := table.removesuffix(".csv")) not in tables:
        raise unknown(
            "The points are finished and kept, but the notebook writes no table", name, tables
        )
    return pd.read_csv(tables[name])


def _plot(table: pd.DataFrame, sweep: Sweep, results: list[str]) -> Figure:
    """Draw results against the first parameter, a line for each other parameter and table row."""
    numeric = list(table[results].select_dtypes("number"))
    columns = [sweep.plot] if isinstance(sweep.plot, str) else sweep.plot or numeric[:_MAX_PANELS]
    for column in columns:
        if column not in numeric:
            raise unknown(
                f"The points are kept, but {sweep.table} has no numbers in", column, numeric
            )
    across, *others = sweep.grid
    if not pd.api.types.is_numeric_dtype(table[across]):
        table = table.assign(**{across: table[across].map(figures.plain)})
    rows = max(len(columns), 1)
    figure = Figure(figsize=(figures.PAGE_WIDTH, _AXIS_LABEL_HEIGHT + _PANEL_HEIGHT * rows))
    axes = figure.subplots(rows, sharex=True, squeeze=False)[:, 0]
    lines = table.groupby([*others, table.index], sort=False, dropna=False)
    text_columns = [name for name in results if name not in (*numeric, "simulated")]
    for marker, (_, line) in zip(itertools.cycle(_MARKERS), lines):
        first = line.iloc[0]
        words = [f"{name} = {first[name]}" for name in others]
        if table.index.max() > 0:  # A point has several rows: name each by its text, or its number.
            words += [str(first[name]) for name in text_columns[:2]] or [f"row {first.name + 1}"]
        label = figures.plain(", ".join(words))
        if pd.api.types.is_numeric_dtype(line[across]):
            line = line.sort_values(across)
        for axis, column in zip(axes, columns, strict=False):
            axis.plot(line[across], line[column], marker=marker, label=label)
            axis.set_ylabel(figures.plain(column))
    axes[-1].set_xlabel(figures.plain(across))
    if 1 < len(lines) <= _MAX_LEGEND_ENTRIES:
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    return figure

"""Runs the notebooks of a parameter file into one folder of figures, tables and pages."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nubayes.errors import InputError, RunError
from nubayes.io.output import refuse_clash, result_folder
from nubayes.kit.book import INDEX, write_book
from nubayes.kit.parameters import read_parameters, unknown
from nubayes.kit.progress import progress_bar
from nubayes.kit.runner import describe_inputs, raise_failures, run_notebook


def reproduce(
    notebooks: Sequence[str] = (),
    params: str | Path = "paper",
    out: str | Path | None = None,
    *,
    overwrite: bool = False,
    scheduler: str | None = None,
) -> Path:
    """Run notebooks, or the sweep that the parameter file holds, and return the page to open.

    A notebook that fails leaves its earlier results in place and does not stop the others. Its
    error is raised at the end.

    Parameters
    ----------
    notebooks
        Names of notebooks, or paths of ``.py`` notebooks. The default is all of the kit's.
    params
        A parameter file, or the name of one that comes with nubayes.
    out
        The folder to write. The default is ``results/`` and the parameter file's name.
    overwrite
        Replace results that were made with other parameters or inputs.
    scheduler
        The address of a Dask scheduler, whose workers run the points of a sweep.
    """
    own = [Path(name) for name in notebooks if name.endswith(".py") and Path(name).is_file()]
    parameters = read_parameters(params, own)
    out = Path("results", parameters.path.stem) if out is None else Path(out)
    for name in notebooks:
        if Path(name) not in own and name.removesuffix(".py") not in parameters.notebooks:
            raise unknown("The kit has no notebook", name, parameters.notebooks)
    names = [Path(name).name.removesuffix(".py") for name in notebooks]
    if parameters.sweep and set(names) <= {parameters.sweep.notebook}:
        from nubayes.kit.sweep import run_sweep

        return run_sweep(parameters, out, overwrite=overwrite, scheduler=scheduler)
    if scheduler:
        raise InputError(f"--scheduler runs sweeps, but {parameters.path.name} has none for this.")

    order = list(dict.fromkeys([*parameters.sections, *parameters.notebooks]))
    jobs = {name: parameters.overrides(name) for name in names or order}
    hashes: dict[Path, Any] = {}
    identities = {name: describe_inputs(overrides, hashes) for name, overrides in jobs.items()}
    if not overwrite:
        for name, identity in identities.items():
            refuse_clash(out, identity, [f"{name}.ipynb"], f"{name}.ipynb")
        refuse_clash(out, {}, [INDEX], INDEX)
    failures = []
    for number, (name, overrides) in enumerate(jobs.items(), 1):
        try:
            with (
                result_folder(
                    out, identities[name], overwrite, names=(), marker=f"{name}.ipynb"
                ) as staging,
                progress_bar(f"[{number}/{len(jobs)}] {name}") as progress,
            ):
                run_notebook(parameters.notebooks[name], overrides, staging, progress)
        except (InputError, RunError) as error:
            failures.append(error)
            continue
        with result_folder(out, {}, overwrite, names=(), marker=INDEX) as staging:
            write_book(staging / INDEX, out, order)
    raise_failures(failures)
    return out / INDEX

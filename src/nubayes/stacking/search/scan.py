"""A search of each source of a list on its own, with local and trial-corrected p-values."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nubayes.checks import takes
from nubayes.errors import InputError
from nubayes.stacking.engine.odds import UNCONVERGED
from nubayes.stacking.search import steps
from nubayes.stacking.search.analysis import Analysis
from nubayes.stacking.search.listings import source_columns
from nubayes.stacking.search.options import CalibrationOptions
from nubayes.stacking.search.provenance import Provenance
from nubayes.stacking.search.results import ScanResult
from nubayes.stacking.trials.calibration import calibrate
from nubayes.stacking.trials.p_values import PValue
from nubayes.stacking.trials.resources import Resources
from nubayes.stacking.trials.runner import Runner
from nubayes.stacking.trials.series import Columns, Outcome, Series, Task
from nubayes.stacking.trials.skies import Trials

MAX_SOURCES = 10_000


@dataclass(eq=False)
class _Singles:
    """Builds the analysis of one source at a time, wherever its trials run."""

    whole: Analysis
    latest: dict[int, Analysis] = field(default_factory=dict)

    def __getitem__(self, row: int) -> Analysis:
        latest = self.latest
        if row not in latest:
            single = self.whole.catalog.select([row])
            detector = self.whole.detector.around(single.dec[0])
            latest = self.latest = {row: Analysis(single, detector, self.whole.options)}
        return latest[row]


def _on_source(
    row: int, task: Task, singles: _Singles, rngs: Sequence[np.random.Generator]
) -> Iterable[Outcome]:
    return task(singles[row], rngs)


def _run_source(runner: Runner, row: int, series: Series, count: int) -> Columns:
    name, task = f"source {row} {series.name}", partial(_on_source, row, series.task)
    return runner.run(replace(series, name=name, task=task), count)


def corrected(local: PValue, searches: int) -> PValue:
    """Return the chance ``1 - (1 - p)^searches`` of such a p-value anywhere in a list.

    It is exact for separate sources, and conservative for those that share events.
    """
    if local.value >= 1:
        return local
    value = -math.expm1(searches * math.log1p(-local.value))
    slope = searches * (1 - value) / (1 - local.value)
    return PValue(value, None if local.error is None else slope * local.error, local.method)


@takes(CalibrationOptions)
def scan(analysis: Analysis, *, resources: Resources | None = None, **options: Any) -> ScanResult:
    """Test each source of the catalogue alone, with the statistics of `stack`.

    Each local p-value p is corrected to ``1 - (1 - p)^n`` for the n sources. ``trials`` counts for
    each source.

    Parameters
    ----------
    analysis
        The list of sources, the data and the model.
    resources
        Where trials run and are saved. By default on all cores, and nowhere.

    Examples
    --------
    >>> from nubayes.stacking import Options, simulated_catalog, simulated_release, with_signal
    >>> catalog = simulated_catalog(3)
    >>> release, _ = with_signal(simulated_release(1000), catalog.select([1]), n_signal=20)
    >>> str(scan(Analysis(catalog, release, Options(gamma=2.5)), trials=100).best["name"])
    'Sim 2'
    """
    chosen, resources = CalibrationOptions(**options), resources or Resources()
    steps.check_tails(analysis, chosen.tails)
    if len(analysis.catalog) > MAX_SOURCES:
        raise InputError(
            f"A scan takes at most {MAX_SOURCES:,} sources. Stack them, or cut the list."
        )
    searched = sorted(analysis.order.tolist())
    singles, rows, converged = _Singles(analysis), {}, True
    with steps.runner_for(analysis, chosen.seed, resources, singles) as runner:
        for row in searched:
            single = singles[row]
            sky = single.field.observed()
            observed = single.statistics(sky)
            converged &= bool(observed["converged"])
            fit = steps.classical_fit(single, sky, observed)
            rows[row] = {"log_odds": observed["log_odds"], **asdict(fit)}
            if chosen.trials != 0:
                trials = Trials(single, partial(_run_source, runner, row))
                calibration = calibrate(trials, observed, chosen.trials, chosen.tails)
                for test, local in calibration.p_values.items():
                    rows[row] |= _p_columns(test, local, corrected(local, len(searched)))
            resources.report("Sources", len(rows), len(searched))
    found = pd.DataFrame.from_dict(rows, orient="index")
    table = pd.DataFrame(source_columns(analysis)).join(found)
    table["simulated"] = analysis.release.simulated
    table["rank"] = ranks(found)
    provenance = Provenance.of(analysis, notes=[] if converged else [UNCONVERGED], **asdict(chosen))
    best = table.loc[table["rank"].idxmin()]
    return ScanResult(table, best, len(searched), runner.trials_done, provenance)


def ranks(found: pd.DataFrame) -> pd.Series:
    """Return each source's rank, from 1: by its local p-value, and then by its odds.

    A bound says only that the trials ran out. Such a source is taken to be at least as significant
    as every source with lower odds.
    """
    found = found.sort_values("log_odds", ascending=False, kind="stable")
    if "p_local" in found:
        best_below = found["p_local"][::-1].cummin()
        p_value = found["p_local"].mask(found["p_is_bound"], best_below)
        found = found.loc[p_value.sort_values(kind="stable").index]
    return pd.Series(range(1, len(found) + 1), found.index, dtype="Int64")


def _p_columns(test: str, local: PValue, overall: PValue) -> dict[str, Any]:
    columns = {
        "p_local": local.value,
        "p_local_error": local.error,
        "p_is_bound": local.is_bound,
        "p_global": overall.value,
        "p_global_error": overall.error,
        "sigma_global": overall.sigma,
    }
    return {name if test == "odds" else f"{test}_{name}": value for name, value in columns.items()}

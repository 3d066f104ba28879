"""How far smearing tables with three bands of declination bias a source's index and flux.

Signal is drawn from the fine tables of one release, and fitted with those, with the three-band
tables of a second release as they are listed, and with the same after slicing. make_decade.py
builds both releases, the second with --three-bands.
"""

from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from stacking_inputs import parser

from nubayes.stacking import Analysis, Catalog, Options, Resources, read_release, with_signal
from nubayes.stacking.model.detector import Detector
from nubayes.stacking.model.injection import Injector
from nubayes.stacking.model.sources.spectrum import PIVOT_GEV, Spectrum
from nubayes.stacking.search.steps import classical_fit
from nubayes.stacking.trials.runner import Runner
from nubayes.stacking.trials.series import Series, one_by_one

DECLINATIONS = np.array([-75.0, -60, -45, -30, -20, -15, -12, -8, -4, 5, 20, 45, 60, 80])
#: Expected signal events. The northern sky has far more background at a soft source's energies.
EVENTS = np.where(DECLINATIONS < -5, 150, 500)
TABLES = ("fine", "listed", "sliced")
QUANTITIES = ("index - truth", "flux / truth at 1 TeV", "flux / truth at 100 TeV")
KEYS = pd.MultiIndex.from_product([TABLES, DECLINATIONS, QUANTITIES])
COLUMNS = tuple(map(str, KEYS))


def simulate(context, rng):
    """Let all sources shine in one sky, far apart, and fit each alone with each kind of table."""
    release, responses, gamma = context
    count = len(DECLINATIONS)
    ra = np.arange(count) * 137.5 % 360
    sources = Catalog(DECLINATIONS.astype(str), ra, DECLINATIONS, np.ones(count))
    acceptance = Injector(release, sources, Spectrum(), gamma).acceptance
    sources = replace(sources, weight=EVENTS / acceptance)
    seed = int(rng.integers(2**32))
    data, fluxes = with_signal(release, sources, int(EVENTS.sum()), gamma=gamma, seed=seed)
    values = []
    for tables in TABLES:
        detector = Detector(replace(data, responses=responses[tables]))
        for number, flux in enumerate(fluxes):
            analysis = Analysis(sources.select([number]), detector, Options(scatter=0))
            sky = analysis.field.observed()
            fit = classical_fit(analysis, sky, analysis.statistics(sky))
            bias, ratio = fit.gamma - gamma, fit.flux / flux
            values += [bias, np.log(ratio), np.log(ratio * (1e5 / PIVOT_GEV) ** -bias)]
    return dict(zip(COLUMNS, values, strict=True))


def summary(quantity, values):
    """Return the mean and its error; for fluxes, which come as logarithms, the geometric mean."""
    mean, error = np.mean(values), np.std(values, ddof=1) / np.sqrt(len(values))
    if quantity == QUANTITIES[0]:
        return f"{mean:+.2f} +- {error:.2f}"
    return f"{np.exp(mean):.2f} +- {np.exp(mean) * error:.2f}"


if __name__ == "__main__":
    command = parser(__doc__)
    command.add_argument("coarse", type=Path, help="The same release with three bands.")
    command.add_argument("--gamma", type=float, nargs="+", default=[2.0, 3.0])
    command.add_argument("--seasons", nargs="+", default=[])
    command.add_argument("--simulations", type=int, default=40)
    arguments = command.parse_args()
    release = read_release(arguments.release, arguments.seasons)
    with patch("nubayes.data.icecube.with_thresholds", lambda response: response):
        listed = read_release(arguments.coarse, arguments.seasons)
    sliced = read_release(arguments.coarse, arguments.seasons)
    responses = {"fine": release.responses, "listed": listed.responses, "sliced": sliced.responses}
    for gamma in arguments.gamma:
        with Runner((release, responses, gamma), 0, Resources(arguments.workers)) as runner:
            series = Series("coarse tables", one_by_one(simulate), COLUMNS)
            rows = runner.run(series, arguments.simulations)
        cells = pd.Series([summary(key[2], rows[str(key)]) for key in KEYS], KEYS)
        for quantity in QUANTITIES:
            print(f"\nIndex {gamma}: {quantity}\n{cells[:, :, quantity].unstack(0)}", flush=True)

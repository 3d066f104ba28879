"""Sensitivities on the real events.

one      One source at 14 degrees, index 2.5 fitted freely, with both point spreads.
many     All three figures for 1,000 sources at a fixed index, and the time that they take.
prior    The odds of background and their discovery fluxes, under the default and the uniform prior.
scatter  4LAC's discovery flux against the true scatter. Writes docs/img/4lac_discovery.*.
"""

import itertools
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from stacking_inputs import brightest, one_source, parser

from nubayes import stacking
from nubayes.kit.figures import save_figure, use_style
from nubayes.reports.stacking_plots import discovery_plot
from nubayes.reports.stacking_text import sensitivity_lines
from nubayes.stacking import Analysis, Options


def one(release, resources):
    for psf in ("gaussian", "tabulated"):
        analysis = Analysis(one_source(), release, Options(psf=psf))
        summary = stacking.sensitivity(analysis, precision=0.03, resources=resources).summary
        print(psf, *sensitivity_lines(summary), sep="\n", flush=True)


def many(release, resources):
    began = time.perf_counter()
    analysis = Analysis(brightest(1000), release, Options(gamma=2.5))
    summary = stacking.sensitivity(analysis, resources=resources).summary
    print(*sensitivity_lines(summary), f"{time.perf_counter() - began:.0f} s", sep="\n")


def prior(release, resources):
    for catalog, name in itertools.product([one_source(), brightest(30)], ["scaled", "uniform"]):
        analysis = Analysis(catalog, release, Options(prior=name))
        saved = replace(resources, store=analysis.cached_trials)  # Thresholds serve every index.
        found = stacking.stack(analysis, trials=400, tails="plain", draws=50, resources=saved)
        odds = np.quantile(found.calibration.plain["odds"].values, [0.475, 0.5, 0.525])
        print(
            f"{len(catalog)} sources, {name}: median ln O {odds[1]:.2f} +- {np.ptp(odds) / 2:.2f}"
        )
        for gamma in (2.0, 3.5):
            row = stacking.discovery_by_scatter(
                analysis, [0.5], inject_gamma=gamma, precision=0.03, trials=6000, resources=saved
            )
            print(
                gamma,
                row.filter(["statistic", "n_signal", "n_signal_error", "threshold"]),
                flush=True,
            )


def scatter(release, resources):
    analysis = Analysis(brightest(3407), release, Options(gamma=2.5))
    table = stacking.discovery_by_scatter(analysis, [0, 0.25, 0.5, 0.75, 1], resources=resources)
    use_style()
    figure, numbers = discovery_plot(table)
    save_figure(figure, "4lac_discovery", numbers, folder=Path(__file__).parents[1] / "docs/img")
    print(table.to_string())


if __name__ == "__main__":
    command, cases = parser(__doc__), {case.__name__: case for case in (one, many, prior, scatter)}
    command.add_argument("case", choices=cases)
    arguments = command.parse_args()
    cases[arguments.case](
        stacking.read_release(arguments.release), stacking.Resources(arguments.workers)
    )

"""How far pooling the faint sources moves ln O and the fit, on the same skies.

Signal has the fixed index or a random one from 2 to 3.5, scatters as the analysis assumes, and is
in units of the count of about 5 sigma. "faintest" puts it all into the faintest northern source.
"""

import numpy as np
from stacking_coverage import catalog_of
from stacking_inputs import parser

from nubayes.stacking import Analysis, Options, Resources, read_release
from nubayes.stacking.engine.statistics import evaluate
from nubayes.stacking.trials.runner import Runner
from nubayes.stacking.trials.series import Series, one_by_one

STRENGTHS = {"background": 0.0, "0.5": 0.5, "1": 1.0, "faintest": None}


def faintest_shining(analysis, gamma, rng):
    """Return a sky in which that source has 10 to 15 sigma, about what its prior needs."""
    source = np.argmin(np.where(analysis.field.sources.dec > 0, analysis.prior.weight, np.inf))
    count = round(rng.uniform(1, 2) * np.interp(gamma, [2, 2.5, 3.5], [40, 80, 160]))
    flux = 1.0 * (np.arange(len(analysis.order)) == source)
    rows, season, _ = analysis.skies.injector(analysis.signal(gamma)).draw(flux, count, rng)
    return analysis.field.scrambled(rng, analysis.detector.prepare(rows, season))


def trial(analysis, rng, strength):
    gamma = float(np.clip(rng.choice([2.0, 2.5, 3.0, 3.5]), *analysis.options.gamma_range))
    if strength is None:
        sky = faintest_shining(analysis, gamma, rng)
    else:
        events = strength * analysis.plan.discovery(gamma)
        sky, _ = analysis.skies.with_signal(rng, analysis.signal(gamma, None), events, 0.0)
    pooled, full = analysis.statistics(sky), evaluate(sky, analysis.prior)
    return {"odds": [pooled["log_odds"], full.log_odds], "fit": [pooled["ts"] / 2, full.ts / 2]}


def summarise(values):
    pooled, full = values.T
    miss, allowed = pooled - full, np.maximum(0.1, 0.01 * full)
    worst = np.argmax(np.abs(miss) / allowed)
    error, within = miss.std() / len(miss) ** 0.5, (np.abs(miss) <= allowed).sum()
    return (
        f"median {np.median(full):.1f}, offset {miss.mean():+.3f} +- {error:.3f}, "
        f"rms {np.sqrt(np.mean(miss**2)):.3f}, {within} of {len(miss)} within 0.1 or 1%, "
        f"worst {miss[worst]:+.2f} at {full[worst]:.1f}"
    )


if __name__ == "__main__":
    command = parser(__doc__)
    command.add_argument("--catalogs", nargs="+", default=["4LAC", "4LAC-equal", "AGN"])
    command.add_argument("--scatters", type=float, nargs="+", default=[0.0, 0.5, 0.7])
    command.add_argument("--gamma", default="free")
    command.add_argument("--trials", type=int, default=20)
    arguments = command.parse_args()
    detector = read_release(arguments.release)
    for name in arguments.catalogs:
        for scatter in arguments.scatters:
            options = Options(gamma=arguments.gamma, scatter=scatter)
            analysis = Analysis(catalog_of(name, "both"), detector, options)
            detector = analysis.detector
            with Runner(analysis, 0, Resources(arguments.workers)) as runner:
                for label, strength in STRENGTHS.items():
                    task = one_by_one(trial, strength=strength)
                    found = runner.run(Series(label, task, ("odds", "fit"), (2,)), arguments.trials)
                    for statistic, values in found.items():
                        print(name, scatter, label, statistic, summarise(values), flush=True)

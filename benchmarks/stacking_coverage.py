"""Coverage of the 90% upper limit and bias of the fit, from no signal up to a discovery.

Signal is injected into scrambles of the real events, in units of the count that gives about 5
sigma. Without scatter, the limit follows from the likelihood on a grid. With --scatter, the fluxes
scatter as the analysis assumes, and the limit is the sampler's, as in `stack`.
"""

import itertools

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline
from stacking_inputs import brightest, one_source, parser

from nubayes.stacking import Analysis, Catalog, Options, Resources, read_release
from nubayes.stacking.engine.likelihood import fit_total, log_likelihood
from nubayes.stacking.model.condensed.sky import CondensedSky
from nubayes.stacking.trials.runner import Runner
from nubayes.stacking.trials.series import Series, one_by_one

CATALOGS = ("one", "4LAC", "4LAC-equal", "AGN")
HORIZON = -5.0  # Degrees: south of it, muons from the atmosphere dominate.


def catalog_of(name, half):
    if name == "one":
        return one_source(14.0 if half == "north" else -30.0)
    whole = brightest(52835 if name == "AGN" else 3407)
    if name == "4LAC-equal":
        whole = Catalog(whole.name, whole.ra, whole.dec, np.ones(len(whole)))
    return whole if half == "both" else whole.select((whole.dec > HORIZON) == (half == "north"))


def trial(analysis, rng, events):
    gamma, unit = analysis.options.gamma, discovery_count(analysis)
    signal = analysis.signal(scatter_dex=None)
    sky, _ = analysis.skies.with_signal(rng, signal, events, 0.0)
    dataset, prior = sky, analysis.prior
    if analysis.plan:
        dataset = CondensedSky(analysis.plan, sky)
        prior = dataset.prior_for(prior)
    table = dataset.table(gamma=gamma)
    shares, _ = prior.shares(dataset.acceptance(gamma=gamma))
    if not events:
        limit = np.nan
    elif analysis.options.scatter:
        seed = int(rng.integers(2**32))
        posterior = analysis.posterior(
            sky, analysis.prior, seed, each_source=False, chains=1, draws=400, extend=False
        )
        limit = posterior.estimate("flux").upper_90 * analysis.skies.events_per_flux(signal)
    else:
        roots, grid = np.sqrt(unit) * np.linspace(0, 2.2, 14), np.linspace(0, 2.2**2 * unit, 4000)
        logs = CubicSpline(roots, [log_likelihood(table, root**2 * shares) for root in roots])(
            np.sqrt(grid)
        )
        below = np.cumsum(np.exp(logs - logs.max()))
        limit = np.interp(0.9 * below[-1], below, grid)
    slope = log_likelihood(table, 1e-4 * shares) / 1e-4
    return {"limit": limit, "n_s": fit_total(table, shares).n_s, "slope": slope}


def discovery_count(analysis):
    return analysis.prior.scale(np.nan, gamma=analysis.options.gamma)


def summarise(found, events):
    count = len(found["limit"])
    if not events:
        return {"slope": found["slope"].mean() / found["slope"].std(), "slope_error": count**-0.5}
    covers = np.mean(found["limit"] >= events)
    return {
        "covers": covers,
        "covers_error": np.sqrt(covers * (1 - covers) / count),
        "fit": found["n_s"].mean() / events,
        "fit_error": found["n_s"].std(ddof=1) / np.sqrt(count) / events,
    }


if __name__ == "__main__":
    command = parser(__doc__)
    command.add_argument("--catalogs", nargs="+", default=CATALOGS, choices=CATALOGS)
    command.add_argument("--halves", nargs="+", default=["north", "south"])
    command.add_argument("--gammas", type=float, nargs="+", default=[2.0, 2.5, 3.5])
    command.add_argument("--strengths", type=float, nargs="+", default=[0.0, 0.4, 1.0])
    command.add_argument("--scatter", type=float, default=0.0)
    command.add_argument("--trials", type=int, default=400)
    command.add_argument("--out", help="A CSV file for the numbers.")
    arguments = command.parse_args()
    detector, rows = read_release(arguments.release), []
    for name, half, gamma in itertools.product(
        arguments.catalogs, arguments.halves, arguments.gammas
    ):
        options = Options(gamma=gamma, scatter=arguments.scatter)
        analysis = Analysis(catalog_of(name, half), detector, options)
        detector = analysis.detector
        with Runner(analysis, 0, Resources(arguments.workers)) as runner:
            for strength in arguments.strengths:
                events = strength * discovery_count(analysis)
                label = f"{name} {half} {gamma} {strength}"
                series = Series(label, one_by_one(trial, events=events), ("limit", "n_s", "slope"))
                found = summarise(runner.run(series, arguments.trials), events)
                case = {"catalog": name, "half": half, "gamma": gamma, "strength": strength}
                rows.append(case | {"events": events} | found)
                print(label, *(f"{k} {v:.3f}" for k, v in found.items()), flush=True)
        if arguments.out:
            pd.DataFrame(rows).round(3).to_csv(arguments.out, index=False)

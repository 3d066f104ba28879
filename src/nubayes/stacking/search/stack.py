"""A whole stacking search: the statistics, their p-values, the posterior and upper limits."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from nubayes.checks import takes
from nubayes.stacking.engine.gibbs.sampler import Estimate, Posterior
from nubayes.stacking.engine.odds import UNCONVERGED
from nubayes.stacking.engine.prior import Range
from nubayes.stacking.search import steps
from nubayes.stacking.search.analysis import Analysis
from nubayes.stacking.search.contours import likelihood_surface
from nubayes.stacking.search.listings import event_listing, source_listing
from nubayes.stacking.search.options import Options, StackOptions
from nubayes.stacking.search.provenance import Provenance
from nubayes.stacking.search.results import (
    BayesianLimit,
    RequiredFlux,
    SignalEnergies,
    StackResult,
    UpperLimit,
)
from nubayes.stacking.trials.calibration import calibrate
from nubayes.stacking.trials.p_values import median_thresholds
from nubayes.stacking.trials.resources import Resources
from nubayes.stacking.trials.skies import Signal, Skies, Trials
from nubayes.stacking.trials.thresholds import Goal

LIMIT_GAMMAS = (2.0, 2.5, 3.0)
_LIMIT_PRECISION = 0.05
_LIMIT_BACKGROUND_TRIALS = 400
_NOT_CONVERGED = "The sampler has not converged: see its diagnostics, and raise --draws."


@takes(StackOptions)
def stack(analysis: Analysis, *, resources: Resources | None = None, **options: Any) -> StackResult:
    """Search for the catalogue's neutrinos.

    The likelihood of the sources' expected counts n_j, relative to background alone, is
    ``L = exp(-sum_j n_j) prod_i (1 + sum_j n_j r_ij)`` (Eq. 2.3). The odds average it over the
    prior (Eq. 2.6), and the classical fit maximises it with the n_j in proportion to the weights.
    Scrambles give both a p-value. A Gibbs sampler gives the posterior and a 90% upper limit, at the
    fixed index or else at 2.5.

    Parameters
    ----------
    analysis
        The catalogue, the data and the model.
    resources
        Where trials run and are saved. By default on all cores, and nowhere.

    Examples
    --------
    >>> from nubayes.stacking import simulated_catalog, simulated_release, with_signal
    >>> catalog = simulated_catalog(3)
    >>> release, flux = with_signal(simulated_release(1000), catalog, n_signal=100)
    >>> result = stack(Analysis(catalog, release, Options(gamma=2.5)), trials=100)
    >>> result.p_values["odds"].is_bound
    True
    >>> bool(0.7 < result.estimates["flux"].median / flux.sum() < 1.3)
    True
    """
    chosen, resources = StackOptions(**options), resources or Resources()
    steps.check_tails(analysis, chosen.tails)
    sky = analysis.field.observed()
    observed = analysis.statistics(sky)
    sampler = partial(
        analysis.posterior,
        sky,
        draws=chosen.draws,
        seed=chosen.seed,
        workers=resources.processes,
        progress=partial(resources.report, "Draws"),
    )
    gammas = analysis.options.gamma_range
    with steps.runner_for(analysis, chosen.seed, resources) as runner:
        trials, posterior = Trials(analysis, runner.run), sampler(analysis.prior)
        calibration = None
        if chosen.trials != 0:
            calibration = calibrate(trials, observed, chosen.trials, chosen.tails)
        upper_limits = []
        for gamma in LIMIT_GAMMAS if gammas.is_free and chosen.limits else [gammas.middle]:
            signal = analysis.signal(gamma, scatter_dex=None)
            fixed = replace(analysis.prior, parameters={"gamma": Range.fixed(gamma)})
            at_gamma = sampler(fixed, chains=2, each_source=False) if gammas.is_free else posterior
            upper_limits.append(
                UpperLimit(
                    **asdict(steps.signal_energies(analysis.skies, signal)),
                    bayesian=_bayesian_limit(at_gamma, analysis.skies, signal),
                    frequentist=_frequentist_limits(trials, signal, observed)
                    if chosen.limits
                    else None,
                )
            )

    energies = _measured_energies(analysis, posterior)
    has_contours = len(analysis.order) == 1 and not analysis.options.spectrum
    notes = [] if posterior.converged else [_NOT_CONVERGED]
    notes += [] if observed["converged"] else [UNCONVERGED]
    return StackResult(
        log_odds=observed["log_odds"],
        fit=steps.classical_fit(analysis, sky, observed),
        source_ts=observed["source_ts"] if analysis.options.source_fit else None,
        calibration=calibration,
        estimates=_estimates(posterior, analysis.options, energies.best_energy_gev),
        energies=energies,
        spectrum=analysis.options.shape,
        likelihood=likelihood_surface(sky) if has_contours else None,
        upper_limits=upper_limits,
        sources=source_listing(analysis, sky, posterior),
        events=event_listing(analysis, sky, posterior),
        posterior=posterior,
        provenance=Provenance.of(analysis, notes=notes, **asdict(chosen)),
    )


def _measured_energies(analysis: Analysis, posterior: Posterior) -> SignalEnergies:
    """Return the energies at the median index. A free index moves the best one.

    The variance of ``ln flux - gamma ln(E / pivot)`` is least where the two are uncorrelated, at
    ``ln(E / pivot) = cov(ln flux, gamma) / var(gamma)``.
    """
    signal = analysis.signal(posterior.estimate("gamma").median)
    energies = steps.signal_energies(analysis.skies, signal)
    if not analysis.options.gamma_range.is_free:
        return energies
    covariance = np.cov(np.log(posterior.draws["flux"].ravel()), posterior.draws["gamma"].ravel())
    best = signal.spectrum.pivot * np.exp(covariance[0, 1] / covariance[1, 1])
    return replace(energies, best_energy_gev=steps.quotable(best.clip(*energies.energy_range_90)))


def _estimates(posterior: Posterior, options: Options, energy: float) -> dict[str, Estimate | None]:
    at_energy = posterior.draws["flux"] * options.shape.shape(energy, posterior.draws["gamma"])
    return {
        **{name: posterior.estimate(name) for name in ("flux", "population_flux", "n_signal")},
        "flux_at_best_energy": replace(posterior, draws={"flux": at_energy}).estimate("flux"),
        "gamma": None if options.spectrum else posterior.estimate("gamma"),
        "scatter_dex": posterior.estimate("scatter_dex"),
        "beta": posterior.estimate("slope", shift=1.0) if options.scaling == "weight" else None,
        "evolution": posterior.estimate("slope") if options.scaling == "redshift" else None,
    }


def _bayesian_limit(posterior: Posterior, skies: Skies, signal: Signal) -> BayesianLimit:
    flux = posterior.estimate("flux")
    return BayesianLimit(
        flux=flux.upper_90,
        n_signal=posterior.estimate("n_signal").upper_90,
        error=flux.upper_90_error,
        **steps.restate(skies, signal, flux.upper_90),
    )


def _frequentist_limits(
    trials: Trials, signal: Signal, observed: dict[str, float]
) -> dict[str, RequiredFlux]:
    """Return the flux at which each statistic exceeds the observed value nine times in ten.

    The fluxes scatter as the analysis assumes. An observed value below the sensitivity's threshold
    counts as that, so that a deficit cannot give a limit below the sensitivity.
    """
    plain = trials.plain(_LIMIT_BACKGROUND_TRIALS)
    floors = median_thresholds({test: null.values for test, null in plain.items()})
    goals = {
        test: Goal(name, max(observed[name], floors[test]), 0.9)
        for test, name in trials.search.tests.items()
    }
    return steps.required_fluxes(trials, signal, goals, _LIMIT_PRECISION)

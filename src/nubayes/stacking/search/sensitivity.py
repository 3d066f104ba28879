"""Sensitivities and discovery potentials. They never look at the real right ascensions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from nubayes.checks import check, takes
from nubayes.errors import InputError
from nubayes.stacking.model.sources.spectrum import Spectrum
from nubayes.stacking.search import steps
from nubayes.stacking.search.analysis import Analysis
from nubayes.stacking.search.options import Dex, InjectionOptions, SensitivityOptions
from nubayes.stacking.search.provenance import Provenance
from nubayes.stacking.search.results import SensitivityResult
from nubayes.stacking.trials.calibration import MAX_PLAIN, MAX_WEIGHTED
from nubayes.stacking.trials.p_values import NullTrials, exceed, median_thresholds, to_p_value
from nubayes.stacking.trials.resources import Resources
from nubayes.stacking.trials.skies import Signal, Trials
from nubayes.stacking.trials.thresholds import RESAMPLES, Goal

Nulls = dict[str, NullTrials]

DISCOVERIES = {"discovery_3sigma": 3.0, "discovery_5sigma": 5.0}
MERITS = ("sensitivity", *DISCOVERIES)
DECADES = tuple((10.0**low, 10.0 ** (low + 1)) for low in range(2, 8))
_TRIALS_AT_5_PERCENT, _FEWEST_TRIALS = 3000, 1500  # Of background; a third of them are plain.
_DIFFERENTIAL_GAMMA = 2.0
_MIN_EFFECTIVE = 5.0  # Thresholds are steep in p, so a few effective trials fix them well.


@takes(SensitivityOptions)
def sensitivity(
    analysis: Analysis, *, resources: Resources | None = None, **options: Any
) -> SensitivityResult:
    """Find each statistic's 90% sensitivity, and its 3 and 5 sigma discovery potentials.

    Each is the flux at which ``P(statistic > t | signal) = power``, where t is measured so that
    ``P(statistic > t | background) = alpha``. The sensitivity has a power of 0.9 and alpha = 0.5,
    or less for all statistics if one exceeds its median less often. A discovery potential has the
    one-sided alpha of its significance, and a power of 0.5.

    Parameters
    ----------
    analysis
        The catalogue, the data and the model.
    resources
        Where trials run and are saved. By default on all cores, and nowhere.

    Examples
    --------
    >>> from nubayes.stacking import Options, simulated_catalog, simulated_release
    >>> analysis = Analysis(simulated_catalog(1), simulated_release(1000), Options(gamma=2.5))
    >>> fluxes = sensitivity(analysis, precision=0.3).fluxes["odds"]
    >>> fluxes["discovery_3sigma"].flux < fluxes["discovery_5sigma"].flux
    True
    """
    chosen = SensitivityOptions(**options)
    signal = analysis.signal(chosen.inject_gamma, chosen.inject_scatter)
    precision = chosen.precision
    with steps.runner_for(analysis, chosen.seed, resources) as runner:
        trials = Trials(analysis, runner.run)
        plain, far = _background(trials, chosen)
        medians = _sensitivity_goals(analysis.tests, plain)
        goals = {(test, "sensitivity"): goal for test, goal in medians.items()}
        for name, sigma in DISCOVERIES.items():
            reached = _discovery_goals(analysis.tests, far, sigma)
            goals |= {(test, name): goal for test, goal in reached.items()}
        found = steps.required_fluxes(trials, signal, goals, precision)
        decades = None
        if chosen.differential:
            decades = _by_decade(trials, signal, medians, precision)
            decades["simulated"] = analysis.release.simulated
    notes = []
    if len(found) < len(MERITS) * len(analysis.tests):
        notes.append("A discovery potential is null: too few trials reach its threshold.")
    if any(merit.error > precision * merit.flux for merit in found.values()):
        notes.append("A threshold's own error limits the precision. Raise --trials.")
    return SensitivityResult(
        fluxes={
            test: {name: found.get((test, name)) for name in MERITS} for test in analysis.tests
        },
        injected=steps.signal_energies(analysis.skies, signal),
        spectrum=signal.spectrum,
        scatter_dex=chosen.inject_scatter,
        false_alarms=float(exceed(plain["odds"].values, medians["odds"].threshold).mean()),
        precision=precision,
        trials=runner.trials_done,
        differential=decades,
        provenance=Provenance.of(analysis, notes=notes, **asdict(chosen)),
    )


@takes(InjectionOptions)
def discovery_by_scatter(
    analysis: Analysis,
    scatters: Sequence[float],
    *,
    resources: Resources | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Return each statistic's 5 sigma discovery flux, as in `sensitivity`, for several scatters.

    Parameters
    ----------
    analysis
        The catalogue, the data and the model. Its own scatter stays as it is.
    scatters
        The true scatters of the fluxes about the weights, in dex.
    resources
        Where trials run and are saved.

    Examples
    --------
    >>> from nubayes.stacking import Options, simulated_catalog, simulated_release
    >>> analysis = Analysis(simulated_catalog(2), simulated_release(1000), Options(gamma=2.5))
    >>> discovery_by_scatter(analysis, [0.5], precision=0.3)[["true_scatter_dex", "statistic"]]
       true_scatter_dex statistic
    0               0.5      odds
    1               0.5       fit
    """
    chosen, rows = InjectionOptions(**options), []
    scatters = check("scatters", scatters, list[Dex])
    with steps.runner_for(analysis, chosen.seed, resources) as runner:
        trials = Trials(analysis, runner.run)
        goals = _discovery_goals(analysis.tests, _background(trials, chosen)[1], 5.0)
        if not goals:
            raise InputError("No 5 sigma threshold can be measured here, as with time windows.")
        for scatter in scatters:
            signal = analysis.signal(chosen.inject_gamma, scatter)
            for test, found in steps.required_fluxes(
                trials, signal, goals, chosen.precision
            ).items():
                rows.append({"true_scatter_dex": scatter, "statistic": test, **asdict(found)})
    return pd.DataFrame(rows).assign(simulated=analysis.release.simulated)


def _background(trials: Trials, options: InjectionOptions) -> tuple[Nulls, Nulls]:
    """Return plain trials, and those that reach farthest."""
    if not trials.can_weigh:
        plain = trials.plain(options.trials or MAX_PLAIN)
        return plain, plain
    needed = max(round(_TRIALS_AT_5_PERCENT * (0.05 / options.precision) ** 2), _FEWEST_TRIALS)
    count = options.trials or needed
    plain, far = trials.plain(count // 3), trials.weighted(5.0, count - count // 3)
    # One trial of great weight can hide the 5 sigma threshold, until more trials dilute it.
    while not options.trials and (done := len(far["odds"])) < MAX_WEIGHTED:
        if len(_discovery_goals(trials.search.tests, far, 5.0)) == len(far):
            break
        far = trials.weighted(5.0, min(2 * done, MAX_WEIGHTED))
    return plain, far


def _sensitivity_goals(tests: Mapping[str, str], plain: Nulls) -> dict[str, Goal]:
    values = {test: null.values for test, null in plain.items()}
    count, thresholds = len(values["odds"]), median_thresholds(values)
    others = [
        median_thresholds({test: own[picks] for test, own in values.items()})
        for picks in np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
    ]
    return {
        test: Goal(name, thresholds[test], 0.9, np.array([again[test] for again in others]))
        for test, name in tests.items()
    }


def _discovery_goals(tests: Mapping[str, str], far: Nulls, sigma: float) -> dict[str, Goal]:
    """Measure each test's threshold. One that too few trials reach is left out."""
    goals, rng, false_alarms = {}, np.random.default_rng(0), to_p_value(sigma)
    for test, null in far.items():
        threshold = null.threshold(false_alarms)
        tail = null.tail(threshold)
        if tail.probability < 2 * false_alarms and tail.effective >= _MIN_EFFECTIVE:
            others = [again.threshold(false_alarms) for again in null.resampled(rng, RESAMPLES)]
            goals[test] = Goal(tests[test], threshold, 0.5, np.array(others))
    return goals


def _by_decade(
    trials: Trials, signal: Signal, goals: dict[str, Goal], precision: float
) -> pd.DataFrame:
    """Return ``E^2 dN/dE`` in GeV/(cm2 s) that meets the goals, for a signal in each decade."""
    rows, whole = [], signal.spectrum
    for low, high in DECADES:
        low, high = max(low, whole.energy_min), min(high, whole.energy_max)
        if low >= high:
            continue
        part = replace(signal, gamma=_DIFFERENTIAL_GAMMA, spectrum=Spectrum(math.inf, low, high))
        if trials.search.skies.events_per_flux(part) > 0:
            for test, found in steps.required_fluxes(trials, part, goals, precision).items():
                rows.append(
                    {
                        "energy_min_gev": low,
                        "energy_max_gev": high,
                        "statistic": test,
                        "e2_flux": found.flux * part.spectrum.pivot**2,
                        "error": found.error * part.spectrum.pivot**2,
                        "n_signal": found.n_signal,
                    }
                )
    return pd.DataFrame(rows)

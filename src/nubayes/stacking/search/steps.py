"""The steps that several searches share."""

import math
from typing import Any, TypeVar

from nubayes.errors import InputError
from nubayes.stacking.model.field import Sky
from nubayes.stacking.search.analysis import Analysis
from nubayes.stacking.search.identity import identity_text
from nubayes.stacking.search.results import ClassicalFit, RequiredFlux, SignalEnergies
from nubayes.stacking.trials.resources import Resources
from nubayes.stacking.trials.runner import Runner
from nubayes.stacking.trials.skies import Signal, Skies, Trials
from nubayes.stacking.trials.thresholds import Goal, find_strengths

Key = TypeVar("Key")


def runner_for(
    analysis: Analysis, seed: int, resources: Resources | None, context: Any = None
) -> Runner:
    """Return the runner of an analysis's trials. Its context is by default the analysis."""
    identity = identity_text(analysis.catalog, analysis.release, analysis.options)
    return Runner(context or analysis, seed, resources, identity)


def check_tails(analysis: Analysis, tails: str) -> None:
    """Refuse importance sampling where it is impossible, before any work is done."""
    if tails == "importance" and not analysis.field.scrambler.is_uniform:
        raise InputError("Importance sampling does not work with time windows. Use plain trials.")


def classical_fit(analysis: Analysis, sky: Sky, statistics: dict[str, float]) -> ClassicalFit:
    """Return the fit among a sky's statistics, with its flux."""
    n_s, gamma, flux = statistics["n_s"], statistics["gamma"], 0.0
    if n_s > 0 and not math.isnan(gamma):
        _, events_per_flux = analysis.prior.shares(sky.acceptance(gamma=gamma))
        flux = n_s / events_per_flux
    is_defined = not (math.isnan(gamma) or analysis.options.spectrum)
    return ClassicalFit(n_s, gamma if is_defined else None, statistics["ts"], flux)


def signal_energies(skies: Skies, signal: Signal) -> SignalEnergies:
    """Return the energies that a signal's events come from."""
    injector, weight = skies.injector(signal), skies.prior.weight
    return SignalEnergies(
        gamma=None if signal.spectrum.points else signal.gamma,
        energy_range_68=injector.energy_range(weight, 0.68),
        energy_range_90=injector.energy_range(weight, 0.90),
        best_energy_gev=_median_energy(skies, signal),
    )


def _median_energy(skies: Skies, signal: Signal) -> float:
    median, _ = skies.injector(signal).energy_range(skies.prior.weight, 0.0)
    return quotable(median)


def quotable(energy: float) -> float:
    """Return an energy to two significant digits."""
    return float(f"{energy:.2g}")


def restate(skies: Skies, signal: Signal, flux: float) -> dict[str, float]:
    """Return a flux as ``flux_at_best_energy``, and as its population's ``diffuse_share``."""
    spectrum, energy = signal.spectrum, _median_energy(skies, signal)
    population_flux = flux / (skies.field.sources.completeness or 1.0)
    return {
        "flux_at_best_energy": flux * float(spectrum.shape(energy, signal.gamma)),
        "diffuse_share": spectrum.diffuse_share(population_flux, signal.gamma),
    }


def required_fluxes(
    trials: Trials, signal: Signal, goals: dict[Key, Goal], precision: float
) -> dict[Key, RequiredFlux]:
    """Return the flux that meets each goal."""
    events_per_flux = trials.search.skies.events_per_flux(signal)
    strengths = find_strengths(trials, signal, list(goals.values()), precision)
    return {
        key: RequiredFlux(
            flux=events / events_per_flux,
            n_signal=events,
            error=error / events_per_flux,
            n_signal_error=error,
            threshold=goal.threshold,
            **restate(trials.search.skies, signal, events / events_per_flux),
        )
        for (key, goal), (events, error) in zip(goals.items(), strengths, strict=True)
    }

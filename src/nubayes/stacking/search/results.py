"""What the searches return. Each result's `summary` is the content of its result.json.

Fluxes are dN/dE at the pivot energy, summed over the sources, in 1/(GeV cm2 s).
"""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from nubayes.stacking.engine.gibbs.sampler import Estimate, Posterior
from nubayes.stacking.model.sources.spectrum import Spectrum
from nubayes.stacking.search import verdicts
from nubayes.stacking.search.provenance import Provenance
from nubayes.stacking.trials.calibration import Calibration
from nubayes.stacking.trials.p_values import PValue


@dataclass(frozen=True)
class ClassicalFit:
    """The fixed-weight fit. `gamma` is None for a tabulated spectrum, and if no excess fixes it."""

    n_s: float
    gamma: float | None
    ts: float
    flux: float


@dataclass(frozen=True)
class SignalEnergies:
    """A signal's index, and its events' true energies in GeV: the central 68%, 90% and median."""

    gamma: float | None
    energy_range_68: tuple[float, float]
    energy_range_90: tuple[float, float]
    best_energy_gev: float


@dataclass(frozen=True)
class BayesianLimit:
    """The posterior's 90% quantiles, the flux's Monte Carlo error, and its share of the diffuse."""

    flux: float
    n_signal: float
    error: float
    flux_at_best_energy: float
    diffuse_share: float


@dataclass(frozen=True)
class RequiredFlux:
    """The signal that takes a statistic past `threshold` often enough. Errors are Monte Carlo."""

    flux: float
    n_signal: float
    error: float
    n_signal_error: float
    flux_at_best_energy: float
    diffuse_share: float
    threshold: float


@dataclass(frozen=True)
class UpperLimit(SignalEnergies):
    """The 90% limits at one index. The frequentist ones are by test, if they were asked for."""

    bayesian: BayesianLimit
    frequentist: dict[str, RequiredFlux] | None


@dataclass(frozen=True, eq=False)
class StackResult:
    """What `stack` found.

    Attributes
    ----------
    log_odds, fit, source_ts
        The observed statistics. The last is None unless the options ask for it.
    calibration
        The background trials with the p-values, or None without trials.
    estimates
        The posteriors of ``flux``, ``flux_at_best_energy``, ``population_flux``, ``n_signal``,
        ``gamma``, ``scatter_dex``, ``beta`` and ``evolution``; None for those that the model lacks.
    energies
        Of the signal, at the posterior's median index. With a free index, the best energy is where
        the flux's relative error is least.
    spectrum
        Its ``shape`` takes a flux from the pivot to other energies.
    likelihood
        For a single source with a power law, ``ts`` on a grid of ``n_s`` and ``gamma``.
    sources, events
        The content of sources.csv and events.csv.
    posterior
        The sampler's output. Its sources are those of ``Analysis.order``.
    """

    log_odds: float
    fit: ClassicalFit
    source_ts: float | None
    calibration: Calibration | None
    estimates: dict[str, Estimate | None]
    energies: SignalEnergies
    spectrum: Spectrum
    likelihood: pd.DataFrame | None
    upper_limits: list[UpperLimit]
    sources: pd.DataFrame
    events: pd.DataFrame
    posterior: Posterior
    provenance: Provenance

    @property
    def p_values(self) -> dict[str, PValue]:
        """By test: ``odds``, ``fit`` and perhaps ``source_fit``. It is empty without trials."""
        return self.calibration.p_values if self.calibration else {}

    @cached_property
    def summary(self) -> dict[str, Any]:
        chains, draws = self.posterior.draws["flux"].shape
        diagnostics = self.posterior.diagnostics
        source_fit = {"ts": self.source_ts, **self._p_value_keys("source_fit")}
        summary = {
            "trials": self.calibration.trials if self.calibration else 0,
            "log_odds": self.log_odds,
            **self._p_value_keys("odds"),
            **{name: found and asdict(found) for name, found in self.estimates.items()},
            "energy_range_68": self.energies.energy_range_68,
            "energy_range_90": self.energies.energy_range_90,
            "best_energy_gev": self.energies.best_energy_gev,
            "sampler": {
                "chains": chains,
                "draws": draws,
                "converged": self.posterior.converged,
                "diagnostics": {name: found._asdict() for name, found in diagnostics.items()},
            },
            "fit": asdict(self.fit) | self._p_value_keys("fit"),
            "source_fit": None if self.source_ts is None else source_fit,
            "upper_limits": [asdict(limit) for limit in self.upper_limits],
            **asdict(self.provenance),
        }
        return verdicts.stack_verdict(summary) | summary

    def _p_value_keys(self, test: str) -> dict[str, Any]:
        p = self.p_values.get(test)
        return {
            "p_value": p and p.value,
            "p_value_error": p and p.error,
            "p_value_is_bound": p and p.is_bound,
            "p_value_method": p and p.method,
            "sigma": p and p.sigma,
        }


@dataclass(frozen=True, eq=False)
class SensitivityResult:
    """What `sensitivity` found.

    Attributes
    ----------
    fluxes
        By test, and then by ``sensitivity``, ``discovery_3sigma`` and ``discovery_5sigma``. One
        whose threshold too few trials reach is None.
    injected, spectrum, scatter_dex
        The true signal.
    false_alarms
        The share of background trials that pass the sensitivities' thresholds.
    differential
        The content of differential.csv, if it was asked for.
    """

    fluxes: dict[str, dict[str, RequiredFlux | None]]
    injected: SignalEnergies
    spectrum: Spectrum
    scatter_dex: float
    false_alarms: float
    precision: float
    trials: int
    differential: pd.DataFrame | None
    provenance: Provenance

    @cached_property
    def summary(self) -> dict[str, Any]:
        summary = {
            **{
                test: {merit: found and asdict(found) for merit, found in merits.items()}
                for test, merits in self.fluxes.items()
            },
            "injected": asdict(self.injected) | {"scatter_dex": self.scatter_dex},
            "false_alarms": self.false_alarms,
            "precision": self.precision,
            "trials": self.trials,
            **asdict(self.provenance),
        }
        return verdicts.sensitivity_verdict(summary) | summary


@dataclass(frozen=True, eq=False)
class ScanResult:
    """What `scan` found.

    Attributes
    ----------
    sources, best
        The content of sources.csv, and the row whose ``rank`` is 1.
    searched
        The number of sources that the detector sees.
    """

    sources: pd.DataFrame
    best: pd.Series
    searched: int
    trials: int
    provenance: Provenance

    @cached_property
    def summary(self) -> dict[str, Any]:
        found = {"searched": self.searched, "best": self.best.to_dict(), "trials": self.trials}
        summary = found | asdict(self.provenance)
        return verdicts.scan_verdict(summary) | summary

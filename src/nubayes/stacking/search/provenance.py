"""The part of every result that says what was analysed, and how."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nubayes import __version__
from nubayes.arrays import Floats
from nubayes.stacking.search.analysis import BETA_RANGE, EVOLUTION_RANGE, Analysis

FORMAT = 1  # Of result.json.
_DOMINANT = 0.1  # Of the flux or of the events; and three times an even share.
_SCALING_PRIORS = {"weight": {"beta": BETA_RANGE}, "redshift": {"evolution": EVOLUTION_RANGE}}


@dataclass(frozen=True)
class Provenance:
    """Its fields are keys of result.json, which docs/file-formats.md describes."""

    format: int
    version: str
    simulated: bool
    n_sources: int
    effective_sources: dict[str, float]
    dominant_sources: list[dict[str, Any]]
    completeness: float | None
    n_events: int
    seed: int
    flux_unit: str
    pivot_gev: float
    notes: list[str]
    options: dict[str, Any]
    priors: dict[str, Any]
    inputs: dict[str, Any]

    @classmethod
    def of(
        cls, analysis: Analysis, seed: int, notes: list[str], **search_options: Any
    ) -> "Provenance":
        """Describe an analysis, with a search's own notes and options."""
        options, release, prior = analysis.options, analysis.release, analysis.prior
        shares = {
            "flux": prior.weight / prior.weight.sum(),
            "events": prior.shares(analysis.field.folded(**prior.typical).acceptance)[0],
        }
        ranges = {"gamma": options.gamma_range, "scatter_dex": options.scatter_range}
        ranges |= _SCALING_PRIORS.get(options.scaling, {})
        priors: dict[str, Any] = {
            "expected_events": options.prior,
            "max_events": None if prior.half_cauchy else options.max_events or release.n_events,
            "width_events": prior.scale(math.nan, **prior.typical) if prior.half_cauchy else None,
            **{name: tuple(span) for name, span in ranges.items()},
        }
        if options.spectrum:
            priors["gamma"] = None
        return cls(
            format=FORMAT,
            version=__version__,
            simulated=release.simulated,
            n_sources=len(analysis.catalog),
            effective_sources={key: float(1 / (share**2).sum()) for key, share in shares.items()},
            dominant_sources=_dominant(analysis.field.sources.name, shares),
            completeness=analysis.field.sources.completeness,
            n_events=release.n_events,
            seed=seed,
            flux_unit="1/(GeV cm2 s), muon neutrinos plus antineutrinos",
            pivot_gev=options.shape.pivot,
            notes=[*analysis.notes, *notes],
            options=asdict(options) | search_options,
            priors=priors,
            inputs={
                "catalog": analysis.catalog.origin,
                "data": release.origin,
                "livetime_days": {season.name: season.livetime_days for season in release.seasons},
            },
        )


def _dominant(names: NDArray[np.str_], shares: dict[str, Floats]) -> list[dict[str, Any]]:
    """Return the sources that hold much of the expected flux or events, with their shares."""
    most = np.maximum(*shares.values())
    chosen = np.flatnonzero(most > max(_DOMINANT, min(3 / len(names), 0.9)))
    return [
        {"name": str(names[j])} | {key: float(share[j]) for key, share in shares.items()}
        for j in sorted(chosen, key=lambda j: -most[j])
    ]

"""Each search's result in one sentence: whether it found anything, and the number to quote.

The odds' p-value decides. These functions read a result's ``summary``.
"""

import math
from typing import Any, NamedTuple

import pandas as pd

Summary = dict[str, Any]

TENTATIVE_SIGMA, FIRM_SIGMA = 3.0, 5.0
#: Where trials are too few to tell, this ln O passes for a detection. 3 sigma is near ln O = 3.
STRONG_LOG_ODDS = 5.0
_UNIT = "per GeV cm2 s"


class Finding(NamedTuple):
    """Whether a flux may be quoted, and the words that open the verdict."""

    detected: bool
    words: str


def energy_text(gev: float) -> str:
    """Return an energy with the unit that suits it."""
    size, unit = next((s, u) for s, u in ((1e6, "PeV"), (1e3, "TeV"), (1, "GeV")) if gev >= s)
    return f"{gev / size:.3g} {unit}"


def spectrum_text(signal: Summary) -> str:
    """Return the spectrum that a limit or a sensitivity is for."""
    return "the tabulated spectrum" if signal["gamma"] is None else f"index {signal['gamma']:g}"


def probability_text(value: float, error: float | None) -> str:
    """Return a p-value with its Monte Carlo error. One without an error is an upper bound."""
    if value >= 0.995:
        return "p <= 1" if pd.isna(error) else "p > 0.99"
    return f"p < {value:.2g}" if pd.isna(error) else f"p = {value:.3g} +- {error:.2g}"


def judge(log_odds: float, p: float | None, error: float | None, sigma: float | None) -> Finding:
    """Return what a p-value shows. Without one, or with a bound that is too weak, ask the odds."""
    is_measured = not pd.isna(error)
    if sigma and sigma >= TENTATIVE_SIGMA:
        kind = "Detection" if sigma >= FIRM_SIGMA else "Tentative detection"
        return Finding(True, f"{kind} at {'' if is_measured else 'more than '}{sigma:.1f} sigma")
    if p is not None and is_measured:
        excess = f", {sigma:.1f} sigma" if sigma and sigma >= 1 else ""
        return Finding(False, f"No detection ({probability_text(p, error)}{excess})")
    caveat = f"ln O = {log_odds:.1f}; a p-value needs more trials"
    if log_odds > STRONG_LOG_ODDS:
        return Finding(True, f"Likely detection ({caveat})")
    return Finding(False, f"No detection so far ({caveat})")


def _sentence(summary: Summary, opening: str, number: str) -> str:
    return f"{'SIMULATED DATA. ' if summary['simulated'] else ''}{opening}: {number}."


def _flux_text(found: Summary, signal: Summary, level: str = "") -> str:
    return (
        f"{found['flux_at_best_energy']:.2e} {_UNIT}{level}, for {spectrum_text(signal)} "
        f"(Monte Carlo error {found['error'] / found['flux']:.0%})"
    )


def stack_verdict(summary: Summary) -> Summary:
    """Return ``detected``, and the ``verdict``: the flux if so, and else its upper limit."""
    finding = judge(*(summary[key] for key in ("log_odds", "p_value", "p_value_error", "sigma")))
    if finding.detected:
        energy, flux = summary["best_energy_gev"], summary["flux_at_best_energy"]
        value = "{median:.2e} (68%: {low:.2e} to {high:.2e}) {}".format(_UNIT, **flux)
    else:
        limits = summary["upper_limits"]
        limit = limits[len(limits) // 2]
        energy = limit["best_energy_gev"]
        value = f"below {_flux_text(limit['bayesian'], limit, ' at 90% credibility')}"
    verdict = _sentence(summary, finding.words, f"the flux at {energy_text(energy)} is {value}")
    return {"verdict": verdict, "detected": finding.detected}


def scan_verdict(summary: Summary) -> Summary:
    """Return ``detected`` and the ``verdict`` for a list's strongest source."""
    best, searched = summary["best"], summary["searched"]
    corrected = (best.get(key) for key in ("p_global", "p_global_error", "sigma_global"))
    finding = judge(best["log_odds"] - math.log(searched), *corrected)
    opening = f"{finding.words}, corrected for a list of {searched:,}"
    verdict = _sentence(summary, opening, f"the strongest source is {best['name']}")
    return {"verdict": verdict, "detected": finding.detected}


def sensitivity_verdict(summary: Summary) -> Summary:
    """Return the ``verdict`` of a sensitivity, which is that of the odds."""
    signal = summary["injected"]
    flux = _flux_text(summary["odds"]["sensitivity"], signal)
    number = f"the 90% sensitivity at {energy_text(signal['best_energy_gev'])} is {flux}"
    return {"verdict": _sentence(summary, "No search, only scrambles", number)}

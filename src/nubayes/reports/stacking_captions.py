"""The captions and headings of stacking results, which reports and notebooks share."""

from typing import Any

import pandas as pd

_ENERGIES = (
    "over the energies of the central 90% of signal events, with a mark at the best-measured one. "
    "Grey: IceCube's diffuse muon-neutrino flux (ApJ 928, 50) times 4π."
)
CAPTIONS = {
    "spectrum": f"The summed flux of the listed sources while they shine, {_ENERGIES}",
    "reach": f"The summed flux that the odds need, {_ENERGIES}",
    "limits": "Each limit is for its spectrum, and speaks for the energies of its signal events.",
    "posterior": "The 68% and 95% regions, and for a detection the central 68% intervals. A flux "
    "is positive by construction, so only a small p-value makes it a detection.",
    "likelihood": "The likelihood of the source's events and index. The contours follow Wilks's "
    "theorem, which holds only roughly for a weak signal.",
    "trials": "A p-value is the height at which the observed value meets the curve. Bands are "
    "Monte Carlo errors. The odds depend on the prior's width; their p-value barely does.",
    "contributions": "The leading sources' posterior events. A bar far beyond its diamond marks a "
    "source that outshines its weight.",
    "sky": "Each source's posterior mean number of events. Without an excess, these mostly follow "
    "the weights and the detector's acceptance.",
    "sources": "The sources, by their posterior mean events.",
    "events": "The likeliest pairs of an event and a source. The probability is that the event "
    "comes from the source, if the catalogue shines at all.",
    "differential": "The sensitivity to a spectrum of index 2 that is confined to each decade.",
    "scan_sky": "Each source, tested alone. The five strongest are named.",
    "scan": "Each source alone, the strongest first. Events, index and TS are the classical fit's. "
    "P-values are those of the odds, with their Monte Carlo errors.",
}

FLUX_UNIT = "1/(GeV\N{NO-BREAK SPACE}cm²\N{NO-BREAK SPACE}s)"
_SOURCE = {"name": "Source", "ra": "RA [°]", "dec": "Dec [°]"}
_HEADINGS = {
    "sources": _SOURCE
    | {
        "weight": "Weight",
        "n_signal": "Events",
        "n_signal_sd": "± sd",
        "flux_median": f"Median flux [{FLUX_UNIT}]",
        "flux_upper_90": f"Flux, 90% below [{FLUX_UNIT}]",
    },
    "events": {
        "mjd": "Time [MJD]",
        "log_energy": "Muon energy [log10 GeV]",
        "ra": "RA [°]",
        "dec": "Dec [°]",
        "error": "Error [°]",
        "source": "Source",
        "offset": "Offset [°]",
        "probability": "Probability",
    },
    "scan": _SOURCE
    | {
        "n_s": "Events",
        "gamma": "Index",
        "ts": "TS",
        "log_odds": "ln O",
        "p_local": "Local p",
        "p_global": "Trial-corrected p",
    },
}
_DECIMALS = dict.fromkeys(["ra", "dec", "log_energy", "error", "offset", "gamma", "log_odds"], 2)
_DECIMALS |= {"mjd": 4, "probability": 3, "n_s": 1, "ts": 1}


def layout(name: str, table: pd.DataFrame, more: str = "") -> dict[str, Any]:
    """Return the ``caption``, ``headings`` and ``decimals`` of "sources", "events" or "scan"."""
    headings = {column: text for column, text in _HEADINGS[name].items() if column in table}
    return {
        "caption": f"{CAPTIONS[name]} {more}".strip(),
        "headings": headings,
        "decimals": _DECIMALS,
    }

"""Stacking results in words and tables, for the command, the report and the notebooks.

A `summary` is that of a result, or the content of a saved result.json. Fluxes are dN/dE at the
pivot energy, in 1/(GeV cm2 s).

Examples
--------
>>> from nubayes import stacking
>>> analysis = stacking.Analysis(stacking.simulated_catalog(3), stacking.simulated_release(1000))
>>> summary = stacking.stack(analysis, trials=0, draws=50).summary
>>> stack_lines(summary)[0]
'SIMULATED DATA. No detection so far (ln O = ...): the flux at ... is below ...'
>>> stack_lines(summary)[1]
'3 sources of a simulated catalogue; 2,000 SIMULATED events in 684 days; 0 trials.'
>>> rounded(limit_table(summary))[["Spectrum", "Limit"]]
    Spectrum     Limit
0  index 2.5  Bayesian
>>> len(stack_row(summary))
1
"""

import math

import pandas as pd

from nubayes.reports.stacking_captions import FLUX_UNIT
from nubayes.stacking.model.sources.spectrum import DIFFUSE_ENERGY_GEV, DIFFUSE_FLUX
from nubayes.stacking.search.results import StackResult
from nubayes.stacking.search.verdicts import Summary as Summary
from nubayes.stacking.search.verdicts import energy_text, probability_text, spectrum_text

STATISTICS = {"odds": "Bayesian odds", "fit": "Classical fit", "source_fit": "Source normalisation"}
MERITS = {
    "sensitivity": "90% sensitivity",
    "discovery_3sigma": "3 sigma discovery",
    "discovery_5sigma": "5 sigma discovery",
}
_QUANTITIES = {
    "flux_at_best_energy": "Flux at {best} [{unit}]",
    "flux": "Flux at {pivot} [{unit}]",
    "population_flux": "Sum of the prior mean fluxes there",
    "n_signal": "Expected signal events",
    "gamma": "Spectral index",
    "scatter_dex": "Scatter [dex]",
    "beta": "Power of the weight",
    "evolution": "Evolution index k",
}


def _energies(signal: Summary) -> str:
    return "{} to {}".format(*map(energy_text, signal["energy_range_68"]))


def flux_meaning(summary: Summary, summed: bool = True) -> str:
    """Return the sentence that defines the fluxes: the catalogue's, or else each source's."""
    return (
        f"Unless stated, fluxes are dN/dE at {energy_text(summary['pivot_gev'])} in 1/(GeV cm2 s), "
        f"muon neutrinos plus antineutrinos{', summed over the sources' if summed else ''}."
    )


def diffuse_meaning(summary: Summary) -> str:
    """Return the sentences that define the share of the diffuse flux."""
    whole = (
        f"at {energy_text(DIFFUSE_ENERGY_GEV)}, over IceCube's diffuse muon-neutrino flux from the "
        f"whole sky there, {4 * math.pi * DIFFUSE_FLUX:.3g} /(GeV cm2 s)"
    )
    if completeness := summary.get("completeness"):
        return (
            f"The share of the diffuse flux is the whole population's flux {whole}. The observed "
            f"sources are taken to give {completeness:.3g} of the population's."
        )
    return (
        f"The share of the diffuse flux is the listed sources' flux {whole}. For their whole "
        "population's share, give the catalogue's completeness."
    )


def _verdict_lines(summary: Summary) -> list[str]:
    return [summary["verdict"]] if "verdict" in summary else []  # Version 0.1.0 stored none.


def inputs_line(summary: Summary) -> str:
    """Return what was analysed."""
    inputs, sources = summary["inputs"], summary["n_sources"]
    noun = "source" if sources == 1 else "sources"
    events = "SIMULATED events" if summary["simulated"] else "events"
    return (
        f"{sources:,} {noun} of {inputs['catalog'].get('name', 'a table')}; "
        f"{summary['n_events']:,} {events} in "
        f"{sum(inputs['livetime_days'].values()):,.0f} days; {summary['trials']:,} trials."
    )


def weight_lines(summary: Summary) -> list[str]:
    """Return how evenly the weights are spread, for a catalogue of several sources."""
    effective = summary.get("effective_sources")
    if not effective or summary["n_sources"] == 1:
        return []
    line = "Effective number of sources: {flux:,.1f} by flux, {events:,.1f} by events.".format(
        **effective
    )
    leading = [
        "{name} ({flux:.0%} of the flux, {events:.0%} of the events)".format(**source)
        for source in summary["dominant_sources"]
    ]
    return [f"{line} Dominant: {'; '.join(leading)}." if leading else line]


def p_value_text(test: Summary) -> str:
    """Return a p-value with its error and significance, or its bound."""
    if test["p_value"] is None:
        return "no p-value without trials"
    probability, sigma = (
        probability_text(test["p_value"], test["p_value_error"]),
        test["sigma"] or 0,
    )
    is_bound = test["p_value_is_bound"]
    if sigma < 0.1:
        return f"{probability} ({'too few trials' if is_bound else 'no excess'})"
    return f"{probability} ({'more than ' if is_bound else ''}{sigma:.1f} sigma)"


def stack_lines(summary: Summary) -> list[str]:
    """Return the short summary of a search, from its verdict on. Only a detection has a flux."""
    fit, flux, index = summary["fit"], summary["flux"], summary["gamma"]
    at = "" if fit["gamma"] is None else f" at index {fit['gamma']:.2f}"
    lines = [
        *_verdict_lines(summary),
        inputs_line(summary),
        *weight_lines(summary),
        f"Bayesian odds: ln O = {summary['log_odds']:.2f}; {p_value_text(summary)}.",
        f"Classical fit: {fit['n_s']:.1f} events{at}, TS = {fit['ts']:.2f}; {p_value_text(fit)}.",
    ]
    if own := summary["source_fit"]:
        lines.append(f"Source normalisation: TS = {own['ts']:.2f}; {p_value_text(own)}.")
    pivot = energy_text(summary["pivot_gev"])
    if summary.get("detected", True):
        lines.append(
            "Flux at {}: {median:.3g} (68%: {low:.3g} to {high:.3g}).".format(pivot, **flux)
        )
        if index and index["low"] < index["high"]:
            lines.append("Index: {median:.2f} (68%: {low:.2f} to {high:.2f}).".format(**index))
    for limit in summary["upper_limits"]:
        frequentist = (limit["frequentist"] or {}).get("odds")
        lines.append(
            f"90% upper limit at {pivot} for {spectrum_text(limit)}, from events of "
            f"{_energies(limit)}: {limit['bayesian']['flux']:.3g}"
            + (f" (frequentist: {frequentist['flux']:.3g})." if frequentist else ".")
        )
    return [*lines, flux_meaning(summary)]


def stack_row(summary: Summary) -> pd.DataFrame:
    """Return the headline numbers of a search as one row, which a sweep can gather."""
    row = {key: summary[key] for key in ("log_odds", "p_value", "p_value_error", "sigma")}
    row |= {f"flux_{key}": summary["flux"][key] for key in ("median", "low", "high", "upper_90")}
    row |= {f"fit_{key}": summary["fit"][key] for key in ("n_s", "ts", "p_value")}
    row["fit_p_value_is_bound"] = summary["fit"]["p_value_is_bound"]
    return pd.DataFrame([row | {key: summary[key] for key in ("p_value_is_bound", "simulated")}])


def rounded(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table as text with three significant digits, for a notebook to show."""
    from nubayes.kit.figures import format_cell

    return table.map(format_cell)


def posterior_table(summary: Summary) -> pd.DataFrame:
    """Return the quantiles of every quantity that is inferred."""
    columns = {"median": "Median", "low": "16%", "high": "84%", "upper_90": "90% below"}
    columns["median_error"] = "MC error of the median"
    words = {"unit": FLUX_UNIT, "pivot": energy_text(summary["pivot_gev"])}
    if "best_energy_gev" in summary:  # Version 0.1.0 stored none.
        words["best"] = energy_text(summary["best_energy_gev"])
    rows = [
        {"Quantity": label.format(**words)}
        | {heading: summary[key][name] for name, heading in columns.items()}
        for key, label in _QUANTITIES.items()
        if summary.get(key) and summary[key]["low"] < summary[key]["high"]
    ]
    return pd.DataFrame(rows)


def source_table(result: StackResult) -> pd.DataFrame:
    """Return a search's sources by their events. Only a detection has median fluxes."""
    ranked = result.sources.sort_values("n_signal", ascending=False, kind="stable")
    return ranked if result.summary["detected"] else ranked.drop(columns="flux_median")


def _flux_columns(found: Summary | None, signal: Summary) -> Summary:
    names = {"flux": "Flux", "error": "MC error", "n_signal": "Events"}
    names |= {"diffuse_share": "Share of diffuse", "flux_at_best_energy": "Flux at best energy"}
    columns = {heading: (found or {}).get(key, math.nan) for key, heading in names.items()}
    return columns | {"Best energy [TeV]": signal.get("best_energy_gev", math.nan) / 1e3}


def _flux_headings(summary: Summary) -> dict[str, str]:
    return {
        "Best energy [TeV]": "Best energy [TeV]",
        "Flux at best energy": f"Flux at best energy [{FLUX_UNIT}]",
        "Flux": f"Flux at {energy_text(summary['pivot_gev'])} [{FLUX_UNIT}]",
        "MC error": "Its MC error",
        "Events": "Events",
        "Share of diffuse": "Share of the diffuse flux",
    }


def limit_table(summary: Summary) -> pd.DataFrame:
    """Return every 90% upper limit. `limit_headings` gives the columns' units."""
    rows = []
    for limit in summary["upper_limits"]:
        kinds = {"Bayesian": limit["bayesian"]}
        for test, found in (limit["frequentist"] or {}).items():
            kinds[f"Frequentist, {STATISTICS[test].lower()}"] = found
        head = {"Spectrum": spectrum_text(limit), "68% of events": _energies(limit)}
        for kind, found in kinds.items():
            rows.append(head | {"Limit": kind} | _flux_columns(found, limit))
    return pd.DataFrame(rows).assign(simulated=summary["simulated"])


def limit_headings(summary: Summary) -> dict[str, str]:
    """Return the headings of `limit_table`, by column."""
    return {name: name for name in ("Spectrum", "68% of events", "Limit")} | _flux_headings(summary)


def sensitivity_table(summary: Summary) -> pd.DataFrame:
    """Return each statistic's sensitivity and discovery potentials."""
    return pd.DataFrame(
        {"Statistic": label, "Figure": figure}
        | _flux_columns(summary[test][merit], summary["injected"])
        for test, label in STATISTICS.items()
        if test in summary
        for merit, figure in MERITS.items()
    ).assign(simulated=summary["simulated"])


def sensitivity_headings(summary: Summary) -> dict[str, str]:
    """Return the headings of `sensitivity_table`, by column."""
    return {"Statistic": "Statistic", "Figure": "Figure"} | _flux_headings(summary)


def injected_line(summary: Summary) -> str:
    """Return what a sensitivity is to."""
    signal = summary["injected"]
    return (
        f"Injected: {spectrum_text(signal)}, with a scatter of {signal['scatter_dex']:g} dex. "
        f"68% of the events have {_energies(signal)}."
    )


def sensitivity_lines(summary: Summary) -> list[str]:
    """Return the short summary of a sensitivity."""
    table = sensitivity_table(summary).drop(columns=["Best energy [TeV]", "simulated"])
    return [
        *_verdict_lines(summary),
        inputs_line(summary),
        *weight_lines(summary),
        injected_line(summary),
        table.to_string(index=False, na_rep="-", float_format="%.3g"),
        flux_meaning(summary),
        diffuse_meaning(summary),
    ]


def scan_lines(summary: Summary) -> list[str]:
    """Return the short summary of a scan."""
    best = summary["best"]
    line = f"Strongest of {summary['searched']:,}: {best['name']}, ln O = {best['log_odds']:.2f}"
    for key, label in (("p_local", "local"), ("p_global", "trial-corrected")):
        if key in best:
            line += f"; {label} {probability_text(best[key], best[f'{key}_error'])}"
    return [*_verdict_lines(summary), inputs_line(summary), f"{line}."]


def scan_table(sources: pd.DataFrame) -> pd.DataFrame:
    """Return the ``sources`` of a scan by rank. The odds' p-values are text, to show bounds."""
    table = sources.dropna(subset="rank").sort_values("rank")
    for key in table.columns.intersection(["p_local", "p_global"]):
        texts = map(probability_text, table[key], table[f"{key}_error"])
        table[key] = [text.removeprefix("p ").removeprefix("= ") for text in texts]
    return table.filter(
        ["name", "ra", "dec", "n_s", "gamma", "ts", "log_odds", "p_local", "p_global", "simulated"]
    )

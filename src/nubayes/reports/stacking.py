"""The pages that ``stack``, ``sensitivity`` and ``scan`` write."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from matplotlib import pyplot as plt

from nubayes.kit import html
from nubayes.kit.figures import use_style
from nubayes.reports import stacking_plots as plots
from nubayes.reports import stacking_text as text
from nubayes.stacking.search.results import ScanResult, SensitivityResult, StackResult

LEADING = 15
_SOURCE = {"name": "Source", "ra": "RA [°]", "dec": "Dec [°]"}
_SOURCE_HEADINGS = _SOURCE | {
    "weight": "Weight",
    "n_signal": "Events",
    "n_signal_sd": "± sd",
    "flux_median": "Median flux",
    "flux_upper_90": "90% below",
}
_EVENT_HEADINGS = {
    "mjd": "MJD",
    "log_energy": "log10(E/GeV)",
    "ra": "RA [°]",
    "dec": "Dec [°]",
    "error": "Error [°]",
    "source": "Source",
    "offset": "Offset [°]",
    "probability": "Probability",
}
_SCAN_HEADINGS = _SOURCE | {
    "n_s": "Fitted events",
    "gamma": "Index",
    "ts": "TS",
    "log_odds": "ln O",
    "p_local": "Local p",
    "p_global": "Trial-corrected p",
}


def _leading(table: pd.DataFrame, headings: dict[str, str], caption: str) -> html.Table:
    table = table[:LEADING].filter(headings)
    for column in table.columns.intersection(["ra", "dec", "mjd"]):
        table[column] = table[column].map("{:.2f}".format)
    return html.Table(table.rename(columns=headings), caption)


def _figure(name: str, drawn: plots.Drawn, caption: str) -> html.Figure:
    plt.close(drawn[0])
    return html.Figure(name, *drawn, caption)


def _write(path: str | Path, title: str, summary: text.Summary, body: Iterator[html.Block]) -> None:
    """Write a page with the notes above its body and the record of the analysis below."""
    use_style()
    catalog, data = summary["inputs"]["catalog"], summary["inputs"]["data"]
    record = {
        "catalogue": catalog.get("name"),
        "catalogue's SHA-256": catalog.get("sha256"),
        **catalog.get("options", {}),
        "data": data.get("name"),
        "seasons": ", ".join(summary["inputs"]["livetime_days"]),
        **summary["options"],
        **{f"prior: {name}": prior for name, prior in summary["priors"].items()},
        "seed": summary["seed"],
    }
    unset = ("None", "False", "()", "[]")
    rows = [(name, str(value)) for name, value in record.items() if str(value) not in unset]
    blocks = [
        *map(html.Notice, summary["notes"]),
        *body,
        html.Heading("Inputs and options"),
        html.Table(pd.DataFrame(rows, columns=["Setting", "Value"]), "result.json has them all."),
    ]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The tables spell such a name.
        title = f"{title} (simulated data)" if summary["simulated"] else title
        html.write_report(path, title, blocks)


def _stack_blocks(result: StackResult) -> Iterator[html.Block]:
    summary = result.summary
    yield from map(html.Text, text.stack_lines(summary))
    yield html.Heading("The sources")
    yield _figure(
        "sky",
        plots.sky_map(result.sources),
        "Each source's posterior mean number of events. Without an excess, these mostly follow "
        "the weights and the detector's acceptance.",
    )
    if result.calibration:
        yield html.Heading("Significance")
        yield _figure(
            "trials",
            plots.trial_plot(result),
            "A p-value is the height at which the observed value meets the curve. Bands are Monte "
            "Carlo errors. The odds depend on the prior's width; their p-value barely does.",
        )
    yield html.Heading("Posterior")
    yield _figure(
        "posterior", plots.posterior_plot(result), "Central 68% intervals, and 68% and 95% regions."
    )
    sampler = summary["sampler"]
    r_hat, ess = ([d[key] for d in sampler["diagnostics"].values()] for key in ("r_hat", "ess"))
    yield html.Table(
        text.posterior_table(summary),
        f"{sampler['chains']} chains of {sampler['draws']:,} draws: R-hat at most "
        f"{max(r_hat):.3f}, and at least {min(ess):,.0f} effective draws. The flux is positive by "
        "construction, so only a small p-value makes it a detection.",
    )
    yield html.Heading("90% upper limits")
    yield html.Table(text.limit_table(summary), "The share of the diffuse flux is at 100 TeV.")
    yield html.Heading("Leading sources")
    ranked = result.sources.sort_values("n_signal", ascending=False, kind="stable")
    yield _leading(ranked, _SOURCE_HEADINGS, "By posterior mean events. sources.csv has them all.")
    yield html.Heading("Leading events")
    yield _leading(
        result.events,
        _EVENT_HEADINGS,
        "The probability that the event comes from the source, if the catalogue shines at all. "
        "E is the reconstructed muon energy. events.csv has every pair above 0.001.",
    )


def write_stack_report(path: str | Path, result: StackResult) -> None:
    """Write the result of `stack` as one offline page."""
    _write(path, "Stacking search", result.summary, _stack_blocks(result))


def _sensitivity_blocks(result: SensitivityResult) -> Iterator[html.Block]:
    summary = result.summary
    lines = [text.inputs_line(summary), *text.weight_lines(summary), text.injected_line(summary)]
    yield from map(html.Text, lines)
    yield html.Table(text.sensitivity_table(summary), text.flux_meaning(summary))
    yield html.Text(
        "At the sensitivity, 90% of trials exceed a value near the background's median. For every "
        f"statistic, {result.false_alarms:.0%} of background trials exceed it. At a discovery "
        "potential, half exceed the value that the background reaches with the one-sided "
        "probability of 3 or 5 sigma. The share of the diffuse flux is at 100 TeV."
    )
    if result.differential is not None:
        yield html.Heading("By decade of energy")
        caption = "The sensitivity to a spectrum of index 2 that is confined to each decade."
        yield _figure("differential", plots.differential_plot(result.differential), caption)


def write_sensitivity_report(path: str | Path, result: SensitivityResult) -> None:
    """Write the result of `sensitivity` as one offline page."""
    _write(path, "Sensitivity", result.summary, _sensitivity_blocks(result))


def _scan_blocks(result: ScanResult) -> Iterator[html.Block]:
    yield from map(html.Text, text.scan_lines(result.summary))
    table = result.sources
    shown = table.assign(ts=table["ts"].clip(lower=0.1))  # The colours are logarithmic.
    yield _figure(
        "sky", plots.sky_map(shown, "ts", "TS of the classical fit"), "Each source, tested alone."
    )
    yield html.Heading("Leading sources")
    yield _leading(
        text.scan_table(table),
        _SCAN_HEADINGS,
        "P-values are those of the odds, with their Monte Carlo errors. sources.csv has all "
        "sources, and the classical fit's p-values.",
    )


def write_scan_report(path: str | Path, result: ScanResult) -> None:
    """Write the result of `scan` as one offline page."""
    _write(path, "Scan of a source list", result.summary, _scan_blocks(result))

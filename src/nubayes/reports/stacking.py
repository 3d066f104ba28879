"""The pages that ``stack``, ``sensitivity`` and ``scan`` write.

Each writer also puts its figures into a folder beside the page, as PDF and CSV.
"""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from matplotlib import pyplot as plt

from nubayes.kit import html
from nubayes.kit.figures import Drawn, use_style
from nubayes.reports import flux_plots
from nubayes.reports import stacking_plots as plots
from nubayes.reports import stacking_text as text
from nubayes.reports.stacking_captions import CAPTIONS, layout
from nubayes.stacking.search.listings import MIN_PROBABILITY
from nubayes.stacking.search.results import ScanResult, SensitivityResult, StackResult


def _figure(name: str, drawn: Drawn) -> html.Figure:
    plt.close(drawn[0])
    return html.Figure(name, *drawn, CAPTIONS[name])


def _listing(name: str, table: pd.DataFrame, more: str = "") -> html.Table:
    return html.Listing.of(table, **layout(name, table, more))


def _write(path: str | Path, title: str, summary: text.Summary, body: Iterator[html.Block]) -> None:
    """Write a page: the verdict and the notes, its body, and the record of the analysis."""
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
        html.Verdict(summary["verdict"]),
        *map(html.Notice, summary["notes"]),
        *body,
        html.Heading("Inputs and options"),
        html.Table(pd.DataFrame(rows, columns=["Setting", "Value"]), "The settings of this run."),
    ]
    html.write_report(path, f"{title} (simulated data)" if summary["simulated"] else title, blocks)


def _limit_blocks(summary: text.Summary) -> Iterator[html.Block]:
    yield html.Heading("90% upper limits")
    caption = f"{CAPTIONS['limits']} {text.diffuse_meaning(summary)}"
    yield html.Table.of(text.limit_table(summary), caption, text.limit_headings(summary))


def _posterior_blocks(result: StackResult) -> Iterator[html.Block]:
    yield html.Heading("Posterior")
    sampler = result.summary["sampler"]
    r_hat, ess = ([d[key] for d in sampler["diagnostics"].values()] for key in ("r_hat", "ess"))
    chains = (
        f"{sampler['chains']} chains of {sampler['draws']:,} draws: R-hat at most "
        f"{max(r_hat):.3f}, and at least {min(ess):,.0f} effective draws."
    )
    if result.summary["detected"]:
        yield html.Table(text.posterior_table(result.summary), chains)
    else:
        yield html.Text(f"Without a detection, only the flux's upper end means much. {chains}")
    yield _figure("posterior", plots.posterior_plot(result))


def _stack_blocks(result: StackResult) -> Iterator[html.Block]:
    summary = result.summary
    yield from map(html.Text, text.stack_lines(summary)[1:])
    yield _figure("spectrum", flux_plots.spectrum_plot(result))
    limits, posterior = _limit_blocks(summary), _posterior_blocks(result)
    yield from [*posterior, *limits] if summary["detected"] else [*limits, *posterior]
    if result.likelihood is not None:
        yield _figure("likelihood", flux_plots.likelihood_plot(result))
    if result.calibration:
        yield html.Heading("Significance")
        yield _figure("trials", plots.trial_plot(result))
    yield html.Heading("Sources")
    if len(result.sources) > 1:
        yield _figure("contributions", flux_plots.contribution_plot(result))
    yield _figure("sky", plots.sky_map(result.sources))
    yield _listing("sources", text.source_table(result), text.flux_meaning(summary, summed=False))
    yield html.Heading("Events")
    yield _listing("events", result.events, f"Pairs below {MIN_PROBABILITY:g} are left out.")


def write_stack_report(path: str | Path, result: StackResult) -> None:
    """Write the result of `stack` as one offline page."""
    _write(path, "Stacking search", result.summary, _stack_blocks(result))


def _sensitivity_blocks(result: SensitivityResult) -> Iterator[html.Block]:
    summary = result.summary
    lines = [text.inputs_line(summary), *text.weight_lines(summary), text.injected_line(summary)]
    yield from map(html.Text, lines)
    yield _figure("reach", flux_plots.spectrum_plot(result))
    caption = f"{text.flux_meaning(summary)} {text.diffuse_meaning(summary)}"
    headings = text.sensitivity_headings(summary)
    yield html.Table.of(text.sensitivity_table(summary), caption, headings)
    yield html.Text(
        "At the sensitivity, 90% of trials exceed a value near the background's median. For every "
        f"statistic, {result.false_alarms:.0%} of background trials exceed it. At a discovery "
        "potential, half exceed the value that the background reaches with the one-sided "
        "probability of 3 or 5 sigma."
    )
    if result.differential is not None:
        yield html.Heading("By decade of energy")
        yield _figure("differential", plots.differential_plot(result.differential))


def write_sensitivity_report(path: str | Path, result: SensitivityResult) -> None:
    """Write the result of `sensitivity` as one offline page."""
    _write(path, "Sensitivity", result.summary, _sensitivity_blocks(result))


def _scan_blocks(result: ScanResult) -> Iterator[html.Block]:
    yield from map(html.Text, text.scan_lines(result.summary)[1:])
    label = "TS of the classical fit"
    yield _figure("scan_sky", plots.sky_map(result.sources, "ts", label, logarithmic=False))
    yield html.Heading("Sources")
    yield _listing("scan", text.scan_table(result.sources))


def write_scan_report(path: str | Path, result: ScanResult) -> None:
    """Write the result of `scan` as one offline page."""
    _write(path, "Scan of a source list", result.summary, _scan_blocks(result))

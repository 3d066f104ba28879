"""The page that ``nubayes flavor`` writes."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from nubayes.flavor import EventList, FlavorFit, FlavorResult, Model, energy_posteriors, notes
from nubayes.flavor.triangle import credibility_map, source_scenarios
from nubayes.kit import html
from nubayes.kit.figures import use_style
from nubayes.reports.flavor_plots import draw_events, draw_triangle, event_figure_size

#: The most events that a page shows. The events of a longer list are chosen by their deposit.
MAX_SHOWN = 200
_EVENTS_PER_FIGURE = 40
_HEADINGS = {
    "id": "Event",
    "topology": "Topology",
    "energy": "Deposit [TeV]",
    "energy_q05": "E 5% [TeV]",
    "energy_q50": "E median [TeV]",
    "energy_q95": "E 95% [TeV]",
    "p_e": "P(e)",
    "p_mu": "P(μ)",
    "p_tau": "P(τ)",
    "p_nc": "P(NC)",
    "p_glashow": "P(Glashow)",
    "p_astro": "P(astro.)",
}
_PARAMETERS = {
    "f_e": "electron fraction",
    "f_mu": "muon fraction",
    "f_tau": "tau fraction",
    "index": "spectral index",
    "atmospheric_scale": "atmospheric neutrinos, over their expected share",
    "muon_scale": "penetrating muons, over their expected share",
}


def _population_blocks(fit: FlavorFit) -> Iterator[html.Block]:
    yield html.Heading("Flavour ratio of the astrophysical flux at Earth")
    counts = ", ".join(f"{count:,} {name}s" for name, count in fit.counts.items())
    yield html.Text(
        f"From the events above {fit.threshold:g} TeV: {counts}. {notes.POPULATION_NOTE}"
    )
    if not fit.counts["double cascade"]:
        yield html.Text(
            "Showers and tracks fix the muon fraction. They barely tell electron from tau "
            "neutrinos, so the split between those two leans on the uniform prior."
        )
    figure, lattice = Figure(figsize=(5.6, 3.3)), credibility_map(fit.draws)
    figure.legend(handles=draw_triangle(figure, lattice), loc="outside right upper")
    yield html.Figure(
        "triangle",
        figure,
        lattice,
        "The posterior, and three ratios at the source after oscillations.",
    )
    summary = fit.summary().rename(index=_PARAMETERS).reset_index()
    summary.columns = ["Parameter", "Median", "16%", "84%", "Monte Carlo error"]
    yield html.Table(summary.round(4), "Priors are uniform on the triangle and in the index.")
    scenarios = source_scenarios(lattice).round(2)
    scenarios.columns = ["Source", "e", "μ", "τ", "Credibility"]
    yield html.Table(scenarios, "A scenario of credibility above 0.95 lies outside the 95% region.")


def _event_blocks(events: EventList, model: Model, summaries: pd.DataFrame) -> Iterator[html.Block]:
    yield html.Heading("Each event")
    shown = summaries.nlargest(MAX_SHOWN, "energy").sort_index()
    if len(shown) < len(summaries):
        yield html.Notice(
            f"These are the {MAX_SHOWN} largest deposits. events.csv has every event."
        )
    if model.backgrounds:
        yield html.Text("Energy and flavour are those of a neutrino, astrophysical or atmospheric.")
    for start in range(0, len(shown), _EVENTS_PER_FIGURE):
        part = shown[start : start + _EVENTS_PER_FIGURE]
        figure = Figure(figsize=event_figure_size(len(part)))
        draw_events(figure, part, energy_posteriors(events[part.index.to_numpy()], model))
        yield html.Figure(
            f"events_{start + 1}",
            figure,
            part,
            f"Events {start + 1} to {start + len(part)} of {len(shown)}.",
        )
    table = shown[list(_HEADINGS)].round(3).dropna(axis=1, how="all").rename(columns=_HEADINGS)
    yield html.Table(table, "E is the neutrino's energy, and NC the neutral current.")


def write_flavor_report(path: str | Path, result: FlavorResult) -> None:
    """Write the result of `analyse` as one offline page."""
    events, model, summaries = result.events, result.model, result.table
    use_style()
    blank = summaries["reason"] != ""
    blocks: list[html.Block] = [
        html.Text(
            f"{result.n_computed:,} of the {len(events):,} events in {events.origin['name']}, "
            f"under the {model.name} model."
        ),
        *map(html.Notice, notes.row_notes(events, summaries)),
        html.Heading("Assumptions"),
        *map(html.Text, notes.assumptions(model)),
    ]
    if result.fit is not None:
        blocks += _population_blocks(result.fit)
    if not blank.all():
        blocks += _event_blocks(events, model, summaries[~blank])
    if blank.any():
        reasons = summaries.loc[blank, ["id", "reason"]][:MAX_SHOWN]
        blocks += [
            html.Heading("Left blank"),
            html.Table(reasons.set_axis(["Event", "Reason"], axis=1)),
        ]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The table shows such an id in full.
        html.write_report(path, "Neutrino energy and flavour", blocks)

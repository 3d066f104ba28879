"""The page that ``nubayes flavor`` writes, and the tables that it shares with the notebook."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from nubayes.flavor import EventList, FlavorFit, FlavorResult, energy_posteriors, notes
from nubayes.flavor.events import NUMBERED_BY_ROW
from nubayes.flavor.triangle import FRACTIONS, credibility_map, source_scenarios
from nubayes.kit import html
from nubayes.kit.figures import use_style
from nubayes.reports.flavor_plots import draw_events, draw_triangle, event_figure_size, thin_lattice

#: The most events that a page draws. The events of a longer list are chosen by their deposit.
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
TRIANGLE_CAPTION = (
    "The posterior with its highest point, and three ratios at the source after oscillations."
)
SCENARIO_LAYOUT: dict[str, Any] = {
    "caption": "Each source's fractions at Earth. It lies outside the regions up to the "
    "probability in the last column; 99 stands for 99% or more.",
    "headings": {
        "source": "Source (e:μ:τ)",
        **dict(zip(FRACTIONS, "eμτ", strict=True)),
        "region": "Lies",
        "excluded_percent": "Excluded at [%]",
    },
    "decimals": dict.fromkeys(FRACTIONS, 2) | {"excluded_percent": 0},
}
_PARAMETERS = {
    "f_e": "electron fraction",
    "f_mu": "muon fraction",
    "f_tau": "tau fraction",
    "index": "spectral index",
    "atmospheric_scale": "atmospheric neutrinos, over their expected share",
    "muon_scale": "penetrating muons, over their expected share",
}


def fit_table(fit: FlavorFit) -> html.Table:
    """Return the posterior of each of the flux's parameters."""
    summary = fit.summary().rename(index=_PARAMETERS).reset_index()
    summary.columns = ["Parameter", "Median", "16%", "84%", "Monte Carlo error"]
    caption = "The flux at Earth. Priors are uniform on the triangle and in the index."
    return html.Table.of(summary, caption, decimals=3)


def scenario_table(lattice: pd.DataFrame) -> pd.DataFrame:
    """Return where each standard source lies on a `credibility_map`, for `SCENARIO_LAYOUT`."""
    scenarios = source_scenarios(lattice)
    places = ["inside the 68% region", "between 68% and 95%", "outside the 95% region"]
    return scenarios.assign(
        region=pd.cut(scenarios["credibility"], [-1, 0.68, 0.95, 2], labels=places),
        excluded_percent=100 * scenarios["credibility"].clip(upper=0.99),
    )


def event_layout(events: EventList, summaries: pd.DataFrame) -> dict[str, Any]:
    """Return the ``caption``, ``headings`` and ``decimals`` that show the output of `infer`."""
    headings = {key: text for key, text in _HEADINGS.items() if summaries[key].notna().any()}
    return {
        "caption": "E is the neutrino's energy, with its central 90%. NC is the neutral current.",
        "headings": headings | {"id": "Row" if NUMBERED_BY_ROW in events.remarks else "Event"},
        "decimals": {key: 2 if key.startswith("p_") else 0 for key in headings},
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
    yield html.Figure("triangle", figure, thin_lattice(lattice), TRIANGLE_CAPTION)
    yield fit_table(fit)
    yield html.Table.of(scenario_table(lattice), **SCENARIO_LAYOUT)


def _drawn_events(result: FlavorResult, computed: pd.DataFrame) -> Iterator[html.Block]:
    shown = computed.nlargest(MAX_SHOWN, "energy").sort_index()
    if len(shown) < len(computed):
        yield html.Text(f"The figures show the {MAX_SHOWN} largest deposits.")
    for number, start in enumerate(range(0, len(shown), _EVENTS_PER_FIGURE), 1):
        part = shown[start : start + _EVENTS_PER_FIGURE]
        figure = Figure(figsize=event_figure_size(len(part)))
        joints = energy_posteriors(result.events[part.index.to_numpy()], result.model)
        draw_events(figure, part, joints)
        caption = f"Each event's posterior: {start + 1} to {start + len(part)} of {len(shown)}."
        yield html.Figure(f"events_{number}", figure, part, caption)


def _event_blocks(result: FlavorResult) -> Iterator[html.Block]:
    blank, layout = result.table["reason"] != "", event_layout(result.events, result.table)
    if not blank.all():
        yield html.Heading("Each event")
        if result.model.backgrounds:
            yield html.Text("Energy and flavour are a neutrino's, astrophysical or atmospheric.")
        yield html.Listing.of(computed := result.table[~blank], **layout)
        yield from _drawn_events(result, computed)
    if blank.any():
        yield html.Heading("Left blank")
        headings = {"id": layout["headings"]["id"], "reason": "Reason"}
        yield html.Listing.of(result.table[blank], "These could not be inferred.", headings)


def write_flavor_report(path: str | Path, result: FlavorResult) -> None:
    """Write the result of `analyse` as one offline page, beside a folder of its figures."""
    events, model = result.events, result.model
    use_style()
    blocks: list[html.Block] = [
        html.Verdict(result.summary["verdict"]),
        html.Text(
            f"{result.n_computed:,} of the {len(events):,} events in {events.origin['name']}, "
            f"under the {model.name} model."
        ),
        *map(html.Notice, result.summary["notes"]),
        html.Heading("Assumptions"),
        *map(html.Text, notes.assumptions(model)),
    ]
    if result.fit is not None:
        blocks += _population_blocks(result.fit)
    html.write_report(path, "Neutrino energy and flavour", [*blocks, *_event_blocks(result)])

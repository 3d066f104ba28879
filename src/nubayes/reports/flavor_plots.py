"""Figures of per-event posteriors and of the flavour triangle."""

from collections.abc import Sequence
from typing import Any

import mpltern  # noqa: F401  (It adds matplotlib's ternary projection.)
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from nubayes.flavor.triangle import FRACTIONS, source_scenarios
from nubayes.kit.figures import COLORS, plain, shortened

ENERGY_LABEL = r"Neutrino energy $E_\nu$ [TeV]"
CHANNEL_LABELS = {
    "all": "all channels",
    "e_cc": r"$\nu_e$ CC",
    "mu_cc": r"$\nu_\mu$ CC",
    "tau_cc": r"$\nu_\tau$ CC",
    "nc": "NC",
    "glashow": "Glashow",
}
#: Each channel's line, which differs in its dashes as well as its colour.
CHANNEL_STYLES: dict[str, dict[str, Any]] = {
    channel: {"label": label, "color": color, "linestyle": dashes}
    for (channel, label), color, dashes in zip(
        CHANNEL_LABELS.items(),
        ("black", *COLORS[:5]),
        ("-", "--", (0, (5, 1)), ":", "-.", (0, (1, 3))),
        strict=True,
    )
}
_FLAVOR_BARS = {
    "p_e": (r"$\nu_e$", COLORS[0]),
    "p_mu": (r"$\nu_\mu$", COLORS[1]),
    "p_tau": (r"$\nu_\tau$", COLORS[5]),
}
_ORIGIN_BARS = {
    "p_astro": (r"astro. $\nu$", COLORS[2]),
    "p_atmospheric": (r"atm. $\nu$", COLORS[3]),
    "p_penetrating_muon": (r"$\mu$", "0.25"),
}
_ABOVE: dict[str, Any] = {
    "loc": "lower center",
    "bbox_to_anchor": (0.5, 1),
    "handlelength": 1,
    "handletextpad": 0.3,
    "columnspacing": 0.7,
    "borderaxespad": 0.1,
    "ncols": 3,
}
_LONGEST_ID = 20
_STORED_SPACING = 0.025
_ENERGY_MARGIN = 1.6  # The factor by which the axis reaches beyond the events.
# In units of an event's row, counted downwards from its middle.
_BASELINE, _PEAK_HEIGHT, _HALF_BAR = 0.35, 0.85, 0.4


def event_figure_size(events: int) -> tuple[float, float]:
    """Return the size in inches that `draw_events` needs for this many events.

    Examples
    --------
    >>> event_figure_size(10)
    (7.0, 2.6)
    """
    return 7.0, 0.9 + 0.17 * events


def _stack_bars(axes: Axes, summaries: pd.DataFrame, bars: dict[str, tuple[str, str]]) -> None:
    left = np.zeros(len(summaries))
    for column, (label, color) in bars.items():
        right = left + summaries[column].to_numpy()
        boxes = [
            np.c_[[start, stop, stop, start], row + _HALF_BAR * np.array([-1, -1, 1, 1])]
            for row, (start, stop) in enumerate(zip(left, right, strict=True))
        ]
        axes.add_collection(PolyCollection(boxes, facecolors=color, label=label))
        left = right
    axes.set(xlim=(0, 1), xticks=[0, 0.5, 1], xticklabels=["0", "0.5", "1"], yticks=[])
    axes.legend(**_ABOVE)


def draw_events(figure: Figure, summaries: pd.DataFrame, joints: Sequence[pd.DataFrame]) -> None:
    """Draw a row for each event: its energy posterior, its flavour and, if known, its origin.

    Parameters
    ----------
    figure
        An empty figure, best of `event_figure_size`.
    summaries, joints
        From `infer` and `energy_posteriors`, for the same events.

    Examples
    --------
    >>> from nubayes import flavor
    >>> events, figure = flavor.paper_events()[:3], Figure(figsize=event_figure_size(3))
    >>> draw_events(figure, flavor.infer(events), flavor.energy_posteriors(events))
    >>> [axes.get_xlabel() for axes in figure.axes[1:]]
    ['Flavour probability', 'Origin probability']
    """
    panels = {"Flavour probability": _FLAVOR_BARS}
    if summaries["p_astro"].notna().any():
        panels["Origin probability"] = _ORIGIN_BARS
    energy, *others = figure.subplots(1, 1 + len(panels), width_ratios=[2.6] + [1] * len(panels))
    limits = (
        summaries[["energy", "energy_q05"]].min(axis=None) / _ENERGY_MARGIN,
        summaries["energy_q95"].max() * _ENERGY_MARGIN,
    )
    rows, shapes = np.arange(len(summaries)), []
    for row, joint in enumerate(joints):
        density = joint.sum(axis=1).loc[limits[0] : limits[1]]
        x = np.r_[density.index[0], density.index, density.index[-1]]
        height = np.r_[0, density / density.max(), 0]
        shapes.append(np.c_[x, row + _BASELINE - _PEAK_HEIGHT * height])
    energy.add_collection(
        PolyCollection(shapes, facecolors="0.7", label=r"posterior in $\ln E_\nu$")
    )
    energy.hlines(
        rows + _BASELINE, summaries["energy_q05"], summaries["energy_q95"], "black", lw=0.8
    )
    energy.plot(
        summaries["energy_q50"], rows + _BASELINE, "o", color="black", ms=2.5, label="median, 90%"
    )
    energy.plot(summaries["energy"], rows, "|", color=COLORS[1], ms=8, mew=1.2, label="deposit")
    names = [shortened(name, _LONGEST_ID) for name in summaries["id"]]
    labels = [
        plain(" ".join(f"{n}, {t}".split()))
        for n, t in zip(names, summaries["topology"], strict=True)
    ]
    energy.set(xscale="log", xlim=limits, xlabel=ENERGY_LABEL, yticks=rows, yticklabels=labels)
    energy.tick_params(axis="y", length=0)
    energy.grid(axis="x", color="0.88", lw=0.5)
    energy.set_axisbelow(True)
    energy.legend(**_ABOVE)
    for axes, (label, bars) in zip(others, panels.items(), strict=True):
        _stack_bars(axes, summaries, bars)
        axes.set_xlabel(label)
    for axes in (energy, *others):
        axes.set_ylim(len(rows) - 0.3, -0.8)


def draw_triangle(
    figure: Figure,
    lattice: pd.DataFrame,
    *,
    position: int = 111,
    marks: dict[str, Sequence[float]] | None = None,
) -> list[Any]:
    """Draw a `credibility_map`'s 68% and 95% regions, its best fit and the source scenarios.

    The best fit is the point of the highest posterior density.

    Parameters
    ----------
    position
        The subplot, as for ``add_subplot``.
    marks
        More e : mu : tau ratios to show, by their label.

    Returns
    -------
    list
        The handles for a legend.

    Examples
    --------
    >>> from nubayes.flavor.triangle import credibility_map
    >>> draws = pd.DataFrame(np.random.default_rng(0).dirichlet([9, 9, 9], 1000), None, FRACTIONS)
    >>> figure = Figure()
    >>> legend = figure.legend(handles=draw_triangle(figure, credibility_map(draws)))
    """
    axes: Any = figure.add_subplot(position, projection="ternary")
    corners = [lattice[name].to_numpy() for name in ("f_mu", "f_tau", "f_e")]
    shades = {"68% credible": COLORS[5], "95% credible": "#D3EAF8"}
    axes.tricontourf(
        *corners, lattice["credibility"], [0, 0.68, 0.95], colors=list(shades.values())
    )
    handles: list[Any] = [Patch(color=color, label=label) for label, color in shades.items()]
    scenarios = source_scenarios(lattice)
    points = {"best fit": lattice[FRACTIONS].to_numpy()[lattice["credibility"].argmin()]}
    points |= zip(scenarios["source"], scenarios[FRACTIONS].to_numpy(), strict=True)
    points |= marks or {}
    looks = zip("Xos^*D", ("black", COLORS[1], COLORS[3], COLORS[2], "white", "white"), strict=True)
    for (label, (e, mu, tau)), (marker, color) in zip(points.items(), looks, strict=False):
        style = {"marker": marker, "mfc": color, "mec": "black", "mew": 0.6, "ms": 6, "ls": ""}
        axes.plot(mu, tau, e, clip_on=False, zorder=3, **style)
        handles.append(Line2D([], [], label=label, **style))  # type: ignore[arg-type]
    for axis, flavor in [(axes.taxis, r"\mu"), (axes.laxis, r"\tau"), (axes.raxis, "e")]:
        axis.set_label_text(rf"$\nu_{flavor}$ fraction")
        axis.set_label_position("tick1")
        axis.set_tick_params(direction="out", tick2On=False)
    axes.grid(lw=0.4, color="0.8")
    return handles


def thin_lattice(lattice: pd.DataFrame) -> pd.DataFrame:
    """Return every fifth point along each side of a `credibility_map`, to keep beside a figure.

    Examples
    --------
    >>> len(thin_lattice(pd.DataFrame({"f_e": [0.02, 0.025, 0.03], "f_mu": 0.5})))
    1
    """
    steps = lattice[["f_e", "f_mu"]] / _STORED_SPACING
    return lattice[np.isclose(steps, steps.round()).all(axis=1)]

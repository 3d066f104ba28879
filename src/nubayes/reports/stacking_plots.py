"""Figures of stacking results. Each function returns a figure and the numbers that it shows.

Examples
--------
>>> from nubayes import stacking
>>> analysis = stacking.Analysis(stacking.simulated_catalog(3), stacking.simulated_release(1000))
>>> result = stacking.stack(analysis, trials=50, draws=50)
>>> figure, numbers = sky_map(result.sources)
>>> list(numbers)
['name', 'ra', 'dec', 'n_signal', 'simulated']
>>> figure, numbers = trial_plot(result)
>>> list(numbers)
['statistic', 'method', 'value', 'tail', 'error', 'simulated']
>>> figure, numbers = posterior_plot(result)
>>> len(numbers)
19
>>> plt.close("all")
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from scipy.optimize import linear_sum_assignment

from nubayes.arrays import Floats
from nubayes.kit.figures import COLORS, COLUMN_WIDTH, PAGE_WIDTH, Drawn, plain, shortened, stamped
from nubayes.reports.corner import corner_plot
from nubayes.reports.stacking_text import STATISTICS
from nubayes.stacking.search.results import StackResult
from nubayes.stacking.search.verdicts import energy_text

FLUX_UNIT = r"GeV$^{-1}$ cm$^{-2}$ s$^{-1}$"
_AXIS_LABELS = {
    "odds": "ln of the odds",
    "fit": "TS of the classical fit",
    "source_fit": "TS of the source normalisation",
}
_MARKERS = {"odds": "o", "fit": "s", "source_fit": "^"}
_MAPPED, _NAMED, _NAME_SLOTS, _LONGEST_NAME = 5000, 5, 7, 24
_SHADES = ListedColormap(colormaps["viridis"](np.linspace(0.8, 0, 256)))  # Dark on white.


def _style(test: str, color: str) -> dict[str, Any]:
    return {"marker": _MARKERS[test], "mfc": "none", "color": color, "label": STATISTICS[test]}


def sky_map(
    sources: pd.DataFrame,
    column: str = "n_signal",
    label: str = "Posterior mean events",
    *,
    logarithmic: bool = True,
) -> Drawn:
    """Draw the sources in equatorial coordinates, and name the leading ones beside the map.

    Parameters
    ----------
    sources
        The ``sources`` of a result, with ``ra`` and ``dec`` in degrees. Those that lead by
        ``rank`` are named, or else the largest.
    column, label
        What sets each point's size and colour, and the colour bar's label.
    logarithmic
        The colours' scale. Make it linear for a column that is a logarithm, such as ``ts``.

    Returns
    -------
    tuple
        The figure, and the rows of its 5,000 largest sources. The others are grey pixels.
    """
    ranked = sources.dropna(subset=column).sort_values(column, ascending=False, kind="stable")
    shown, rest = ranked[:_MAPPED][::-1], ranked[_MAPPED:]
    figure = plt.figure(figsize=(PAGE_WIDTH, 3.9), layout="constrained")
    ax = figure.add_subplot(projection="mollweide")
    # Projected here, as matplotlib would also project 75 steps from each point to the next.
    to_axes = ax.transData - ax.transAxes
    pixels = to_axes.transform(np.column_stack(_place(rest))).T
    ax.plot(*pixels, ",", color="0.8", rasterized=True, zorder=0, transform=ax.transAxes)
    top = shown[column].max()
    norm = Normalize(0, top or 1)
    if logarithmic:
        norm = LogNorm(np.clip(shown[column].min(), top / 1e3, top / 10), top, clip=True)
    size = np.clip(600 / len(shown), 2, 16) + 45 * norm(shown[column].to_numpy()) ** 3
    points = ax.scatter(*_place(shown), size, shown[column], norm=norm, cmap=_SHADES, linewidths=0)
    _name_sources(ax, (ranked.sort_values("rank") if "rank" in ranked else ranked)[:_NAMED])
    ticks = np.arange(60, 301, 60)
    ax.set_xticks(np.radians(180 - ticks), [f"{ra}°" for ra in ticks], color="0.3", fontsize=7)
    ax.set_yticks(np.radians([-60, -30, 0, 30, 60]))
    ax.set_ylabel("Declination")
    ax.set_xlabel("Right ascension", labelpad=26)  # It leaves room for the names.
    ax.grid(color="0.85", linewidth=0.5)
    figure.colorbar(points, label=label, shrink=0.8, pad=0.02)
    numbers = ranked[["name", "ra", "dec", column]][:_MAPPED]
    return stamped(figure, numbers, sources["simulated"].any())


def _place(sources: pd.DataFrame) -> tuple[Floats, Floats]:
    return np.radians(180 - sources["ra"] % 360), np.radians(sources["dec"])


def _name_sources(ax: Axes, sources: pd.DataFrame) -> None:
    """Write names in staggered rows above and below the map, where they cover no source."""
    for is_north, half in sources.groupby(sources["dec"] >= 0):
        points = np.column_stack(_place(half))
        across = (ax.transData - ax.transAxes).transform(points)[:, 0]
        slots = (np.arange(_NAME_SLOTS) + 0.5) / _NAME_SLOTS
        _, nearest = linear_sum_assignment((across[:, None] - slots) ** 2)
        line = {"arrowstyle": "-", "color": "0.3", "linewidth": 0.5, "shrinkA": 1, "shrinkB": 3}
        for name, point, slot in zip(half["name"], points, nearest, strict=True):
            margin = 0.1 if slot % 2 else 0.04
            text = ax.annotate(
                plain(shortened(name, _LONGEST_NAME)),
                point,
                (slots[slot], 1 + margin if is_north else -margin),
                textcoords="axes fraction",
                arrowprops=line,
            )
            text.set(fontsize=7, ha="center", va="center")


def posterior_plot(result: StackResult) -> Drawn:
    """Draw the joint posterior of the flux, the events and every free parameter.

    `result` comes from `stack`. The flux is drawn at the best-measured energy. The numbers are each
    quantity's quantiles from 5% to 95%, with fluxes in 1/(GeV cm2 s).
    """
    draws, summary = result.posterior.draws, result.summary
    energy = result.energies.best_energy_gev
    flux = draws["flux"] * result.spectrum.shape(energy, draws["gamma"])
    power = int(np.floor(np.log10(summary["flux_at_best_energy"]["high"])))
    samples = {
        f"Flux at {energy_text(energy)}\n[$10^{{{power}}}$ {FLUX_UNIT}]": flux / 10.0**power,
        "Signal events": draws["n_signal"],
        "Spectral index": draws["gamma"],
        "Scatter [dex]": draws["scatter_dex"],
    }
    if summary["beta"]:
        samples[r"Power of the weight $\beta$"] = draws["slope"] + 1
    if summary["evolution"]:
        samples["Evolution index $k$"] = draws["slope"]
    varying = {label: values for label, values in samples.items() if np.ptp(values) > 0}
    figure = corner_plot(varying, intervals=summary["detected"])
    levels = np.linspace(0.05, 0.95, 19)
    quantiles = {name: np.quantile(values, levels) for name, values in draws.items()}
    quantiles["flux_at_best_energy"] = np.quantile(flux, levels)
    return stamped(figure, pd.DataFrame({"quantile": levels} | quantiles), summary["simulated"])


def trial_plot(result: StackResult) -> Drawn:
    """Draw how often background trials reach each value of the statistics, and the observed one.

    `result` comes from `stack`, with trials. The numbers are ``tail = P(statistic >= value)`` and
    its Monte Carlo error.
    """
    calibration, summary, rows = result.calibration, result.summary, []
    assert calibration is not None
    tests = list(calibration.p_values)
    width = min(COLUMN_WIDTH * len(tests), PAGE_WIDTH)
    figure, axes = plt.subplots(1, len(tests), figsize=(width, 2.9), sharey=True)
    for ax, test in zip(axes, tests, strict=True):
        # Each kind of trial is drawn as far as so many effective ones carry its tail.
        kinds = [("Scrambles", calibration.plain[test], 0.5, "-", COLORS[0])]
        if calibration.weighted:
            kinds.append(("Importance sampling", calibration.weighted[test], 5, "--", COLORS[2]))
        for label, null, fewest, line, color in kinds:
            values = np.linspace(null.values.min(), null.values.max(), 120)
            tail, error, effective = np.array([null.tail(value) for value in values]).T
            kept = (effective >= fewest) & (error < 1)
            values, tail, error = values[kept], tail[kept], error[kept]
            ax.plot(values, tail, line, color=color, label=label)
            ax.fill_between(values, (tail - error).clip(tail / 3), tail + error, fc=(color, 0.25))
            columns = {"value": values, "tail": tail, "error": error}
            rows.append(pd.DataFrame({"statistic": test, "method": label} | columns))
        observed = summary["log_odds"] if test == "odds" else summary[test]["ts"]
        ax.axvline(observed, color=COLORS[1], linestyle=":", label="Observed")
        ax.set(xlabel=_AXIS_LABELS[test], yscale="log")
    axes[0].set_ylabel("Share of trials at or above")
    axes[0].set_ylim(max(axes[0].get_ylim()[0], 1e-14), 1.5)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return stamped(figure, pd.concat(rows), summary["simulated"])


def differential_plot(table: pd.DataFrame) -> Drawn:
    """Draw the sensitivity in each decade of energy, as ``E^2 dN/dE`` in GeV/(cm2 s).

    `table` is the ``differential`` of ``sensitivity(analysis, differential=True)``.
    """
    figure, ax = plt.subplots(figsize=(4.2, 3.0))
    for (test, part), color in zip(table.groupby("statistic", sort=False), COLORS, strict=False):
        low, high = part["energy_min_gev"], part["energy_max_gev"]
        centre = np.sqrt(low * high)
        widths, style = [centre - low, high - centre], _style(test, color)
        ax.errorbar(centre, part["e2_flux"], part["error"], widths, linestyle="none", **style)
    ax.set(xscale="log", yscale="log", xlabel="Neutrino energy [GeV]")
    ax.set_ylabel(r"90% sensitivity, $E^2$ dN/dE [GeV cm$^{-2}$ s$^{-1}$]")
    ax.legend()
    return stamped(figure, table, table["simulated"].any())


def discovery_plot(table: pd.DataFrame) -> Drawn:
    """Draw each statistic's discovery flux against the true scatter, and the odds' advantage.

    `table` comes from `discovery_by_scatter`. The advantage is the fit's flux over that of the
    odds.
    """
    figure, (ax, gain) = plt.subplots(1, 2, figsize=(PAGE_WIDTH, 2.9), sharex=True)
    parts = dict(list(table.set_index("true_scatter_dex").groupby("statistic", sort=False)))
    for (test, part), color in zip(parts.items(), COLORS, strict=False):
        ax.errorbar(part.index, part["flux"], part["error"], **_style(test, color))
    ax.set(xlabel="True scatter [dex]", ylabel=f"5σ discovery flux [{FLUX_UNIT}]", ylim=(0, None))
    ax.legend()
    odds, fit = parts["odds"], parts["fit"]
    ratio = fit["flux"] / odds["flux"]
    error = ratio * np.hypot(fit["error"] / fit["flux"], odds["error"] / odds["flux"])
    gain.errorbar(ratio.index, ratio, error, marker="o", color=COLORS[2])
    gain.axhline(1, color="0.6", linewidth=0.8)
    gain.set(xlabel="True scatter [dex]", ylabel="Classical fit's flux over the odds'")
    return stamped(figure, table, table["simulated"].any())

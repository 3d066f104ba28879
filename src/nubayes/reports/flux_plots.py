"""Figures of a search's flux. Each function returns a figure and the numbers that it shows.

Examples
--------
>>> from nubayes import stacking
>>> catalog = stacking.simulated_catalog(1)
>>> release, _ = stacking.with_signal(stacking.simulated_release(1000), catalog, n_signal=30)
>>> result = stacking.stack(stacking.Analysis(catalog, release), trials=0, draws=100)
>>> figure, numbers = spectrum_plot(result)
>>> numbers["curve"].unique().tolist()
['Posterior median', "IceCube's diffuse flux, whole sky"]
>>> figure, numbers = likelihood_plot(result)
>>> list(numbers)
['n_s', 'gamma', 'ts', 'simulated']
>>> figure, numbers = contribution_plot(result)
>>> list(numbers)
['name', 'n_signal', 'n_signal_sd', 'n_signal_by_weight', 'simulated']
>>> plt.close("all")
"""

import itertools
import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes

from nubayes.arrays import Floats
from nubayes.errors import InputError
from nubayes.kit.figures import COLORS, Drawn, plain, stamped
from nubayes.reports.stacking_text import MERITS
from nubayes.stacking.model.sources import spectrum as spectra
from nubayes.stacking.search.results import SensitivityResult, SignalEnergies, StackResult
from nubayes.stacking.search.verdicts import spectrum_text

_ENERGIES = 30  # Along each curve.
_BANDS = {"low_95": 0.025, "low_68": 0.1587, "e2_flux": 0.5, "high_68": 0.8413, "high_95": 0.975}
_REGIONS = (0.68, 0.95, 0.99)
_LEADING = 12


def spectrum_plot(result: StackResult | SensitivityResult) -> Drawn:
    """Draw ``E^2 dN/dE`` against energy, beside IceCube's diffuse flux over the whole sky.

    A detection is drawn as a credible band, a search without one as its 90% upper limits, and a
    sensitivity as the odds' fluxes. Each spans the true energies of the central 90% of its signal
    events, with a mark at its best-measured energy.

    Parameters
    ----------
    result
        From `stack` or `sensitivity`.

    Returns
    -------
    tuple
        The figure, and each ``curve`` as ``e2_flux`` in GeV/(cm2 s) against ``energy_gev``.
    """
    figure, ax = plt.subplots(figsize=(6.4, 3.3))
    if isinstance(result, StackResult) and result.summary["detected"]:
        curves = [_draw_band(ax, result)]
    else:
        looks = zip(COLORS, itertools.cycle(["-", "--", "-."]))
        marker = "v" if isinstance(result, StackResult) else "o"
        curves = [
            _draw_line(ax, result.spectrum, *line, color=color, linestyle=dashes, marker=marker)
            for line, (color, dashes) in zip(_lines(result), looks, strict=False)
        ]
    if completeness := result.provenance.completeness:
        curves += _draw_population(ax, curves, completeness)
    curves.append(_draw_diffuse(ax))
    ax.set(xscale="log", yscale="log", xlabel="Neutrino energy [GeV]")
    ax.set_ylabel(r"$E^2$ dN/dE, $\nu_\mu + \bar\nu_\mu$ [GeV cm$^{-2}$ s$^{-1}$]")
    figure.legend(loc="outside right center")
    return stamped(figure, pd.concat(curves), result.provenance.simulated)


def _lines(result: StackResult | SensitivityResult) -> list[tuple[str, SignalEnergies, float]]:
    """Return the label, the signal and the flux at the pivot of each limit or sensitivity."""
    if isinstance(result, SensitivityResult):
        fluxes = result.fluxes["odds"].items()
        return [(MERITS[merit], result.injected, found.flux) for merit, found in fluxes if found]
    return [
        (f"90% limit, {spectrum_text(vars(limit))}", limit, limit.bayesian.flux)
        for limit in result.upper_limits
    ]


def _curve(label: str, energy: Any, e2_flux: Any) -> pd.DataFrame:
    return pd.DataFrame({"curve": label, "energy_gev": energy, "e2_flux": e2_flux})


def _span(signal: SignalEnergies) -> Floats:
    return np.sort(
        np.append(np.geomspace(*signal.energy_range_90, _ENERGIES), signal.best_energy_gev)
    )


def _mark_best(energy: Floats, signal: SignalEnergies) -> dict[str, Any]:
    return {"markersize": 6, "markevery": [int(energy.searchsorted(signal.best_energy_gev))]}


def _draw_line(
    ax: Axes,
    spectrum: spectra.Spectrum,
    label: str,
    signal: SignalEnergies,
    flux: float,
    **look: Any,
) -> pd.DataFrame:
    energy = _span(signal)
    e2_flux = energy**2 * flux * spectrum.shape(energy, signal.gamma or spectra.TYPICAL_GAMMA)
    ax.plot(energy, e2_flux, label=label, **look, **_mark_best(energy, signal))
    return _curve(label, energy, e2_flux)


def _draw_band(ax: Axes, result: StackResult) -> pd.DataFrame:
    energy = _span(result.energies)
    flux, gamma = (result.posterior.draws[name].reshape(-1, 1) for name in ("flux", "gamma"))
    draws = energy**2 * flux * result.spectrum.shape(energy, gamma)
    bands = dict(zip(_BANDS, np.quantile(draws, list(_BANDS.values()), axis=0), strict=True))
    label = "Posterior median"
    ax.plot(energy, bands["e2_flux"], "o-", label=label, **_mark_best(energy, result.energies))
    for level, alpha in ((68, 0.4), (95, 0.15)):
        low, high = bands[f"low_{level}"], bands[f"high_{level}"]
        ax.fill_between(energy, low, high, fc=(COLORS[0], alpha), label=f"{level}% credible")
    return _curve(label, energy, bands["e2_flux"]).assign(**bands)


def _draw_population(
    ax: Axes, listed: list[pd.DataFrame], completeness: float
) -> list[pd.DataFrame]:
    curves = []
    for curve, color in zip(listed, COLORS, strict=False):
        energy, e2_flux = curve["energy_gev"], curve["e2_flux"] / completeness
        ax.plot(energy, e2_flux, ":", color=color)
        curves.append(_curve(f"{curve['curve'][0]}, whole population", energy, e2_flux))
    ax.plot([], [], ":", color="0.3", label="For the whole population")
    return curves


def _draw_diffuse(ax: Axes) -> pd.DataFrame:
    energy, label = np.array(spectra.DIFFUSE_RANGE_GEV), "IceCube's diffuse flux, whole sky"
    fall = (energy / spectra.DIFFUSE_ENERGY_GEV) ** -spectra.DIFFUSE_GAMMA
    e2_flux = energy**2 * 4 * math.pi * spectra.DIFFUSE_FLUX * fall
    ax.plot(energy, e2_flux, color="0.6", linewidth=3, zorder=1, label=label.replace(", ", ",\n"))
    return _curve(label, energy, e2_flux)


def likelihood_plot(result: StackResult) -> Drawn:
    """Draw a single source's likelihood over its signal events and its index.

    The contours hold 68%, 95% and 99% by Wilks's theorem: ``TS = TS_max + 2 ln(1 - level)``.

    Parameters
    ----------
    result
        From `stack`, for one source with a power law.

    Returns
    -------
    tuple
        The figure, and ``ts`` on the grid of ``n_s`` and ``gamma``.
    """
    if (surface := result.likelihood) is None:
        raise InputError("Likelihood contours need a single source, and a power law.")
    grid, best = surface.pivot_table("ts", "gamma", "n_s"), surface.loc[surface["ts"].idxmax()]
    levels = {best["ts"] + 2 * math.log(1 - level): f"{level:.0%}" for level in _REGIONS[::-1]}
    figure, ax = plt.subplots(figsize=(4.2, 3.2))
    axes = grid.columns, grid.index, grid
    shades = [(COLORS[0], alpha) for alpha in (0.1, 0.25, 0.5)]
    ax.contourf(*axes, [*levels, best["ts"] + 1], colors=shades)
    lines = ax.contour(*axes, list(levels), colors=[COLORS[0]], linewidths=0.7, linestyles="-")
    ax.clabel(lines, fmt=levels, fontsize=7, colors="black")
    if best["ts"] > 0:
        ax.plot(best["n_s"], best["gamma"], "k+", markersize=8, clip_on=False, label="Best fit")
        figure.legend(loc="outside upper left")
    ax.set(xlabel="Signal events", ylabel="Spectral index")
    return stamped(figure, surface, result.provenance.simulated)


def contribution_plot(result: StackResult) -> Drawn:
    """Draw the events of the leading sources, beside what their weights alone would give them.

    Parameters
    ----------
    result
        From `stack`.

    Returns
    -------
    tuple
        The figure, and those sources' rows: the posterior's mean and standard deviation.
    """
    ranked = result.sources.dropna(subset="n_signal").sort_values("n_signal", ascending=False)
    shown = ranked[["name", "n_signal", "n_signal_sd", "n_signal_by_weight"]][:_LEADING]
    figure, ax = plt.subplots(figsize=(5.2, 1.3 + 0.19 * len(shown)))
    rows, mean = np.arange(len(shown)), shown["n_signal"]
    ax.barh(rows, mean, color=COLORS[5], label="Posterior mean ± sd")
    ax.errorbar(mean, rows, xerr=shown["n_signal_sd"], fmt="none", color="black", linewidth=0.7)
    ax.plot(shown["n_signal_by_weight"], rows, "D", color=COLORS[1], label="By weight alone")
    ax.set_yticks(rows, [plain(name[:30]) for name in shown["name"]])
    ax.tick_params(axis="y", length=0)
    ax.set(xlim=(0, None), ylim=(len(shown) - 0.4, -0.6), xlabel="Signal events")
    if others := len(ranked) - len(shown):
        rest = ranked["n_signal"][_LEADING:].sum()
        ax.set_xlabel(f"Signal events (the other {others:,} sources have {rest:,.1f})")
    figure.legend(loc="outside lower center", ncols=2)
    return stamped(figure, shown, result.provenance.simulated)

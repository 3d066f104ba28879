"""The verdict, the fluxes that are quoted with it, and the figures that show them."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot as plt
from matplotlib.colors import LogNorm
from matplotlib.text import Text

from nubayes.errors import InputError
from nubayes.kit.figures import use_style
from nubayes.reports import flux_plots
from nubayes.reports import stacking_text as text
from nubayes.reports.stacking_plots import sky_map
from nubayes.stacking import Analysis, Options, read_catalog, stack, with_signal
from nubayes.stacking.engine.table import RatioTable
from nubayes.stacking.search.contours import likelihood_surface
from nubayes.stacking.search.verdicts import judge


@pytest.fixture(autouse=True)
def own_style_and_figures():
    plt.close("all")
    with plt.style.context("default"):
        yield
    plt.close("all")


@pytest.fixture(scope="module")
def bright(release, sources):
    catalog = sources((100, 20))
    data, flux = with_signal(release, catalog, 300, gamma=2.2)
    return stack(Analysis(catalog, data), trials=0), flux[0]


@pytest.mark.parametrize(
    ("log_odds", "p", "error", "sigma", "opening"),
    [
        (20, 1e-8, 1e-9, 5.6, "Detection at 5.6 sigma"),
        (200, 1e-15, None, 7.9, "Detection at more than 7.9 sigma"),
        (-4, 3e-4, 2e-5, 3.4, "Tentative detection at 3.4 sigma"),
        (9, 0.02, 0.002, 2.05, "No detection (p = 0.02 +- 0.002, 2.0 sigma)"),
        (9, 0.03, math.nan, 1.9, "Likely detection (ln O = 9.0;"),
        (9, None, None, None, "Likely detection"),
        (2, 0.03, None, 1.9, "No detection so far"),
    ],
)
def test_a_p_value_decides_wherever_it_can(log_odds, p, error, sigma, opening):
    finding = judge(log_odds, p, error, sigma)
    assert finding.words.startswith(opening)
    assert finding.detected == (not opening.startswith("No"))


def test_without_a_detection_only_limits_are_quoted_and_drawn(detector, sources):
    result = stack(Analysis(sources((100, -50)), detector), trials=100)
    (limit,), lines = result.upper_limits, text.stack_lines(result.summary)
    at_best = limit.bayesian.flux * (limit.best_energy_gev / 1e3) ** -2.5
    assert lines[0].startswith("SIMULATED DATA. No detection (p")
    assert f"below {at_best:.2e}" in lines[0]
    assert not any("68%" in line for line in lines)
    assert "flux_median" not in text.source_table(result)

    curves = dict(list(flux_plots.spectrum_plot(result)[1].groupby("curve")))
    line, diffuse = curves["90% limit, index 2.5"], curves["IceCube's diffuse flux, whole sky"]
    assert line["energy_gev"].iloc[[0, -1]].tolist() == pytest.approx(limit.energy_range_90)
    np.testing.assert_allclose(
        line["e2_flux"], limit.bayesian.flux * 1e3**2.5 / line["energy_gev"] ** 0.5
    )
    at_100_tev = np.interp(5, *np.log10(diffuse[["energy_gev", "e2_flux"]].to_numpy()).T)
    assert 10**at_100_tev == pytest.approx(4 * np.pi * 1.44e-8)


def test_the_best_energy_has_the_narrowest_band_and_holds_the_truth(bright):
    result, true_flux = bright
    energy, flux = result.energies.best_energy_gev, result.estimates["flux_at_best_energy"]
    draws, energies = result.posterior.draws, np.geomspace(1e2, 1e7, 400)
    spreads = [np.log(draws["flux"] * (e / 1e3) ** -draws["gamma"]).std() for e in energies]
    assert energy == pytest.approx(energies[np.argmin(spreads)], rel=0.07)
    assert abs(flux.median - true_flux * (energy / 1e3) ** -2.2) < 1.5 * (flux.high - flux.low)
    assert f"{flux.median:.2e} (68%" in result.summary["verdict"]
    band = flux_plots.spectrum_plot(result)[1].set_index("energy_gev").loc[energy]
    assert band["low_68"] / energy**2 == pytest.approx(flux.low, rel=1e-3, abs=0)


def test_the_contours_peak_at_the_classical_fit(bright):
    result, _ = bright
    best = flux_plots.likelihood_plot(result)[1].nlargest(1, "ts").iloc[0]
    assert best["ts"] == pytest.approx(result.fit.ts, abs=0.05)
    assert (best["n_s"], best["gamma"]) == pytest.approx(
        (result.fit.n_s, result.fit.gamma), rel=0.01
    )


@pytest.mark.parametrize("events", [0, 5, 20_000])
def test_the_surface_frames_a_closed_form_at_any_strength(events):
    def ratio(gamma):
        return 50 * np.exp(-((gamma - 2.3) ** 2))

    class Counting:
        def table(self, gamma):
            return RatioTable.from_sparse(np.full((events, 1), ratio(gamma)))

    n_s, gamma, ts = likelihood_surface(Counting()).to_numpy().T
    np.testing.assert_allclose(ts, 2 * (events * np.log1p(n_s * ratio(gamma)) - n_s), atol=0.01)
    peak = 2 * (events * np.log(50 * events) - events + 0.02) if events else 0
    assert ts.max() == pytest.approx(peak, abs=0.1)
    assert ts[n_s == n_s.max()].max() < peak - 9.3  # The 99% contour closes.
    assert np.mean(ts > peak - 9.3) > 0.2


def test_completeness_gives_the_share_of_the_whole_population(detector):
    table = {"ra": [10, 50, 90], "dec": [20, 30, 40], "weight": [1, 1, 2]}
    table |= {"start": [50000] * 3, "stop": [60000, 60000, 50001]}  # The last is never observed.
    listed, whole = (
        stack(Analysis(read_catalog(table, completeness=c), detector, Options(gamma=2)), trials=0)
        for c in (None, 0.4)
    )
    limit = whole.upper_limits[0].bayesian
    assert limit.flux == listed.upper_limits[0].bayesian.flux
    assert limit.diffuse_share == pytest.approx(limit.flux * 1e-4 / 0.2 / (4 * np.pi * 1.44e-18))
    figure, numbers = flux_plots.spectrum_plot(whole)
    own, population, _ = numbers.groupby("curve", sort=False)["e2_flux"].mean()
    assert (population / own, len(figure.legends[0].texts)) == (pytest.approx(5), 3)
    assert "whole population's flux" in text.diffuse_meaning(whole.summary)
    assert "listed sources' flux" in text.diffuse_meaning(listed.summary)
    with pytest.raises(InputError, match="completeness must be at most 1"):
        replace(read_catalog(table), completeness=40)


@pytest.mark.slow
@pytest.mark.parametrize("styled", [False, True])
@settings(max_examples=12)
@given(positions=st.lists(st.tuples(st.floats(0, 360), st.floats(-90, 90)), max_size=4))
def test_no_name_covers_a_source_or_another_name(styled, positions):
    if styled:
        use_style()
    ra, dec = np.array([(40.67, -0.01), (77.36, 5.69), *positions]).T
    table = pd.DataFrame({"ra": ra, "dec": dec, "ts": np.arange(len(ra))[::-1], "simulated": False})
    figure, _ = sky_map(table.assign(name="4FGL J0509.4+0542 " * 3), "ts", logarithmic=False)
    plt.close(figure)
    figure.draw_without_rendering()
    ax = figure.axes[0]
    boxes = [Text.get_window_extent(name) for name in ax.texts]
    assert len(boxes) == min(len(ra), 5)
    assert [box.count_overlaps([*boxes, ax.bbox]) for box in boxes] == [1] * len(boxes)
    assert not isinstance(ax.collections[0].norm, LogNorm)

"""P-values, plain and importance-sampled, and what is built on them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from nubayes import stacking
from nubayes.stacking import Analysis, Catalog, Options, Resources, simulated_catalog, with_signal
from nubayes.stacking.model.detector import Detector
from nubayes.stacking.model.injection import Injector
from nubayes.stacking.model.simulated import area_rows
from nubayes.stacking.trials.calibration import calibrate
from nubayes.stacking.trials.p_values import NullTrials, exceed
from nubayes.stacking.trials.runner import Runner
from nubayes.stacking.trials.skies import Trials

FIXED, HERE = Options(gamma=2.5), Resources(workers=1)


def trials_of(analysis):
    return Trials(analysis, Runner(analysis, 0, HERE).run)


def observed(analysis):
    return analysis.statistics(analysis.field.observed())


@given(st.lists(st.integers(0, 3), min_size=1, max_size=200), st.integers(0, 4))
def test_ties_count_and_a_p_value_is_never_zero(null, value):
    p = NullTrials(np.array(null, float)).p_value(value)
    assert 0 < p.value <= 1
    assert p.value >= np.mean(np.array(null) >= value)


@given(st.floats(-1e4, 1e4), st.sampled_from([-1e-13, 0, 1e-13]))
def test_a_tie_stays_a_tie_whatever_its_last_digits(value, rounding):
    null = np.full(50, value * (1 + rounding) + rounding)
    assert NullTrials(null).p_value(value).value == 1
    assert not exceed(null, value).any()
    assert NullTrials(null).p_value(value + 1e-4).is_bound


def test_weighted_trials_measure_a_gaussian_tail_or_bound_it():
    x = np.random.default_rng(0).normal(5, 1, 4000)
    trials = NullTrials(x, 12.5 - 5 * x)
    p = trials.p_value(5.0)
    assert abs(p.value - stats.norm.sf(5)) < 3 * p.error < 0.2 * p.value
    assert trials.threshold(stats.norm.sf(5)) == pytest.approx(5, abs=0.03)
    far = trials.p_value(12.0)
    assert far.is_bound
    assert stats.norm.sf(12) < far.value < 1e-10


@pytest.mark.slow
def test_the_reported_p_values_of_backgrounds_are_uniform():
    """Each background is a new simulation with its own estimate, not a scramble of one."""
    catalog, odds, fit = simulated_catalog(20), [], []
    for seed in range(60):
        analysis = Analysis(catalog, stacking.simulated_release(3000, 1, seed + 1), FIXED)
        summary = stacking.stack(analysis, draws=20, seed=seed, resources=HERE).summary
        odds.append(summary["p_value"])
        fit.append(summary["fit"]["p_value"])
    assert stats.kstest(odds, "uniform").pvalue > 0.01
    # A deficit gives TS = 0 and p = 1, so the fit's p-values are uniform only below that lump.
    assert stats.kstest(fit, "uniform", alternative="greater").pvalue > 0.01
    assert stats.binomtest(int(np.sum(np.array(fit) < 0.25)), len(fit), 0.25).pvalue > 0.01


def test_overlap_is_not_counted_twice_in_a_dense_catalogue(detector):
    rng = np.random.default_rng(0)
    ra, dec = rng.normal(100, 1.5, 1000), rng.normal(20, 1.5, 1000)
    analysis = Analysis(Catalog(ra.astype(str), ra, dec, np.ones(1000)), detector, FIXED)
    trials = trials_of(analysis).plain(100)
    # Wilks: TS exceeds 13.8 once in 10,000. Markov: the odds exceed 1,000 at most once in 1,000.
    assert trials["fit"].values.max() < 13.8
    assert trials["odds"].values.max() < 0
    assert 0.3 < np.mean(trials["fit"].values == 0) < 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("places", "options", "plain_trials"),
    [
        ([(100, 14)], Options(), 16_000),
        ([(100, 14), (100.5, 14.2), (101, 13), (10, 40), (0, 89)], FIXED, 20_000),
    ],
)
def test_importance_sampling_agrees_with_plain_scrambles(
    detector, sources, places, options, plain_trials
):
    analysis = Analysis(sources(*places), detector, options)
    plain, weighted = (
        trials_of(analysis).plain(plain_trials),
        trials_of(analysis).weighted(3.0, 3000),
    )
    for test in ("odds", "fit"):
        for above in (20, 200):
            value, error, _ = weighted[test].tail(np.sort(plain[test].values)[-above])
            share = above / plain_trials
            assert error < 0.15 * value
            assert abs(value - share) < 3 * np.hypot(error, share / np.sqrt(above))


def test_a_strong_excess_is_measured_and_an_overwhelming_one_bounded(release, sources):
    catalog = sources((100, 14))
    strong = Analysis(catalog, with_signal(release, catalog, 10, seed=1)[0], FIXED)
    values = observed(strong)
    p = calibrate(trials_of(strong), values, 3000).p_values["fit"]
    assert (p.method, p.relative_error < 0.15) == ("importance sampling", True)
    assert 4 < p.sigma == pytest.approx(np.sqrt(values["ts"]), abs=0.5)  # Wilks, roughly.

    huge = Analysis(catalog, with_signal(release, catalog, 300)[0], FIXED)
    p = calibrate(trials_of(huge), observed(huge)).p_values["odds"]
    assert (p.is_bound, p.sigma > 5) == (True, True)


@pytest.mark.slow
def test_sensitivities_pass_their_thresholds_as_often_as_they_claim(release, detector, sources):
    catalog = sources((100, 14), (200, 40, 0.5))
    analysis = Analysis(catalog, detector, FIXED)
    summary = stacking.sensitivity(analysis, precision=0.04, resources=HERE).summary
    injector, rng = analysis.skies.injector(analysis.signal()), np.random.default_rng(5)

    def passing(found, column):
        """Inject the quoted flux, with other draws and without the fitted curve."""
        flux, passed = found["flux"] * catalog.weight / catalog.weight.sum(), []
        for count in rng.poisson(flux @ injector.acceptance, 300):
            sky = analysis.field.scrambled(
                rng, detector.prepare(*injector.draw(flux, count, rng)[:2])
            )
            passed.append(analysis.statistics(sky)[column] > found["threshold"])
        return np.mean(passed)

    for test, column in analysis.tests.items():
        assert passing(summary[test]["sensitivity"], column) == pytest.approx(0.9, abs=0.06)
        assert passing(summary[test]["discovery_5sigma"], column) == pytest.approx(0.5, abs=0.11)
        assert all(merit["error"] <= 0.04 * merit["flux"] for merit in summary[test].values())
    assert summary["fit"]["discovery_5sigma"]["threshold"] == pytest.approx(25, abs=3)  # Wilks


def test_without_background_a_decade_s_sensitivity_is_the_poisson_limit(sources):
    """One event beats the median of an empty window, so 90% of trials need ln(10) of them.

    The flux of so many events is worked out here from the effective area.
    """
    dec, days = 14.0, 0.01
    catalog = sources((100, dec), start=[56001], stop=[56001 + days])
    options = Options(gamma=2.0, scatter=0, energy_range=(1e4, 1e7))
    analysis = Analysis(catalog, stacking.simulated_release(10_000), options)
    result = stacking.sensitivity(analysis, differential=True, trials=200, resources=HERE)
    assert len(result.differential) == 3 * 2
    for row in result.differential.itertuples():
        low, high, south, north, area = area_rows().T
        low, high = np.clip(10 ** np.array([low, high]), row.energy_min_gev, row.energy_max_gev)
        per_e2_flux = 86400 * days * (area * (1 / low - 1 / high))[(south <= dec) & (dec < north)]
        assert row.e2_flux * per_e2_flux.sum() == pytest.approx(row.n_signal, rel=2e-3)
        # A few percent of these events land outside the pairing radius.
        error = row.n_signal * row.error / row.e2_flux
        assert np.log(10) - 3 * error < row.n_signal < np.log(10) / 0.9 + 3 * error


@pytest.mark.slow
def test_a_decade_s_sensitivity_passes_the_median_nine_times_in_ten(release, sources):
    catalog, runs = sources((100, 14)), 400
    analysis = Analysis(catalog, release, Options(gamma=2.5, energy_range=(1e3, 1e5)))
    result = stacking.sensitivity(analysis, differential=True, trials=600, resources=HERE)
    median, rng = result.fluxes["odds"]["sensitivity"].threshold, np.random.default_rng(1)
    for row in result.differential.query("statistic == 'odds'").itertuples():
        decade = Options(energy_range=(row.energy_min_gev, row.energy_max_gev)).shape
        injector = Injector(release, catalog, decade, 2.0)
        passed = 0
        for count in rng.poisson(row.e2_flux / 1e3**2 * injector.acceptance[0], runs):
            events = analysis.detector.prepare(*injector.draw(np.ones(1), count, rng)[:2])
            passed += (
                analysis.statistics(analysis.field.scrambled(rng, events))["log_odds"] > median
            )
        # The share that fails falls about exponentially, by 0.1 ln(10) per e-fold of the flux.
        error = np.hypot(np.sqrt(0.9 * 0.1 / runs), 0.23 * row.error / row.e2_flux)
        assert passed / runs == pytest.approx(0.9, abs=3 * error)


def test_upper_limits_lie_above_a_true_flux(release, sources):
    catalog = sources((100, 14))
    data, flux = with_signal(release, catalog, 100)
    count = data.n_events - release.n_events
    analysis = Analysis(catalog, data, FIXED)
    (limit,) = stacking.stack(analysis, trials=0, limits=True, resources=HERE).summary[
        "upper_limits"
    ]
    # So bright a source is nearly a Poisson count without background.
    expected = stats.gamma.ppf(0.9, count + 1) * flux[0] / 100
    for found in (limit["bayesian"], *limit["frequentist"].values()):
        assert found["flux"] == pytest.approx(expected, rel=0.2, abs=0)
        share = found["flux"] * 100**-2.5 / (4 * np.pi * 1.44e-18)
        assert found["diffuse_share"] == pytest.approx(share)


def test_a_scan_finds_the_one_source_and_corrects_for_the_list(release, sources):
    catalog = sources((100, 14), (200, 40), (300, -3), (20, 60))
    data, _ = with_signal(release, catalog.select([2]), 12)
    result = stacking.scan(Analysis(catalog, data, FIXED), trials=1000, resources=HERE)
    table = result.sources
    assert result.summary["best"]["name"] == "s2"
    assert table.p_global[2] < 1e-3 < table.p_local.drop(2).min()
    np.testing.assert_allclose(table.p_global, stats.binom.sf(0, 4, table.p_local))


def test_zero_scatter_is_the_limit_of_small_scatter_in_a_whole_search(release):
    catalog = simulated_catalog(10)
    data = Detector(with_signal(release, catalog, 50)[0])
    zero, small = (
        stacking.stack(Analysis(catalog, data, Options(gamma=2.5, scatter=dex)), trials=0).summary
        for dex in (0, 1e-3)
    )
    assert zero["log_odds"] == pytest.approx(small["log_odds"], abs=0.01)
    error = np.hypot(zero["flux"]["median_error"], small["flux"]["median_error"])
    assert abs(zero["flux"]["median"] - small["flux"]["median"]) < 3 * error

"""Figure 2: its statistics, its importance sampling and its stored significances."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import gammainc

from nubayes.errors import InputError
from nubayes.reports.paper import gain, quote_sigma, sigma_table
from nubayes.stacking import Resources, log_odds
from nubayes.stacking.paper import Experiment, Runner, SimulatedSources, Simulation
from nubayes.stacking.paper.counting import counts_table
from nubayes.stacking.paper.nearest import nearest_table, quadpack_log_odds
from nubayes.stacking.paper.proposal import Component, draw_weighted
from nubayes.stacking.paper.significance import NullTail
from nubayes.stacking.trials.p_values import NullTrials

#: Median significances by scatter, from a calculation that shares no code with ours.
REFERENCE = pd.DataFrame(
    {"sample": [5.3, 4.9, 4.05, 2.3], "source": [5.3, 4.9, 4.3, 3.8], "bayes": [5.3, 5, 4.4, 3.6]},
    index=[0, 0.3, 0.5, 1.0],
)


def test_the_stored_figure_matches_the_independent_calculation():
    stored = pd.read_csv(Path(__file__).resolve().parents[3] / "figures" / "stacking_fig2.csv")
    sigma = stored.pivot(index="scatter_dex", columns="method", values="sigma")
    assert sigma[REFERENCE.columns].to_numpy() == pytest.approx(REFERENCE.to_numpy(), abs=0.35)
    assert (stored["p_value_error"] < 0.15 * stored["p_value"]).all()
    assert stored["sigma"].to_numpy() == pytest.approx(stats.norm.isf(stored["p_value"]))


@pytest.mark.slow
def test_a_fresh_row_matches_it_and_the_plain_trials():
    with Runner(Simulation(), 5, Resources(1)) as runner:
        tails = Experiment(0.5).run(runner, 800, 1500, 1000)
    for method, tail in tails.items():
        summary = tail.summary()
        assert summary["sigma"] == pytest.approx(REFERENCE.loc[0.5, method], abs=0.35)
        assert summary["sigma_error"] < 0.15
        assert abs(tail.check()["pull"]) < 3


@pytest.mark.parametrize("width", [0.0, 1.0])
def test_importance_sampling_measures_an_exact_tail_past_five_sigma(width):
    """For one source, ``sum_i ln(1 + 3 r_i)`` is compound Poisson, which an FFT gives exactly."""
    simulation, rng = Simulation().changed(energy_bins=1), np.random.default_rng(0)
    source = SimulatedSources(np.array([[0.6, 0, 0.8]]), np.array([0.01]), np.ones(1))
    mixture = [
        Component(1, np.zeros(1)),
        *(Component(2, np.full(1, n), width) for n in (1.0, 3.0, 8.0)),
    ]
    drawn = [draw_weighted(simulation, rng, source, mixture) for _ in range(9000)]
    rows = [(np.log1p(3 * table.ratio).sum(), log_weight) for table, log_weight in drawn]
    trials = NullTrials(*np.transpose(rows))

    core, step = 6560 * 2 * math.pi * math.radians(0.2) ** 2, 0.002
    depth = np.linspace(0, 3.5**2 / 2, 200_000)
    terms = np.rint(np.log1p(3 / core * np.exp(-depth)) / step).astype(int)
    one = np.fft.rfft(np.bincount(terms, minlength=2**15) / len(terms))
    exact = np.fft.irfft(np.exp(core * depth[-1] * (one - 1)))
    assert exact[round(13 / step) :].sum() < stats.norm.sf(5)
    for threshold in (0, 4, 9, 13):
        value, error, _ = trials.tail(threshold)
        assert error < 0.1 * value
        assert value == pytest.approx(exact[round(threshold / step) :].sum(), abs=3.5 * error)


def test_the_quadpack_route_matches_a_closed_form():
    """One source without scatter: the odds are an incomplete gamma function."""
    events, background, bound = 7, 2.0, 10.0
    area = gammainc(events + 1, background + bound) - gammainc(events + 1, background)
    expected = math.log(area / stats.poisson.pmf(events, background) / bound)
    table = counts_table(np.array([events]), background)
    for scatter in (0.0, 1e-3):
        found = quadpack_log_odds(table, np.ones(1), scatter, bound)
        assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("scatter", [0.0, 0.3, 0.5, 1.0])
def test_the_odds_match_the_nearest_source_and_quadpack(scatter):
    simulation, rng = Simulation().changed(z_max=0.06), np.random.default_rng(3)
    sources, truth, median = Experiment(scatter).draw(simulation, rng)
    events = simulation.draw_events(rng, sources, truth)
    nearest = nearest_table(simulation, sources, events)
    expected = quadpack_log_odds(nearest, median, scatter, 2.0)
    assert log_odds(nearest, median, scatter, 2.0) == pytest.approx(expected, abs=3e-3)
    # The full table ends at a radius that holds 99.8% of the signal.
    full = log_odds(simulation.tabulate(sources, events), median, scatter, 2.0)
    assert full == pytest.approx(expected, abs=0.1)


def test_the_quadpack_route_takes_a_bright_source():
    table, median = counts_table(np.array([400, 0]), 0.1), np.array([100.0, 1.0])
    expected = log_odds(table, median, 0.5, 2.0)
    assert expected > 2000
    assert quadpack_log_odds(table, median, 0.5, 2.0) == pytest.approx(expected, abs=3e-3)


@pytest.mark.parametrize("scatter", [0.3, 1.0])
def test_equation_4_3_as_printed_matches_a_grid(scatter):
    rng, n = np.random.default_rng(4), np.geomspace(1e-9, 1e3, 100_000)[:, None]
    events, median = rng.poisson(rng.lognormal(0, 1.2, 30)), rng.lognormal(-1, 1.5, 30)
    log_l = events * np.log1p(n / 0.5) - n
    best = (log_l - np.log(n) - np.log10(n / median) ** 2 / (2 * scatter**2)).argmax(axis=0)
    ts = Experiment(scatter).statistic("printed", [counts_table(events, 0.5)], [median])
    assert ts[0] == pytest.approx(2 * log_l[best, np.arange(30)].sum(), abs=0.02)


def test_either_the_weights_or_the_truth_scatter():
    simulation, rng = Simulation().changed(density=2e-4), np.random.default_rng(5)
    sources, truth, median = Experiment(0.5, "weights").draw(simulation, rng)
    assert np.array_equal(truth, sources.expected)
    assert median.sum() == pytest.approx(truth.sum())
    assert np.log10(median / truth).std() == pytest.approx(0.5, abs=0.01)
    sources, truth, median = Experiment(0.5, "truth").draw(simulation, rng)
    assert np.mean(truth / sources.expected) == pytest.approx(1, abs=0.04)
    assert stats.kstest(np.log10(truth / median), "norm", (0, 0.5)).pvalue > 0.01


def test_the_summary_of_a_known_distribution():
    """The background is exponential, and the proposal is an exponential eight times as long."""
    rng = np.random.default_rng(6)
    drawn = rng.exponential(8, 20_000)
    weighted = NullTrials(drawn, math.log(8) - drawn * 7 / 8)
    tail = NullTail(rng.normal(15, 4, 2000), weighted, rng.exponential(1, 20_000))
    summary, fitted, exact = tail.summary(), tail.extrapolations(), stats.norm.isf(math.exp(-15))
    assert summary["ts_median_error"] == pytest.approx(4 * math.sqrt(math.pi / 4000), rel=0.3)
    assert summary["sigma_error"] < 0.04
    assert summary["sigma"] == pytest.approx(exact, abs=3 * summary["sigma_error"])
    assert fitted["sigma_chi2"] == pytest.approx(math.sqrt(summary["ts_median"]))
    error = fitted["sigma_exponential_error"]
    assert fitted["sigma_exponential"] == pytest.approx(exact, abs=3 * error)
    faint = NullTail(np.ones(10), weighted, tail.plain)
    assert math.isnan(faint.extrapolations()["sigma_exponential"])
    assert abs(tail.check()["pull"]) < 3
    unweighted = NullTail(tail.signal, NullTrials(drawn, 0 * drawn), tail.plain)
    assert unweighted.check()["pull"] > 10


def test_an_overwhelming_signal_gets_a_useful_bound():
    with Runner(Simulation().changed(luminosity=1e44), 0, Resources(1)) as runner:
        summary = Experiment(0.0, methods=["sample"]).run(runner, 100, 1500)["sample"].summary()
    assert math.isnan(summary["sigma_error"])
    assert 7 < summary["sigma"] < math.sqrt(summary["ts_median"])


def test_a_tail_out_of_reach_is_a_bound():
    drawn = np.random.default_rng(7).exponential(1, 1000)
    summary = NullTail(np.full(10, 15.0), NullTrials(drawn, 0 * drawn)).summary()
    assert math.isnan(summary["p_value_error"])
    assert math.exp(-15) < summary["p_value"] < 0.05
    assert quote_sigma(summary).startswith("above 1.8")


def test_a_table_of_significances_keeps_each_value_with_its_method_and_marks_bounds():
    rows = [(1.0, "sample", 2.0, 0.03), (1.0, "bayes", 3.5, 0.04), (0.0, "bayes", 5.0, math.nan)]
    rows = pd.DataFrame(rows, columns=["dex", "method", "sigma", "sigma_error"])
    table = sigma_table(rows, {"dex": "Scatter"}).set_index("Scatter")
    assert list(table) == ["Sample normalisation", "Bayesian"]
    assert table["Bayesian"].to_dict() == {1.0: "3.50 ± 0.04σ", 0.0: "above 5.00σ"}
    assert quote_sigma(gain(rows.loc[1], rows.loc[0])) == "1.50 ± 0.05σ"


@pytest.mark.parametrize(
    "change",
    [
        {"scatter_dex": -0.1},
        {"scattered": "flux"},
        {"prior_bound": 0},
        {"methods": ["odds"]},
        {"device": "cuda:99"},
    ],
)
def test_impossible_parameters_are_named(change):
    with pytest.raises(InputError, match=next(iter(change))):
        Experiment(**change)

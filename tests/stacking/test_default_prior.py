"""The default prior is scaled to the search, so that the odds can be read as odds."""

import math

import numpy as np
import pytest
from scipy import integrate

from nubayes.stacking import Analysis, Options, simulated_catalog, stack
from nubayes.stacking.engine.likelihood import log_likelihood


def test_the_odds_match_a_half_cauchy_integrated_directly(detector):
    analysis = Analysis(simulated_catalog(5), detector, Options(gamma=2.5, scatter=0))
    width = analysis.prior.scale(math.nan, gamma=2.5)
    for events in (1e-9, 200.0):
        sky, _ = analysis.skies.with_signal(np.random.default_rng(0), analysis.signal(), events, 0)
        table, (shares, _) = sky.table(gamma=2.5), analysis.prior.shares(sky.acceptance(gamma=2.5))
        totals = np.linspace(0, 20, 2001) ** 2
        logs = np.array([log_likelihood(table, total * shares) for total in totals])
        prior = 2 / (np.pi * width * (1 + (totals / width) ** 2))
        exact = logs.max() + math.log(
            integrate.simpson(prior * np.exp(logs - logs.max()), x=totals)
        )
        assert analysis.statistics(sky)["log_odds"] == pytest.approx(exact, abs=2e-3)


@pytest.mark.parametrize(("size", "gamma"), [(1, 2.0), (1, 3.5), (100, 2.5)])
def test_the_width_is_the_count_that_gives_about_five_sigma(detector, size, gamma):
    analysis = Analysis(simulated_catalog(size), detector, Options(gamma=gamma, scatter=0))
    rng, width = np.random.default_rng(0), analysis.prior.scale(math.nan, gamma=gamma)
    skies = (analysis.skies.with_signal(rng, analysis.signal(), width, 0)[0] for _ in range(100))
    assert np.mean([row["ts"] for row in analysis.statistics_of(skies)]) == pytest.approx(
        25, rel=0.3
    )


@pytest.mark.parametrize("size", [1, 200])
def test_background_gives_odds_a_little_below_even(detector, size):
    analysis, rng = Analysis(simulated_catalog(size), detector), np.random.default_rng(0)
    rows = analysis.statistics_of(analysis.field.scrambled(rng) for _ in range(40))
    assert -3.5 < np.median([row["log_odds"] for row in rows]) < -0.3


def test_a_bound_alone_means_the_uniform_prior(detector, sources):
    result = stack(Analysis(sources((9, 9)), detector, Options(max_events=3)), trials=0, draws=50)
    priors = result.summary["priors"]
    assert (priors["expected_events"], priors["max_events"]) == ("uniform", 3)
    assert result.posterior.draws["total"].max() <= 3


@pytest.mark.slow
def test_the_flare_of_txs_0506_is_favoured(decade, sources):
    analysis = Analysis(sources((77.3582, 5.6931), start=[56937.81], stop=[57096.21]), decade)
    assert analysis.statistics(analysis.field.observed())["log_odds"] > 5

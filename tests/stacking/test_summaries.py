"""What results say: rankings, bounds, the weights' spread, and the options that were used."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nubayes.errors import InputError
from nubayes.reports import stacking_text as text
from nubayes.stacking import Analysis, Options, scan, simulated_catalog, stack, with_signal
from nubayes.stacking.engine.likelihood import fit_total
from nubayes.stacking.search.scan import ranks
from nubayes.stacking.trials.p_values import PValue, exceed, median_thresholds


def test_a_bound_ranks_ahead_of_sources_with_lower_odds_only():
    found = pd.DataFrame(
        {
            "log_odds": [23.0, 2622.0, 8.0, 1.0, 1.5],
            "p_local": [1e-13, 1e-9, 3e-3, 0.02, 0.03],
            "p_is_bound": [False, True, True, False, False],
        }
    )
    assert ranks(found).sort_index().tolist() == [2, 1, 3, 4, 5]


@pytest.mark.parametrize("trials", [0, 30])
def test_a_scan_with_few_trials_names_its_brightest_source_everywhere(release, sources, trials):
    catalog = sources((10, 20, 1), (100, 20, 1e-9), (200, 20, 4))
    data, _ = with_signal(release, catalog, 200)
    result = scan(Analysis(catalog, data, Options(gamma=2.5)), trials=trials)
    assert result.sources["rank"].tolist() == [2, 3, 1]
    assert "Strongest of 3: s2," in text.scan_lines(result.summary)[2]
    table = text.scan_table(result.sources)
    assert table["name"].tolist() == ["s2", "s0", "s1"]
    if trials:
        assert table["p_local"].iloc[0] == f"< {1 - 0.05 ** (1 / 30):.2g}"
        assert result.sources["sigma_global"].min() == 0


@given(st.floats(1e-20, 1) | st.just(1.0), st.booleans())
def test_a_bound_shows_as_one_and_no_significance_is_negative(value, is_bound):
    p = PValue(value, None if is_bound else 0.1 * value * (1 - value), "plain")
    keys = {"p_value": p.value, "p_value_error": p.error, "p_value_is_bound": is_bound}
    said = text.p_value_text(keys | {"sigma": p.sigma})
    assert 0 <= p.sigma < math.inf
    assert said.startswith("p <") == is_bound
    assert not any(part in said for part in ("(-", "than -", "+- 0 "))


def test_statistics_are_compared_at_one_rate_of_false_alarms():
    normal = np.random.default_rng(0).normal(size=1000)
    nulls = {"odds": normal, "fit": np.maximum(normal - 0.8, 0) ** 2}
    thresholds = median_thresholds(nulls)
    assert thresholds["fit"] == 0
    assert {exceed(nulls[test], thresholds[test]).sum() for test in nulls} == {(normal > 0.8).sum()}
    assert exceed(normal, median_thresholds({"odds": normal})["odds"]).sum() == 500


def test_the_summary_names_sources_that_hold_the_weight(detector, sources):
    catalog = sources(*[(3 * k, 20, {7: 3e5, 40: 1e5}.get(k, 1)) for k in range(100)])
    summary = stack(Analysis(catalog, detector, Options(gamma=2)), trials=0, draws=50).summary
    assert summary["effective_sources"] == pytest.approx({"flux": 1.6, "events": 1.6}, rel=1e-3)
    assert text.stack_lines(summary)[2].endswith(
        "Dominant: s7 (75% of the flux, 75% of the events); "
        "s40 (25% of the flux, 25% of the events)."
    )


def test_options_hold_over_a_detector_that_was_built_for_others(release, detector, sources):
    options = Options(psf="gaussian", cutoff=1e5)
    first, second = (Analysis(sources((9, 9)), data, options) for data in (detector, release))
    assert (
        first.statistics(first.field.observed())["log_odds"]
        == second.statistics(second.field.observed())["log_odds"]
    )
    assert Analysis(sources((9, 9)), detector).detector is detector


def test_an_analysis_reads_a_frame_and_a_folder(request):
    folder = request.config.rootpath / "tests" / "released" / "tracks"
    analysis = Analysis(pd.DataFrame({"ra": [10.0], "dec": [20.0]}), str(folder))
    assert (len(analysis.catalog), analysis.release.n_events) == (1, 150)
    with pytest.raises(InputError, match="options"):
        Analysis(analysis.catalog, analysis.release, {"gamma": 2})


@pytest.mark.parametrize("events", [8, 300])
def test_the_fitted_index_is_good_to_a_tenth_of_its_error(detector, events):
    analysis, rng = Analysis(simulated_catalog(2), detector), np.random.default_rng(0)
    gammas = np.linspace(1, 4, 601)
    for _ in range(6):
        sky, _ = analysis.skies.with_signal(rng, analysis.signal(2.3), events, 0.0)
        shares = (analysis.prior.shares(sky.acceptance(gamma=gamma))[0] for gamma in gammas)
        ts = [fit_total(sky.table(gamma=g), s).ts for g, s in zip(gammas, shares, strict=True)]
        assert analysis.statistics(sky)["ts"] > max(ts) - 0.1**2

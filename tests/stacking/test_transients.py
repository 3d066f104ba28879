from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from nubayes import source, stacking
from nubayes.errors import InputError
from nubayes.stacking import Analysis, Options, Resources, read_catalog, with_signal
from nubayes.stacking.model.scrambles import TURNS_PER_DAY

FIXED = Options(gamma=2.0)


def test_expected_events_follow_the_livetime_in_each_window(detector, sources):
    # Good runs last 9.5 days from MJD 56000, 56010, and so on.
    start, stop = [56001, 56008, 56009.6, 50000], [56003, 56012, 56009.9, 60000]
    analysis = Analysis(sources(*[(100, 14)] * 4, start=start, stop=stop), detector, FIXED)
    steady = Analysis(sources((100, 14)), detector, FIXED).field.folded(2.0).acceptance
    acceptance = analysis.in_catalog_order(analysis.field.folded(2.0).acceptance)
    np.testing.assert_allclose(684 * acceptance / steady, [2, 3.5, np.nan, 684], atol=1e-6)
    assert "No livetime or no effective area for 1 of the sources (s2)" in analysis.notes[-1]


def test_a_catalogue_without_any_livetime_is_refused(detector, sources):
    with pytest.raises(InputError, match="No source's window has livetime"):
        Analysis(sources((100, 14), start=[40000], stop=[40001]), detector)


def test_dates_and_mjd_give_the_same_windows():
    place = {"ra": [100, 200], "dec": [14, 30]}
    dates = read_catalog(place | {"start": ["2012-03-14"] * 2, "stop": ["2012-03-15T12:00"] * 2})
    assert (dates.start[0], dates.stop[0]) == (56000, 56001.5)


def test_empty_windows_have_a_p_value_of_one_beside_trials_of_other_odds(
    detector, sources, tmp_path, monkeypatch
):
    analysis = Analysis(sources((100, 14), start=[56001], stop=[56001.0001]), detector, FIXED)
    search = {"trials": 200, "draws": 20, "resources": Resources(1, store=tmp_path / "trials")}
    exact = Analysis.statistics_of

    def slightly_lower(self, skies):
        return [row | {"log_odds": row["log_odds"] - 1e-5} for row in exact(self, skies)]

    with monkeypatch.context() as earlier:
        earlier.setattr(source, "digest", lambda name: "of other code")
        earlier.setattr(Analysis, "statistics_of", slightly_lower)
        stacking.stack(analysis, **search)
    assert stacking.stack(analysis, **search).p_values["odds"].value == 1


def test_a_flare_is_counted_only_in_its_window(release, sources):
    flares = sources((100, 14), (200, 40), start=[56001, 56400], stop=[56001.2, 56430])
    data, flux = with_signal(release, flares, 200, gamma=2.0)
    summary = stacking.stack(Analysis(flares, data, FIXED), trials=0).summary
    count = data.n_events - release.n_events
    assert summary["fit"]["n_s"] == pytest.approx(count, rel=0.06)
    assert summary["fit"]["flux"] == pytest.approx(flux.sum() * count / 200, rel=0.06, abs=0)
    later = Analysis(replace(flares, start=flares.start + 50, stop=flares.stop + 50), data, FIXED)
    assert later.statistics(later.field.observed())["ts"] < 9


def test_short_windows_stay_calibrated_in_a_detector_that_is_uneven_in_azimuth(sources):
    """All events come from a tenth of the azimuths, and the sources sit there during their hour."""
    rng, release = np.random.default_rng(0), stacking.simulated_release(40_000, 1)
    (season,) = release.seasons
    season = replace(season, uptime=np.array([[56000.0, 56004.0]]))
    middle = np.linspace(56000.1, 56003.9, 30)
    places = np.column_stack([360 * TURNS_PER_DAY * middle % 360, np.linspace(-5, 60, 30)])
    catalog = sources(*places, start=middle - 0.02, stop=middle + 0.02)

    def background():
        events = season.events.copy()
        events[:, 0] = rng.uniform(56000, 56004, len(events))
        events[:, 3] = (360 * TURNS_PER_DAY * events[:, 0] + rng.uniform(-18, 18, 40_000)) % 360
        return Analysis(catalog, replace(release, seasons=(replace(season, events=events),)), FIXED)

    real = [a.statistics(a.field.observed())["log_odds"] for a in (background() for _ in range(25))]
    analysis = background()
    scrambled = [analysis.statistics(analysis.field.scrambled(rng))["log_odds"] for _ in range(200)]
    assert stats.ks_2samp(real, scrambled).pvalue > 0.01

    def scrambled_in_right_ascension():
        events = analysis.field.events
        sky = analysis.field.sky(events._replace(ra=rng.uniform(0, 2 * np.pi, len(events.ra))))
        return analysis.statistics(sky)["log_odds"]

    naive = [scrambled_in_right_ascension() for _ in range(100)]
    assert stats.ks_2samp(real, naive).pvalue < 1e-4


def test_scrambled_times_fall_evenly_in_good_runs(detector, sources):
    field = Analysis(sources((100, 14), start=[56001], stop=[56030]), detector, FIXED).field
    events = field.scrambled(np.random.default_rng(0)).events
    day = (events.mjd - 56000 - 365 * events.season) % 10
    assert stats.kstest(day / 9.5, "uniform").pvalue > 0.01
    assert day.max() <= 9.5


def test_a_sensitivity_needs_little_more_than_a_count_without_background(detector, sources):
    analysis = Analysis(sources((100, 14), start=[56001], stop=[56002]), detector, FIXED)
    summary = stacking.sensitivity(analysis, trials=2000, resources=Resources(1)).summary
    found = summary["fit"]["sensitivity"]
    seen = found["n_signal"] * analysis.field.folded(2.0).exposure[0]
    assert seen == pytest.approx(np.log(10), rel=0.15)
    assert summary["fit"]["discovery_5sigma"] is None
    assert "too few trials" in " ".join(summary["notes"])

"""Sources at the poles, where scrambles in right ascension alone would move nothing."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.coordinates import angular_separation
from scipy import stats

from nubayes.stacking import Analysis, Options, stack, with_signal
from nubayes.stacking.model.detector import Detector
from nubayes.stacking.model.poles import CAP


@pytest.fixture(scope="module")
def piled_up(release):
    """Southern events that are uniform in the angle from the pole, and a spike on it."""
    rng, seasons = np.random.default_rng(0), []
    for season in release.seasons:
        more = rng.permutation(season.events[season.events[:, 4] < -40])[:400]
        more[:, 4] = -90 + np.append(rng.uniform(0, 9, 385), np.zeros(15))
        seasons.append(replace(season, events=np.vstack([season.events, more])))
    return Detector(replace(release, seasons=tuple(seasons)))


def observed_ts(catalog, detector):
    analysis = Analysis(catalog, detector)
    return analysis.statistics(analysis.field.observed())["ts"]


@pytest.mark.parametrize("dec", [-90, -89.9, -89, -86])
def test_a_pile_up_is_no_source(piled_up, sources, dec):
    assert observed_ts(sources((10, dec)), piled_up) < 6


def test_scrambles_follow_the_pile_up_and_pair_as_brute_force_does(piled_up, sources):
    field = Analysis(sources((10, -89), (200, -83), (40, 90)), piled_up).field
    sky = field.scrambled(np.random.default_rng(1))
    events, pairs = sky.events, sky.pairs
    before, after = (90 + np.degrees(dec) for dec in (field.events.dec, events.dec))
    assert np.all((before != after) == ((before < CAP) | (before > 180 - CAP)))
    assert stats.ks_2samp(before[before < CAP], after[after < CAP]).pvalue > 0.01
    assert events.scale == pytest.approx(events.radius**-2 / piled_up.background.shape(events))
    for j, (ra, dec) in enumerate(np.radians([field.sources.ra, field.sources.dec]).T):
        chord = 2 * np.sin(angular_separation(events.ra, events.dec, ra, dec) / 2)
        own = pairs.paired[pairs.event[pairs.start[j] : pairs.start[j + 1]]]
        assert sorted(own) == np.flatnonzero(chord < events.radius).tolist()


@pytest.mark.parametrize("dec", [-90, -88.5, 89.9, 90])
def test_a_source_at_a_pole_is_found(release, sources, dec):
    data, _ = with_signal(release, sources((10, dec)), 30, gamma=2.0)
    result = stack(Analysis(sources((10, dec)), data, Options(gamma=2)), trials=400, draws=50)
    assert max(p.value for p in result.p_values.values()) < 0.01


@pytest.mark.slow
def test_real_events_give_no_source_at_a_pole_and_hide_none(tracks, sources):
    detector = Detector(tracks)
    for dec in (-90, -89.9, -89, -87, 89.9, 90):
        assert observed_ts(sources((10, dec)), detector) < 4
    for dec in (-90, 90):
        data, _ = with_signal(tracks, sources((10, dec)), 50, gamma=2.0)
        result = stack(Analysis(sources((10, dec)), data), trials=400, draws=50)
        assert result.p_values["odds"].value < 0.01

"""Sources at the poles, where scrambles in right ascension alone would move nothing."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.coordinates import angular_separation
from scipy import stats

from nubayes.stacking import Analysis, Options, stack, with_signal
from nubayes.stacking.model.detector import Detector
from nubayes.stacking.model.injection import Injector
from nubayes.stacking.model.poles import CAP
from nubayes.stacking.model.sources.spectrum import Spectrum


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


def test_only_the_energies_that_pile_up_are_expected_at_the_pole(release):
    rng, season = np.random.default_rng(0), release.seasons[0]
    more = season.events[rng.integers(len(season.events), size=4000)]
    is_energetic = np.arange(4000) < 1000
    more[:, 1] = np.where(is_energetic, 6.1, 3.1)
    more[:, 4] = -90 + 9 * rng.random(4000) ** np.where(is_energetic, 0.5, 1)
    events = np.vstack([season.events[season.events[:, 4] > -80], more])
    detector = Detector(replace(release, seasons=(replace(season, events=events),)))
    moved = detector.scrambler(timed=False).scramble(detector.events, rng)
    angle, log_energy = 90 + np.degrees(moved.dec), detector.rows[moved.row, 1]
    for energy, share in [(6.1, 1 / 9), (3.1, 1 / 3)]:  # Of the cap's events, within a third of it.
        own = angle[(angle < CAP) & (log_energy == energy)]
        assert np.mean(own < CAP / 3) == pytest.approx(share, abs=0.06)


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


@pytest.mark.slow
def test_a_source_among_the_real_events_at_the_south_pole_keeps_its_flux(tracks, sources):
    catalog, rng = sources((10, -90)), np.random.default_rng(0)
    analysis = Analysis(catalog, tracks, Options(gamma=2))
    field, injector = analysis.field, Injector(tracks, catalog, Spectrum(), 2.0)
    added = (field.detector.prepare(*injector.draw(np.ones(1), 30, rng)[:2]) for _ in range(100))
    fits = analysis.statistics_of(field.sky(field.events, events) for events in added)
    assert np.mean([fit["n_s"] for fit in fits]) == pytest.approx(30, rel=0.1)

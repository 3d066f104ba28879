"""Pairing, acceptance and injection."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.coordinates import angular_separation, offset_by
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from nubayes import stacking
from nubayes.errors import InputError
from nubayes.stacking import Analysis, Options, simulated_catalog, with_signal
from nubayes.stacking.model.binning import ICECUBE_TRACKS
from nubayes.stacking.model.detector import Detector
from nubayes.stacking.model.scrambles import RightAscensionScrambler
from nubayes.stacking.model.simulated import area_rows
from nubayes.stacking.model.sphere import displace

FIXED = Options(gamma=2.5)
EDGES = [(0.0, 10.0), (359.999, 10.0), (360.0, -40.0), (20.0, 90.0), (200.0, -90.0), (5.0, 89.5)]
PLACES = st.sampled_from(EDGES) | st.tuples(st.floats(0, 360), st.floats(-90, 90))


def observed(analysis):
    found = analysis.statistics(analysis.field.observed())
    return found["log_odds"], found["ts"], found["n_s"]


@pytest.fixture(scope="module")
def gaussian(release):
    return Detector(release, psf="gaussian")


@settings(max_examples=20)
@given(places=st.lists(PLACES, min_size=1, max_size=6), wide=st.booleans())
def test_pairs_are_those_of_a_brute_force_search(detector, gaussian, sources, places, wide):
    field = Analysis(sources(*places), gaussian if wide else detector, FIXED).field
    sky, events = field.observed(), field.detector.events
    for j, (ra, dec) in enumerate(np.radians([field.sources.ra, field.sources.dec]).T):
        chord = 2 * np.sin(angular_separation(events.ra, events.dec, ra, dec) / 2)
        own = sky.pairs.event[sky.pairs.start[j] : sky.pairs.start[j + 1]]
        assert sorted(sky.events.row[sky.pairs.paired[own]]) == sorted(
            events.row[chord < events.radius]
        )


@pytest.mark.parametrize("place", [(0.0, 10.0), (359.9, 40.0), (0.0, 90.0), (77.0, -90.0)])
def test_a_bright_source_is_counted_at_the_edges_of_the_sky(release, sources, place):
    data, _ = with_signal(release, sources(place), 400, gamma=2.0)
    n_s = observed(Analysis(sources(place), data, Options(gamma=2.0)))[2]
    assert n_s == pytest.approx(data.n_events - release.n_events, rel=0.1)


def test_the_order_of_sources_does_not_matter(release):
    catalog = simulated_catalog(30)
    data, _ = with_signal(release, catalog, 60)
    order = np.random.default_rng(1).permutation(30)
    first, second = Analysis(catalog, data, FIXED), Analysis(catalog.select(order), data, FIXED)
    np.testing.assert_array_equal(observed(first), observed(second))
    own = [a.in_catalog_order(a.field.folded(2.5).acceptance) for a in (first, second)]
    np.testing.assert_array_equal(own[0][order], own[1])


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({}, lambda e: (e / 1e3) ** -2.5),
        ({"cutoff": 3e4}, lambda e: (e / 1e3) ** -2.5 * np.exp((1e3 - e) / 3e4)),
        ({"energy_range": (2e3, 5e5)}, lambda e: (e / 1e3) ** -2.5 * (2e3 < e < 5e5)),
        (
            {"gamma": "free", "spectrum": ((1e2, 50), (1e4, 5e-3), (1e9, 5e-18))},
            lambda e: (e / 1e3) ** -2 / max(e / 1e4, 1),
        ),
    ],
)
def test_each_source_gets_the_integral_of_its_own_area(release, sources, options, shape):
    decs, rows = [61.0, -20.0, 8.0], area_rows()
    catalog = sources(*[(10, dec) for dec in decs])
    analysis = Analysis(catalog, release, Options(**{"gamma": 2.5} | options))
    seconds = 86400 * sum(season.livetime_days for season in release.seasons)
    expected = [
        sum(
            seconds * area * integrate.quad(shape, 10**low, 10**high)[0]
            for low, high, south, north, area in rows
            if south <= dec < north
        )
        for dec in decs
    ]
    for acceptance in (
        analysis.field.folded(2.5).acceptance,
        analysis.skies.injector(analysis.signal()).acceptance,
    ):
        np.testing.assert_allclose(analysis.in_catalog_order(acceptance), expected, rtol=2e-3)


@pytest.mark.parametrize("size", [2, 40, 3000])
def test_injected_events_follow_weight_times_acceptance(detector, size):
    analysis = Analysis(simulated_catalog(size), detector, FIXED)
    injector, weight = analysis.skies.injector(analysis.signal()), analysis.prior.weight
    source = injector.draw(weight, 20_000, np.random.default_rng(0))[2]
    group, expected = np.arange(size) * min(size, 8) // size, weight * injector.acceptance
    expected = np.bincount(group, expected) * 20_000 / expected.sum()
    assert stats.chisquare(np.bincount(group[source]), expected).pvalue > 1e-3


@pytest.mark.parametrize("count", [0, 1, 49])
def test_as_many_events_are_injected_as_asked_for(detector, sources, count):
    analysis = Analysis(sources((10, 10), (50, -30)), detector, FIXED)
    injector = analysis.skies.injector(analysis.signal())
    assert len(injector.draw(np.ones(2), count, np.random.default_rng(0))[0]) == count


@pytest.mark.parametrize(("log_energy", "error"), [(9.5, 0.01), (7.2, 0.2), (0.1, 60), (3, 179)])
@pytest.mark.parametrize("psf", ["tabulated", "gaussian"])
def test_an_event_beyond_all_tables_is_worth_no_more_than_its_chance(
    release, sources, log_energy, error, psf
):
    first = release.seasons[0]
    extreme = np.vstack([first.events, [56001, log_energy, error, 100, 20]])
    data = replace(release, seasons=(replace(first, events=extreme), *release.seasons[1:]))
    values = observed(Analysis(sources((100, 20)), data, Options(psf=psf)))
    # Scrambles keep the event, and bring it as close once in about 360 degrees over its error.
    assert np.isfinite(values).all()
    assert values[1] < 4 * np.log(360 / min(error, 1)) + 4


def test_a_catalogue_that_cannot_be_seen_is_refused(release, sources):
    with pytest.raises(InputError, match="sees none"):
        Analysis(sources((10, 10)), release, Options(energy_range=(1e10, 1e11)))


@given(st.floats(-1.5, 1.5), st.floats(0, 3), st.floats(0, 2 * np.pi))
def test_offsets_on_the_sphere_are_those_of_astropy(dec, offset, bearing):
    ra, new_dec = (angle.radian for angle in offset_by(0.0, dec, bearing, offset))
    assert angular_separation(*displace(dec, offset, bearing), ra, new_dec) < 1e-7


class CountingScrambler(RightAscensionScrambler):
    calls = 0

    def turn(self, events, rng):
        type(self).calls += 1
        return super().turn(events, rng)


def test_a_detector_brings_its_own_bins_radii_and_scrambles(release, sources):
    binning = replace(
        ICECUBE_TRACKS,
        zone_edges=np.linspace(-90, 90, 13),
        region_edges=np.array([-90.0, 0, 90]),
        energy_edges=np.linspace(2, 7, 11),
        error_edges=np.array([0.1, 0.6, 10]),
        radii=np.array([3.0, 5.0]),
        rings=40,
    )
    catalog = sources((100, 20))
    data, _ = with_signal(release, catalog, 400, gamma=2.0)
    detector = Detector(
        data, None, "tabulated", binning, lambda _, e, caps, __: CountingScrambler(e, caps)
    )
    analysis = Analysis(catalog, detector, Options(gamma=2.0))
    result = stacking.stack(analysis, trials=20, draws=20, resources=stacking.Resources(1))
    assert result.fit.n_s == pytest.approx(data.n_events - release.n_events, rel=0.05)
    assert 3 < result.events["offset"].max() < 5.01
    assert CountingScrambler.calls == 20

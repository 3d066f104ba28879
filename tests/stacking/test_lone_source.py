"""A scan gives each source a detector with only the events that can come near it."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from nubayes.stacking import Analysis, Detector, Options, with_signal


@pytest.fixture(scope="module", params=["tabulated", "gaussian"])
def psf(request):
    return request.param


@pytest.fixture(scope="module")
def whole(release, sources, psf):
    bright = sources((10, -90), (10, -85), (10, 30), (10, 82))
    return Detector(with_signal(release, bright, n_signal=200)[0], psf=psf)


@settings(max_examples=8)
@given(st.floats(-90, 90), st.booleans())
@example(-90, False)
@example(-85, True)
@example(30, False)
@example(82, False)
def test_the_statistics_are_those_of_the_whole_detector(whole, psf, sources, dec, timed):
    start, stop = whole.release.seasons[0].uptime[[0, -1], [0, 1]]
    catalog = sources((10, dec), **({"start": [start], "stop": [stop]} if timed else {}))
    options = Options(gamma=2.5, psf=psf)
    ours, full = (Analysis(catalog, detector, options) for detector in (whole.around(dec), whole))
    found, expected = (one.statistics(one.field.observed()) for one in (ours, full))
    assert found == pytest.approx(expected, rel=1e-9, nan_ok=True)
    assert len(ours.field.scrambler.events.ra) < len(full.field.scrambler.events.ra) / 2


@pytest.mark.parametrize("dec", [-90, -83, 0, 81, 88])
def test_no_scramble_brings_another_event_within_its_radius(whole, dec):
    kept, scrambler = whole.around(dec).scrambler(False).events.row, whole.scrambler(False)
    for seed in range(20):
        events = scrambler.scramble(scrambler.events, np.random.default_rng(seed))
        can_pair = 2 * np.sin(np.abs(events.dec - np.radians(dec)) / 2) < events.radius
        assert can_pair.any()
        assert np.isin(events.row[can_pair], kept).all()

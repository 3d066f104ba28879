from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline
from scipy.special import expit

from nubayes.arrays import bin_index
from nubayes.data.response import EffectiveArea, Response, Smearing
from nubayes.data.thresholds import with_thresholds
from nubayes.stacking import Analysis, Catalog, Options, with_signal
from nubayes.stacking.model.binning import ICECUBE_TRACKS
from nubayes.stacking.model.signal import GAMMAS, SignalTables, at_gamma
from nubayes.stacking.model.sources.spectrum import Spectrum

BANDS = np.array([-90.0, -10, 10, 90])
DEC_EDGES = np.degrees(np.arcsin(np.linspace(-1, 1, 51)))
TRUE_EDGES, MUON_EDGES = np.arange(2, 8.1, 0.5), np.arange(1, 8.1, 0.2)
NO_EVENTS = np.zeros((0, 5))


def centres(edges):
    return (edges[1:] + edges[:-1]) / 2


def selected(dec, deepest_cut=5.0):
    """Return a toy's area by true and reconstructed energy. Its cut rises towards the south."""
    true, muon = centres(TRUE_EDGES)[:, None], centres(MUON_EDGES)
    cut = 2.5 + (deepest_cut - 2.5) * np.clip(-dec / 40, 0, 1) ** 0.5
    absorbed = np.exp(-max(dec - 10, 0) / 80 * 10 ** (0.45 * (true - 4.8)))
    migration = np.exp(-0.5 * ((muon - 0.8 * true) / 0.5) ** 2)
    return 10 ** (0.8 * true) * absorbed * migration * expit((muon - cut) / 0.15)


def toy(bands=BANDS, deepest_cut=5.0):
    """Return the toy's response, with its smearing averaged over each band."""
    joint = np.array([selected(dec, deepest_cut) for dec in centres(DEC_EDGES)])
    band = bin_index(bands, centres(DEC_EDGES))
    merged = np.array([joint[band == number].sum(axis=0) for number in range(len(bands) - 1)])
    rows = [
        [*TRUE_EDGES[e : e + 2], *bands[b : b + 2], *MUON_EDGES[m : m + 2], 0.1, 1, 0.2, 0.5, share]
        for (b, e, m), share in np.ndenumerate(merged)
    ]
    area = EffectiveArea(TRUE_EDGES, DEC_EDGES, joint.sum(axis=2))
    return Response(area, Smearing.from_rows(np.array(rows), "toy"))


def cells(smearing, dec):
    """Return the boxes and their probabilities for each true energy."""
    band, probability = bin_index(smearing.dec_edges, dec), np.diff(smearing.cumulative)
    ranges = map(slice, smearing.first[band], smearing.last[band])
    return [(smearing.boxes[cell], probability[cell]) for cell in ranges]


def energy_error(response, dec):
    """Return the error of an E^-3 source's mean log10 reconstructed energy."""
    events = selected(dec) * 10 ** (-2 * centres(TRUE_EDGES)[:, None])
    means = [share @ boxes[:, :2].mean(axis=1) for boxes, share in cells(response.smearing, dec)]
    return (events.sum(axis=1) @ means - events.sum(axis=0) @ centres(MUON_EDGES)) / events.sum()


def test_slices_recover_a_known_cut():
    listed = toy()
    sliced, southern = with_thresholds(listed, NO_EVENTS), centres(DEC_EDGES)[:25]
    assert max(abs(energy_error(listed, dec)) for dec in southern) > 0.3
    assert max(abs(energy_error(sliced, dec)) for dec in southern) < 0.1


@given(st.floats(2.5, 6.5), st.sampled_from([BANDS, BANDS[[0, 3]], np.array([-90.0, 0, 90])]))
def test_southern_slices_only_weight_the_boxes_of_their_band(deepest_cut, bands):
    listed = toy(bands, deepest_cut)
    sliced = with_thresholds(listed, NO_EVENTS).smearing
    assert set(bands) < set(sliced.dec_edges)
    for dec in centres(sliced.dec_edges[sliced.dec_edges <= 0]):
        pairs = zip(cells(sliced, dec), cells(listed.smearing, dec), strict=True)
        for (boxes, share), (band_boxes, _) in pairs:
            np.testing.assert_array_equal(boxes, band_boxes)
            assert share.min() >= 0
            assert share.sum() == pytest.approx(1)


def test_absorption_in_the_north_is_not_taken_for_a_cut():
    listed = toy()
    sliced = with_thresholds(listed, NO_EVENTS).smearing
    for dec in (12, 45, 85):
        pairs = zip(cells(sliced, dec), cells(listed.smearing, dec), strict=True)
        for (boxes, share), (band_boxes, band_share) in pairs:
            np.testing.assert_allclose(share, band_share, atol=1e-12)
            np.testing.assert_array_equal(boxes[:, 2:], band_boxes[:, 2:])
            assert np.ptp(boxes[:, :2] - band_boxes[:, :2]) < 1e-5


def test_northern_slices_follow_their_events():
    rng, count = np.random.default_rng(0), 200_000
    dec = np.degrees(np.arcsin(rng.uniform(np.sin(np.radians(10)), 1, count)))
    is_steep = dec > DEC_EDGES[-3]  # The last slice.
    is_blurred = rng.random(count) < np.where(is_steep, 0.8, 0.3)
    log_energy = rng.normal(np.where(is_steep, 2.8, 3.0), 0.3)
    events = np.column_stack([dec, log_energy, np.where(is_blurred, 1.2, 0.3), dec, dec])
    rows = [
        [2, 8, *BANDS[b : b + 2], 2, 4, 0.1, 1, *errors, share]
        for b in range(3)
        for errors, share in [
            ((0.28, 0.32), 1 - is_blurred.mean()),
            ((1.1, 1.3), is_blurred.mean()),
        ]
    ]
    area = EffectiveArea(np.array([2.0, 8]), DEC_EDGES, np.ones((50, 1)))
    sliced = with_thresholds(Response(area, Smearing.from_rows(np.array(rows), "toy")), events)
    ((level_boxes, level),), ((steep_boxes, steep),) = (cells(sliced.smearing, d) for d in (30, 80))
    assert [level[1], steep[1]] == pytest.approx([0.3, 0.8], abs=0.01)
    assert steep_boxes[:, :2] - level_boxes[:, :2] == pytest.approx(-0.1, abs=0.005)


def test_slices_without_area_keep_their_band():
    listed = toy()
    blind = listed.area.area * (np.abs(centres(DEC_EDGES)) < 50)[:, None]
    sliced = with_thresholds(replace(listed, area=replace(listed.area, area=blind)), NO_EVENTS)
    for dec in (-80, 80):
        assert energy_error(sliced, dec) == pytest.approx(energy_error(listed, dec))


def test_fine_tables_stay_as_they_are():
    response = toy(DEC_EDGES[::2])
    assert with_thresholds(response, NO_EVENTS) is response


def in_three_bands(response, rng, draws=4000):
    """Return a fine smearing table merged into the 10-year release's bands, weighted by area."""
    smearing, area, rows = response.smearing, response.area, []
    decs = np.degrees(np.arcsin(centres(np.linspace(-1, 1, 2001))))
    energy_bin = bin_index(smearing.energy_edges, centres(area.energy_edges))
    for band, energy in np.ndindex(3, len(smearing.energy_edges) - 1):
        own = decs[bin_index(BANDS, decs) == band]
        weight = area.area[:, energy_bin == energy].sum(axis=1)[bin_index(area.dec_edges, own)]
        dec = rng.choice(own, draws, p=(weight + 1e-30) / (weight + 1e-30).sum())
        start = smearing.cumulative[smearing.first[bin_index(smearing.dec_edges, dec), energy]]
        boxes = smearing.boxes[np.searchsorted(smearing.cumulative, start + rng.random(draws)) - 1]
        edges = np.tile([*smearing.energy_edges[energy:][:2], *BANDS[band:][:2]], (draws, 1))
        rows.append(np.column_stack([edges, boxes[:, :2], 10 ** boxes[:, 2:], np.ones(draws)]))
    return Smearing.from_rows(np.vstack(rows), "three bands")


def events_of(release, name):
    return np.vstack([season.events for season in release.seasons if season.response == name])


def best_index(truth, model, dec, gamma):
    """Return the index at which `model` best describes the classes of endless signal events."""

    def shares(responses):
        tables = SignalTables.build(responses, Spectrum(), ICECUBE_TRACKS)
        segment = bin_index(tables.segment_edges, dec)
        events = np.exp(tables.log_rate[:, segment, :, None]) * tables.probability[:, segment]
        events = events.reshape(len(GAMMAS), len(dec), -1)
        return events / events.sum(axis=2, keepdims=True)

    scores = (at_gamma(shares(truth), gamma) * np.log(shares(model) + 1e-6)).sum(axis=2)
    return CubicSpline(GAMMAS, scores)(np.arange(1, 4, 0.002)).argmax(axis=0) * 0.002 + 1


@pytest.mark.slow
@pytest.mark.parametrize(("gamma", "decs"), [(2, [-60, -45, 70, 80]), (3, [-52, -45, -37, 70, 80])])
def test_three_real_seasons_in_three_bands_keep_the_index(decade, gamma, decs):
    rng = np.random.default_rng(0)
    names = ("IC40", "IC79", "IC86_I")
    fine = [decade.responses[name] for name in names]
    sliced = [
        with_thresholds(replace(r, smearing=in_three_bands(r, rng)), events_of(decade, name))
        for name, r in zip(names, fine, strict=True)
    ]
    np.testing.assert_allclose(best_index(fine, sliced, np.array(decs), gamma), gamma, atol=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("dec", [-60.0, -30.0, -8.0])
def test_real_tables_in_three_bands_give_a_southern_source_its_index(decade, dec):
    assert "wide bands" not in str(decade.notes)
    listed, rng = {}, np.random.default_rng(0)
    for name, response in decade.responses.items():
        # The stand-in has one smearing table for all of IC86.
        fine = decade.responses[name.replace("IC86_II", "IC86_I")]
        listed[name] = replace(response, smearing=in_three_bands(fine, rng))
    sliced = {name: with_thresholds(r, events_of(decade, name)) for name, r in listed.items()}
    source = Catalog(np.array(["source"]), [100.0], [dec], [1.0])
    data, _ = with_signal(decade, source, 1000, gamma=3.0)

    def bias(responses):
        analysis = Analysis(source, replace(data, responses=responses), Options(scatter=0))
        return analysis.statistics(analysis.field.observed())["gamma"] - 3

    assert abs(bias(sliced)) < 0.15 < abs(bias(listed))

"""Upper limits and fits where most results are: at no signal, or a weak one."""

import math

import numpy as np
import pytest
from scipy import stats

from nubayes.stacking import Analysis, Catalog, Options, read_catalog, stack
from nubayes.stacking.engine.gibbs.sampler import sample
from nubayes.stacking.engine.likelihood import fit_total, log_likelihood
from nubayes.stacking.engine.odds import scan_scale
from nubayes.stacking.engine.prior import PopulationPrior, Range
from nubayes.stacking.engine.table import FixedDataset, RatioTable
from nubayes.stacking.model.detector import Detector

POISSON_LIMIT = math.log(10)  # Events, at 90%, when none is seen.
EMPTY_SECOND = {"start": [56001.0], "stop": [56001.00001]}


def equal_weights(ra, dec):
    return Catalog(np.arange(len(ra)).astype(str), ra, dec, np.ones(len(ra)))


def table_and_shares(analysis, sky, gamma):
    return sky.table(gamma=gamma), analysis.prior.shares(sky.acceptance(gamma=gamma))[0]


def mean_slopes(analysis, gammas, trials):
    """Return the mean slope of ln L at zero signal over scrambles, in standard deviations."""
    rng = np.random.default_rng(0)
    skies = (analysis.field.scrambled(rng) for _ in range(trials))
    found = [[table_and_shares(analysis, sky, gamma) for gamma in gammas] for sky in skies]
    slopes = np.array([[log_likelihood(t, 1e-4 * shares) for t, shares in row] for row in found])
    return slopes.mean(axis=0) / slopes.std(axis=0)


@pytest.fixture(scope="module")
def blazars(shared_data, tracks):
    listed = read_catalog(shared_data / "catalogs" / "table-4LAC-DR3-h.fits")
    return equal_weights(listed.ra, listed.dec), Detector(tracks)


@pytest.mark.parametrize("psf", ["tabulated", "gaussian"])
def test_a_deep_catalogue_is_level_at_zero_signal(release, psf):
    rng = np.random.default_rng(1)
    catalog = equal_weights(
        rng.uniform(0, 360, 6000), np.degrees(np.arcsin(rng.uniform(-1, 1, 6000)))
    )
    analysis = Analysis(catalog, release, Options(psf=psf))
    assert mean_slopes(analysis, (2.0, 3.5), 150) == pytest.approx(0, abs=3.5 / math.sqrt(150))


@pytest.mark.slow
@pytest.mark.parametrize("north", [True, False])
@pytest.mark.parametrize("gamma", [2.0, 3.5])
def test_limits_cover_and_fits_are_unbiased_on_real_events(blazars, gamma, north):
    catalog, detector = blazars
    catalog = catalog.select((catalog.dec > -5) == north)
    analysis = Analysis(catalog, detector, Options(gamma=gamma, scatter=0))
    trials, rng = 200, np.random.default_rng(2)
    assert mean_slopes(analysis, [gamma], trials) == pytest.approx(0, abs=3.5 / math.sqrt(trials))
    events, fits, limits = 0.7 * analysis.prior.scale(math.nan, gamma=gamma), [], []
    for _ in range(trials):
        sky, _ = analysis.skies.with_signal(rng, analysis.signal(), events, 0.0)
        table, shares = table_and_shares(analysis, sky, gamma)
        totals, probability = scan_scale(table, shares, 0.0, 1e5, tolerance=0.05).posterior()
        limits.append(np.interp(0.9, probability.cumsum(), totals))
        fits.append(fit_total(table, shares).n_s)
    assert np.mean(np.array(limits) > events) > 0.9 - 3 * math.sqrt(0.9 * 0.1 / trials)
    assert np.mean(fits) == pytest.approx(events, rel=0.1)


@pytest.mark.parametrize(
    "options",
    [{"scatter": 0}, {"scatter": 2}, {"scatter": "free"}, {"scatter": 2, "prior": "uniform"}],
)
def test_an_empty_window_gives_poissons_limit(detector, sources, options):
    analysis = Analysis(sources((100, 14), **EMPTY_SECOND), detector, Options(gamma=2, **options))
    result = stack(analysis, trials=0, draws=1000)
    found, exposure = result.estimates["n_signal"], analysis.field.folded(2.0).exposure[0]
    assert result.upper_limits[0].bayesian.n_signal == found.upper_90
    assert found.upper_90 == pytest.approx(POISSON_LIMIT / exposure, abs=4 * found.upper_90_error)
    assert found.upper_90_error < 0.15
    if options["scatter"] == "free":  # No events say nothing of the scatter.
        scatter = result.estimates["scatter_dex"]
        assert scatter.median == pytest.approx(0.75, abs=4 * scatter.median_error)


def test_the_flat_prior_matches_a_grid_in_the_total_and_its_split():
    ratios, weight, width = np.array([[4.0, 0.3], [2.0, 1.0], [0, 0.5]]), np.array([1.0, 3.0]), 0.8
    total, log_ratio = np.linspace(0.01, 30, 1500)[:, None], np.linspace(-20, 20, 801)
    first = total / (1 + np.exp(-log_ratio))
    density = stats.norm.pdf(log_ratio, math.log(1 / 3), math.sqrt(2) * math.log(10) * width)
    density = density * np.exp(-total)
    for a, b in ratios:
        density = density * (1 + a * first + b * (total - first))
    exact = [(density * n).sum() / density.sum() for n in (first, total - first)]

    prior = PopulationPrior(weight, 1.0, flat_posterior=True, scatter_dex=Range.fixed(width))
    posterior = sample(FixedDataset(RatioTable.from_sparse(ratios)), prior, draws=2000)
    errors = posterior.source_counts_sd / math.sqrt(
        min(d.ess for d in posterior.diagnostics.values())
    )
    assert np.all(np.abs(posterior.source_counts - exact) < 4 * errors)


def test_sources_without_livetime_change_no_result(detector, sources):
    places = [(100 + 10 * k, 14) for k in range(10)]
    start = np.append(56001.0, np.full(9, 40000.0))
    catalog = sources(*places, start=start, stop=start + 5)
    whole, alone = (
        stack(Analysis(listed, detector, Options(gamma=2)), trials=0, draws=100)
        for listed in (catalog, catalog.select([0]))
    )
    assert (whole.upper_limits, whole.estimates) == (alone.upper_limits, alone.estimates)
    assert whole.sources["flux_upper_90"].isna().tolist() == [False] + 9 * [True]


@pytest.mark.slow
def test_the_frequentist_limit_covers_under_the_scatter_that_the_analysis_assumes(
    detector, sources
):
    catalog = sources(*[(30 * k, 20 if k < 2 else -60) for k in range(8)])
    analysis = Analysis(catalog, detector, Options(gamma=2.5, scatter=1))
    limit = stack(analysis, trials=0, draws=100, limits=True).upper_limits[0].frequentist["odds"]
    rng, signal = np.random.default_rng(3), analysis.signal(scatter_dex=1.0)
    skies = (analysis.skies.with_signal(rng, signal, limit.n_signal, 0.0)[0] for _ in range(600))
    passed = [row["log_odds"] > limit.threshold for row in analysis.statistics_of(skies)]
    assert np.mean(passed) == pytest.approx(0.9, abs=0.04)

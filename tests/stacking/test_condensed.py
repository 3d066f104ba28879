"""A deep catalogue's condensed sky, against the same sky with every source resolved."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nubayes.stacking import Analysis, Catalog, Options, read_catalog, simulated_release, stack
from nubayes.stacking.engine.gibbs.sampler import sample
from nubayes.stacking.engine.likelihood import fit_total, log_likelihood
from nubayes.stacking.engine.odds import marginal_log_ratio
from nubayes.stacking.engine.prior import PopulationPrior
from nubayes.stacking.engine.statistics import evaluate
from nubayes.stacking.engine.table import Crowd, FixedDataset, RatioTable
from nubayes.stacking.model.condensed import pool, selection
from nubayes.stacking.model.condensed.crowds import add_powers, crowd_with
from nubayes.stacking.model.condensed.sky import CondensedSky
from nubayes.stacking.model.detector import Detector
from nubayes.stacking.model.field import event_sums, pair_ratios
from nubayes.stacking.model.sphere import cos_and_sin
from nubayes.stacking.trials.p_values import NullTrials


@pytest.fixture(scope="module")
def crowded():
    return Detector(simulated_release(100_000))


@pytest.fixture(scope="module")
def deep():
    """Sources spread through space, on two thirds of the sky, so that the faint ones cluster."""
    rng, size = np.random.default_rng(0), 4000
    ra, dec = rng.uniform(0, 240, size), np.degrees(np.arcsin(rng.uniform(-1, 1, size)))
    return Catalog(np.arange(size).astype(str), ra, dec, np.arange(3.0, size + 3) ** (-2 / 3))


@pytest.fixture(scope="module")
def analysis(deep, crowded):
    return Analysis(deep, crowded)


def injected(analysis, gamma, share_of_discovery, seed):
    events, rng = share_of_discovery * analysis.plan.discovery(gamma), np.random.default_rng(seed)
    return analysis.skies.with_signal(rng, analysis.signal(gamma, None), events, 0.0)[0]


def faintest_in_north(analysis):
    return np.argmin(np.where(analysis.field.sources.dec > 0, analysis.prior.weight, np.inf))


def from_one_source(analysis, source, gamma, count):
    rng, flux = np.random.default_rng(count), np.arange(len(analysis.order)) == source
    rows, season, _ = analysis.skies.injector(analysis.signal(gamma)).draw(1.0 * flux, count, rng)
    return analysis.field.scrambled(rng, analysis.detector.prepare(rows, season))


def assert_agrees(analysis, sky):
    """Return ln O, having checked it and the fit against the full table's."""
    condensed = CondensedSky(analysis.plan, sky)
    found = evaluate(condensed, condensed.prior_for(analysis.prior))
    full = evaluate(sky, analysis.prior)
    assert found.converged
    assert found.log_odds == pytest.approx(full.log_odds, abs=0.1, rel=0.01)
    assert found.ts / 2 == pytest.approx(full.ts / 2, abs=0.1, rel=0.01)
    return full.log_odds


def crowd_and_copies(seed):
    """Return a table with crowds, and the same with each crowd's events written out."""
    rng = np.random.default_rng(seed)
    shared = rng.exponential(1, (6, 3)) * (rng.random((6, 3)) < 0.7)
    ratio = rng.uniform(0, 0.1, (3, 2)).astype(np.float32).astype(float)
    crowd = Crowd(rng.integers(0, 15, (3, 2)).astype(float), ratio)
    groups = np.eye(3).repeat(2, axis=0) * ratio.reshape(-1, 1)
    copies = groups.repeat(crowd.size.ravel().astype(int), axis=0)
    written_out = RatioTable.from_sparse(np.vstack([shared, copies]))
    return RatioTable.from_sparse(shared)._replace(crowd=crowd), written_out


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.floats(0.1, 20), st.sampled_from([0.0, 0.5, 1.0]))
def test_a_crowd_counts_as_its_events(seed, scale, scatter):
    tables, shares = crowd_and_copies(seed), np.array([0.2, 0.3, 0.5])
    for compute in (
        lambda table: log_likelihood(table, scale * shares),
        lambda table: fit_total(table, shares).ts,
        lambda table: marginal_log_ratio(table, scale * shares, scatter),
    ):
        assert compute(tables[0]) == pytest.approx(compute(tables[1]), abs=1e-3)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(0, 400), st.floats(1e-4, 0.1))
def test_two_groups_give_the_likelihood_of_many_weak_events(seed, count, scale):
    ratio = (scale * np.random.default_rng(seed).exponential(1, count)).astype(np.float32)
    sums = np.zeros((4, 1))
    add_powers(np.array([0, count]), ratio, sums)
    crowd = crowd_with(sums)
    for n in (0.1 / scale, 1 / scale):
        terms = n * ratio.astype(float)
        error = abs((crowd.size * np.log1p(n * crowd.ratio)).sum() - np.log1p(terms).sum())
        # The series of the logarithm agrees up to its fourth power.
        assert error <= min((terms**5).sum() / 5 + 1e-9, 0.03 * np.log1p(terms).sum())


def test_the_sampler_takes_a_crowd_as_its_events():
    prior = PopulationPrior(np.array([1.0, 2.0, 3.0]), 200.0)
    crowded, plain = (sample(FixedDataset(t), prior, draws=1500) for t in crowd_and_copies(1))
    ess = min(found.diagnostics["n_signal"].ess for found in (crowded, plain))
    error = plain.source_counts_sd * math.sqrt(2 / ess)
    assert np.all(np.abs(crowded.source_counts - plain.source_counts) < 4 * error)


def test_the_fast_cosine_and_sine_are_precise():
    angles = np.linspace(0, 2 * np.pi, 10_001)
    assert np.abs(cos_and_sin(angles) - np.array([np.cos(angles), np.sin(angles)])).max() < 1e-12


@pytest.mark.parametrize("merged", [False, True])
def test_the_histogram_adds_up_the_pairs(analysis, monkeypatch, merged):
    if merged:
        monkeypatch.setattr(pool, "_MERGED_PAIRS", 0)
    field, weight, rng = analysis.field, analysis.prior.weight, np.random.default_rng(0)
    sources = pool.Pool.of(field, weight, np.full(len(weight), 1e-3))
    assert (len(sources.sources.vector) < 4 * len(weight)) == merged
    sky = field.scrambled(rng)
    kept = rng.random(len(sky.events.ra)) < 0.3
    for node, gamma in ((20, 2.0), (50, 3.5)):
        found = sources.summed_ratios(sources.histogram(sky, kept), analysis.plan.by_segment[node])
        sums = event_sums(sky.pairs, pair_ratios(sky.pairs, field.folded(gamma)), weight)
        exact = sums[~kept[sky.pairs.paired]].sum()
        assert found.sum() == pytest.approx(exact, rel=2e-3 if merged else 2e-5)


@pytest.mark.parametrize("scatter", [0.0, 0.5, 0.7])
def test_the_odds_are_those_of_the_full_table(deep, crowded, scatter):
    analysis = Analysis(deep, crowded, Options(scatter=scatter))
    cases = [(2.5, 1e-6), (2.0, 0.8), (2.5, 0.5), (3.5, 0.8), (3.0, 1.5)]
    odds = [assert_agrees(analysis, injected(analysis, *case, k)) for k, case in enumerate(cases)]
    assert min(odds) < 1 and max(odds) > 10


@pytest.mark.parametrize("stretch", [1.5, 0.375], ids=["the whole sky", "a quarter of it"])
def test_the_odds_at_a_fixed_index_are_those_of_the_full_table(deep, crowded, stretch):
    analysis = Analysis(replace(deep, ra=stretch * deep.ra), crowded, Options(gamma=2.5))
    for seed in range(6):
        assert assert_agrees(analysis, injected(analysis, 2.5, 1.0, seed)) > 3


@pytest.mark.parametrize(("gamma", "counts"), [(2.0, (15, 30, 60)), (3.5, (50, 100, 200))])
def test_the_faintest_source_is_found_if_it_proves_bright(analysis, gamma, counts):
    faintest = faintest_in_north(analysis)
    assert not analysis.plan.selector.bright[faintest]
    odds = [assert_agrees(analysis, from_one_source(analysis, faintest, gamma, n)) for n in counts]
    assert odds[0] < 5 < odds[-1]


@pytest.mark.parametrize("dec_range", [(10, 12), (-2, 2), (84, 90)])
def test_equal_sources_in_a_small_patch_may_all_be_resolved(crowded, dec_range):
    rng, size = np.random.default_rng(0), 2000
    ra, dec = rng.uniform(0, 40, size), rng.uniform(*dec_range, size)
    analysis = Analysis(Catalog(np.arange(size).astype(str), ra, dec, np.ones(size)), crowded)
    assert analysis.plan.selector.bright.all()
    for seed, share in enumerate((1e-6, 0.05, 0.15)):
        assert_agrees(analysis, injected(analysis, 2.5, share, seed))


def test_equal_sources_may_all_be_pooled(deep, crowded, monkeypatch):
    monkeypatch.setattr(selection, "_POOLING_ERROR", np.inf)
    monkeypatch.setattr(selection, "_SMALLER_ERROR", np.inf)
    analysis = Analysis(replace(deep, weight=np.ones(len(deep))), crowded, Options(scatter=0))
    assert not analysis.plan.selector.bright.any()
    assert_agrees(analysis, injected(analysis, 2.5, 0.3, 0))


def test_a_blazing_source_keeps_every_event_that_it_pairs_with(analysis):
    faintest = faintest_in_north(analysis)
    sky = from_one_source(analysis, faintest, 3.5, 200)
    own = sky.pairs.event[sky.pairs.start[faintest] : sky.pairs.start[faintest + 1]]
    assert len(own) > 100
    assert analysis.plan.selector.select(sky).is_kept[sky.pairs.paired[own]].all()


def test_an_overwhelming_excess_is_resolved_in_full(analysis):
    sky = injected(analysis, 2.5, 8.0, 0)
    assert analysis.statistics(sky)["log_odds"] == evaluate(sky, analysis.prior).log_odds


@pytest.mark.parametrize(
    "options", [{"resolve_all": True}, {"scatter": 1.0}, {"scatter": "free"}, {"psf": "gaussian"}]
)
def test_what_cannot_be_pooled_is_resolved(deep, crowded, options):
    assert Analysis(deep, crowded, Options(gamma=2.5, **options)).plan is None


def test_every_source_and_pair_has_the_full_tables_posterior(deep, crowded):
    analysis = Analysis(deep, crowded, Options(gamma=2.5))
    sky = injected(analysis, 2.5, 1.2, 3)
    found, full = analysis.posterior(sky, analysis.prior, 0), sample(sky, analysis.prior, seed=1)
    for name in ("flux", "n_signal"):
        ours, theirs = found.estimate(name), full.estimate(name)
        assert abs(ours.median - theirs.median) < 4 * math.hypot(
            ours.median_error, theirs.median_error
        )
        assert found.draws[name].std() == pytest.approx(full.draws[name].std(), rel=0.15)
    assert found.source_counts.sum() == pytest.approx(found.draws["n_signal"].mean(), rel=0.01)

    # A faint source's draws are nearly independent, and their mean has an error of about 4%.
    pooled = ~analysis.plan.selector.bright
    for ours, theirs, spread in (
        (found.source_counts, full.source_counts, 0.06),
        (found.source_flux, full.source_flux, 0.06),
        (*(np.quantile(p.source_flux_draws, 0.9, axis=0) for p in (found, full)), 0.1),
    ):
        offset = np.log(ours / theirs)[pooled]
        assert abs(offset.mean()) < 0.06 and offset.std() < spread
    # One source's variance is poorly sampled, so only the mean over all of them is compared.
    variances = (full.source_counts_sd / found.source_counts_sd)[pooled] ** 2
    assert variances.mean() == pytest.approx(1, abs=0.1)
    likely = full.membership > 0.01
    assert likely.sum() > 1000
    assert np.log(found.membership[likely] / full.membership[likely]).std() < 0.08
    assert found.membership.sum() == pytest.approx(full.membership.sum(), rel=0.05)


def test_a_stack_lists_every_source_of_a_deep_catalogue(analysis):
    result = stack(analysis, trials=0, draws=100)
    assert result.sources[["n_signal", "n_signal_sd", "flux_upper_90"]].gt(0).all(axis=None)
    assert len(result.sources) == len(analysis.catalog) and result.events["offset"].max() <= 2.51


@pytest.mark.slow
def test_weighted_scrambles_of_a_deep_catalogue_give_the_plain_tail(deep, crowded):
    analysis, rng = Analysis(deep, crowded, Options(gamma=3.5)), np.random.default_rng(0)
    drawn = (analysis.skies.weighted(rng, 3.0) for _ in range(400))
    values, log_weights = np.array(
        [(analysis.statistics(sky)["ts"], record["log_weight"]) for sky, record in drawn]
    ).T
    plain = [analysis.statistics(analysis.field.scrambled(rng))["ts"] for _ in range(600)]
    weighted, level = NullTrials(values, log_weights), np.quantile(plain, 0.9)
    tail = weighted.tail(level)
    assert abs(tail.probability - 0.1) < 3.5 * math.hypot(tail.error, math.sqrt(0.09 / 600))
    assert not weighted.p_value(weighted.threshold(1e-3)).is_bound


@pytest.mark.parametrize("weight", ["Energy_Flux100", "1"])
def test_blazars_on_real_events_have_the_full_tables_odds(shared_data, tracks, weight):
    listed = read_catalog(shared_data / "catalogs" / "table-4LAC-DR3-h.fits", weight=weight)
    analysis = Analysis(listed, tracks)
    assert_agrees(analysis, analysis.field.observed())
    for seed, gamma in enumerate((2.0, 2.5, 3.5)):
        assert_agrees(analysis, injected(analysis, gamma, 0.7, seed))


def test_real_events_far_above_the_smoothed_background_may_hit_faint_sources(shared_data, tracks):
    listed = read_catalog(shared_data / "catalogs" / "table-4LAC-DR3-h.fits", weight="1")
    analysis = Analysis(listed, tracks, Options(gamma=1.5))
    field, faint = analysis.field, np.flatnonzero(~analysis.plan.selector.bright)
    lonely = np.flatnonzero(field.detector.background.expected[field.events.cell] < 0.1)
    nearest = faint[np.abs(field.dec[faint] - field.events.dec[lonely, None]).argmin(axis=1)]
    ra = field.events.ra.copy()
    ra[lonely] = field.ra[nearest]
    assert_agrees(analysis, field.sky(field.events._replace(ra=ra)))

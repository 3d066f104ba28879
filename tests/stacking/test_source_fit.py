import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse

from nubayes.errors import InputError
from nubayes.stacking import Analysis, Options, read_catalog
from nubayes.stacking.engine.likelihood import fit_total, log_likelihood
from nubayes.stacking.engine.source_fit.batch import Batch
from nubayes.stacking.engine.source_fit.newton import slopes
from nubayes.stacking.engine.source_fit.statistic import source_ts
from nubayes.stacking.engine.table import RatioTable, Subtraction
from nubayes.stacking.paper import Simulation
from nubayes.stacking.paper.nearest import keep_nearest

LN10 = np.log(10)


def paper_trials(count, scatter_dex, seed=0):
    """Alternate background and signal, with weights scattered about the truth."""
    simulation, rng = Simulation(), np.random.default_rng(seed)
    for k in range(count):
        sources = simulation.draw_sources(rng)
        weights = sources.expected * 10 ** rng.normal(0, scatter_dex, len(sources.expected))
        truth = sources.expected * (k % 3) * 16 / sources.expected.sum()
        yield simulation.observe(rng, sources, truth), weights / weights.sum()


def grid_ts(table, shares, width):
    """Try every point of a fine grid of the normalisation and of each isolated source's count."""
    x, log_total = np.arange(-24, 7, 0.01), np.arange(-7, 10, 0.06)
    profile = np.zeros(len(log_total))
    reach = np.arange(-int(4 * width / 0.01), int(7 * width / 0.01))
    for j, share in enumerate(shares):
        q, n = table.ratio[table.start[j] : table.start[j + 1]], share * np.exp(x + 7)
        curve = np.log1p(n[:, None] * q).sum(axis=1) - table.exposure[j] * n
        index = np.rint((log_total - 7 - x[0]) / 0.01).astype(int)[:, None] + reach
        profile += (curve.take(index, mode="clip") - 0.5 * (0.01 * reach / width) ** 2).max(axis=1)
    return 2 * max(profile.max(), 0)


def multistart_ts(ratios, exposure, shares, widths, rng, starts):
    def loss(point):
        n, z = shares * np.exp(point[0] + widths * point[1:] - widths**2 / 2), point[1:]
        factor = 1 + ratios @ n
        slope = n * (ratios.T @ (1 / factor) - exposure)
        value = np.log(factor).sum() - exposure @ n - z @ z / 2
        return -value, -np.r_[slope.sum(), widths * slope - z]

    bounds = [(-12, 14)] + [(-9, 9)] * len(shares)
    points = [np.r_[rng.uniform(-1, 6), rng.normal(0, 1.5, len(shares))] for _ in range(starts)]
    fits = [optimize.minimize(loss, point, jac=True, bounds=bounds) for point in points]
    return 2 * max(0, *(-fit.fun for fit in fits))


def crowd(rng):
    """A few sources on a line, sharing events, with unequal widths and exposures."""
    size = rng.integers(2, 7)
    place, exposure = rng.uniform(0, 6, size), rng.uniform(0.5, 1, size)
    signal = np.repeat(place, rng.poisson(rng.lognormal(0, 1.5, size)))
    events = np.r_[rng.normal(signal), rng.uniform(-3, 9, 12)]
    ratios = rng.lognormal(0, 1.5, (len(events), 1)) * np.exp(-0.5 * (events[:, None] - place) ** 2)
    widths = rng.choice([0, 0.7, 1.2, 2.3], size)
    return ratios, exposure, rng.dirichlet(np.ones(size)), widths


def subtracted_crowd(rng):
    """A `crowd` in two zones, with four classes of events and two terms like the balance's."""
    ratios, exposure, shares, widths = crowd(rng)
    event_class = rng.integers(0, 5, len(ratios), np.int32)
    counts = np.bincount(event_class, minlength=5)[1:] + rng.poisson(20, 4)
    subtraction = Subtraction(
        event_class,
        source_zone=rng.integers(0, 3, len(shares), np.int32),
        class_zone=np.array([0, 1, 1, 2, 2, 1, 2], np.int32),
        share=np.r_[0, rng.uniform(-0.1, 1, 4) / counts, -0.01, -1],
        observed=np.r_[0, counts, rng.normal(0, [2, 0.02])],
        expected=np.r_[0, counts * rng.uniform(0.9, 1.1, 4), 0, 0],
        n_zones=3,
    )
    table = RatioTable.from_sparse(ratios, exposure)
    return table._replace(subtraction=subtraction), shares, widths


def scipy_ts(table, shares, widths, rng, starts):
    """Maximise the engine's `log_likelihood` less the penalty, with numerical gradients."""

    def loss(point):
        counts = shares * np.exp(point[0] + widths * point[1:] - widths**2 / 2)
        return point[1:] @ point[1:] / 2 - log_likelihood(table, counts)

    bounds, exact = [(-12, 14)] + [(-9, 9)] * len(shares), {"ftol": 1e-13}
    points = [np.r_[rng.uniform(-1, 6), rng.normal(0, 1.5, len(shares))] for _ in range(starts)]
    fits = [optimize.minimize(loss, point, bounds=bounds, options=exact) for point in points]
    return 2 * max(0, *(-fit.fun for fit in fits))


@pytest.mark.parametrize("scatter_dex", [0.3, 0.5, 1.0])
def test_reaches_the_maximum_of_a_fine_grid(scatter_dex):
    trials = [(keep_nearest(table), shares) for table, shares in paper_trials(6, scatter_dex)]
    tables, shares = zip(*trials, strict=True)
    expected = np.array([grid_ts(*trial, LN10 * scatter_dex) for trial in trials])
    excess = source_ts(tables, shares, LN10 * scatter_dex) - expected
    assert expected.max() > 10
    assert excess.min() > -1e-3
    assert excess.max() < 0.03  # The grid's own shortfall.


def test_overlapping_sources_reach_the_best_of_many_starts():
    rng = np.random.default_rng(1)
    cases = [crowd(rng) for _ in range(30)]
    tables = [RatioTable.from_sparse(ratios, exposure) for ratios, exposure, _, _ in cases]
    ts = source_ts(tables, [case[2] for case in cases], [case[3] for case in cases])
    assert ts == pytest.approx([multistart_ts(*case, rng, 20) for case in cases], abs=2e-3)


def test_one_of_two_coincident_sources_takes_a_bright_signal():
    ratios, rng = np.full((40, 3), 5.0) * [1, 1, 0], np.random.default_rng(2)
    exposure, shares, widths = np.ones(3), np.array([1e-3, 1e-3, 0.998]), np.full(3, 2.3)
    ts = source_ts([RatioTable.from_sparse(ratios)], shares, widths)
    assert ts[0] == pytest.approx(
        multistart_ts(ratios, exposure, shares, widths, rng, 30), abs=2e-3
    )


def test_zero_width_is_the_fixed_weight_fit_and_the_limit_of_small_widths():
    tables, shares = zip(*paper_trials(60, 0.3), strict=True)
    fixed = np.array([fit_total(*trial).ts for trial in zip(tables, shares, strict=True)])
    for width in (0.0, 1e-4):
        assert source_ts(tables, shares, width) == pytest.approx(fixed, abs=1e-4)
    assert (fixed == 0).any()
    assert np.all(source_ts(tables, shares, 0.0)[fixed == 0] == 0)


@pytest.mark.slow
def test_a_table_does_not_depend_on_its_batch():
    tables, shares = zip(*paper_trials(150, 1.0), strict=True)
    together = source_ts(tables, shares, LN10)
    assert source_ts(tables[::-1], shares[::-1], LN10)[::-1] == pytest.approx(together, abs=1e-10)
    alone = [source_ts([tables[k]], shares[k], LN10)[0] for k in range(10)]
    assert alone == pytest.approx(together[:10], abs=1e-10)


def test_a_large_overlapping_table_beats_a_local_fit():
    rng = np.random.default_rng(3)
    ratios = sparse.random_array((60_000, 3000), density=1 / 600, rng=rng, format="csr")
    ratios.data = 0.0145 * rng.lognormal(-1.5, 1.5, ratios.nnz).astype(np.float32)
    shares, widths, exposure = rng.dirichlet(np.ones(3000)), np.full(3000, 1.15), np.full(3000, 0.9)
    ts = source_ts([RatioTable.from_sparse(ratios, exposure)], shares, widths)[0]
    local = multistart_ts(ratios, exposure, shares, widths, rng, 1)
    assert local > 5
    assert local - 1e-2 < ts < 1.05 * local


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.floats(-3, 8))
def test_value_slope_and_curvature_are_those_of_the_engines_likelihood(seed, log_scale):
    """At the larger normalisations, the subtracted signal exceeds the classes' counts."""
    rng, step = np.random.default_rng(seed), 1e-4
    parts = [(table, shares, 0 * shares) for table, shares, _ in map(subtracted_crowd, [rng] * 3)]
    batch, _ = Batch.join(parts, torch.device("cpu")).take(torch.tensor([2, 1, 1]))
    z = torch.zeros_like(batch.centre)
    terms = batch.terms(z.new_full((3,), log_scale), z)
    value, (slope, bend) = batch.objective(terms, z), map(batch.by_table, slopes(batch, terms))
    table, shares, _ = parts[1]
    scales = np.exp(log_scale + step * np.arange(-1, 2))
    below, here, above = (log_likelihood(table, scale * shares) for scale in scales)
    assert value[2].item() == pytest.approx(here, rel=1e-10, abs=1e-10)
    assert slope[2].item() == pytest.approx((above - below) / (2 * step), rel=1e-6, abs=1e-6)
    if terms.b.min() > 0.15:  # The curvature leaves out that of b itself.
        assert bend[2].item() == pytest.approx((2 * here - above - below) / step**2, abs=1e-3)


def test_with_subtraction_it_reaches_the_best_of_many_starts():
    rng = np.random.default_rng(4)
    cases = [subtracted_crowd(rng) for _ in range(20)]
    ts = source_ts(*zip(*cases, strict=True))
    assert ts == pytest.approx([scipy_ts(*case, rng, 10) for case in cases], abs=2e-3)


def test_tables_with_and_without_subtraction_share_a_batch():
    rng = np.random.default_rng(5)
    cases = [subtracted_crowd(rng) for _ in range(6)]
    cases[3:3] = [
        (table, shares, np.full(len(shares), LN10)) for table, shares in paper_trials(3, 1)
    ]
    alone = [source_ts([table], shares, widths)[0] for table, shares, widths in cases]
    assert source_ts(*zip(*cases, strict=True)) == pytest.approx(alone, abs=1e-10)


@pytest.mark.parametrize("spread", [10, 360], ids=["clustered", "uniform"])
def test_without_scatter_a_search_gives_the_classical_ts(detector, sources, spread):
    rng = np.random.default_rng(6)
    catalog = sources(*rng.uniform((0, 0), (spread, 30), (40, 2)))
    analysis = Analysis(catalog, detector, Options(scatter=0, source_fit=True))
    draw, signal = analysis.skies.with_signal, analysis.signal()
    skies = [draw(rng, signal, events, 0)[0] for events in (0.01, 30, 3000) for _ in range(3)]
    rows = analysis.statistics_of(skies)
    assert analysis.field.plan.counts_all_events == (spread == 10)
    assert [row["source_ts"] for row in rows] == pytest.approx(
        [row["ts"] for row in rows], abs=1e-4
    )


@pytest.mark.slow
def test_real_signals_that_swamp_their_classes_reach_the_maximum(tracks, sources):
    rng = np.random.default_rng(7)
    catalog = sources(*rng.uniform((0, -70), (360, -50), (8, 2)))
    analysis = Analysis(catalog, tracks, Options(scatter=1, source_fit=True))
    draw, signal = analysis.skies.with_signal, analysis.signal(1.5, 1.0)
    skies = [draw(rng, signal, events, 0)[0] for events in (3, 30, 300, 1000, 3000, 3000)]
    problems = [row["source_ts"] for row in analysis.before_last_step(skies)]
    expected = [scipy_ts(p.table, p.shares, p.widths, rng, 15) for p in problems]
    assert [row["source_ts"] for row in analysis.statistics_of(skies)] == pytest.approx(
        expected, abs=2e-3
    )


@pytest.mark.slow
def test_real_scrambles_give_an_excess_as_often_as_the_classical_fit(shared_data, tracks):
    """With the background taken as known, only a sixth of them would."""
    blazars = read_catalog(shared_data / "catalogs/table-4LAC-DR3-h.fits", weight="Energy_Flux100")
    catalog, rng = blazars.select(np.argsort(-blazars.weight)[:120]), np.random.default_rng(8)
    analysis = Analysis(catalog, tracks, Options(gamma=3, source_fit=True))
    rows = analysis.statistics_of(analysis.field.scrambled(rng) for _ in range(150))
    ts, classical = np.transpose([(row["source_ts"], row["ts"]) for row in rows])
    assert np.all(ts > classical - 1e-4)  # The fixed weights are among the counts that it tries.
    assert 0.3 < np.mean(classical > 0) <= np.mean(ts > 0) < np.mean(classical > 0) + 0.05


def test_tables_without_events_or_weight_give_zero():
    empty, full = RatioTable.from_sparse(np.zeros((0, 2))), RatioTable.from_sparse(np.eye(2) * 50)
    ts = source_ts([empty, full, full], [np.ones(2), np.zeros(2), np.array([1.0, 0.0])], 1.0)
    assert ts == pytest.approx([0, 0, 2 * (np.log(50) - 0.98)], abs=1e-5)
    assert source_ts([], np.ones(2), 1.0).shape == (0,)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"device": "cuda:99"}, "device"),
        ({"device": "abacus"}, "device"),
        ({"shares": np.ones(3)}, "shares"),
        ({"shares": [np.ones(2)] * 2}, "shares"),
        ({"widths": -1.0}, "widths"),
        ({"widths": [np.nan, 1.0]}, "widths"),
    ],
)
def test_bad_input_is_named(change, name):
    arguments = {"shares": np.ones(2), "widths": 1.0} | change
    with pytest.raises(InputError, match=name):
        source_ts([RatioTable.from_sparse(np.eye(2))], **arguments)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_gpu_agrees_with_the_cpu():
    tables, shares = zip(*paper_trials(300, 1.0), strict=True)
    expected = source_ts(tables, shares, LN10)
    assert source_ts(tables, shares, LN10, "cuda") == pytest.approx(expected, abs=1e-4)
    rng = np.random.default_rng(9)
    cases = list(zip(*(subtracted_crowd(rng) for _ in range(50)), strict=True))
    assert source_ts(*cases, "cuda") == pytest.approx(source_ts(*cases), abs=1e-4)

"""The marginal likelihood and the odds, against quadrature and annealed importance sampling."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize, sparse, stats
from scipy.special import logsumexp, ndtr

from nubayes.errors import InputError
from nubayes.stacking import log_odds, marginal_log_ratio
from nubayes.stacking.engine.curves import integrate_exp
from nubayes.stacking.engine.likelihood import fit_total
from nubayes.stacking.engine.prior import Range
from nubayes.stacking.engine.statistics import log_average
from nubayes.stacking.engine.table import RatioTable

LN10 = math.log(10)


def column(ratios):
    return sparse.csc_array(np.asarray(ratios, float)[:, None])


def by_quadpack(ratios, median, scatter):
    def log_integrand(x):
        prior = stats.norm.logpdf(x, math.log(median), scatter * LN10)
        return prior - np.exp(x) + np.log1p(np.multiply.outer(np.exp(x), ratios)).sum(axis=-1)

    grid = np.linspace(math.log(median) - 8 * scatter * LN10, 10, 1500)
    values = log_integrand(grid)
    kept = grid[values > values.max() - 40]
    low, high = kept[0] - np.diff(grid)[0], kept[-1] + np.diff(grid)[0]
    peak = grid[values.argmax()]
    area = integrate.quad(
        lambda x: math.exp(log_integrand(x) - values.max()), low, high, points=[peak], limit=200
    )
    return values.max() + math.log(area[0])


def one_source(rng, signal, background=40):
    """Ratios of a Gaussian source, out to 4 sigma, over a flat background."""
    squares = np.append(rng.exponential(2, signal), rng.uniform(0, 16, background))
    return 8 / background * np.exp(-squares / 2)


@given(st.integers(0, 10**6), st.integers(0, 60), st.floats(-3, 2), st.floats(0.05, 1.5))
def test_isolated_source_matches_quadrature(seed, signal, log_median, scatter):
    ratios, median = one_source(np.random.default_rng(seed), signal), 10**log_median
    found = marginal_log_ratio(column(ratios), [median], scatter)
    assert found == pytest.approx(by_quadpack(ratios, median, scatter), abs=1e-3)


@pytest.mark.parametrize(
    ("signal", "background", "median"), [(100, 40, 0.1), (3000, 3000, 3.0), (5000, 500, 5000.0)]
)
@pytest.mark.parametrize("scatter", [0.3, 0.5, 1.0])
def test_bright_sources_match_quadrature(signal, background, median, scatter):
    ratios = one_source(np.random.default_rng(1), signal, background)
    found = marginal_log_ratio(column(ratios), [median], scatter)
    assert found == pytest.approx(by_quadpack(ratios, median, scatter), abs=1e-3)


@pytest.mark.parametrize(("signal", "scatter"), [(300, 0.5), (600, 0.3), (1000, 0.3)])
def test_a_narrow_peak_far_above_the_prior_is_found_wherever_the_nodes_lie(signal, scatter):
    """The medians are those at which the events just pay for the prior's cost."""
    ratios, counts = one_source(np.random.default_rng(2), signal), np.geomspace(10, 2000, 400)
    gain = np.log1p(np.outer(counts, ratios)).sum(axis=1) - counts
    widths = np.sqrt(2 * (gain[:, None] - np.linspace(-2, 10, 25)).clip(0))
    for median in (counts[:, None] * 10 ** (-scatter * widths))[gain > 20].min(axis=0):
        found = marginal_log_ratio(column(ratios), [median], scatter)
        assert found == pytest.approx(by_quadpack(ratios, median, scatter), abs=1e-3)


def test_isolated_sources_add_up_and_an_empty_one_costs_its_events():
    rng = np.random.default_rng(2)
    ratios, medians = [one_source(rng, 12), np.empty(0), one_source(rng, 0)], [2.0, 1.5, 0.3]
    table = sparse.block_diag([column(r) for r in ratios])
    expected = sum(by_quadpack(r, m, 0.5) for r, m in zip(ratios, medians, strict=True))
    assert marginal_log_ratio(table, medians, 0.5) == pytest.approx(expected, abs=1e-3)


def dense_field(seed, resolution, scatter, signal=1.0, side=7.0):
    """0.75 sources and 3 background events per square degree, on a torus."""
    rng = np.random.default_rng(seed)
    places = rng.uniform(0, side, (round(0.75 * side**2), 2))
    median = 0.5 * rng.lognormal(0, 0.7, len(places))
    counts = rng.poisson(
        signal * median * 10 ** (scatter * rng.normal(size=len(places))).clip(max=2)
    )
    events = np.repeat(places, counts, axis=0) + rng.normal(0, resolution, (counts.sum(), 2))
    events = np.vstack([events, rng.uniform(0, side, (round(3 * side**2), 2))])
    squares = (((events[:, None] - places + side / 2) % side - side / 2) ** 2).sum(axis=2)
    ratios = np.exp(-0.5 * squares / resolution**2) / (2 * np.pi * resolution**2 * 3)
    return np.where(ratios > 1e-6, ratios, 0), median


def by_annealing(ratios, median, scatter, bound=None, particles=64, steps=1000):
    """Return ln Z and its error. A bound adds a uniform factor on all medians."""
    rng, width = np.random.default_rng(0), scatter * LN10

    def likelihood(z):
        share = ndtr(z[:, :1]).clip(1e-300)
        counts = median * np.exp(width * z[:, 1:]) * (bound * share if bound else 1)
        factor = 1 + counts @ ratios.T
        pull = counts * ((1 / factor) @ ratios - 1)
        first = pull.sum(axis=1, keepdims=True) * np.exp(-0.5 * z[:, :1] ** 2) / 2.5066283 / share
        value = np.log(factor).sum(axis=1) - counts.sum(axis=1)
        return value, np.hstack([first * bool(bound), width * pull])

    z = rng.normal(size=(particles, len(median) + 1))
    (value, slope), weights, size = likelihood(z), np.zeros(particles), 0.3
    heats = np.linspace(0, 1, steps + 1) ** 4
    for before, heat in itertools.pairwise(heats):
        weights += (heat - before) * value
        step = size * rng.uniform(0.3, 1.3, (particles, 1))
        momentum = rng.normal(size=z.shape)
        gain = 0.5 * (z**2 + momentum**2).sum(axis=1) - heat * value
        new, new_slope = z, slope
        for _ in range(6):  # Hamiltonian Monte Carlo.
            momentum = momentum + 0.5 * step * (heat * new_slope - new)
            new = new + step * momentum
            new_value, new_slope = likelihood(new.clip(-9, 9))
            momentum = momentum + 0.5 * step * (heat * new_slope - new)
        gain -= 0.5 * (new**2 + momentum**2).sum(axis=1) - heat * new_value
        taken = gain > -rng.exponential(size=particles)
        z[taken], value[taken], slope[taken] = new[taken], new_value[taken], new_slope[taken]
        size *= math.exp(0.1 * (taken.mean() - 0.75))
    relative = np.exp(weights - weights.max())
    error = relative.std() / relative.mean() / math.sqrt(particles)
    return logsumexp(weights) - math.log(particles), error


FIELDS = [(0.2, 0.5, 1), (0.5, 0.5, 1), (0.5, 1.0, 1), (1.0, 0.5, 0), (1.0, 0.5, 1)]


@pytest.mark.slow
@pytest.mark.parametrize(("resolution", "scatter", "signal"), FIELDS)
@pytest.mark.parametrize("bound", [None, 4.0])
def test_dense_fields_match_annealing(resolution, scatter, signal, bound):
    ratios, median = dense_field(3, resolution, scatter, signal)
    exact, error = by_annealing(ratios, median, scatter, bound)
    table = sparse.csr_array(ratios)
    found = (
        log_odds(table, median, scatter, bound)
        if bound
        else marginal_log_ratio(table, median, scatter)
    )
    assert error < 0.2
    assert found == pytest.approx(exact, abs=0.5, rel=0.01)


@pytest.mark.parametrize("signal", [0, 5, 30])
def test_coincident_sources_match_a_grid(signal):
    ratios = one_source(np.random.default_rng(4), signal)
    z = np.linspace(-6, 6, 241)
    counts, prior = 10 ** (0.5 * z), stats.norm.logpdf(z) + math.log(z[1] - z[0])
    total = counts[:, None] + counts
    exact = logsumexp(prior[:, None] + prior - total + np.log1p(total[..., None] * ratios).sum(-1))
    table = sparse.hstack([column(ratios)] * 2)
    assert marginal_log_ratio(table, [1, 1], 0.5) == pytest.approx(exact, abs=1)


@pytest.mark.parametrize("signal", [0, 8, 200])
@pytest.mark.parametrize("power", [1.0, 0.5])
def test_odds_of_isolated_sources_match_quadrature(signal, power):
    rng = np.random.default_rng(5)
    ratios, medians, bound = [one_source(rng, signal), one_source(rng, 2)], [1.0, 0.2], 300.0
    log_scale, z = np.linspace(-25, math.log(bound), 4001), np.linspace(-8, 12, 1001)
    x = np.linspace(-40, 22, 20_001)
    log_z = math.log(power) + power * (log_scale - math.log(bound))
    for r, median in zip(ratios, medians, strict=True):
        curve = np.log1p(np.exp(x)[:, None] * r).sum(axis=1) - np.exp(x)
        values = np.interp(log_scale[:, None] + math.log(median) + 0.5 * LN10 * z, x, curve)
        log_z += logsumexp(values + stats.norm.logpdf(z), axis=1) + math.log(z[1] - z[0])
    exact = log_z.max() + math.log(integrate.simpson(np.exp(log_z - log_z.max()), x=log_scale))
    table = sparse.block_diag([column(r) for r in ratios])
    assert log_odds(table, medians, 0.5, bound, prior_power=power) == pytest.approx(exact, abs=1e-3)


def test_zero_scatter_is_the_plain_likelihood_and_the_limit_of_small_scatter():
    ratios, median = dense_field(6, 0.5, 0.0)
    exact = np.log1p(ratios @ median).sum() - median.sum()
    for scatter in (0, 1e-9, 1e-6, 1e-3):
        assert marginal_log_ratio(ratios, median, scatter) == pytest.approx(exact, abs=1e-3)


@given(st.integers(0, 10**6), st.sampled_from([0.0, 0.3, 3.0]))
def test_classical_fit_matches_scipy_and_a_deficit_gives_exact_zeros(seed, signal):
    ratios, median = dense_field(seed, 0.5, 0.0, signal, side=4)
    terms = ratios @ median / median.sum()
    fit = fit_total(RatioTable.from_sparse(ratios), median / median.sum())
    if terms.sum() < 1:
        assert (fit.n_s, fit.ts) == (0, 0)
    else:
        best = optimize.brentq(lambda n: (terms / (1 + n * terms)).sum() - 1, 0, 1e4)
        assert fit.n_s == pytest.approx(best, rel=1e-2, abs=1e-3)
        assert fit.ts == pytest.approx(2 * (np.log1p(best * terms).sum() - best), abs=1e-3)


@pytest.mark.parametrize(
    ("ratios", "median", "scatter", "word"),
    [
        ([[-1.0]], [1], 0.5, "ratios"),
        ([[np.nan]], [1], 0.5, "ratios"),
        ([[1.0]], [1, 2], 0.5, "median"),
        ([[1.0]], [-1], 0.5, "median"),
        ([[1.0]], [1], -0.5, "scatter_dex"),
    ],
)
def test_impossible_arguments_are_named(ratios, median, scatter, word):
    with pytest.raises(InputError, match=word):
        marginal_log_ratio(sparse.csr_array(np.array(ratios)), median, scatter)


def test_the_errors_of_a_million_faint_sources_do_not_add_up():
    mean = 1e-7 * np.exp(0.5 * (0.5 * np.log(10)) ** 2)
    log_z = marginal_log_ratio(sparse.csc_array((1, 1_000_000)), 1e-7, 0.5)
    assert log_z == pytest.approx(-1e6 * mean, abs=0.005)


@given(st.floats(0.01, 100), st.integers(0, 10**6))
def test_rounding_in_evenly_spaced_nodes_does_not_move_the_integral(step, seed):
    x = step * np.arange(6)
    f, slopes = np.sin(2 * x / step), 2 / step * np.cos(2 * x / step)
    rounded = x * (1 + 4e-16 * np.random.default_rng(seed).normal(size=6))
    exact, found = (integrate_exp(nodes, f, slopes, 1.0, math.inf)[0] for nodes in (x, rounded))
    assert found == pytest.approx(exact, abs=1e-12)


def odds_on_a_grid(ratios, medians, scatter, bound):
    log_scale = np.linspace(-14, math.log(bound), 3001)
    log_z = [marginal_log_ratio(ratios, np.exp(x) * np.array(medians), scatter) for x in log_scale]
    logs = log_z + log_scale - math.log(bound)
    return logs.max() + math.log(integrate.simpson(np.exp(logs - logs.max()), x=log_scale))


def test_a_bright_source_of_little_weight_is_not_missed():
    case = np.c_[np.zeros(127), np.ones(127)], [1, 1e-3], 0.1, 1000
    assert log_odds(*case) == pytest.approx(odds_on_a_grid(*case), abs=0.01)
    assert log_odds(*case) > 100


@pytest.mark.slow
@settings(max_examples=25)
@given(
    groups=st.lists(
        st.tuples(st.sampled_from([1, 30]), st.floats(-6, 0), st.integers(0, 60)),
        min_size=2,
        max_size=3,
    ),
    scatter=st.sampled_from([0.1, 0.3, 0.5]),
)
def test_the_odds_hold_for_any_number_of_peaks(groups, scatter):
    """Each group has so many sources, of one median and with so many events between them."""
    columns = [
        column(np.full(-(-events // size), 3.0)) for size, _, events in groups for _ in range(size)
    ]
    medians = [10**dex for size, dex, _ in groups for _ in range(size)]
    case = RatioTable.from_sparse(sparse.block_diag(columns)), medians, scatter, 1e7
    assert log_odds(*case) == pytest.approx(odds_on_a_grid(*case), abs=0.02)


def test_a_cap_on_the_iterations_is_reported():
    with pytest.warns(RuntimeWarning, match="reached its cap"):
        log_odds([[3.0]], [1.0], 0.5, 10, tolerance=1e-30)
    rough = log_average(lambda x: (math.sin(1e4 * x), True), {"x": Range(0, 1)}, 1e-3)
    smooth = log_average(lambda x: (x, True), {"x": Range(0, 1)}, 1e-3)
    assert (rough[1], smooth) == (False, (pytest.approx(math.log(math.e - 1)), True))

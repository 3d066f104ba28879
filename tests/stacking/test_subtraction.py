"""The signal in the background's estimate, against the flux that was injected."""

import numpy as np
import pytest

from nubayes.stacking import Analysis, Catalog, Options, simulated_release, with_signal
from nubayes.stacking.engine.likelihood import fit_total
from nubayes.stacking.engine.table import Subtraction

RUNS = 3
SEASON = 120_000  # Events, as in one of IceCube's. Smaller samples give lower fluxes.


def catalogue(ra, dec):
    return Catalog(np.arange(len(ra)).astype(str), ra, dec, np.ones(len(ra)))


def recovered(catalog, n_signal):
    """Return fitted over injected events, with the subtraction and without it, for each run."""
    shares = []
    for seed in range(RUNS):
        release = simulated_release(SEASON, 1, seed)
        data, _ = with_signal(release, catalog, n_signal, seed=seed)
        analysis = Analysis(catalog, data, Options(gamma=2.5, scatter=0))
        sky = analysis.field.observed()
        table = sky.table(gamma=2.5)
        plain = table._replace(subtraction=Subtraction.none(table.n_events, table.n_sources))
        weights, _ = analysis.prior.shares(sky.acceptance(gamma=2.5))
        fits = analysis.statistics(sky)["n_s"], fit_total(plain, weights).n_s
        shares.append(np.divide(fits, data.n_events - release.n_events))
    return np.transpose(shares), analysis


@pytest.mark.parametrize("clustered", [False, True])
def test_a_signal_that_rivals_the_background_is_recovered(clustered):
    rng = np.random.default_rng(0)
    ra, dec = rng.uniform(0, 30 if clustered else 360, 400), rng.uniform(0, 50, 400)
    (subtracted, plain), analysis = recovered(catalogue(ra, dec), 0.4 * SEASON)
    assert analysis.field.plan.counts_all_events == clustered
    assert subtracted.mean() == pytest.approx(1, abs=0.025)  # What the manual claims.
    assert abs(plain.mean() - 1) > 0.05


def test_a_lone_source_needs_no_subtraction():
    (subtracted, _), analysis = recovered(catalogue([100.0], [20.0]), 1000)
    assert not analysis.field.observed().table(gamma=2.5).subtraction.event_class.any()
    assert subtracted.mean() == pytest.approx(1, abs=0.025)

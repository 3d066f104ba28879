"""The likelihood of a single source, over its events and its index."""

import numpy as np
import pandas as pd

from nubayes.arrays import Floats, Mask
from nubayes.stacking.engine.likelihood import log_likelihood
from nubayes.stacking.engine.table import Dataset
from nubayes.stacking.model.sources.spectrum import GAMMA_RANGE

_NODES, _ZOOMS = 41, 2
_DEPTH = 12.0  # In TS below the maximum: a little past the 99% contour.
_MOST_EVENTS = 1e6


def likelihood_surface(sky: Dataset) -> pd.DataFrame:
    """Return ``ts = 2 ln L`` on a grid of ``n_s`` and ``gamma`` that frames its maximum."""
    counts = np.append(0, np.geomspace(1, _MOST_EVENTS, _NODES - 1))
    gammas = np.linspace(*GAMMA_RANGE, _NODES)
    ts = _surface(sky, counts, gammas)
    for _ in range(_ZOOMS):
        near = ts > ts.max() - _DEPTH
        counts, gammas = _zoom(counts, near.any(axis=0)), _zoom(gammas, near.any(axis=1))
        ts = _surface(sky, counts, gammas)
    n_s, gamma = np.meshgrid(counts, gammas)
    return pd.DataFrame({"n_s": n_s.ravel(), "gamma": gamma.ravel(), "ts": ts.ravel()})


def _surface(sky: Dataset, counts: Floats, gammas: Floats) -> Floats:
    tables = (sky.table(gamma=gamma) for gamma in gammas.tolist())
    return np.array([[2 * log_likelihood(table, n) for n in counts[:, None]] for table in tables])


def _zoom(nodes: Floats, near: Mask) -> Floats:
    """Return even nodes across those that are `near`, and one more on either side."""
    first, last = np.flatnonzero(near)[[0, -1]]
    return np.linspace(nodes[max(first - 1, 0)], nodes[min(last + 1, len(nodes) - 1)], _NODES)

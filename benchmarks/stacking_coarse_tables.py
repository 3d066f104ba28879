"""How far smearing tables with three bands of declination bias a source's index and flux.

Signal follows the fine tables of one release. It is fitted with the three-band tables of a second
release, as they are listed and after slicing. make_decade.py builds both releases, the second with
--three-bands. Each fit maximises the expected likelihood, so nothing is drawn, and there is one fit
for every stretch of declination in which no table changes.

The fine tables are steps in declination, whose edges are not the slices'. So even ideal slices, the
fine tables' own means, miss in places. They show the least error that this test can give.
"""

from dataclasses import replace
from itertools import pairwise, product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline
from stacking_inputs import parser

from nubayes.arrays import bin_index
from nubayes.data.response import Smearing
from nubayes.stacking import read_release
from nubayes.stacking.model.detector import Detector
from nubayes.stacking.model.signal import GAMMAS, at_gamma
from nubayes.stacking.model.sources.spectrum import PIVOT_GEV
from nubayes.stacking.model.sphere import solid_angles

RANGES = [-90, -70, -56, -28, -14.5, -9, 0, 64, 90]
REQUIRED = 0.15


def expected_events(detector, dec):
    """Return the signal per unit flux, for each index, and the background, by class and ring."""
    signal, binning = detector.signal, detector.binning
    days = np.bincount(detector.season_set, [s.livetime_days for s in detector.release.seasons])
    segment, zone = bin_index(signal.segment_edges, dec), bin_index(binning.zone_edges, dec)
    energy, error = np.divmod(np.arange(binning.n_classes), binning.n_errors)
    spread = energy // binning.energy_bins_per_profile * binning.n_errors + error
    rings = np.pi * np.diff(np.linspace(0, 1, binning.rings + 1) ** 2)
    profile = signal.profile[:, bin_index(binning.region_edges, dec)][:, :, spread] * rings
    rate = np.exp(signal.log_rate[:, segment]) * days
    events = (rate[..., None] * signal.probability[:, segment])[..., None] * profile
    counts = detector.background.expected.reshape(binning.n_zones, -1, binning.n_classes)[zone]
    discs = counts * np.radians(binning.radii[error]) ** 2 / solid_angles(binning.zone_edges)[zone]
    return rate.sum(axis=1), events.reshape(len(GAMMAS), -1), np.outer(discs, rings).ravel() + 1e-9


def expected_fit(truth, model, dec, gamma):
    """Return the index's error, and the flux at 100 TeV over the true one."""
    rate, signal, background = expected_events(truth, dec)
    # The northern sky has far more background at a soft source's energies.
    true_flux = (150 if dec < -5 else 500) / at_gamma(rate, gamma)
    observed = background + true_flux * at_gamma(signal, gamma)
    nearby = np.abs(GAMMAS - gamma) < 0.7
    signal = expected_events(model, dec)[1][nearby]
    flux = (observed - background).sum() / signal.sum(axis=1, keepdims=True)
    for _ in range(6):  # Newton's method.
        share = flux * signal / (flux * signal + background)
        slope = share @ observed - (flux * signal).sum(axis=1)
        flux *= np.exp(slope / (share**2 @ observed)).clip(0.5, 2)[:, None]
    likelihood = np.log1p(flux * signal / background) @ observed - (flux * signal).sum(axis=1)
    grid = np.linspace(*GAMMAS[nearby][[0, -1]], 1301)
    best = grid[CubicSpline(GAMMAS[nearby], likelihood)(grid).argmax()]
    ratio = np.exp(np.interp(best, GAMMAS[nearby], np.log(flux[:, 0] / true_flux)))
    return best - gamma, ratio * (1e5 / PIVOT_GEV) ** (gamma - best)


def ideally_sliced(response, edges):
    """Return the response with its fine smearing table averaged between the `edges`."""
    fine, rows = response.smearing, []
    boxes = np.column_stack([fine.boxes[:, :2], 10 ** fine.boxes[:, 2:]])
    probability = np.diff(fine.cumulative)
    for low, high in pairwise(edges):
        shares = solid_angles(fine.dec_edges.clip(low, high))
        for band, energy in product(np.flatnonzero(shares), range(fine.first.shape[1])):
            own = slice(fine.first[band, energy], fine.last[band, energy])
            cell = np.tile([*fine.energy_edges[energy:][:2], low, high], (len(boxes[own]), 1))
            rows.append(np.column_stack([cell, boxes[own], shares[band] * probability[own]]))
    return replace(response, smearing=Smearing.from_rows(np.vstack(rows), "ideal slices"))


if __name__ == "__main__":
    command = parser(__doc__)
    command.add_argument("coarse", type=Path, help="The same release with three bands.")
    command.add_argument("--gamma", type=float, nargs="+", default=[2.0, 3.0])
    command.add_argument("--seasons", nargs="+", default=[])
    arguments = command.parse_args()
    release = read_release(arguments.release, arguments.seasons)
    with patch("nubayes.data.icecube.with_thresholds", lambda response, events: response):
        listed = read_release(arguments.coarse, arguments.seasons)
    sliced = read_release(arguments.coarse, arguments.seasons)
    fine = Detector(release)
    edges = np.union1d(fine.signal.segment_edges, RANGES)
    decs, sky = (edges[1:] + edges[:-1]) / 2, solid_angles(edges) / (4 * np.pi)
    ideal = {
        name: ideally_sliced(response, sliced.responses[name].smearing.dec_edges)
        for name, response in release.responses.items()
    }
    models = {"listed": listed.responses, "sliced": sliced.responses, "ideal slices": ideal}
    for tables, responses in models.items():
        model = Detector(replace(release, responses=responses))
        for gamma in arguments.gamma:
            fits = [expected_fit(fine, model, dec, gamma) for dec in decs]
            fits = pd.DataFrame(fits, columns=["index - truth", "flux / truth at 100 TeV"])
            share = sky @ (fits["index - truth"].abs() > REQUIRED)
            print(f"\nIndex {gamma}, {tables}: off by over {REQUIRED} in {share:.1%} of the sky")
            print(fits.groupby(pd.cut(decs, RANGES), observed=True).agg(["min", "max"]).round(2))

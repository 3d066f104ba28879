"""The posterior of the population, of each source and of each event's origin (Eqs. 2.1 and 2.5)."""

import itertools
import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from pydantic import PositiveInt

from nubayes.arrays import Floats, Singles
from nubayes.checks import checked
from nubayes.convergence import Convergence, diagnose, quantile_error
from nubayes.stacking.engine.gibbs import Draws
from nubayes.stacking.engine.gibbs.chain import Chain
from nubayes.stacking.engine.prior import PopulationPrior
from nubayes.stacking.engine.seeds import generator
from nubayes.stacking.engine.statistics import FIRST_NODES, FitProfile
from nubayes.stacking.engine.table import Dataset

QUANTILES = {"median": 0.5, "low": 0.158655, "high": 0.841345, "upper_90": 0.9}
KEPT_FLUXES = 5_000_000  # For each chain: sources times draws that are kept for quantiles.
_THREADED_SIZE = 10_000  # Smaller problems spend their time in Python, where threads don't help.
_MAX_ROUNDS = 4


@dataclass(frozen=True)
class Estimate:
    """A posterior's `QUANTILES`, and the Monte Carlo errors of two of them."""

    median: float
    low: float
    high: float
    upper_90: float
    median_error: float
    upper_90_error: float


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws and averages of all chains.

    Attributes
    ----------
    draws
        Arrays of shape (chains, draws): ``flux`` and ``n_signal``, the sums of the sources' fluxes
        and expected counts; ``population_flux`` and ``total``, the sums of their prior means; the
        table's parameters, such as ``gamma``; ``scatter_dex`` and ``slope``.
    source_counts, source_counts_sd, source_flux
        Shape (sources,): posterior means, and the counts' standard deviations.
    source_flux_draws
        Shape (some draws, sources).
    membership
        Shape (pairs,): the probability that the pair's event comes from its source.
    diagnostics
        For each quantity that varies, its R-hat and effective sample size.
    """

    draws: dict[str, Floats]
    source_counts: Floats
    source_counts_sd: Floats
    source_flux: Floats
    source_flux_draws: Singles
    membership: Floats | Singles
    diagnostics: dict[str, Convergence]

    @property
    def converged(self) -> bool:
        return all(found.is_good for found in self.diagnostics.values())

    def estimate(self, name: str, shift: float = 0.0) -> Estimate:
        """Summarise the draws of a quantity, with `shift` added to them."""
        draws = self.draws[name] + shift
        values = {key: float(np.quantile(draws, level)) for key, level in QUANTILES.items()}
        for key in ("median", "upper_90"):
            error = quantile_error(draws, QUANTILES[key]) if name in self.diagnostics else 0.0
            values[f"{key}_error"] = float(error)
        return Estimate(**values)


class _Recorder:
    """Runs one chain and keeps what the posterior needs."""

    def __init__(self, chain: Chain, thin: int) -> None:
        self.chain, self.thin = chain, thin
        self.draws: list[dict[str, float]] = []
        self.fluxes: list[Singles] = []
        self.count_sum, self.square_sum, self.flux_sum = np.zeros((3, len(chain.prior.weight)))

    def record(self) -> None:
        self.chain.sweep()
        hyper, counts = self.chain.hyper, self.chain.counts.values
        flux, total = counts / hyper.acceptance, math.exp(hyper.log_total)
        self.draws.append(
            {
                "flux": flux.sum(),
                "population_flux": total / hyper.events_per_flux,
                "n_signal": counts.sum(),
                "total": total,
            }
            | {name: value for name, value in hyper.values.items() if name != "log_total"}
        )
        self.count_sum += counts
        self.square_sum += counts * counts
        self.flux_sum += flux
        if len(self.draws) % self.thin == 0:
            self.fluxes.append(flux.astype(np.float32))


@checked
def sample(
    dataset: Dataset,
    prior: PopulationPrior,
    *,
    seed: int = 0,
    chains: PositiveInt = 4,
    draws: Draws = 500,
    extend: bool = True,
    workers: int = 1,
    progress: Callable[[int, int], None] | None = None,
) -> Posterior:
    """Run the Gibbs sampler. Its numbers depend on `seed`, and not on `workers`.

    Each chain first warms up for a third of `draws`, and at least 100 sweeps. With `extend`, chains
    that have not converged go on for up to four times `draws`.
    """
    total, parameters, size = _starting_point(dataset, prior)
    thin = min(math.ceil(draws * len(prior.weight) / KEPT_FLUXES), draws // 20)
    stop, recorders = threading.Event(), dict[int, _Recorder]()

    def advance(number: int, goal: int) -> None:
        if number not in recorders:
            chain = Chain(dataset, prior, total, parameters, generator(seed, "posterior", number))
            chain.warm_up(max(draws // 3, 100), stop.is_set)
            recorders[number] = _Recorder(chain, thin)
        while len(recorders[number].draws) < goal and not stop.is_set():
            recorders[number].record()
            if progress:
                progress(sum(len(r.draws) for r in list(recorders.values())), chains * goal)

    with ThreadPoolExecutor(workers if size > _THREADED_SIZE else 1) as pool:
        try:
            for rounds in range(1, _MAX_ROUNDS + 1):
                list(pool.map(advance, range(chains), [rounds * draws] * chains))
                posterior = _gather([recorders[number] for number in range(chains)])
                if posterior.converged or not extend:
                    break
        finally:
            stop.set()
    return posterior


def _starting_point(
    dataset: Dataset, prior: PopulationPrior
) -> tuple[float, dict[str, float], int]:
    """Return the total count and parameters of a coarse classical fit, and the size of a sweep.

    Without any excess the first point is taken: two thirds up each range, which is a soft spectrum.
    """
    profile, grids = FitProfile(dataset, prior), []
    for span in prior.parameters.values():
        nodes = np.linspace(*span, FIRST_NODES).tolist()
        grids.append(dict.fromkeys([nodes[2 * FIRST_NODES // 3], *nodes]))
    for point in itertools.product(*grids):
        table, _, _ = profile.visit(**dict(zip(prior.parameters, point, strict=True)))
    fit, parameters = profile.best()
    size = len(table.ratio) + len(table.subtraction.share)
    return max(fit.n_s, math.sqrt(len(prior.weight))), parameters, size


def _gather(recorders: list[_Recorder]) -> Posterior:
    draws = {
        name: np.array([[draw[name] for draw in recorder.draws] for recorder in recorders])
        for name in recorders[0].draws[0]
    }

    def mean(sums: list[Floats] | list[Singles]) -> Floats:
        return np.asarray(np.sum(sums, axis=0, dtype=float) / draws["flux"].size)

    counts = mean([recorder.count_sum for recorder in recorders])
    squares = mean([recorder.square_sum for recorder in recorders])
    return Posterior(
        draws=draws,
        source_counts=counts,
        source_counts_sd=np.sqrt(np.maximum(squares - counts**2, 0)),
        source_flux=mean([recorder.flux_sum for recorder in recorders]),
        source_flux_draws=np.array([flux for recorder in recorders for flux in recorder.fluxes]),
        membership=mean([recorder.chain.membership for recorder in recorders]),
        diagnostics={
            name: Convergence(*map(float, diagnose(values)))
            for name, values in draws.items()
            if np.ptp(values) > 0
        },
    )

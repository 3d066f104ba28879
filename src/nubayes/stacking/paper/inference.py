"""The joint posterior of a simulated population's luminosity, scatter and evolution."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from nubayes.arrays import Floats
from nubayes.checks import check, checked
from nubayes.convergence import diagnose, quantile_error
from nubayes.errors import InputError
from nubayes.stacking.engine.gibbs.sampler import sample
from nubayes.stacking.engine.prior import LN10, SCATTER_RANGE, PopulationPrior, Range
from nubayes.stacking.engine.table import FixedDataset, RatioTable
from nubayes.stacking.paper.model import EvolutionIndex, ScatterDex, TrialCount
from nubayes.stacking.paper.proposal import draw_counts
from nubayes.stacking.paper.simulation import SimulatedSources, Simulation
from nubayes.stacking.trials.runner import Runner
from nubayes.stacking.trials.series import Columns, Outcome, Series, one_by_one

PARAMETERS = ("log10_luminosity", "scatter_dex", "evolution_index")
_Progress = Callable[[int, int], None] | None


@checked
@dataclass(frozen=True, eq=False)
class PopulationStudy:
    """One catalogue whose mean luminosity is ``L0 (1 + z)^k``, with log-normal scatter about it.

    The priors are uniform: in the expected events up to `max_events`, in the scatter from 0 to 1.5
    dex, and in k over `evolution_range`.

    Parameters
    ----------
    simulation, sources
        The detector, and the catalogue.
    max_events, evolution_range
        The ends of those priors.

    Examples
    --------
    >>> simulation, rng = Simulation(), np.random.default_rng(0)
    >>> study = PopulationStudy(simulation, simulation.typical_sources(rng), 300, (-2, 6))
    >>> study.observe(rng, luminosity=1e43, scatter_dex=0.5, evolution_index=2).n_sources
    112
    """

    simulation: Simulation
    sources: SimulatedSources
    max_events: Annotated[float, Field(gt=0, le=1e6)]
    evolution_range: tuple[EvolutionIndex, EvolutionIndex]

    def __post_init__(self) -> None:
        if not Range(*self.evolution_range).is_free:
            raise InputError("evolution_range needs a lower and then a higher end.")

    @cached_property
    def prior(self) -> PopulationPrior:
        """The engine's prior. Its weights are events per unit of L0, without evolution."""
        universe, redshift = self.simulation.universe, self.sources.redshift
        return PopulationPrior(
            self.sources.expected / (universe.luminosity * universe.growth("luminosity", redshift)),
            self.max_events,
            scatter_dex=SCATTER_RANGE,
            slope=Range(*self.evolution_range),
            covariate=np.log1p(redshift),
        )

    def events_per_luminosity(self, evolution_index: Floats | float) -> Floats:
        """Return each source's mean count for L0 = 1 erg/s, along a new last axis."""
        growth = (1 + self.sources.redshift) ** np.asarray(evolution_index)[..., None]
        return np.asarray(self.prior.weight * growth)

    @checked
    def observe(
        self,
        rng: np.random.Generator,
        luminosity: Annotated[float, Field(ge=0)],
        scatter_dex: ScatterDex,
        evolution_index: float,
    ) -> RatioTable:
        """Return one observation of a population with these parameters."""
        low, high = self.evolution_range
        check("evolution_index", evolution_index, Annotated[float, Field(ge=low, le=high)])
        mean = luminosity * self.events_per_luminosity(evolution_index)
        width = LN10 * scatter_dex
        counts = draw_counts(rng, mean * math.exp(-0.5 * width**2), width)
        return self.simulation.observe(rng, self.sources, counts)

    def posterior(
        self, table: RatioTable, seed: int, draws: int, chains: int = 4, progress: _Progress = None
    ) -> tuple[dict[str, Floats], dict[str, dict[str, float]]]:
        """Return the draws of `PARAMETERS`, and each one's error of the median, R-hat and ESS."""
        found = self._sample(table, seed, draws, chains, progress)
        diagnostics = {
            name: {"error": quantile_error(values, 0.5), **diagnose(values)._asdict()}
            for name, values in found.items()
        }
        return {name: values.ravel() for name, values in found.items()}, diagnostics

    def _sample(
        self, table: RatioTable, seed: int, draws: int, chains: int, progress: _Progress = None
    ) -> dict[str, Floats]:
        dataset = FixedDataset(table)
        drawn = sample(
            dataset,
            self.prior,
            seed=seed,
            chains=chains,
            draws=draws,
            extend=False,
            progress=progress,
        ).draws
        luminosity = drawn["total"] / self.events_per_luminosity(drawn["slope"]).sum(axis=-1)
        values = (np.log10(luminosity), drawn["scatter_dex"], drawn["slope"])
        return dict(zip(PARAMETERS, values, strict=True))

    @checked
    def ranks(self, runner: Runner, simulations: TrialCount, draws: int) -> Columns:
        """Return the posterior probability below the truth, for truths drawn from the prior.

        A correct posterior makes these uniform. The runner's context is this study.
        """
        task = one_by_one(PopulationStudy._rank, draws=draws)
        return runner.run(Series(f"ranks {draws}", task, PARAMETERS), simulations)

    def _rank(self, rng: np.random.Generator, draws: int) -> Outcome:
        index, total = rng.uniform(*self.evolution_range), rng.uniform(0, self.max_events)
        luminosity = total / self.events_per_luminosity(index).sum()
        scatter = rng.uniform(*SCATTER_RANGE)
        table = self.observe(rng, luminosity, scatter, index)
        drawn = self._sample(table, int(rng.integers(2**31)), draws, 1)
        truth = zip(PARAMETERS, (math.log10(luminosity), scatter, index), strict=True)
        return {name: np.mean(drawn[name] < true) for name, true in truth}


def coverage(ranks: Floats, levels: Floats) -> tuple[Floats, Floats]:
    """Return how often central intervals of these levels hold the truth, and the binomial error."""
    covered = np.mean(2 * np.abs(ranks - 0.5) <= levels[:, None], axis=1)
    return covered, np.sqrt(levels * (1 - levels) / len(ranks))

"""The three kinds of sky that trials analyse: plain, importance-sampled, and with signal."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from nubayes.stacking.engine.prior import LN10, PopulationPrior, centres
from nubayes.stacking.model.field import Field, Sky
from nubayes.stacking.model.injection import Injector
from nubayes.stacking.model.sources.spectrum import Spectrum
from nubayes.stacking.trials.importance import Proposal
from nubayes.stacking.trials.p_values import NullTrials
from nubayes.stacking.trials.series import Columns, LastStep, Outcome, Series

#: A sky, and what its trial records of how it was drawn.
Drawn = tuple[Sky, dict[str, float]]
#: Signal trials gather about strengths on a ladder, so that they can be reused.
STEPS_PER_E_FOLD = 4


@dataclass(frozen=True)
class Signal:
    """What is injected: a spectrum, and the true scatter of the fluxes about the weights.

    A scatter of None is the analysis's own: each source's, and drawn from its prior if it is free.
    """

    gamma: float
    spectrum: Spectrum
    scatter_dex: float | None = 0.0


class Skies:
    """Draws a field's skies. Each proposal and injector is built once, when it is first needed."""

    def __init__(self, field: Field, prior: PopulationPrior, is_deep: bool = False) -> None:
        self.field, self.prior, self._is_deep = field, prior, is_deep
        self._proposals: dict[float, Proposal] = {}
        self._injectors: dict[tuple[float, Spectrum], Injector] = {}

    def injector(self, signal: Signal) -> Injector:
        """Return the injector of a signal's spectrum."""
        key = (signal.gamma, signal.spectrum)
        if key not in self._injectors:
            release, sources = self.field.detector.release, self.field.sources
            self._injectors[key] = Injector(release, sources, signal.spectrum, signal.gamma)
        return self._injectors[key]

    def events_per_flux(self, signal: Signal) -> float:
        """Return the expected events per unit of total flux, if the fluxes follow the weights."""
        weight = self.prior.weight
        return float((self.injector(signal).acceptance * weight).sum() / weight.sum())

    def plain(self, rng: np.random.Generator) -> Drawn:
        """Return a scramble."""
        return self.field.scrambled(rng), {}

    def weighted(self, rng: np.random.Generator, sigma: float) -> Drawn:
        """Return an importance-sampled scramble aimed at `sigma`, and its ``log_weight``."""
        if sigma not in self._proposals:
            self._proposals[sigma] = Proposal(self.field, self.prior, sigma, self._is_deep)
        sky, log_weight = self._proposals[sigma].draw(rng)
        return sky, {"log_weight": log_weight}

    def with_signal(
        self, rng: np.random.Generator, signal: Signal, strength: float, spread: float
    ) -> Drawn:
        """Return a scramble with signal, and its ``strength``.

        The strength is the events that the total flux would give if it followed the weights. Its
        logarithm is drawn within `spread` of the given one. The scattered fluxes keep their total.
        """
        strength *= math.exp(rng.uniform(-spread, spread))
        injector, weight = self.injector(signal), self.prior.weight
        if signal.scatter_dex is None:
            widths = self.prior.widths(rng.uniform(*self.prior.scatter_dex))
        else:
            widths = np.full(len(weight), LN10 * signal.scatter_dex)
        flux = np.exp(rng.normal(centres(weight, widths), widths))
        total_flux = strength / self.events_per_flux(signal)
        expected = total_flux * (flux * injector.acceptance).sum() / flux.sum()
        rows, season, _ = injector.draw(flux, rng.poisson(expected), rng)
        injected = self.field.detector.prepare(rows, season)
        return self.field.scrambled(rng, injected), {"strength": strength}


class Search(Protocol):
    """Anything that gives named statistics for a sky. One calibration serves all searches."""

    @property
    def skies(self) -> Skies:
        """The source of its trials' skies."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of all its statistics."""

    @property
    def tests(self) -> Mapping[str, str]:
        """For each test that needs a p-value, the name of its statistic."""

    @property
    def last_step(self) -> LastStep | None:
        """What its trials leave to the runner's own process."""

    def statistics_of(self, skies: Iterable[Sky]) -> list[dict[str, float]]:
        """Return the statistics of each sky of a batch."""

    def before_last_step(self, skies: Iterable[Sky]) -> list[dict[str, Any]]:
        """Return the same, with the last step's input in its column."""


@dataclass(frozen=True, eq=False)
class Trials:
    """A search's trials of each kind. `run` is that of a runner whose context is the search."""

    search: Search
    run: Callable[[Series, int], Columns]

    @property
    def can_weigh(self) -> bool:
        """Whether importance sampling is possible."""
        return self.search.skies.field.scrambler.is_uniform

    def plain(self, count: int) -> dict[str, NullTrials]:
        """Return plain scrambles, by test."""
        found = self._run("plain", Skies.plain, (), count)
        return {test: NullTrials(found[name]) for test, name in self.search.tests.items()}

    def weighted(self, sigma: float, count: int) -> dict[str, NullTrials]:
        """Return importance-sampled scrambles that aim at a significance, by test."""
        draw = partial(Skies.weighted, sigma=sigma)
        found = self._run(f"weighted {sigma}", draw, ("log_weight",), count)
        tests = self.search.tests.items()
        return {test: NullTrials(found[name], found["log_weight"]) for test, name in tests}

    def with_signal(self, signal: Signal, step: int, spread: float, count: int) -> Columns:
        """Return trials with signal about one step of the ladder of strengths."""
        strength = math.exp(step / STEPS_PER_E_FOLD)
        draw = partial(Skies.with_signal, signal=signal, strength=strength, spread=spread)
        return self._run(f"signal {signal} {step} {spread}", draw, ("strength",), count)

    def _run(self, name: str, draw: Any, recorded: tuple[str, ...], count: int) -> Columns:
        step = self.search.last_step
        task = partial(_analyse, draw, step is not None)
        return self.run(Series(name, task, self.search.columns + recorded, last_step=step), count)


def _analyse(
    draw: Callable[[Skies, np.random.Generator], Drawn],
    has_last_step: bool,
    search: Search,
    rngs: Sequence[np.random.Generator],
) -> list[Outcome]:
    """Run one batch. Skies are drawn as the search asks for them, so that it need not keep them."""
    records = []

    def skies() -> Iterator[Sky]:
        for rng in rngs:
            sky, record = draw(search.skies, rng)
            records.append(record)
            yield sky

    statistics = (search.before_last_step if has_last_step else search.statistics_of)(skies())
    return [found | record for found, record in zip(statistics, records, strict=True)]

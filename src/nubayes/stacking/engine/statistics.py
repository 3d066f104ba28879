"""The odds and the classical fit of one dataset, over its named parameters and the scatter."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from nubayes.arrays import Floats
from nubayes.stacking.engine.curves import integrate_exp
from nubayes.stacking.engine.likelihood import Fit, fit_total
from nubayes.stacking.engine.odds import TOLERANCE, integrate_scale
from nubayes.stacking.engine.prior import PopulationPrior, Range, centres
from nubayes.stacking.engine.table import Dataset, RatioTable

#: Larger catalogues overlap, so that the messages limit the accuracy before the integration does.
PRECISE_SOURCES, LARGE_TOLERANCE = 100, 0.05
FIRST_NODES = 7  # Of each free parameter, evenly spaced.
_MAX_NODES = 40
_MAX_REFINEMENTS = 50
_WORTH_REFINING = 1e-4  # In TS: a hundredth of a parameter's error.
_NO_SLOPES = np.empty(0)


class Statistics(NamedTuple):
    """The test statistics and the classical fit. Without an excess, free parameters are NaN.

    `converged` is false if the odds or the fit reached a cap on their iterations.
    """

    log_odds: float
    ts: float
    n_s: float
    parameters: dict[str, float]
    converged: bool


class FitProfile:
    """The classical fit at each point of the table's parameters that has been visited."""

    def __init__(self, dataset: Dataset, prior: PopulationPrior) -> None:
        self._dataset, self._prior = dataset, prior
        self._fits: dict[tuple[float, ...], Fit] = {}

    def visit(self, **parameters: float) -> tuple[RatioTable, Floats, float]:
        """Fit at one point. Return its table, the sources' shares and the events per unit flux."""
        table = self._dataset.table(**parameters)
        shares, events_per_flux = self._prior.shares(self._dataset.acceptance(**parameters))
        point = tuple(parameters[name] for name in self._prior.parameters)
        self._fits[point] = fit_total(table, shares)
        return table, shares, events_per_flux

    def best(self) -> tuple[Fit, dict[str, float]]:
        """Return the best fit so far and its parameters. Of equal ones, the first counts."""
        point = max(self._fits, key=lambda point: self._fits[point].ts)
        return self._fits[point], dict(zip(self._prior.parameters, point, strict=True))

    def refine(self) -> bool:
        """Close in on the maximum by successive parabolas, in one free parameter after another.

        Return whether it was reached.
        """
        free = [name for name, span in self._prior.parameters.items() if span.is_free]
        for _ in range(_MAX_REFINEMENTS):
            moved = [self._refine_along(name) for name in free]
            if not any(moved):
                return True
        return False

    def _refine_along(self, name: str) -> bool:
        fit, best = self.best()
        if fit.ts == 0:
            return False
        if len(self._line(best, name)) < FIRST_NODES:  # Another parameter has left the grid.
            for value in np.linspace(*self._prior.parameters[name], FIRST_NODES).tolist():
                self.visit(**best | {name: value})
        vertex = _parabola_vertex(self._line(best, name))
        if vertex is not None:
            self.visit(**best | {name: vertex})
        return vertex is not None

    def _line(self, through: dict[str, float], name: str) -> dict[float, float]:
        """Return the TS by the value of one parameter, where the others are those of `through`."""
        line = {}
        for point, fit in self._fits.items():
            parameters = dict(zip(through, point, strict=True))
            if parameters == through | {name: parameters[name]}:
                line[parameters[name]] = fit.ts
        return line


def evaluate(dataset: Dataset, prior: PopulationPrior) -> Statistics:
    """Return the odds (Eq. 2.6) and the fixed-weight fit. A free slope stays at zero for both."""
    tolerance = TOLERANCE if len(prior.weight) <= PRECISE_SOURCES else LARGE_TOLERANCE
    profile = FitProfile(dataset, prior)

    def odds_at(**parameters: float) -> tuple[float, bool]:
        table, shares, events_per_flux = profile.visit(**parameters)
        form = prior.scale(events_per_flux, **parameters), prior.prior_power, prior.half_cauchy

        def odds(scatter_dex: float) -> tuple[float, bool]:
            widths = prior.widths(scatter_dex)
            scan = integrate_scale(table, centres(shares, widths), widths, *form, tolerance)
            return scan.log_odds, scan.converged

        return log_average(odds, {"scatter_dex": prior.scatter_dex}, tolerance)

    log_odds, converged = log_average(odds_at, prior.parameters, tolerance)
    converged &= profile.refine()
    fit, parameters = profile.best()
    if fit.ts == 0:
        parameters |= {name: math.nan for name, span in prior.parameters.items() if span.is_free}
    return Statistics(log_odds, fit.ts, fit.n_s, parameters, converged)


def log_average(
    function: Callable[..., tuple[float, bool]], ranges: Mapping[str, Range], tolerance: float
) -> tuple[float, bool]:
    """Return ln of the mean of ``exp(function)`` over the ranges of its named arguments.

    The integrals are nested, and each halves its least certain interval until `tolerance` is met.
    Each value comes with whether it converged, and so does the result.
    """
    if not ranges:
        return function()
    (name, span), *others = ranges.items()

    def at(value: float) -> tuple[float, bool]:
        return log_average(partial(function, **{name: value}), dict(others), tolerance)

    if not span.is_free:
        return at(span.low)
    nodes: list[float] = np.linspace(*span, FIRST_NODES).tolist()
    found = [at(node) for node in nodes]
    while True:
        values, converged = zip(*found, strict=True)
        total, errors = integrate_exp(np.array(nodes), np.array(values), _NO_SLOPES, 0.0, math.inf)
        is_precise = bool(errors.sum() < tolerance)
        if is_precise or len(nodes) == _MAX_NODES:
            return total - math.log(span.width), is_precise and all(converged)
        place = int(errors.argmax()) + 1
        nodes.insert(place, 0.5 * (nodes[place - 1] + nodes[place]))
        found.insert(place, at(nodes[place]))


def _parabola_vertex(line: dict[float, float]) -> float | None:
    """Return the vertex of a parabola through the highest nodes, unless it has nothing to add."""
    nodes = sorted(line)
    best = max(nodes, key=line.__getitem__)
    middle = min(max(nodes.index(best), 1), len(nodes) - 2)
    a, b, c = nodes[middle - 1 : middle + 2]
    rise = (line[b] - line[a]) / (b - a)
    bend = ((line[c] - line[b]) / (c - b) - rise) / (c - a)
    if bend >= 0:
        return None
    vertex = min(max(0.5 * (a + b - rise / bend), a), c)
    gain = -bend * (vertex - best) ** 2
    return vertex if gain > _WORTH_REFINING and vertex not in line else None

"""Importance-sampled scrambles, which measure p-values far too small for plain ones.

This is defensive mixture sampling (Hesterberg 1995, Technometrics 37, 185). One trial in twenty is
a plain scramble. Any other picks a signal model m (an index, a total count and a scatter), draws
the sources' counts n from it, and draws a sky x that leans towards those counts. Its weight is

    w = A(x | n) / (R(x | n) sum_m c_m sum_n' P_m(n') A(x | n')),

where c_m is the model's share, and R the exact ratio of the tilted density to the uniform one. A
approximates R: it equals R where the counts follow the weights, and treats the departures of
different sources as independent, which makes the sum over n' a product. The weights are unbiased
for any A, but their error can be trusted only if A is close to R. So of any group of neighbours,
only the brightest source scatters.
"""

import math
from dataclasses import dataclass

import numpy as np

from nubayes.arrays import Floats
from nubayes.compiled import kernel
from nubayes.stacking.engine.likelihood import add_signal, sum_logs
from nubayes.stacking.engine.prior import PopulationPrior
from nubayes.stacking.engine.quadrature import log_products
from nubayes.stacking.engine.simd import exp, log
from nubayes.stacking.engine.table import RatioTable, Subtraction
from nubayes.stacking.model.field import Field, Sky, pair_ratios
from nubayes.stacking.model.pairing import Pairs, index_sources
from nubayes.stacking.model.sphere import unit_vectors
from nubayes.stacking.trials.glow import Glow, glow_ratios
from nubayes.stacking.trials.p_values import mixture_log_weight
from nubayes.stacking.trials.tilt import Tilt, draw_tilted, mean_ratios, mean_signal, on_grid

_FREE_GAMMAS = (1.25, 1.75, 2.25, 2.75, 3.25, 4.0)
_FREE_SCATTERS = (0.4, 0.8, 1.3)
#: Multiples of the total count that reaches the target, and how often each is drawn in the
#: models without scatter and with it.
_TOTALS = np.array([0.25, 0.45, 0.7, 1.0, 1.3])
_FIXED_ODDS, _SCATTERED_ODDS = np.array([0.5, 1, 2, 4, 1]), np.array([2, 3, 3, 1.5, 0])
_PLAIN_SHARE = 0.05
_STEP = 0.6  # In ln n, between the counts that a scattering source can take.
_WIDTHS = 3.5  # Those counts span so many widths of the prior on either side.
_MAX_SCATTERING = 2000
_BRIGHTEST = 300  # Of a deep catalogue, so many are taken one by one.
_AIMING_STEPS = 16
_FAINT = 0.03  # Below it, three terms of the series give an event's logarithm.


@dataclass(frozen=True, eq=False)
class _Family:
    """The signal models of one index."""

    tilt: Tilt
    counts: Floats  # (sources + 1 for the map,) those that reach the target with fixed weights
    norms: Floats  # (totals,) ln of the normalisation of R
    departures: Floats  # (totals, scattering sources, levels) what each level adds to that


class Proposal:
    """The mixture of signal models whose skies have about `sigma` of significance, and less.

    If the catalogue `is_deep`, all but its brightest sources make a map.
    """

    def __init__(
        self, field: Field, prior: PopulationPrior, sigma: float, is_deep: bool = False
    ) -> None:
        self.field, rng = field, np.random.default_rng(0)
        widths = _scatter_widths(prior)
        self._multiples, self._level_odds = _levels(widths)
        odds = np.column_stack([_FIXED_ODDS, *(_SCATTERED_ODDS / len(widths) for _ in widths)])
        self._model_odds = odds / odds.sum()  # (totals, scatters)
        expected, _ = prior.shares(field.folded(**prior.typical).acceptance)
        brightest = np.argsort(-expected, kind="stable")[: _BRIGHTEST if is_deep else None]
        sources = np.sort(brightest)
        ra, dec, binning = field.ra[sources], field.dec[sources], field.detector.binning
        self._index = index_sources(ra, dec, field.sources.windows, binning) if is_deep else None
        candidates = np.searchsorted(sources, brightest) if widths else np.arange(0)
        self._scattering = _apart(unit_vectors(ra, dec), candidates, binning.radii.max())

        self._families, gammas = [], prior.parameters["gamma"]
        for gamma in _FREE_GAMMAS if gammas.is_free else [gammas.low]:
            faint, _ = prior.shares(field.folded(gamma).acceptance)
            shares, faint[sources] = faint[sources], 0
            tilt = Tilt.at(field, gamma, sources, Glow.of(field, gamma, faint))
            shares = np.append(shares, faint.sum())
            counts = shares * self._total_for(tilt, shares, 0.5 * sigma**2, rng)
            self._families.append(self._family(tilt, counts))

    def draw(self, rng: np.random.Generator) -> tuple[Sky, float]:
        """Return a sky and ln of its weight."""
        drawn, correction, scattering = None, 0.0, self._scattering
        if rng.random() < _PLAIN_SHARE:
            sky = self.field.scrambled(rng)
            pairs = self._grid_pairs(sky, self._families[0].tilt)  # One grid serves every index.
        else:
            drawn = self._families[rng.integers(len(self._families))]
            model = rng.choice(self._model_odds.size, p=self._model_odds.ravel())
            total, scatter = np.unravel_index(model, self._model_odds.shape)
            levels = rng.choice(len(self._multiples), len(scattering), p=self._level_odds[scatter])
            counts = _TOTALS[total] * drawn.counts
            counts[scattering] *= self._multiples[levels]
            sky, pairs, log_ratio = self._tilted(drawn.tilt, counts, rng)

        used = self._model_odds > 0
        shares = np.log(self._model_odds[used] * (1 - _PLAIN_SHARE) / len(self._families))
        log_shares, log_ratios = [math.log(_PLAIN_SHARE)], [0.0]
        for family in self._families:
            table = self._table(pairs, family.tilt, sky)
            scatters = (scattering, self._multiples, self._level_odds)
            base, gains, mixed = _approximate(table, family.counts, family.departures, *scatters)
            base -= family.norms
            log_shares.extend(shares)
            log_ratios.extend((base[:, None] + mixed)[used])
            if family is drawn:  # ln(A / R) for the counts that were drawn.
                departed = gains[total, np.arange(len(levels)), levels].sum()
                correction = base[total] + departed - log_ratio
        return sky, float(correction + mixture_log_weight(log_shares, log_ratios))

    def _family(self, tilt: Tilt, counts: Floats) -> _Family:
        signal = mean_signal(tilt, self.field.events, counts)
        departures = np.empty((len(_TOTALS), len(self._scattering), len(self._multiples)))
        for place, j in enumerate(self._scattering):
            events, ratios = mean_ratios(tilt, self.field.events, j)
            _depart(counts[j] * ratios, signal[events], self._multiples, departures[:, place])
        return _Family(tilt, counts, np.log1p(np.outer(_TOTALS, signal)).sum(axis=1), departures)

    def _grid_pairs(self, sky: Sky, tilt: Tilt) -> Pairs:
        pairs = sky.pairs if self._index is None else sky.pair(self._index)
        return on_grid(tilt, sky.events, pairs, sky.background.expected)

    def _table(self, pairs: Pairs, tilt: Tilt, sky: Sky) -> RatioTable:
        """Return the ratios on the grid. The map is a last source, paired with every event."""
        event, ratio, n_events = pairs.event, pair_ratios(pairs, tilt.folded), len(pairs.paired)
        if self._index is not None:
            n_events = len(sky.events.ra)
            event = np.append(pairs.paired[event], np.arange(n_events, dtype=np.int32))
            ratio = np.append(ratio, glow_ratios(tilt.glow, sky.events))
        known = Subtraction.none(n_events, len(pairs.start))
        return RatioTable(np.append(pairs.start, len(event)), event, ratio, np.empty(0), known)

    def _tilted(
        self, tilt: Tilt, counts: Floats, rng: np.random.Generator
    ) -> tuple[Sky, Pairs, float]:
        """Return a tilted sky, its pairs on the grid, and ln R."""
        ra, log_norm = draw_tilted(tilt, self.field.events, counts, rng)
        sky = self.field.sky(self.field.scrambler.scramble(self.field.events, rng, ra))
        pairs = self._grid_pairs(sky, tilt)
        signal = add_signal(self._table(pairs, tilt, sky), counts)
        return sky, pairs, sum_logs(1 + signal) - log_norm

    def _total_for(
        self, tilt: Tilt, shares: Floats, goal: float, rng: np.random.Generator
    ) -> float:
        """Return the total count at which ln R is about `goal`, by stochastic approximation."""
        total, most = 3 * len(self.field.sources) ** 0.3, float(len(self.field.detector.rows))
        for step in range(_AIMING_STEPS):
            _, _, reached = self._tilted(tilt, total * shares, rng)
            shortfall, rate = min(max(1 - reached / goal, -2), 1), 0.8 * min(0.9, 3 / (step + 1))
            total = min(total * math.exp(shortfall * rate), most)
        return float(total)


def _scatter_widths(prior: PopulationPrior) -> list[float]:
    """Return the widths in ln n of the models that scatter. A lone source needs none."""
    if len(prior.weight) == 1:
        return []
    scatters = _FREE_SCATTERS if prior.scatter_dex.is_free else [prior.scatter_dex.low]
    widths = [float(np.median(prior.widths(scatter))) for scatter in scatters]
    return [width for width in widths if width > 0.4 * _STEP]


def _levels(widths: list[float]) -> tuple[Floats, Floats]:
    """Return the multiples of its mean that a source can take, and their probabilities.

    These have one row without scatter, and one for the log-normal of each width.
    """
    steps = math.ceil(_WIDTHS * max(widths, default=0) / _STEP)
    logs = _STEP * np.arange(-steps, steps + 1)
    odds = np.array([logs == 0, *(np.exp(-0.5 * (logs / w + 0.5 * w) ** 2) for w in widths)])
    return np.exp(logs), odds / odds.sum(axis=1, keepdims=True)


def _apart(vectors: Floats, candidates: np.ndarray, radius: float) -> np.ndarray:
    """Return the first candidates that lie beyond a radius in degrees of all earlier ones."""
    cos_radius = math.cos(math.radians(radius))
    chosen: list[int] = []
    left = candidates[: 10 * _MAX_SCATTERING]
    while len(left) and len(chosen) < _MAX_SCATTERING:
        chosen.append(left[0])
        left = left[vectors[left] @ vectors[left[0]] < cos_radius]
    return np.array(chosen, dtype=np.intp)


@kernel
def _depart(own: Floats, signal: Floats, multiples: Floats, logs: Floats) -> None:
    """Write how ``sum_i ln(1 + total * signal_i)`` changes when one source's part is multiplied.

    `logs` has shape (totals, multiples).
    """
    row, work, changes = np.empty(len(multiples)), np.empty(len(multiples)), multiples - 1
    for t, total in enumerate(_TOTALS):
        log_products(total * own / (1 + total * signal), changes, row, work)
        logs[t] = row


@kernel
def _sum_logs_by_total(signal: Floats) -> Floats:
    """Return about ``sum_i ln(1 + total * signal_i)``. The many faint terms share one series."""
    sums, first, second, third = np.zeros(len(_TOTALS)), 0.0, 0.0, 0.0
    for x in signal:
        if x < _FAINT:
            first, second, third = first + x, second + x * x, third + x * x * x
        else:
            for t, total in enumerate(_TOTALS):
                sums[t] += log(1 + total * x)
    for t, total in enumerate(_TOTALS):
        sums[t] += total * (first - total * (second / 2 - total * third / 3))
    return sums


@kernel
def _approximate(
    table: RatioTable,
    counts: Floats,
    departures: Floats,
    scattering: np.ndarray,
    multiples: Floats,
    level_odds: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Return the parts of ln A for each total.

    They are: the unnormalised ln R at fixed weights; what each source adds at each level; and the
    logarithm of those gains' prior mean, for each scatter.
    """
    signal, gains = add_signal(table, counts), np.empty(departures.shape)
    base = _sum_logs_by_total(signal)
    mixed, work = np.zeros((len(_TOTALS), len(level_odds))), np.empty(len(multiples))
    for place, j in enumerate(scattering):
        own = slice(table.start[j], table.start[j + 1])
        _depart(counts[j] * table.ratio[own], signal[table.event[own]], multiples, gains[:, place])
        for t in range(len(_TOTALS)):
            for k in range(len(work)):
                gains[t, place, k] -= departures[t, place, k]
                work[k] = exp(min(gains[t, place, k], 600.0))
            for s in range(1, len(level_odds)):
                mean = 0.0
                for k in range(len(work)):
                    mean += level_odds[s, k] * work[k]
                mixed[t, s] += log(mean)
    return base, gains, mixed

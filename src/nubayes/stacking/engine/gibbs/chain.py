"""One Markov chain over event origins, source counts and hyperparameters.

A sweep is Gibbs sampling with data augmentation: it draws each event's origin, and then the counts
given the origins. Alone, that would move slowly wherever events are ambiguous. So Metropolis moves
follow, with the origins summed over: rivals swap their counts, one source jumps between its peaks,
the population is rescaled, and the hyperparameters change.
"""

import math
from collections.abc import Callable

import numpy as np

from nubayes.arrays import Floats
from nubayes.stacking.engine.belief_propagation import propagate, start_messages
from nubayes.stacking.engine.gibbs import moves
from nubayes.stacking.engine.gibbs.state import Counts, Hyperparameters
from nubayes.stacking.engine.prior import PopulationPrior, Range
from nubayes.stacking.engine.quadrature import ZERO_WIDTH
from nubayes.stacking.engine.table import Dataset

_RESCALINGS = 4  # N mixes slowest, and this move is cheap where pairs outnumber the classes.
_JOINT_MOVES = 4  # With crowds, a new table costs a small part of a sweep. Otherwise there is one.
_TARGET_ACCEPTANCE = 0.38
_FIRST_STEP = 0.1  # Of each parameter's range.
_MAX_RESCALING = 20.0  # In ln N.
_FORGETTING = 0.05  # The least weight of a new sweep in the running mean of the information.


class Chain:
    """The state of one chain, started near a total count and values of the table's parameters.

    Attributes
    ----------
    membership
        Shape (pairs,): the sum over sweeps of the probability that the event is from the source.
    """

    def __init__(
        self,
        dataset: Dataset,
        prior: PopulationPrior,
        total: float,
        parameters: dict[str, float],
        rng: np.random.Generator,
    ) -> None:
        self.dataset, self.prior, self.rng = dataset, prior, rng
        bounded = {**prior.parameters, "scatter_dex": prior.scatter_dex, "slope": prior.slope}
        self._ranges = {"log_total": Range(-math.inf, math.inf), **bounded}
        self._free = [name for name, span in self._ranges.items() if span.is_free]
        self.hyper = self._dispersed_start(bounded, total, parameters)
        self.counts, self._two_peaked = self._first_counts()
        self._rivals = moves.find_rivals(self.hyper.table)
        self.membership = np.zeros(len(self.hyper.table.ratio), np.float32)

        # The warm-up tunes the step size of each move, the covariance of the joint move, and the
        # events' Fisher information about each source's ln n.
        self._steps = {name: _FIRST_STEP * span.width for name, span in bounded.items()}
        self._steps |= {"log_total": 0.5, "joint": 1.0, "rescale": 0.5}
        self._cholesky = np.diag([self._steps[name] for name in self._free])
        self._information = np.zeros(len(prior.weight))
        self._sweeps, self._tuning_rate = 0, 0.0

    def _dispersed_start(
        self, ranges: dict[str, Range], total: float, parameters: dict[str, float]
    ) -> Hyperparameters:
        """Start each chain elsewhere, so that R-hat can tell whether they meet."""
        rng = self.rng
        values = {"log_total": 0.0}
        for name, span in ranges.items():
            values[name] = span.low + span.width * rng.uniform(0.25, 0.75)
        for name, value in parameters.items():
            span = ranges[name]
            values[name] = min(max(rng.normal(value, 0.05 * span.width), span.low), span.high)
        unscaled = Hyperparameters.at(values, self.dataset, self.prior)
        if not self.prior.flat_posterior:
            total = min(total, unscaled.scale / 2)
        return unscaled.shifted(math.log(total) + rng.uniform(-0.6, 0.6))

    def _first_counts(self) -> tuple[Counts, np.ndarray]:
        """Start bright sources at their means by belief propagation, and faint ones at random.

        Also return the sources that lie far above their priors, as these may have two peaks.
        """
        table, centre, width = self.hyper.table, self.hyper.centre, self.hyper.width
        messages = start_messages(table, centre, width, 0.0)
        propagate(table, centre, width, 0.0, messages, 0.1, -math.inf)
        mean, prior_mean = messages.mean, np.exp(centre + 0.5 * width**2)
        outlying = (mean > 0.5) & (mean > 3 * prior_mean)
        faint = np.minimum(centre + width * self.rng.normal(size=len(mean)), 0)
        logs = np.where(outlying | (mean > 1), np.log(mean), faint)
        logs = np.where(width < ZERO_WIDTH, centre, logs)
        return Counts.of(table, logs), np.flatnonzero(outlying)

    def warm_up(self, sweeps: int, interrupted: Callable[[], bool]) -> None:
        """Run and tune the chain, and forget what it saw."""
        history = []
        for sweep in range(sweeps):
            if interrupted():
                return
            # The rate decays, and starts again half way, when the joint move gets its covariance.
            self._tuning_rate = 2 / math.sqrt(4 + sweep % (sweeps // 2))
            weight = max(1 / (sweep + 1), _FORGETTING)
            self._information += weight * (self.sweep() - self._information)
            history.append([self.hyper.values[name] for name in self._free])
            if sweep + 1 in (sweeps // 2, sweeps * 3 // 4):
                covariance = np.atleast_2d(np.cov(np.array(history[sweeps // 8 :]).T))
                floor = np.diag([(0.1 * self._steps[name]) ** 2 for name in self._free])
                self._cholesky = np.linalg.cholesky(covariance + floor)
        self._tuning_rate = 0.0
        self.membership[:] = 0

    def sweep(self) -> Floats:
        """Advance by one sweep. Return the events' information about each source's ln n."""
        table, centre, width = self.hyper.table, self.hyper.centre, self.hyper.width
        counts, rng = self.counts, self.rng
        owned, information, background = moves.draw_origins(
            table, counts.values, counts.signal, counts.factor, self.membership, rng
        )
        if len(table.crowd.size):
            size, ratio = table.crowd.size.clip(0), table.crowd.ratio
            probability = 1 - 1 / (1 + counts.values[:, None] * ratio)
            whole = (size + rng.random(size.shape)).astype(int)  # Rounded at random.
            owned += rng.binomial(whole, probability).sum(axis=1)
            information += (size * probability**2).sum(axis=1)
        if self.prior.flat_posterior:  # The prior's factor sum_j n_j acts as one more event.
            cumulative = np.cumsum(counts.values)
            owned[np.searchsorted(cumulative, rng.random() * cumulative[-1])] += 1
        logs = counts.logs.copy()
        moves.draw_counts(table, owned, background, centre, width, logs, rng)
        self.counts = Counts.of(table, logs)
        factor = self.counts.factor.copy()
        if moves.swap_rivals(table, self._rivals, centre, width, logs, factor, rng):
            self.counts = Counts.of(table, logs)
        if len(self._two_peaked):
            self._jump(int(rng.choice(self._two_peaked)))
        self._redraw_total()
        is_cheap = len(table.ratio) >= 3 * len(table.subtraction.share)
        for _ in range(_RESCALINGS if is_cheap else 1):
            self._rescale()
        in_turn = self._free[self._sweeps % len(self._free)]
        self._move_hyperparameters(in_turn, {in_turn: rng.normal()})
        if len(self._free) > 1:
            for _ in range(_JOINT_MOVES if len(table.crowd.size) else 1):
                self._move_jointly()
        self._sweeps += 1
        return information

    def _consider(self, hyper: Hyperparameters, counts: Counts, log_ratio: float) -> float:
        """Accept or refuse a proposal, and return the probability of accepting it.

        `log_ratio` is ln of the Metropolis-Hastings ratio without the likelihood and the
        hyperprior.
        """
        log_ratio += counts.log_likelihood - self.counts.log_likelihood
        log_ratio += self.prior.log_prior(hyper.log_total, counts.values, hyper.scale)
        log_ratio -= self.prior.log_prior(
            self.hyper.log_total, self.counts.values, self.hyper.scale
        )
        if log_ratio > -self.rng.standard_exponential():
            self.hyper, self.counts = hyper, counts
        return math.exp(min(log_ratio, 0))

    def _tune(self, move: str, acceptance: float) -> None:
        self._steps[move] *= math.exp(self._tuning_rate * (acceptance - _TARGET_ACCEPTANCE))

    def _redraw_total(self) -> None:
        """Draw N given the counts, from its Gaussian conditional in ln N."""
        hyper = self.hyper
        if hyper.width.min() >= ZERO_WIDTH:
            precision = hyper.width**-2
            total = float(precision.sum())
            pull = float((precision * (self.counts.logs - hyper.centre)).sum())
            is_flat = self.prior.flat_posterior  # That prior does not depend on N.
            pull += 0.0 if is_flat else self.prior.prior_power
            step = self.rng.normal(pull / total, total**-0.5)
            if is_flat or hyper.log_total + step <= math.log(hyper.scale):
                self.hyper = hyper.shifted(step)

    def _rescale(self) -> None:
        """Multiply N and all counts by one factor."""
        step = min(self._steps["rescale"] * self.rng.normal(), _MAX_RESCALING)
        signal = self.counts.signal * math.exp(step)
        counts = Counts.of(self.hyper.table, self.counts.logs + step, signal)
        self._tune("rescale", self._consider(self.hyper.shifted(step), counts, 0.0))

    def _jump(self, j: int) -> None:
        """Propose a new ln n for one source, whatever the present one is.

        It comes with equal odds from the prior, or evenly from 0 up to what the events allow.
        """
        table, centre, width = self.hyper.table, self.hyper.centre[j], self.hyper.width[j]
        if width < ZERO_WIDTH:
            return
        span = math.log((table.start[j + 1] - table.start[j] + 2) / table.exposure[j])

        def prior_over_proposal(x: float) -> float:
            normal = -0.5 * ((x - centre) / width) ** 2 - math.log(width * math.sqrt(2 * math.pi))
            return float(-np.logaddexp(0, -math.log(span) - normal)) if 0 < x < span else 0.0

        logs, signal, rng = self.counts.logs.copy(), self.counts.signal.copy(), self.rng
        logs[j] = rng.normal(centre, width) if rng.random() < 0.5 else rng.uniform(0, span)
        moves.shift_source(table, j, math.exp(logs[j]) - self.counts.values[j], signal)
        log_ratio = prior_over_proposal(logs[j]) - prior_over_proposal(self.counts.logs[j])
        self._consider(self.hyper, Counts.of(table, logs, signal), log_ratio)

    def _move_jointly(self) -> None:
        direction = self._cholesky @ self.rng.normal(size=len(self._free))
        self._move_hyperparameters("joint", dict(zip(self._free, direction.tolist(), strict=True)))

    def _move_hyperparameters(self, move: str, direction: dict[str, float]) -> None:
        """Change the hyperparameters. Faint sources follow them, and well-measured ones stay.

        This is a partly non-centred parametrisation. Each ln n moves by a share ``follow`` of its
        centre's change, and its offset from the centre stretches as ``width^follow``. The map is
        symmetric in the old and the new state, so the move is reversible.
        """
        old, step = self.hyper, self._steps[move]
        changed = {name: old.values[name] + step * size for name, size in direction.items()}
        if not all(self._ranges[k].low <= v <= self._ranges[k].high for k, v in changed.items()):
            self._tune(move, 0.0)
            return
        new = Hyperparameters.at(old.values | changed, self.dataset, self.prior, old)
        logs = self.counts.logs
        before, after = np.maximum(old.width, ZERO_WIDTH), np.maximum(new.width, ZERO_WIDTH)
        follow, stretch = 1 / (1 + before * after * self._information), np.log(after / before)
        lag = 0.5 * (1 - follow) * (new.centre - old.centre)
        moved = new.centre + (logs - old.centre - lag) * np.exp(follow * stretch) - lag
        # The Jacobian with the Gaussians' normalisations, and then their exponents.
        log_ratio = float(((follow - 1) * stretch).sum())
        squares = ((logs - old.centre) / before) ** 2 - ((moved - new.centre) / after) ** 2
        log_ratio += 0.5 * float(squares.sum())
        self._tune(move, self._consider(new, Counts.of(new.table, moved), log_ratio))

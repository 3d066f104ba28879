"""A catalogue seen by a detector: the tables of ratios for the real sky or a scrambled one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nubayes.arrays import Floats, Indices, Singles, bin_index
from nubayes.compiled import kernel
from nubayes.data.release import Season
from nubayes.errors import InputError
from nubayes.stacking.engine.simd import unsigned
from nubayes.stacking.engine.table import RatioTable
from nubayes.stacking.model.detector import Detector
from nubayes.stacking.model.events import ClassifiedEvents
from nubayes.stacking.model.pairing import (
    Pairs,
    Reach,
    expected_pairs,
    find_pairs,
    find_reach,
    index_sources,
)
from nubayes.stacking.model.signal import at_gamma
from nubayes.stacking.model.sources.catalog import Catalog
from nubayes.stacking.model.subtraction import Layout, SubtractionPlan

MAX_PAIRS = 300_000_000
_KEPT_GAMMAS = 0.25  # Every trial visits multiples of this index, so their tables are kept.
_NO_DAYS = 1e-30  # Keeps a source without livetime from dividing by zero.
_LEAST_EXPOSURE = 1e-3


class Folded(NamedTuple):
    """The signal tables at one spectral index, for one catalogue."""

    segment: Indices  # (sources,)
    region: Indices  # (sources,)
    probability: Singles  # (segments, sets x classes)
    profile: Singles  # (regions, sets x classes of point spread x rings)
    factor: Floats  # (sources, sets) events of the set's whole livetime, per event of the source
    acceptance: Floats  # (sources,) events per unit flux
    exposure: Floats  # (sources,) the share of the source's events that lie within their radius


def days_in_windows(sources: Catalog, seasons: tuple[Season, ...]) -> Floats:
    """Return the livetime for which each source shines, of shape (sources, seasons)."""
    if len(windows := sources.windows):
        return np.hstack([np.diff(season.livetime_before(windows)) for season in seasons])
    livetime = [season.livetime_days for season in seasons]
    return np.broadcast_to(livetime, (len(sources), len(seasons)))


class Field:
    """Everything that the trials of one catalogue share.

    Attributes
    ----------
    sources
        The catalogue, by ascending declination.
    days
        Shape (sources, seasons): the livetime within each source's window.
    events
        The events that can come near a source.
    """

    def __init__(self, detector: Detector, sources: Catalog) -> None:
        self.detector, self.sources = detector, sources
        seasons, binning, windows = detector.release.seasons, detector.binning, sources.windows
        self.scrambler = detector.scrambler(timed=len(windows) > 0)
        livetime = np.array([season.livetime_days for season in seasons])
        self.days = days_in_windows(sources, seasons)
        to_sets = np.eye(detector.n_sets)[detector.season_set]
        self._set_days, self._source_days = livetime @ to_sets, self.days @ to_sets + _NO_DAYS

        segment = bin_index(detector.signal.segment_edges, sources.dec)
        used, segment = np.unique(segment, return_inverse=True)
        self._signal, self._segment = detector.signal.of_segments(used), segment.astype(np.int32)
        self._region = bin_index(binning.region_edges, sources.dec).astype(np.int32)
        self._contained = self._signal.probability.sum(axis=3, dtype=float)
        self._folded: dict[float, Folded] = {}
        duty = self._source_days.sum(axis=1) / self._set_days.sum()
        self.plan = SubtractionPlan(
            sources, self._signal, self._segment, self._source_days, duty, detector.background
        )

        ra, dec = np.radians(sources.ra % 360), np.radians(sources.dec)
        self._index = index_sources(ra, dec, windows, binning)
        self.events, self._reach = self._events_that_matter()

    def _events_that_matter(self) -> tuple[ClassifiedEvents, Reach]:
        events = self.scrambler.events
        reach = find_reach(self._index, events)
        pairs = expected_pairs(self._index, reach)
        if pairs.sum() > MAX_PAIRS:
            raise InputError(
                f"These sources and events make about {pairs.sum():.1e} pairs; the "
                f"limit is {MAX_PAIRS:.0e}. Use fewer sources or fewer --seasons."
            )
        kept = (pairs > 0) | self.plan.counts_all_events
        return events.take(kept), Reach._make(column[kept] for column in reach)

    def folded(self, gamma: float) -> Folded:
        """Return the signal tables at a spectral index."""
        if gamma in self._folded:
            return self._folded[gamma]
        signal = self._signal
        rate, contained = np.exp(at_gamma(signal.log_rate, gamma)), at_gamma(self._contained, gamma)
        probability, profile = at_gamma(signal.probability, gamma), at_gamma(signal.profile, gamma)
        result = Folded(
            self._segment,
            self._region,
            probability.reshape(len(probability), -1),
            profile.reshape(len(profile), -1),
            *_per_source(self._segment, rate, contained, self._source_days, self._set_days),
        )
        if gamma % _KEPT_GAMMAS == 0:
            self._folded[gamma] = result
        return result

    def observed(self) -> "Sky":
        """Return the events as they were recorded."""
        return self.sky(self.scrambler.in_place(self.events))

    def scrambled(
        self, rng: np.random.Generator, injected: ClassifiedEvents | None = None
    ) -> "Sky":
        """Return a scramble. The background is estimated again with the `injected` events in it."""
        return self.sky(self.scrambler.scramble(self.events, rng), injected)

    def sky(self, events: ClassifiedEvents, injected: ClassifiedEvents | None = None) -> "Sky":
        """Pair this field's events, at any right ascensions and times, with the sources."""
        reach, background = self._reach, self.detector.background
        if injected is not None:
            events = events.join(self.scrambler.in_place(injected))
            background = background.with_events(injected)
            reach = Reach._make(map(np.append, reach, find_reach(self._index, injected)))
        pairs = self._pair(events, reach, background.expected)
        return Sky(self, events, pairs, self.plan.lay_out(events, pairs.paired, background))

    def pair_alone(self, events: ClassifiedEvents) -> Pairs:
        """Pair further events, each as if it were the only one added to the background."""
        reach = find_reach(self._index, events)
        return self._pair(events, reach, self.detector.background.raised)

    def _pair(self, events: ClassifiedEvents, reach: Reach, expected: Floats) -> Pairs:
        binning = self.detector.binning
        return find_pairs(self._index, events, reach, expected, binning.rings, binning.gaussian)


@dataclass(eq=False)
class Sky:
    """One arrangement of the events, paired with the sources: the engine's `Dataset`."""

    field: Field
    events: ClassifiedEvents
    pairs: Pairs
    layout: Layout
    _latest: tuple[float, Folded] | None = None

    def table(self, **parameters: float) -> RatioTable:
        gamma = parameters["gamma"]
        folded = self._folded(gamma)
        subtraction = self.field.plan.subtraction(self.layout, gamma)
        ratio = pair_ratios(self.pairs, folded)
        return RatioTable(self.pairs.start, self.pairs.event, ratio, folded.exposure, subtraction)

    def acceptance(self, **parameters: float) -> Floats:
        return self._folded(parameters["gamma"]).acceptance

    def _folded(self, gamma: float) -> Folded:
        latest = self._latest  # Read once, as the sampler's threads share a sky.
        if latest is None or latest[0] != gamma:
            latest = self._latest = (gamma, self.field.folded(gamma))
        return latest[1]


@kernel
def _per_source(
    segment: Indices, rate: Floats, contained: Floats, source_days: Floats, set_days: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the `factor`, `acceptance` and `exposure` of `Folded`."""
    factor = np.empty(source_days.shape)
    acceptance, exposure = np.zeros(len(segment)), np.zeros(len(segment))
    for j in range(len(segment)):
        for s in range(len(set_days)):
            events = source_days[j, s] * rate[segment[j], s]
            acceptance[j] += events
            exposure[j] += events * contained[segment[j], s]
        exposure[j] = max(exposure[j] / acceptance[j], _LEAST_EXPOSURE)
        for s in range(len(set_days)):
            live = source_days[j, s] > 2 * _NO_DAYS
            factor[j, s] = set_days[s] * rate[segment[j], s] / acceptance[j] if live else 0.0
    return factor, acceptance, exposure


@kernel
def pair_ratios(pairs: Pairs, folded: Folded) -> Singles:
    """Return ``r_ij`` for each pair."""
    ratio = np.empty(len(pairs.event), np.float32)
    for j in range(len(folded.segment)):
        probability = folded.probability[folded.segment[j]]
        profile = folded.profile[folded.region[j]]
        factor = folded.factor[j]
        for p in range(np.uint64(pairs.start[j]), np.uint64(pairs.start[j + 1])):
            density = probability[pairs.kind[p]] * profile[unsigned(pairs.ring[p])]
            ratio[p] = pairs.scale[p] * density * factor[pairs.response[p]]
    return ratio

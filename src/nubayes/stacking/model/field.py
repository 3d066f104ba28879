"""A catalogue seen by a detector: the tables of ratios for the real sky or a scrambled one."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nubayes.arrays import Floats, Indices, Mask, Singles, bin_index
from nubayes.compiled import kernel
from nubayes.data.release import Season
from nubayes.errors import InputError
from nubayes.stacking.engine.likelihood import add_signal
from nubayes.stacking.engine.simd import unsigned
from nubayes.stacking.engine.table import RatioTable, Subtraction
from nubayes.stacking.model.background import Background
from nubayes.stacking.model.detector import Detector
from nubayes.stacking.model.events import ClassifiedEvents
from nubayes.stacking.model.pairing import (
    Pairs,
    Reach,
    SourceIndex,
    expected_pairs,
    find_pairs,
    find_reach,
    index_sources,
)
from nubayes.stacking.model.poles import CAP, in_caps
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

    def take(self, sources: NDArray[np.integer]) -> "Folded":
        """Return the tables for some of the sources."""
        names = ("segment", "region", "factor", "acceptance", "exposure")
        return self._replace(**{name: getattr(self, name)[sources] for name in names})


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
    expected_pairs
        About how many pairs they make in a scramble.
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
        self._signal, self.segment = detector.signal.of_segments(used), segment.astype(np.int32)
        self._region = bin_index(binning.region_edges, sources.dec).astype(np.int32)
        self._contained = self._signal.probability.sum(axis=3, dtype=float)
        self._folded: dict[float, Folded] = {}
        duty = self._source_days.sum(axis=1) / self._set_days.sum()
        self.plan = SubtractionPlan(
            sources, self._signal, self.segment, self._source_days, duty, detector.background
        )

        self.ra, self.dec = np.radians(sources.ra % 360), np.radians(sources.dec)
        self.index = index_sources(self.ra, self.dec, windows, binning)
        events = self.scrambler.events
        reach = find_reach(self.index, events)
        pairs = expected_pairs(self.index, reach)
        self.expected_pairs = float(pairs.sum())
        if self.expected_pairs > MAX_PAIRS:
            raise InputError(
                f"These sources and events make about {self.expected_pairs:.1e} pairs; the "
                f"limit is {MAX_PAIRS:.0e}. Use fewer sources or fewer --seasons."
            )
        matters = (pairs > 0) | self._in_reached_cap(events) | self.plan.counts_all_events
        self.events = events.take(matters)
        self._reach = Reach._make(column[matters] for column in reach)
        self._polar = in_caps(self.events)

    def _in_reached_cap(self, events: ClassifiedEvents) -> Mask:
        """Return the events of a polar cap that a scramble could move near a source."""
        polar, reached = in_caps(events), np.zeros(len(events.dec), bool)
        from_pole = np.pi / 2 - np.where(events.dec[polar] > 0, self.dec[-1], -self.dec[0])
        angle = 2 * np.arcsin(np.minimum(events.radius[polar] / 2, 1))
        reached[polar] = from_pole < np.radians(CAP) + angle
        return reached

    def folded(self, gamma: float) -> Folded:
        """Return the signal tables at a spectral index."""
        if gamma in self._folded:
            return self._folded[gamma]
        result = self.folded_for(slice(None), gamma)
        if gamma % _KEPT_GAMMAS == 0:
            self._folded[gamma] = result
        return result

    def folded_for(self, sources: slice | NDArray[np.intp], gamma: float) -> Folded:
        """Compute them for some of the sources."""
        signal, segment = self._signal, self.segment[sources]
        rate, contained = np.exp(at_gamma(signal.log_rate, gamma)), at_gamma(self._contained, gamma)
        probability, profile = at_gamma(signal.probability, gamma), at_gamma(signal.profile, gamma)
        return Folded(
            segment,
            self._region[sources],
            probability.reshape(len(probability), -1),
            profile.reshape(len(profile), -1),
            *_per_source(segment, rate, contained, self._source_days[sources], self._set_days),
        )

    def observed(self) -> "Sky":
        """Return the events as they were recorded."""
        return self.sky(self.scrambler.in_place(self.events))

    def scrambled(
        self, rng: np.random.Generator, injected: ClassifiedEvents | None = None
    ) -> "Sky":
        """Return a scramble. The background is estimated again with the `injected` events in it."""
        return self.sky(self.scrambler.scramble(self.events, rng), injected)

    def sky(self, events: ClassifiedEvents, injected: ClassifiedEvents | None = None) -> "Sky":
        """Return this field's events, at any right ascensions and times, as a sky."""
        background = self.detector.background
        if injected is not None:
            events = events.join(self.scrambler.in_place(injected))
            background = background.with_events(injected)
        # The others keep their declinations, and so where they look for sources.
        moved = np.append(self._polar, np.arange(len(self.events.ra), len(events.ra)))
        reach = self._reach
        if len(moved):
            reach = Reach._make(np.resize(column, len(events.ra)) for column in reach)
            found = find_reach(self.index, events.take(moved))
            reach.stripe[moved], reach.half_width[moved] = found
        return Sky(self, events, reach, background)

    def pair_alone(self, events: ClassifiedEvents) -> Pairs:
        """Pair further events, each as if it were the only one added to the background."""
        reach, binning = find_reach(self.index, events), self.detector.binning
        expected = self.detector.background.raised
        return find_pairs(self.index, events, reach, expected, binning.rings, binning.gaussian)


@dataclass(eq=False)
class Sky:
    """One arrangement of the events: the engine's `Dataset`, with every source resolved.

    The events are paired with the sources when that is first needed.
    """

    field: Field
    events: ClassifiedEvents
    reach: Reach
    background: Background
    _latest: tuple[float, Folded] | None = None

    @cached_property
    def pairs(self) -> Pairs:
        return self.pair(self.field.index)

    @cached_property
    def layout(self) -> Layout:
        return self.field.plan.lay_out(self.events, self.pairs.paired, self.background)

    def pair(self, index: SourceIndex, chosen: NDArray[np.intp] | None = None) -> Pairs:
        """Pair the events with the sources of an index. Any `chosen` ones all count as paired."""
        events, reach, binning = self.events, self.reach, self.field.detector.binning
        if chosen is not None:
            events, reach = events.take(chosen), Reach._make(column[chosen] for column in reach)
        expected = self.background.expected
        pairs = find_pairs(index, events, reach, expected, binning.rings, binning.gaussian)
        if chosen is None:
            return pairs
        return pairs._replace(paired=chosen.astype(np.int32), event=pairs.paired[pairs.event])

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


def event_sums(pairs: Pairs, ratio: Singles, counts: Floats) -> Floats:
    """Return each paired event's ``sum_j n_j r_ij``."""
    known = Subtraction.none(len(pairs.paired), len(counts))
    return add_signal(RatioTable(pairs.start, pairs.event, ratio, counts, known), counts)

"""The ways in which a detector turns its recorded events into skies of background alone."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nubayes.arrays import Floats, Mask
from nubayes.data.release import Season
from nubayes.stacking.model.events import ClassifiedEvents
from nubayes.stacking.model.poles import PolarCaps

TURNS_PER_DAY = 1.00273781191135448  # Of the Earth, against the stars.
_BLOCK_DAYS = 30.0  # The rate of atmospheric events follows the seasons of the year.
_PRIOR_EVENTS = 200.0  # Blocks with fewer events lean on the season's mean rate.
_MUON_SKY = np.radians(-5.0)  # South of it, the rate swings most.


@dataclass(frozen=True, eq=False)
class Scrambler(ABC):
    """Turns events about the poles, and redraws the declinations of those in the polar caps.

    Attributes
    ----------
    events
        The detector's events that can be scrambled. No others are used.
    is_uniform
        Whether `turn` only draws uniform right ascensions, which importance sampling assumes.
    """

    events: ClassifiedEvents
    caps: PolarCaps
    is_uniform = False

    def in_place(self, events: ClassifiedEvents) -> ClassifiedEvents:
        """Return the events where they are, with the background that the scrambles imply there."""
        return events

    @abstractmethod
    def turn(self, events: ClassifiedEvents, rng: np.random.Generator) -> ClassifiedEvents:
        """Return the events at new right ascensions, with the background there."""

    def scramble(
        self, events: ClassifiedEvents, rng: np.random.Generator, ra: Floats | None = None
    ) -> ClassifiedEvents:
        """Return the events at new places. Importance sampling gives `ra`, in place of `turn`."""
        turned = self.turn(events, rng) if ra is None else events._replace(ra=ra)
        return self.caps.scramble(turned, rng)


#: Makes a scrambler from the seasons, their events and caps, and whether sources have time windows.
Scrambling = Callable[[tuple[Season, ...], ClassifiedEvents, PolarCaps, bool], Scrambler]


def at_south_pole(
    seasons: tuple[Season, ...], events: ClassifiedEvents, caps: PolarCaps, timed: bool
) -> Scrambler:
    """Return IceCube's scrambler."""
    if timed:
        return TimeScrambler.fit(seasons, events, caps)
    return RightAscensionScrambler(events, caps)


class RightAscensionScrambler(Scrambler):
    """Draws uniform right ascensions. Over many days, the Earth's rotation does the same."""

    is_uniform = True

    def turn(self, events: ClassifiedEvents, rng: np.random.Generator) -> ClassifiedEvents:
        ra = rng.random(len(events.ra))
        ra *= 2 * np.pi
        return events._replace(ra=ra)


@dataclass(frozen=True, eq=False)
class TimeScrambler(Scrambler):
    """Draws times in good runs, at a rate that changes from month to month.

    At the South Pole, an event's direction in the detector fixes its declination, and its right
    ascension turns with the sidereal day. Turning each event to its new time keeps the detector's
    uneven response in azimuth, which matters for windows shorter than a day.

    Attributes
    ----------
    rates
        For each season, shape (2, blocks): the relative rate in equal blocks of livetime, for the
        southern and the northern sky.
    """

    seasons: tuple[Season, ...]
    rates: tuple[Floats, ...]

    @classmethod
    def fit(
        cls, seasons: tuple[Season, ...], events: ClassifiedEvents, caps: PolarCaps
    ) -> "TimeScrambler":
        """Fit the rates to the events that lie in good runs."""
        events, rates = events.take(_in_uptime(seasons, events)), []
        for number, season in enumerate(seasons):
            own, blocks = events.season == number, max(round(season.livetime_days / _BLOCK_DAYS), 1)
            counts = np.full((2, blocks), _PRIOR_EVENTS)
            north = (events.dec[own] > _MUON_SKY).astype(int)
            np.add.at(counts, (north, _block(season, events.mjd[own], blocks)), 1)
            rates.append(counts / counts.mean(axis=1, keepdims=True))
        return cls(events, caps, seasons, tuple(rates))

    def in_place(self, events: ClassifiedEvents) -> ClassifiedEvents:
        scale = events.scale.copy()
        for number, (season, rates) in enumerate(zip(self.seasons, self.rates, strict=True)):
            own = np.flatnonzero(events.season == number)
            north = (events.dec[own] > _MUON_SKY).astype(int)
            scale[own] /= rates[north, _block(season, events.mjd[own], rates.shape[1])]
        return events._replace(scale=scale)

    def turn(self, events: ClassifiedEvents, rng: np.random.Generator) -> ClassifiedEvents:
        mjd, scale, north = events.mjd.copy(), events.scale.copy(), events.dec > _MUON_SKY
        for number, (season, rates) in enumerate(zip(self.seasons, self.rates, strict=True)):
            for half, rate in enumerate(rates):
                own = np.flatnonzero((events.season == number) & (north == half))
                # Sorted times are looked up much faster; the shuffle makes them independent again.
                block = np.repeat(np.arange(len(rate)), rng.multinomial(len(own), rate / len(rate)))
                passed = np.sort(block + rng.random(len(own))) * season.livetime_days / len(rate)
                rng.shuffle(own)
                mjd[own] = season.date_after(passed)
                scale[own] /= rate[block]
        turns = events.ra / (2 * np.pi) + TURNS_PER_DAY * (mjd - events.mjd)
        return events._replace(mjd=mjd, ra=2 * np.pi * (turns - np.floor(turns)), scale=scale)


def _in_uptime(seasons: tuple[Season, ...], events: ClassifiedEvents) -> Mask:
    inside = np.zeros(len(events.mjd), bool)
    for number, season in enumerate(seasons):
        own = events.season == number
        inside[own] = season.is_live(events.mjd[own])
    return inside


def _block(season: Season, mjd: Floats, blocks: int) -> np.ndarray:
    passed = season.livetime_before(mjd) / season.livetime_days
    return np.minimum(passed * blocks, blocks - 1).astype(int)

"""The simulation of section 4.1: from a population and a detector to tables of ratios."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nubayes.arrays import Floats, Indices
from nubayes.errors import InputError
from nubayes.stacking.engine.table import MAX_RATIO, RatioTable, Subtraction
from nubayes.stacking.paper import sky
from nubayes.stacking.paper.model import METRES_PER_MPC, IdealDetector, Universe

MAX_SOURCES, MAX_EVENTS, MAX_PAIRS = 2_000_000, 20_000_000, 200_000_000
_FEWEST_SOURCES = 0.01
_SHELLS = 2000
_LOG_COUNTS = np.arange(-20, 16, 0.5)


class SimulatedSources(NamedTuple):
    """A simulated catalogue, nearest source first."""

    direction: Floats  # (sources, 3) unit vectors
    redshift: Floats
    expected: Floats  # events from each source: the optimal weights

    def brightest(self) -> "SimulatedSources":
        """Return the catalogue of the one source that expects most events."""
        return SimulatedSources(*(column[[self.expected.argmax()]] for column in self))


class SimulatedEvents(NamedTuple):
    """All events of one observation."""

    direction: Floats  # (events, 3) unit vectors
    energy: Floats  # GeV
    origin: NDArray[np.int64]  # the source's number, SOFT or HARD


SOFT, HARD = -1, -2


def _draw_arrivals(rng: np.random.Generator, counts: Floats) -> Indices:
    """Return how many events arrive from sources that expect `counts`."""
    if counts.sum() > MAX_EVENTS:
        raise InputError(
            f"One simulation has {counts.sum():.2g} signal events, and the limit is "
            f"{MAX_EVENTS:,}. Lower luminosity or scatter_dex, or raise z_min."
        )
    return rng.poisson(counts).astype(np.int32)


class Simulation:
    """Draws catalogues and observations.

    A source at luminosity distance d_L expects ``t L / (4 pi d_L^2) int A E^-gamma / int
    E^(1-gamma)`` events.

    Parameters
    ----------
    universe, detector
        By default those of section 4.5.

    Attributes
    ----------
    mean_sources, mean_signal, mean_background
        The expected numbers of sources, of their events and of background events.

    Examples
    --------
    >>> round(Simulation().mean_sources)
    112
    """

    def __init__(
        self, universe: Universe | None = None, detector: IdealDetector | None = None
    ) -> None:
        from astropy.cosmology import Planck18
        from scipy.integrate import cumulative_trapezoid

        self.universe = universe = universe or Universe()
        self.detector = detector = detector or IdealDetector()
        z = np.expm1(np.linspace(math.log1p(universe.z_min), math.log1p(universe.z_max), _SHELLS))
        depth = Planck18.hubble_distance.value * Planck18.inv_efunc(z)
        nearest = Planck18.comoving_distance(universe.z_min).value
        distance = nearest + cumulative_trapezoid(depth, z, initial=0)
        density = detector.solid_angle * universe.density * universe.growth("density", z)
        number = cumulative_trapezoid(density, distance**3 / 3, initial=0)
        # The cube root of the number is nearly linear in z, so it interpolates well.
        self._z, self._distance = z, distance
        self._nearer = density[0] * nearest**3 / 3
        self._root = np.cbrt(self._nearer + number)
        flux = universe.luminosity / (4 * math.pi * METRES_PER_MPC**2)
        self._events_at_1_mpc = flux * detector.events_per_energy_flux(universe.gamma)

        self.mean_sources = float(number[-1])
        self.mean_signal = float(np.trapezoid(density * self._brightness(z), distance))
        self._background = float(detector.background().sum())
        self.mean_background = self._background * detector.solid_angle
        self._sigma = math.radians(detector.resolution)
        self._grid = sky.Grid.for_resolution(self._sigma)
        signal, background = detector.fractions(universe.gamma), detector.background()
        self._signal_bins = np.cumsum(signal)
        self._background_bins = np.cumsum(background) / self._background
        #: ``r_ij`` of an event on top of a source, in each energy bin.
        self.peak_ratio = np.minimum(signal / (math.tau * self._sigma**2 * background), MAX_RATIO)
        self._check_size()

    def changed(self, **changes: Any) -> "Simulation":
        """Return the simulation with some attributes of `Universe` or `IdealDetector` changed."""
        parts = asdict(self.universe), asdict(self.detector)
        known = parts[0] | parts[1]
        if unknown := sorted(changes.keys() - known.keys()):
            raise InputError(f"There is no parameter {unknown[0]!r}. Use {', '.join(known)}.")
        universe, detector = ({k: changes.get(k, v) for k, v in part.items()} for part in parts)
        return Simulation(Universe(**universe), IdealDetector(**detector))

    def _check_size(self) -> None:
        volume = "density, z_min, z_max and sky_fraction"
        if self.mean_sources < _FEWEST_SOURCES:
            raise InputError(
                f"There are no sources in the volume: {volume} give {self.mean_sources:.2g} on "
                "average. Raise density or z_max."
            )
        disc = math.pi * (sky.REACH * self._sigma) ** 2
        events = self._background + self.mean_signal / self.detector.solid_angle
        pairs = self.mean_sources * disc * events
        for size, most, what, names in (
            (self.mean_sources, MAX_SOURCES, "sources", volume),
            (self.mean_signal, MAX_EVENTS, "signal events", "luminosity, area and years"),
            (self.mean_background, MAX_EVENTS, "events", "soft_background and hard_background"),
            (pairs, MAX_PAIRS, "pairs of event and source", f"resolution, {volume}"),
        ):
            if size > most:
                raise InputError(f"{names} give {size:.2g} {what}. The limit is {most:,}.")

    def _brightness(self, redshift: Floats) -> Floats:
        """Return the expected events times the squared comoving distance in Mpc."""
        growth = self.universe.growth("luminosity", redshift)
        return self._events_at_1_mpc * growth / (1 + redshift) ** 2

    @cached_property
    def _ts_curve(self) -> Floats:
        depth = (np.arange(200) + 0.5) / 200 * 0.5 * sky.REACH**2  # Half the squared offset.
        x = np.exp(_LOG_COUNTS[:, None, None] - depth) * self.peak_ratio[:, None]
        gain = np.where(x > 1e-4, (1 + x) * np.log1p(x) - x, 0.5 * x**2).mean(axis=2)
        area = math.pi * (sky.REACH * self._sigma) ** 2
        return np.asarray(np.log(2 * area * gain @ self.detector.background()))

    def expected_ts(self, counts: Floats) -> Floats:
        """Return the TS of an isolated source whose events follow their expectation exactly."""
        return np.exp(np.interp(np.log(counts), _LOG_COUNTS, self._ts_curve))

    def sources_at(self, rng: np.random.Generator, quantiles: Floats) -> SimulatedSources:
        """Return sources in random directions, at ascending quantiles of the redshifts."""
        redshift = np.interp(
            np.cbrt(self._nearer + quantiles * self.mean_sources), self._root, self._z
        )
        expected = self._brightness(redshift) / np.interp(redshift, self._z, self._distance) ** 2
        direction = sky.draw_directions(rng, len(redshift), float(self.detector.sky_fraction))
        return SimulatedSources(direction, redshift, expected)

    def draw_sources(self, rng: np.random.Generator) -> SimulatedSources:
        """Return a catalogue. Its size is Poisson, but an empty one is drawn again."""
        size = 0
        while size == 0:
            size = rng.poisson(self.mean_sources)
        return self.sources_at(rng, np.sort(1 - rng.random(size)))

    def typical_sources(self, rng: np.random.Generator) -> SimulatedSources:
        """Return a catalogue of the mean size, at evenly spaced quantiles of the redshifts."""
        size = max(round(self.mean_sources), 1)
        return self.sources_at(rng, (np.arange(size) + 0.5) / size)

    def observe(
        self, rng: np.random.Generator, sources: SimulatedSources, counts: Floats
    ) -> RatioTable:
        """Return the ratios of one observation, in which the sources expect `counts` events.

        Only the events near a source are drawn. That is much faster than
        ``tabulate(sources, draw_events(...))``, and differs only in that the background goes on
        past the edge of the visible sky.
        """
        arrivals = _draw_arrivals(rng, counts)
        signal = sky.draw_signal(rng, sources.direction, arrivals, self._sigma, self._signal_bins)
        return self._pair(rng, sources, *signal, self._background)

    def observe_nested(
        self,
        rng: np.random.Generator,
        sources: SimulatedSources,
        counts: Floats,
        sizes: Sequence[int],
    ) -> Iterator[RatioTable]:
        """Do as `observe` for the first so many sources, with the same events for all `sizes`."""
        arrivals = _draw_arrivals(rng, counts)
        signal = sky.draw_signal(rng, sources.direction, arrivals, self._sigma, self._signal_bins)
        radius = math.acos(1 - 2 * self.detector.sky_fraction) + 1.1 * sky.REACH * self._sigma
        cap = math.sin(min(radius, math.pi) / 2) ** 2
        number = rng.poisson(4 * math.pi * cap * self._background)
        bins = np.searchsorted(self._background_bins[:-1], rng.random(number)).astype(np.int32)
        direction = np.concatenate([sky.draw_directions(rng, number, cap), signal[0]])
        bins = np.concatenate([bins, signal[1]])
        for size in sizes:
            end = number + arrivals[:size].sum()
            part = SimulatedSources(*(column[:size] for column in sources))
            yield self._pair(rng, part, direction[:end], bins[:end], 0.0)

    def draw_events(
        self, rng: np.random.Generator, sources: SimulatedSources, counts: Floats
    ) -> SimulatedEvents:
        """Return every event of one observation, in which the sources expect `counts` events."""
        detector, events = self.detector, _draw_arrivals(rng, counts)
        direction, _ = sky.draw_signal(
            rng, sources.direction, events, self._sigma, self._signal_bins
        )
        origin = np.repeat(np.arange(len(events)), events)
        parts = [(direction, detector.draw_energies(rng, self.universe.gamma, len(origin)), origin)]
        for label, density, index in (
            (SOFT, detector.soft_background, detector.soft_index),
            (HARD, detector.hard_background, detector.hard_index),
        ):
            size = rng.poisson(density * detector.solid_angle)
            direction = sky.draw_directions(rng, size, float(detector.sky_fraction))
            parts.append(
                (direction, detector.draw_energies(rng, index, size), np.full(size, label))
            )
        return SimulatedEvents(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    def energy_bins(self, events: SimulatedEvents) -> Indices:
        """Return each event's energy bin."""
        return np.searchsorted(self.detector.edges[1:-1], events.energy).astype(np.int32)

    def tabulate(self, sources: SimulatedSources, events: SimulatedEvents) -> RatioTable:
        """Return the ratios of these events."""
        unused = np.random.default_rng(0)
        return self._pair(unused, sources, events.direction, self.energy_bins(events), 0.0)

    def _pair(
        self,
        rng: np.random.Generator,
        sources: SimulatedSources,
        direction: Floats,
        bins: Indices,
        background: float,
    ) -> RatioTable:
        grid, sigma = self._grid, self._sigma
        cover = sky.cover_sources(sources.direction, sigma, grid)
        events = sky.fill_patches(
            rng, cover, grid, background, self._background_bins, direction, bins
        )
        start, event, ratio, n_events = sky.tabulate_ratios(
            sources.direction, cover, events, self.peak_ratio, sigma
        )
        size = len(sources.redshift)
        exposure = np.full(size, sky.CONTAINED)
        return RatioTable(start, event, ratio, exposure, Subtraction.none(n_events, size))

"""The simulation's counts beside closed forms, which share no code with it."""

import math
from collections.abc import Callable
from typing import Annotated

import numpy as np
import pandas as pd
from astropy import units
from astropy.cosmology import Planck18
from pydantic import Field

from nubayes.arrays import Floats
from nubayes.checks import checked
from nubayes.stacking.paper.model import IdealDetector
from nubayes.stacking.paper.simulation import HARD, SOFT, Simulation

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(64)


def _moment(power: float, low: Floats | float, high: Floats | float) -> Floats:
    """Return the integral of ``E^power`` from `low` to `high`."""
    if abs(power + 1) < 1e-9:
        return np.asarray(np.log(high / low))
    return np.asarray((high ** (power + 1) - low ** (power + 1)) / (power + 1))


def spectrum(detector: IdealDetector, index: float, edges: Floats) -> Floats:
    """Return the share of events between `edges` (GeV), for a flux ``E^-index``."""
    power = detector.area_index - index
    return _moment(power, edges[:-1], edges[1:]) / _moment(power, *detector.edges[[0, -1]])


def source_events(simulation: Simulation, redshift: Floats) -> Floats:
    """Return the events of one source: ``t L / (4 pi d_L^2) int A E^-gamma / int E^(1-gamma)``."""
    universe, detector = simulation.universe, simulation.detector
    band = detector.edges[[0, -1]] / 1e4
    area = detector.area * _moment(detector.area_index - universe.gamma, *band) * units.m**2
    energy = _moment(1 - universe.gamma, *band) * 10 * units.TeV
    flux = universe.luminosity * units.erg / units.s / Planck18.luminosity_distance(redshift) ** 2
    events = (detector.years * units.yr * flux / (4 * math.pi) * area / energy).to_value("")
    return np.asarray(events * universe.growth("luminosity", redshift))


def shell(simulation: Simulation, z_low: float, z_high: float) -> tuple[float, float]:
    """Return the visible sources between two redshifts, and their events."""
    universe, half = simulation.universe, (z_high - z_low) / 2
    z = z_low + half * (_NODES + 1)
    volume = Planck18.differential_comoving_volume(z).to_value("Mpc3/sr") * half * _WEIGHTS
    sources = simulation.detector.solid_angle * universe.density * volume
    sources *= universe.growth("density", z)
    return float(sources.sum()), float(sources @ source_events(simulation, z))


@checked
def census(
    simulation: Simulation,
    rng: np.random.Generator,
    observations: Annotated[int, Field(ge=2, le=100_000)],
    progress: Callable[[int, int, str], None] | None = None,
) -> pd.DataFrame:
    """Return the mean counts of several observations, their errors and their closed forms.

    The signal is counted past the nearest fifth of the redshift range. The rare catalogues with a
    very near source would give it an infinite variance.
    """
    universe, detector = simulation.universe, simulation.detector
    z_cut = 0.8 * universe.z_min + 0.2 * universe.z_max
    signal, sigma = shell(simulation, z_cut, universe.z_max)[1], math.radians(detector.resolution)
    forms = {
        "sources": shell(simulation, universe.z_min, universe.z_max)[0],
        f"signal past z = {z_cut:.3g}": signal,
        "of that, within one angular error": signal * (1 - math.exp(-0.5)),
    }
    for name, total, index in (
        ("signal", signal, universe.gamma),
        ("atmospheric", detector.soft_background * detector.solid_angle, detector.soft_index),
        ("diffuse", detector.hard_background * detector.solid_angle, detector.hard_index),
    ):
        counts = total * spectrum(detector, index, detector.edges)
        forms |= {f"{name}, energy bin {k}": count for k, count in enumerate(counts, 1)}

    rows = []
    for _ in range(observations):
        sources = simulation.draw_sources(rng)
        events = simulation.draw_events(rng, sources, sources.expected * (sources.redshift > z_cut))
        own = events.origin >= 0
        offset = events.direction[own] - sources.direction[events.origin[own]]
        rows.append([len(sources.redshift), own.sum(), np.sum((offset**2).sum(axis=1) < sigma**2)])
        for kind in (own, events.origin == SOFT, events.origin == HARD):
            rows[-1].extend(np.histogram(events.energy[kind], detector.edges)[0])
        if progress:
            progress(len(rows), observations, "Observations")
    table = pd.DataFrame({"count": list(forms), "closed_form": list(forms.values())})
    table["drawn"] = np.mean(rows, axis=0)
    table["error"] = np.std(rows, axis=0, ddof=1) / math.sqrt(observations)
    return table.assign(pull=(table["drawn"] - table["closed_form"]) / table["error"])

"""The sources' energy spectrum."""

import math
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from nubayes.arrays import Floats
from nubayes.errors import InputError
from nubayes.stacking.engine.prior import Range

if TYPE_CHECKING:
    from astropy.table import Table

GAMMA_RANGE = Range(1.0, 4.0)
TYPICAL_GAMMA = GAMMA_RANGE.middle
PIVOT_GEV = 1e3
#: IceCube's diffuse muon-neutrino flux at 100 TeV, in 1/(GeV cm2 s sr): ApJ 928, 50 (2022).
DIFFUSE_FLUX, DIFFUSE_ENERGY_GEV = 1.44e-18, 1e5
#: Its index, and the energies over which it was measured.
DIFFUSE_GAMMA, DIFFUSE_RANGE_GEV = 2.37, (1.5e4, 5e6)

#: Headings of dN/dE, by the power of the energy that they multiply it with.
_FLUX_NAMES = {
    0: ("dnde", "dphide"),
    1: ("ednde", "edphide"),
    2: ("e2dnde", "e2dphide", "e2flux", "e2phi", "e²dnde", "e²flux", "nufnu"),
}
_HINT_OF_ENERGY = re.compile(
    r"(?<!per.)(?<![a-z])([kmgtp]?ev|ergs?|e\^?[2²])(?![a-z])", re.IGNORECASE
)


@dataclass(frozen=True)
class Spectrum:
    """``dN/dE = flux * E^-gamma exp(-E / cutoff)`` between two energies, scaled at the pivot.

    Energies are in GeV. `points` holds (energy, dN/dE) pairs that replace the power law: they are
    joined by power laws, and the flux is zero beyond them.
    """

    cutoff: float = math.inf
    energy_min: float = 0.0
    energy_max: float = math.inf
    points: tuple[tuple[float, float], ...] = ()

    def __post_init__(self) -> None:
        if not 0 <= self.energy_min < self.energy_max:
            raise InputError("energy_range must be two ascending energies in GeV.")

    @property
    def pivot(self) -> float:
        """The energy at which fluxes are quoted: 1 TeV, or else a table's nearest point."""
        if not self.points:
            return PIVOT_GEV
        return min(max(PIVOT_GEV, self.points[0][0]), self.points[-1][0])

    def shape(self, energy: Floats | float, gamma: Floats | float) -> Floats:
        """Return dN/dE relative to the pivot, not counting the energy range."""
        fade = np.exp((self.pivot - energy) / self.cutoff)
        if not self.points:
            return np.asarray((energy / self.pivot) ** -gamma * fade)
        knots, values = np.log(self.points).T
        level = np.interp(np.log(energy), knots, values, left=-np.inf, right=-np.inf)
        return np.asarray(np.exp(level - np.interp(np.log(self.pivot), knots, values)) * fade)

    def integrals(self, log_edges: Floats, gamma: float) -> Floats:
        """Return the integral of `shape` in GeV over narrow bins of log10(E / GeV).

        It is the two-point Gauss-Legendre rule in ln E.
        """
        ends = (self.points[0][0], self.points[-1][0]) if self.points else (0.0, math.inf)
        low, high = max(self.energy_min, ends[0]), min(self.energy_max, ends[1])
        edges = np.log(np.minimum(np.maximum(10**log_edges, low), high))
        middle, half = 0.5 * (edges[1:] + edges[:-1]), 0.5 * np.diff(edges)
        energy = np.exp(middle + half * np.array([[-1], [1]]) / math.sqrt(3))
        return np.asarray((self.shape(energy, gamma) * energy).sum(axis=0) * half)

    def diffuse_share(self, flux: float, gamma: float) -> float:
        """Return a flux as a share of the whole sky's diffuse flux, both at 100 TeV."""
        if not self.energy_min <= DIFFUSE_ENERGY_GEV <= self.energy_max:
            return math.nan
        ours = flux * self.shape(DIFFUSE_ENERGY_GEV, gamma)
        return float(ours / (4 * math.pi * DIFFUSE_FLUX))


def read_spectrum(source: Any, notes: list[str] | None = None) -> tuple[tuple[float, float], ...]:
    """Read a tabulated spectrum, for ``Options(spectrum=...)``.

    Its points are joined by power laws, and the flux is zero beyond them.

    Parameters
    ----------
    source
        A file or a table. Its column ``energy`` is in GeV, unless the heading gives another unit.
        Its column ``flux`` is dN/dE, unless its unit or a heading such as ``E2 dN/dE`` shows it to
        be E or E^2 times that. Only the shape matters.
    notes
        If given, it gains sentences on a conversion and on rows that were left out: those without
        a flux, and zeros at either end.

    Returns
    -------
    tuple
        Pairs of an energy in GeV and dN/dE, by rising energy.

    Examples
    --------
    >>> read_spectrum({"energy [TeV]": [1, 100], "flux": [1.0, 1e-4]})
    ((1000.0, 1.0), (100000.0, 0.0001))
    """
    from nubayes.io import measures, tables

    table = tables.read_table(source)
    label, said = table.meta["label"], table.meta["notes"]
    energy_column = tables.require_column(table, ("energy", "e", "e_nu", "e_ref"))
    flux_column = tables.require_column(table, sum(_FLUX_NAMES.values(), ("flux",)))
    for column in (energy_column, flux_column):
        measures.require_linear(table, column)
    energy = tables.read_numbers(table, energy_column, unit="GeV")
    flux = measures.read_measurements(table, flux_column)
    tables.refuse_rows(table, flux_column, flux < 0, "is negative. A flux must be linear")
    used = flux > 0
    no_energy = used & ~(np.isfinite(energy) & (energy > 0))
    tables.refuse_rows(table, energy_column, no_energy, "is not positive. Remove the row")
    if len(np.unique(energy[used])) < max(used.sum(), 2):
        raise InputError(f"{label} needs a positive flux at two or more energies, each once.")
    is_gap = (flux == 0) & (energy > energy[used].min()) & (energy < energy[used].max())
    problem = "lies between positive fluxes, and no power law reaches zero. Give a small flux"
    tables.refuse_rows(table, flux_column, is_gap, problem)
    if not used.all():
        said.append(
            f"Rows of {label} without a positive flux were left out: {np.sum(~used):,}. The "
            f"spectrum runs from {energy[used].min():g} to {energy[used].max():g} GeV."
        )
    if power := _power_of_energy(table, flux_column):
        said.append(f"{label}, column '{flux_column}' was read as E^{power} dN/dE.")
    if notes is not None:
        notes += said
    energy, flux = energy[used], flux[used] / energy[used] ** power
    return tuple(sorted(zip(energy.tolist(), flux.tolist(), strict=True)))


def _power_of_energy(table: "Table", column: str) -> int:
    """Return n for a column of E^n dN/dE, from its unit or its heading."""
    from nubayes.io import tables

    named = next((n for n, names in _FLUX_NAMES.items() if tables.goes_by(column, names)), None)
    place, info = f"{table.meta['label']}, column '{column}'", table[column].info
    unit = tables.stated_unit(table, column)
    si = unit.decompose() if unit else None
    powers = dict(zip(map(str, si.bases), si.powers, strict=True)) if si else {}
    energies = powers.get("kg", 0)  # Of energy, area, time and angle, only energy holds a mass.
    metres, seconds = powers.get("m", 0) - 2 * energies, powers.get("s", 0) + 2 * energies
    if seconds in (0, -1) and (energies == -1 or metres == -2):  # Per energy, or per area.
        if energies + 1 not in (_FLUX_NAMES if named is None else [named]):
            raise InputError(f"{place} is in {unit}, which does not fit its name. Correct either.")
        return int(energies + 1)
    words = f"{column} {info.unit} {info.description}"
    if named is None and _HINT_OF_ENERGY.search(words):
        raise InputError(
            f"{place} has a unit that is not understood. Write it like [1/(GeV cm2 s)] for dN/dE, "
            "or [GeV/(cm2 s)] for E^2 dN/dE."
        )
    return named or 0

"""A catalogue of sources: positions, weights and time windows."""

from collections.abc import Iterator, Mapping, Sized
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nubayes.arrays import Floats, Mask, digest
from nubayes.checks import check
from nubayes.errors import InputError
from nubayes.stacking.model.sources.options import Completeness

MAX_SOURCES = 2_000_000
MAX_SCATTER_DEX = 3.0

_NEVER = 1e9  # An MJD that stands in for a window's infinite end.


@dataclass(frozen=True, eq=False)
class Catalog:
    """Sources to stack. Every array has one entry for each source.

    Angles with a unit, astropy times and dates are converted. A masked entry has no value, which
    only redshifts and `scatter_dex` may lack.

    Parameters
    ----------
    name
        Text.
    ra, dec
        J2000 position in degrees.
    weight
        Relative mean flux at Earth, positive.
    redshift, scatter_dex
        The source's redshift and its own flux scatter; NaN where not given.
    distance_scatter_dex
        The flux scatter that an uncertain distance adds, in quadrature.
    start, stop
        The time window, as MJD. An infinite end leaves it open.
    notes
        Sentences for the output: how weights were set, and which rows were left out and why.
    origin
        The file's name, hash and size, and the ``options`` it was read with.
    completeness
        The share of their population's flux that these sources give, if it is known.

    Examples
    --------
    >>> catalog = Catalog(["TXS 0506+056", "NGC 1068"], [77.36, 40.67], [5.69, -0.01], [1.0, 2.5])
    >>> catalog.select(catalog.dec > 0).name.tolist()
    ['TXS 0506+056']
    """

    name: NDArray[np.str_]
    ra: Floats
    dec: Floats
    weight: Floats
    redshift: Floats | None = None
    scatter_dex: Floats | None = None
    distance_scatter_dex: Floats | None = None
    start: Floats | None = None
    stop: Floats | None = None
    notes: tuple[str, ...] = ()
    origin: dict[str, Any] = field(default_factory=dict)
    completeness: float | None = None

    def __post_init__(self) -> None:
        share = check("completeness", self.completeness, Completeness)
        object.__setattr__(self, "completeness", share)
        for name, values in self._arrays().items():
            if not (isinstance(values, Sized) and np.shape(self.ra) == (len(values),)):
                raise InputError(f"A catalogue's '{name}' needs one value for each source.")
            object.__setattr__(self, name, _to_array(name, values))
        if (self.start is None) != (self.stop is None):
            raise InputError("A catalogue's time windows need both start and stop.")
        for bad, problem in faults(self._arrays()):
            if bad.any():
                row = int(bad.argmax())
                raise InputError(f"The catalogue's source {row + 1} ({self.name[row]}) {problem}.")

    def __len__(self) -> int:
        return len(self.name)

    @property
    def windows(self) -> Floats:
        """Shape (sources, 2), as MJD; empty for steady sources."""
        if self.start is None or self.stop is None:
            return np.empty((0, 2))
        return np.column_stack([self.start, self.stop]).clip(-_NEVER, _NEVER)

    @property
    def digest(self) -> str:
        """The SHA-256 of the arrays, and of which fields they are."""
        arrays = self._arrays()
        return digest([np.array(list(arrays)), *arrays.values()])

    def select(self, mask: ArrayLike | slice) -> Self:
        """Return the sources that a boolean mask, an array of indices or a slice picks."""
        arrays = {name: values[mask] for name, values in self._arrays().items()}
        if self.completeness:
            share = self.completeness * arrays["weight"].sum() / self.weight.sum()
            arrays["completeness"] = min(share, 1.0) or None
        return replace(self, **arrays)

    def _arrays(self) -> dict[str, Any]:
        others = ("notes", "origin", "completeness")
        names = (item.name for item in fields(self) if item.name not in others)
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


def faults(arrays: Mapping[str, Any]) -> Iterator[tuple[Mask, str]]:
    """Yield each rule for a catalogue's arrays, as the sources that break it and how they do."""
    on_sky = (np.abs(arrays["ra"]) <= 360) & (np.abs(arrays["dec"]) <= 90)
    yield ~on_sky, "needs a position in degrees, with |ra| <= 360 and |dec| <= 90"
    yield (
        ~np.isfinite(arrays["weight"]) | (arrays["weight"] <= 0),
        "needs a positive, finite weight",
    )
    if (redshift := arrays.get("redshift")) is not None:
        yield np.isinf(redshift) | (redshift <= -1), "needs a finite redshift above -1, or none"
    if (scatter := arrays.get("scatter_dex")) is not None:
        outside = (scatter < 0) | (scatter > MAX_SCATTER_DEX)
        yield outside, f"needs a scatter from 0 to {MAX_SCATTER_DEX:g} dex"
    if (scatter := arrays.get("distance_scatter_dex")) is not None:
        yield ~np.isfinite(scatter) | (scatter < 0), "needs a distance's scatter of 0 dex or more"
    if "start" in arrays:
        yield np.isnan(arrays["start"]) | np.isnan(arrays["stop"]), "has no start or no stop"
        yield arrays["stop"] <= arrays["start"], "has a stop that is not later than its start"
        julian = (arrays["start"] > 1e6) | (arrays["stop"] < 0)
        yield julian, "has a time window that is not in MJD"


def _to_array(field_name: str, values: Any) -> NDArray[Any]:
    """Return a field in its plain form. All but plain arrays are read as a table's column is."""
    kinds, dtype = ("U", str) if field_name == "name" else ("iuf", float)
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in kinds:
        return np.asarray(values, dtype=dtype)
    if not len(values):
        return np.empty(0, dtype=dtype)
    from nubayes.io import measures, tables  # Slow to import, and workers never need them.

    table = tables.read_table({field_name: values}, max_rows=MAX_SOURCES)
    table.meta["label"] = "The catalogue"
    if field_name == "name":
        return tables.read_names(table, field_name).astype(str)
    if field_name in ("ra", "dec"):
        return tables.read_angles(table, field_name, hours=field_name == "ra")[0]
    if field_name in ("start", "stop") and np.asarray(values).dtype.kind not in "iuf":
        return tables.read_mjd(table, field_name)
    if field_name == "weight":
        measures.require_linear(table, field_name)
    return tables.read_numbers(table, field_name, "d" if field_name in ("start", "stop") else None)

"""The table of ratios that every stacking problem reduces to."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nubayes.arrays import Floats, Indices, Singles
from nubayes.errors import InputError

MAX_RATIO = 1e18


class Subtraction(NamedTuple):
    """How to take the signal out of a background that was estimated from the same events.

    Events fall into classes c, and classes and sources into declination zones z. With ``T_z``
    signal events expected from the sources of zone z, a share ``T_z * share[c]`` of class c is
    signal. Class 0 and zone 0 hold whatever needs no subtraction.
    """

    event_class: Indices  # (events,)
    source_zone: Indices  # (sources,)
    class_zone: Indices  # (classes,)
    share: Floats  # (classes,)
    observed: Floats  # (classes,) events in the class, in the table or not
    expected: Floats  # (classes,) the mean of that number over scrambles
    n_zones: int

    @classmethod
    def none(cls, n_events: int, n_sources: int) -> "Subtraction":
        """Return the subtraction for a background that is known."""
        events, sources, zone = (np.zeros(n, np.int32) for n in (n_events, n_sources, 1))
        return cls(events, sources, zone, np.zeros(1), np.zeros(1), np.zeros(1), 1)


class Crowd(NamedTuple):
    """Further events that stand for a source's many weak ones, and pair with no other source.

    Each source has two groups, each of `size` events with one `ratio`. Sizes need not be whole.
    In a table without crowds, both arrays are empty.
    """

    size: Floats  # (sources, 2)
    ratio: Floats  # (sources, 2)


#: One source's crowd: the size and the ratio of each group.
Groups = tuple[tuple[float, float], tuple[float, float]]


class RatioTable(NamedTuple):
    """Sparse ratios ``r_ij = S_j(x_i) / (n_bg B(x_i))`` of events i and sources j, by source.

    For expected counts ``n_j`` and a known background, the likelihood ratio (Eq. 2.3) is
    ``exp(-sum_j exposure_j n_j) prod_i (1 + sum_j n_j r_ij)``.
    """

    start: NDArray[np.int64]  # (sources + 1,) source j owns pairs start[j] to start[j + 1]
    event: Indices  # (pairs,)
    ratio: Singles  # (pairs,)
    exposure: Floats  # (sources,) the share of each source's events that the table can hold
    subtraction: Subtraction
    crowd: Crowd = Crowd(np.empty((0, 2)), np.empty((0, 2)))

    @property
    def n_events(self) -> int:
        return len(self.subtraction.event_class)

    @property
    def n_sources(self) -> int:
        return len(self.exposure)

    @classmethod
    def from_sparse(cls, ratios: Any, exposure: Floats | float = 1.0) -> "RatioTable":
        """Build the table from a scipy sparse (or dense) events-by-sources array."""
        from scipy import sparse

        columns = sparse.csc_array(ratios, dtype=float, copy=True)
        columns.sum_duplicates()
        columns.eliminate_zeros()
        if not np.all((columns.data >= 0) & (columns.data <= MAX_RATIO)):
            raise InputError(f"ratios must lie between 0 and {MAX_RATIO:g}.")
        n_events, n_sources = columns.shape
        return cls(
            columns.indptr.astype(np.int64),
            columns.indices.astype(np.int32),
            columns.data.astype(np.float32),
            np.full(n_sources, exposure, dtype=float),
            Subtraction.none(n_events, n_sources),
        )

    def per_source(self, name: str, values: ArrayLike, most: float) -> Floats:
        """Return a user's number, or array, as one value from 0 to `most` for each source."""
        array = np.asarray(values, dtype=float)
        if array.shape not in ((), (self.n_sources,)):
            raise InputError(f"{name} needs one value for each of the {self.n_sources} sources.")
        if not ((array >= 0) & (array <= most)).all():
            raise InputError(f"{name} must lie between 0 and {most:g}.")
        return np.full(self.n_sources, array)

    def pair_sources(self) -> Indices:
        """Return each pair's source."""
        return np.repeat(np.arange(self.n_sources, dtype=np.int32), np.diff(self.start))


class Dataset(Protocol):
    """Events paired with sources: all that the statistics and the sampler need.

    The signal may depend on named parameters, such as the spectral index ``gamma``. The prior
    lists them with their ranges.
    """

    def table(self, **parameters: float) -> RatioTable:
        """Return the ratios at these parameters. The pairs do not depend on them."""

    def acceptance(self, **parameters: float) -> Floats:
        """Return each source's expected events per unit of flux."""


@dataclass(frozen=True)
class FixedDataset:
    """A dataset whose ratios depend on no parameter, and whose fluxes are counted in events."""

    ratios: RatioTable

    def table(self, **parameters: float) -> RatioTable:
        return self.ratios

    def acceptance(self, **parameters: float) -> Floats:
        return np.ones(self.ratios.n_sources)

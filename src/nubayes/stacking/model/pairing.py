"""Finding the events near each source, fast enough to repeat for every scramble.

The sources are indexed once. For each of a few radii, every stripe of declination lists the sources
within that radius of it, by right ascension. An event then needs one look-up and no sorting.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nubayes.arrays import Floats, Indices, Singles
from nubayes.compiled import inline_kernel, kernel
from nubayes.stacking.engine.simd import unsigned
from nubayes.stacking.model.binning import GAUSSIAN_REACH, Binning
from nubayes.stacking.model.events import ClassifiedEvents
from nubayes.stacking.model.sphere import cos_and_sin, unit_vectors

_CELLS = 512  # In right ascension; a power of two.
_STRIPES_PER_RADIUS = 3
_WIDE_RADII = (4, 7, 12, 25, 60, 180)  # Degrees, for events whose Gaussian reaches that far.
_SPARE = 1e-3  # Radii and ranges are this much too wide, so that rounding loses no pair.
_NEAR_SHARE = 0.68  # Of the candidates that a look-up gives, about so many lie within the radius.


class SourceIndex(NamedTuple):
    """Sources by radius, stripe and right ascension."""

    radii: Floats  # radians, ascending
    first_stripe: NDArray[np.int64]  # (radii + 1,)
    start: NDArray[np.int64]  # (stripes + 1,) into `source`
    source: Indices
    before: Indices  # (stripes, cells + 1) the stripe's sources before each cell
    vector: Floats  # (sources, 3)
    window: Floats  # (sources, 2) MJD; empty for steady sources


class Reach(NamedTuple):
    """Where in the index each event looks, whatever its right ascension."""

    stripe: Indices
    half_width: Singles  # in cells


class Pairs(NamedTuple):
    """Pairs of an event and a source, by source."""

    start: NDArray[np.int64]  # (sources + 1,)
    paired: Indices  # the events that have a pair
    event: Indices  # (pairs,) index into `paired`
    response: NDArray[np.uint8]  # (pairs,)
    kind: NDArray[np.uint16]  # (pairs,)
    ring: Indices  # (pairs,) flat index into (sets, classes of point spread, rings)
    scale: Singles  # (pairs,) what the ratio needs apart from the tables

    def take(self, places: NDArray[np.intp]) -> "Pairs":
        """Return the pairs at some ascending places."""
        start = np.searchsorted(places, self.start)
        return Pairs._make([start, self.paired, *(column[places] for column in self[2:])])


def index_radii(binning: Binning) -> Floats:
    """Return the radii in radians for which sources are indexed."""
    radii = np.union1d(binning.radii, _WIDE_RADII if binning.gaussian else ())
    return np.asarray(np.radians(radii) * (1 + _SPARE))


def index_sources(
    ra: Floats, dec: Floats, window: Floats, binning: Binning, blocks: Sequence[slice] = ()
) -> SourceIndex:
    """Index sources at positions in radians, in ascending order of declination.

    With `blocks`, each of the `index_radii` lists only its own run of them, which ascends.
    """
    radii, ranges = index_radii(binning), []
    for radius, block in zip(radii, blocks or [slice(0, None)] * len(radii), strict=True):
        edges = np.linspace(
            -np.pi / 2, np.pi / 2, math.ceil(_STRIPES_PER_RADIUS * np.pi / radius) + 1
        )
        reached = [edges[:-1] - radius, edges[1:] + radius]
        ranges.append(block.start + np.searchsorted(dec[block], reached))
    lows, highs = np.hstack(ranges)
    start = np.append(0, np.cumsum(highs - lows))
    index = SourceIndex(
        radii=radii,
        first_stripe=np.cumsum([0, *(stripes.shape[1] for stripes in ranges)]),
        start=start,
        source=np.empty(start[-1], np.int32),
        before=np.zeros((len(lows), _CELLS + 1), np.int32),
        vector=unit_vectors(ra, dec),
        window=window,
    )
    _sort_stripes(index, lows, np.minimum(ra * (_CELLS / (2 * np.pi)), _CELLS - 1).astype(np.int32))
    return index


@kernel(_nrt=False)
def _sort_stripes(index: SourceIndex, lows: NDArray[np.int64], cell: Indices) -> None:
    """Fill `source` and `before` by a counting sort. Each stripe's sources begin at its `lows`."""
    for stripe, low in enumerate(lows):
        origin, before = index.start[stripe], index.before[stripe]
        size = index.start[stripe + 1] - origin
        for j in range(low, low + size):
            before[cell[j]] += 1
        for k in range(_CELLS if size else 0):
            before[k + 1] += before[k]
        for j in range(low + size - 1, low - 1, -1):
            before[cell[j]] -= 1
            index.source[origin + before[cell[j]]] = j


def find_reach(index: SourceIndex, events: ClassifiedEvents) -> Reach:
    """Return where the events look for sources. Their radii are chords of the unit sphere."""
    angle = 2 * np.arcsin(np.minimum(events.radius / 2, 1))
    level = np.searchsorted(index.radii, angle)
    stripes = np.diff(index.first_stripe)[level]
    stripe = np.minimum((events.dec / np.pi + 0.5) * stripes, stripes - 1)
    sine = np.minimum(np.sin(angle) / np.maximum(events.cos_dec, 1e-12), 1)
    width = np.where(np.abs(events.dec) + angle < np.pi / 2, np.arcsin(sine), np.pi)
    cells = width * _CELLS / (2 * np.pi) + _SPARE
    return Reach((index.first_stripe[level] + stripe).astype(np.int32), cells.astype(np.float32))


def expected_pairs(index: SourceIndex, reach: Reach) -> Floats:
    """Return about how many sources each event pairs with in a scramble; zero if it never can."""
    share_of_stripe = np.minimum(2 * reach.half_width / _CELLS, 1)
    return np.asarray(_NEAR_SHARE * np.diff(index.start)[reach.stripe] * share_of_stripe)


@inline_kernel
def collect_within(
    centre: tuple[float, float, float],
    radius: float,
    vectors: Floats,
    candidates: Indices,
    span: tuple[int, int],
    found: Indices,
    offsets: Floats | Singles,
    size: int,
) -> int:
    """Append the candidates within a chord `radius` of `centre` to `found`. Return its new size.

    `candidates` numbers rows of `vectors`, and only its `span` is tried. `offsets` receives
    ``(chord / radius)^2``. Both outputs need one spare place, as the loop has no branch.
    """
    x, y, z = centre
    inverse = 1 / (radius * radius)
    for k in range(span[0], span[1]):
        j = unsigned(candidates[np.uint64(k)])
        dx, dy, dz = x - vectors[j, 0], y - vectors[j, 1], z - vectors[j, 2]
        offset = (dx * dx + dy * dy + dz * dz) * inverse
        found[np.uint64(size)], offsets[np.uint64(size)] = j, offset
        size += offset < 1
    return size


@kernel
def look_up(index: SourceIndex, reach: Reach, ra: Floats) -> tuple[Indices, int]:
    """Return (event, first, last) for each event with candidates, and their total number.

    `first` and `last` count within the event's stripe. Past 360 degrees, `last` goes on counting.
    """
    found, size, total = np.empty((len(ra) + 1, 3), np.int32), 0, 0
    for i in range(len(ra)):
        centre, stripe = ra[i] * (_CELLS / (2 * np.pi)) + _CELLS, unsigned(reach.stripe[i])
        low = unsigned(centre - reach.half_width[i])
        span = min(unsigned(centre + reach.half_width[i]) - low + 1, _CELLS)
        low &= _CELLS - 1
        high, row = int(low + span), unsigned(size)
        first = index.before[stripe, unsigned(low)]
        last = index.before[stripe, unsigned(min(high, _CELLS))]
        if high > _CELLS:
            last += index.before[stripe, high - _CELLS]
        found[row, 0], found[row, 1], found[row, 2] = i, first, last
        size += last > first  # The next event overwrites one without candidates.
        total += last - first
    return found[:size], total


@kernel
def _sources_by_event(
    index: SourceIndex, events: ClassifiedEvents, reach: Reach
) -> tuple[Indices, NDArray[np.int64], Indices, Singles]:
    """Return the events with pairs, where each one's pairs end, and their sources and offsets."""
    looked_up, most = look_up(index, reach, events.ra)
    sources, offsets = np.empty(most + 1, np.int32), np.empty(most + 1, np.float32)
    paired, ends = np.empty(len(looked_up) + 1, np.int32), np.empty(len(looked_up) + 1, np.int64)
    vectors, candidates, window = index.vector, index.source, index.window
    size = n_paired = 0
    for row in range(len(looked_up)):
        i, first, last, begin = looked_up[row, 0], looked_up[row, 1], looked_up[row, 2], size
        ra, cos_dec, radius = events.ra[i], events.cos_dec[i], events.radius[i]
        cos_ra, sin_ra = cos_and_sin(ra)
        centre = (cos_dec * cos_ra, cos_dec * sin_ra, events.sin_dec[i])
        origin, end = index.start[reach.stripe[i]], index.start[reach.stripe[i] + 1]
        span = (origin + first, min(origin + last, end))
        size = collect_within(centre, radius, vectors, candidates, span, sources, offsets, size)
        if origin + last > end:  # The range goes on past a right ascension of 360 degrees.
            span = (origin, 2 * origin + last - end)
            size = collect_within(centre, radius, vectors, candidates, span, sources, offsets, size)
        if len(window):
            near, size = size, begin
            for p in range(begin, near):
                j = sources[p]
                sources[size], offsets[size] = j, offsets[p]
                size += window[j, 0] <= events.mjd[i] <= window[j, 1]
        paired[n_paired], ends[n_paired] = i, size
        n_paired += size > begin
    return paired[:n_paired], ends[:n_paired], sources[:size], offsets[:size]


@kernel
def find_pairs(
    index: SourceIndex,
    events: ClassifiedEvents,
    reach: Reach,
    expected: Floats,
    rings: int,
    gaussian: bool,
) -> Pairs:
    """Pair events with the sources within their radius and, if it has one, the source's window.

    `expected` is the background's count in each cell. `rings` and `gaussian` are the binning's.
    """
    paired, ends, sources, offsets = _sources_by_event(index, events, reach)
    size, start = len(sources), np.zeros(len(index.vector) + 1, np.int64)
    for p in range(size):  # A counting sort by source.
        start[sources[p] + 1] += 1
    cursor, begin = np.empty(len(index.vector), np.int64), 0
    for j in range(len(cursor)):
        cursor[j] = start[j]
        start[j + 1] += start[j]
    pairs = Pairs(
        start,
        paired,
        np.empty(size, np.int32),
        np.empty(size, np.uint8),
        np.empty(size, np.uint16),
        np.empty(size, np.int32),
        np.empty(size, np.float32),
    )
    for e in range(len(paired)):
        i = paired[e]
        scale = events.scale[i] / expected[events.cell[i]]
        for p in range(begin, ends[e]):
            place = np.uint64(cursor[unsigned(sources[p])])
            cursor[unsigned(sources[p])] += 1
            ring = min(int(math.sqrt(offsets[p]) * rings), rings - 1)
            pairs.event[place], pairs.ring[place] = e, events.profile[i] * rings + ring
            pairs.response[place], pairs.kind[place] = events.response[i], events.kind[i]
            pairs.scale[place] = scale
            if gaussian:  # From the profile's value in the middle of the ring to the exact one.
                excess = offsets[p] - ((ring + 0.5) / rings) ** 2
                pairs.scale[place] = scale * math.exp(-0.5 * GAUSSIAN_REACH**2 * excess)
        begin = ends[e]
    return pairs

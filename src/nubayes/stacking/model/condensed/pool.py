"""What the summed events give the faint sources, without a list of their pairs.

To first order in the counts, that is ``sum_ij n_j r_ij``. A pair's ratio depends on the spectral
index only through the source's segment, the event's class and their ring. So one histogram of those
serves every index.

Where sources are dense, close ones are merged at their centre of weight. That errs only in second
order of their distance, and bounds the work for each event.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nubayes.arrays import Floats, Indices, Mask, Singles
from nubayes.compiled import kernel
from nubayes.stacking.engine.simd import unsigned
from nubayes.stacking.model.events import ClassifiedEvents
from nubayes.stacking.model.field import Field, Folded, Sky
from nubayes.stacking.model.pairing import Reach, SourceIndex, index_radii, index_sources, look_up
from nubayes.stacking.model.sphere import cos_and_sin

_MERGED_PAIRS = 25e6  # With fewer, no sources are merged.
#: The sides of the squares in which sources may be merged, and the width of a point spread's peak,
#: as shares of an event's radius.
_SIDES, _CORE = 0.5 * 0.8 ** np.arange(12), 0.125
_MERGING_ERROR = 0.06  # In ln L, at 5 sigma.
_BLOCK, _BUFFER = 16, 1500  # Candidates whose bins are found at once, and that are added at once.


class Pool(NamedTuple):
    """The faint sources, merged for each radius of the index."""

    sources: SourceIndex
    listed: tuple[Singles, ...]  # x, y, z, weight and segment, in the index's order
    profile_of_kind: NDArray[np.intp]  # (sets x classes,)

    @classmethod
    def of(cls, field: Field, weight: Floats, brightness: Floats) -> "Pool":
        """Pool the sources that have a `weight`. `brightness` is as for `Boxes`."""
        own = np.flatnonzero(weight)
        sources = np.array([field.ra, field.dec, weight, field.segment])[:, own]
        binning, is_dense = field.detector.binning, field.expected_pairs > _MERGED_PAIRS
        radii = index_radii(binning)
        parts = [_merge(sources, brightness[own], r) if is_dense else sources for r in radii]
        ends = np.cumsum([0, *(part.shape[1] for part in parts)]).tolist()
        ra, dec, weight, segment = np.hstack(parts)
        blocks = list(map(slice, ends[:-1], ends[1:]))
        index = index_sources(ra, dec, field.sources.windows, binning, blocks)
        columns = np.vstack([index.vector.T, weight, segment], dtype=np.float32)
        listed = np.pad(columns[:, index.source], ((0, 0), (0, _BLOCK)))
        kinds = np.arange(field.detector.n_sets * binning.n_classes)
        energy, error = np.divmod(kinds, binning.n_errors)
        profile = energy // binning.energy_bins_per_profile * binning.n_errors + error
        return cls(index, tuple(np.ascontiguousarray(listed)), profile)

    def histogram(self, sky: Sky, kept: Mask) -> Singles:
        """Return the pairs' weights times their scales, by segment, class and ring.

        The `kept` events are left out. A last ring takes the candidates beyond the radius.
        """
        detector = sky.field.detector
        shape = detector.n_sets * detector.binning.n_classes, detector.binning.rings + 1
        sums = np.zeros((sky.field.segment[-1] + 1, *shape), np.float32)
        looked_up, _ = look_up(self.sources, sky.reach, sky.events.ra)
        _fill(self, looked_up, sky.events, sky.reach, kept, sky.background.expected, sums)
        return sums

    def summed_ratios(self, histogram: Singles, by_segment: Folded) -> Floats:
        """Return each segment's ``sum_ij weight_j r_ij``, from the tables of one source in it."""
        return _contract(histogram, by_segment, self.profile_of_kind)


def _merge(sources: Floats, brightness: Floats, radius: float) -> Floats:
    """Merge sources in the largest squares that err little, and sort them by declination.

    The rows of `sources` are the right ascension, the declination, the weight and the segment.
    """
    ra, dec, weight, segment = sources
    across = np.cos(dec)
    for side in radius * _SIDES:
        row = np.floor(dec / side)
        column = np.floor(ra * np.cos((row + 0.5) * side) / side)
        _, square = np.unique((row * 1e3 + segment) * 1e5 + column, return_inverse=True)
        total = np.bincount(square, weight)
        centre = [np.bincount(square, weight * value) / total for value in (ra, dec, segment)]
        offset = ((ra - centre[0][square]) * across) ** 2 + (dec - centre[1][square]) ** 2
        # A source's part of ln L fluctuates by 5 times its brightness.
        errors = np.bincount(square, 5 * brightness * offset / (2 * _CORE * radius) ** 2)
        if np.linalg.norm(errors) < _MERGING_ERROR:
            break
    merged = np.array([centre[0], centre[1], total, np.rint(centre[2])])
    return merged[:, np.argsort(centre[1], kind="stable")]


@kernel
def _fill(
    pool: Pool,
    looked_up: Indices,
    events: ClassifiedEvents,
    reach: Reach,
    kept: Mask,
    expected: Floats,
    sums: Singles,
) -> None:
    """Fill the histogram. Bins are found in whole blocks, so that the compiler can vectorise it."""
    xs, ys, zs, weights, segments = pool.listed
    bins, terms = np.empty(len(xs) + _BUFFER, np.int32), np.empty(len(xs) + _BUFFER, np.float32)
    flat, start, rings = sums.ravel(), pool.sources.start, np.float32(sums.shape[2] - 1)
    per_segment, size = np.int32(sums[0].size), np.uint64(0)
    turned = np.empty((2, len(kept)), np.float32)
    for i in range(len(kept)):
        cos_ra, sin_ra = cos_and_sin(events.ra[i])
        turned[0, i], turned[1, i] = events.cos_dec[i] * cos_ra, events.cos_dec[i] * sin_ra
    for row in range(len(looked_up)):
        i = unsigned(looked_up[row, 0])
        x, y, z = turned[0, i], turned[1, i], np.float32(events.sin_dec[i])
        per_chord = rings / np.float32(events.radius[i])
        own = np.int32(events.kind[i] * sums.shape[2])
        scale = np.float32(0.0 if kept[i] else events.scale[i] / expected[unsigned(events.cell[i])])
        origin, end = start[unsigned(reach.stripe[i])], start[unsigned(reach.stripe[i] + 1)]
        first, last = origin + looked_up[row, 1], origin + looked_up[row, 2]
        while first < last:  # A second turn takes what lies past 360 degrees.
            k, count = np.uint64(first), np.uint64(min(last, end) - first)
            for m in range(np.uint64((count + np.uint64(_BLOCK - 1)) & ~np.uint64(_BLOCK - 1))):
                dx, dy, dz = x - xs[k + m], y - ys[k + m], z - zs[k + m]
                ring = min(np.sqrt(dx * dx + dy * dy + dz * dz) * per_chord, rings)
                bins[size + m] = np.int32(segments[k + m]) * per_segment + own + np.int32(ring)
                terms[size + m] = scale * weights[k + m]
            size += count
            first, last = origin, origin + last - end
        if size > _BUFFER or row == len(looked_up) - 1:
            for m in range(size):
                flat[unsigned(bins[m])] += terms[m]
            size = np.uint64(0)


@kernel
def _contract(histogram: Singles, folded: Folded, profile_of_kind: NDArray[np.intp]) -> Floats:
    """Do as `pair_ratios` for each bin, and add up the bins of each segment."""
    rings, n_classes = histogram.shape[2] - 1, histogram.shape[1] // folded.factor.shape[1]
    sums, by_ring = np.zeros(len(histogram)), np.empty(rings, np.float32)
    for segment in range(len(histogram)):
        region = unsigned(folded.region[segment])
        for ring in range(rings):
            by_ring[ring] = 0.0
        for kind in range(histogram.shape[1]):
            response = unsigned(kind) // unsigned(n_classes)
            share = folded.probability[segment, kind] * folded.factor[segment, response]
            first = np.uint64(profile_of_kind[kind] * rings)
            for ring in range(np.uint64(rings if share else 0)):
                density = np.float32(share) * folded.profile[region, first + ring]
                by_ring[ring] += density * histogram[segment, kind, ring]
        for ring in range(rings):
            sums[segment] += by_ring[ring]
    return sums

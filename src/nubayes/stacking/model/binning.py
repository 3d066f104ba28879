"""The bins in which a detector compares signal and background, and the radii of its pairing."""

from dataclasses import dataclass

import numpy as np

from nubayes.arrays import Floats, Indices, bin_index

GAUSSIAN_REACH = 4.0  # A Gaussian point spread pairs out to this many angular errors.


@dataclass(frozen=True, eq=False)
class Binning:
    """A detector's bins. An event's class is its bin of energy and of angular error.

    Angles are in degrees. The outermost bins of energy and error are open.

    Attributes
    ----------
    zone_edges
        Of the background's zones of declination.
    region_edges
        Of groups of zones that share a point spread, and a distribution of angular errors in the
        background.
    energy_edges, error_edges
        Of log10 of the reconstructed energy in GeV, and of the angular error.
    radii
        For each bin of angular error: events pair with sources out to this offset.
    far_offsets, far_slope
        Between these offsets, the density of signal beyond the radius falls as ``offset^-slope``.
    near_area
        The square degrees over which a soft source's events within the radius spread.
    rings
        The point spread is tabulated in so many equal steps of offset, out to the radius.
    energy_bins_per_profile
        So many neighbouring energy bins share a point spread.
    gaussian
        The point spread is a Gaussian of each event's angular error, which then needs no bins.
    """

    zone_edges: Floats
    region_edges: Floats
    energy_edges: Floats
    error_edges: Floats
    radii: Floats
    far_offsets: tuple[float, float]
    far_slope: float
    near_area: float
    rings: int = 24
    energy_bins_per_profile: int = 2
    gaussian: bool = False

    @property
    def n_zones(self) -> int:
        return len(self.zone_edges) - 1

    @property
    def n_regions(self) -> int:
        return len(self.region_edges) - 1

    @property
    def n_energies(self) -> int:
        return len(self.energy_edges) - 1

    @property
    def n_errors(self) -> int:
        return 1 if self.gaussian else len(self.radii)

    @property
    def n_classes(self) -> int:
        return self.n_energies * self.n_errors

    @property
    def n_profiles(self) -> int:
        return self.n_classes // self.energy_bins_per_profile

    @property
    def typical_radii(self) -> Floats:
        """The `radii`, or one that stands for the Gaussians of all angular errors."""
        return np.full(1, self.radii.mean()) if self.gaussian else self.radii

    def classify(self, log_energy: Floats, error: Floats) -> tuple[Indices, Indices, Floats]:
        """Return each event's class, its class of point spread, and its radius in radians."""
        energy = bin_index(self.energy_edges, log_energy).astype(np.int32)
        spread = np.minimum(bin_index(self.error_edges, error), self.n_errors - 1).astype(np.int32)
        radius = GAUSSIAN_REACH * error if self.gaussian else self.radii[spread]
        profile = energy // self.energy_bins_per_profile * self.n_errors + spread
        return energy * self.n_errors + spread, profile, np.radians(radius)


#: Zones are narrow where the background changes fast, and each polar cap is one. The edges of
#: energy and error avoid the rounded values that the releases list.
ICECUBE_TRACKS = Binning(
    zone_edges=np.array(
        [
            *(-90, -84, -72, -58, -47, -38, -30, -23, -17, -13, -10, -7.5, -5, -2.5),
            *(0, 5, 11, 18, 26, 35, 45, 57, 72, 84, 90),
        ]
    ),
    region_edges=np.array([-90.0, -17, -5, 26, 90]),
    energy_edges=np.arange(2.0, 7.01, 0.25) - 0.005,
    error_edges=np.array([0.1, 0.245, 0.345, 0.495, 0.695, 0.995, 1.395, 1.995, 10]),
    radii=np.array([1.1, 1.1, 1.6, 2.1, 2.5, 2.5, 2.5, 2.5]),
    far_offsets=(2.0, 25.0),
    far_slope=3.4,
    near_area=10.0,
)

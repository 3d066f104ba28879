"""A release made ready for stacking: all that depends neither on the sources nor on a scramble."""

from copy import copy
from dataclasses import replace
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from nubayes.arrays import Floats, bin_index
from nubayes.checks import checked
from nubayes.data.release import EVENT_COLUMNS, Release
from nubayes.stacking.model.background import Background
from nubayes.stacking.model.binning import ICECUBE_TRACKS, Binning
from nubayes.stacking.model.events import ClassifiedEvents
from nubayes.stacking.model.poles import CAP, in_caps
from nubayes.stacking.model.scrambles import Scrambler, Scrambling, at_south_pole
from nubayes.stacking.model.signal import SignalTables
from nubayes.stacking.model.sources.spectrum import Spectrum


class Detector:
    """The signal density S and the background density B of a release.

    Building one takes a second or so. `Analysis` accepts it in place of the release, so that many
    catalogues can share it.

    Parameters
    ----------
    release
        The events and the response tables.
    spectrum
        Of the sources. By default a power law.
    psf
        The point spread: from the smearing tables, or the Gaussian of Eq. 2.4.
    binning, scrambling
        The detector's bins and radii, and its way of scrambling. The defaults suit IceCube's
        tracks.

    Attributes
    ----------
    rows
        Shape (events, 5): all seasons' events, as in the release.
    events
        The same, classified and sorted by declination.

    Examples
    --------
    >>> from nubayes.stacking import simulated_release
    >>> detector = Detector(simulated_release(1000), psf="gaussian")
    >>> len(detector.rows), detector.binning.n_classes
    (2000, 20)
    """

    @checked
    def __init__(
        self,
        release: Release,
        spectrum: Spectrum | None = None,
        psf: Literal["tabulated", "gaussian"] = "tabulated",
        binning: Binning = ICECUBE_TRACKS,
        scrambling: Scrambling = at_south_pole,
    ) -> None:
        self.release, self.spectrum = release, spectrum or Spectrum()
        self.binning, self._scrambling = replace(binning, gaussian=psf == "gaussian"), scrambling
        names, responses = list(release.responses), list(release.responses.values())
        self.n_sets = len(names)
        self.season_set = np.array([names.index(season.response) for season in release.seasons])
        self.signal = SignalTables.build(responses, self.spectrum, self.binning)
        self.rows = np.vstack([season.events for season in release.seasons])
        self.row_season = np.repeat(
            np.arange(len(release.seasons)), [len(season.events) for season in release.seasons]
        )
        order = np.argsort(self.rows[:, EVENT_COLUMNS.index("dec")], kind="stable")
        events = self._classify(self.rows[order], self.row_season[order], order)
        empty = Background.shaped_like(events, self.n_sets, self.binning)
        self.events = empty.scaled(events)
        self.background = empty.with_events(self.events)
        self._scramblers: dict[bool, Scrambler] = {}
        self._only_dec: float | None = None

    def seeing(self, spectrum: Spectrum, psf: Literal["tabulated", "gaussian"]) -> "Detector":
        """Return the detector for this spectrum and point spread: itself, if they are its own."""
        if spectrum == self.spectrum and (psf == "gaussian") == self.binning.gaussian:
            return self
        return Detector(self.release, spectrum, psf, self.binning, self._scrambling)

    def around(self, dec: float) -> Self:
        """Return the detector for a lone source at this declination, in degrees.

        Its skies hold only the events that can come near the source, so it is analysed sooner.
        """
        narrowed = copy(self)
        narrowed._only_dec = np.radians(dec)
        return narrowed

    def scrambler(self, timed: bool) -> Scrambler:
        """Return the maker of background skies, for sources with time windows or without."""
        if timed not in self._scramblers:
            seasons, caps = self.release.seasons, self.background.caps
            self._scramblers[timed] = self._scrambling(seasons, self.events, caps, timed)
        whole = self._scramblers[timed]
        if self._only_dec is None:
            return whole
        events = whole.events
        reach = np.pi / 2 * events.radius  # The radius is a chord, and no arc is longer than this.
        reach[in_caps(events)] += np.radians(CAP)
        near = np.flatnonzero(np.abs(events.dec - self._only_dec) <= reach)
        return replace(whole, events=events.take(near))

    def prepare(self, rows: Floats, season: NDArray[np.integer]) -> ClassifiedEvents:
        """Classify further events, given as rows of a release."""
        return self.background.scaled(self._classify(rows, season, np.full(len(rows), -1)))

    def _classify(
        self, rows: Floats, season: NDArray[np.integer], row: NDArray[np.intp]
    ) -> ClassifiedEvents:
        mjd, log_energy, error, ra, dec = np.ascontiguousarray(rows.T)
        binning, response = self.binning, self.season_set[season]
        kind, profile, radius = binning.classify(log_energy, error)
        kind = response * binning.n_classes + kind
        cell = bin_index(binning.zone_edges, dec) * self.n_sets * binning.n_classes + kind
        dec = np.radians(dec)
        return ClassifiedEvents(
            row=row.astype(np.int32),
            season=season.astype(np.int32),
            response=response.astype(np.uint8),
            kind=kind.astype(np.uint16),
            profile=(response * binning.n_profiles + profile).astype(np.int32),
            cell=cell.astype(np.int32),
            mjd=mjd,
            ra=np.radians(ra % 360),
            dec=dec,
            sin_dec=np.sin(dec),
            cos_dec=np.cos(dec),
            radius=radius,
            scale=radius**-2,
        )

"""One catalogue, one detector and one set of options: a search that gives named statistics."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import InstanceOf

from nubayes.arrays import Floats, Mask
from nubayes.checks import check
from nubayes.data.icecube import read_release
from nubayes.data.release import Release
from nubayes.errors import InputError
from nubayes.processes import uninterrupted
from nubayes.stacking.engine.gibbs.sampler import Posterior, sample
from nubayes.stacking.engine.prior import PopulationPrior, Range
from nubayes.stacking.engine.source_fit.statistic import Problem, check_device, solve
from nubayes.stacking.engine.statistics import Statistics, evaluate
from nubayes.stacking.model.condensed.plan import Plan, can_condense
from nubayes.stacking.model.condensed.posterior import for_every_source, with_pooled_scatter
from nubayes.stacking.model.condensed.sky import CondensedSky
from nubayes.stacking.model.detector import Detector
from nubayes.stacking.model.discovery import DiscoveryCount
from nubayes.stacking.model.field import Field, Sky, days_in_windows
from nubayes.stacking.model.injection import Injector
from nubayes.stacking.model.sources.catalog import Catalog
from nubayes.stacking.model.sources.reader import read_catalog
from nubayes.stacking.model.sources.spectrum import TYPICAL_GAMMA, Spectrum
from nubayes.stacking.search import identity
from nubayes.stacking.search.options import MAX_EVENTS, Options
from nubayes.stacking.trials.series import LastStep
from nubayes.stacking.trials.skies import Signal, Skies

#: The statistic that decides each test.
TESTS = {"odds": "log_odds", "fit": "ts", "source_fit": "source_ts"}
BETA_RANGE, EVOLUTION_RANGE = Range(0.0, 3.0), Range(-10.0, 10.0)
_NAMES_LISTED = 10
_CONDENSED_GAIN = 150.0  # In ln O or ln L. A sky with a larger excess is resolved in full.


class Analysis:
    """A catalogue on a release, ready for `stack`, `scan` and `sensitivity`.

    It turns any sky, real or scrambled, into the ratios ``r_ij = S_j(x_i) / (n_bg B(x_i))`` of
    events i and sources j, and those into test statistics.

    Parameters
    ----------
    catalog
        From `read_catalog`, or a file or table for it to read.
    release
        From `read_release`, or its folder. The `detector` of another analysis serves too, and saves
        its set-up if the spectrum and the point spread are the same.
    options
        The model and its priors. By default a free index, and 0.5 dex of scatter.

    Attributes
    ----------
    order
        The catalogue's rows that the detector observed, by declination. Only they are analysed.

    Examples
    --------
    >>> from nubayes.stacking import simulated_catalog, simulated_release, with_signal
    >>> catalog = simulated_catalog(3)
    >>> release, _ = with_signal(simulated_release(1000), catalog, n_signal=50)
    >>> analysis = Analysis(catalog, release, Options(gamma=2.5))
    >>> analysis.statistics(analysis.field.observed())["log_odds"] > 10
    True
    """

    #: The names in `statistics`. ``source_ts`` is NaN unless the options ask for it.
    columns = ("log_odds", "ts", "n_s", "gamma", "source_ts", "converged")

    def __init__(
        self,
        catalog: Catalog | Any,
        release: Release | Detector | str | Path,
        options: Options | None = None,
    ) -> None:
        self.options = options = check("options", options, InstanceOf[Options] | None) or Options()
        self.catalog = catalog = catalog if isinstance(catalog, Catalog) else read_catalog(catalog)
        if not len(catalog):
            raise InputError("The catalogue has no sources.")
        if isinstance(release, str | Path):
            release = read_release(release)
        if isinstance(release, Detector):
            self.detector = release.seeing(options.shape, options.psf)
        else:
            self.detector = Detector(release, options.shape, options.psf)
        self.release = self.detector.release
        order = np.lexsort((catalog.weight, catalog.ra, catalog.dec))
        self.order = order[_observed(catalog, self.release, options.shape)[order]]
        self.field = Field(self.detector, catalog.select(self.order))
        self.prior = _prior(self.field, options)
        in_full = options.resolve_all or options.source_fit
        self._is_deep = can_condense(self.field, self.prior) and not in_full
        self.skies = Skies(self.field, self.prior, self._is_deep)

    @cached_property
    def plan(self) -> Plan | None:
        """How a deep catalogue's skies are condensed. None if every source is resolved."""
        if not self._is_deep:
            return None
        discovery = self.prior.events
        if not isinstance(discovery, DiscoveryCount):
            discovery = DiscoveryCount.of(self.field, self.options.gamma_range)
        return Plan(self.field, self.prior, partial(discovery, math.nan))

    @property
    def tests(self) -> dict[str, str]:
        """The `TESTS` that the options ask for."""
        return {k: v for k, v in TESTS.items() if k != "source_fit" or self.options.source_fit}

    @property
    def last_step(self) -> LastStep | None:
        """The source normalisation, if a GPU fits it. On the CPU each worker fits its own."""
        if not self.options.source_fit or check_device(self.options.device).type == "cpu":
            return None
        return LastStep("source_ts", partial(solve, device=self.options.device))

    @property
    def notes(self) -> list[str]:
        """Sentences that every output carries."""
        notes = [*self.release.notes, *self.catalog.notes]
        unseen = np.delete(self.catalog.name, self.order)
        if len(unseen):
            listed = ", ".join(unseen[:_NAMES_LISTED])
            listed += ", ..." if len(unseen) > _NAMES_LISTED else ""
            notes.append(
                f"No livetime or no effective area for {len(unseen)} of the sources ({listed}). "
                "Fluxes and limits leave those out."
            )
        if unused := self.release.n_events - len(self.field.scrambler.events.ra):
            notes.append(f"{unused} events outside good runs are not used.")
        return notes

    @property
    def cached_trials(self) -> Path:
        """A file in the cache folder, for ``Resources(store=...)``."""
        return identity.cached_trials(self.catalog, self.release, self.options)

    def in_catalog_order(self, values: Floats) -> Floats:
        """Return values that run over the sources in `order` for all rows; NaN for the others."""
        rows = np.full(len(self.catalog), math.nan)
        rows[self.order] = values
        return rows

    def signal(self, gamma: float | None = None, scatter_dex: float | None = 0.0) -> Signal:
        """Return a signal with this spectrum, by default at the fixed index or else at 2.5."""
        gamma = self.prior.typical["gamma"] if gamma is None else gamma
        return Signal(gamma, self.options.shape, scatter_dex)

    def statistics(self, sky: Sky) -> dict[str, float]:
        """Return the `columns` of one sky."""
        with uninterrupted():  # Once, which is faster than for each kernel.
            return self.statistics_of([sky])[0]

    def statistics_of(self, skies: Iterable[Sky]) -> list[dict[str, float]]:
        """Return the `columns` of each sky. Torch fits the source normalisation of all at once."""
        rows = self.before_last_step(skies)
        if self.options.source_fit:
            values = solve([row["source_ts"] for row in rows], self.options.device)
            for row, value in zip(rows, values.tolist(), strict=True):
                row["source_ts"] = value
        return rows

    def before_last_step(self, skies: Iterable[Sky]) -> list[dict[str, Any]]:
        """Return the `columns` of each sky, with torch's `Problem` in place of ``source_ts``."""
        rows = []
        for sky in skies:
            log_odds, ts, n_s, fitted, converged = self._evaluate(sky)[0]
            row: dict[str, Any] = {"log_odds": log_odds, "ts": ts, "n_s": n_s, **fitted}
            row |= {"source_ts": math.nan, "converged": converged}
            if self.options.source_fit:
                parameters = fitted if ts > 0 else self.prior.typical
                shares, _ = self.prior.shares(sky.acceptance(**parameters))
                widths = self.prior.widths(self.prior.scatter_dex.low)
                row["source_ts"] = Problem.of(sky.table(**parameters), shares, widths)
            rows.append(row)
        return rows

    def posterior(
        self, sky: Sky, prior: PopulationPrior, seed: int, each_source: bool = True, **settings: Any
    ) -> Posterior:
        """Sample a sky's posterior under this prior, or one with a narrower range of the index.

        The `settings` are those of `sample`. Without `each_source`, only the draws are of use.
        """
        # A free slope changes the weights within a pool.
        condensed = self._evaluate(sky)[1] if self.plan and not prior.slope.is_free else None
        if condensed is None:
            return sample(sky, prior, seed=seed, **settings)
        found = sample(condensed, condensed.prior_for(prior), seed=seed, **settings)
        found = with_pooled_scatter(found, condensed, prior, seed)
        return for_every_source(found, condensed, prior, seed) if each_source else found

    def _evaluate(self, sky: Sky) -> tuple[Statistics, CondensedSky | None]:
        """Return a sky's statistics, and its condensed form if that served."""
        if self.plan:
            condensed = CondensedSky(self.plan, sky)
            found = evaluate(condensed, condensed.prior_for(self.prior))
            if max(found.log_odds, found.ts / 2) < _CONDENSED_GAIN:
                return found, condensed
        return evaluate(sky, self.prior), None


def _observed(catalog: Catalog, release: Release, spectrum: Spectrum) -> Mask:
    """Return the sources that could have given an event. There must be some."""
    seen = Injector(release, catalog, spectrum, TYPICAL_GAMMA).acceptance > 0
    if seen.any():
        return seen
    if days_in_windows(catalog, release.seasons).any():
        raise InputError(
            "The detector sees none of these sources. Widen the spectrum's energy range."
        )
    uptime = np.vstack([season.uptime for season in release.seasons])
    span = f"MJD {uptime.min():.0f} to {uptime.max():.0f}"
    raise InputError(f"No source's window has livetime. The data span {span}.")


def _prior(field: Field, options: Options) -> PopulationPrior:
    sources = field.sources
    weight = sources.weight / sources.weight.max()
    slope, covariate = Range.fixed(0.0), None
    if options.scaling == "weight":  # weight^beta is weight * exp((beta - 1) ln weight).
        slope, covariate = Range(BETA_RANGE.low - 1, BETA_RANGE.high - 1), np.log(weight)
    if options.scaling == "redshift":
        if sources.redshift is None or not np.all(sources.redshift > -1):
            raise InputError(
                "scaling = 'redshift' needs every source's redshift: give --redshift, with "
                "--flux if the weights are fluxes at Earth."
            )
        slope, covariate = EVOLUTION_RANGE, np.log1p(sources.redshift)
    events: float | Callable[..., float]
    if options.prior == "scaled":
        events = DiscoveryCount.of(field, options.gamma_range)
    elif options.max_events == "diffuse":
        events = partial(_diffuse_events, options.shape)
    else:
        events = options.max_events or float(field.detector.release.n_events)
    return PopulationPrior(
        weight=weight,
        events=events,
        prior_power=0.5 if options.prior == "jeffreys" else 1.0,
        half_cauchy=options.prior == "scaled",
        flat_posterior=options.prior != "jeffreys" and not options.max_events,
        parameters={"gamma": options.gamma_range},
        scatter_dex=options.scatter_range,
        slope=slope,
        own_scatter_dex=sources.scatter_dex,
        extra_scatter_dex=sources.distance_scatter_dex,
        covariate=covariate,
    )


def _diffuse_events(spectrum: Spectrum, events_per_flux: float, gamma: float) -> float:
    """Return the events of sources that give the whole diffuse flux."""
    return min(events_per_flux / spectrum.diffuse_share(1.0, gamma), MAX_EVENTS)

"""The tables of sources and of events."""

from typing import Any

import numpy as np
import pandas as pd
from astropy.coordinates import angular_separation

from nubayes.data.release import EVENT_COLUMNS
from nubayes.stacking.engine.gibbs.sampler import QUANTILES, Posterior
from nubayes.stacking.model.field import Sky, days_in_windows
from nubayes.stacking.search.analysis import Analysis

MIN_PROBABILITY = 1e-3  # Less likely associations are not listed.


def source_columns(analysis: Analysis) -> dict[str, Any]:
    """Return what the catalogue and the uptime say of each source, in the catalogue's order."""
    catalog = analysis.catalog
    columns = {"name": catalog.name, "ra": catalog.ra, "dec": catalog.dec, "weight": catalog.weight}
    days = days_in_windows(catalog, analysis.release.seasons).sum(axis=1)
    return columns | {"livetime_days": days}


def source_listing(analysis: Analysis, sky: Sky, posterior: Posterior) -> pd.DataFrame:
    """Return a row for each source. The means add up to the catalogue's.

    A source that was not observed has none of these values.
    """
    quantiles = np.quantile(posterior.source_flux_draws, list(QUANTILES.values()), axis=0)
    shares, _ = analysis.prior.shares(sky.acceptance(gamma=posterior.estimate("gamma").median))
    columns = {
        "n_signal": posterior.source_counts,
        "n_signal_sd": posterior.source_counts_sd,
        "flux_mean": posterior.source_flux,
        **{f"flux_{name}": values for name, values in zip(QUANTILES, quantiles, strict=True)},
        "n_signal_by_weight": shares * posterior.source_counts.sum(),
    }
    ordered = {name: analysis.in_catalog_order(values) for name, values in columns.items()}
    return pd.DataFrame(
        source_columns(analysis) | ordered | {"simulated": analysis.release.simulated}
    )


def event_listing(analysis: Analysis, sky: Sky, posterior: Posterior) -> pd.DataFrame:
    """Return a row for each likely pair of an event and a source, the likeliest first."""
    pairs, probability, detector = sky.pairs, posterior.membership, analysis.detector
    kept = np.flatnonzero(probability >= MIN_PROBABILITY)
    kept = kept[np.argsort(-probability[kept], kind="stable")]
    source = analysis.order[np.searchsorted(pairs.start, kept, side="right") - 1]
    row = sky.events.row[pairs.paired[pairs.event[kept]]]
    events = dict(zip(EVENT_COLUMNS, detector.rows[row].T, strict=True))
    ra, dec = np.radians([events["ra"], events["dec"]])
    source_ra, source_dec = np.radians([analysis.catalog.ra[source], analysis.catalog.dec[source]])
    offset = angular_separation(ra, dec, source_ra, source_dec)
    seasons = np.array([season.name for season in analysis.release.seasons])
    return pd.DataFrame(
        {
            "season": seasons[detector.row_season[row]],
            **events,
            "source": analysis.catalog.name[source],
            "source_row": source + 1,
            "offset": np.degrees(offset).round(4),
            "probability": probability[kept].round(6),
            "p_signal": np.bincount(pairs.event, probability)[pairs.event[kept]].round(6),
            "simulated": analysis.release.simulated,
        }
    )

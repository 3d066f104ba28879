"""What a reader must be told: the verdict, the assumptions, and the rows left blank."""

import pandas as pd

from nubayes.flavor.events import EventList
from nubayes.flavor.models import Model
from nubayes.flavor.population import FlavorFit
from nubayes.flavor.triangle import FRACTIONS

_MOST_KINDS = 5  # Of note, and of reason, that get a sentence each.
POPULATION_NOTE = (
    "The flavour ratio assumes that the list holds every event of its selection above the "
    "threshold, and that the selection is equally efficient for all flavours at a given deposit."
)


def verdict(summaries: pd.DataFrame, fit: FlavorFit | None) -> str:
    """Return the result in one sentence: the flavour ratio, or else the most energetic neutrino."""
    if fit is not None:
        found = fit.summary()
        f_e, f_mu, f_tau = (
            "{median:.2f} ({low:.2f} to {high:.2f})".format(**found.loc[name]) for name in FRACTIONS
        )
        return (
            f"From {sum(fit.counts.values()):,} events above {fit.threshold:g} TeV, the flux at "
            f"Earth has the muon fraction {f_mu} at 68%; electron {f_e}, and tau {f_tau}."
        )
    if summaries["energy_q50"].isna().all():
        return "No event could be inferred."
    top = summaries.loc[summaries["energy_q50"].idxmax()]
    return (
        "No flavour ratio is fitted: the most energetic neutrino is that of event {id}, with "
        "{energy_q50:,.0f} TeV (90%: {energy_q05:,.0f} to {energy_q95:,.0f}).".format(**top)
    )


def assumptions(model: Model) -> list[str]:
    """Return what a model assumes and leaves out, in sentences.

    Examples
    --------
    >>> from nubayes.flavor import get_model
    >>> assumptions(get_model())[0]
    'The astrophysical prior is a power law of index 2.58 ± 0.1 with the flavour ratio 1:1:1.'
    """
    ratio = ":".join(f"{part:g}" for part in model.flavor_ratio)
    return [
        f"The astrophysical prior is a power law of index {model.index:g} ± {model.index_sd:g} "
        f"with the flavour ratio {ratio}.",
        "Events are taken to start inside IceCube: do not use this for through-going tracks. "
        "The efficiency of the selection is unknown, and is taken to depend on the deposit alone.",
        *model.caveats(),
    ]


def row_notes(events: EventList, summaries: pd.DataFrame) -> list[str]:
    """Return how many rows of the output of `infer` needed an assumption or are blank, and why.

    Examples
    --------
    >>> from nubayes.flavor import infer, read_events
    >>> events = read_events({"id": [4, 9], "energy": [100, 200], "topology": ["track", "shower"]})
    >>> row_notes(events, infer(events, "as-printed"))
    ['2 of 2 events: no error given: 15% assumed.']
    """
    total, notes = len(summaries), list(events.remarks)
    for column, words in [("note", "events"), ("reason", "events left blank")]:
        counts = summaries[column].value_counts().drop("", errors="ignore")
        notes += [
            f"{count:,} of {total:,} {words}: {text}."
            for text, count in counts[:_MOST_KINDS].items()
        ]
        if len(counts) > _MOST_KINDS:
            rest = counts[_MOST_KINDS:].sum()
            notes.append(f"{rest:,} more {words}: see the column '{column}'.")
    computed = summaries[summaries["reason"] == ""]
    if computed["p_astro"].notna().any() and (unknown := computed["dec"].isna().sum()):
        notes.append(f"{unknown:,} of {total:,} events: no direction given, averaged over the sky.")
    return notes

"""All that ``nubayes flavor`` computes, as one call."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nubayes.errors import InputError
from nubayes.flavor import notes, triangle
from nubayes.flavor.events import EventList, read_events
from nubayes.flavor.models import Model, PaperModel
from nubayes.flavor.options import FlavorOptions
from nubayes.flavor.population import FlavorFit, can_fit, fit_population
from nubayes.flavor.posterior import infer, resolve

if TYPE_CHECKING:
    from nubayes.flavor.posterior.chains import Chains


@dataclass(frozen=True)
class FlavorResult:
    """What `analyse` found.

    Attributes
    ----------
    table
        The output of `infer`, with the chains' diagnostics if there are chains: ``events.csv``.
    fit
        The flavour ratio, if the model and the number of events allow a fit.
    chains
        The Gibbs chains, if they were asked for.
    """

    events: EventList
    model: Model
    table: pd.DataFrame
    fit: FlavorFit | None
    chains: "Chains | None"

    @cached_property
    def n_computed(self) -> int:
        """The number of events that could be inferred."""
        return int((self.table["reason"] == "").sum())

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The results that ``result.json`` holds."""
        population, assumptions = None, notes.assumptions(self.model)
        if self.fit is not None:
            scenarios = triangle.source_scenarios(triangle.credibility_map(self.fit.draws))
            population = {
                "threshold": self.fit.threshold,
                "counts": self.fit.counts,
                **self.fit.summary().to_dict("index"),
                "effective_draws": round(self.fit.effective_draws),
                "scenarios": scenarios.to_dict("records"),
            }
            assumptions.append(notes.POPULATION_NOTE)
        return {
            "verdict": notes.verdict(self.table, self.fit),
            "n_events": len(self.events),
            "n_computed": self.n_computed,
            "population": population,
            "notes": notes.row_notes(self.events, self.table),
            "assumptions": assumptions,
        }


def analyse(
    events: Any,
    model: str | Model = "physical",
    options: FlavorOptions | None = None,
    *,
    progress: Callable[[int, int], None] | None = None,
) -> FlavorResult:
    """Run `infer`, then `fit_population` where it applies and `sample` if it is asked for.

    Parameters
    ----------
    events, model, progress
        As for `infer`.
    options
        The fit's threshold, the chains and the seed.

    Examples
    --------
    >>> from nubayes.flavor import paper_events
    >>> result = analyse(paper_events(), options=FlavorOptions(threshold=100))
    >>> result.n_computed, result.fit.counts
    (50, {'shower': 23, 'track': 5, 'double cascade': 0})
    """
    events, options = read_events(events), options or FlavorOptions()
    model = resolve(model, events)
    if options.chains and (options.chains < 2 or not isinstance(model, PaperModel)):
        raise InputError("--chains needs 2 or more, and --model as-printed or as-published.")
    fit = chains = None
    if can_fit(events, model, options.threshold):
        fit = fit_population(events, model, threshold=options.threshold, seed=options.seed)
    table = infer(events, model, progress=progress)
    computed = np.flatnonzero(table["reason"] == "")
    if options.chains and len(computed):
        from nubayes.flavor.posterior.chains import diagnose, sample  # xarray is slow to import.

        chains = sample(
            events[computed], model, chains=options.chains, draws=options.draws, seed=options.seed
        )
        table = table.join(diagnose(chains).set_axis(computed))
    return FlavorResult(events, model, table, fit, chains)

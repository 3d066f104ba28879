"""The two halves of a chain's state: the hyperparameters, and the sources' counts."""

from dataclasses import dataclass, replace

import numpy as np

from nubayes.arrays import Floats
from nubayes.stacking.engine.likelihood import add_signal, event_terms, source_terms, zone_totals
from nubayes.stacking.engine.prior import PopulationPrior, centres
from nubayes.stacking.engine.quadrature import MAX_LOG_COUNT
from nubayes.stacking.engine.table import Dataset, RatioTable


@dataclass(frozen=True, eq=False)
class Hyperparameters:
    """Their `values`, and all that follows from them alone.

    The values are named ``log_total`` (ln N), ``scatter_dex``, ``slope``, and as the table's
    parameters are.
    """

    values: dict[str, float]
    table: RatioTable
    acceptance: Floats
    events_per_flux: float
    centre: Floats  # of ln n_j
    width: Floats  # of ln n_j
    scale: float  # of the prior on N

    @classmethod
    def at(
        cls,
        values: dict[str, float],
        dataset: Dataset,
        prior: PopulationPrior,
        known: "Hyperparameters | None" = None,
    ) -> "Hyperparameters":
        """Evaluate them. The table of `known` ones serves again if its parameters are the same."""
        parameters = {name: values[name] for name in prior.parameters}
        if known is not None and parameters.items() <= known.values.items():
            table, acceptance = known.table, known.acceptance
        else:
            table, acceptance = dataset.table(**parameters), dataset.acceptance(**parameters)
        shares, events_per_flux = prior.shares(acceptance, values["slope"])
        width = prior.widths(values["scatter_dex"])
        centre = centres(shares, width) + values["log_total"]
        scale = prior.scale(events_per_flux, **parameters)
        return cls(values, table, acceptance, events_per_flux, centre, width, scale)

    @property
    def log_total(self) -> float:
        return self.values["log_total"]

    def shifted(self, step: float) -> "Hyperparameters":
        """Return them with `step` added to ln N."""
        values = self.values | {"log_total": self.log_total + step}
        return replace(self, values=values, centre=self.centre + step)


@dataclass(frozen=True, eq=False)
class Counts:
    """The sources' expected counts, with their likelihood."""

    logs: Floats  # (sources,) ln n_j
    values: Floats  # (sources,) n_j
    signal: Floats  # (events,) sum_j n_j r_ij
    factor: Floats  # (events,) b_i + signal_i
    log_likelihood: float

    @classmethod
    def of(cls, table: RatioTable, logs: Floats, signal: Floats | None = None) -> "Counts":
        """Evaluate the likelihood. `signal` is each event's term, if it is known already."""
        values = np.exp(np.minimum(logs, MAX_LOG_COUNT))
        signal = add_signal(table, values) if signal is None else signal
        factor, totals = np.empty(len(signal)), zone_totals(table.subtraction, values)
        value, _ = event_terms(table.subtraction, totals, signal, factor)
        return cls(logs, values, signal, factor, value + source_terms(table, values))

"""Many ratio tables laid end to end in torch tensors, so that one operation serves them all.

The likelihood is that of `nubayes.stacking.engine.likelihood`, whose kernels cannot run on a GPU.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nubayes.arrays import Floats
from nubayes.stacking.engine.likelihood import FLOOR, KNEE
from nubayes.stacking.engine.prior import centres
from nubayes.stacking.engine.source_fit.runs import Runs, add_up, pick
from nubayes.stacking.engine.table import RatioTable


class Layout(NamedTuple):
    """Where each table's items lie."""

    pairs: Runs
    sources: Runs
    events: Runs
    classes: Runs
    zones: Runs

    @classmethod
    def of(cls, lengths: Tensor) -> "Layout":
        """Lay out runs whose `lengths` have the shape (kinds, tables)."""
        return cls(*map(Runs, lengths, lengths.sum(dim=1).tolist()))


class Classes(NamedTuple):
    """The tables' `Subtraction`."""

    event_class: Tensor  # (events,)
    source_zone: Tensor  # (sources,)
    zone: Tensor  # (classes,)
    share: Tensor  # (classes,)
    unpaired: Tensor  # (classes,) events that are in no pair
    expected: Tensor  # (classes,)


class Terms(NamedTuple):
    """The parts of the likelihood at one point. The last three are empty for a known background."""

    counts: Tensor  # (sources,) n_j
    claim: Tensor  # (pairs,) n_j r_ij
    factor: Tensor  # (events,) b_i + sum_j n_j r_ij
    b: Tensor  # (classes,) the share that is background
    steepness: Tensor  # (classes,) minus its derivative by the share that is signal
    intercept: Tensor  # (classes,) of its tangent, at no signal: 1 until b bends


@dataclass(frozen=True)
class Batch:
    """Several tables, with the priors of their sources."""

    layout: Layout
    ratio: Tensor  # (pairs,)
    source: Tensor  # (pairs,)
    event: Tensor  # (pairs,)
    exposure: Tensor  # (sources,)
    centre: Tensor  # (sources,) ln of the median count at a normalisation of 1
    width: Tensor  # (sources,)
    classes: Classes | None  # None if every table's background is known

    @classmethod
    def join(
        cls, parts: Sequence[tuple[RatioTable, Floats, Floats]], device: torch.device
    ) -> "Batch":
        """Build the batch from each table with its sources' shares and widths."""
        tables, shares, widths = zip(*parts, strict=True)
        subtractions = [table.subtraction for table in tables]

        def joined(arrays: Iterable[np.ndarray], kind: torch.dtype = torch.float64) -> Tensor:
            return torch.from_numpy(np.concatenate(list(arrays))).to(device).to(kind)

        def linked(numbers: Iterable[np.ndarray], items: Runs, targets: Runs) -> Tensor:
            return joined(numbers, torch.int64) + items.spread(targets.starts)

        lengths = [
            (len(t.ratio), t.n_sources, t.n_events, len(t.subtraction.share), t.subtraction.n_zones)
            for t in tables
        ]
        at, classes = Layout.of(torch.tensor(lengths, device=device).T.contiguous()), None
        if at.classes.total > len(tables):  # Each has its class 0.
            event_class = linked((s.event_class for s in subtractions), at.events, at.classes)
            observed = joined(s.observed for s in subtractions)
            classes = Classes(
                event_class,
                linked((s.source_zone for s in subtractions), at.sources, at.zones),
                linked((s.class_zone for s in subtractions), at.classes, at.zones),
                joined(s.share for s in subtractions),
                observed - add_up(observed.new_ones(len(event_class)), event_class, len(observed)),
                joined(s.expected for s in subtractions),
            )
        pairs = joined((table.start[1:] - table.start[:-1] for table in tables), torch.int64)
        return cls(
            at,
            joined(table.ratio for table in tables),
            torch.repeat_interleave(pairs, output_size=at.pairs.total),
            linked((table.event for table in tables), at.pairs, at.events),
            joined(table.exposure for table in tables),
            joined([centres(np.concatenate(shares), np.concatenate(widths))]),
            joined(widths),
            classes,
        )

    def __len__(self) -> int:
        return len(self.layout.pairs.lengths)

    def take(self, tables: Tensor) -> tuple["Batch", Tensor]:
        """Return a batch of these tables, which may repeat, and the old numbers of its sources."""
        at = Layout.of(torch.stack([runs.lengths for runs in self.layout]).index_select(1, tables))
        # For each kind and table, the old numbers minus the new ones.
        shift = {
            new: pick(old.starts, tables) - new.starts
            for old, new in zip(self.layout, at, strict=True)
        }

        def old_numbers(items: Runs) -> Tensor:
            return torch.arange(items.total, device=tables.device) + items.spread(shift[items])

        def linked(numbers: Tensor, items: Runs, targets: Runs) -> Tensor:
            return numbers.sub_(items.spread(shift[targets]))

        pairs, sources, classes = old_numbers(at.pairs), old_numbers(at.sources), None
        if old := self.classes:
            kept = old_numbers(at.classes)
            classes = Classes(
                linked(pick(old.event_class, old_numbers(at.events)), at.events, at.classes),
                linked(pick(old.source_zone, sources), at.sources, at.zones),
                linked(pick(old.zone, kept), at.classes, at.zones),
                pick(old.share, kept),
                pick(old.unpaired, kept),
                pick(old.expected, kept),
            )
        taken = Batch(
            at,
            pick(self.ratio, pairs),
            linked(pick(self.source, pairs), at.pairs, at.sources),
            linked(pick(self.event, pairs), at.pairs, at.events),
            pick(self.exposure, sources),
            pick(self.centre, sources),
            pick(self.width, sources),
            classes,
        )
        return taken, sources

    def by_table(self, values: Tensor) -> Tensor:
        """Add up the sources' values in each table."""
        return self.layout.sources.add_up(values)

    def by_source(self, values: Tensor) -> Tensor:
        """Add up the pairs' values for each source."""
        return add_up(values, self.source, len(self.centre))

    def spread(self, values: Tensor) -> Tensor:
        """Give each source its table's value."""
        return self.layout.sources.spread(values)

    def terms(self, log_scale: Tensor, z: Tensor) -> Terms:
        """Return the terms at ln of each table's normalisation, and each source's offset."""
        counts = self.spread(log_scale).add_(self.centre).addcmul_(self.width, z).exp_()
        claim = pick(counts, self.source).mul_(self.ratio)
        if classes := self.classes:
            totals = add_up(counts, classes.source_zone, self.layout.zones.total)
            shares = _background_share(pick(totals, classes.zone).mul_(classes.share))
            factor = pick(shares[0], classes.event_class)
        else:
            shares = (claim.new_empty(0),) * 3
            factor = claim.new_ones(self.layout.events.total)
        return Terms(counts, claim, factor.scatter_add_(0, self.event, claim), *shares)

    def objective(self, terms: Terms, z: Tensor) -> Tensor:
        """Return each table's ``ln L - sum_j z_j^2 / 2``."""
        cost = (self.exposure * terms.counts).addcmul_(z, z, value=0.5)
        value = self.layout.events.add_up(terms.factor.log()) - self.by_table(cost)
        if classes := self.classes:
            by_class = terms.b.log().mul_(classes.unpaired).addcmul_(classes.expected, 1 - terms.b)
            value += self.layout.classes.add_up(by_class)
        return value

    def net_exposure(self, terms: Terms, by_class: Tensor, by_event: Tensor) -> Tensor:
        """Return what ln L loses by one more event of each source, apart from its own pairs.

        `by_class` and `by_event` are one over the factors of unpaired and of paired events.
        """
        if not (classes := self.classes):
            return self.exposure
        loss = (classes.unpaired * by_class).scatter_add_(0, classes.event_class, by_event)
        loss.sub_(classes.expected).mul_(terms.steepness).mul_(classes.share)
        by_zone = add_up(loss, classes.zone, self.layout.zones.total)
        return self.exposure + pick(by_zone, classes.source_zone)


def _background_share(signal_share: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Do as the kernel `background_share`, and add the `intercept` of `Terms`."""
    span, excess = 1 - KNEE - FLOOR, (signal_share - KNEE).clamp_(min=0)
    bend = span / (span + excess)
    b = (1 - signal_share.clamp(max=KNEE)).addcmul_(excess, bend, value=-1)
    steepness = bend.square_()
    return b, steepness, b.addcmul(signal_share, steepness)

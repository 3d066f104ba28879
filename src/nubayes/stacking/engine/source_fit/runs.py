"""Items of many tables laid end to end: sums over them, and their numbering."""

from functools import cached_property

import torch
from torch import Tensor


def add_up(values: Tensor, group: Tensor, size: int) -> Tensor:
    """Return the sum of `values` in each of `size` groups."""
    return values.new_zeros(size).scatter_add_(0, group, values)


def largest(values: Tensor, group: Tensor, size: int) -> Tensor:
    """Return the largest of `values` in each of `size` groups, or zero if that is larger."""
    return values.new_zeros(size).scatter_reduce_(0, group, values, "amax")


def pick(values: Tensor, index: Tensor) -> Tensor:
    """Return ``values[index]``, by torch's faster route."""
    return values.index_select(0, index)


class Runs:
    """The items of one kind, such as pairs or sources, numbered through all the tables.

    Each table has a run of `lengths` items. Knowing their `total` saves waiting for a GPU.
    """

    def __init__(self, lengths: Tensor, total: int) -> None:
        self.lengths, self.total, self.starts = lengths, total, lengths.cumsum(0) - lengths

    @cached_property
    def table(self) -> Tensor:
        """Each item's table."""
        return torch.repeat_interleave(self.lengths, output_size=self.total)

    def add_up(self, values: Tensor) -> Tensor:
        """Return the sum of the items' values in each table."""
        return torch.segment_reduce(values, "sum", lengths=self.lengths, unsafe=True)

    def spread(self, values: Tensor) -> Tensor:
        """Give each item its table's value."""
        return pick(values, self.table)

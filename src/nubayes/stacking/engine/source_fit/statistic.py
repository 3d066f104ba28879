"""The source-normalisation statistic (Eq. 4.3): every source's count is fitted, under a penalty."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nubayes.arrays import Floats
from nubayes.errors import InputError
from nubayes.stacking.engine.table import RatioTable

#: The summed `size` fitted at once: what stays in a processor's cache, and what fills a GPU.
_CHUNK = {"cpu": 100_000, "cuda": 3_000_000}
_MAX_WIDTH = 12.0


@dataclass(frozen=True, eq=False)
class Problem:
    """One trial's fit, made ready without torch. A worker can send it to the process with a GPU."""

    table: RatioTable
    shares: Floats  # (sources,)
    widths: Floats  # (sources,)

    @classmethod
    def of(cls, table: RatioTable, shares: ArrayLike, widths: ArrayLike) -> Self:
        """Check the arguments that `source_ts` describes, for one table."""
        shares = table.per_source("shares", shares, sys.float_info.max)
        return cls(table, shares, table.per_source("widths", widths, _MAX_WIDTH))

    @property
    def size(self) -> int:
        """Its pairs, sources and classes."""
        return len(self.table.ratio) + self.table.n_sources + len(self.table.subtraction.share)

    @property
    def nbytes(self) -> int:
        """The memory that its arrays take."""
        fields = (*self.table, *self.table.subtraction, self.shares, self.widths)
        return sum(field.nbytes for field in fields if isinstance(field, np.ndarray))


def source_ts(
    tables: Sequence[RatioTable],
    shares: ArrayLike | Sequence[Floats],
    widths: ArrayLike | Sequence[Floats],
    device: str = "cpu",
    *,
    as_printed: bool = False,
) -> Floats:
    """Return each table's ``TS = 2 max [ln L(n) - sum_j z_j^2 / 2]``.

    The counts are ``n_j = N share_j exp(width_j z_j - width_j^2 / 2)``. The maximum is over the
    normalisation ``N >= 0`` and every ``z_j``. For zero widths this is the fixed-weight fit. The
    likelihood is that of `log_likelihood`, with the table's subtraction.

    Parameters
    ----------
    tables
        One for each trial. A table's TS does not depend on the others.
    shares
        Shape (sources,): each source's share of the mean count. Or a list with one such array for
        each table.
    widths
        The standard deviation of ``ln n_j``: a number, or given like `shares`.
    device
        ``"cpu"``, ``"cuda"``, or a numbered GPU such as ``"cuda:1"``.
    as_printed
        Take Eq. 4.3 to the letter. Then `shares` are the median counts and nothing rescales them,
        the penalty has the factor ``1 / n_j``, and the TS is ``2 ln L`` at the fitted counts.
    """
    share = _for_each_table("shares", shares, len(tables))
    width = _for_each_table("widths", widths, len(tables))
    return solve(list(map(Problem.of, tables, share, width)), device, as_printed=as_printed)


def solve(problems: Sequence[Problem], device: str = "cpu", *, as_printed: bool = False) -> Floats:
    """Return each problem's `source_ts`."""
    place = check_device(device)
    from nubayes.stacking.engine.source_fit.batch import Batch
    from nubayes.stacking.engine.source_fit.search import likelihood_at_maximum, maximise

    # As printed, the factor 1 / n moves the penalty's centre below the median by width^2.
    parts = [
        (p.table, p.shares * np.exp(-0.5 * p.widths**2) if as_printed else p.shares, p.widths)
        for p in problems
    ]
    ts = np.zeros(len(parts))
    fitted = np.flatnonzero([shares @ table.exposure > 0 for table, shares, _ in parts])
    sizes = np.cumsum([problems[k].size for k in fitted.tolist()])
    chunk_starts = np.flatnonzero(np.diff(sizes // _CHUNK[place.type])) + 1
    for chunk in np.split(fitted, chunk_starts):
        if len(chunk):
            batch = Batch.join([parts[k] for k in chunk], place)
            best = likelihood_at_maximum(batch) if as_printed else maximise(batch)
            ts[chunk] = 2 * best.cpu().numpy()
    return ts


def check_device(device: str) -> Any:
    """Return the ``torch.device`` of this name, or raise `InputError` if the machine lacks it."""
    import torch

    kind, _, number = str(device).strip().lower().partition(":")
    if kind not in _CHUNK or (number and not number.isdecimal()):
        raise InputError(f"device must be 'cpu', 'cuda' or like 'cuda:1', not {device!r}.")
    if kind == "cpu":
        return torch.device("cpu")
    if int(number or 0) >= torch.cuda.device_count():
        raise InputError(
            f"device is {device!r}, but PyTorch {torch.__version__} finds "
            f"{torch.cuda.device_count()} GPUs here. Use device 'cpu', or a machine with an "
            "NVIDIA GPU and a CUDA build of PyTorch."
        )
    return torch.device("cuda", int(number or 0))


def _for_each_table(name: str, values: Any, count: int) -> Sequence[ArrayLike]:
    """Return values for each of `count` tables, from a list of arrays, or one array or number."""
    is_list = isinstance(values, list | tuple) or np.ndim(values) > 1
    is_list_of_arrays = is_list and len(values) > 0 and np.ndim(values[0]) > 0
    each = values if is_list_of_arrays else [values] * count
    if len(each) != count:
        raise InputError(f"{name} has {len(each)} arrays for {count} tables.")
    return each

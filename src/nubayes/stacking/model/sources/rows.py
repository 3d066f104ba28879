"""Which rows of a catalogue's table become sources, with a note on each that does not."""

import difflib
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from nubayes.arrays import Floats, Mask
from nubayes.errors import InputError
from nubayes.io import tables
from nubayes.io.cells import plain_text
from nubayes.io.expressions import Expression
from nubayes.stacking.model.sources.options import CatalogOptions

_NAMES_SHOWN = 5
_NAMES_SEARCHED = 20_000  # For one that is spelled nearly like a name that is not found.


@dataclass
class Rows:
    """A table's rows, with their names and J2000 positions, and those of them that are `kept`."""

    table: Table
    names: NDArray[np.object_]
    ra: Floats
    dec: Floats
    kept: Mask
    options: CatalogOptions

    def expression(self, text: str) -> Expression:
        """Return an expression on the columns, in which ra and dec are J2000 degrees."""
        return Expression(text, self.table, {"ra": self.ra, "dec": self.dec})

    def note(self, sentence: str, about: Mask | None = None) -> None:
        """Add a note. One `about` certain rows lists those that are kept, and needs some."""
        if about is not None:
            if not len(names := self.names[about & self.kept]):
                return
            shown = ", ".join(names[:_NAMES_SHOWN]) + (", ..." if len(names) > _NAMES_SHOWN else "")
            sentence += f": {len(names):,} {'source' if len(names) == 1 else 'sources'} ({shown})."
        self.table.meta["notes"].append(sentence)

    def leave_out(self, rows: Mask, reason: str) -> None:
        """Stop keeping rows, with a note. Raise InputError if none is left."""
        self.note(f"Left out {reason}", rows)
        self.kept &= ~rows
        if not self.kept.any():
            notes = " ".join(self.table.meta["notes"])
            raise InputError(f"No source of {self.table.meta['label']} is left. {notes}")

    def refuse(self, column: str | None, rows: Mask, problem: str) -> None:
        """Raise InputError if any of these rows is kept."""
        tables.refuse_rows(self.table, column, rows & self.kept, problem)

    def require(self, column: str | None, absent: Mask, what: str, remedy: str = "") -> None:
        """Leave out the rows that lack a value, or refuse them, as the option `missing` says."""
        if self.options.missing == "error":
            self.refuse(
                column, absent, f"gives no {what}. Correct it, or give --missing drop{remedy}"
            )
        self.leave_out(absent, f"for want of a {what}" + (f" in '{column}'" if column else ""))

    def chosen(self) -> Self:
        """Return the rows that the options ask for, so that no other row's cells need be valid."""
        if self.options.where is not None:
            self._keep_where(self.options.where)
        if self.options.exclude:
            self._exclude(self.options.exclude)
        if self.options.dec_range is not None:
            low, high = self.options.dec_range
            outside = (self.dec < low) | (self.dec > high)
            self.leave_out(outside, f"for a declination outside {low:g} to {high:g} degrees")
        arrays = {name: getattr(self, name)[self.kept] for name in ("names", "ra", "dec", "kept")}
        return replace(self, table=tables.select_rows(self.table, self.kept), **arrays)

    def _keep_where(self, text: str) -> None:
        truths = self.expression(text).truths()
        self.note(f'{np.sum(truths == 1):,} of {len(truths):,} rows meet the condition "{text}".')
        self.kept &= truths != 0
        self.leave_out(np.isnan(truths), "for want of a value that the condition needs")

    def _exclude(self, names: tuple[str, ...]) -> None:
        keys = [_plain_name(name) for name in self.names]
        unwanted = {_plain_name(name): name for name in names}
        for key in sorted(unwanted.keys() - set(keys)):
            close = difflib.get_close_matches(
                unwanted[key], list(self.names[:_NAMES_SEARCHED]), n=1
            )
            hint = f"Did you mean '{close[0]}'?" if close else "--name chooses the column of names."
            raise InputError(f"{self.table.meta['label']} has no source '{unwanted[key]}'. {hint}")
        self.leave_out(np.array([key in unwanted for key in keys]), "by name")


def _plain_name(name: str) -> str:
    return "".join(plain_text(name).casefold().split())

"""Self-contained pages that read offline. Their markup is in ``templates``, which escape text."""

import base64
import hashlib
import io
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.figure
import pandas as pd
from markupsafe import Markup

from nubayes import __version__
from nubayes.io.output import REPORT
from nubayes.kit.figures import format_column, holds_simulated, save_figure

#: The most rows of one table that a page can search.
MAX_SEARCHED = 500_000
#: The columns of a table that sets a paper's results beside ours.
CLAIM_HEADINGS = {
    "item": "In the paper",
    "statement": "What it says",
    "theirs": "Their value",
    "ours": "Ours",
    "reproduces": "Reproduces",
}

_ROWS_AT_FIRST = 100
_PIXELS_PER_INCH = 130
_NO_LAYOUT: dict[Any, Any] = {"figure.constrained_layout.use": False, "figure.autolayout": False}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("nubayes.kit"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class Text:
    """A paragraph."""

    kind = "text"
    text: str

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return Markup('<p style="max-width: 46em; font-size: 0.9em">{}</p>').format(self.text)


class Heading(Text):
    """A section's heading."""

    kind = "heading"


class Notice(Text):
    """A paragraph that the reader must not miss."""

    kind = "notice"


class Verdict(Text):
    """The result in one sentence."""

    kind = "verdict"


@dataclass(frozen=True)
class Table:
    """A table without its index.

    Floats have the `decimals` of their column, or else `digits` significant digits.
    """

    kind = "table"
    frame: pd.DataFrame
    caption: str = ""
    digits: int = 3
    decimals: Mapping[str, int] | None = None

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        caption: str,
        headings: Mapping[str, str] | None = None,
        decimals: int | Mapping[str, int] | None = None,
    ) -> "Table":
        """Return the table of the columns in `headings`, under them. `decimals` is by column."""
        if holds_simulated(frame):
            caption += " Simulated data."
        headings = headings or {name: name for name in frame if name != "simulated"}
        if isinstance(decimals, int):
            decimals = dict.fromkeys(headings, decimals)
        places = {headings[name]: n for name, n in (decimals or {}).items() if name in headings}
        return cls(frame[list(headings)].rename(columns=headings), caption, decimals=places)

    def rows(self, stop: int | None = None) -> list[tuple[str, ...]]:
        """Return the text of the first rows' cells."""
        columns = (
            format_column(column, self.digits, (self.decimals or {}).get(name))
            for name, column in self.frame[:stop].items()
        )
        return list(zip(*columns, strict=True))

    def markup(self, stop: int | None = None) -> Markup:
        """Return the ``table`` element of the first rows, with numbers aligned to the right."""
        is_number = map(pd.api.types.is_numeric_dtype, self.frame.dtypes)
        sides = ["right" if number else "left" for number in is_number]
        template = _TEMPLATES.get_template("table.html")
        return Markup(template.render(table=self, rows=self.rows(stop), sides=sides))

    def __repr__(self) -> str:
        cells = pd.DataFrame(self.rows(), columns=self.frame.columns)
        return f"{self.caption}\n{cells.to_string(index=False)}"

    def _repr_html_(self) -> str:
        return self.markup()


class Listing(Table):
    """A table of any length, which scrolls below its header and has a search box."""

    kind = "listing"
    shown, searched = _ROWS_AT_FIRST, MAX_SEARCHED


@dataclass(frozen=True)
class Figure:
    """A matplotlib figure, embedded as PNG. `name` is that of its PDF and of its `numbers`."""

    kind = "figure"
    name: str
    figure: matplotlib.figure.Figure
    numbers: pd.DataFrame
    caption: str = ""

    def save(self, folder: Path) -> str:
        """Write the PDF and the numbers, and return the PNG in base 64."""
        image, layout = io.BytesIO(), self.figure.get_layout_engine()
        self.figure.savefig(image, format="png", metadata={"Software": None})
        # The PDF keeps that layout. Finding it again would take as long as drawing.
        with matplotlib.rc_context(_NO_LAYOUT):
            self.figure.set_layout_engine(None)
            save_figure(self.figure, self.name, self.numbers, folder=folder, png=False)
            self.figure.set_layout_engine(layout)
        return base64.b64encode(image.getvalue()).decode()

    def width(self) -> int:
        """Return the width on the page, in pixels."""
        return round(self.figure.get_figwidth() * _PIXELS_PER_INCH)


#: A part of a report. Its `kind` tells the template how to show it.
Block = Text | Table | Figure


def write_report(
    path: str | Path, title: str, blocks: Iterable[Block], figures: str | None = None
) -> None:
    """Write a page that shows the `blocks` one below another.

    Each figure's PDF and numbers go into the folder `figures` beside it, and the page links them.
    By default that is ``figures`` for report.html, and ``NAME_figures`` for any other page.
    """
    figures = figures or ("figures" if Path(path).name == REPORT else f"{Path(path).stem}_figures")
    blocks, folder = list(blocks), Path(path).parent / figures
    script = Markup(_TEMPLATES.get_template("listing.js").render())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The tables spell such a name.
        images = {}
        for block in blocks:
            if isinstance(block, Figure):
                folder.mkdir(parents=True, exist_ok=True)
                images[block.name] = block.save(folder)
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        values = {"blocks": blocks, "figures": figures, "script": script, "script_digest": digest}
        write_page(path, "report.html", title=title, images=images, **values)


def write_page(path: str | Path, template: str, **values: Any) -> None:
    """Fill a file of ``templates`` with `values`, and write it."""
    page = _TEMPLATES.get_template(template).render(values, version=__version__)
    Path(path).write_text(page, encoding="utf-8")

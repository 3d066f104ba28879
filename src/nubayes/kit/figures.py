"""One style for all figures, and writers that keep each figure beside its numbers."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from nubayes.io.output import write_csv

#: Okabe and Ito's colour-blind-safe palette: blue, vermilion, green, orange, purple, sky, black.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000")
#: Widths in inches of one journal column and of a page.
COLUMN_WIDTH, PAGE_WIDTH = 3.5, 7.0
#: Significant digits of the numbers stored with figures and tables.
DIGITS = 7
#: A figure, and the numbers that it shows.
Drawn = tuple[Figure, pd.DataFrame]

_LARGEST_WITHOUT_EXPONENT = 1e6
_STYLE: dict[Any, Any] = {
    "figure.figsize": (COLUMN_WIDTH, 2.8),
    "figure.dpi": 130,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 170,
    "font.size": 9,
    "axes.titlesize": 9,
    "legend.fontsize": 8,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "xtick.direction": "in",
    "ytick.direction": "in",
    "xtick.top": True,
    "ytick.right": True,
    "axes.prop_cycle": f"cycler('color', {list(COLORS)})",
    "axes.formatter.use_mathtext": True,
    "image.cmap": "cividis",
    "text.usetex": False,
    "pdf.fonttype": 42,
}
_LATEX_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        # At the start of a row, these would be read as options of the line break before it.
        **{character: "{" + character + "}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "\n": " ",
        "\r": " ",
    }
)


def use_style() -> None:
    """Make new figures one column wide, legible there, and safe for colour-blind readers.

    This changes matplotlib's settings for the rest of the session, or of an ``rc_context``.

    Examples
    --------
    >>> import matplotlib
    >>> with matplotlib.rc_context():
    ...     use_style()
    ...     print(matplotlib.rcParams["figure.figsize"])
    [3.5, 2.8]
    """
    mpl.rcParams.update(_STYLE)


def plain(text: object) -> str:
    """Return users' text in a form that matplotlib shows as it is, in labels and legends."""
    escaped = str(text).replace("$", r"\$")
    # Legends hide labels that start with an underscore.
    return f" {escaped}" if escaped.startswith("_") else escaped


def shortened(name: str, longest: int) -> str:
    """Return a name of at most so many characters, with an ellipsis where it was cut."""
    return name if len(name) <= longest else f"{name[: longest - 1]}…"


def holds_simulated(frame: pd.DataFrame) -> bool:
    """Return whether a table's column ``simulated`` marks any of its rows."""
    return "simulated" in frame and any(mark is True for mark in frame["simulated"].tolist())


def stamped(figure: Figure, numbers: pd.DataFrame, simulated: bool) -> Drawn:
    """Return a figure and its numbers. If they are `simulated`, both now say so."""
    if not simulated:
        return figure, numbers
    figure.suptitle("SIMULATED DATA", x=0.99, ha="right", fontsize=8, color=COLORS[1])
    return figure, numbers.assign(simulated=True)


def save_figure(
    figure: Figure, name: str, numbers: pd.DataFrame, *, folder: str | Path = ".", png: bool = True
) -> None:
    """Write a figure as ``name.png`` and ``name.pdf``, and its numbers as ``name.csv``.

    The same figure gives the same bytes.

    Parameters
    ----------
    figure
        The figure, which stays open.
    name
        The files' name, without a suffix. Files of that name are replaced.
    numbers
        What the figure shows. Floats are stored to 7 significant digits, and the index is left out.
    folder
        An existing folder for the files.
    png
        Whether to write the PNG.

    Examples
    --------
    >>> import os, tempfile
    >>> numbers = pd.DataFrame({"energy": [1.0, 10.0], "flux": [1e-18, 1e-20]})
    >>> figure = Figure()
    >>> lines = figure.subplots().loglog(numbers["energy"], numbers["flux"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_figure(figure, "spectrum", numbers, folder=folder)
    ...     print(sorted(os.listdir(folder)))
    ['spectrum.csv', 'spectrum.pdf', 'spectrum.png']
    """
    if png:
        figure.savefig(Path(folder, f"{name}.png"), metadata={"Software": None})
    figure.savefig(Path(folder, f"{name}.pdf"), metadata={"CreationDate": None})
    write_csv(Path(folder, f"{name}.csv"), numbers, digits=DIGITS)


def save_table(
    frame: pd.DataFrame,
    name: str,
    *,
    headers: Mapping[str, str] | None = None,
    digits: int = 3,
    folder: str | Path = ".",
) -> None:
    r"""Write a table as ``name.csv``, and as a LaTeX ``tabular`` in ``name.tex``.

    Parameters
    ----------
    frame
        The table. Its index is left out. In LaTeX, a flag ``simulated`` becomes a footnote.
    name
        The files' name, without a suffix. Files of that name are replaced.
    headers
        LaTeX source for column headings, by column name. All other text is escaped.
    digits
        Significant digits of the floats in the LaTeX table. The CSV has 7.
    folder
        An existing folder for the files.

    Examples
    --------
    >>> import tempfile
    >>> limits = pd.DataFrame({"source": ["NGC 1068"], "flux": [5.04e-14]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_table(limits, "limits", headers={"flux": r"$\Phi$"}, digits=2, folder=folder)
    ...     print(Path(folder, "limits.tex").read_text(), end="")
    \begin{tabular}{lr}
    \hline
    source & $\Phi$ \\
    \hline
    NGC 1068 & $5 \times 10^{-14}$ \\
    \hline
    \end{tabular}
    """
    write_csv(Path(folder, f"{name}.csv"), frame, digits=DIGITS)
    is_simulated = holds_simulated(frame)
    if "simulated" in frame.select_dtypes(bool) and frame["simulated"].nunique() < 2:
        frame = frame.drop(columns="simulated")
    # pandas' to_latex takes five times as long, and gigabytes for a deep catalogue's sources.
    align = "".join("r" if pd.api.types.is_numeric_dtype(kind) else "l" for kind in frame.dtypes)
    headings = [(headers or {}).get(column, latex_cell(column)) for column in frame.columns]
    rows = ([latex_cell(cell, digits) for cell in row] for row in frame.itertuples(index=False))
    head, *body = (" & ".join(row) + r" \\" for row in [headings, *rows])
    lines = [rf"\begin{{tabular}}{{{align}}}", r"\hline", head, r"\hline", *body, r"\hline"]
    if is_simulated:
        lines.append(rf"\multicolumn{{{len(align)}}}{{l}}{{Simulated data}} \\")
    text = "\n".join([*lines, r"\end{tabular}", ""])
    Path(folder, f"{name}.tex").write_text(text, encoding="utf-8")


def format_cell(cell: Any, digits: int = 3) -> str:
    """Return a table cell as text: blank if missing, and floats to `digits` significant digits.

    Examples
    --------
    >>> [format_cell(cell) for cell in (0.12345, 12345.6, 1.5e-18, None)]
    ['0.123', '12346', '1.5e-18', '']
    """
    if pd.isna(cell):
        return ""
    if not pd.api.types.is_float(cell):
        return str(cell)
    if 10 ** (digits - 1) <= abs(cell) < _LARGEST_WITHOUT_EXPONENT:
        return f"{cell:.0f}"
    return f"{cell:.{digits}g}"


def format_column(column: pd.Series, digits: int = 3, decimals: int | None = None) -> list[str]:
    """Return each cell as `format_cell` does, or floats to so many `decimals` if they are given."""
    if decimals is None or not pd.api.types.is_float_dtype(column):
        return [format_cell(cell, digits) for cell in column.tolist()]
    return ["" if math.isnan(cell) else f"{cell:z.{decimals}f}" for cell in column.astype(float)]


def latex_cell(cell: Any, digits: int = 3) -> str:
    """Return a cell as LaTeX: a number in maths, with a power of ten, or else escaped text."""
    text = format_cell(cell, digits)
    if not text or not pd.api.types.is_number(cell) or pd.api.types.is_bool(cell):
        return text.translate(_LATEX_ESCAPES)
    mantissa, _, exponent = text.replace("inf", r"\infty").partition("e")
    return rf"${mantissa} \times 10^{{{int(exponent)}}}$" if exponent else f"${mantissa}$"

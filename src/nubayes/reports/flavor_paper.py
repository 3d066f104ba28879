"""The flavour paper's Feynman diagrams, and the headings of its tables."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nubayes.arrays import Floats
from nubayes.reports.flavor_plots import CHANNEL_LABELS

Point = tuple[float, float]
#: A line of a diagram: its particle in LaTeX, its start and its end.
Line = tuple[str, Point, Point]

_WAVELENGTH, _WAVE_HEIGHT, _DOUBLE_LINE_GAP = 0.08, 0.02, 0.022
_ARROWHEAD = np.array([0.03, -0.03 + 0.02j, -0.03 - 0.02j])
_LEFT_MARGIN = 0.1  # A line that reaches into it is an incoming particle.

DEPOSIT_LABEL = r"Observed deposit $E_{\rm dep}^{\rm obs}$ [TeV]"
_CHANNELS = {"all": "all", "e_cc": "νe CC", "mu_cc": "νμ CC", "tau_cc": "ντ CC", "nc": "NC"}
_OUTCOMES = {"e": "νe", "mu": "νμ", "tau": "ντ", "cc": "CC", "nc": "NC"}
#: Headings for the columns of Tables 4 and 5, as plain text.
HEADINGS = {
    "id": "ID",
    "edep": "Deposit [TeV]",
    "sigma": "Error [TeV]",
    **{f"mean_{name}": f"Mean {label} [TeV]" for name, label in _CHANNELS.items()},
    **{f"sd_{name}": f"S.d. {label} [TeV]" for name, label in _CHANNELS.items()},
    **{f"p_{name}": f"{label} [%]" for name, label in _OUTCOMES.items()},
}
#: The same in LaTeX.
LATEX_HEADINGS = {
    "id": "ID",
    "edep": r"$E_{\rm dep}^{\rm obs}$ [TeV]",
    "sigma": r"$\sigma$ [TeV]",
    **{f"mean_{name}": f"mean, {label} [TeV]" for name, label in CHANNEL_LABELS.items()},
    **{f"sd_{name}": f"s.d., {label} [TeV]" for name, label in CHANNEL_LABELS.items()},
    **{
        f"p_{name}": rf"$\nu_{tex}$ [\%]"
        for name, tex in [("e", "e"), ("mu", r"\mu"), ("tau", r"\tau")]
    },
    **{f"p_{name}": rf"{name.upper()} [\%]" for name in ("cc", "nc")},
}


def _draw_line(axes: Axes, particle: str, start: complex, end: complex) -> None:
    """Draw and label one particle's line. Points are complex numbers, x + iy."""
    length = abs(end - start)
    along, steps = (end - start) / length, np.linspace(0, 1, 200)
    line, middle = start + (end - start) * steps, (start + end) / 2
    offsets: list[Floats | float]
    if particle[0] in "WZ":
        waves = round(length / _WAVELENGTH)
        offsets = [_WAVE_HEIGHT * np.sin(2 * np.pi * waves * steps)]
    elif particle[0] in "NX":
        offsets = [-_DOUBLE_LINE_GAP / 2, _DOUBLE_LINE_GAP / 2]
    else:
        offsets = [0]
        arrowhead = middle + along * _ARROWHEAD
        axes.fill(arrowhead.real, arrowhead.imag, color="black", lw=0)
    for offset in offsets:
        path = line + 1j * along * offset
        axes.plot(path.real, path.imag, color="black", lw=1.2)

    left, right = sorted((start, end), key=np.real)
    if particle[0] in "WZ":
        place, side = middle - (0.07 + 0.03j), "right"
    elif left.real < _LEFT_MARGIN:
        place, side = left - 0.03, "right"
    else:
        place, side = right + 0.03, "left"
    axes.text(place.real, place.imag, f"${particle}$", ha=side, va="center", fontsize=11)


def draw_diagrams(figure: Figure, diagrams: dict[str, Iterable[Line]]) -> pd.DataFrame:
    """Draw Feynman diagrams side by side under their titles, and return their lines.

    Coordinates run from 0 to 1. Bosons are wavy, and nucleons and hadrons double.
    """
    rows = []
    for axes, (title, lines) in zip(
        figure.subplots(1, len(diagrams)), diagrams.items(), strict=True
    ):
        for particle, start, end in lines:
            _draw_line(axes, particle, complex(*start), complex(*end))
            rows.append((title, particle, *start, *end))
        axes.set(xlim=(-0.15, 1.15), ylim=(0, 1), aspect="equal", title=title)
        axes.set_axis_off()
    return pd.DataFrame(rows, columns=["diagram", "particle", "x0", "y0", "x1", "y1"])

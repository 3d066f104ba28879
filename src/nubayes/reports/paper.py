"""What the notebooks of the deep-stacking paper share: styles, quoted numbers and verdicts."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nubayes.kit.figures import COLORS

#: Each method's label, colour and marker.
STYLES: dict[str, dict[str, Any]] = {
    name: {"label": label, "color": COLORS[colour], "marker": marker}
    for name, (label, colour, marker) in {
        "bayes": ("Bayesian", 0, "o"),
        "ml": ("Maximum likelihood", 3, "s"),
        "ml_corrected": ("Maximum likelihood, corrected", 2, "^"),
        "sample": ("Sample normalisation", 3, "s"),
        "source": ("Source normalisation", 2, "^"),
        "printed": ("Eq. 4.3 as printed", 5, "v"),
        "brightest": ("Brightest source alone", 4, "D"),
        "full": ("Full odds", 0, "o"),
        "nearest": ("Nearest source only", 1, "s"),
    }.items()
}
LABELS: dict[str, str] = {name: style["label"] for name, style in STYLES.items()}
SIGMA_LABEL = r"Median significance [$\sigma$]"


def draw_methods(axes: Axes, table: pd.DataFrame, x: str, y: str) -> None:
    """Draw a column for each ``method``, with the error bars of ``{y}_error``.

    A row whose error is NaN is a lower bound, and is drawn as an arrow.
    """
    for method, rows in table.groupby("method", sort=False):
        error = rows.get(f"{y}_error", pd.Series(0.0, rows.index))
        known, bound = rows[error.notna()], rows[error.isna()]
        axes.errorbar(known[x], known[y], error.dropna(), markersize=3.5, **STYLES[method])
        if len(bound):
            colour = STYLES[method]["color"]
            axes.errorbar(bound[x], bound[y], 0.3, lolims=True, fmt="_", color=colour)


def quote_sigma(summary: Mapping[str, float]) -> str:
    """Return the significance of a `NullTail.summary` with its error, or as a lower bound."""
    sigma, error = summary["sigma"], summary["sigma_error"]
    return f"above {sigma:.2f}σ" if math.isnan(error) else f"{sigma:.2f} ± {error:.2f}σ"


def sigma_table(table: pd.DataFrame, headings: Mapping[str, str]) -> pd.DataFrame:
    """Return the quoted significances, with a column for each ``method``.

    `headings` names the columns of `table` that tell its other rows apart.
    """
    quoted = table.assign(text=table.apply(quote_sigma, axis=1))
    wide = quoted.pivot_table("text", list(headings), "method", aggfunc="first", sort=False)
    return wide.reset_index().rename(columns=LABELS | dict(headings))


def gain(better: Mapping[str, float], worse: Mapping[str, float]) -> dict[str, float]:
    """Return the difference of two significances, in the form that `quote_sigma` takes.

    The errors are added as if independent, which overstates the error for shared trials.
    """
    error = math.hypot(better["sigma_error"], worse["sigma_error"])
    return {"sigma": better["sigma"] - worse["sigma"], "sigma_error": error}


def verdict(*parts: bool) -> bool | Literal["partly"]:
    """Return whether a claim reproduces, from whether each of its parts holds.

    Examples
    --------
    >>> verdict(True, True), verdict(True, False), verdict(False, False)
    (True, 'partly', False)
    """
    return True if all(parts) else "partly" if any(parts) else False


def draw_depth(figure: Figure, table: pd.DataFrame) -> None:
    """Draw the significance and the odds against the number of sources, for each resolution."""
    groups = table.groupby("resolution", sort=False)
    panels = figure.subplots(2, len(groups), sharex=True, sharey="row", squeeze=False)
    for (top, bottom), (resolution, rows) in zip(panels.T, groups, strict=True):
        draw_methods(top, rows, "sources", "sigma")
        draw_methods(bottom, rows, "sources", "ts_median")
        bottom.axhline(0, color="0.4", linewidth=0.6)
        bottom.set(xscale="log", xlabel="Sources in the catalogue")
        top.set_title(f"Resolution {resolution:g}°")
        depths = rows.drop_duplicates("z_max")
        redshift = top.secondary_xaxis("top")
        redshift.set_xticks(depths["sources"], [f"{z:g}" for z in depths["z_max"]])
        redshift.set_xticks([], minor=True)
        redshift.set_xlabel("Largest redshift")
        top.tick_params(top=False, which="both")
    panels[0, 0].set(ylabel=SIGMA_LABEL, ylim=(0, None))
    panels[1, 0].set_ylabel("Median 2 ln(odds)")
    panels[0, -1].legend()

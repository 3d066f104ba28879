"""A corner plot of posterior draws."""

from collections.abc import Mapping

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter

from nubayes.kit.figures import COLORS, PAGE_WIDTH

_BINS = 28


def corner_plot(
    samples: Mapping[str, ArrayLike],
    truth: Mapping[str, float] | None = None,
    intervals: bool = True,
) -> Figure:
    """Draw each quantity's posterior, and each pair's 68% and 95% regions.

    The keys of `samples` are the axis labels, and also the keys of `truth`. With `intervals`,
    dotted lines mark each central 68%.
    """
    labels, truth = list(samples), truth or {}
    draws = [np.ravel(samples[label]).astype(float) for label in labels]
    edges = [
        np.histogram_bin_edges(
            [*np.quantile(values, [0.002, 0.998]), truth.get(label, values[0])], _BINS
        )
        for label, values in zip(labels, draws, strict=True)
    ]
    side = min(1.2 + 1.5 * len(labels), PAGE_WIDTH)
    figure, axes = plt.subplots(
        len(labels), len(labels), figsize=(side, side), squeeze=False, sharex="col"
    )
    for (row, column), ax in np.ndenumerate(axes):
        if column > row:
            ax.set_visible(False)
            continue
        if column == row:
            ax.hist(draws[row], edges[row], color=COLORS[0], alpha=0.7)
            for edge in np.quantile(draws[row], [0.1587, 0.8413]) if intervals else ():
                ax.axvline(edge, color="black", linestyle=":", linewidth=0.9)
            ax.set_yticks([])
        else:
            _contours(ax, np.histogram2d(draws[column], draws[row], (edges[column], edges[row])))
            ax.set(ylim=edges[row][[0, -1]], ylabel=labels[row] if column == 0 else "")
            ax.yaxis.set_major_locator(MaxNLocator(4))
            ax.tick_params(labelleft=column == 0)
            if labels[row] in truth:
                ax.axhline(truth[labels[row]], color=COLORS[1], linewidth=1)
        if labels[column] in truth:
            ax.axvline(truth[labels[column]], color=COLORS[1], linewidth=1)
        ax.set(xlim=edges[column][[0, -1]], xlabel=labels[column] if row == len(labels) - 1 else "")
        ax.xaxis.set_major_locator(MaxNLocator(4))
    return figure


def _contours(ax: Axes, histogram: tuple[np.ndarray, np.ndarray, np.ndarray]) -> None:
    counts, x, y = histogram
    density = gaussian_filter(counts, 1.0).T
    ranked = np.sort(density, axis=None)[::-1]
    outer, inner = ranked[np.searchsorted(np.cumsum(ranked) / ranked.sum(), [0.95, 0.68])]
    levels = [outer, inner * (1 + 1e-9), ranked[0] * 1.01]
    # The bins' centres, and the outer edges so that the regions reach the frame.
    x, y = (np.r_[edges[0], 0.5 * (edges[1:] + edges[:-1]), edges[-1]] for edges in (x, y))
    density = np.pad(density, 1, mode="edge")
    ax.contourf(x, y, density, levels, colors=[(COLORS[0], 0.3), (COLORS[0], 0.75)])

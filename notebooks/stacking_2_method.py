# %% [markdown]
# # Section 2: the method
#
# Do the sources of a catalogue emit neutrinos, when their fluxes only roughly follow a known
# weight? A classical stacking fit fixes each source's share of the signal. Bartos et al. let each
# flux scatter about its weight, and integrate it out.
#
# Each event $i$ comes from the background or from one source $j$, which gives $n_j$ events on
# average. Relative to background alone, the likelihood (Eq. 2.3) is
#
# $$ L(\mathbf n) = e^{-\sum_j n_j} \prod_i \Big(1 + \sum_j n_j r_{ij}\Big), \qquad
#    r_{ij} = \frac{S_j(x_i)}{n_\mathrm{bg} B(x_i)}, $$
#
# where $S_j$ and $B$ are the densities of direction, energy and angular error. The sparse table
# $r_{ij}$ is all that the statistics read. Each $n_j$ is log-normal about a mean that follows the
# source's weight, and the means add up to $N$. The odds of such a population against background
# alone (Eq. 2.6) are
#
# $$ O = \int dN\, d\gamma\; p(N, \gamma) \int d\mathbf n\; p(\mathbf n \mid N)\, L(\mathbf n). $$
#
# **All events and sources in this notebook are simulated.**

# %% tags=["parameters"]
scatter = 0.5  # dex, in the prior and in the simulated truth.
n_sources = 50
n_signal = 50.0  # Expected signal events.
gamma = 2.5  # The true spectral index. The analysis leaves it free.
trials = 2000
seed = 0

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from pydantic import NonNegativeFloat, NonNegativeInt
from scipy import integrate, stats

from nubayes import stacking
from nubayes.checks import check
from nubayes.kit.figures import COLORS, PAGE_WIDTH
from nubayes.kit.outputs import Outputs, show_table
from nubayes.kit.progress import show_progress
from nubayes.reports import stacking_plots as plots
from nubayes.reports import stacking_text as text

out = Outputs("results/stacking_2_method", simulated=True)
check("scatter", scatter, NonNegativeFloat)
check("seed", seed, NonNegativeInt)
rng = np.random.default_rng(seed)

# %% [markdown]
# ## One source
#
# Take a Gaussian point spread of 0.5° (Eq. 2.4), 2 background events per square degree, and a
# source whose prior median is one event. We want $Z = \int dn\, p(n)\, L(n)$. The integrand over
# $\ln n$ peaks far from the prior when the source is much brighter than its weight, so the fast
# quadrature follows the peak. QUADPACK checks it.

# %% tags=["by-hand"]
SIGMA, DENSITY = 0.5, 2.0
dex = max(scatter, 0.01)  # The sums below need a prior of some width.
prior = stats.norm(0, dex * np.log(10))
background = rng.uniform(-4, 4, (rng.poisson(64 * DENSITY), 2))


def ratios(events, sources):
    squares = ((events[:, None] - np.array(sources)) ** 2).sum(axis=2)
    return np.exp(-0.5 * squares / SIGMA**2) / (2 * np.pi * SIGMA**2 * DENSITY)


def log_integrand(log_n, r):
    n = np.exp(log_n)
    return prior.logpdf(log_n) - n + np.log1p(np.multiply.outer(n, r)).sum(axis=-1)


# %% tags=["by-hand"]
grid, rows, curves = np.linspace(-5, 7.5, 251), [], {}
for count in (0, 10, 1000):
    r = ratios(np.vstack([background, rng.normal(0, SIGMA, (count, 2))]), [(0, 0)])
    curve = log_integrand(grid, r[:, 0])
    curves[count] = np.exp(curve - curve.max()).round(4)
    area, _ = integrate.quad(
        lambda x, r=r, top=curve.max(): np.exp(log_integrand(x, r[:, 0]) - top),  # noqa: B008
        *(-12 * max(prior.std(), 1), 9),
        points=grid[curve.argmax()] + np.array([-0.3, 0, 0.3]),
    )
    rows.append((count, np.log(area) + curve.max(), stacking.marginal_log_ratio(r, [1.0], dex)))

single = pd.DataFrame(rows, columns=["Signal events", "ln Z by QUADPACK", "ln Z by the fast path"])
np.testing.assert_allclose(single["ln Z by the fast path"], single["ln Z by QUADPACK"], atol=0.005)
show_table(single, "The integral for one source, in simulated data.", decimals=3)

# %%
figure, ax = plt.subplots(figsize=(4.2, 3.1))
for (count, curve), style in zip(curves.items(), ("-", "--", "-."), strict=True):
    ax.plot(np.exp(grid), curve, style, label=f"{count} signal events")
ax.fill_between(np.exp(grid), prior.pdf(grid) / prior.pdf(0), color="0.88", label="Prior")
ax.set(xscale="log", xlabel="Expected events n", ylabel="Integrand, relative to its peak")
figure.legend(loc="outside lower center", ncols=2)
numbers = pd.DataFrame({"n": np.exp(grid)} | {f"signal_{k}": curve for k, curve in curves.items()})
caption = "The integrand of one source. A bright source moves it far from the prior."
out.figure("stacking_method_integrand", figure, numbers, caption)

# %% [markdown]
# ## Sources that overlap
#
# The integral factorises only if no event is near two sources. The paper gives each event to its
# nearest source, and stops at catalogues sparse enough for that. Here belief propagation lifts
# that limit. Each source is integrated alone, with its neighbours' expected signal added to each
# event's background. The Bethe approximation then joins these integrals into one.
#
# Two sources of 6 events each approach one another below. The exact value is a sum over a grid of
# both counts. Treating the sources as independent counts their events twice, and the nearest-source
# rule throws away half of each source's point spread.

# %% tags=["by-hand"]
offsets, rows = rng.normal(0, SIGMA, (2, 6, 2)), []
axis = np.linspace(-6 * prior.std(), min(6 * prior.std(), 4), 150)
counts, log_weights = np.exp(axis), prior.logpdf(axis) + np.log(axis[1] - axis[0])
for separation in np.linspace(0, 3, 13):
    places = np.array([(-separation / 2 - 1e-6, 0), (separation / 2, 0)])
    r = ratios(np.vstack([background, *(offsets + places[:, None])]), places)
    terms = np.log1p(counts[:, None, None] * r[:, 0] + counts[:, None] * r[:, 1]).sum(axis=2)
    joint = terms + np.add.outer(log_weights - counts, log_weights - counts)
    nearest = r * (r == r.max(axis=1, keepdims=True))
    rows.append(
        {
            "separation_deg": separation,
            "exact": np.logaddexp.reduce(joint, axis=None),
            "messages": stacking.marginal_log_ratio(r, [1.0, 1.0], dex),
            "nearest": stacking.marginal_log_ratio(nearest, [1.0, 1.0], dex),
            "independent": sum(stacking.marginal_log_ratio(c[:, None], 1.0, dex) for c in r.T),
        }
    )
overlap = pd.DataFrame(rows).set_index("separation_deg")
# Sources that share no events leave nothing to approximate.
np.testing.assert_allclose(overlap["messages"].iloc[-1], overlap["exact"].iloc[-1], atol=0.02)

# %%
figure, ax = plt.subplots(figsize=(4.2, 2.9))
ax.plot(overlap["exact"], color="black", label="Exact")
ax.plot(overlap["messages"], "o", mfc="none", color=COLORS[0], label="Belief propagation")
ax.plot(overlap["nearest"], "--", color=COLORS[1], label="Nearest source")
ax.plot(overlap["independent"], ":", color=COLORS[2], label="Independent sources")
ax.set(xlabel="Separation [°]", ylabel="ln Z")
ax.legend()
caption = "The integral for two sources, as they approach one another."
out.figure("stacking_method_overlap", figure, overlap.reset_index(), caption)

rules = {
    "messages": "Belief propagation",
    "nearest": "Nearest source",
    "independent": "Independent sources",
}
largest = overlap.sub(overlap["exact"], axis=0).abs().max().to_frame().T
show_table(largest, "The largest error in ln Z of each rule, in simulated data.", rules, decimals=2)

# %% [markdown]
# ## A whole search
#
# Now a catalogue on a simulated detector with heavy-tailed errors. The signal is drawn from the
# detector's response tables, with fluxes that scatter about the weights. The odds and the classical
# fit are both calibrated on scrambles of the right ascensions; small p-values are measured by
# importance sampling. The prior on the signal is uniform, as in the paper. It is so wide that $\ln
# O$ is far below what the default prior of a search gives.

# %%
catalog = stacking.simulated_catalog(n_sources, seed)
release, true_flux = stacking.with_signal(
    stacking.simulated_release(), catalog, n_signal, gamma=gamma, scatter_dex=scatter, seed=seed
)
analysis = stacking.Analysis(catalog, release, stacking.Options(scatter=scatter, prior="uniform"))
resources = stacking.Resources(progress=show_progress)
result = stacking.stack(analysis, trials=trials, seed=seed, resources=resources)
print(*text.stack_lines(result.summary), f"True flux: {true_flux.sum():.3g}.", sep="\n")

figure, numbers = plots.trial_plot(result)
caption = "How often scrambles reach each value. The p-value is the height at the dotted line."
out.figure("stacking_method_trials", figure, numbers, caption)

# %% [markdown]
# ## Which sources shine
#
# A Gibbs sampler over the events' origins gives each source's flux. Bright sources are measured.
# Faint ones fall back on their weights, with the prior's width.

# %%
sources = result.sources.assign(true_flux=true_flux)
error = [
    sources["flux_median"] - sources["flux_low"],
    sources["flux_high"] - sources["flux_median"],
]
figure, axes = plt.subplots(1, 2, figsize=(PAGE_WIDTH, 3.2), sharex=True, sharey=True)
fixed = result.summary["fit"]["flux"] * catalog.weight / catalog.weight.sum()
axes[0].plot(true_flux, fixed, "s", ms=3, mfc="none", color=COLORS[1])
axes[1].errorbar(true_flux, sources["flux_median"], error, fmt="o", ms=3, elinewidth=0.4)
for ax, title in zip(axes, ("Classical fit", "Posterior median and 68%"), strict=True):
    ends = true_flux.min(), true_flux.max()
    ax.plot(ends, ends, color="0.5", linewidth=0.8)
    ax.set(xscale="log", yscale="log", title=title, xlabel=f"True flux [{plots.FLUX_UNIT}]")
axes[0].set_ylabel(f"Inferred flux [{plots.FLUX_UNIT}]")
columns = ["name", "true_flux", "flux_low", "flux_median", "flux_high"]
caption = "Each source's inferred flux against its true one. The grey line marks equality."
out.figure("stacking_method_fluxes", figure, sources[columns].assign(fit_flux=fixed), caption)
covered = sources["true_flux"].between(sources["flux_low"], sources["flux_high"])
print(f"The 68% interval holds the true flux of {covered.sum()} of {n_sources} sources.")

# %% [markdown]
# Next, [section 3](stacking_3_counting.ipynb) measures a population's luminosity with this method.

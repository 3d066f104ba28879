# %% [markdown]
# # Section 3: the mean luminosity from counts
#
# How well can the typical luminosity $L_0$ of a population be measured when hardly any source is
# detected on its own? Sources fill a sphere evenly, and their luminosities are log-normal about
# $L_0$. All that we see of a source is one count of events, signal and background together.
#
# The paper compares a Bayesian estimate with maximum likelihood. We work both by hand for one
# simulated population, and then repeat that many times for its Figure 1.

# %% tags=["parameters"]
sources = 1000
luminosity_scatter = 0.3  # standard deviation of ln L
background = 1.0  # events at each source
signal_per_source = [0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0]  # mean events, if every L were L0
prior_bound = 3.6  # the prior is uniform from 0 to this multiple of the true L0
other_bounds = [2.0, 10.0]
simulations = 400
seed = 0
workers = None  # all cores

# %%
from dataclasses import replace
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.stats import norm, poisson

from nubayes.checks import NonEmpty, Positive, check
from nubayes.kit.figures import PAGE_WIDTH
from nubayes.kit.outputs import Claim, Outputs, show_table
from nubayes.kit.progress import show_progress, tracked
from nubayes.reports.paper import LABELS, STYLES, draw_methods, verdict
from nubayes.stacking import Resources
from nubayes.stacking.paper import CountingModel, Runner, generator

out = Outputs("results/stacking_3_counting", simulated=True)
check("signal_per_source", signal_per_source, NonEmpty)
check("signal_per_source", signal_per_source, list[Positive])
check("other_bounds", other_bounds, list[Positive])
model = CountingModel(sources, luminosity_scatter, background, prior_bound)
resources = Resources(workers, progress=show_progress)

# %% [markdown]
# ## The model
#
# Source $j$ lies at a known distance $d_j$. Its luminosity $L_j$ is unknown, and we measure it in
# units of the true $L_0$. With $b$ background events expected at each source, its count $k_j$ is
# Poisson (Eqs. 3.1 and 3.2):
#
# $$ P(k_j \mid L_j) = \frac{\mu_j^{k_j}\, e^{-\mu_j}}{k_j!}, \qquad \mu_j = a_j L_j + b, \qquad
#    a_j \propto \frac{1}{d_j^2}. $$
#
# The mean of the $a_j$ is the *signal per source*. Each $\ln L_j$ is Gaussian about $\ln L_0$, with
# the standard deviation $\sigma_L$.
#
# Here is one population with the paper's values: 1,000 sources, $b = 1$ and $\sigma_L = 0.3$. It
# keeps them whatever the parameters say, so that plain grids are enough below.

# %% tags=["by-hand"]
rng = generator(seed, "by hand")
B, SIGMA_L, BOUND, SIGNAL = 1.0, 0.3, 3.6, 0.3

distance = (1 - rng.random(1000)) ** (1 / 3)  # even in volume
a = SIGNAL * distance**-2 / np.mean(distance**-2)
k = rng.poisson(a * rng.lognormal(0, SIGMA_L, 1000) + B)
print(f"{k.sum()} simulated events, where background alone would give about {B * len(k):.0f}.")

# %% [markdown]
# ## Two estimates, by hand
#
# **The Bayesian estimate** averages each source's Poisson probability over the luminosities that it
# could have. The sources are independent, so the posterior is a product of one-dimensional
# integrals (Eq. 3.3). The estimate is its mean (Eq. 3.4):
#
# $$ p(L_0 \mid \mathbf k) \propto \pi(L_0) \prod_j \int dz\; \phi(z)\,
#    P(k_j \mid L_0\, e^{\sigma_L z}), \qquad
#    \langle L_0 \rangle = \int dL_0\; L_0\; p(L_0 \mid \mathbf k), $$
#
# where $\phi$ is the standard normal density. The paper prints the prior $\pi$ as
# $2\exp(L_0 + 2\sigma_L)$, which is no density. We read it as the upper end of a uniform prior,
# $2 e^{2\sigma_L} = 3.6$ times the true $L_0$. The interval is the central 68% of the posterior.
#
# **Maximum likelihood** is not spelt out in the paper. We ignore the scatter and give every source
# the same luminosity. The interval is where $\ln \Lambda$ lies within 1/2 of its maximum:
#
# $$ \hat L_0 = \text{the } L_0 \text{ that maximises } \;
#    \Lambda(L_0) = \prod_j P(k_j \mid L_0). $$

# %% tags=["by-hand"]
grid = np.linspace(0, BOUND, 1801)[1:]  # values of L0
luminosity = np.geomspace(1e-4, 30, 2000)  # values of L_j, evenly spaced in ln L
probability = poisson.pmf(k[:, None], a[:, None] * luminosity + B)  # by source and L_j
spread = norm.pdf(np.log(luminosity[:, None] / grid), scale=SIGMA_L)  # by L_j and L0
log_posterior = np.log(probability @ spread + 1e-300).sum(axis=0)
posterior = np.exp(log_posterior - log_posterior.max())
posterior /= posterior.sum()
central = np.interp(norm.cdf([-1, 1]), posterior.cumsum() - posterior / 2, grid)

log_likelihood = poisson.logpmf(k[:, None], a[:, None] * grid + B).sum(axis=0)
log_likelihood -= log_likelihood.max()
within = grid[log_likelihood >= -0.5]

by_hand = [(grid @ posterior, *central), (grid[log_likelihood.argmax()], within[0], within[-1])]

# %% [markdown]
# The fast path treats the counts as a table of ratios, all equal to $1/b$, and hands it to the code
# of [section 2](stacking_2_method.ipynb). The two must agree to about a step of our grid, 0.002.

# %% tags=["by-hand"]
example = CountingModel(len(k), SIGMA_L, B, BOUND)
fast = [example.posterior_mean(k, a), example.maximum_likelihood(k, a)]
np.testing.assert_allclose(fast, by_hand, atol=0.003)

# %%
both = pd.DataFrame(
    [by_hand[0], fast[0], by_hand[1], fast[1]], columns=["Estimate / L₀", "68% from", "to"]
)
both.insert(0, "Method", np.repeat([LABELS["bayes"], LABELS["ml"]], 2))
both.insert(1, "Route", ["By hand", "Fast path"] * 2)
show_table(both, "The two estimates for one simulated population.", decimals=3)

curves = {"bayes": posterior / posterior.max(), "ml": np.exp(log_likelihood)}
numbers = pd.DataFrame({"luminosity": grid} | curves).round(4).query("bayes + ml > 0.002")
figure, axes = plt.subplots(figsize=(4.2, 3.1))
for method, (value, low, high), height in zip(curves, fast, (0.12, 0.05), strict=True):
    axes.plot(numbers["luminosity"], numbers[method], color=STYLES[method]["color"])
    axes.errorbar(value, height, xerr=[[value - low], [high - value]], **STYLES[method])
axes.axvline(1, color="0.4", linestyle="--", linewidth=0.8)
axes.set(xlabel="$L_0$ / true $L_0$", ylabel="Relative to the peak")
figure.legend(loc="outside lower center", ncols=2)
caption = "The posterior and the likelihood by hand (curves), and the fast path's estimates (bars)."
out.figure("stacking_counting_example", figure, numbers, caption)

# %% [markdown]
# ## Figure 1
#
# `model.run` repeats those steps for many populations, each with new distances, luminosities and
# counts. It averages four things: the estimate, its distance from the truth, the width of its
# interval, and whether that interval holds the truth. The first three are the paper's panels, and
# the fourth is new.
#
# A fit without scatter measures the *mean* luminosity, which exceeds the median $L_0$ by
# $e^{\sigma_L^2/2}$, or 4.6%. The corrected curve divides that out.

# %%
rows = []
with Runner(None, seed, resources) as runner:
    for signal in tracked(dict.fromkeys(signal_per_source), "Points of the figure"):
        rows += model.run(runner, signal, simulations)
points = pd.DataFrame(rows)
corrected = points["method"] == "ml_corrected"

# %%
quantities = {
    "ratio": (r"Mean estimate / $L_0$", "linear"),
    "abs_deviation": (r"Mean |estimate $- L_0$| / $L_0$", "log"),
    "ci68": (r"Width of the 68% interval / $L_0$", "log"),
    "coverage": ("Coverage of the 68% interval", "linear"),
}
figure, panels = plt.subplots(2, 2, sharex=True, figsize=(PAGE_WIDTH, 5))
for axes, (column, (label, scale)) in zip(panels.flat, quantities.items(), strict=True):
    draw_methods(axes, points, "signal_per_source", column)
    axes.set(xscale="log", yscale=scale, ylabel=label)
for axes, ideal in ((panels[0, 0], 1.0), (panels[1, 1], 0.683)):
    axes.axhline(ideal, color="0.4", linestyle="--", linewidth=0.8)
for axes in panels[1]:
    axes.set_xlabel("Expected signal events per source")
panels[0, 0].legend()
panels[1, 1].set_ylim(0, 1)
caption = (
    f"Figure 1. Each point averages {simulations:,} simulated populations, and its bar is the "
    "Monte Carlo error. Dashed lines mark the ideal values."
)
out.figure("stacking_fig1", figure, points[~corrected], caption)

# %%
signal_heading = {"signal_per_source": "Signal events per source"}
accuracy = {
    "ratio": "Estimate / L₀",
    "ratio_error": "±",
    "abs_deviation": "Deviation / L₀",
    "abs_deviation_error": "±",
}
interval = {"ci68": "Width / L₀", "coverage": "Coverage", "coverage_error": "±"}
headings, decimals = signal_heading | accuracy | interval, dict.fromkeys(accuracy | interval, 3)
widths = f"Widths are good to {(points['ci68_error'] / points['ci68']).max():.0%}."
for method in ("bayes", "ml"):
    caption = f"The points of Figure 1: {LABELS[method]}. {widths} Simulated data."
    show_table(points[points["method"] == method], caption, headings, decimals=decimals)
caption = f"The points of Figure 1: {LABELS['ml_corrected']}. {widths}"
out.table("stacking_fig1_corrected", points[corrected], caption, headings, decimals=decimals)

# %% [markdown]
# ## Where the prior decides
#
# At the faintest point the data say little, and the posterior mean follows the prior's bound. That
# bound was set from the true $L_0$, which flatters the Bayesian deviation there.

# %%
faint, bright, rows = min(signal_per_source), max(signal_per_source), []
with Runner(None, seed, resources) as runner:
    for bound in sorted({prior_bound, *other_bounds}):
        bayesian = replace(model, prior_bound=bound).run(runner, faint, simulations)[0]
        rows.append({"prior_bound": bound} | bayesian)
headings = {"prior_bound": "Prior's bound / L₀"} | signal_heading | accuracy
bounds = pd.DataFrame(rows)[list(headings)]
caption = "The Bayesian estimate of the faintest population, under several priors."
out.table("stacking_fig1_prior", bounds, caption, headings, decimals=decimals)

# %% [markdown]
# ## The paper's claims
#
# A point counts as unbiased if it lies within three Monte Carlo errors of the truth. The other
# claims must hold at every point, or from each point to the next.

# %%
bayes, ml, fair = (
    points[points["method"] == method].set_index("signal_per_source").sort_index()
    for method in ("bayes", "ml", "ml_corrected")
)


def quote(curve, column, signal):
    error = curve.loc[signal, f"{column}_error"]
    places = 3 if error > 0.001 else 4
    return f"{curve.loc[signal, column]:.{places}f} ± {error:.{places}f}"


def trend(column):
    ends = (f"{quote(bayes, column, at)} at {at:g}" for at in sorted({faint, bright}))
    return f"{', '.join(ends)} events per source"


def falls(column):
    return verdict(*(np.diff(bayes[column]) < 0))


unbiased = verdict(*(abs(bayes["ratio"] - 1) < 3 * bayes["ratio_error"]))
better = verdict(*(bayes["abs_deviation"] < ml["abs_deviation"]))
ours, theirs, mended = (quote(curve, "abs_deviation", bright) for curve in (bayes, ml, fair))
contest = f"{ours} against {theirs} (corrected {mended}) at {bright:g} events per source"

# %%
claim = partial(Claim, evidence="stacking_fig1")
drawn = f"{simulations:,} simulations a point"
claims = [
    claim(
        "Figure 1", "Estimates of L₀ against signal", "100 simulations a point", drawn, "redrawn"
    ),
    claim("Section 3.2", "The Bayesian estimate is unbiased", "ratio 1", trend("ratio"), unbiased),
    claim(
        "Abstract, section 3.2", "It deviates less than maximum likelihood", "less", contest, better
    ),
]
if faint < bright:
    for place, column, what in ((2, "abs_deviation", "deviation"), (4, "ci68", "68% interval")):
        statement = f"Its {what} shrinks as the signal grows"
        claims.insert(place, claim("Section 3.2", statement, "falls", trend(column), falls(column)))
out.claims(*claims)

# %% [markdown]
# ## Conclusion
#
# With the default parameters, the paper's four claims hold from about 0.1 signal events per source
# upward. Below that the posterior mean is not unbiased. About half of the gap to maximum likelihood
# is only the difference between a mean and a median. The rest is real: the fit leans on the few
# nearest sources, and takes their luminosities for $L_0$. For the same reason its interval is too
# narrow for bright populations, while the Bayesian interval keeps its coverage.
#
# Next, [section 4.1](stacking_4_1_simulation.ipynb) gives the events directions and energies.

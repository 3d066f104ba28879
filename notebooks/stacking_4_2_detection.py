# %% [markdown]
# # Sections 4.2 to 4.5: detecting the population
#
# A stacking search weights each source by its expected flux, and those weights are never right. How
# much significance does that cost, and which statistic loses least?
#
# - **The sample normalisation** trusts the weights, and fits one overall factor.
# - **The source normalisation** fits every source too, under a log-normal penalty.
# - **The Bayesian odds** integrate over every source and over the overall factor.
#
# We work all three by hand for one observation of [the simulation](stacking_4_1_simulation.ipynb),
# and then repeat that for the paper's Figure 2. The paper extrapolates its smallest p-values. We
# measure them, and draw its extrapolations beside.

# %% tags=["parameters"]
density = 1e-6  # per Mpc^3, at z = 0
luminosity = 1e43  # erg/s in the energy range, at z = 0
evolution_index = 0.0  # k of (1 + z)^k
evolution = "density"  # or "luminosity"
z_min = 0.0
z_max = 0.1
gamma = 2.5  # the flux falls as E^-gamma
sky_fraction = 0.33
years = 10.0
log_energy_min = 3.5  # log10(E / GeV)
log_energy_max = 6.5
energy_bins = 3
area = 1.5  # m^2 at 10 TeV
area_index = 0.7
resolution = 0.2  # degrees, along each axis
soft_background = 6400.0  # atmospheric events per steradian
soft_index = 3.7
hard_background = 160.0  # diffuse astrophysical events per steradian
hard_index = 2.5
scatters = [0.0, 0.3, 0.5, 1.0]  # dex, of the weights about the true fluxes
prior_bound = 2.0  # the odds' uniform prior ends at this multiple of the true signal
signal_trials = 3000
tail_trials = 10000  # importance-sampled background
plain_trials = 4000
quadpack_trials = 1  # for each scatter
resolutions = [0.1, 0.2, 0.5, 1.0]
device = "cpu"  # or "cuda", for the source normalisation
seed = 0
workers = None  # all cores

# %%
import math
from dataclasses import replace
from typing import Annotated

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from pydantic import Field
from scipy.special import logsumexp
from scipy.stats import norm

from nubayes.checks import NonEmpty, check
from nubayes.kit.figures import COLORS, PAGE_WIDTH
from nubayes.kit.outputs import Claim, Outputs, show_table
from nubayes.kit.progress import show_progress, tracked
from nubayes.reports import paper
from nubayes.stacking import Resources
from nubayes.stacking.paper import (
    Experiment,
    IdealDetector,
    Runner,
    Simulation,
    Universe,
    generator,
)
from nubayes.stacking.paper.detection import BLOCK, METHODS
from nubayes.stacking.paper.nearest import keep_nearest

out = Outputs("results/stacking_4_2_detection", simulated=True)

# %%
universe = Universe(
    density=density,
    luminosity=luminosity,
    evolution_index=evolution_index,
    evolution=evolution,
    z_min=z_min,
    z_max=z_max,
    gamma=gamma,
)
detector = IdealDetector(
    sky_fraction=sky_fraction,
    years=years,
    log_energy_min=log_energy_min,
    log_energy_max=log_energy_max,
    energy_bins=energy_bins,
    area=area,
    area_index=area_index,
    resolution=resolution,
    soft_background=soft_background,
    soft_index=soft_index,
    hard_background=hard_background,
    hard_index=hard_index,
)
simulation = Simulation(universe, detector)

# %%
check("scatters", scatters, NonEmpty)
check("resolutions", resolutions, NonEmpty)
check("plain_trials", plain_trials, Annotated[int, Field(ge=100)])
experiments = {s: Experiment(s, "weights", prior_bound, device, METHODS) for s in scatters}
by_degrees = {at: simulation.changed(resolution=at) for at in sorted({resolution, *resolutions})}
blocks = f"Blocks of {BLOCK} trials"
resources = Resources(workers, progress=lambda done, total, _: show_progress(done, total, blocks))
THREE = ("sample", "source", "bayes")

# %% [markdown]
# ## One trial, by hand
#
# A trial is a new catalogue and one observation of it. The analysis does not know the sources' true
# expected counts. It has weights $m_j$, which miss them by a log-normal factor of $\sigma_S$ dex,
# and which we rescale to the true total.
#
# Event $i$ lies at the angle $\theta_{ij}$ from source $j$, and in the energy bin $k$. That bin
# holds a share $f_k$ of the signal, and $b_k$ background events per steradian. For the resolution
# $\psi$, the ratio of the signal's density to the background's is (Eqs. 2.4 and 4.2)
#
# $$ r_{ij} = \frac{f_k}{b_k}\; \frac{1}{2\pi\psi^2}\; e^{-\theta_{ij}^2 / 2\psi^2}. $$
#
# Like the paper, we give each event to its nearest source alone. We also drop events beyond
# $3.5\,\psi$, which keeps a share $c = 0.998$ of the signal. If the sources expect $n_j$ events,
# the likelihood relative to background alone (Eq. 2.3) is then a product:
#
# $$ L = \prod_j L_j(n_j), \qquad L_j(n) = e^{-c\,n} \prod_{i \text{ of } j} (1 + n\, r_{ij}). $$
#
# This trial has the paper's population and 0.5 dex of scatter whatever the parameters say, so that
# plain grids are enough below.

# %% tags=["by-hand"]
rng, example, experiment = generator(seed, "by hand"), Simulation(), Experiment(0.5)
sources, true_counts, m = experiment.draw(example, rng)
events = example.draw_events(rng, sources, true_counts)

psi, c = np.radians(example.detector.resolution), 1 - np.exp(-0.5 * 3.5**2)
f, b = example.detector.fractions(example.universe.gamma), example.detector.background()
k = np.digitize(events.energy, example.detector.edges[1:-1])
theta = np.arccos(np.minimum(events.direction @ sources.direction.T, 1))  # by event and source
nearest, theta = theta.argmin(axis=1), theta.min(axis=1)
r = f[k] / b[k] * np.exp(-0.5 * (theta / psi) ** 2) / (2 * np.pi * psi**2)
own = [r[(nearest == j) & (theta < 3.5 * psi)] for j in range(len(m))]


def log_l(j, n):  # ln L_j, for an array of counts n
    return np.log1p(np.outer(n, own[j])).sum(axis=1) - c * n


print(
    f"{len(m)} sources and {len(r):,} simulated events, {sum(map(len, own))} of them near a source."
)

# %% [markdown]
# Each statistic is $+2\ln$ of a likelihood ratio; the paper prints the opposite sign. All three
# have a free factor $s$ on the weights.
#
# **The sample normalisation** (Eqs. 4.1 and 4.2) trusts the weights, and fits only $s$:
#
# $$ \mathrm{TS} = 2 \max_s \sum_j \ln L_j(s\, m_j). $$
#
# **The source normalisation** (Eq. 4.3) also fits each source. One that strays from its weight by
# $z$ standard deviations pays $z^2/2$:
#
# $$ \mathrm{TS} = 2 \max_s \sum_j \max_{z}
#    \left[ \ln L_j(s\, m_j\, 10^{\sigma_S z}) - \frac{z^2}{2} \right]. $$
#
# Eq. 4.3 itself has no $s$, yet the text needs one: without scatter it must become the sample
# normalisation. It also has a factor $1/n_j$, with which a fitted $s$ runs away to zero, so we
# leave that out. The equation as printed follows further below.
#
# **The odds** (Eqs. 4.4 and 4.5) average where the last one maximises. The prior on $s$ is uniform
# from 0 to 2, and the statistic is $2 \ln O$:
#
# $$ O = \int_0^2 \frac{ds}{2} \prod_j \int \frac{dz}{\sqrt{2\pi}}\; e^{-z^2/2}\,
#    L_j(s\, m_j\, 10^{\sigma_S z}). $$
#
# Written in $z$ the prior is normalised, while Eq. 4.5 lacks a factor $\ln 10$. A source with a
# strong event has two maxima in $z$, so we search a grid and do not climb.

# %% tags=["by-hand"]
log_n, width = np.arange(-18, 10, 0.02), 0.5 * np.log(10)  # a grid of ln n, and 0.5 dex in ln n
log_ls = np.array([log_l(j, np.exp(log_n)) for j in range(len(m))])


def penalised(s):  # ln L_j - z^2 / 2, by source and count
    z = (log_n - np.log(s * m[:, None])) / width
    return log_ls - z**2 / 2


fitted = np.geomspace(1e-3, 30, 400)  # values of s for the fits
sample_ts = 2 * sum(log_l(j, fitted * m[j]) for j in range(len(m))).max()
source_ts = 2 * max(penalised(s).max(axis=1).sum() for s in fitted)

averaged = np.arange(0.005, 2, 0.01)  # values of s for the odds
step = 0.02 / width / np.sqrt(2 * np.pi)  # dz / sqrt(2 pi)
log_products = [logsumexp(penalised(s), b=step, axis=1).sum() for s in averaged]
by_hand = [sample_ts, source_ts, 2 * logsumexp(log_products, b=1 / len(averaged))]

# %% [markdown]
# The fast path gets the same events. Under the nearest-source rule it must agree as closely as our
# grids allow. For Figure 2 it lets neighbours share events, as in
# [section 2](stacking_2_method.ipynb), which changes little in a catalogue this sparse.

# %% tags=["by-hand"]
table = example.tabulate(sources, events)
fast = [experiment.statistic(method, [keep_nearest(table)], [m])[0] for method in THREE]
np.testing.assert_allclose(fast, by_hand, atol=0.03, rtol=1e-3)

shared = [experiment.statistic(method, [table], [m])[0] for method in THREE]
both = {"Statistic": [paper.LABELS[method] for method in THREE], "By hand": by_hand}
both |= {"Fast path": fast, "Fast path, sharing events": shared}
show_table(pd.DataFrame(both), "TS, or 2 ln O, of one simulated trial.", decimals=2)

# %% [markdown]
# ## From trials to a significance
#
# `experiment.run` repeats such trials, with signal and without. The p-value is the share of
# background trials that reach the median signal trial, $\mathrm{TS}_\mathrm{med}$. The significance
# is the number of standard deviations above which a Gaussian has that share.
#
# Plain background trials cannot reach $p = 10^{-8}$. So we also draw $T$ trials from a mixture of
# the background and of several weak signals, and weight each by the background's likelihood over
# the mixture's:
#
# $$ p = \frac{1}{T} \sum_{t\,:\; \mathrm{TS}_t \ge \mathrm{TS}_\mathrm{med}} w_t, \qquad
#    w_t = \frac{1}{\sum_a q_a Z_{at}}. $$
#
# Here $q_a$ is the share of trials that come from part $a$ of the mixture. $Z_{at}$ is that part's
# likelihood for trial $t$, relative to background alone.

# %%
with Runner(simulation, seed, resources) as runner:
    tails = {
        scatter: experiments[scatter].run(runner, signal_trials, tail_trials, plain_trials)
        for scatter in tracked(experiments, "Rows of the figure")
    }


def gather(quantity):
    rows = {(s, method): quantity(tail) for s in tails for method, tail in tails[s].items()}
    return pd.DataFrame(rows).T.rename_axis(["scatter_dex", "method"])


results = gather(lambda tail: tail.summary() | tail.extrapolations())
# The paper extrapolates with chi-squared where only s is fitted.
follows_chi2 = [method == "sample" or (s, method) == (0, "source") for s, method in results.index]
results["sigma_chi2"] = results["sigma_chi2"].where(follows_chi2)
panels = results.drop(index="printed", level="method")

# %% tags=["by-hand"]
widest = max(scatters)
trials, summary = tails[widest]["bayes"], results.loc[widest, "bayes"]
reaches = trials.weighted.values >= np.median(trials.signal) - 1e-9  # ties count
p = np.mean(reaches * np.exp(trials.weighted.log_weights))

if np.isfinite(summary["p_value_error"]):  # Otherwise the fast path gives only a bound.
    np.testing.assert_allclose(summary["p_value"], min(p, 1))
    print(f"The odds at {widest:g} dex, by hand: p = {p:.2e}, or {norm.isf(p):.2f}σ.")
    print(f"By the fast path: p = {summary['p_value']:.2e}, or {paper.quote_sigma(summary)}.")

# %% [markdown]
# ## Figure 2
#
# Each panel draws that share for every value of the statistic, so the p-value is where the
# background meets the dashed line. The paper's two extrapolations are drawn too. The exponential is
# fitted to the highest 5% of the plain trials. The $\chi^2$ curve, halved because a deficit gives
# TS = 0, is drawn where the paper uses it.

# %%
curves = {}
for (scatter, method), row in panels.iterrows():
    tail, median = tails[scatter][method], row["ts_median"]
    start = math.floor(np.quantile(tail.plain, 0.1))
    ts = np.linspace(start, math.ceil(median + max(0.25 * (median - start), 5)), 40)
    curve = curves[scatter, method] = pd.DataFrame(tail.curves(ts))
    if math.isnan(row["sigma_chi2"]):
        curve["chi2"] = math.nan


def quote_p(row):
    power = math.floor(math.log10(row["p_value"]))
    value, error = row["p_value"] / 10**power, row["p_value_error"] / 10**power
    digits = f"<{value:.1f}" if math.isnan(error) else f"={value:.1f}({10 * error:.0f})"
    return rf"$p{digits}\times10^{{{power}}}$"


# %%
def draw_panel(axes, curve, row):
    ts, measured, error = curve["ts"], curve["measured"], curve["measured_error"]
    axes.plot(ts, curve["signal"], color=COLORS[3], label="Signal")
    axes.plot(ts, curve["plain"], "o", color=COLORS[5], label="Background, plain trials")
    axes.fill_between(ts, measured - error, measured + error, color=COLORS[0], alpha=0.3, lw=0)
    axes.plot(ts, measured, color=COLORS[0], label="Background, importance sampling")
    axes.plot(ts[1:], curve["chi2"][1:], ":", color="black", label=r"$\chi^2$ extrapolation")
    axes.plot(ts, curve["exponential"], "-.", color=COLORS[2], lw=1, label="Exponential fit")
    axes.axvline(row["ts_median"], color=COLORS[1], ls="--", lw=1, label="Median of the signal")
    text, backing = f"{paper.quote_sigma(row)}\n{quote_p(row)}", {"fc": "w", "lw": 0, "pad": 0.5}
    axes.text(0.04, 0.06, text, transform=axes.transAxes, fontsize=8, bbox=backing)


# %%
size = (PAGE_WIDTH, 1.2 + 1.75 * len(tails))
figure, grid = plt.subplots(len(tails), 3, sharey="row", squeeze=False, figsize=size)
for line, scatter in zip(grid, tails, strict=True):
    for axes, method in zip(line, THREE, strict=True):
        draw_panel(axes, curves[scatter, method], panels.loc[scatter, method])
    line[0].set(yscale="log", ylim=(panels.loc[scatter, "p_value"].min() / 300, 3))
    line[0].set_ylabel(f"Scatter {scatter:g} dex\nShare of trials above")
for top, bottom, method in zip(grid[0], grid[-1], THREE, strict=True):
    top.set_title(paper.LABELS[method])
    bottom.set_xlabel("2 ln(odds)" if method == "bayes" else "TS")
figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
caption = (
    "Figure 2. The share of simulated trials above each value, for each scatter and statistic. "
    "The digit in brackets is the error of the last one."
)
out.figure("stacking_fig2", figure, panels.reset_index(), caption)

points = pd.concat(curves, names=["scatter_dex", "method"]).reset_index(["scatter_dex", "method"])
out.save("stacking_fig2_curves", points)

# %% [markdown]
# The error of a measured significance combines those of the tail and of the signal's median. Where
# too few trials carry weight, the significance is a lower bound.


# %%
def labelled(frame):
    return frame.reset_index().assign(statistic=lambda rows: rows["method"].map(paper.LABELS))


which = {"scatter_dex": "Scatter [dex]", "statistic": "Statistic"}
numbers = {"sigma_chi2": "By χ² [σ]", "sigma_exponential": "By the exponential [σ]"}
numbers |= {"sigma_exponential_error": "±"}
shown = labelled(panels)
shown["measured"] = shown.apply(paper.quote_sigma, axis=1)
shown["percent"] = 100 * shown["p_value_error"] / shown["p_value"]
headings = which | {"measured": "Measured", "percent": "Error of p [%]"} | numbers
caption = "The significance of the median simulated signal: measured, and extrapolated."
show_table(shown, caption, headings, decimals=dict.fromkeys(numbers, 2) | {"percent": 0})

# %% [markdown]
# ## Two checks
#
# Importance sampling must agree with plain trials where those reach. We compare the two at the 30th
# highest plain trial. The pull is their difference in units of its error.

# %%
checks = labelled(gather(lambda tail: tail.check()).drop(index="printed", level="method"))
numbers = {"plain": "p, plain trials", "plain_error": "±"}
numbers |= {"weighted": "p, importance sampling", "weighted_error": "±"}
headings = which | {"ts": "TS, or 2 ln O"} | numbers | {"pull": "Pull"}
decimals = dict.fromkeys(numbers, 4) | {"ts": 1, "pull": 1}
caption = "Two measurements of the background's tail."
out.table("stacking_fig2_check", checks, caption, headings, decimals=decimals)

# %% [markdown]
# The paper gives each event to its nearest source and integrates with QUADPACK. Here are some
# signal trials by that route, by our integration of the same pairs, and by the full calculation of
# the figure. The last lets sources share events, and ignores pairs beyond 3.5 angular errors.

# %%
with Runner(simulation, seed, Resources(workers)) as runner:
    routes = [
        pd.DataFrame(each.compare_routes(runner, quadpack_trials))
        for each in tracked(experiments.values(), "Scatters")
    ]
numbers = {"quadpack": "Nearest source, QUADPACK", "nearest": "Nearest source, fast path"}
numbers |= {"full": "Sharing events"}
headings, decimals = {"scatter_dex": "Scatter [dex]"} | numbers, dict.fromkeys(numbers, 3)
caption = "ln O by three routes." if quadpack_trials else "No trials, as quadpack_trials is 0."
routes = pd.concat(routes)
out.table("stacking_fig2_quadpack", routes, caption, headings, decimals=decimals, latex_digits=5)

# %% [markdown]
# ## Eq. 4.3 as printed
#
# To the letter, the equation has no $s$, and each source's penalty has a factor $1/n_j$. It
# maximises
#
# $$ \prod_j L_j(n_j)\; \frac{1}{n_j}\,
#    \exp\left( -\frac{(\log_{10} n_j - \log_{10} m_j)^2}{2\sigma_S^2} \right), $$
#
# and TS is $2\ln L$ at the fitted counts. The $1/n_j$ moves the penalty's centre below the weights,
# by a factor 200 at 1 dex.

# %%
printed = results.xs("printed", level="method").drop(columns="sigma_chi2").reset_index()
printed["measured"] = printed.apply(paper.quote_sigma, axis=1)
headings = {"scatter_dex": "Scatter [dex]", "ts_median": "Median TS", "ts_median_error": "±"}
headings |= {"measured": "Significance"}
caption, decimals = "Eq. 4.3 as printed.", {"ts_median": 2, "ts_median_error": 2}
out.table("stacking_fig2_printed", printed, caption, headings, decimals=decimals)

# %% [markdown]
# ## The brightest source, and the resolution
#
# The paper does not state its angular resolution, on which every significance depends. Here are the
# whole catalogue with exact weights, and its brightest source alone.

# %%
rows, fewer = [], (math.ceil(signal_trials / 2), math.ceil(tail_trials / 8))
for degrees in tracked(by_degrees, "Resolutions"):
    with Runner(by_degrees[degrees], seed, resources) as runner:
        for method in ("sample", "brightest"):
            exact = Experiment(0.0, methods=["sample"], brightest_only=method == "brightest")
            tail = exact.run(runner, *fewer)["sample"]
            rows.append({"resolution": degrees, "method": method} | tail.summary())
by_resolution = pd.DataFrame(rows)

figure, axes = plt.subplots(figsize=(4.2, 3.0))
paper.draw_methods(axes, by_resolution, "resolution", "sigma")
axes.set(xlabel="Angular resolution [degrees]", ylabel=paper.SIGMA_LABEL, ylim=(0, None))
axes.legend()
caption = "The significance of the median signal trial, with exact weights."
out.figure("stacking_resolution", figure, by_resolution, caption)

# %% [markdown]
# ## The paper's claims
#
# The paper rounds its significances to whole σ, so ours must round to the same. A ratio of p-values
# may be off by a factor of two, and a lead must exceed its Monte Carlo error. Two significances
# count as equal within 0.3σ, about as far as small choices in the method move them. A claim with
# several parts may hold partly. If this run lacks the paper's population, or a measured tail, the
# claims that need it are left out.

# %%
is_papers = universe == Universe() and detector == replace(IdealDetector(), resolution=resolution)
measured = {
    scatter: {method: panels.loc[scatter, method] for method in THREE}
    for scatter in sorted(tails)
    if np.isfinite(panels.loc[scatter, "sigma_error"]).all()
}
claims, sigma, quote = [], panels["sigma"].unstack(), paper.quote_sigma


def add(statement, theirs, ours, *parts, item="Section 4.5", evidence="stacking_fig2"):
    claims.append(Claim(item, statement, theirs, ours, paper.verdict(*parts), evidence))


def lead(better, worse, scatter):
    return paper.gain(measured[scatter][better], measured[scatter][worse])


def at_each(values):
    return "; ".join(f"{quote(value)} at {scatter:g} dex" for scatter, value in values.items())


# %%
alone = by_resolution.set_index(["resolution", "method"]).loc[resolution, "brightest"]
if is_papers:
    ours, holds = f"{quote(alone)} at {resolution:g}°", round(alone["sigma"]) == 2
    add("The brightest source alone", "about 2σ", ours, holds, evidence="stacking_resolution")
if measured:
    miss = (panels["sigma_chi2"] - panels["sigma"]).abs().unstack()["sample"][list(measured)]
    ours = f"half χ² is within {miss.max():.2f}σ of the measured tails"
    add("The sample normalisation's background follows χ²", "it does", ours, *(miss < 0.3))
if len(measured) > 1:
    ours = at_each({s: measured[s]["sample"] for s in (min(measured), max(measured))})
    falls = np.diff(sigma["sample"][list(measured)]) < 0
    add("Scatter weakens the sample normalisation", "falls", ours, *falls)

# %%
if gains := {s: lead("source", "sample", s) for s in measured if s > 0}:
    parts = [gain["sigma"] > gain["sigma_error"] for gain in gains.values()]
    add("The source normalisation gains at every scatter", "above 0", at_each(gains), *parts)
if is_papers and 0.5 in measured:
    before, after = measured[0.5]["sample"], measured[0.5]["source"]
    parts = round(before["sigma"]) == 4, round(gains[0.5]["sigma"]) == 1
    add(
        "The source normalisation's gain at 0.5 dex",
        "4σ to 5σ",
        f"{quote(before)} to {quote(after)}",
        *parts,
    )
if gaps := {s: lead("bayes", "source", s) for s in measured if 0 < s <= 0.5}:
    parts = [abs(gap["sigma"]) < 0.3 for gap in gaps.values()]
    add("At low scatter the odds match the source normalisation", "no lead", at_each(gaps), *parts)

# %%
if is_papers and 1 in measured:
    row, ratios = measured[1], {}
    for rival in ("sample", "source"):
        ratio = row[rival]["p_value"] / row["bayes"]["p_value"]
        pair = panels.loc[1].loc[[rival, "bayes"]]
        shares = norm.pdf(pair["sigma"]) * pair["sigma_error"] / pair["p_value"]  # errors of ln p
        ratios[rival] = ratio, ratio * np.linalg.norm(shares)
    ours = "{:.0f} ± {:.0f} over the sample, {:.1f} ± {:.1f} over the source normalisation"
    ours = ours.format(*ratios["sample"], *ratios["source"])
    parts = ratios["source"][0] - ratios["source"][1] > 1, 25 < ratios["sample"][0] < 100
    add("At 1 dex the odds beat both fits, by a ratio of p-values", "up to 50", ours, *parts)
    ours = f"odds {quote(row['bayes'])}; source normalisation {quote(row['source'])}"
    only_odds = row["bayes"]["sigma"] > 3 > max(row["sample"]["sigma"], row["source"]["sigma"])
    add("At 1 dex only the odds pass 3σ", "only the odds", ours, only_odds)

# %%
if 0 in measured:
    ours = ", ".join(map(quote, measured[0].values()))
    add("Without scatter the three statistics are equal", "equal", ours, np.ptp(sigma.loc[0]) < 0.3)

# %%
if len(tails) > 1:
    wide, narrow = panels.loc[widest], panels.loc[min(scatters)]
    shift = wide["ts_median"] - narrow["ts_median"]
    error = np.hypot(wide["ts_median_error"], narrow["ts_median_error"])
    moved = {method: f"{shift[method]:+.1f} ± {error[method]:.1f}" for method in THREE}
    ours = f"sample {moved['sample']}; odds {moved['bayes']}, by {widest:g} dex"
    parts = shift["sample"] < 0, shift["sample"] < shift["bayes"] < 0
    add("Scatter lowers the signal's median TS, the odds' less", "lower", ours, *parts)
    high, low = (tails[scatter]["source"].plain for scatter in (widest, min(scatters)))
    rise, error = high.mean() - low.mean(), math.sqrt((high.var() + low.var()) / len(low))
    ours = f"signal {moved['source']}; background's mean {rise:+.1f} ± {error:.1f}"
    parts = shift["source"] > 0, rise > 0
    add("Scatter raises the source normalisation's TS, signal or not", "higher", ours, *parts)
ours = f"{len(panels)} panels, with measured tails"
statement = "The three statistics' distributions at each scatter"
claims.append(Claim("Figure 2", statement, "extrapolated tails", ours, "redrawn", "stacking_fig2"))

# %% [markdown]
# The paper's conclusion equates the odds' gain with a doubling of the signal. To test that, we give
# the sample normalisation twice the luminosity. A power law through its two significances tells
# which factor it needs to match the odds.

# %%
if is_papers and 1 in measured:
    gain = lead("bayes", "sample", 1)
    parts = gain["sigma"] > gain["sigma_error"], round(gain["sigma"]) == 2
    statement = "The odds are more sensitive than the standard fit"
    add(statement, "by 2σ at 1 dex", f"by {quote(gain)}", *parts, item="Abstract, section 5")

    with Runner(simulation.changed(luminosity=2 * luminosity), seed, resources) as runner:
        standard = Experiment(1.0, methods=["sample"])
        twice = standard.run(runner, fewer[0], max(fewer[1], 800))["sample"].summary()
    print(f"With twice the signal, the sample normalisation gives {quote(twice)} at 1 dex.")
    if np.isfinite(twice["sigma_error"]):
        three = pd.DataFrame([measured[1]["sample"], measured[1]["bayes"], pd.Series(twice)])
        once, odds, doubled = np.log(three["sigma"])
        power = (odds - once) / (doubled - once)
        slopes = np.array([power - 1, 1, -power]) / (doubled - once)  # by each ln sigma
        error = np.log(2) * np.linalg.norm(slopes * three["sigma_error"] / three["sigma"])
        ours, holds = f"{2**power:.2f} ± {2**power * error:.2f}", round(2**power) == 2
        add("That gain is worth this factor in the signal", "2", ours, holds, item="Section 5")
out.claims(*claims)

# %% [markdown]
# ## Conclusion
#
# With the default parameters, the paper's main result holds. The three statistics are equal when
# the weights are right. At 1 dex the sample normalisation falls below 3σ and the odds stay above
# it, with a p-value some tens of times smaller. Both extrapolations come close to the measured
# tails.
#
# Four claims differ:
#
# - **At 1 dex the source normalisation passes 3σ too,** and does as well as the odds. Only Eq. 4.3
#   as printed stays below, because its penalty pulls every source far under its weight. But that
#   form gains nothing over the sample normalisation at 0.5 dex, where the paper reports a gain. The
#   odds are not bound to win here: their prior is not the distribution that made the data.
#   [The next notebook](stacking_5_beyond.ipynb) shows the case where it is.
# - **At 0.5 dex, allowing for the scatter gains about a third of a σ,** not a whole one.
# - **The brightest source alone gives nearly 3σ,** not 2. A wider point spread would give 2σ, but
#   the whole catalogue would then fall short of 5σ.
# - **At 1 dex the odds add about 1.3σ to the sample normalisation,** not 2σ. That is worth about
#   1.7 times the signal, near the paper's doubling.
#
# Next, we go [past the paper](stacking_5_beyond.ipynb).

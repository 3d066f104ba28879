# %% [markdown]
# # Past the paper
#
# The paper stops at about 120 sources, because it gives each event to its nearest source alone. It
# scatters the weights about the truth, though its prior says the opposite. And it infers one
# population parameter. This notebook takes up each in turn, with the detector of section 4.5:
#
# 1. What does a deeper catalogue gain, and where does the nearest-source approximation fail?
# 2. How do the three statistics compare when the truth scatters about the weights?
# 3. Can a population's luminosity, scatter and evolution be measured together?

# %% tags=["parameters"]
depth_density = 4e-6  # per Mpc^3
depth_luminosity = 2.5e42  # erg/s
depth_scatter = 0.5  # dex
redshifts = [0.02, 0.05, 0.1, 0.2, 0.3]
resolutions = [0.2, 0.5, 1.0]  # degrees
depth_trials = [300, 100, 80]  # signal trials at each resolution
scatters = [0.3, 0.5, 1.0]  # dex
signal_trials = 1500
tail_trials = 3000
device = "cpu"  # or "cuda", for the source normalisation
population_density = 5e-9  # per Mpc^3, out to z = 1
true_luminosity = 1e46  # erg/s, the mean at z = 0
true_scatter = 0.5  # dex
true_evolution = 2.0  # k of (1 + z)^k
max_events = 3000.0  # the prior on the expected signal is uniform up to this
evolution_range = [-2.0, 6.0]  # of the uniform prior on k
posterior_draws = 1500  # in each of four chains
calibrations = 100
calibration_draws = 400
seed = 0
workers = None  # all cores

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.stats import kstest

from nubayes.checks import NonEmpty, Positive, check
from nubayes.errors import InputError
from nubayes.kit.figures import PAGE_WIDTH
from nubayes.kit.outputs import Claim, Outputs, show_table
from nubayes.kit.progress import show_progress, tracked
from nubayes.reports import paper
from nubayes.reports.corner import corner_plot
from nubayes.stacking import Resources, marginal_log_ratio
from nubayes.stacking.engine.gibbs import Draws
from nubayes.stacking.paper import (
    DepthStudy,
    Experiment,
    PopulationStudy,
    Runner,
    Simulation,
    Universe,
    generator,
)
from nubayes.stacking.paper.census import shell
from nubayes.stacking.paper.detection import BLOCK
from nubayes.stacking.paper.inference import coverage
from nubayes.stacking.paper.model import TrialCount
from nubayes.stacking.paper.nearest import keep_nearest

out = Outputs("results/stacking_5_beyond", simulated=True)

# %%
check("redshifts", redshifts, NonEmpty)
check("redshifts", redshifts, list[Positive])
check("resolutions", resolutions, NonEmpty)
check("scatters", scatters, NonEmpty)
check("depth_trials", depth_trials, list[TrialCount])
check("calibrations", calibrations, TrialCount)
check("posterior_draws", posterior_draws, Draws)
check("calibration_draws", calibration_draws, Draws)
if len(depth_trials) != len(resolutions):
    raise InputError("depth_trials needs one number for each of the resolutions.")
experiments = {scatter: Experiment(scatter, "truth", device=device) for scatter in scatters}
resources = Resources(workers, progress=show_progress)

# %% [markdown]
# ## Catalogue depth
#
# This population has the paper's total emission in four times as many sources, which makes over
# 10,000 of them within $z = 0.3$. We take one typical catalogue, with evenly spaced quantiles of
# the redshift, and cut it at several depths. Sources past a cut count as diffuse background.
#
# ### One observation, by hand
#
# As in [section 4.2](stacking_4_2_detection.ipynb), $r_{ij}$ is the ratio of source $j$'s density
# to the background's at event $i$, and pairs beyond 3.5 angular errors are dropped, which keeps a
# share $c$ of the signal. If the sources expect $n_j$ events, the likelihood relative to background
# alone (Eq. 2.3) is
#
# $$ \ln L = \sum_i \ln\Big(1 + \sum_j n_j r_{ij}\Big) - c \sum_j n_j. $$
#
# The paper's approximation keeps only the nearest source in the inner sum. The last term still
# charges every source for all the events that it expects. Here are both at the true $n_j$, without
# scatter, for the deepest catalogue and the paper's detector.

# %% tags=["by-hand"]
deep = Simulation(Universe(depth_density, depth_luminosity, z_max=max(redshifts)))
catalogue = deep.typical_sources(generator(seed, "deep catalogue"))
n, detector = catalogue.expected, deep.detector
events = deep.draw_events(generator(seed, "by hand"), catalogue, n)

psi, c = np.radians(detector.resolution), 1 - np.exp(-0.5 * 3.5**2)
tree = KDTree(catalogue.direction)
pairs = KDTree(events.direction).sparse_distance_matrix(tree, 3.5 * psi, output_type="ndarray")
i, j, theta = pairs["i"], pairs["j"], pairs["v"]
peak = detector.fractions(deep.universe.gamma) / detector.background() / (2 * np.pi * psi**2)
r = peak[np.digitize(events.energy[i], detector.edges[1:-1])] * np.exp(-0.5 * (theta / psi) ** 2)

nearest = tree.query(events.direction)[1]
kept = {"All sources": True, "Nearest source only": j == nearest[i]}
by_hand = [np.log1p(np.bincount(i, n[j] * r * keep)).sum() - c * n.sum() for keep in kept.values()]

table = deep.tabulate(catalogue, events)
fast = [marginal_log_ratio(ratios, n, scatter_dex=0) for ratios in (table, keep_nearest(table))]
np.testing.assert_allclose(fast, by_hand, atol=1e-3, rtol=1e-5)  # The table has single precision.

# %%
both = pd.DataFrame({"An event may come from": list(kept), "By hand": by_hand, "Fast path": fast})
show_table(both, f"ln L of one simulated observation of {len(n):,} sources.", decimals=2)
origin, closest = events.origin[events.origin >= 0], nearest[events.origin >= 0]
print(f"{np.sum(origin != closest)} of {len(origin)} signal events lie nearer to another source.")

# %% [markdown]
# ### The significance at each depth
#
# Now the true counts scatter about the weights, and the statistic is the odds: $L$ averaged over
# the $n_j$ and over a factor on all of them. The full odds let neighbouring sources share events,
# and the paper's approximation does not. Each is calibrated on its own importance-sampled
# background trials. All depths see the same events, so the trends are better measured than the
# error bars suggest.

# %%
rows = []
for degrees, trials in tracked(list(zip(resolutions, depth_trials, strict=True)), "Resolutions"):
    study = DepthStudy(deep.changed(resolution=degrees), catalogue, redshifts, depth_scatter)
    sizes = dict(zip(redshifts, study.sizes, strict=True))
    with Runner(study, seed, resources) as runner:
        for (z, method), tail in study.run(runner, trials).items():
            point = {"resolution": degrees, "z_max": z, "sources": sizes[z], "method": method}
            rows.append(point | tail.summary())
depth = pd.DataFrame(rows)

figure = plt.figure(figsize=(PAGE_WIDTH, 5))
paper.draw_depth(figure, depth)
caption = (
    "The median signal trial against the catalogue's depth. An arrow marks a lower bound, where "
    "too few trials carry weight to measure the tail."
)
out.figure("stacking_depth", figure, depth, caption)

headings = {"resolution": "Resolution [°]", "z_max": "Largest redshift", "sources": "Sources"}
show_table(paper.sigma_table(depth, headings), "The significance of the median simulated signal.")

# %% [markdown]
# With the default parameters, the full odds lose nothing by going deeper, but the returns diminish:
# most of the significance is there by $z = 0.1$. The nearest-source approximation holds while the
# sources lie many angular errors apart. Past that, faint neighbours take the events of the bright
# sources, which are still charged for all the events that they expect. Its odds then favour the
# background although the signal is real. Calibrating it on trials recovers only a part of the loss.
#
# ## The natural case
#
# In Figure 2 every source has the same luminosity and the weights are wrong. In nature the weights
# come from a model, and the luminosities scatter about it. A source of weight $w_j$ then expects
#
# $$ n_j = w_j\, e^{\sigma z_j - \sigma^2/2} $$
#
# events, where $z_j$ is a standard normal number and $\sigma$ is $\ln 10$ times the scatter in dex.
# The mean of $n_j$ is $w_j$. Now the prior of the odds is the distribution that made the data. By
# the Neyman-Pearson lemma no test has more power, averaged over the prior on the normalisation.
# Here is the population of Figure 2 again.

# %%
blocks = f"Blocks of {BLOCK} trials"
in_blocks = Resources(workers, progress=lambda done, total, _: show_progress(done, total, blocks))
with Runner(Simulation(), seed, in_blocks) as runner:
    rows = [
        {"scatter_dex": scatter, "method": method} | tail.summary()
        for scatter, experiment in tracked(experiments.items(), "Scatters")
        for method, tail in experiment.run(runner, signal_trials, tail_trials).items()
    ]
natural = pd.DataFrame(rows)

figure, axes = plt.subplots(figsize=(4.2, 3.0))
paper.draw_methods(axes, natural, "scatter_dex", "sigma")
axes.set(xlabel="Scatter of the truth about the weights [dex]", ylabel=paper.SIGMA_LABEL)
axes.legend()
caption = "The three statistics, when the true fluxes scatter about the weights."
out.figure("stacking_natural", figure, natural, caption)

caption = "The significance of the median simulated signal."
show_table(paper.sigma_table(natural, {"scatter_dex": "Scatter [dex]"}), caption)

# %% [markdown]
# With the default parameters the three are close up to 0.5 dex. At 1 dex the odds lead the source
# normalisation clearly, which they do not in Figure 2.
#
# ## Luminosity, scatter and evolution together
#
# Evolution shows only over a wide range of redshifts, and scatter only if many sources give several
# events each. So we take a rare and luminous population out to $z = 1$, far brighter than Figure
# 2's. A source's luminosity is log-normal about the mean $L_0 (1+z)^k$, with a scatter of
# $\sigma_S$ dex. Given the events $\mathbf x$, the posterior (Eqs. 2.1 and 2.5) is
#
# $$ p(L_0, \sigma_S, k \mid \mathbf x) \propto \pi(L_0, \sigma_S, k)
#    \int d\mathbf n\; p(\mathbf n \mid L_0, \sigma_S, k)\, L(\mathbf n), $$
#
# with the likelihood $L$ from above. The prior $\pi$ is uniform in the expected number of signal
# events, in the scatter up to 1.5 dex, and in $k$. A Gibbs sampler draws from the posterior.
#
# The source density is not inferred, because the catalogue fixes it: the likelihood is conditional
# on the listed sources, and no term of it holds a density. For the same reason $k$ is an evolution
# of the luminosity. Sources that the catalogue misses are part of the diffuse background.

# %%
rare = Simulation(Universe(population_density, true_luminosity, z_max=1.0))
rng = generator(seed, "population")
study = PopulationStudy(rare, rare.typical_sources(rng), max_events, tuple(evolution_range))
table = study.observe(rng, true_luminosity, true_scatter, true_evolution)
draws, diagnostics = study.posterior(table, seed, posterior_draws, progress=show_progress)

# %%

labels = [r"$\log_{10}\,L_0$ [erg/s]", "Scatter [dex]", "Evolution index $k$"]
truth = [np.log10(true_luminosity), true_scatter, true_evolution]
figure = corner_plot(
    dict(zip(labels, draws.values(), strict=True)), dict(zip(labels, truth, strict=True))
)
summary = pd.DataFrame(draws).quantile([0.158655, 0.5, 0.841345]).T
summary.columns = ["low", "median", "high"]
summary = summary.assign(truth=truth).join(pd.DataFrame(diagnostics).T)
caption = (
    f"The posterior of {table.n_sources} sources. The regions hold 68% and 95%, and the orange "
    "lines mark the truth."
)
out.figure("stacking_population", figure, summary.rename_axis("parameter").reset_index(), caption)

names = dict(zip(draws, ["log₁₀ L₀ [erg/s]", "Scatter [dex]", "Evolution index k"], strict=True))
headings = {"name": "Parameter", "truth": "Truth", "median": "Median", "error": "Monte Carlo error"}
headings |= {"low": "68% from", "high": "to", "r_hat": "R-hat", "ess": "Effective draws"}
decimals = dict.fromkeys(headings, 2) | {"error": 3, "ess": 0}
shown = summary.assign(name=names).round({"ess": -1})
show_table(shown, "The posterior of the simulated population.", headings, decimals=decimals)

# %% [markdown]
# R-hat is near 1 when the four chains agree. Luminosity and evolution trade against each other,
# since the data measure best the luminosity at intermediate redshifts.
#
# One posterior cannot show that the method is right. So we draw many populations from the prior,
# observe and fit each, and count how often a central interval holds the truth. A calibrated
# posterior follows the diagonal. The points of one curve share their simulations, so they stray
# together. Each fit is one short chain, whose noise lowers the coverage by a few percent.

# %%
with Runner(study, seed, resources) as runner:
    ranks = study.ranks(runner, calibrations, calibration_draws)

levels, rows = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.68, 0.8, 0.9, 0.95]), []
figure, axes = plt.subplots(figsize=(4.2, 3.2))
for label, marker, (name, values) in zip(labels, "os^", ranks.items(), strict=True):
    covered, error = coverage(values, levels)
    axes.plot(levels, covered, marker=marker, label=label)
    curve = {"parameter": name, "level": levels, "covered": covered, "error": error}
    rows.append(pd.DataFrame(curve))
axes.fill_between(levels, levels - error, levels + error, color="0.85")
axes.set(xlabel="Credibility of the interval", ylabel="Share that holds the truth")
axes.legend()
calibration = pd.concat(rows)
caption = f"Coverage in {calibrations} populations. The band is one binomial standard deviation."
out.figure("stacking_population_calibration", figure, calibration, caption)

# %%
uniform = pd.Series({name: kstest(values, "uniform").pvalue for name, values in ranks.items()})
shown = pd.DataFrame({"Parameter": names})
for level in (0.68, 0.9):
    rows = calibration[calibration["level"] == level].set_index("parameter")
    shown[f"{level:.0%} intervals cover"] = rows.apply(
        "{0.covered:.2f} ± {0.error:.2f}".format, axis=1
    )
shown["Uniform ranks, p"] = uniform
caption = (
    "Coverage in the simulated populations. The last column is a Kolmogorov-Smirnov test that the "
    "posterior probability below the truth is uniform, as it should be."
)
show_table(shown, caption, decimals=2)

# %% [markdown]
# ## The paper's claims
#
# The paper's introduction, its section 4.4 and its conclusion say several things that these studies
# test. Its rough counts of sources may be off by a factor of two. Two significances count as equal
# within 0.3σ. We take the sharpest resolution for the gain from depth, and the widest for the
# failure of the nearest source.

# %%
claims, quote = [], paper.quote_sigma


def add(item, statement, theirs, ours, evidence, *parts):
    claims.append(Claim(item, statement, theirs, ours, paper.verdict(*parts), evidence))


whole_sky = Simulation().changed(sky_fraction=1.0)
agn = shell(whole_sky, 0, 0.3)[0]  # at 1e-6 per Mpc^3. Blazars are 100 to 1,000 times rarer.
ours, holds = f"{agn / 1000:.0f} to {agn / 100:.0f}; {round(agn, -2):,.0f}", 0.5 < agn / 1e4 < 2
add("Section 1", "Blazars and radio-loud AGN within z = 0.3", "10 to 100; 10,000", ours, "", holds)

points = depth.set_index(["resolution", "method", "z_max"]).sort_index()
sharp, near, far = points.loc[min(resolutions), "full"], min(redshifts), max(redshifts)
if near < 0.1 < far and 0.1 in redshifts and sharp["sigma_error"].notna().all():
    ours = "; ".join(f"{quote(sharp.loc[z])} at z = {z:g}" for z in (near, 0.1, far))
    parts = np.diff(sharp["sigma"][[near, 0.1, far]]) > 0.3
    statement = "Deeper catalogues gain much, before the returns diminish"
    add("Section 1", statement, "gains out to z ≈ 0.3", ours, "stacking_depth", *parts)

# %%
full, rule = (points.loc[max(resolutions), method] for method in ("full", "nearest"))
if near < far and full["sigma_error"].notna().all() and rule["sigma_error"].notna().all():
    loss = {z: paper.gain(full.loc[z], rule.loc[z]) for z in (near, far)}
    ours = "; ".join(f"loses {quote(loss[z])} for {sizes[z]:,} sources" for z in loss)
    parts = abs(loss[near]["sigma"]) < 0.3, loss[far]["sigma"] > 0.3
    statement = "The nearest source is enough only in sparse catalogues"
    add("Section 4.4", statement, "not tested", ours, "stacking_depth", *parts)

widest = natural.set_index(["scatter_dex", "method"]).loc[max(scatters)]
if max(scatters) > 0 and widest["sigma_error"].notna().all():
    gains = [paper.gain(widest.loc["bayes"], widest.loc[rival]) for rival in ("sample", "source")]
    ours = f"lead by {quote(gains[0])} and {quote(gains[1])}"
    ours += f" if the truth scatters by {max(scatters):g} dex"
    parts = [gain["sigma"] > 0.3 for gain in gains]
    statement = "The odds beat both fits when fluxes are uncertain"
    add("Section 5", statement, "superior", ours, "stacking_natural", *parts)

ours = f"luminosity, scatter and evolution; ranks uniform at p ≥ {uniform.min():.2f}"
statement, evidence = "A population's properties can be inferred", "stacking_population_calibration"
add("Section 5", statement, "the luminosity alone", ours, evidence, *(uniform > 0.01))
out.claims(*claims)

# %% [markdown]
# ## Conclusion
#
# Letting sources share events removes the paper's limit on the catalogue's size: 10,000 sources at
# 1° are still analysed without loss, where the nearest-source odds have long failed. The odds'
# advantage over the source normalisation is real when the luminosities scatter as their prior says,
# and widely. And one likelihood gives a population's luminosity, scatter and evolution together.
#
# To run this search on real events, go on to [your own catalogue](your_catalogue.ipynb).

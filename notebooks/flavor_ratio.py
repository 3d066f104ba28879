# %% [markdown]
# # Beyond the paper: the flavour ratio
#
# The paper's Eq. 22 adds up each event's flavour probabilities, finds 1 : 0.54 : 0.63, and
# concludes that 1:1:1 is disfavoured. But flavours differ in how often they deposit 60 TeV, some
# events are background, and each event's probabilities already assume 1:1:1. What do the events say
# of the flux's own ratio?

# %% tags=["parameters"]
sample_size = 1000  # Events in each simulated sample.
samples = 16
threshold = 60.0  # TeV, the least deposit that is counted.
seed = 0

# %%
from typing import Annotated

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from pydantic import Field

from nubayes.checks import check
from nubayes.flavor import fit_population, get_model, infer, paper, paper_events, simulate, triangle
from nubayes.kit.figures import PAGE_WIDTH
from nubayes.kit.outputs import Outputs, show_table
from nubayes.kit.progress import show_progress, tracked
from nubayes.reports.flavor import SCENARIO_LAYOUT, scenario_table
from nubayes.reports.flavor_plots import draw_triangle, thin_lattice

check("sample_size", sample_size, Annotated[int, Field(ge=1)])
check("samples", samples, Annotated[int, Field(ge=1)])
out = Outputs("results/flavor_ratio")
events = paper_events()
FLUX = {
    "f_e": "Electron fraction",
    "f_mu": "Muon fraction",
    "f_tau": "Tau fraction",
    "index": "Spectral index",
}

# %% [markdown]
# ## A likelihood for the whole sample
#
# The parameters are the flux's flavour fractions $f_e$, $f_\mu$ and $f_\tau$, which add up to 1,
# and its spectral index $\gamma$. We count the events above the threshold in cells $i$ of topology,
# direction and deposit. Given their total, the counts $n_i$ are multinomial:
#
# $$ L \propto \prod_i p_i^{n_i}, \qquad p_i \propto
#    \frac{\sum_\ell f_\ell A_{\ell i}(\gamma)}{\sum_\ell f_\ell N_\ell(\gamma)}
#    + a B_i^\mathrm{atm} + m B_i^\mu. $$
#
# $A_{\ell i}$ is the rate in cell $i$ from a unit flux of flavour $\ell$, and $N_\ell$ its sum over
# the cells. So a flavour that seldom deposits enough counts for more. The two $B$ are the rates of
# atmospheric neutrinos and of penetrating muons, over the expected astrophysical total. Their
# scales $a$ and $m$ have log-normal priors of 40% and 50%. The other priors are uniform: on the
# triangle of fractions, and in $\gamma$ from 1.5 to 4.
#
# ## By hand, without backgrounds
#
# We take the paper's 50 events above 60 TeV. It lists no directions, so the cells cover the whole
# sky. For $A$ we count simulated events, weighted from the simulation's index $\gamma_0$ to each
# $\gamma$ by $E_\nu^{\gamma_0 - \gamma}$. The posterior is then a sum over a grid. Leaving out each
# twentieth of the simulation in turn gives its Monte Carlo error.

# %% tags=["by-hand"]
show_progress(0, 1, "Simulations")
signal = get_model(backgrounds=False, double_cascades=False, index_sd=0)
rms_error = np.sqrt(np.mean(events.relative_error**2))
pool = simulate(40_000, signal, threshold=60, error=rms_error, seed=seed)


def cell(table):  # The same 23 bins in deposit as the fast path's, for showers and for tracks.
    deposit_bin = np.geomspace(60, 2e4, 24).searchsorted(table["energy"]) - 1
    return deposit_bin + 23 * (table["topology"] == "track").to_numpy()


occupied, counts = np.unique(cell(events.to_frame()), return_counts=True)
gammas = np.linspace(1.5, 4, 51)
weights = (pool["true_energy"].to_numpy()[:, None] / 100) ** (signal.index - gammas)
rates = np.zeros((20, 3, 46, len(gammas)))  # (twentieth, flavour, cell, index)
np.add.at(rates, (pool.index % 20, pool["true_flavor"].cat.codes, cell(pool)), weights)

# %% tags=["by-hand"]
f_e, f_mu = (np.argwhere(np.tri(40)[::-1]).T + 1 / 3) / 40  # An even grid on the triangle.
fractions = np.c_[f_e, f_mu, 1 - f_e - f_mu]


def posterior_means(a):
    expected = np.tensordot(fractions, a, 1)  # (point of the triangle, cell, index)
    log_l = counts @ np.log(expected[:, occupied] / expected.sum(axis=1, keepdims=True))
    posterior = np.exp(log_l - log_l.max())
    posterior /= posterior.sum()
    return np.r_[posterior.sum(axis=1) @ fractions, posterior.sum(axis=0) @ gammas]


by_hand = posterior_means(rates.sum(axis=0))
error = np.sqrt(19) * np.std([posterior_means(rates.sum(axis=0) - part) for part in rates], axis=0)

fit = fit_population(events, signal, threshold=60, seed=seed)
fast, fast_error = fit.draws.mean(), fit.draws.std() / np.sqrt(fit.effective_draws)
np.testing.assert_allclose((fast - by_hand) / np.hypot(error, fast_error), 0, atol=5)
both = {"Parameter": FLUX.values(), "By hand": by_hand, "Its Monte Carlo error": error}
both |= {"Fast path": fast, "Its error": fast_error}
caption = "Posterior means of the 50 events, without backgrounds. By hand, the rates are simulated."
show_table(pd.DataFrame(both), caption, decimals=3)

# %% [markdown]
# The fast path, `fit_population`, reads $A$ from the response tables and draws the posterior by
# importance sampling.
#
# ## A simulated 1:1:1 flux
#
# We simulate samples about twenty times IceCube's, with backgrounds, and class their events into
# showers and tracks alone. First we fit all of them together. The *pull* is the median's distance
# from the truth, in standard deviations. Then we fit each sample, and count the 68% intervals that
# hold the truth.

# %%
show_progress(0, samples, "Samples")
model = get_model(index_sd=0, double_cascades=False)
simulated = simulate(samples * sample_size, model, threshold=threshold, seed=seed)
recovery = fit_population(simulated, model, threshold=threshold, seed=seed).summary().loc[[*FLUX]]
recovery["truth"] = [*model.flavor_fractions, model.index]
half_width = (recovery["high"] - recovery["low"]) / 2
recovery["pull"] = (recovery["median"] - recovery["truth"]) / half_width

groups = [sample for _, sample in simulated.groupby(simulated.index // sample_size)]
fits = [
    fit_population(sample, model, threshold=threshold, seed=seed)
    for sample in tracked(groups, "Samples")
]
each = (fit.summary().loc[[*FLUX]] for fit in fits)
recovery["covered"] = sum(recovery["truth"].between(fit["low"], fit["high"]) for fit in each)

# %%
INTERVAL = {"median": "Median", "low": "68% from", "high": "68% to", "error": "Monte Carlo error"}
headings = {"meaning": "Parameter", **INTERVAL, "truth": "Truth", "pull": "Pull"}
headings["covered"] = "Samples covered"
caption = (
    f"The fit of all {len(simulated):,} events. Of {samples} samples, {0.68 * samples:.1f} ± "
    f"{(0.68 * 0.32 * samples) ** 0.5:.1f} should be covered."
)
table = recovery.assign(meaning=FLUX).reset_index()
decimals = dict.fromkeys(recovery, 3) | {"error": 4, "pull": 1}
out.table("flavor_ratio_recovery", table, caption, headings, decimals=decimals, simulated=True)

# %% [markdown]
# Eq. 22, on the same events, is far from the 1:1:1 that went in. The triangles show the first
# sample, and one of the same size that was also searched for double cascades.
#
# The coloured marks are three kinds of source, named with the ratio that they emit. On the way,
# oscillations turn flavour $\alpha$ into $\beta$ with the probability
# $\sum_j |U_{\alpha j}|^2 |U_{\beta j}|^2$, where $U$ is the mixing matrix and $j$ counts the mass
# states.

# %%
show_progress(0, 2, "Triangles")
counted = paper.counted_flavor_ratio(infer(simulated, "as-published"))
searched = get_model(model, double_cascades=True)
sample = simulate(sample_size, searched, threshold=threshold, seed=seed)
shown = {
    "Showers and tracks": fits[0],
    "With double cascades": fit_population(sample, searched, threshold=threshold, seed=seed),
}
figure, lattices = plt.figure(figsize=(PAGE_WIDTH, 4.1)), []
for position, (name, fit) in enumerate(tracked(shown.items(), "Triangles"), 121):
    lattice = triangle.credibility_map(fit.draws)
    handles = draw_triangle(figure, lattice, position=position, marks={"Eq. 22": counted})
    figure.axes[-1].set_title(name, pad=22)
    lattices.append(thin_lattice(lattice).assign(sample=name))
figure.legend(handles=handles, loc="outside lower center", ncols=4)
caption = (
    f"The flavour fractions at Earth, from {sample_size:,} events of a 1:1:1 flux. On all "
    f"{len(simulated):,} events, Eq. 22 gives {' : '.join(f'{part:.2f}' for part in counted)}."
)
out.figure("flavor_triangle_simulated", figure, pd.concat(lattices), caption, simulated=True)

# %% [markdown]
# The pion-decay marker lies within 0.01 of 1:1:1. With two topologies the allowed region is a
# band: tracks count the muon neutrinos, but electron and tau neutrinos both make showers. Only the
# Glashow resonance, an electron antineutrino's, sets them a little apart, and that leans on an
# unbroken spectrum up to 6.3 PeV. Double cascades close the band.
#
# ## The paper's 50 events
#
# Now with the backgrounds.

# %%
fit = fit_population(events, threshold=threshold, seed=seed)
lattice = triangle.credibility_map(fit.draws)
counted = paper.counted_flavor_ratio(infer(events, "as-published"))
figure = plt.figure(figsize=(5.6, 3.3))
handles = draw_triangle(figure, lattice, marks={"Eq. 22": counted})
figure.legend(handles=handles, loc="outside right upper")
caption = f"The flavour fractions at Earth, from the paper's events above {threshold:g} TeV."
out.figure("flavor_triangle", figure, thin_lattice(lattice), caption)

scales = {"atmospheric_scale": "Atmospheric scale a", "muon_scale": "Muon scale m"}
table = fit.summary().assign(meaning=FLUX | scales).reset_index()
caption, headings = "The posterior of the same events.", {"meaning": "Parameter", **INTERVAL}
out.table("flavor_ratio_posterior", table, caption, headings, decimals=3)

# %% [markdown]
# The regions are those of highest density. Each kind of source lies on the edge of one such region,
# and the more probability that holds, the more the events disfavour the source. The CSV calls this
# probability `credibility`.

# %%
out.table("flavor_ratio_scenarios", scenario_table(lattice), **SCENARIO_LAYOUT)

# %% [markdown]
# The muon fraction rests on how many tracks are mistaken for showers, 30% by default, and on the
# backgrounds.

# %%
variations = {
    "default": {},
    "no tracks mistaken for showers": {"track_as_shower": 0.0},
    "5% of showers mistaken for tracks": {"shower_as_track": 0.05},
    "no backgrounds": {"backgrounds": False},
}
rows = {
    name: fit_population(events, get_model(**changes), threshold=threshold).summary().loc["f_mu"]
    for name, changes in tracked(variations.items(), "Variations")
}
table = pd.DataFrame(rows).T.rename_axis("muon fraction with").reset_index()
caption, headings = "The muon fraction under other assumptions.", {"muon fraction with": "Model"}
out.table("flavor_ratio_variations", table, caption, headings | INTERVAL, decimals=3)

# %% [markdown]
# ## Conclusion
#
# The population posterior recovers a 1:1:1 flux, and Eq. 22 does not. The paper's 50 events are
# consistent with 1:1:1, and say little about electron against tau neutrinos.
#
# Next: [the same inference for your own events](your_events.ipynb).

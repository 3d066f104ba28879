# %% [markdown]
# # Section VI: the inference
#
# The earlier sections lead from a neutrino to an event. Bayes's theorem leads back. Let $\theta$
# stand for all hidden variables, such as the energy and the flavour, and $f(\theta)$ for their
# prior. Given the observed deposit $E_\mathrm{obs}$, its error $\sigma$ and the topology $T$, the
# posterior is (Eqs. 18 and 19)
#
# $$ f(\theta \mid E_\mathrm{obs}, T) \propto f(\theta)\;
#    \mathcal{N}(E_\mathrm{obs} \mid E_\mathrm{dep}(\theta), \sigma)\; \delta_{T, T(\theta)}. $$
#
# Here $\mathcal{N}$ is the normal density, and $E_\mathrm{dep}(\theta)$ the true deposit of
# [section V](flavor_5_deposit.ipynb). The last factor is 1 if $\theta$ gives the observed topology,
# and 0 if not.
#
# We compute this by hand for one event. Then we compute it in two fast ways that share only the
# physics: a Gibbs sampler, as in the paper, and a tabulated response. Do they agree on all 50
# events?

# %% tags=["parameters"]
chains = 4  # For each event.
draws = 5000  # In each chain.
seed = 0

# %%
from typing import Annotated

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from pydantic import Field
from scipy.stats import norm

from nubayes import convergence
from nubayes.checks import check
from nubayes.flavor import infer, paper_events, sample
from nubayes.flavor.options import Seed
from nubayes.flavor.physics import scattering, tau
from nubayes.flavor.posterior.chains import diagnose
from nubayes.flavor.validation import calibration
from nubayes.kit.figures import PAGE_WIDTH
from nubayes.kit.outputs import Claim, Outputs, show_table
from nubayes.kit.progress import show_progress
from nubayes.reports.flavor_plots import ENERGY_LABEL

check("draws", draws, Annotated[int, Field(ge=10)])
rng = np.random.default_rng(check("seed", seed, Seed))
out = Outputs("results/flavor_6_analysis")
events = paper_events()

# %% [markdown]
# ## Table 3: the variables and their priors
#
# The paper's table calls $z'$ the charged lepton's share. Its formula, and Eq. 11, are for the
# second neutrino's.

# %%
branching = ", ".join(f"{name} {share}" for name, share in tau.BRANCHING.items())
nc_share = "{} + {} ln(log10(E / TeV) - {})".format(*scattering.NC_FIT)
rows = [
    ("r", "antineutrino", "neutrino or antineutrino, 1/2 each", "II", "Antineutrino or not, r"),
    ("l", "flavor", "e, mu or tau, 1/3 each", "II", "Flavour"),
    ("gamma", "index", "normal, 2.13 ± 0.13", "II", "Spectral index"),
    ("E", "energy", "power law from 60 TeV to 3 PeV (Eq. 4)", "II", "Neutrino's energy, E"),
    ("k", "neutral_current", f"P(NC) = {nc_share}", "III", "Current, k"),
    ("y", "y", "Connolly et al. 2011, given E, k and r", "III", "Inelasticity, y"),
    ("j", "decay", branching, "IV", "Tau's decay, j"),
    ("z", "z", "4/3 (1 - z³) if j is leptonic, else Eq. 12", "IV", "Tau neutrino's share, z"),
    ("z'", "z_prime", "4 (1 - z')³", "IV", "Second neutrino's share, z'"),
    ("E_obs", "deposit", "normal about the true deposit (Eqs. 16, 17)", "V", "Observed deposit"),
]
table = pd.DataFrame(rows, columns=["symbol", "variable", "prior", "section", "meaning"])
headings = {"meaning": "Variable", "prior": "Prior", "section": "Section"}
out.table("flavor_table3", table, "Table 3. The variables of one event.", headings)

# %% [markdown]
# ## One event by hand
#
# Event 10 is a shower of 97.2 ± 12.4 TeV. The plainest way to its posterior is to draw many
# neutrinos from the priors, and weight each by how well it explains the event. The posterior
# mean of any quantity $g$ is then a weighted average over the draws $i$:
#
# $$ \langle g \rangle = \frac{\sum_i w_i\, g(\theta_i)}{\sum_i w_i}, \qquad
#    w_i = \mathcal{N}(E_\mathrm{obs} \mid E_\mathrm{dep}(\theta_i), \sigma)\,
#    \delta_{T, T(\theta_i)}. $$
#
# First the draws. We take $z$ uniform, and put its density into the weight. We leave out the
# inelasticities below 0.001, which begin at 700 TeV.

# %% tags=["by-hand"]
n = 1_000_000
slope = rng.normal(2.13, 0.13, n) - 1
energy = 60 * (1 - rng.random(n) * (1 - (60 / 3000) ** slope)) ** (-1 / slope)
flavor, anti = rng.integers(3, size=n), rng.integers(2, size=n)  # Flavours: e, mu, tau.
neutral = rng.random(n) < 0.2595 + 0.0313 * np.log(np.log10(energy) - 0.2484)

y_constants = np.array([(0.008, 0.26, 3.0), (0.0026, 0.085, 4.1), (0.005, 0.23, 3.0)])
a0, a1, a2 = y_constants[np.where(neutral, 2, anti)].T
c = a0 + a1 * np.exp((a2 - 3 - np.log10(energy)) / 1.7)
y = (0.001 + c) * ((1 + c) / (0.001 + c)) ** rng.random(n) - c

decay = rng.choice(6, n, p=[0.18, 0.18, 0.12, 0.26, 0.13, 0.13])  # e, mu, pi, rho, a1, other.
z, z_prime = rng.random(n), rng.beta(1, 4, n)
r = (np.array([0, 0, 0.1396, 0.775, 1.23, 0])[decay] / 1.777) ** 2
alpha = np.where(decay == 2, 1, (1 - r) * (1 - 2 * r) / (1 + 2 * r))  # As printed.
one_meson = (z < 1 - r) * (1 + alpha * (2 * z / (1 - r) - 1)) / (1 - r)
z_density = np.select([decay < 2, decay == 5], [4 / 3 * (1 - z**3), (z < 0.3) / 0.3], one_meson)

# %% [markdown]
# Then the deposits and the weights. The fast path, `infer`, must agree within five Monte Carlo
# errors. Its model `as-printed` is the paper's equations as they stand.


# %% tags=["by-hand"]
def cascade(energy):
    return energy * (1 - 0.533 * (energy / 0.399e-3) ** -0.13)


lepton = (1 - y) * energy
from_tau = np.where(decay == 0, lepton * (1 - z - z_prime), cascade(lepton * (1 - z)))
true = cascade(y * energy) + np.select([neutral, flavor == 0], [0, lepton], from_tau)
is_shower = neutral | (flavor == 0) | ((flavor == 2) & (decay != 1))
w = is_shower * norm.pdf(97.2, true, 12.4) * np.where(~neutral & (flavor == 2), z_density, 1)
w /= w.sum()

g = np.array([energy, *(100 * (flavor == number) for number in range(3)), 100 * neutral])
by_hand = g @ w
error = np.sqrt((g - by_hand[:, None]) ** 2 @ w**2)

event = infer({"energy": [97.2], "sigma": [12.4], "topology": ["shower"]}, "as-printed").iloc[0]
fast = np.array([event["energy_mean"], *100 * event[["p_e", "p_mu", "p_tau", "p_nc"]]])
np.testing.assert_allclose((fast - by_hand) / error, 0, atol=5)
names = ["Mean energy [TeV]", "P(νe) [%]", "P(νμ) [%]", "P(ντ) [%]", "P(NC) [%]"]
both = {"Quantity": names, "By hand": by_hand, "Monte Carlo error": error, "Fast path": fast}
show_table(pd.DataFrame(both), "The posterior of event 10, under the printed priors.", decimals=2)

# %% [markdown]
# ## The chains
#
# Most of those draws miss the event. A Markov chain draws from the posterior itself. Each sweep of
# our Gibbs sampler updates two blocks: the spectral index, and everything else at once. From here
# on the model is `as-published`, which has two constants **fitted to the paper's Table 4**, as
# [section VII](flavor_7_results.ipynb) explains.
#
# `sample` returns an xarray dataset, which `arviz.summary` reads and
# `samples.to_netcdf("chains.nc")` saves. R-hat compares the chains, and is 1 if they agree. The
# effective size is the number of independent draws that they are worth.

# %%
show_progress(0, len(events), "Events sampled")
samples = sample(events, "as-published", chains=chains, draws=draws, seed=seed)
meanings = dict(zip(table["variable"], table["meaning"], strict=True)) | {
    "energy": "Neutrino's energy [TeV]",
    "flavor": "Flavour (0 to 2 for e, μ, τ)",
    "antineutrino": "Antineutrino (0 or 1)",
    "neutral_current": "Neutral current (0 or 1)",
    "decay": "Tau's decay (0 to 5)",
    "deposit": "True deposit [TeV]",
}
drawn = samples.sel(event="10")[list(meanings)].to_dataarray().to_numpy()  # (variable, chain, draw)
r_hat, effective_size = convergence.diagnose(drawn)
summary = {
    "Variable": meanings.values(),
    "Mean": drawn.mean(axis=(1, 2)),
    "Monte Carlo error": convergence.mean_error(drawn),
    "Standard deviation": drawn.std(axis=(1, 2), ddof=1),
    "R-hat": r_hat,
    "Effective size": effective_size.round(-2).astype(int),
}
show_table(pd.DataFrame(summary), "The chains of event 10.", decimals=3)

# %%
one = samples.sel(event="10").to_dataframe().reset_index()
shown = one[one["chain"] == 0][:1500][["draw", "energy", "y", "flavor", "neutral_current"]]
figure, (trace, joint) = plt.subplots(1, 2, figsize=(PAGE_WIDTH, 2.7), sharey=True)
trace.plot(shown["draw"][:300], shown["energy"][:300], color="0.2", lw=0.6)
trace.set(yscale="log", xlabel="Draw", ylabel=ENERGY_LABEL, title="Event 10: one chain")
channel = shown["flavor"].where(shown["neutral_current"] == 0, 1)
for number, label, marker in [(0, r"$\nu_e$ CC", "o"), (2, r"$\nu_\tau$ CC", "^"), (1, "NC", "s")]:
    joint.plot("y", "energy", marker, data=shown[channel == number], ms=1.5, label=label)
joint.set(xlabel="Inelasticity $y$", title="Its joint posterior")
joint.legend(markerscale=3)
caption = (
    "Draws for event 10. The deposit ties the energy to the inelasticity along a thin ridge, which "
    "is why a sampler that moves one variable at a time is slow."
)
out.figure("flavor_chain", figure, shown, caption)

# %% [markdown]
# ## The two fast paths side by side
#
# `infer` draws nothing. It sums over a table of the response $P(E_\mathrm{dep}, T \mid E_\nu, c)$,
# in which $y$, $z$ and $z'$ are already integrated out. For a channel $c$, which is a flavour and a
# current,
#
# $$ f(E_\nu, c \mid E_\mathrm{obs}, T) \propto f(E_\nu, c) \sum_{E_\mathrm{dep}}
#    P(E_\mathrm{dep}, T \mid E_\nu, c)\;
#    \mathcal{N}(E_\mathrm{obs} \mid E_\mathrm{dep}, \sigma). $$
#
# For each event we compare the mean energy, three quantiles and four probabilities. A *pull* is the
# sampled minus the tabulated value, over the chains' Monte Carlo error. If the paths agree, the
# pulls are standard normal.

# %%
tabulated = infer(events, "as-published")
checks = diagnose(samples)
pulls = calibration.sampler_pulls(samples, tabulated)
values = pulls.stack().dropna()
rms = np.sqrt((values**2).mean())

figure, axes = plt.subplots()
axes.hist(values, np.linspace(-4, 4, 21), density=True, color="0.75", label="50 events")
axes.plot(x := np.linspace(-4, 4, 200), norm.pdf(x), label="standard normal")
axes.set(xlabel="(Sampled − tabulated) / Monte Carlo error", ylabel="Probability density")
axes.legend(loc="upper left", handlelength=1)
axes.set_ylim(0, 0.55)
numbers = [tabulated[["id", "energy_mean"]], checks, pulls.round(2).add_prefix("pull_")]
caption = (
    f"The {len(values)} pulls have an rms of {rms:.2f}, and the largest is "
    f"{values.abs().max():.1f}. The largest R-hat is {checks['r_hat'].max():.3f}, and the least "
    f"effective size {checks['ess'].min():.0f}."
)
out.figure("flavor_two_paths", figure, pd.concat(numbers, axis=1), caption)

# %% [markdown]
# ## The paper's claims
#
# Table 3 holds in part if its priors, drawn by hand, give the library's result. It holds in full if
# the two neutrinos of a tau's decay also never take more than its whole energy. The sampler works
# if every R-hat is below 1.01 and the pulls' rms is below 1.25.

# %%
impossible = np.average(z + z_prime > 1, weights=1 - z**3)
impossible_error = np.std((1 - z**3) * ((z + z_prime > 1) - impossible)) / 0.75 / np.sqrt(n)
converged = int((checks["r_hat"] < 1.01).sum())
out.claims(
    Claim(
        "Table 3",
        "The variables and their priors",
        "Independent shares z and z′",
        f"Followed, but z + z′ > 1 in {impossible:.2%} ± {impossible_error:.2%} of draws",
        (abs(fast - by_hand) < 5 * error).all() and (impossible == 0 or "partly"),
        "flavor_table3",
    ),
    Claim(
        "Section VI, abstract",
        "Gibbs sampling gives each event's energy and flavour",
        "50 events",
        f"{converged} converge; pulls against quadrature have rms {rms:.2f}",
        converged == 50 and rms < 1.25,
        "flavor_two_paths",
    ),
)

# %% [markdown]
# ## Conclusion
#
# The two paths agree within the chains' errors. The table has no Monte Carlo noise, so the results
# come from it. The sampler serves anyone who wants the joint posterior of the hidden variables.
#
# Next: [the results for IceCube's 50 events](flavor_7_results.ipynb).

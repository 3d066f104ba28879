# %% [markdown]
# # Beyond the paper: the physical model
#
# `nubayes flavor` uses the `physical` model. It differs from the paper's in these ways.
#
# - The prior is flux × cross-section × transmission through the Earth, from 1 TeV to 10 EeV.
# - It has the Glashow resonance, correct tau decays, taus that escape, a spread in what a muon
#   deposits, tracks mistaken for showers, and double cascades.
# - It has atmospheric neutrinos, with their self-veto, and penetrating muons.
#
# What do these change, and are the resulting probabilities calibrated?

# %% tags=["parameters"]
simulated_events = 100000
threshold = 30.0  # TeV, the least deposit of a simulated event.
seed = 0

# %%
from typing import Annotated

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from pydantic import Field
from scipy.stats import norm

from nubayes.checks import check
from nubayes.flavor import energy_posteriors, get_model, infer, simulate
from nubayes.flavor.validation import calibration
from nubayes.kit.figures import PAGE_WIDTH
from nubayes.kit.outputs import Outputs, show_table
from nubayes.kit.progress import show_progress, tracked
from nubayes.reports.flavor_paper import DEPOSIT_LABEL

check("simulated_events", simulated_events, Annotated[int, Field(ge=100)])
out = Outputs("results/flavor_physical")
model, astrophysical = get_model("physical", double_cascades=True), get_model(backgrounds=False)

# %% [markdown]
# ## The posterior
#
# A channel $c$ is a kind of neutrino and its interaction. At the energy $E_\nu$ and the zenith
# angle $\theta$, such interactions happen at the rate
#
# $$ R(E_\nu, c, \theta) \propto (\Phi_\mathrm{astro} + \Phi_\mathrm{atm})\;
#    e^{-\sigma_\mathrm{tot} X(\theta)}\; \sigma_c. $$
#
# The two $\Phi$ are the astrophysical flux and the atmospheric one that passes the veto. The
# cross-sections per nucleon are $\sigma_c$ in that channel and $\sigma_\mathrm{tot}$ in all, and
# $X$ counts the nucleons per unit area along the path. This rate, blurred by the direction's error,
# takes the place of the paper's prior:
#
# $$ f(E_\nu, c \mid E_\mathrm{obs}, T, \theta) \propto R(E_\nu, c, \theta) \sum_{E_\mathrm{dep}}
#    P(E_\mathrm{dep}, T \mid E_\nu, c)\;
#    \mathcal{N}(\ln E_\mathrm{obs} \mid \ln E_\mathrm{dep}, s). $$
#
# Here $T$ is the topology, $E_\mathrm{obs}$ and $E_\mathrm{dep}$ are the observed and the true
# deposit, and $P$ is the [response](flavor_5_deposit.ipynb). The normal density $\mathcal{N}$ is
# now in the logarithm, with the deposit's relative error $s$.
#
# By hand, take a 100 TeV shower from straight above, where the Earth absorbs nothing, and no
# backgrounds. We compare the neutral current (NC) with the electron neutrino's charged one (CC).
# Cross-sections and inelasticities are the fits of Connolly, Thorne and Waters (2011).

# %% tags=["by-hand"]
energy, y = np.geomspace(30, 1e5, 400)[:, None], 0.001 + 0.999 * (np.arange(4000) + 0.5) / 4000
log = np.log(energy / 100)
flux = energy * np.exp(-2.58 * log + (0.1 * log) ** 2 / 2)  # Per ln E, at index 2.58 ± 0.1.
hadrons = y * energy * (1 - 0.533 * (y * energy / 0.399e-3) ** -0.13)


def posterior(true_deposit, sigma_fit, y_fit):
    (c0, c1, c2, c3, c4), (a0, a1, a2) = sigma_fit, y_fit
    x = np.log(np.log10(energy) + 3 - c0)
    sigma = 10 ** (c1 + c2 * x + c3 * x**2 + c4 / x)
    c = a0 + a1 * np.exp((a2 - 3 - np.log10(energy)) / 1.7)
    y_density = 1 / ((y + c) * np.log((1 + c) / (0.001 + c)))
    return (flux * sigma * y_density * norm.pdf(np.log(100 / true_deposit), 0, 0.15)).sum(axis=1)


everything = hadrons + (1 - y) * energy  # Each channel has a neutrino and an antineutrino.
e_cc = posterior(everything, (-1.826, -17.31, -6.406, 1.431, -17.91), (0.008, 0.26, 3.0))
e_cc += posterior(everything, (-1.033, -15.95, -7.247, 1.569, -17.72), (0.0026, 0.085, 4.1))
nc = 3 * posterior(hadrons, (-1.826, -17.31, -6.448, 1.431, -18.61), (0.005, 0.23, 3.0))
nc += 3 * posterior(hadrons, (-1.033, -15.95, -7.296, 1.569, -18.30), (0.005, 0.23, 3.0))


# %% tags=["by-hand"]
def summarise(energy, e_cc, nc):
    typical = [np.exp(np.average(np.log(energy), weights=channel)) for channel in (e_cc, nc)]
    return *typical, nc.sum() / e_cc.sum()


event = {"energy": [100], "sigma": [15], "topology": ["shower"], "dec": [-90]}
(joint,) = energy_posteriors(event, astrophysical)
by_hand = summarise(energy[:, 0], e_cc, nc)
fast = summarise(joint.index, joint["e_cc"], joint["nc"])
np.testing.assert_allclose(fast, by_hand, rtol=5e-3)  # By hand, we left out y < 0.001.
quantities = [f"Geometric mean energy if {channel} [TeV]" for channel in ("νe CC", "NC")]
quantities.append("Odds of NC against νe CC")
both = {"Quantity": quantities, "By hand": by_hand, "Fast path": fast}
show_table(pd.DataFrame(both), "A 100 TeV shower from above, under the physical model.")

# %% [markdown]
# ## Three events under four models
#
# Each has a 15% error and no direction. The physical model's own spectral index is 2.58.

# %%
examples = {"energy": [100, 2000, 100], "topology": ["shower", "shower", "track"]}
models = {
    "as-printed": "as-printed",
    "physical, index 2.13, no backgrounds": get_model(astrophysical, index=2.13, index_sd=0.13),
    "physical, no backgrounds": astrophysical,
    "physical": "physical",
}
headings = {"topology": "Topology", "energy": "Deposit [TeV]", "model": "Model"}
headings |= {"energy_q50": "Median energy [TeV]", "energy_q95": "95th percentile [TeV]"}
headings |= {"p_e": "P(νe)", "p_mu": "P(νμ)", "p_tau": "P(ντ)"}
headings |= {"p_glashow": "P(Glashow)", "p_astro": "P(astro.)"}
parts = [infer(examples, models[name]).assign(model=name) for name in tracked(models, "Models")]
table = pd.concat(parts).sort_index(kind="stable")[list(headings)]
decimals = {column: 2 if column.startswith("p_") else 0 for column in table}
caption = "Three events' posteriors. Only a model with backgrounds gives an origin's probability."
out.table("flavor_models", table, caption, headings, decimals=decimals)

# %% [markdown]
# ## Origin, and the purity of double cascades
#
# From above (negative declination), an atmospheric neutrino is vetoed by the muons of its own air
# shower, but a lone muon can slip in and pass for a track. From below there is neither effect. A
# double cascade is a candidate for a tau's birth and its decay, seen apart.

# %%
grid = pd.MultiIndex.from_product(
    [["shower", "track", "double cascade"], [-50, 0, 50], np.geomspace(20, 5000, 40)],
    names=["topology", "dec", "energy"],
)
origins = infer(grid.to_frame(index=False), model)[[*grid.names, "p_astro", "p_tau"]]
figure, panels = plt.subplots(1, 3, figsize=(PAGE_WIDTH, 2.6), sharey=True)
for axes, (topology, rows) in zip(panels, origins.groupby("topology"), strict=True):
    column, label = (
        ("p_astro", "astrophysical") if topology in ("shower", "track") else ("p_tau", "tau")
    )
    for (dec, line), style in zip(rows.groupby("dec"), ["-", "--", ":"], strict=True):
        axes.plot(line["energy"], line[column], style, label=f"declination {dec:g}°")
    axes.set(xscale="log", xlabel=DEPOSIT_LABEL, title=f"P({label} | {topology})", ylim=(0, 1.02))
panels[0].set_ylabel("Probability")
panels[0].legend(loc="lower right")
caption = (
    "The probability that a shower or a track is astrophysical, and that a double cascade is a tau "
    "neutrino's."
)
out.figure("flavor_origin", figure, origins, caption)

# %% [markdown]
# ## Calibration
#
# A forward simulation draws neutrinos from the flux, lets them interact and decay one by one, and
# blurs what they leave. It shares the fluxes, cross-sections and Eq. 16 with the inference, but
# none of its tables. So this tests the computation; it cannot test the model against the real
# detector.
#
# First, the central 68% and 90% intervals should hold the true energy that often.

# %%
show_progress(0, simulated_events, "Events")
truth = simulate(simulated_events, model, threshold=threshold, seed=seed)
inferred = infer(truth, model, progress=lambda done, total: show_progress(done, total, "Events"))
headings = {"topology": "Topology", "level": "Interval's probability", "events": "Neutrinos"}
headings |= {"covered": "Share inside it", "error": "Monte Carlo error"}
covered = calibration.coverage(truth, inferred)
caption = "How often an interval holds the neutrino's true energy."
decimals = {"level": 2, "covered": 3, "error": 3}
out.table("flavor_coverage", covered, caption, headings, decimals=decimals, simulated=True)

# %% [markdown]
# Second, of the events given probability $p$ of a flavour, a channel or an origin, a share $p$
# should have it. A bin's *pull* is the difference over its binomial error.

# %%
bins = calibration.reliability(truth, inferred)
pulls = (bins["observed"] - bins["predicted"]) / bins["error"]
groups = {
    "Flavour": {"p_e": r"$\nu_e$", "p_mu": r"$\nu_\mu$", "p_tau": r"$\nu_\tau$"},
    "Channel": {"p_nc": "NC", "p_glashow": "Glashow"},
    "Origin": {"p_astro": "astrophysical", "p_penetrating_muon": "muon"},
}
figure, panels = plt.subplots(1, 3, figsize=(PAGE_WIDTH, 2.6), sharey=True)
for axes, (title, claims) in zip(panels, groups.items(), strict=True):
    axes.plot([0, 1], [0, 1], color="0.6", lw=0.7)
    for (claim, label), marker in zip(claims.items(), "os^", strict=False):
        rows = bins[bins["claim"] == claim]
        axes.errorbar("predicted", "observed", "error", data=rows, fmt=marker, label=label)
    axes.set(title=title, xlabel="Probability given")
    axes.legend(loc="upper left")
panels[0].set_ylabel("Share that is true")
caption = (
    f"Probabilities against the truth. The {len(bins)} bins have pulls of rms "
    f"{np.sqrt((pulls**2).mean()):.2f}, and the largest is {pulls.abs().max():.1f}. Most error "
    "bars are smaller than their markers."
)
out.figure("flavor_reliability", figure, bins, caption, simulated=True)

# %% [markdown]
# ## Conclusion
#
# Within the model, the intervals cover and the probabilities hold. The model takes every event to
# start in the detector, and does not know the selection's efficiency. It drops neutrinos that
# scatter in the Earth. The energy's upper tail is long and depends on the spectral index, so quote
# quantiles, and say which index you assumed.
#
# Next: [the flavour ratio of the flux](flavor_ratio.ipynb).

# %% [markdown]
# # Section V: the deposited energy
#
# The detector sees only part of a neutrino's energy. How large a part, in each channel?

# %% tags=["parameters"]
energy = 300.0  # TeV, of the neutrino in the last figure.
error = 0.15  # Relative to the deposit.

# %%
from typing import Annotated

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from pydantic import Field
from scipy.stats import norm

from nubayes.checks import Positive, check
from nubayes.flavor import get_model, paper_events
from nubayes.flavor.physics import deposit
from nubayes.flavor.physics.channels import CHANNELS, NC_CHANNEL, SHOWER, TRACK
from nubayes.kit.figures import PAGE_WIDTH
from nubayes.kit.outputs import Claim, Outputs, show_table
from nubayes.reports.flavor_plots import CHANNEL_STYLES

check("energy", energy, Annotated[float, Field(ge=1, le=1e7)])
check("error", error, Positive)
out = Outputs("results/flavor_5_deposit")

# %% [markdown]
# ## One particle
#
# An electron deposits all its energy $E$. Hadrons deposit most of theirs, $E_h$ (Eq. 13). A muon
# leaves the detector with most of its energy, and deposits $E_t$ along its track (Eq. 14):
#
# $$ E_h(E) = E\, [1 - 0.533\, (E / 0.399\ \mathrm{GeV})^{-0.13}],
#    \qquad E_t(E) = 0.119\, (E + 642\ \mathrm{GeV}). $$
#
# The 642 GeV is the energy at which a muon's losses to ionisation and to radiation are equal. A
# muon from a tau of energy $E_\tau$ starts further along, so its deposit is multiplied by (Eq. 15)
#
# $$ C(E_\tau) = \frac{1 + 0.984\, t}{1 + 1.01\, t + 1.03\, t^2}, \qquad
#    t = \frac{E_\tau}{10\ \mathrm{PeV}}. $$

# %%
particle = np.geomspace(1, 1e5, 80)
shares = pd.DataFrame({"energy": particle})
shares["hadrons"] = deposit.hadronic_deposit(particle) / particle
shares["muon"] = deposit.muon_deposit(particle, deposit.MUON_SHARE) / particle
shares["tau_factor"] = deposit.tau_containment(particle)

figure, axes = plt.subplots()
axes.plot(particle, shares["hadrons"], label="hadrons (Eq. 13)")
axes.plot(particle, shares["muon"], "--", label="muon (Eq. 14)")
axes.plot(particle, shares["tau_factor"], ":", label="factor for a tau's muon (Eq. 15)")
axes.set(xscale="log", xlabel="Particle's energy [TeV]", ylabel="Deposited share", ylim=(0, 1.05))
axes.legend(loc="center left")
caption = "The share of its energy that one particle deposits."
out.figure("flavor_deposit_shares", figure, shares, caption)

# %% [markdown]
# ## A whole event
#
# A neutrino of energy $E_\nu$ gives $y E_\nu$ to hadrons and $E_\ell = (1 - y) E_\nu$ to a lepton.
# If that is a tau, its decay's neutrinos take the shares $z$ and $z'$. The true deposit is (Eq. 16)
#
# $$ E_\mathrm{dep} = E_h(y E_\nu) + E_\mathrm{lepton}. $$
#
# | Channel | $E_\mathrm{lepton}$ | Topology |
# |---|---|---|
# | Neutral current (NC), any flavour | $0$ | Shower |
# | Charged current (CC) of $\nu_e$ | $E_\ell$ | Shower |
# | CC of $\nu_\mu$ | $E_t(E_\ell)$ | Track |
# | CC of $\nu_\tau$, decay to an electron | $(1 - z - z') E_\ell$ | Shower |
# | CC of $\nu_\tau$, decay to a muon | $C(E_\ell)\, E_t((1 - z - z') E_\ell)$ | Track |
# | CC of $\nu_\tau$, decay to hadrons | $E_h((1 - z) E_\ell)$ | Shower |
#
# Integrating over $y$, $z$ and $z'$ gives the *response*: the distribution of the deposit at each
# energy, in each channel. The library tabulates it once. We work its mean by hand for a neutrino of
# about 100 TeV, with the density $f(y) \propto 1 / (y + c)$ of
# [section III](flavor_3_scattering.ipynb).

# %% tags=["by-hand"]
printed = get_model("as-printed")
row = printed.grid.energy.searchsorted(100)
e_nu, y = printed.grid.energy[row], np.linspace(0.001, 1, 100_000)
hadrons = y * e_nu * (1 - 0.533 * (y * e_nu / 0.399e-3) ** -0.13)
c_cc, c_nc = [0.008, 0.005] + np.array([0.26, 0.23]) * np.exp(-np.log10(e_nu) / 1.7)
channels = {
    "νe CC": (hadrons + (1 - y) * e_nu, c_cc),
    "νμ CC": (hadrons + 0.119 * ((1 - y) * e_nu + 0.642), c_cc),
    "NC": (np.where(hadrons > 1, hadrons, 0), c_nc),  # The table starts at 1 TeV.
}
by_hand = [np.average(e_dep, weights=1 / (y + c)) for e_dep, c in channels.values()]

table = sum(printed.response(topology).deposits[row] for topology in (SHOWER, TRACK))
fast = table[[CHANNELS.index("e_cc"), CHANNELS.index("mu_cc"), NC_CHANNEL]] @ printed.grid.deposit
np.testing.assert_allclose(fast, by_hand, rtol=1e-3)  # A tenth of a cell's width.
both = pd.DataFrame({"Channel": list(channels), "By hand [TeV]": by_hand, "Table [TeV]": fast})
show_table(both, f"The mean deposit of a neutrino of {e_nu:.1f} TeV.", decimals=1)

# %% [markdown]
# ## What is observed
#
# The observed deposit $E_\mathrm{obs}$ scatters normally about the true one, with the error
# $\sigma$ that IceCube gives for the event (Eq. 17):
#
# $$ f(E_\mathrm{obs} \mid E_\mathrm{dep}) = \frac{1}{\sigma \sqrt{2\pi}}
#    \exp[-(E_\mathrm{obs} - E_\mathrm{dep})^2 / 2 \sigma^2]. $$
#
# Below, that error blurs the response of the paper's model and of the `physical` one, which also
# lets a muon's share vary. The paper's model covers only 60 TeV to 3 PeV.

# %%
figure, panels = plt.subplots(1, 2, figsize=(PAGE_WIDTH, 2.8), sharey=True)
observed, curves = np.linspace(0.01, 1.5, 150), []
for axes, name in zip(panels, ["as-printed", "physical"], strict=True):
    model = get_model(name)
    grid, covered = model.grid, np.clip(energy, *model.energy_range)
    row = np.abs(grid.energy - covered).argmin()
    table = sum(model.response(topology).deposits[row] for topology in (SHOWER, TRACK))
    true = grid.deposit[:, None] / grid.energy[row]
    density = pd.DataFrame(table @ norm.pdf(observed, true, error * true), CHANNELS)
    density = density.groupby(level=0, sort=False).mean().drop("glashow").T
    for channel in density:
        axes.plot(observed, density[channel], **CHANNEL_STYLES[channel])
    axes.set(title=f"{name}, {covered:g} TeV", xlabel=r"Observed deposit / $E_\nu$", ylim=(0, 3.5))
    curves.append(density.where(density > 1e-4, 0).assign(observed=observed, model=name))
panels[0].set_ylabel("Probability density")
panels[0].legend(ncols=2)
caption = f"The observed share of a neutrino's energy in each channel, with a {error:.0%} error."
out.figure("flavor_response", figure, pd.concat(curves), caption)

# %% [markdown]
# ## The paper's claims
#
# Eqs. 13 to 17 are assumptions. The one number that the paper's events can test is their error.

# %%
errors = paper_events().relative_error
out.claims(
    Claim(
        "Section V",
        "The error on a deposit",
        "Within about 15%",
        f"{errors.min():.0%} to {errors.max():.0%} in Tables 4 and 5",
        errors.max().round(2) <= 0.15,
    )
)

# %% [markdown]
# ## Conclusion
#
# Only an electron neutrino's charged current measures its energy. In every other channel the
# deposit is little more than a lower bound, and the falling spectrum decides how far above it the
# energy lies.
#
# Next: [from the deposit back to the neutrino](flavor_6_analysis.ipynb).

# %% [markdown]
# # Section II: the flux priors
#
# D'Amico ([arXiv:1712.04979](https://arxiv.org/abs/1712.04979)) infers the energy and flavour of
# each IceCube event from two facts: the energy that it deposited, and its topology, a shower or a
# track. One event says little, so the answer leans on what is assumed of the flux. What does the
# paper assume, and how does that differ from the spectrum of the neutrinos that interact?

# %% tags=["parameters"]
index = 2.13  # The mean of the prior on the spectral index.
index_sd = 0.13  # Its standard deviation.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

from nubayes.flavor import get_model, infer, paper_events
from nubayes.flavor.physics import scattering, spectrum
from nubayes.flavor.physics.channels import ASTROPHYSICAL
from nubayes.flavor.response.grid import COS_WIDTH, Grid
from nubayes.kit.figures import PAGE_WIDTH
from nubayes.kit.outputs import Claim, Outputs, show_table
from nubayes.reports.flavor_plots import ENERGY_LABEL

out = Outputs("results/flavor_2_fluxes")
model = get_model("as-printed", index=index, index_sd=index_sd)  # The paper's equations.
index, index_sd = model.index, model.index_sd

# %% [markdown]
# ## The paper's priors
#
# The flavours $e$, $\mu$ and $\tau$ each have probability 1/3 (Eq. 1), and half of each is
# antineutrinos. The flux is a power law in the neutrino's energy $E_\nu$ (Eq. 2), whose spectral
# index $\gamma$ has a normal prior (Eq. 3):
#
# $$ \Phi(E_\nu) \propto E_\nu^{-\gamma}, \qquad f(\gamma) = \mathcal{N}(\gamma \mid 2.13, 0.13). $$
#
# Here and below, $f$ is a probability density and $\mathcal{N}(x \mid m, s)$ the normal one of mean
# $m$ and standard deviation $s$. Normalised from $E_1 = 60$ TeV to $E_2 = 3$ PeV, the flux is the
# prior on the energy (Eq. 4). The index is unknown, so we average over it:
#
# $$ f(E_\nu \mid \gamma) = \frac{(\gamma - 1) E_\nu^{-\gamma}}{E_1^{1-\gamma} - E_2^{1-\gamma}},
#    \qquad f(E_\nu) = \int f(E_\nu \mid \gamma)\, f(\gamma)\, d\gamma. $$
#
# By hand, that is one adaptive integral for each energy. The library takes all energies at once,
# by Gauss-Hermite quadrature.


# %% tags=["by-hand"]
def prior(energy, gamma):
    return (gamma - 1) * energy**-gamma / (60 ** (1 - gamma) - 3000 ** (1 - gamma))


def averaged_prior(energy):
    return stats.norm.expect(lambda x: prior(energy, index + index_sd * x), lb=-8, ub=8)


energies = np.array([100.0, 300.0, 1000.0])
by_hand = [averaged_prior(energy) for energy in energies]
fast = spectrum.marginal_energy_prior(energies, index, index_sd, *model.energy_range)
np.testing.assert_allclose(fast, by_hand, rtol=1e-6)
show_table(
    pd.DataFrame({"Energy [TeV]": energies, "By hand [1/TeV]": by_hand, "Library [1/TeV]": fast}),
    "The prior density of the neutrino's energy, averaged over the spectral index.",
)

# %% [markdown]
# ## The neutrinos that interact
#
# An event is a neutrino that crossed the Earth and interacted. Its prior is therefore
#
# $$ f(E_\nu) \propto \Phi(E_\nu)\, \sigma(E_\nu) \int e^{-\sigma(E_\nu) X(\theta)}\,
#    d\cos\theta, $$
#
# summed over the kinds of neutrino. Here $\sigma$ is the cross-section per nucleon, and $X$ counts
# the nucleons per unit area along the path from the zenith angle $\theta$. There is no reason to
# stop at 3 PeV. This is what our `physical` model uses. We draw it at the same index, with the same
# probability in the paper's range.

# %%
grid = Grid(*model.energy_range, spacing=0.02)
energy = grid.energy
marginal = spectrum.marginal_energy_prior(energy, index, index_sd, *model.energy_range)
priors = pd.DataFrame({"energy": energy, "marginal": marginal})
for name, shift in [("hard", -2), ("soft", 2)]:
    priors[name] = spectrum.energy_prior(energy, index + shift * index_sd, *model.energy_range)

physical = get_model("physical", index=index, index_sd=index_sd, backgrounds=False)
wide = Grid(20, 3e4, spacing=0.02)
arriving = physical.arriving_flux(wide.energy)[ASTROPHYSICAL]
# Sum over flavour (f), neutrino or antineutrino (a), zenith angle (z) and interaction (i).
rate = np.einsum("faze,z,faie->e", arriving, COS_WIDTH, physical.target_area(wide.energy))
rate /= rate[(wide.energy > 60) & (wide.energy < 3e3)].sum() * wide.step
interacting = pd.DataFrame({"energy": wide.energy, "interacting": rate / wide.energy})

# %%
figure, axes = plt.subplots(figsize=(0.7 * PAGE_WIDTH, 3))
band = [energy * priors[name] for name in ("hard", "soft")]
axes.fill_between(energy, *band, alpha=0.25, lw=0, label=r"Eq. 4, index $\pm 2\sigma$")
axes.plot(energy, energy * priors["marginal"], label="Eq. 4, averaged over the index")
axes.plot(wide.energy, rate, "--", label="interacting neutrinos, whole sky")
axes.set(xscale="log", yscale="log", xlabel=ENERGY_LABEL, ylabel=r"Probability per $\ln E_\nu$")
axes.legend(loc="lower left")
caption = (
    "The paper's prior on the energy, and the spectrum of the neutrinos that interact. The peak is "
    "the Glashow resonance, where an electron antineutrino and an electron make a W boson."
)
out.figure("flavor_priors", figure, pd.concat([priors, interacting]), caption)

# %% [markdown]
# ## The paper's claims
#
# The paper holds that a cut at 3 PeV of deposit keeps the resonance out. But a W boson that decays
# to leptons deposits only a part of its energy. We count the cut as working if no event is a
# resonance with over 1% probability.

# %%
events = paper_events()
counts = int((events.energy > 60).sum()), int((events.energy > 1e3).sum())
area = (marginal * energy).sum() * grid.step
near = np.linspace(5e3, 8e3, 301)
peak = near[scattering.glashow_cross_section(near).argmax()] / 1e3
resonant = infer(events, physical)["p_glashow"].max()

# %%
out.claims(
    Claim(
        "Section I",
        "Events above 60 TeV, and above 1 PeV",
        "50 and 3",
        "{} and {} in Tables 4 and 5".format(*counts),
        counts == (50, 3),
    ),
    Claim(
        "Eq. 4",
        "The prior on the energy is normalised",
        "1",
        f"{area:.3f}",
        abs(area - 1) < 1e-3,
        "flavor_priors",
    ),
    Claim(
        "Section II",
        "A cut at 3 PeV discards the Glashow resonance",
        "It lies at 6.3 PeV",
        f"At {peak:.1f} PeV, yet one event is a resonance with {resonant:.0%} probability",
        round(peak, 1) == 6.3 and (resonant < 0.01 or "partly"),
        "flavor_priors",
    ),
)

# %% [markdown]
# ## Conclusion
#
# The interacting spectrum is harder than Eq. 4, since the cross-section grows faster than the Earth
# absorbs, and it has the Glashow resonance at 6.3 PeV. The paper's cap on the *neutrino* energy is
# borrowed from a cut on the *deposit*. [Section VII](flavor_7_results.ipynb) shows what that cap
# does.
#
# Next: [how a neutrino scatters](flavor_3_scattering.ipynb).

# %% [markdown]
# # Section IV: tau decay
#
# A tau neutrino's charged current makes a tau. That decays within about 50 m per PeV, and its
# neutrinos take energy away. How much stays visible? We derive the paper's energy shares from the
# decay in the tau's rest frame, and find two errors.

# %% tags=["parameters"]
taus = 1000000  # Simulated decays.
seed = 0

# %%
from typing import Annotated

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from pydantic import Field
from scipy import constants, integrate

from nubayes.checks import check
from nubayes.flavor.options import Seed
from nubayes.flavor.physics import tau
from nubayes.flavor.validation import simulation
from nubayes.kit.figures import COLORS, PAGE_WIDTH
from nubayes.kit.outputs import Claim, Outputs, show_table
from nubayes.reports.flavor_paper import draw_diagrams

check("taus", taus, Annotated[int, Field(ge=100)])
rng = np.random.default_rng(check("seed", seed, Seed))
out = Outputs("results/flavor_4_tau_decay")

# %% [markdown]
# ## Figure 4: the decays
#
# Every decay gives a tau neutrino. With it come a charged lepton $\ell$ and a second neutrino, or
# hadrons. A muon leaves a track, and all the other decays a shower.

# %%
first, second = (0.35, 0.62), (0.62, 0.35)
diagrams = {
    title: [
        (r"\tau^-", (0.02, 0.62), first),
        (r"\nu_\tau", first, (0.95, 0.9)),
        ("W^-", first, second),
        (fermion, second, (0.95, 0.52)),
        (antifermion, (0.95, 0.1), second),
    ]
    for title, fermion, antifermion in [
        ("Leptonic decay", r"\ell^-", r"\bar\nu_\ell"),
        ("Hadronic decay", "d", r"\bar u"),
    ]
}
figure = plt.figure(figsize=(0.8 * PAGE_WIDTH, 2.5))
caption = "Figure 4. The tau's two kinds of decay. Time runs from left to right."
out.figure("flavor_fig4", figure, draw_diagrams(figure, diagrams), caption)

# %%
products = ["e and a neutrino", "μ and a neutrino", "π", "ρ", "a₁", "Other hadrons"]
branching = {"Beside the tau neutrino": products, "Share of decays": list(tau.BRANCHING.values())}
show_table(pd.DataFrame(branching), "The branching fractions of Eq. 9.", decimals=2)

# %% [markdown]
# ## The energy shares
#
# The tau neutrino takes the share $z$ of the tau's energy and, in a leptonic decay, the second
# neutrino takes $z'$. At these energies the tau is fully polarised, and Eqs. 10 and 11 become
#
# $$ f(z) = \frac{4}{3} (1 - z^3), \qquad f(z') = 4 (1 - z')^3. $$
#
# For a decay to one meson of mass $m$, write $r = m^2 / m_\tau^2$. Then (Eq. 12)
#
# $$ f(z) = \frac{1}{1 - r} + \alpha\, \frac{2z - (1 - r)}{(1 - r)^2},
#    \qquad 0 < z < 1 - r. $$
#
# The slope $\alpha$ is 1 for the pion. For the $\rho$ and $a_1$, which have spin 1, it is
# $(1 - 2r) / (1 + 2r)$; the paper prints $1 - r$ times that. With other hadrons, $z$ is taken to be
# uniform below 0.3.
#
# These shapes come from a boost. In the rest frame, let a neutrino have the energy $x\, m_\tau / 2$
# and the cosine $c$ to the tau's direction of flight, with the density $g(x, c)$. Its share in the
# detector is $z = x (1 + c) / 2$, so
#
# $$ f(z) = \int_z^1 g(x, 2z/x - 1)\, \frac{2}{x}\, dx. $$
#
# A leptonic decay has Michel's spectra: $g = x^2 [3 - 2x + (2x - 1) c]$ for the tau neutrino, and
# $g = 6 x^2 (1 - x)(1 - c)$ for the second one. A decay to one meson has $x = 1 - r$, and the
# density $(1 + \alpha c) / 2$ in $c$.


# %% tags=["by-hand"]
def leptonic(z, g):
    return integrate.quad(lambda x: g(x, 2 * z / x - 1) * 2 / x, z, 1)[0]


def one_meson(z, mass, spin):
    r = (mass / 1.777) ** 2  # Masses are in GeV.
    alpha = (1 - 2 * r) / (1 + 2 * r) if spin else 1
    return (1 + alpha * (2 * z / (1 - r) - 1)) / (1 - r)


z = 0.1
by_hand = {
    "Leptonic, z": leptonic(z, lambda x, c: x**2 * (3 - 2 * x + (2 * x - 1) * c)),
    "Leptonic, z′": leptonic(z, lambda x, c: 6 * x**2 * (1 - x) * (1 - c)),
    "π": one_meson(z, 0.1396, spin=0),
    "ρ": one_meson(z, 0.775, spin=1),
    "a₁": one_meson(z, 1.23, spin=1),
}
densities = pd.DataFrame({"Decay": list(by_hand), "By hand": by_hand}, list(by_hand))
for column, corrected in [("Library", True), ("As printed", False)]:
    fast = [tau.neutrino_share_density(z, d, corrected=corrected) for d in ("e", "pi", "rho", "a1")]
    densities[column] = np.insert(fast, 1, tau.second_neutrino_density(z))
np.testing.assert_allclose(densities["Library"], densities["By hand"], rtol=1e-8)
show_table(densities, f"The density of a neutrino's share, at a share of {z}.", decimals=4)

# %% [markdown]
# ## What stays visible
#
# Hadrons keep $1 - z$. The paper has two errors here, which our two readings of it keep and the
# `physical` model corrects.
#
# - It draws $z$ and $z'$ independently, and gives the charged lepton $1 - z - z'$. That can be
#   negative. The lepton's share in fact has the same density as $z$.
# - Its slopes for the $\rho$ and $a_1$ lack a factor $1 / (1 - r)$, as the table shows.
#
# The points below are simulated decays in the rest frame, boosted. They use none of Eqs. 10 and 11,
# and of Eq. 12 only the uniform share beside other hadrons.

# %%
edges = np.linspace(-0.6, 1, 41)
decay, visible = simulation.decay_taus(rng, taus)
first_share = np.interp(rng.random(taus), tau.LEVELS, tau.neutrino_share_quantiles(["e"]))
printed_lepton = 1 - first_share - tau.second_neutrino_quantile(rng.random(taus))
negative = (printed_lepton < 0).mean()
negative_error = np.sqrt(negative * (1 - negative) / taus)

shares = pd.DataFrame({"share": (edges[1:] + edges[:-1]) / 2})
shares["lepton_printed"] = np.histogram(printed_lepton, edges, density=True)[0]
for mode in ("e", *tau.HADRONIC):
    name = "lepton" if mode == "e" else mode
    counts = np.histogram(visible[decay == mode], edges)[0]
    scale = counts.sum() * np.diff(edges)
    shares[f"{name}_simulated"], shares[f"{name}_error"] = counts / scale, np.sqrt(counts) / scale

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(PAGE_WIDTH, 2.9))
x = np.linspace(0, 1, 501)
left.plot(x, tau.neutrino_share_density(x, "e"), label="corrected")
left.plot(shares["share"], shares["lepton_printed"], "--", label="as printed")
left.plot(x, tau.second_neutrino_density(x), ":", label="z′ (Eq. 11)")
left.plot("share", "lepton_simulated", "k.", data=shares[shares["share"] > 0], label="rest frame")
left.set(xlabel="Share of the tau's energy in the charged lepton", ylabel="Probability density")
names = {"pi": r"$\pi$", "rho": r"$\rho$", "a1": "$a_1$", "other": "other"}
for (name, label), color, marker in zip(names.items(), COLORS, "os^v", strict=False):
    right.plot(1 - x, tau.neutrino_share_density(x, name, corrected=True), color=color)
    right.plot(1 - x, tau.neutrino_share_density(x, name), "--", color=color, lw=0.9)
    seen = shares[shares[f"{name}_simulated"].shift() > 0]  # Without the part-filled first bin.
    right.plot(seen["share"], seen[f"{name}_simulated"], marker, color=color, ms=3, label=label)
right.set(xlabel="Share in the hadrons, $1 - z$", title="Solid: corrected. Dashed: as printed.")
left.legend()
right.legend(ncols=2)
caption = (
    "The visible share of a tau's energy, in leptonic decays (left) and hadronic ones (right). As "
    f"printed, the lepton's share is negative in {negative:.2%} ± {negative_error:.2%} of decays."
)
out.figure("flavor_tau_shares", figure, shares, caption, simulated=True)

# %% [markdown]
# ## The paper's claims
#
# A tau of energy $E_\tau$ flies $E_\tau / m_\tau$ times the distance that light covers in its
# lifetime of $2.9 \times 10^{-13}$ s. The printed densities must match those worked by hand.

# %%
flight = 1e6 / tau.MASSES["tau"] * constants.c * 2.9e-13  # In metres, at 1 PeV.
to_leptons, to_hadrons = (sum(map(tau.BRANCHING.get, d)) for d in (tau.LEPTONIC, tau.HADRONIC))


def density_claim(item, statement, decays):
    printed, derived = densities.loc[decays, "As printed"], densities.loc[decays, "By hand"]
    matches = np.isclose(printed, derived, rtol=1e-3)
    theirs, ours = (", ".join(f"{value:.3f}" for value in column) for column in (printed, derived))
    verdict = matches.all() or (matches.any() and "partly")
    return Claim(item, f"{statement}: density at {z}", theirs, ours, verdict, "flavor_tau_shares")


# %%
out.claims(
    Claim("Figure 4", "The tau's decays", "Diagrams", "Diagrams", "redrawn", "flavor_fig4"),
    Claim(
        "Eq. 9",
        "Leptonic and hadronic shares of the decays",
        "About 35% and 65%",
        f"The six fractions add to {to_leptons:.0%} and {to_hadrons:.0%}",
        np.allclose([to_leptons, to_hadrons], [0.35, 0.65], rtol=0.05),
    ),
    Claim(
        "Section IV",
        "A tau's flight at 1 PeV",
        "50 m",
        f"{flight:.0f} m",
        np.isclose(flight, 50, rtol=0.05),
    ),
    density_claim("Eq. 10", "The tau neutrino's share, leptonic decay", ["Leptonic, z"]),
    density_claim("Eq. 11", "The second neutrino's share", ["Leptonic, z′"]),
    density_claim("Eq. 12", "The neutrino's share beside π, ρ, a₁", ["π", "ρ", "a₁"]),
)

# %% [markdown]
# ## Conclusion
#
# The rest-frame decays follow the corrected curves, within errors the size of the markers. The
# printed lepton share has the right mean but too wide a spread. The slopes matter little.
#
# Next: [the energy that the detector sees](flavor_5_deposit.ipynb).

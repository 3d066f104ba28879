# %% [markdown]
# # Section III: deep-inelastic scattering
#
# A neutrino scatters off a nucleon through the charged current (CC) or the neutral current (NC),
# and hands a share $y$ of its energy $E_\nu$ to hadrons. That share is the *inelasticity*. How
# likely is each current, and how large is $y$?

# %% tags=["parameters"]
points = 60  # Along each curve.

# %%
from typing import Annotated

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from pydantic import Field

from nubayes.checks import check
from nubayes.flavor import paper
from nubayes.flavor.physics import scattering
from nubayes.kit.figures import PAGE_WIDTH
from nubayes.kit.outputs import Claim, Outputs, show_table
from nubayes.reports.flavor_paper import draw_diagrams
from nubayes.reports.flavor_plots import ENERGY_LABEL

check("points", points, Annotated[int, Field(ge=1, le=10_000)])
out = Outputs("results/flavor_3_scattering")

# %% [markdown]
# ## Figure 1: the two currents
#
# A neutrino of flavour $\ell$, which is $e$, $\mu$ or $\tau$, meets a nucleon $N$. The hadrons $X$
# take $y E_\nu$, and the lepton keeps $(1 - y) E_\nu$. In the neutral current that lepton is a
# neutrino, and leaves unseen.

# %%
upper, lower = (0.5, 0.7), (0.5, 0.3)
diagrams = {
    title: [
        (r"\nu_\ell", (0.05, 0.85), upper),
        (lepton, upper, (0.95, 0.85)),
        (boson, upper, lower),
        ("N", (0.05, 0.15), lower),
        ("X", lower, (0.95, 0.15)),
    ]
    for title, lepton, boson in [
        ("Charged current", r"\ell", "W"),
        ("Neutral current", r"\nu_\ell", "Z"),
    ]
}
figure = plt.figure(figsize=(0.8 * PAGE_WIDTH, 2.5))
caption = "Figure 1. Scattering through a W and through a Z boson. Time runs from left to right."
out.figure("flavor_fig1", figure, draw_diagrams(figure, diagrams), caption)

# %% [markdown]
# ## Tables 1 and 2: cross-sections
#
# The paper quotes the cross-sections per nucleon of Gandhi et al. (1998). Beside them stands the
# later fit of Connolly, Thorne and Waters (2011), which the `physical` model uses.

# %%
headings = {
    "energy": "Energy [TeV]",
    "neutrino": "Neutrino [10⁻³³ cm²]",
    "antineutrino": "Antineutrino [10⁻³³ cm²]",
    "sum": "Sum [10⁻³³ cm²]",
    "sum_connolly": "Sum, Connolly et al. [10⁻³³ cm²]",
}
latex = {"energy": r"$E_\nu$ [TeV]", "neutrino": r"$\nu$", "antineutrino": r"$\bar\nu$"}
latex |= {"sum": r"sum [$10^{-33}$ cm$^2$]", "sum_connolly": "sum, Connolly et al."}
tables = {}
for number, current in [(1, "charged"), (2, "neutral")]:
    table = tables[number] = paper.published_table(number)
    energy, neutral = table["energy"].to_numpy(), current == "neutral"
    table["sum_connolly"] = 1e33 * sum(
        scattering.cross_section(energy, neutral=neutral, antineutrino=anti)
        for anti in (False, True)
    )
    caption = f"Table {number}. Cross-sections of the {current} current."
    name = f"flavor_table{number}"
    out.table(
        name, table, caption, headings, decimals=3 + number, latex_headings=latex, latex_digits=5
    )

# %% [markdown]
# ## Figure 2: the share of neutral currents
#
# The summed cross-sections $\sigma$ give the probability of a neutral current (Eq. 5). The paper
# describes it by a curve with three constants (Eq. 6), and takes that as its prior:
#
# $$ P(\mathrm{NC} \mid E_\nu) = \frac{\sigma_\mathrm{NC}}{\sigma_\mathrm{CC} + \sigma_\mathrm{NC}}
#    \approx A_1 + A_2 \ln(\epsilon - A_3), \qquad \epsilon = \log_{10}(E_\nu / \mathrm{TeV}). $$
#
# We fit the constants afresh to the six energies of the tables, by least squares.

# %%
fitted, errors = paper.refit_nc_fraction()
fit = pd.DataFrame({"published": scattering.NC_FIT, "refitted": fitted, "error": errors})
fit.insert(0, "parameter", ["A1", "A2", "A3"])
headings = dict(zip(fit, ["Constant", "In the paper", "Refitted", "Error of the fit"], strict=True))
out.table("flavor_eq6", fit, "The constants of Eq. 6.", headings, decimals=4, latex_digits=4)

energy, (tabulated, shares) = np.geomspace(50, 3e3, points), paper.measured_nc_fraction()
curve = pd.DataFrame({"energy": energy, "refitted": scattering.nc_fraction(energy, *fitted)})
figure, axes = plt.subplots()
axes.plot(energy, curve["refitted"], label="Eq. 6, refitted")
axes.plot(tabulated, shares, "o", label="Tables 1 and 2")
axes.set(xscale="log", xlabel=ENERGY_LABEL, ylabel="Share of NC interactions")
axes.legend()
measured = pd.DataFrame({"energy": tabulated, "tables": shares})
caption = "Figure 2. The probability that an interaction is a neutral current."
out.figure("flavor_fig2", figure, pd.concat([curve, measured]), caption)

# %% [markdown]
# ## Figure 3: the mean inelasticity
#
# The distribution of $y$ follows from the quarks' distributions in the nucleon (Eqs. 7 and 8). Like
# the paper, we take the fit of Connolly et al. to the result. Above $y_0 = 0.001$ it is
#
# $$ f(y \mid E_\nu) = \frac{1}{(y + c)\, L}, \qquad L = \ln\frac{1 + c}{y_0 + c}, \qquad
#    c = a_0 + a_1\, e^{(a_2 - 3 - \epsilon) / 1.7}. $$
#
# The constants $a_0$, $a_1$ and $a_2$ differ between a neutrino's charged current, an
# antineutrino's, and the neutral current of either. The fit holds above 10 TeV. Above 700 TeV it
# also gives a growing share of the interactions a $y$ below $y_0$. At lower energies the mean is
#
# $$ \langle y \rangle = \frac{1 - y_0}{L} - c. $$
#
# Here it is at 100 TeV. The library averages 1,000 quantiles instead.

# %% tags=["by-hand"]
constants = {
    "CC, neutrino": (0.008, 0.26, 3.0),
    "CC, antineutrino": (0.0026, 0.085, 4.1),
    "NC": (0.005, 0.23, 3.0),
}
a0, a1, a2 = np.transpose(list(constants.values()))
c = a0 + a1 * np.exp((a2 - 3 - np.log10(100)) / 1.7)
by_hand = (1 - 0.001) / np.log((1 + c) / (0.001 + c)) - c

kinds = scattering.CC_NEUTRINO, scattering.CC_ANTINEUTRINO, scattering.NEUTRAL
fast = [scattering.mean_inelasticity(np.array([100.0]), kind).item() for kind in kinds]
np.testing.assert_allclose(fast, by_hand, rtol=1e-5)
both = pd.DataFrame({"Interaction": list(constants), "By hand": by_hand, "Library": fast})
show_table(both, "The mean inelasticity at 100 TeV.", decimals=4)

# %%
means = pd.DataFrame({"energy": np.geomspace(10, 1e7, points)})
figure, axes = plt.subplots()
for name, kind, style, label in [
    ("cc_neutrino", scattering.CC_NEUTRINO, "-", r"CC, $\nu$"),
    ("cc_antineutrino", scattering.CC_ANTINEUTRINO, "-.", r"CC, $\bar\nu$"),
    ("nc", scattering.NEUTRAL, "--", "NC"),
]:
    means[name] = scattering.mean_inelasticity(means["energy"].to_numpy(), kind)
    axes.plot(means["energy"], means[name], style, label=label)
axes.set(xscale="log", xlabel=ENERGY_LABEL, ylabel=r"Mean inelasticity $\langle y \rangle$")
axes.legend()
caption = (
    "Figure 3. The mean of the distribution that the paper samples. Its own Figure 3 is reprinted "
    "from Gandhi et al. (1996), and so shows another one."
)
out.figure("flavor_fig3", figure, means, caption)

# %% [markdown]
# ## The paper's claims
#
# Tables 1 and 2 are quoted, and we cannot derive them. One counts as reproduced if its columns add
# up and the later fit lies within 5%, and as partly so if they only add up.


# %%
def table_claim(number, statement):
    table = tables[number].set_index("energy")
    adds_up = np.allclose(table["neutrino"] + table["antineutrino"], table["sum"], rtol=1e-3)
    excess = table["sum_connolly"] / table["sum"] - 1
    return Claim(
        f"Table {number}",
        statement,
        f"{table['sum'][100]:.4f} × 10⁻³³ cm² at 100 TeV",
        f"Quoted; a later fit is {excess.min():.0%} to {excess.max():.0%} higher",
        adds_up and (excess.abs().max() < 0.05 or "partly"),
        f"flavor_table{number}",
    )


# %%
out.claims(
    Claim("Figure 1", "The two currents", "Diagrams", "Diagrams", "redrawn", "flavor_fig1"),
    table_claim(1, "Cross-sections of the charged current"),
    table_claim(2, "Cross-sections of the neutral current"),
    Claim(
        "Eq. 6",
        "Three constants fit the share of neutral currents",
        ", ".join(map(str, scattering.NC_FIT)),
        ", ".join(f"{value:.4f}" for value in fitted),
        np.allclose(fitted, scattering.NC_FIT, rtol=0, atol=1e-4),
        "flavor_eq6",
    ),
    Claim(
        "Figure 2",
        "The NC share hardly depends on the energy",
        "About 30%",
        f"{shares.min():.1%} to {shares.max():.1%}",
        (shares.round(1) == 0.3).all(),
        "flavor_fig2",
    ),
    Claim("Figure 3", "Mean inelasticity", "Reprinted", "As sampled", "redrawn", "flavor_fig3"),
)

# %% [markdown]
# ## Conclusion
#
# The refit returns the paper's three constants. Nearly three interactions in ten are neutral
# currents, and those deposit only the hadrons' share, about a third of the energy on average.
#
# Next: [what a tau leaves behind](flavor_4_tau_decay.ipynb).

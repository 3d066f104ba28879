# %% [markdown]
# # Section VII: the results
#
# Do the paper's equations give its results for IceCube's 50 events above 60 TeV? We try two
# readings.
#
# - `as-printed` is the paper's equations as they stand.
# - `as-published` changes **two constants, fitted to Table 4 and not derived**: the energy prior
#   starts at 50 TeV, not 60, and the prior odds NC:CC are multiplied by 0.76.

# %% tags=["parameters"]
figure_model = "as-published"
shower_ids = [11, 35]
track_ids = [5, 45]  # The paper does not name its two; these are the least and most energetic.
error = 0.15  # Of the deposits in Figures 7 and 8, which the paper does not state.

# %%
from typing import Annotated, Literal

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from pydantic import Field
from scipy.stats import norm

from nubayes.checks import Positive, check
from nubayes.flavor import energy_posteriors, fit_population, get_model, infer, paper, triangle
from nubayes.kit.figures import PAGE_WIDTH
from nubayes.kit.outputs import Claim, Outputs, show_table
from nubayes.kit.progress import tracked
from nubayes.reports.flavor_paper import DEPOSIT_LABEL, HEADINGS, LATEX_HEADINGS
from nubayes.reports.flavor_plots import CHANNEL_STYLES, ENERGY_LABEL

events, readings = paper.paper_events(), ["as-printed", "as-published"]
EventIds = Annotated[list[Literal[*map(int, events.id)]], Field(min_length=1)]
check("shower_ids", shower_ids, EventIds)
check("track_ids", track_ids, EventIds)
check("error", error, Positive)
model_name = get_model(figure_model).name
if model_name == "as-published":
    model_name += ", with its two fitted constants"
out = Outputs("results/flavor_7_results")

# %% [markdown]
# ## Two channels of one event, by hand
#
# A *channel* is a flavour $\ell$ and a current $k$, charged (CC) or neutral (NC). Where no tau
# decays, only the inelasticity $y$ stands between the energy $E_\nu$ and the deposit, and the
# posterior is one integral:
#
# $$ f(E_\nu, \ell, k \mid E_\mathrm{obs}) \propto f(\ell)\, f(E_\nu)\, P(k \mid E_\nu)
#    \int f(y \mid E_\nu)\; \mathcal{N}(E_\mathrm{obs} \mid E_\mathrm{dep}, \sigma)\, dy. $$
#
# The priors $f$ and $P$ are those of sections [II](flavor_2_fluxes.ipynb) and
# [III](flavor_3_scattering.ipynb). The normal density $\mathcal{N}$ compares the observed deposit
# $E_\mathrm{obs}$, of error $\sigma$, with the true one of [section V](flavor_5_deposit.ipynb).
# Normalised within one channel, this is the paper's Eq. 20. Its integral over $E_\nu$ gives that
# channel's probability. We take event 10, a shower of 97.2 ± 12.4 TeV.

# %% tags=["by-hand"]
energy = 60 * 50 ** ((np.arange(400)[:, None] + 0.5) / 400)  # Even in ln E, up to 3 PeV.
y = 0.001 + 0.999 * (np.arange(2000) + 0.5) / 2000
gamma = norm.ppf((np.arange(200) + 0.5) / 200, 2.13, 0.13)
prior = (gamma - 1) * energy ** (1 - gamma) / (60 ** (1 - gamma) - 3000 ** (1 - gamma))
p_nc = 0.2595 + 0.0313 * np.log(np.log10(energy) - 0.2484)
hadrons = y * energy * (1 - 0.533 * (y * energy / 0.399e-3) ** -0.13)


def posterior(channel_prior, true_deposit, a0, a1, a2):
    c = a0 + a1 * np.exp((a2 - 3 - np.log10(energy)) / 1.7)
    y_density = 1 / ((y + c) * np.log((1 + c) / (0.001 + c)))
    integrand = channel_prior * y_density * norm.pdf(97.2, true_deposit, 12.4)
    return prior.mean(axis=1) * integrand.sum(axis=1)


nc = posterior(p_nc, hadrons, 0.005, 0.23, 3.0)  # All three flavours.
electron = (1 - p_nc) / 6, hadrons + (1 - y) * energy  # A sixth each for neutrino and antineutrino.
e_cc = posterior(*electron, 0.008, 0.26, 3.0) + posterior(*electron, 0.0026, 0.085, 4.1)
by_hand = [np.average(energy[:, 0], weights=channel) for channel in (e_cc, nc)]
by_hand.append(nc.sum() / e_cc.sum())


# %% tags=["by-hand"]
def same_numbers(table):
    event = table[table["id"].astype(int) == 10].iloc[0]
    return event["mean_e_cc"], event["mean_nc"], event["p_nc"] / (event["p_e"] - event["p_nc"] / 3)


fast = same_numbers(paper.channel_table(events, "as-printed"))
np.testing.assert_allclose(fast, by_hand, rtol=3e-3)  # By hand, we left out y < 0.001.
quantities = ["Mean energy if νe CC [TeV]", "Mean energy if NC [TeV]", "Odds of NC against νe CC"]
both = {"Quantity": quantities, "By hand": by_hand, "Fast path": fast}
both["In the paper"] = same_numbers(paper.published_table(4))
show_table(pd.DataFrame(both), "Event 10, under the printed equations.")

# %% [markdown]
# The paper's odds are about three quarters of what its equations give. That is the factor which
# `as-published` adopts.
#
# ## Tables 4 and 5
#
# For each event, they give the mean and the standard deviation (s.d.) of the energy, over all
# channels and given each one. Then come the probabilities of each flavour and current. A track is
# always a charged current, and never an electron neutrino's.

# %%
for number, kind in [(4, "showers"), (5, "tracks")]:
    table = paper.computed_table(number, "as-published")
    caption = f"Table {number}. The {kind}, under as-published with its two fitted constants."
    headings = {column: HEADINGS[column] for column in table}
    decimals = {column: 0 if column.startswith(("mean", "sd")) else 1 for column in table}
    name = f"flavor_table{number}"
    out.table(name, table, caption, headings, decimals=decimals, latex_headings=LATEX_HEADINGS)

# %% [markdown]
# ## Beside the published values
#
# A *residual* is the computed minus the published value, in percent for energies and in points for
# probabilities. The files `flavor_table4_comparison` and `flavor_table5_comparison` hold every
# published entry beside both readings. Here is one event of each table.

# %%
comparisons, keys = {}, ["id", "quantity", "published"]
for number in (4, 5):
    parts = [
        paper.residuals(number, name).set_index(keys).add_suffix("_" + name.replace("-", "_"))
        for name in readings
    ]
    both = pd.concat(parts, axis=1).reset_index()
    out.save(f"flavor_table{number}_comparison", both)
    comparisons[number] = both.merge(paper.published_table(number)[["id", "edep"]])

# %%
headings = {
    "quantity": "Quantity",
    "published": "In the paper",
    "computed_as_printed": "As printed",
    "computed_as_published": "As published",
    "residual_as_printed": "Largest residual as printed",
    "residual_as_published": "Largest residual as published",
}
worst = {}
for number, example in [(4, 10), (5, 63)]:
    both = comparisons[number].set_index("quantity")
    worst[number] = both.filter(like="residual").abs().groupby("quantity").max()
    shown = both[both["id"] == example].assign(**worst[number]).rename(index=HEADINGS)
    caption = f"Table {number}: event {example}, and all events' largest residuals [% or points]."
    show_table(shown.reset_index(), caption, headings, decimals=1)

# %%
figure, panels = plt.subplots(1, 3, figsize=(PAGE_WIDTH, 2.6))
drawn = []
for axes, (number, quantity, label) in zip(
    panels,
    [
        (4, "mean_all", "Showers: mean energy [%]"),
        (4, "p_nc", "Showers: P(NC) [points]"),
        (5, "mean_all", "Tracks: mean energy [%]"),
    ],
    strict=True,
):
    rows = comparisons[number]
    drawn.append(rows[rows["quantity"] == quantity].assign(table=number))
    for name, marker in zip(readings, "so", strict=True):
        axes.plot(
            "edep", f"residual_{name.replace('-', '_')}", marker, data=drawn[-1], label=name, ms=3
        )
    axes.axhline(0, color="0.6", lw=0.7)
    axes.set(xscale="log", xlabel="Deposit [TeV]", title=label, xlim=(50, 2500))
panels[0].set_ylabel("Computed − published")
panels[2].legend()
caption = "Each event's residuals against Tables 4 and 5, under the two readings."
out.figure("flavor_residuals", figure, pd.concat(drawn), caption)

# %% [markdown]
# The printed equations give Table 5 but **not Table 4**: a shower is a neutral current about 16% of
# the time, where 12.7% is printed. With the two fitted constants, what is left scatters about zero.
#
# ## Figures 5 and 6: energy posteriors
#
# `energy_posteriors` gives the joint posterior that we began by hand, for every channel, in cells
# of equal width in $\ln E_\nu$. Write $D$ for an event's deposit and topology. Each channel's
# curve, normalised, is $f(E_\nu \mid \ell, k, D)$ of Eq. 20. Their sum is
#
# $$ f(E_\nu \mid D) = \sum_{\ell, k} f(E_\nu \mid \ell, k, D)\, P(\ell, k \mid D). $$
#
# The paper's Eq. 21 has $P(\ell \mid D)\, P(k \mid D)$ for the last factor. But flavour and current
# are not independent: a muon neutrino's shower is always NC.

# %%
CHANNELS = {"shower": ["e_cc", "tau_cc", "nc"], "track": ["mu_cc", "tau_cc"]}
listed, densities = events.to_frame().set_index("id"), {}
for event_id, joint in zip(events.id, energy_posteriors(events, figure_model), strict=True):
    joint = joint[CHANNELS[listed.loc[event_id, "topology"]]].assign(all=joint.sum(axis=1))
    cell_widths = joint.index * np.log(joint.index[1] / joint.index[0])  # In TeV.
    density = (joint / joint.sum()).div(cell_widths, axis=0)
    density = density.where(density > 1e-6 * density.max(), 0)
    densities[event_id] = density[density["all"] > 0.004 * density["all"].max()]

# %%
for number, ids in [(5, shower_ids), (6, track_ids)]:
    chosen = listed[listed.index.astype(int).isin(ids)]
    figure = plt.figure(figsize=(PAGE_WIDTH, 4.2))
    panels = figure.subplots(2, len(chosen), sharex="col", squeeze=False)
    for (top, bottom), event in zip(panels.T, chosen.itertuples(), strict=True):
        for channel, density in densities[event.Index].items():
            (bottom if channel == "all" else top).plot(density, **CHANNEL_STYLES[channel])
        title = f"Event {event.Index}: {event.topology} of {event.energy} ± {event.sigma:.1f} TeV"
        top.set(title=title, ylabel=r"$f(E_\nu \mid \ell, k)$ [1/TeV]")
        bottom.set(xlabel=ENERGY_LABEL, ylabel=r"$f(E_\nu)$ [1/TeV]")
        for axes in (top, bottom):
            axes.axvline(event.energy, color="0.6", lw=0.7)
            axes.set_ylim(0, 1.25 * axes.get_ylim()[1])
            axes.legend(ncols=3, columnspacing=1, loc="upper right")
    curves = pd.concat(densities[i].reset_index().assign(id=i) for i in chosen.index)
    caption = (
        f"Figure {number}. The energy's posterior given each channel (top) and over all of them "
        f"(bottom). The grey line is the observed deposit. The model is {model_name}."
    )
    out.figure(f"flavor_fig{number}", figure, curves, caption)

# %% [markdown]
# ## Figures 7 and 8: mean and relative spread
#
# Now we vary the observed deposit, at a fixed relative error. At each we take the posterior's mean
# energy, and its relative spread: the standard deviation over that mean.

# %%
deposits, trends = np.geomspace(60, 2999, 40), {}
for number, topology in [(7, "shower"), (8, "track")]:
    ladder = pd.DataFrame({"energy": deposits, "sigma": error * deposits, "topology": topology})
    table = paper.channel_table(ladder, figure_model).set_index("edep")
    trend = trends[topology] = pd.DataFrame(index=table.index)
    figure, (left, right) = plt.subplots(1, 2, figsize=(PAGE_WIDTH, 2.8))
    for channel in ("all", *CHANNELS[topology]):
        trend[f"mean_{channel}"] = table[f"mean_{channel}"]
        trend[f"rsd_{channel}"] = table[f"sd_{channel}"] / table[f"mean_{channel}"]
        left.loglog(trend[f"mean_{channel}"], **CHANNEL_STYLES[channel])
        right.semilogx(trend[f"rsd_{channel}"], **CHANNEL_STYLES[channel])
    left.set(xlabel=DEPOSIT_LABEL, ylabel=r"Mean $E_\nu$ [TeV]", ylim=(50, 3500))
    right.set(xlabel=DEPOSIT_LABEL, ylabel="Standard deviation / mean", ylim=(0, None))
    left.tick_params(which="minor", labelleft=False)
    left.legend()
    figure.suptitle(f"{topology.capitalize()}s", fontsize=9)
    caption = f"Figure {number}. Deposits have a {error:.0%} error. The model is {model_name}."
    out.figure(f"flavor_fig{number}", figure, trend.reset_index(), caption)

# %% [markdown]
# The paper puts the falling spread down to the steep spectrum. A power law has no scale, so it
# cannot do that; the cause is the cap at 3 PeV. In the `physical` model, which has no cap, the
# posterior keeps its width. Its bumps are where the 95th percentile meets the Glashow resonance.

# %%
uncapped = get_model("physical", index=2.13, index_sd=0.13, backgrounds=False)
widths = pd.DataFrame({"edep": deposits})
figure, axes = plt.subplots()
for topology, color in tracked([("shower", "C0"), ("track", "C1")], "Topologies"):
    for model, label, style in [(figure_model, "capped", "-"), (uncapped, "uncapped", "--")]:
        ladder = pd.DataFrame({"energy": deposits, "sigma": error * deposits, "topology": topology})
        result = infer(ladder, model)
        width = widths[f"{topology}_{label}"] = result["energy_q95"] / result["energy_q05"]
        axes.plot(deposits, width, style, color=color, label=f"{topology}, {label}")
axes.set(xscale="log", yscale="log", xlabel=DEPOSIT_LABEL, ylim=(1, 150))
axes.set_ylabel(r"95th / 5th percentile of $E_\nu$")
axes.legend(ncols=2, loc="upper center", columnspacing=0.6, handlelength=1.4)
caption = "The width of the energy's posterior, with the cap at 3 PeV and without it."
out.figure("flavor_cap", figure, widths, caption)

# %% [markdown]
# ## Eq. 22: the counted flavour ratio
#
# The paper adds up the flavour probabilities of all events $i$, and reads the sums as the flux's
# ratio:
#
# $$ N_e : N_\mu : N_\tau, \qquad N_\ell = \sum_i P(\ell \mid D_i). $$
#
# But it is a ratio of *detected events*, and an electron neutrino is the likeliest to deposit
# 60 TeV. `fit_population` allows for that, as [a later notebook](flavor_ratio.ipynb) explains.

# %%
results = {name: infer(events, name).set_index("id") for name in readings}
ratios = {"printed in the paper": [1, 0.54, 0.63]}
printed = pd.concat([paper.published_table(4), paper.published_table(5)])
ratios["sum of the paper's tables"] = paper.counted_flavor_ratio(printed)
ratios |= {name: paper.counted_flavor_ratio(results[name]) for name in readings}
table = pd.DataFrame(ratios, index=["e", "mu", "tau"]).T.rename_axis("reading").reset_index()
headings = {"reading": "Reading", "e": "νe", "mu": "νμ", "tau": "ντ"}
out.table("flavor_eq22", table, "Eq. 22, relative to the electron flavour.", headings, decimals=2)

population = fit_population(events)

# %% [markdown]
# ## The paper's claims
#
# A number that needs the two fitted constants reproduces only partly. The paper's tables come from
# chains whose errors it does not give. Events 10 and 39 differ by 4% in deposit, but by 11% in
# their NC mean and 14% in its s.d. So we allow 10% on every mean, 20% on every s.d. and one point
# on every probability. One point moves the ratio of Eq. 22 by up to 0.03.
#
# The two claims on the flux are set against the population fit. The share of electron neutrinos
# must lie in its 68% interval. For 1:1:1 to be disfavoured as the paper says, the fit must lean to
# more electron neutrinos, and leave 1:1:1 outside its 68% region.


# %%
def verdict(as_printed, as_published):
    return as_printed or (as_published and "partly")


def table_claim(number, statement):
    kind = worst[number].index.str.split("_").str[0]
    largest = worst[number].groupby(kind).max().loc[["mean", "sd", "p"]]
    passes = (largest.T <= [10, 20, 1]).all(axis=1)
    ours = "As printed, off by up to {:.0f}%, {:.0f}%, {:.1f} points".format(*largest.iloc[:, 0])
    if not passes.iloc[0]:
        ours += "; with two fitted constants {:.0f}%, {:.0f}%, {:.1f}".format(*largest.iloc[:, 1])
    theirs, evidence = "Means, s.d., probabilities", f"flavor_table{number}"
    return Claim(f"Table {number}", statement, theirs, ours, verdict(*passes), evidence)


def ratio_claim(item, statement, theirs, computed, tolerance, table):
    passes = [np.allclose(ours, theirs, rtol=0, atol=tolerance) for ours in computed]
    decimals = 1 if tolerance >= 1 else 2
    first, second = (" : ".join(f"{part:.{decimals}f}" for part in ours) for ours in computed)
    ours = first if passes[0] else f"{first} as printed; {second} with two fitted constants"
    theirs = " : ".join(map(str, theirs))
    return Claim(item, statement, theirs, ours, verdict(*passes), f"flavor_{table}")


# %%
def span(values):
    return f"{values.min():.2f} to {values.max():.2f}"


claims = [table_claim(4, "37 showers' posteriors"), table_claim(5, "13 tracks' posteriors")]
showers = [paper.computed_table(4, name) for name in readings]
of_electrons = [
    table[["mean_e_cc", "sd_e_cc"]].to_numpy() / table[["edep", "sigma"]].to_numpy()
    for table in showers
]
claims.append(
    Claim(
        "Section VII",
        "In νe CC, mean and s.d. are the deposit and its error",
        "Ratios of about 1",
        "{} as printed; {} with two fitted constants".format(*map(span, of_electrons)),
        verdict(*((abs(ratio - 1) < [0.1, 0.2]).all() for ratio in of_electrons)),
        "flavor_table4",
    )
)

# %%
table = showers[0]
gains = table[["mean_all", "mean_tau_cc", "mean_nc"]].div(table["edep"], axis=0)
is_wider = table[["sd_tau_cc", "sd_nc"]].gt(table["sd_e_cc"], axis=0).all(axis=None)
shower = results["as-printed"].loc["10"]
product = shower["p_mu"] * (1 - shower["p_nc"])
together = energy_posteriors(events[events.id == "10"], "as-printed")[0]["mu_cc"].sum()
claims += [
    Claim(
        "Section VII",
        "Long tails from ντ CC and NC raise a shower's mean energy",
        "Above the deposit",
        f"{span(gains['mean_all'])} times the deposit",
        (gains > 1).all(axis=None) and is_wider,
        "flavor_table4",
    ),
    Claim(
        "Eq. 21",
        "Flavour and current are independent, given the event",
        f"P(νμ) P(CC), or {product:.1%} for event 10",
        f"P(νμ and CC) is {together:.1%}",
        np.isclose(product, together, atol=0.01),
        "flavor_fig5",
    ),
]

# %%
is_shower = listed["topology"] == "shower"
peak = pd.Series({i: density["all"].idxmax() for i, density in densities.items()})
peaks, offsets = peak / listed["energy"], (peak - listed["energy"]) / listed["sigma"]
claims += [
    Claim(
        "Figure 5",
        "A shower's likeliest energy is its deposit",
        "About equal",
        f"{span(peaks[is_shower])} times the deposit",
        (offsets[is_shower].abs() < 1).all(),  # Within the deposit's error.
        "flavor_fig5",
    ),
    Claim(
        "Figure 6",
        "A track's likeliest energy is higher",
        "Above the deposit",
        f"{span(peaks[~is_shower])} times the deposit",
        (peaks[~is_shower] > 1).all(),
        "flavor_fig6",
    ),
]

# %%
for number, topology in [(7, "shower"), (8, "track")]:
    first, last = trends[topology]["rsd_all"].iloc[[0, -1]]
    statement = f"A {topology}'s relative spread falls with its deposit"
    ours = f"From {first:.2f} at 60 TeV to {last:.2f} at 3 PeV"
    evidence = f"flavor_fig{number}"
    claims.append(Claim(f"Figure {number}", statement, "Falls", ours, last < first, evidence))

change = widths.iloc[-1] / widths.iloc[0]
claims.append(
    Claim(
        "Section VII",
        "The steep spectrum causes that fall",
        "Narrower at high deposits",
        f"A shower's width changes × {change['shower_capped']:.2f} with the 3 PeV cap, "
        f"× {change['shower_uncapped']:.2f} without",
        (change.filter(like="uncapped") < 0.8).all(),
        "flavor_cap",
    )
)

# %%
FLAVORS = ["p_e", "p_mu", "p_tau"]
of_showers = [100 * results[name].loc[is_shower, FLAVORS].mean() for name in readings]
of_tracks = [100 * results[name].loc[~is_shower, FLAVORS[1:]].mean() for name in readings]
steep = of_showers[0]["p_mu"]
hard = 100 * infer(events[is_shower.to_numpy()], get_model("as-printed", index=1.5))["p_mu"].mean()
counted = [ratios[name] for name in readings]
claims.append(
    Claim(
        "Section VII",
        "The steep spectrum makes a νμ shower rarer",
        "Below the naive 10%",
        f"{steep:.1f}% at index 2.13, and {hard:.1f}% at 1.5",
        steep < hard < 10,
        "flavor_table4",
    )
)

# %%
claims += [
    ratio_claim("Section VII", "A shower's e : μ : τ [%]", (62, 4, 34), of_showers, 1, "table4"),
    ratio_claim("Section VII", "A track's μ : τ [%]", (87, 13), of_tracks, 1, "table5"),
    ratio_claim("Eq. 22", "Summed flavour probabilities", (1, 0.54, 0.63), counted, 0.03, "eq22"),
]

# %%
electron_share = population.summary().loc["f_e"]
region = triangle.credibility_at(triangle.credibility_map(population.draws), np.full(3, 1 / 3))
place = ["inside 68%", "outside 68%, inside 95%", "outside 95%"][np.digitize(region, [0.68, 0.95])]
lean = "more" if electron_share["median"] > 1 / 3 else "fewer"
out.claims(
    *claims,
    Claim(
        "Section VII",
        "The flux has nearly twice as many νe as νμ or ντ",
        "46% of it is νe",
        "{median:.1%} ± {error:.1%}; 68% interval {low:.0%} to {high:.0%}".format(**electron_share),
        electron_share["low"] < 0.46 < electron_share["high"],
        "flavor_eq22",
    ),
    Claim(
        "Section VII",
        "A 1:1:1 flux is disfavoured",
        "Too many νe, though not significantly",
        f"The fit leans to {lean} νe; 1:1:1 lies {place}",
        lean == "more" and region > 0.68,
        "flavor_eq22",
    ),
)

# %% [markdown]
# ## Conclusion
#
# Table 5 reproduces as printed, and Table 4 only with two fitted constants. With those, Eq. 22
# reproduces to within 0.03. But it is a ratio of detected events, not of fluxes, and it does not
# disfavour 1:1:1.
#
# Next: [a model that mends what the paper omits](flavor_physical.ipynb).

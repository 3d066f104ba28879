# %% [markdown]
# # Section 4.1: a population and an ideal detector
#
# Does the simulation give the counts that it should? Standard candles fill a cosmological volume,
# and their density or their luminosity evolves as $(1+z)^k$. A detector with a power-law effective
# area watches part of the sky, against an atmospheric and a diffuse astrophysical background.
#
# The defaults are those of section 4.5. The paper leaves four things open, and we choose: the
# Planck 2018 cosmology; a luminosity over the observed energy range; a Gaussian resolution of 0.2°;
# and background indices that describe the flux, which the effective area then hardens. The
# backgrounds are totals for the whole observation, so they do not follow `years` or `area`.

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
observations = 400
seed = 0

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from astropy import units
from astropy.cosmology import Planck18
from scipy.integrate import quad

from nubayes.kit.figures import COLORS, PAGE_WIDTH
from nubayes.kit.outputs import Claim, Outputs, show_table
from nubayes.kit.progress import show_progress
from nubayes.stacking.paper import IdealDetector, Simulation, Universe, generator
from nubayes.stacking.paper.census import census, shell, source_events, spectrum
from nubayes.stacking.paper.simulation import HARD, SOFT

out = Outputs("results/stacking_4_1_simulation", simulated=True)
rng = generator(seed, "simulation")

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

# %% [markdown]
# ## The expected counts, by hand
#
# A source of luminosity $L$ at the luminosity distance $d_L$ has the energy flux $L / 4\pi d_L^2$,
# and its neutrinos follow $E^{-\gamma}$. The effective area is
# $A(E) = A_0\,(E / 10\ \mathrm{TeV})^\delta$. In a time $t$ the source then gives
#
# $$ n(z) = \frac{t\, L(z)}{4\pi d_L^2}\;
#    \frac{\int dE\; A(E)\, E^{-\gamma}}{\int dE\; E^{1-\gamma}} $$
#
# events, with both integrals over the detector's energy range. Let $\rho$ be the number of sources
# per comoving volume $V$, and $f$ the share of the sky in view. The catalogue's sources $N_s$ and
# their events $n_\mathrm{sig}$ are integrals over the redshift $z$:
#
# $$ N_s = 4\pi f \int dz\; \rho(z)\, \frac{dV}{dz\, d\Omega}, \qquad
#    n_\mathrm{sig} = 4\pi f \int dz\; \rho(z)\, \frac{dV}{dz\, d\Omega}\; n(z). $$
#
# Either $\rho$ or $L$ grows as $(1+z)^k$, and the other is constant.


# %% tags=["by-hand"]
def moment(power):  # the integral of x^power over the energy range, with x = E / 10 TeV
    ends = np.log(10) * (np.array([log_energy_min, log_energy_max]) - 4)
    return quad(lambda log_x: np.exp((power + 1) * log_x), *ends, epsabs=0)[0]


def growth(quantity, z):
    return (1 + z) ** evolution_index if evolution == quantity else 1.0


def events_from(z):
    power = luminosity * growth("luminosity", z) * units.erg / units.s
    fluence = years * units.yr * power / (4 * np.pi * Planck18.luminosity_distance(z) ** 2)
    response = area * units.m**2 * moment(area_index - gamma) / (10 * units.TeV * moment(1 - gamma))
    return (fluence * response).to_value("")


def sources_per_redshift(z):
    volume = Planck18.differential_comoving_volume(z).to_value("Mpc3/sr")
    return 4 * np.pi * sky_fraction * density * growth("density", z) * volume


# %% [markdown]
# The fast path tabulates the same integrals once, and draws each catalogue from that table. Its
# 2,000 steps of redshift are good to a part in a thousand.

# %% tags=["by-hand"]
by_hand = {
    "Events from the farthest source": events_from(z_max),
    "Sources in the catalogue": quad(sources_per_redshift, z_min, z_max)[0],
    "Signal events": quad(lambda z: sources_per_redshift(z) * events_from(z), z_min, z_max)[0],
    "Background events": 4 * np.pi * sky_fraction * (soft_background + hard_background),
}
farthest = simulation.sources_at(generator(seed, "by hand"), quantiles=np.ones(1)).expected[0]
fast = [farthest, simulation.mean_sources, simulation.mean_signal, simulation.mean_background]
np.testing.assert_allclose(fast, list(by_hand.values()), rtol=1e-3)

both = pd.DataFrame({"Count": by_hand.keys(), "By hand": by_hand.values(), "Fast path": fast})
show_table(both, "The expected counts of the simulation.")

# %% [markdown]
# ## One observation
#
# A catalogue has a Poisson number of sources, in random directions. Each gives a Poisson number of
# events, displaced by the Gaussian resolution. The background is even over the visible sky. A flux
# $E^{-\alpha}$ gives detected energies that follow $A(E)\,E^{-\alpha}$, for signal and background
# alike.

# %%
sources = simulation.draw_sources(rng)
events = simulation.draw_events(rng, sources, sources.expected)

rank = np.unique(np.geomspace(1, len(sources.redshift), 60).round().astype(int))
z = sources.redshift[rank - 1]
ranked = pd.DataFrame({"curve": "sources", "x": sources.expected[rank - 1], "drawn": rank})
ranked["closed_form"] = [shell(simulation, z_min, at)[0] for at in z]

edges, spectra = np.logspace(log_energy_min, log_energy_max, 13), {}
for name, chosen, total, index in (
    ("Sources", events.origin >= 0, sources.expected.sum(), gamma),
    ("Atmospheric", events.origin == SOFT, soft_background * detector.solid_angle, soft_index),
    ("Diffuse", events.origin == HARD, hard_background * detector.solid_angle, hard_index),
):
    spectra[name] = pd.DataFrame({"curve": name, "x": np.sqrt(edges[1:] * edges[:-1])})
    spectra[name]["drawn"] = np.histogram(events.energy[chosen], edges)[0]
    spectra[name]["closed_form"] = total * spectrum(detector, index, edges)

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(PAGE_WIDTH, 3.0))
left.plot(ranked["x"], rank, "o", markersize=3)
left.loglog(source_events(simulation, z), ranked["closed_form"], color="black", linewidth=1)
left.set(xlabel="Expected events from a source", ylabel="Sources at most that far")
for colour, marker, (name, bins) in zip(COLORS, "os^", spectra.items(), strict=False):
    seen = bins["drawn"]
    right.errorbar(bins["x"], seen, np.sqrt(seen), fmt=marker, color=colour, label=name, lw=0.8)
    right.loglog(bins["x"], bins["closed_form"], color=colour, linewidth=1)
right.set(xlabel="Energy [GeV]", ylabel="Events per bin", ylim=(0.1, None))
right.legend()
numbers = pd.concat([ranked, *spectra.values()])
caption = "One catalogue and its events, with Poisson errors. The lines are the closed forms."
out.figure("stacking_simulation", figure, numbers, caption)

# %% [markdown]
# ## Counts against closed forms
#
# These are means over many catalogues and observations. The pull is the difference in units of its
# Monte Carlo error. The signal leaves out the nearest fifth of the redshift range, because the rare
# catalogue with a very near source would make the mean converge too slowly.

# %%
counts = census(simulation, rng, observations, show_progress)
headings = {
    "count": "Count",
    "closed_form": "Closed form",
    "drawn": "Simulated mean",
    "error": "±",
    "pull": "Pull",
}
caption = f"Mean counts of {observations:,} observations."
digits = {"decimals": 2, "latex_digits": 4}
out.table("stacking_simulation_counts", counts, caption, headings, **digits)

# %% [markdown]
# ## Evolution and the redshift range
#
# Density and luminosity evolution give the same total flux, from different numbers of sources. A
# lower bound on the redshift removes few sources and much of the flux. Each pair of columns holds
# the mean of the distribution that the simulation draws from, and the closed form. The rows out to
# $z = 1$ always have the paper's local density.

# %%
deep = {"density": 1e-6, "z_min": 0.0, "z_max": 1.0, "evolution_index": 3.0}
variations = {
    "as above": {},
    "outer half of the redshifts": {"z_min": (z_min + z_max) / 2},
    "to z = 1, no evolution": deep | {"evolution_index": 0.0},
    "to z = 1, density as (1 + z)^3": deep | {"evolution": "density"},
    "to z = 1, luminosity as (1 + z)^3": deep | {"evolution": "luminosity"},
}
rows = []
for name, changes in variations.items():
    varied = simulation.changed(**changes)
    number, signal = shell(varied, varied.universe.z_min, varied.universe.z_max)
    rows.append((name, varied.mean_sources, number, varied.mean_signal, signal))
headings = {
    "population": "Population",
    "sources": "Sources",
    "sources_closed_form": "Sources, closed form",
    "signal": "Signal events",
    "signal_closed_form": "Signal events, closed form",
}
table = pd.DataFrame(rows, columns=list(headings))
caption = "The expected counts of other populations."
out.table("stacking_simulation_evolution", table, caption, headings, decimals=1, latex_digits=4)

# %% [markdown]
# ## The paper's claim
#
# The paper quotes the size of its catalogue, so we ask whether that lies within one Poisson
# standard deviation of our mean. The median catalogue has less signal than the mean one, as it
# lacks a very near source.

# %%
totals = [simulation.draw_sources(rng).expected.sum() for _ in range(observations)]
low, median, high = np.quantile(totals, 0.5 + np.array([-0.5, 0, 0.5]) / np.sqrt(observations))
print(f"The median catalogue gives {median:.1f} ± {(high - low) / 2:.1f} signal events.")

number = simulation.mean_sources
if universe == Universe() and sky_fraction == IdealDetector().sky_fraction:
    ours = f"{number:.0f} ± {number**0.5:.0f} in a catalogue"
    is_close = abs(number - 120) < number**0.5
    statement, evidence = "The number of sources out to z = 0.1", "stacking_simulation_counts"
    out.claims(Claim("Section 4.5", statement, "about 120", ours, is_close, evidence))

# %% [markdown]
# ## Conclusion
#
# The simulation agrees with the closed forms. With the default parameters, the paper's number of
# sources is within the spread of one catalogue. About one event in a thousand is signal.
#
# Next, [sections 4.2 to 4.5](stacking_4_2_detection.ipynb) search for that signal.

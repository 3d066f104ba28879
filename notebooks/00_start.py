# %% [markdown]
# # Start here
#
# nubayes regenerates two papers of neutrino astronomy, and runs their methods on your own data.
# In JupyterLab, **Run ▸ Run All Cells** gives a first result of each. It takes under a minute, most
# of it to compile, and a few seconds from then on.
#
# **Bayesian Deep-stacking for High-energy Neutrino Searches**, by Bartos, Ackermann and Kowalski
# ([arXiv:2502.01452](https://arxiv.org/abs/2502.01452)). Sources too faint to be seen alone can be
# seen together, even if their fluxes only roughly follow what we expect. The paper claims that
# integrating over each flux then beats the usual fit with fixed weights, by up to a factor 50 in
# the p-value.
#
# **Flavor and energy inference for the high-energy IceCube neutrinos**, by D'Amico
# ([arXiv:1712.04979](https://arxiv.org/abs/1712.04979)). The paper claims that an event's deposited
# energy and its shape, shower or track, give a posterior for the neutrino's energy and flavour. It
# lists them for 50 events.

# %% tags=["parameters"]
n_sources = 30
n_signal = 25.0  # Expected signal events.
scatter = 1.0  # dex, of the true fluxes about the weights.
deposit = 200.0  # TeV.
seed = 0

# %%
import matplotlib.pyplot as plt

from nubayes import flavor, stacking
from nubayes.kit.outputs import Outputs, show_table
from nubayes.kit.progress import show_progress, working
from nubayes.reports import flux_plots
from nubayes.reports import stacking_text as text
from nubayes.reports.flavor import event_layout
from nubayes.reports.flavor_plots import draw_events, event_figure_size
from nubayes.reports.stacking_captions import CAPTIONS

out = Outputs("results/00_start")

# %% [markdown]
# ## Which sources shine?
#
# We simulate a catalogue and two years of tracks. Each source's true flux scatters about its
# weight. The search gives the odds $O$ of such a population against background alone, the classical
# fit, and each source's share of the signal. This is one sky; change the `seed` for another.

# %%
with working("Searching; the first run compiles"):
    catalog = stacking.simulated_catalog(n_sources, seed)
    release, true_flux = stacking.with_signal(
        stacking.simulated_release(), catalog, n_signal, scatter_dex=scatter, seed=seed
    )
    analysis = stacking.Analysis(catalog, release, stacking.Options(gamma=2.5, scatter=scatter))
    resources = stacking.Resources(workers=1, progress=show_progress)
    result = stacking.stack(analysis, trials=2000, seed=seed, resources=resources)
print(*text.stack_lines(result.summary), f"True flux: {true_flux.sum():.3g}.", sep="\n")
out.figure("start_sources", *flux_plots.contribution_plot(result), CAPTIONS["contributions"])

# %% [markdown]
# ## What made this event?
#
# A shower and a track deposit the same energy. The shower holds most of its neutrino's energy, but
# the track's muon carries much of it out of the detector. These are the paper's equations.

# %%
pair = {"id": ["A", "B"], "energy": [deposit, deposit], "topology": ["shower", "track"]}
with working("Inferring; the first run compiles"):
    events = flavor.read_events(pair)
    found = flavor.infer(events, "as-printed")
show_table(found, **event_layout(events, found))
figure = plt.figure(figsize=(event_figure_size(2)[0], 1.8))
draw_events(figure, found, flavor.energy_posteriors(events, "as-printed"))
out.figure("start_events", figure, found, "The posteriors of two made-up events.")

# %% [markdown]
# ## Where to go next
#
# **With your own data.** Each of these runs as it stands, and takes your files in its first cell.
#
# | Notebook | Answers |
# |---|---|
# | [Your catalogue](your_catalogue.ipynb) | Do my sources emit neutrinos, and how many at most? |
# | [Your sensitivity](your_sensitivity.ipynb) | How bright must they be to be seen? |
# | [Your transients](your_transients.ipynb) | Did they emit while they flared? |
# | [Your events](your_events.ipynb) | What energy, flavour and origin did each event have? |
#
# **The deep-stacking paper:** [the method](stacking_2_method.ipynb),
# [luminosities from counts](stacking_3_counting.ipynb) (Figure 1),
# [the simulation](stacking_4_1_simulation.ipynb),
# [detecting the population](stacking_4_2_detection.ipynb) (Figure 2), and
# [beyond the paper](stacking_5_beyond.ipynb).
#
# **The flavour paper:** [the fluxes](flavor_2_fluxes.ipynb),
# [scattering](flavor_3_scattering.ipynb), [tau decay](flavor_4_tau_decay.ipynb),
# [the deposit](flavor_5_deposit.ipynb), [the inference](flavor_6_analysis.ipynb) and
# [the results](flavor_7_results.ipynb) (Tables 4 and 5). Then come
# [the physical model](flavor_physical.ipynb) and [the flavour ratio](flavor_ratio.ipynb).
#
# Each notebook has a twin that ends in `.py`, which saving keeps in step. `nubayes reproduce` runs
# them all, and binds them into one page that sets each of the papers' claims beside our result.

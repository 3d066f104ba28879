# %% [markdown]
# # Your sensitivity
#
# How bright must your sources be to be seen? This uses only scrambles of the data, so it can guide
# your choices without spoiling the search. Set `catalog` and `data` as in
# [your catalogue](your_catalogue.ipynb). Without them, sources and events are simulated. Results go
# to a folder in `results/your_sensitivity` that is named after the catalogue.
#
# `nubayes sensitivity CATALOG --data DIR --out DIR` does the same from the command line.

# %% tags=["parameters"]
catalog = None
data = None
columns = None  # For read_catalog, such as {"weight": "L / dist**2", "where": "z < 0.05"}.
completeness = None  # The share of their population's flux that the sources give.
seasons = []
gamma = 2.5  # The analysis's index: 1 to 4, or "free".
scatter = 0.5  # The analysis's scatter: dex, or "free".
options = None  # For Options, such as {"psf": "gaussian"}.
inject_gamma = None  # The true index. By default gamma, or 2.5 if that is free.
differential = True
true_scatters = [0.0, 0.5, 1.0]  # dex. An empty list skips the last figure.
precision = 0.05  # The relative Monte Carlo error to reach.
seed = 0
workers = None
scheduler = None  # The address of a Dask scheduler.

# %%
from nubayes import stacking
from nubayes.checks import Settings, check
from nubayes.kit.progress import show_progress, working
from nubayes.reports import flux_plots
from nubayes.reports import stacking_plots as plots
from nubayes.reports import stacking_text as text
from nubayes.reports.notebook import outputs_of
from nubayes.reports.stacking_captions import CAPTIONS

with working("Reading the inputs"):
    reading = {"completeness": completeness} | check("columns", columns, Settings)
    choices = {"gamma": gamma, "scatter": scatter} | check("options", options, Settings)
    analysis = stacking.Analysis(
        stacking.open_catalog(catalog, **reading),
        stacking.open_release(data, seasons),
        stacking.Options(**choices),
    )
store = analysis.cached_trials if data else None
resources = stacking.Resources(workers, scheduler, store, show_progress)
shared = {"precision": precision, "seed": seed, "resources": resources}

# %% [markdown]
# ## Sensitivity and discovery potential
#
# At the sensitivity, 90% of trials exceed the background's median. The fit's median is often TS =
# 0, which fewer than half of the background trials exceed; the odds are then held to the same rate.
# At a discovery potential, half exceed the value that the background reaches with the one-sided
# probability of 3σ or 5σ. Those values are measured by importance sampling, not extrapolated. Here
# the true fluxes follow the weights exactly, which favours the classical fit.

# %%
with working("Injecting signals"):
    result = stacking.sensitivity(
        analysis, inject_gamma=inject_gamma, differential=differential, **shared
    )
summary = result.summary
print(summary["verdict"], text.injected_line(summary), *summary["notes"], sep="\n")
out = outputs_of("results/your_sensitivity", analysis, summary)
out.json("your_sensitivity", summary)
out.figure("your_sensitivity_spectrum", *flux_plots.spectrum_plot(result), CAPTIONS["reach"])
caption = f"{text.flux_meaning(summary)} {text.diffuse_meaning(summary)}"
table = text.sensitivity_table(summary)
out.table("your_sensitivity_table", table, caption, text.sensitivity_headings(summary))

# %% [markdown]
# ## By decade of energy

# %%
if differential:
    drawn = plots.differential_plot(result.differential)
    out.figure("your_sensitivity_differential", *drawn, CAPTIONS["differential"])

# %% [markdown]
# ## When the weights are wrong
#
# The true fluxes now scatter about the weights, at a fixed total. The odds can follow a source that
# outshines its weight; the classical fit cannot.

# %%
if true_scatters:
    found = stacking.discovery_by_scatter(
        analysis, true_scatters, inject_gamma=inject_gamma, **shared
    )
    caption = "The flux for a 5σ discovery, with Monte Carlo errors, and the odds' advantage."
    out.figure("your_sensitivity_scatter", *plots.discovery_plot(found), caption)

# %% [markdown]
# Next: search with [your catalogue](your_catalogue.ipynb).

# %% [markdown]
# # Your sensitivity
#
# How bright must your sources be to be seen? This uses only scrambles of the data, so it can guide
# your choices without spoiling the search. Set `catalog` and `data` as in *Your catalogue*. Without
# them, sources and events are simulated.
#
# `nubayes sensitivity CATALOG --data DIR --out DIR` does the same from the command line.

# %% tags=["parameters"]
catalog = None
data = None
columns = None  # For read_catalog, such as {"weight": "L / dist**2", "where": "z < 0.05"}.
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
import matplotlib.pyplot as plt

from nubayes import stacking
from nubayes.io.output import write_json
from nubayes.kit.figures import save_figure, save_table, use_style
from nubayes.reports import stacking_plots as plots
from nubayes.reports import stacking_text as text

use_style()
analysis = stacking.Analysis(
    stacking.open_catalog(catalog, **(columns or {})),
    stacking.open_release(data, seasons),
    stacking.Options(gamma=gamma, scatter=scatter, **(options or {})),
)
resources = stacking.Resources(workers, scheduler, analysis.cached_trials if data else None)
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
result = stacking.sensitivity(
    analysis, inject_gamma=inject_gamma, differential=differential, **shared
)
summary = result.summary
write_json("your_sensitivity.json", summary)
print(*summary["notes"], text.injected_line(summary), text.flux_meaning(summary), sep="\n")
table = text.sensitivity_table(summary)
save_table(table.assign(simulated=summary["simulated"]), "your_sensitivity_table")
text.rounded(table)

# %% [markdown]
# ## By decade of energy
#
# The sensitivity to a spectrum of index 2 that is confined to each decade.

# %%
if differential:
    figure, numbers = plots.differential_plot(result.differential)
    save_figure(figure, "your_sensitivity_differential", numbers)
    plt.show()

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
    figure, numbers = plots.discovery_plot(found)
    save_figure(figure, "your_sensitivity_scatter", numbers)
    plt.show()

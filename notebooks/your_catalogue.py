# %% [markdown]
# # Your catalogue
#
# Do your sources emit neutrinos? Set `catalog` to a table with `ra` and `dec`, and `data` to a
# public IceCube release (`nubayes fetch --out tracks`). Without them, the notebook makes up
# sources and events, and every output says so.
#
# `nubayes stack CATALOG --data DIR --out DIR` does the same from the command line.

# %% tags=["parameters"]
catalog = None
data = None
columns = None  # For read_catalog, such as {"weight": "L / dist**2", "where": "z < 0.05"}.
seasons = []  # Such as ["IC79", "IC86_I"]; all by default.
gamma = "free"  # The spectral index: 1 to 4, or "free".
scatter = 0.5  # Of the fluxes about the weights: dex, or "free".
options = None  # For Options, such as {"cutoff": 1e6, "scaling": "weight"}.
spectrum_file = None  # A table of energy and flux, in place of the power law.
trials = None  # By default, until the p-value is known to 10%.
frequentist_limits = False
scanned = 3  # So many sources of the largest weight are also tested alone.
seed = 0
workers = None
scheduler = None  # The address of a Dask scheduler.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from nubayes import stacking
from nubayes.io.output import write_json
from nubayes.kit.figures import save_figure, save_table, use_style
from nubayes.reports import stacking_plots as plots
from nubayes.reports import stacking_text as text

use_style()

# %% [markdown]
# ## The search
#
# Decide on the weights, the scatter and the index *before* you look at the result: each choice that
# you try is a trial. `columns` chooses rows and weights: `where` is a condition on the table's
# columns, and `weight` is a column or arithmetic on columns.
#
# With real data, finished trials are kept in the cache folder, so a run that
# is interrupted goes on where it stopped.

# %%
sources = stacking.open_catalog(catalog, **(columns or {}))
release = stacking.open_release(data, seasons)
if not catalog and not data:
    release, _ = stacking.with_signal(release, sources, 20, scatter_dex=0.5, seed=seed)
spectrum = stacking.read_spectrum(spectrum_file) if spectrum_file else ()
model = stacking.Options(gamma=gamma, scatter=scatter, spectrum=spectrum, **(options or {}))
analysis = stacking.Analysis(sources, release, model)
resources = stacking.Resources(workers, scheduler, analysis.cached_trials if data else None)

result = stacking.stack(
    analysis, trials=trials, limits=frequentist_limits, seed=seed, resources=resources
)
write_json("your_catalogue.json", result.summary)
save_table(text.stack_row(result.summary), "your_catalogue_summary")
print(*result.summary["notes"], *text.stack_lines(result.summary), sep="\n")

# %%
if result.calibration:
    figure, numbers = plots.trial_plot(result)
    save_figure(figure, "your_catalogue_trials", numbers)
    plt.show()

# %% [markdown]
# ## Flux and upper limits
#
# The flux is positive by construction. Only a small p-value makes it a detection; otherwise quote
# an upper limit, with its index and the energies that it speaks for.

# %%
figure, numbers = plots.posterior_plot(result)
save_figure(figure, "your_catalogue_posterior", numbers)
plt.show()

limits = text.limit_table(result.summary)
save_table(limits, "your_catalogue_limits")
text.rounded(limits)

# %% [markdown]
# ## Sources and events

# %%
figure, numbers = plots.sky_map(result.sources)
save_figure(figure, "your_catalogue_sky", numbers)
plt.show()

ranked = result.sources.sort_values("n_signal", ascending=False)
save_table(ranked, "your_catalogue_sources")
text.rounded(ranked[["name", "n_signal", "n_signal_sd", "flux_median", "flux_upper_90"]].head(8))

# %%
likely = result.events[result.events["probability"] >= 0.1]
save_table(likely, "your_catalogue_events")
likely[["mjd", "log_energy", "error", "source", "offset", "probability"]].head(8).round(2)

# %% [markdown]
# ## Single sources
#
# Each source alone, with a p-value that is corrected for the length of the list. The list is chosen
# by weight, not by the result above, which would spoil the correction.

# %%
table = pd.DataFrame()
if scanned:
    chosen = sources.select(np.argsort(-sources.weight, kind="stable")[:scanned])
    singles = stacking.Analysis(chosen, analysis.detector, model)
    table = stacking.scan(singles, trials=trials, seed=seed, resources=resources).sources
    save_table(table, "your_catalogue_scan")
    table = text.scan_table(table)
text.rounded(table.filter(["name", "n_s", "ts", "log_odds", "p_local", "p_global"]))

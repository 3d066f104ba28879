# %% [markdown]
# # Your catalogue
#
# Do your sources emit neutrinos? Set `catalog` to a file or a pandas frame with `ra` and `dec`, and
# `data` to a public IceCube release (`nubayes fetch --out tracks`). Without them, the notebook
# makes up sources and events, and every output says so. [The method](stacking_2_method.ipynb)
# explains the statistics.
#
# `nubayes stack CATALOG --data DIR --out DIR` does the same from the command line.

# %% tags=["parameters"]
catalog = None
data = None
columns = None  # For read_catalog, such as {"weight": "L / dist**2", "where": "z < 0.05"}.
completeness = None  # The share of their population's flux that the sources give.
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
import numpy as np
from pydantic import NonNegativeInt

from nubayes import stacking
from nubayes.checks import Settings, check
from nubayes.kit.outputs import show_table
from nubayes.kit.progress import show_progress, working
from nubayes.reports import flux_plots
from nubayes.reports import stacking_plots as plots
from nubayes.reports import stacking_text as text
from nubayes.reports.notebook import outputs_of
from nubayes.reports.stacking_captions import CAPTIONS, layout

# %% [markdown]
# ## The search
#
# Decide on the weights, the scatter and the index *before* you look at the result: each choice that
# you try is a trial. `columns` chooses rows and weights: `where` is a condition on the table's
# columns, and `weight` is a column or arithmetic on columns.
#
# Results go to a folder in `results/your_catalogue` that is named after the catalogue. A run with
# other inputs or options gets a folder of its own. With real data, finished trials are kept in the
# cache folder, so a run that is interrupted goes on where it stopped.

# %%
scanned = check("scanned", scanned, NonNegativeInt)
seed = check("seed", seed, NonNegativeInt)
with working("Reading the inputs"):
    reading = {"completeness": completeness} | check("columns", columns, Settings)
    sources = stacking.open_catalog(catalog, **reading)
    release = stacking.open_release(data, seasons)
    if catalog is None and data is None:
        release, _ = stacking.with_signal(release, sources, 20, scatter_dex=0.5, seed=seed)
    spectrum = () if spectrum_file is None else stacking.read_spectrum(spectrum_file)
    choices = {"gamma": gamma, "scatter": scatter, "spectrum": spectrum}
    model = stacking.Options(**choices | check("options", options, Settings))
    analysis = stacking.Analysis(sources, release, model)
store = analysis.cached_trials if data else None
resources = stacking.Resources(workers, scheduler, store, show_progress)

with working("Searching"):
    result = stacking.stack(
        analysis, trials=trials, limits=frequentist_limits, seed=seed, resources=resources
    )
summary = result.summary
print(*text.stack_lines(summary), *summary["notes"], sep="\n")
out = outputs_of("results/your_catalogue", analysis, summary)
out.json("your_catalogue", summary)
out.save("your_catalogue_summary", text.stack_row(summary))

# %%
if result.calibration:
    out.figure("your_catalogue_trials", *plots.trial_plot(result), CAPTIONS["trials"])

# %% [markdown]
# ## Flux and upper limits
#
# The first figure shows a credible band for a detection, and otherwise the upper limits. Quote a
# limit with its index and the energies that it speaks for.

# %%
out.figure("your_catalogue_spectrum", *flux_plots.spectrum_plot(result), CAPTIONS["spectrum"])
caption = f"{CAPTIONS['limits']} {text.diffuse_meaning(summary)}"
out.table("your_catalogue_limits", text.limit_table(summary), caption, text.limit_headings(summary))
out.figure("your_catalogue_posterior", *plots.posterior_plot(result), CAPTIONS["posterior"])
if result.likelihood is not None:
    drawn = flux_plots.likelihood_plot(result)
    out.figure("your_catalogue_likelihood", *drawn, CAPTIONS["likelihood"])

# %% [markdown]
# ## Sources and events
#
# The files hold every row, and `result.sources` and `result.events` are pandas frames.

# %%
drawn = flux_plots.contribution_plot(result)
out.figure("your_catalogue_contributions", *drawn, CAPTIONS["contributions"])
out.figure("your_catalogue_sky", *plots.sky_map(result.sources), CAPTIONS["sky"])

ranked = result.sources.sort_values("n_signal", ascending=False)
shown = layout("sources", text.source_table(result), text.flux_meaning(summary, summed=False))
out.table("your_catalogue_sources", ranked, rows=8, **shown)
likely = result.events[result.events["probability"] >= 0.1]
out.table("your_catalogue_events", likely, rows=8, **layout("events", likely))

# %% [markdown]
# ## Single sources
#
# Each source alone, with a p-value that is corrected for the length of the list. The list is chosen
# by weight, not by the result above, which would spoil the correction.

# %%
if scanned:
    chosen = sources.select(np.argsort(-sources.weight, kind="stable")[:scanned])
    singles = stacking.Analysis(chosen, analysis.detector, model)
    found = stacking.scan(singles, trials=trials, seed=seed, resources=resources)
    print(found.summary["verdict"])
    out.save("your_catalogue_scan", found.sources)
    table = text.scan_table(found.sources)
    show_table(table, **layout("scan", table))

# %% [markdown]
# Next: [your sensitivity](your_sensitivity.ipynb), or [your transients](your_transients.ipynb).

# %% [markdown]
# # Your transients
#
# Did supernovae, tidal disruptions or flares emit neutrinos while they shone? Give each source a
# window in the columns `start` and `stop`, as MJD or ISO dates, or give a `start` and a `duration`
# in `columns`. Set `catalog` and `data` as in [your catalogue](your_catalogue.ipynb). Without them,
# sources and events are simulated. Results go to a folder in `results/your_transients` that is
# named after the catalogue.
#
# `nubayes stack` and `nubayes sensitivity` read the same columns.

# %% tags=["parameters"]
catalog = None
data = None
columns = None  # For read_catalog, such as {"start": "t0", "duration": "10 d", "distance": "d"}.
seasons = []
gamma = 2.0  # 1 to 4, or "free".
scatter = 0.5  # dex, or "free".
options = None  # For Options.
trials = 2000  # None: until the p-value is known to 10%.
seed = 0
workers = None
scheduler = None  # The address of a Dask scheduler.

# %%
from dataclasses import replace

import numpy as np
from pydantic import NonNegativeInt

from nubayes import stacking
from nubayes.checks import Settings, check
from nubayes.errors import InputError
from nubayes.kit.progress import show_progress, working
from nubayes.reports import flux_plots
from nubayes.reports import stacking_plots as plots
from nubayes.reports import stacking_text as text
from nubayes.reports.notebook import outputs_of
from nubayes.reports.stacking_captions import CAPTIONS, layout

# %% [markdown]
# ## The windows
#
# A source's flux is constant within its window and zero outside. Its expected events follow the
# detector's livetime in the window, so a weight is a flux, not a fluence. For sources of equal
# *energy* output, divide the weights by the windows' lengths.

# %%
with working("Reading the inputs"):
    sources = stacking.open_catalog(catalog, **check("columns", columns, Settings))
    release = stacking.open_release(data, seasons)
if catalog is None:
    rng = np.random.default_rng(check("seed", seed, NonNegativeInt))
    first = release.seasons[0].uptime[0, 0]
    start = first + rng.uniform(-20, 700, len(sources))
    sources = replace(sources, start=start, stop=start + 10 ** rng.uniform(-1, 2, len(sources)))
    if data is None:
        release, _ = stacking.with_signal(release, sources, 8, gamma=2.0, seed=seed)
if sources.start is None:
    raise InputError("The catalogue has no time windows. Add start, and stop or a duration.")
choices = {"gamma": gamma, "scatter": scatter} | check("options", options, Settings)
with working("Setting up the detector"):
    analysis = stacking.Analysis(sources, release, stacking.Options(**choices))
print(*analysis.notes, sep="\n")

# %% [markdown]
# ## The search
#
# A scramble gives each event a new time in a good run, and turns its right ascension with the
# sidereal day. It keeps its direction in the detector, whose uneven response in azimuth matters for
# windows shorter than a day. The p-value comes from plain scrambles only.

# %%
store = analysis.cached_trials if data else None
resources = stacking.Resources(workers, scheduler, store, show_progress)
with working("Searching"):
    result = stacking.stack(analysis, trials=trials, seed=seed, resources=resources)
summary = result.summary
print(*text.stack_lines(summary), sep="\n")
out = outputs_of("results/your_transients", analysis, summary)
out.json("your_transients", summary)
out.save("your_transients_summary", text.stack_row(summary))
if result.calibration:
    out.figure("your_transients_trials", *plots.trial_plot(result), CAPTIONS["trials"])

# %% [markdown]
# ## The flux
#
# It is the flux within the windows, while the diffuse flux shines all the time.

# %%
out.figure("your_transients_spectrum", *flux_plots.spectrum_plot(result), CAPTIONS["spectrum"])
if result.likelihood is not None:
    drawn = flux_plots.likelihood_plot(result)
    out.figure("your_transients_likelihood", *drawn, CAPTIONS["likelihood"])

# %% [markdown]
# ## The likeliest events

# %%
likely = result.events[result.events["probability"] >= 0.1]
out.table("your_transients_events", likely, rows=8, **layout("events", likely))

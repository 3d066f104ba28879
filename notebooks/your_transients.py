# %% [markdown]
# # Your transients
#
# Did supernovae, tidal disruptions or flares emit neutrinos while they shone? Give each source a
# window in the columns `start` and `stop`, as MJD or ISO dates, or give a `start` and a `duration`
# in `columns`. Set `catalog` and `data` as in *Your catalogue*. Without them, sources and events
# are simulated.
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

import matplotlib.pyplot as plt
import numpy as np

from nubayes import stacking
from nubayes.errors import InputError
from nubayes.io.output import write_json
from nubayes.kit.figures import save_figure, save_table, use_style
from nubayes.reports import stacking_plots as plots
from nubayes.reports import stacking_text as text

use_style()

# %% [markdown]
# ## The windows
#
# A source's flux is constant within its window and zero outside. Its expected events follow the
# detector's livetime in the window, so a weight is a flux, not a fluence. For sources of equal
# *energy* output, divide the weights by the windows' lengths.

# %%
sources = stacking.open_catalog(catalog, **(columns or {}))
release = stacking.open_release(data, seasons)
if not catalog:
    rng, first = np.random.default_rng(seed), release.seasons[0].uptime[0, 0]
    start = first + rng.uniform(-20, 700, len(sources))
    sources = replace(sources, start=start, stop=start + 10 ** rng.uniform(-1, 2, len(sources)))
    if not data:
        release, _ = stacking.with_signal(release, sources, 8, gamma=2.0, seed=seed)
if sources.start is None:
    raise InputError("The catalogue has no time windows. Add start, and stop or a duration.")
model = stacking.Options(gamma=gamma, scatter=scatter, **(options or {}))
analysis = stacking.Analysis(sources, release, model)
print(*analysis.notes, sep="\n")

# %% [markdown]
# ## The search
#
# A scramble gives each event a new time in a good run, and turns its right ascension with the
# sidereal day. It keeps its direction in the detector, whose uneven response in azimuth matters for
# windows shorter than a day. The p-value comes from plain scrambles only.

# %%
resources = stacking.Resources(workers, scheduler, analysis.cached_trials if data else None)
result = stacking.stack(analysis, trials=trials, seed=seed, resources=resources)
write_json("your_transients.json", result.summary)
save_table(text.stack_row(result.summary), "your_transients_summary")
print(*text.stack_lines(result.summary), sep="\n")
if result.calibration:
    figure, numbers = plots.trial_plot(result)
    save_figure(figure, "your_transients_trials", numbers)
    plt.show()

# %% [markdown]
# ## The likeliest events

# %%
likely = result.events[result.events["probability"] >= 0.1]
save_table(likely, "your_transients_events")
likely[["mjd", "log_energy", "error", "source", "offset", "probability"]].head(8).round(2)

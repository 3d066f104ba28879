# %% [markdown]
# # Your events
#
# What energy, flavour and origin did each of your events have? Set `events_file` to a file or a
# pandas frame with these columns. Without one, the notebook uses the 50 events of the flavour
# paper. [The physical model](flavor_physical.ipynb) explains the inference.
#
# | Column | Meaning |
# |---|---|
# | `energy` | The deposited energy, in TeV unless the heading gives a unit |
# | `topology` | `shower` (or `cascade`), `track` or `double cascade` |
# | `id` | Optional: a name |
# | `sigma` | Optional: the deposit's error, else 15% |
# | `dec` | Optional: the declination in degrees, else an average over the sky |
#
# Results go to a folder in `results/your_events` that is named after the file. A run with other
# events or settings gets a folder of its own.
# `nubayes flavor EVENTS --out DIR` does the same from the command line.

# %% tags=["parameters"]
events_file = None
model_name = "physical"
settings = None  # For example {"index": 2.87, "flavor_ratio": [1, 2, 2]}.
threshold = 60.0  # TeV: the least deposit in the fit of the flavour ratio.
events_shown = 50
seed = 0

# %%
from dataclasses import asdict

import matplotlib.pyplot as plt
from IPython.display import display
from pydantic import NonNegativeInt

from nubayes import __version__, flavor
from nubayes.arrays import digest
from nubayes.checks import Settings, check
from nubayes.flavor import population, triangle
from nubayes.kit.outputs import Outputs, show_table
from nubayes.kit.progress import show_progress, working
from nubayes.reports import flavor as report
from nubayes.reports.flavor_plots import draw_events, draw_triangle, event_figure_size, thin_lattice

# %% [markdown]
# ## The result, and what is assumed

# %%
events_shown = check("events_shown", events_shown, NonNegativeInt)
with working("Inferring"):
    events = flavor.paper_events() if events_file is None else flavor.read_events(events_file)
    model = flavor.get_model(model_name, **check("settings", settings, Settings))
    choices = flavor.FlavorOptions(threshold=threshold, seed=seed)
    result = flavor.analyse(events, model, choices, progress=show_progress)
model, results, summary = result.model, result.table, result.summary
print(summary["verdict"], *summary["notes"], *summary["assumptions"], sep="\n- ")

rows = digest([events.id.astype(str), events.energy, events.sigma, events.topology, events.zenith])
identity = {"events": rows, "model": asdict(model), **asdict(choices), "version": __version__}
out = Outputs("results/your_events", events.origin["name"], identity)

# %% [markdown]
# ## Each event
#
# A row that cannot be inferred is blank. The file gives its `reason`.

# %%
out.table("your_events_results", results, rows=events_shown, **report.event_layout(events, results))

# %%
shown = results[results["reason"] == ""].head(events_shown)
if len(shown):
    figure = plt.figure(figsize=event_figure_size(len(shown)))
    draw_events(figure, shown, flavor.energy_posteriors(events[shown.index.to_numpy()], model))
    columns = ["id", "topology", "energy", "energy_q05", "energy_q50", "energy_q95"]
    columns += ["p_e", "p_mu", "p_tau", "p_astro", "reason"]
    out.figure("your_events_posteriors", figure, shown[columns], "Each event's posterior.")

# %% [markdown]
# ## The flavour ratio of the flux
#
# This needs the physical model, and a list that holds *every* event of its selection above the
# threshold. For a few chosen events it means nothing.

# %%
if (fit := result.fit) is not None:
    lattice = triangle.credibility_map(fit.draws)
    figure = plt.figure(figsize=(5.6, 3.3))
    figure.legend(handles=draw_triangle(figure, lattice), loc="outside right upper")
    out.figure("your_events_triangle", figure, thin_lattice(lattice), report.TRIANGLE_CAPTION)
    display(report.fit_table(fit))
    show_table(report.scenario_table(lattice), **report.SCENARIO_LAYOUT)
else:
    print(f"Not fitted: it needs the physical model and {population.LEAST_EVENTS} events to count.")

# %% [markdown]
# ## Before you publish
#
# Quote the energy's quantiles with the spectral index that you assumed, and try another index in
# `settings`. Each event's flavour probabilities assume the flavour ratio of the prior, so their sum
# is not a measurement of that ratio.

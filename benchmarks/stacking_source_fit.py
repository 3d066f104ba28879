"""What the source normalisation adds to a trial, for the brightest sources of 4LAC.

Trials run without the fit, with it, and with the hand-over alone: the workers send the fit's tables
to this process, as they do for a GPU, and nothing is fitted. With one worker, the tables are only
built. Wall times need an idle machine. This process's CPU time shows how many workers it can serve.
"""

import time
from functools import partial
from types import SimpleNamespace

from paper_timing import milliseconds, ratio

# isort: split
import numpy as np
from stacking_inputs import brightest, parser

from nubayes.stacking import Analysis, Options, Resources
from nubayes.stacking.trials.runner import Runner
from nubayes.stacking.trials.series import LastStep
from nubayes.stacking.trials.skies import Trials

ROUNDS = 4


def seconds_each(analysis, last_step, workers, count):
    """Return a trial's wall time and this process's CPU time in each round, after a warm-up."""
    search = SimpleNamespace(columns=analysis.columns, tests=analysis.tests, last_step=last_step)
    clocks = []
    with Runner(analysis, 0, Resources(workers)) as runner:
        for done in range(ROUNDS + 1):
            Trials(search, runner.run).plain((done + 1) * count)
            clocks.append((time.perf_counter(), time.process_time()))
    return np.diff(clocks, axis=0).T / count


if __name__ == "__main__":
    command = parser(__doc__)
    command.add_argument("--sources", type=int, nargs="+", default=[120, 1000])
    command.add_argument("--trials", type=int, default=1000, help="In each round.")
    command.add_argument("--device", default="cpu")
    arguments = command.parse_args()
    run = partial(seconds_each, workers=arguments.workers, count=arguments.trials)
    no_fit = LastStep("source_ts", lambda problems: np.zeros(len(problems)))
    for size in arguments.sources:
        plain = Analysis(brightest(size), arguments.release)
        options = Options(source_fit=True, device=arguments.device)
        fitted = Analysis(plain.catalog, plain.detector, options)
        times = {
            "without the fit": run(plain, None),
            f"with it on {arguments.device}": run(fitted, fitted.last_step),
            "the hand-over alone": run(fitted, no_fit),
        }
        for label, (wall, here) in times.items():
            print(
                f"{size} sources, {label}: {milliseconds(wall)}, "
                f"{ratio(wall, times['without the fit'][0])} times; "
                f"CPU in this process {milliseconds(here)}",
                flush=True,
            )

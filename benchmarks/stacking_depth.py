"""Time and memory of deep catalogues, beside an earlier version in the same run, on one thread.

Each measurement has a process of its own. The 500,000 sources are simulated.
"""

import os

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from stacking_inputs import brightest, parser, write_catalog
from stacking_trials import ours

from nubayes.stacking import Analysis, read_release, simulated_catalog

SIMULATED = 500_000


def trial(release, size):
    """Print the seconds of a trial, their error, and the peak memory in GB."""
    catalog = simulated_catalog(size) if size == SIMULATED else brightest(size)
    mean, error = ours(Analysis(catalog, read_release(release)), seconds=10)
    print(mean, error, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)


def time_trial(python, release, size):
    line = [python, __file__, release, "--trial", str(size)]
    mean, error, memory = map(float, subprocess.check_output(line).split())
    return mean, f"{1e3 * mean:.0f} +- {1e3 * error:.0f} ms, {memory:.2f} GB"


def time_posterior(python, release, size):
    """Return the wall time of `stack --trials 0`, and that with its draws in words."""
    with tempfile.TemporaryDirectory() as folder:
        catalog, out = (
            write_catalog(brightest(size), Path(folder, "sources.csv")),
            Path(folder, "out"),
        )
        flags = ["--data", release, "--out", out, "--trials", "0", "--workers", "1"]
        line, began = [python, "-m", "nubayes", "stack", catalog, *flags], time.perf_counter()
        subprocess.run(line, check=True, capture_output=True)
        seconds = time.perf_counter() - began
        found = json.loads((out / "result.json").read_text())["sampler"]["diagnostics"]
    draws = ", ".join(f"{found[name]['ess']:.0f} of {name}" for name in ("flux", "gamma"))
    return seconds, f"{seconds:.1f} s, effective draws: {draws}"


if __name__ == "__main__":
    command = parser(__doc__)
    command.add_argument("--earlier", help="A Python that has the earlier version installed.")
    command.add_argument("--trial", type=int, help="Only time a trial of so many sources.")
    arguments = command.parse_args()
    if arguments.trial:
        sys.exit(trial(arguments.release, arguments.trial))
    pythons = [sys.executable, *filter(None, [arguments.earlier])]
    for python in pythons:  # Fill the caches of kernels and tables.
        time_posterior(python, arguments.release, 3407 if python == sys.executable else 30)
    jobs = [(time_trial, size) for size in (3407, 52835, SIMULATED)]
    for measure, size in [*jobs, (time_posterior, 3407), (time_posterior, 52835)]:
        used = pythons[:1] if size == SIMULATED else pythons
        seconds, texts = zip(*(measure(p, arguments.release, size) for p in used), strict=True)
        ratio = f"; {seconds[1] / seconds[0]:.1f} times as long" if len(used) > 1 else ""
        print(f"{measure.__name__} {size}: {'; earlier '.join(texts)}{ratio}", flush=True)

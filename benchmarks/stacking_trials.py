"""CPU time of one background trial, beside SkyLLH's in the same run, on one thread each.

Ours computes the odds at 0.5 dex and the classical fit; SkyLLH's only the fit.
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

import numpy as np
from stacking_inputs import SHARED, brightest, parser, write_catalog

from nubayes.stacking import Analysis, Options, read_release

MOST_PEER_SOURCES = 1000  # Beyond, SkyLLH needs minutes and gigabytes.
WARM_UP = 3  # Trials that are not timed, as they compile kernels and fill tables.


def ours(analysis, seconds):
    """Return the mean CPU seconds of a trial, and its error."""
    rng, times = np.random.default_rng(0), []
    for _ in range(WARM_UP):
        analysis.statistics(analysis.field.scrambled(rng))
    while sum(times) < seconds or len(times) < 5:
        began = time.process_time()
        analysis.statistics(analysis.field.scrambled(rng))
        times.append(time.process_time() - began)
    return np.mean(times), np.std(times, ddof=1) / np.sqrt(len(times))


def skyllh(release, catalog, index, seconds):
    with tempfile.TemporaryDirectory() as folder:
        path = write_catalog(catalog, Path(folder, "catalog.csv"))
        script = SHARED / "peers" / "skyllh_stacking.py"
        command = [sys.executable, script, release, path, index, str(seconds)]
        return json.loads(subprocess.check_output(command).splitlines()[-1])


if __name__ == "__main__":
    command = parser(__doc__)
    command.add_argument("--sources", type=int, nargs="+", default=[1, 120, 1000, 3407, 52835])
    command.add_argument("--seconds", type=float, default=8.0, help="For each measurement.")
    arguments = command.parse_args()
    release = read_release(arguments.release)
    for size in arguments.sources:
        catalog = brightest(size)
        for index, gamma in (("fixed", 2.5), ("free", "free")):
            mean, error = ours(Analysis(catalog, release, Options(gamma=gamma)), arguments.seconds)
            memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            line = (
                f"{size}, index {index}: {1e3 * mean:.3g} +- {1e3 * error:.1g} ms, {memory:.2f} GB"
            )
            if size <= MOST_PEER_SOURCES:
                peer = skyllh(arguments.release, catalog, index, arguments.seconds)
                each = peer["cpu_seconds_per_trial"]
                line += f"; SkyLLH {1e3 * each:.4g} ms, {each / mean:.1f} times as long"
            print(line, flush=True)

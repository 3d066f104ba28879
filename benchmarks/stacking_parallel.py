"""Times and memory of `nubayes stack` for 120 sources, on several numbers of workers and on Dask.

Run it on an idle Linux machine with two cores or more. Memory is the proportional set size, in
which the processes that share a page each count their part of it. Dask's workers are not the
command's children, so neither their CPU time nor their memory is counted.
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from distributed import LocalCluster
from stacking_inputs import brightest, parser, write_catalog


def measure(line):
    """Run a command. Return its wall and CPU seconds, and the most megabytes of its children."""
    began, spent, most = time.perf_counter(), psutil.Process().cpu_times(), 0
    with psutil.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as command:
        while command.poll() is None:
            with suppress(psutil.Error):  # A process has just ended, or the command has not yet.
                most = max(most, sum(c.memory_full_info().pss for c in command.children()))
                command.wait(2)
    if command.returncode:
        raise subprocess.CalledProcessError(command.returncode, line)
    now = psutil.Process().cpu_times()
    cpu = now.children_user + now.children_system - spent.children_user - spent.children_system
    return time.perf_counter() - began, cpu, most / 1e6


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--trials", type=int, default=8000)
    options.add_argument("--counts", type=int, nargs="+", default=[1, 2, 16], help="Of workers.")
    arguments = options.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        catalog = write_catalog(brightest(120), Path(folder, "catalog.csv"))

        def run(label, *flags):
            out = Path(folder, label)
            inputs = [catalog, "--data", arguments.release, "--out", out, "--no-report"]
            wall, cpu, memory = measure([sys.executable, "-m", "nubayes", "stack", *inputs, *flags])
            p_value = json.loads((out / "result.json").read_text())["p_value"]
            costs = f"{wall:.1f} s, {cpu:.1f} s of CPU, {memory:.0f} MB in its workers"
            print(f"{label}: {costs}, p = {p_value}", flush=True)
            return wall

        run("warm-up", "--trials", "0")
        fixed = run("no trials", "--trials", "0")
        trials = ["--trials", str(arguments.trials), "--tails", "plain"]
        walls = {
            f"{count} workers": run(f"{count} workers", *trials, "--workers", str(count))
            for count in arguments.counts
        }
        local = {"host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
            walls["Dask"] = run("Dask", *trials, "--scheduler", cluster.scheduler_address)
    base_label, base = next((k, v) for k, v in walls.items() if k != "1 workers")
    for label, wall in walls.items():
        whole, alone = wall / base, (wall - fixed) / (base - fixed)
        print(f"{label} over {base_label}: {whole:.2f}; the trials alone: {alone:.2f}")

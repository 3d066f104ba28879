"""The trial runner gives the same numbers wherever and however often it runs."""

import multiprocessing
import os
import pickle
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
import psutil
import pytest

from nubayes import cluster as connection
from nubayes.errors import InputError, RunError
from nubayes.processes import is_running
from nubayes.stacking import Analysis, Options, Resources, simulated_catalog
from nubayes.stacking.trials import runner as module
from nubayes.stacking.trials import store
from nubayes.stacking.trials.runner import Runner
from nubayes.stacking.trials.series import Series, one_by_one
from nubayes.stacking.trials.sharing import Shared
from nubayes.stacking.trials.skies import Trials
from nubayes.stacking.trials.workers import on_this_machine


def scrambles(run, analysis):
    return {test: null.values for test, null in Trials(analysis, run).plain(600).items()}


@pytest.fixture(scope="module")
def analysis(detector):
    return Analysis(simulated_catalog(20), detector, Options(gamma=2.5))


@pytest.fixture(scope="module")
def expected(analysis):
    return scrambles(Runner(analysis, 3, Resources(workers=1)).run, analysis)


def test_spawned_workers_give_the_numbers_of_one_process(analysis, expected, monkeypatch):
    monkeypatch.setattr(module, "_POOL_START_SECONDS", 0)
    with Runner(analysis, 3, Resources(workers=2)) as runner:
        np.testing.assert_equal(scrambles(runner.run, analysis), expected)
        assert runner._workers is not None


@pytest.mark.slow
def test_kernels_compiled_anew_for_another_processor_give_the_same_bits(
    analysis, expected, tmp_path
):
    (tmp_path / "analysis").write_bytes(pickle.dumps(analysis))
    script = """
import pathlib, pickle, numpy
from nubayes.stacking import Resources
from nubayes.stacking.trials import runner, skies
analysis = pickle.loads(pathlib.Path("analysis").read_bytes())
found = skies.Trials(analysis, runner.Runner(analysis, 3, Resources(1)).run).plain(600)
numpy.savez("found", **{test: null.values for test, null in found.items()})
"""
    cold = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=cold, check=True)
    with np.load(tmp_path / "found.npz") as found:
        np.testing.assert_equal(dict(found), expected)


def test_tasks_get_batches_and_their_outcomes_come_back_by_name():
    sizes = []

    def task(context, rngs):
        sizes.append(len(rngs))
        return [{"other": -context, "drawn": rng.random()} for rng in rngs]

    found = Runner(2.0, 0, Resources(1)).run(Series("s", task, ("drawn", "other")), 500)
    assert (sum(sizes), max(sizes) > 1) == (500, True)
    assert (len(set(found["drawn"])), set(found["other"])) == (500, {-2.0})


def test_the_source_fit_of_a_batch_is_that_of_each_sky_alone(detector):
    analysis = Analysis(simulated_catalog(20), detector, Options(scatter=1, source_fit=True))
    skies = [analysis.field.scrambled(np.random.default_rng(seed)) for seed in range(30)]
    together = [found["source_ts"] for found in analysis.statistics_of(skies)]
    assert max(together) > 1
    alone = [analysis.statistics(sky)["source_ts"] for sky in skies]
    assert together == pytest.approx(alone, abs=1e-10)


def test_a_store_continues_its_own_series_and_no_other(tmp_path):
    drawn = []

    def task(_, rng):
        drawn.append(rng.random())
        return {"x": drawn[-1]}

    def run(count, seed=0, identity="a", series="s"):
        drawn.clear()
        resources = Resources(1, store=tmp_path / "trials.sqlite")
        return Runner(None, seed, resources, identity).run(
            Series(series, one_by_one(task), ("x",)), count
        )["x"]

    first = run(30)
    np.testing.assert_array_equal(run(50)[:30], first)
    assert len(drawn) == 20
    for other in ({"seed": 1}, {"identity": "b"}, {"series": "t"}):
        run(50, **other)
        assert len(drawn) == 50


def test_a_damaged_or_newer_store_is_refused_and_kept(tmp_path):
    damaged, newer = tmp_path / "damaged", tmp_path / "newer"
    damaged.write_text("no database" * 100)
    with closing(sqlite3.connect(newer)) as database:
        database.execute("PRAGMA user_version = 99")
    for path, message in ((damaged, "Delete it"), (newer, "newer nubayes")):
        before = path.read_bytes()
        with pytest.raises(InputError, match=message):
            Runner(None, 0, Resources(1, store=path)).run(Series("s", None, ("x",)), 1)
        assert path.read_bytes() == before


def test_a_store_that_cannot_be_locked_names_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_LOCK_SECONDS", 0)
    with closing(sqlite3.connect(tmp_path / "trials")) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        with pytest.raises(RunError, match=r"cannot be locked.*NFS and Lustre.*--store"):
            store.TrialStore(tmp_path / "trials").load("s", 1)


def saved(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT count(*) FROM trials").fetchone()[0]


def test_ctrl_c_ends_a_run_after_its_batch_and_keeps_the_earlier_ones(tmp_path):
    sizes = []

    def task(_, rngs):
        if len(sizes) == 2:
            signal.raise_signal(signal.SIGINT)
        sizes.append(len(rngs))
        return [{"x": 0}] * len(rngs)

    with pytest.raises(KeyboardInterrupt):
        Runner(None, 0, Resources(1, store=tmp_path / "t")).run(Series("s", task, ("x",)), 1000)
    assert (len(sizes), saved(tmp_path / "t")) == (3, sum(sizes[:2]))


@pytest.fixture
def handing_out(tmp_path, monkeypatch):
    """Run two trials here and the rest on workers, where `action` comes first."""
    monkeypatch.setattr(module, "_POOL_START_SECONDS", 0)
    monkeypatch.setattr(module, "_HANDOVER_SECONDS", 0)

    def run(action, **resources):
        def task(here, rngs):
            if os.getpid() != here:
                action()
            return [{"x": 0}] * len(rngs)

        with Runner(os.getpid(), 0, Resources(store=tmp_path / "t", **resources)) as runner:
            runner.run(Series("s", task, ("x",)), 3)

    return run


@pytest.fixture(params=["local", pytest.param("dask", marks=pytest.mark.slow)])
def somewhere(request, monkeypatch):
    if request.param == "local":
        return {"workers": 2}
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    return {"scheduler": request.getfixturevalue("cluster")[0]}


def test_workers_that_die_give_a_message_and_keep_the_trials(handing_out, somewhere, tmp_path):
    with pytest.raises(RunError, match="perhaps for lack of memory"):
        handing_out(lambda: os._exit(1), **somewhere)
    assert saved(tmp_path / "t") == 2


def test_workers_with_other_code_run_no_trial(handing_out, somewhere, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "software", lambda package: "nubayes 99")
    with pytest.raises(RunError, match=r"has nubayes [\d.]+\+\w+, Python .*numba.* has nubayes 99"):
        handing_out(lambda: None, **somewhere)
    assert saved(tmp_path / "t") == 2


@pytest.mark.slow
def test_a_lost_scheduler_gives_a_message_and_keeps_the_trials(handing_out, cluster, tmp_path):
    (scheduler,) = (p.pid for p in psutil.Process().children() if "scheduler" in p.cmdline())
    with pytest.raises(RunError, match=r"the scheduler at .* is gone"):
        handing_out(lambda: (os.kill(scheduler, 9), os._exit(1)), scheduler=cluster[0])
    assert saved(tmp_path / "t") == 2


def test_ctrl_c_while_workers_start_leaves_none_to_wait_for(monkeypatch):
    sent = []

    def send(tables):
        if sent:
            raise KeyboardInterrupt
        sent.append(tables)
        return int, ()

    monkeypatch.setattr(Shared, "__reduce__", send, raising=False)
    with pytest.raises(KeyboardInterrupt), on_this_machine(None, 2) as workers:
        workers.executor.submit(int)
    assert (len(sent), multiprocessing.active_children()) == (1, [])


@pytest.mark.slow
def test_workers_end_with_a_killed_parent_where_its_number_lingers(tmp_path, wait_for):
    """On Windows, getppid keeps giving the number of a parent that has ended."""
    script = """
import os
from nubayes.stacking.trials.workers import on_this_machine

def linger():
    parent = os.getppid()
    os.getppid = lambda: parent
    return os.getpid()

with on_this_machine(None, 1) as workers:
    print(workers.executor.submit(linger).result(), flush=True)
    input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        worker = int(parent.stdout.readline())
        assert is_running(worker)
        parent.kill()
        wait_for(lambda: not is_running(worker))


class Parcel:
    """An analysis that leaves a mark in the working folder whenever it is unpacked."""

    def __init__(self, analysis):
        self.analysis = analysis

    def __reduce__(self):
        def unpack(analysis):
            with open("deliveries", "a") as file:  # noqa: PTH123
                file.write("x")
            return analysis

        return unpack, (self.analysis,)


@pytest.mark.slow
def test_dask_gives_the_local_numbers_though_a_worker_is_killed(
    analysis, expected, cluster, wait_for, tmp_path, monkeypatch
):
    monkeypatch.setattr(module, "_BATCH_SECONDS", 0.05)
    (address, workers), done = cluster, [0]

    def slowed(task, context, rngs):
        import time
        from pathlib import Path

        if not hasattr(context, "analysis"):  # Only workers have unpacked it.
            Path("busy").touch()
            time.sleep(0.01 * len(rngs))
        return task(getattr(context, "analysis", context), rngs)

    def run(series, count):
        return runner.run(replace(series, task=partial(slowed, series.task)), count)

    resources = Resources(scheduler=address, progress=lambda count, *_: done.append(count))
    with Runner(Parcel(analysis), 3, resources) as runner, ThreadPoolExecutor() as pool:
        rows = pool.submit(scrambles, run, analysis)
        wait_for(lambda: rows.done() or (tmp_path / "one" / "busy").exists())
        workers["one"].kill()
        assert done[-1] < 600
        np.testing.assert_equal(rows.result(), expected)
    assert [(tmp_path / name / "deliveries").read_text() for name in workers] == ["x", "x"]

"""One process feeds the GPU, in large batches, wherever the rest of the trials runs."""

import signal

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from nubayes.errors import InputError
from nubayes.stacking import Analysis, Options, Resources, scan, simulated_catalog
from nubayes.stacking.engine.source_fit.statistic import solve
from nubayes.stacking.search import analysis as analysis_module
from nubayes.stacking.trials import runner as module
from nubayes.stacking.trials import workers
from nubayes.stacking.trials.runner import Runner
from nubayes.stacking.trials.series import LastStep, Series, one_by_one
from nubayes.stacking.trials.skies import Trials


def analysis_on(device, detector, size=20):
    options = Options(gamma=2.5, scatter=1, source_fit=True, device=device)
    return Analysis(simulated_catalog(size), detector, options)


def scrambles(analysis, resources, count=450):
    with Runner(analysis, 3, resources) as runner:
        return {
            test: null.values for test, null in Trials(analysis, runner.run).plain(count).items()
        }


@pytest.fixture(scope="module")
def expected(detector):
    return scrambles(analysis_on("cpu", detector), Resources(1))


@pytest.fixture
def handed_out(monkeypatch):
    """Send small batches to the workers at once. The list holds their sizes."""
    sizes, submit = [], workers.Workers.submit

    def counted(self, series, seed, trials):
        sizes.append(len(trials))
        return submit(self, series, seed, trials)

    monkeypatch.setattr(workers.Workers, "submit", counted)
    monkeypatch.setattr(module, "_POOL_START_SECONDS", 0)
    monkeypatch.setattr(module, "_HANDOVER_SECONDS", 0)
    monkeypatch.setattr(module, "_BATCH_SECONDS", 1e-9)
    return sizes


@pytest.fixture
def fed(monkeypatch):
    """Pretend that this process alone has a GPU number 99. The list holds its batches' sizes."""
    sizes = []

    def on_cpu(problems, device):
        sizes.append(len(problems))
        return solve(problems)

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 100)
    monkeypatch.setattr(analysis_module, "solve", on_cpu)
    return sizes


@pytest.mark.slow
@pytest.mark.parametrize("place", ["here", "workers", "dask"])
def test_only_this_process_fits_and_in_large_batches(
    place, detector, expected, fed, handed_out, request
):
    scheduler = request.getfixturevalue("cluster")[0] if place == "dask" else None
    resources = Resources(1 if place == "here" else 2, scheduler)
    found = scrambles(analysis_on("cuda:99", detector), resources)
    assert (fed, sum(handed_out)) == ([200, 200, 50], 0 if place == "here" else 448)
    assert expected["source_fit"].max() > 5
    assert found.pop("source_fit") == pytest.approx(expected["source_fit"], abs=1e-10)
    np.testing.assert_equal(found, {test: expected[test] for test in ("odds", "fit")})


@pytest.mark.slow
def test_on_the_cpu_the_workers_fit(detector, expected, fed, handed_out):
    found = scrambles(analysis_on("cpu", detector), Resources(2), 30)
    assert (fed, sum(handed_out)) == ([1, 1], 28)
    assert found["source_fit"] == pytest.approx(expected["source_fit"][:30], abs=1e-10)


def test_a_scan_feeds_the_gpu_too(detector, fed):
    scan(analysis_on("cuda:99", detector, 2), trials=100, tails="plain", resources=Resources(1))
    assert fed == [1, 100, 1, 100]


def test_a_missing_gpu_is_named_before_any_trial(detector):
    with pytest.raises(InputError, match="GPUs here"):
        Trials(analysis_on("cuda:99", detector), run=None).plain(1)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_real_gpu_gives_the_trials_of_the_cpu(detector, expected, handed_out):
    found = scrambles(analysis_on("cuda", detector), Resources(2))
    assert found["source_fit"] == pytest.approx(expected["source_fit"], abs=1e-4)


def doubling(sizes, nbytes=8, before=lambda: None):
    """Return a series whose last step doubles a draw, and notes its batches' sizes."""

    def trial(_, rng):
        before()
        drawn = rng.random()
        return {"drawn": drawn, "twice": np.broadcast_to(drawn, nbytes // 8)}

    def double(arrays):
        sizes.append(len(arrays))
        return np.array([2 * array[0] for array in arrays])

    return Series("s", one_by_one(trial), ("twice", "drawn"), last_step=LastStep("twice", double))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 500), st.integers(1, 1000))
def test_a_last_step_waits_for_enough_trials_or_memory(count, megabytes):
    sizes, full = [], min(200, -(-500 // megabytes))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_BATCH_SECONDS", 1e-9)
        found = Runner(None, 0, Resources(1)).run(doubling(sizes, megabytes * 10**6), count)
    assert sizes == [min(full, count - done) for done in range(0, count, full)]
    np.testing.assert_equal(found["twice"], 2 * found["drawn"])


@pytest.mark.slow
def test_workers_do_not_run_far_ahead_of_the_last_step(handed_out):
    waiting = []
    resources = Resources(2, progress=lambda done, *_: waiting.append(2 + sum(handed_out) - done))
    with Runner(None, 0, resources) as runner:
        runner.run(doubling([]), 450)
    assert waiting == [7, 7, 0]


def test_ctrl_c_keeps_the_gathered_trials_and_the_run_resumes(tmp_path, handed_out):
    sizes, calls, resources = [], [], Resources(1, store=tmp_path / "trials")

    def interrupt_once():
        calls.append(None)
        if len(calls) == 231:
            signal.raise_signal(signal.SIGINT)

    series = doubling(sizes, before=interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        Runner(None, 0, resources).run(series, 300)
    resumed = Runner(None, 0, resources).run(series, 300)
    assert sizes == [200, 30, 70]
    np.testing.assert_equal(resumed, Runner(None, 0, Resources(1)).run(series, 300))

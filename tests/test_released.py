"""What version 0.1.0 (commit 53d5f83) stored still opens. The inputs in released/ are made up."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from nubayes.reports import stacking_text
from nubayes.stacking.trials.store import TrialStore

FLAGS = ["--gamma", 2.5, "--trials", 600, "--tails", "importance", "--draws", 100, "--no-report"]


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(Path(__file__).with_name("released"), tmp_path / "released")


def saved_trials(folder):
    with closing(sqlite3.connect(folder / "trials.sqlite")) as database:
        return database.execute("SELECT * FROM trials").fetchall()


def summary(folder):
    return json.loads((folder / "result.json").read_text(encoding="utf-8"))


def rerun(command, released, *flags):
    inputs = ["stack", released / "catalog.csv", "--data", released / "tracks"]
    return command(*inputs, *FLAGS, *flags, "--out", released / "result")


def test_a_result_is_still_put_into_words(released):
    text = " ".join(stacking_text.stack_lines(summary(released / "result")))
    numbers = [float(number) for number in re.findall(r"\d+\.?\d*(?:e-\d+)?", text)]
    for stored in (4.742, 2.413e-05, 15.34, 4.017e-13):  # ln O, its p-value, TS and the limit.
        assert pytest.approx(stored, rel=0.03, abs=0) in numbers


def test_a_result_is_still_put_into_tables(released):
    stored = summary(released / "result")
    assert stacking_text.posterior_table(stored)["Median"][0] == stored["flux"]["median"]
    limit = stored["upper_limits"][0]["bayesian"]["flux"]
    assert stacking_text.limit_table(stored)["Flux"].tolist() == [limit]


def test_a_result_is_not_replaced_unasked(command, released):
    before = {file: file.read_bytes() for file in (released / "result").iterdir()}
    status, message = rerun(command, released)
    assert (status, "from other code" in message, "--overwrite" in message) == (2, True, True)
    assert {file: file.read_bytes() for file in (released / "result").iterdir()} == before


def test_saved_trials_are_kept_but_not_used(command, released):
    out = released / "result"
    before = saved_trials(out)
    assert rerun(command, released, "--overwrite")[0] == 0
    after = saved_trials(out)
    assert (len(before), set(before) < set(after)) == (600, True)
    assert len(after) - len(before) == summary(out)["trials"]
    store = TrialStore(out / "trials.sqlite")
    loaded = {series: store.load(series, 600) for series in {row[0] for row in before}}
    assert all(loaded[series][trial].tobytes() == numbers for series, trial, numbers in before)


@pytest.mark.slow
def test_a_parameter_file_runs(command, released):
    flags = ["--params", released / "params.yaml", "--out", released / "out"]
    assert command("reproduce", "your_catalogue", *flags)[0] == 0
    found = json.loads((released / "out" / "your_catalogue.json").read_text(encoding="utf-8"))
    assert (found["options"]["cutoff"], found["trials"], found["n_events"]) == (1e6, 50, 150)

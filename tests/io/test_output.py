import csv
import itertools
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nubayes.errors import InputError
from nubayes.io.output import (
    describe_file,
    finished_result,
    result_folder,
    whole_file,
    write_csv,
    write_json,
)


def publish(out, seed, names=("result.json",), **options):
    with result_folder(out, {"seed": seed, "range": (1, 2)}, **options) as staging:
        for name in names:
            (staging / name).write_text(str(seed))


def contents(out):
    return {file.name: file.read_text() for file in out.iterdir() if file.suffix != ".nubayes"}


def test_text_stays_text_in_spreadsheets(tmp_path):
    frame = pd.DataFrame({"=name": ["=1+1", "@a", "-2+3", "é, b"], "x": [-1.5, np.nan, 2, 3]})
    write_csv(tmp_path / "t.csv", frame)
    rows = list(csv.reader((tmp_path / "t.csv").read_text(encoding="utf-8").splitlines()))
    assert [row[0] for row in rows] == ["'=name", "'=1+1", "'@a", "'-2+3", "é, b"]
    assert [row[1] for row in rows[1:3]] == ["-1.5", ""]
    assert frame.iloc[0, 0] == "=1+1"


@pytest.mark.parametrize("separator", ";\t")
def test_a_formula_cannot_hide_behind_another_separator(tmp_path, separator):
    write_csv(tmp_path / "t.csv", pd.DataFrame({"name": [f"a{separator}=1+1"]}))
    lines = (tmp_path / "t.csv").read_text().splitlines()
    assert list(csv.reader(lines, delimiter=separator))[1] == [f"a{separator}=1+1"]


@pytest.mark.parametrize("rows", [0, 50_000])
def test_a_table_of_any_length_has_one_header(tmp_path, rows):
    write_csv(tmp_path / "t.csv", pd.DataFrame({"n": range(rows)}))
    assert (tmp_path / "t.csv").read_text().split() == ["n", *map(str, range(rows))]


def test_a_whole_file_appears_only_on_success(tmp_path):
    with whole_file(tmp_path / "a") as scratch:
        scratch.write_text("whole")
        assert not (tmp_path / "a").exists()
    with pytest.raises(OSError, match="full"), whole_file(tmp_path / "a") as scratch:
        scratch.write_text("half")
        raise OSError("full")
    assert contents(tmp_path) == {"a": "whole"}


@given(st.lists(st.tuples(st.text('a ,;"é\n%'), st.floats(), st.integers(0, 99)), min_size=1))
def test_csv_reads_back_exactly(tmp_path_factory, rows):
    path, frame = tmp_path_factory.getbasetemp() / "t.csv", pd.DataFrame(rows, columns=list("abc"))
    write_csv(path, frame)
    with path.open(encoding="utf-8", newline="") as file:
        back = [(a, float(b or "nan"), int(c)) for a, b, c in list(csv.reader(file))[1:]]
    assert repr(back) == repr(rows)


def test_json_is_strict(tmp_path):
    write_json(tmp_path / "r.json", {"a": np.array([1, np.nan]), "b": {"c": np.float32("inf")}})
    assert json.loads((tmp_path / "r.json").read_text()) == {"a": [1, None], "b": {"c": None}}


def test_describe_file(tmp_path):
    (tmp_path / "abc").write_text("abc")
    description = describe_file(tmp_path / "abc")
    assert description["sha256"].startswith("ba7816bf8f01cfea")  # The test vector of FIPS 180.
    assert (description["name"], description["bytes"]) == ("abc", 3)


def test_another_analysis_is_replaced_only_when_asked(tmp_path):
    publish(tmp_path, 1, ["result.json", "report.html"])
    publish(tmp_path, 1, ["result.json", "report.html"])
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"differs in: seed.*--overwrite"):
        publish(tmp_path, 2)
    assert contents(tmp_path) == {"result.json": "1", "report.html": "1", "notes.txt": "mine"}
    publish(tmp_path, 2, overwrite=True)
    assert contents(tmp_path) == {"result.json": "2", "notes.txt": "mine"}
    assert finished_result(tmp_path)["identity"]["seed"] == 2


@pytest.mark.parametrize("name", ["events.csv", "unannounced.csv"])
def test_the_users_own_file_is_not_replaced(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        publish(tmp_path, 1, ["result.json", name])
    assert contents(tmp_path) == {name: "mine"}


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_a_failed_run_leaves_everything_as_it_was(tmp_path, failure):
    publish(tmp_path, 1)
    for out in (tmp_path, tmp_path / "new"):
        with pytest.raises(failure), result_folder(out, {}, overwrite=True) as staging:
            (staging / "result.json").write_text("half")
            raise failure
    assert contents(tmp_path) == {"result.json": "1"}


EFFORTS = st.fixed_dictionaries({"trials": st.integers(0, 3), "report": st.booleans()})


@given(EFFORTS, EFFORTS, st.booleans())
def test_a_result_gives_way_only_to_one_that_is_nowhere_worse(tmp_path_factory, old, new, is_late):
    out, effort = tmp_path_factory.mktemp("out"), new | {"trials": None} if is_late else new
    publish(out, 1, effort=old)
    with (
        suppress(InputError),
        result_folder(out, {"seed": 1, "range": (1, 2)}, effort=effort) as staging,
    ):
        (staging / "result.json").write_text("new")
        effort.update(new)
    is_as_good = new["trials"] >= old["trials"] and new["report"] >= old["report"]
    assert contents(out) == {"result.json": "new" if is_as_good else "1"}


def test_a_folder_in_the_way_is_refused_even_with_overwrite(tmp_path):
    publish(tmp_path, 1)
    (tmp_path / "report.html").mkdir()
    with pytest.raises(InputError, match=r"report\.html is a folder"):
        publish(tmp_path, 2, ["result.json", "report.html"], overwrite=True)
    assert (tmp_path / "result.json").read_text() == "1"


OLD, NEW = ["result.json", "a.csv", "report.html"], ["result.json", "a.csv", "mine.csv"]
RENAMES = range(9)  # The old files, the user's and the new files, and both manifests.


@pytest.fixture
def earlier(tmp_path):
    publish(tmp_path, 1, OLD)
    (tmp_path / "mine.csv").write_text("mine")
    return {file.name: file.read_bytes() for file in tmp_path.iterdir()}


def at_rename(monkeypatch, step, action):
    rename, steps = Path.rename, itertools.count()

    def hooked(*paths):
        if next(steps) == step:
            action()
        return rename(*paths)

    monkeypatch.setattr(Path, "rename", hooked)


@pytest.mark.parametrize("step", RENAMES)
def test_a_swap_that_fails_midway_is_undone(tmp_path, earlier, monkeypatch, step):
    at_rename(monkeypatch, step, Mock(side_effect=PermissionError("open in a spreadsheet")))
    with pytest.raises(PermissionError):
        publish(tmp_path, 2, NEW, overwrite=True)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == earlier


@pytest.mark.parametrize("step", RENAMES)
def test_a_kill_during_the_swap_leaves_the_old_files(tmp_path, earlier, monkeypatch, step):
    left = {}

    def look():
        files = [*tmp_path.glob("*.*"), *tmp_path.glob("replaced-*/*")]
        left.update({file.name: file.read_bytes() for file in files if file.is_file()})
        assert (finished_result(tmp_path) is None) == (step > 0)

    at_rename(monkeypatch, step, look)
    publish(tmp_path, 2, NEW, overwrite=True)
    assert left == earlier


def test_ctrl_c_waits_for_the_swap(tmp_path, earlier, monkeypatch):
    at_rename(monkeypatch, 3, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        publish(tmp_path, 2, NEW, overwrite=True)
    assert contents(tmp_path) == dict.fromkeys(NEW, "2")


def idle_for(folder, days):
    for path in [folder, *folder.iterdir()]:
        os.utime(path, (time.time() - days * 86400,) * 2)


def test_a_staging_folder_is_cleared_once_its_run_is_killed_and_no_sooner(tmp_path, wait_for):
    script = """
import pathlib
from nubayes.io.staging import staging_folder
with staging_folder(pathlib.Path()) as folder:
    (folder / "half").touch()
    input()
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stdin=PIPE) as run:
        wait_for(lambda: list(tmp_path.glob("*/half")))
        (half,) = tmp_path.glob("*/half")
        idle_for(half.parent, 100)
        publish(tmp_path, 1)
        assert half.exists()
        run.kill()
    publish(tmp_path, 1)
    assert contents(tmp_path) == {"result.json": "1"}


@pytest.mark.parametrize("name", [".staging-elsewhere@99999999-x", ".staging-k2j4h5g6"])
def test_a_staging_folder_of_another_machine_is_cleared_only_when_long_idle(tmp_path, name):
    (tmp_path / name).mkdir()
    for days, is_kept in ((29, True), (31, False)):
        idle_for(tmp_path / name, days)
        publish(tmp_path, 1)
        assert (tmp_path / name).exists() == is_kept


def test_a_result_replaces_its_own_figures_and_leaves_the_users(tmp_path):
    def write(*figures):
        with result_folder(tmp_path, {}) as staging:
            (staging / "figures").mkdir()
            for name in ("result.json", *(f"figures/{figure}" for figure in figures)):
                (staging / name).write_text("ours")

    write("sky.pdf")
    write()
    assert not (tmp_path / "figures").exists()
    write("sky.pdf", "trials.pdf")
    (tmp_path / "figures" / "mine.pdf").write_text("mine")
    write("sky.pdf")
    assert sorted(file.name for file in (tmp_path / "figures").iterdir()) == ["mine.pdf", "sky.pdf"]
    with pytest.raises(InputError, match=r"figures/mine\.pdf"):
        write("mine.pdf")
    assert (tmp_path / "figures" / "mine.pdf").read_text() == "mine"


def test_a_manifest_cannot_claim_files_outside_its_folder(tmp_path):
    out, outside = tmp_path / "a" / "out", tmp_path / "a" / "thesis.tex"
    with result_folder(out, {}) as staging:
        (staging / "result.json").write_text("first")
    outside.write_text("mine")
    manifest = out / ".result.json.nubayes"
    manifest.write_text(manifest.read_text().replace('"files": [', '"files": ["../thesis.tex",'))
    with result_folder(out, {}) as staging:
        (staging / "result.json").write_text("second")
    assert outside.read_text() == "mine"

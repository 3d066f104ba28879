import json
import resource
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from html.parser import HTMLParser

import pandas as pd
import pytest

NAMES = ["<script>alert(1)</script>", "=1+1", r"$\frac{a$ 50% &_", "Čerenkov Ω"]
QUICK = ["--gamma", "2.5", "--draws", "100", "--workers", "1"]


@pytest.fixture
def catalog(tmp_path):
    table = {"name": NAMES, "ra": [100, 20, 300, 200], "dec": [40, 10, -3, -50]}
    pd.DataFrame(table | {"z": [0.01, 0.02, 0.03, 0.04]}).to_csv(tmp_path / "a b.csv", index=False)
    return tmp_path / "a b.csv"


def result(out):
    return json.loads((out / "result.json").read_text())


class Page(HTMLParser):
    """A report as a browser reads it: its tags, and the text that follows each."""

    def __init__(self, out):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed((out / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)


def test_stack_writes_the_documented_files_and_names_stay_text(command, catalog, tmp_path):
    out = tmp_path / "out"
    assert command("stack", catalog, "--redshift", "z", "--trials", 100, "--out", out)[0] == 0
    summary, sources = result(out), pd.read_csv(out / "sources.csv")
    assert (summary["n_sources"], summary["trials"], summary["seed"]) == (4, 100, 0)
    assert summary["options"]["scatter"] == 0.5
    assert len(summary["inputs"]["catalog"]["sha256"]) == 64
    for key in ("flux", "population_flux", "gamma", "scatter_dex"):
        assert summary[key]["low"] <= summary[key]["median"] <= summary[key]["high"]
    assert {"n_s", "gamma", "ts", "flux", "p_value"} <= set(summary["fit"])
    assert list(sources.name) == [NAMES[0], "'=1+1", *NAMES[2:]]
    assert list(sources.dec) == [40, 10, -3, -50]

    report = Page(out)
    assert "alert(1)" not in report.texts
    assert set(NAMES) <= set(report.texts)
    assert [tag["src"][:5] for name, tag in report.tags if name == "img"] == ["data:"] * 5
    assert {file.stem for file in (out / "figures").glob("*.pdf")} == {
        *("spectrum", "posterior", "trials", "contributions", "sky")
    }
    assert all(pd.read_csv(file).simulated.all() for file in (out / "figures").glob("*.csv"))
    assert "SIMULATED" in " ".join(report.texts)
    assert summary["simulated"]
    assert sources.simulated.all()
    assert pd.read_csv(out / "events.csv").simulated.all()


@pytest.mark.slow
def test_sensitivity_and_scan_write_their_results(command, catalog, tmp_path):
    options = ["--gamma", 2.5, "--workers", 1, "--dec-range", 0, 90, "--exclude", "=1+1"]
    reach = ["--precision", 0.2, "--differential", "--energy-range", 1e3, 1e5]
    assert command("sensitivity", catalog, *options, *reach, "--out", tmp_path / "a")[0] == 0
    summary = result(tmp_path / "a")
    for test in ("odds", "fit"):
        fluxes = [found["flux"] for found in summary[test].values()]
        assert list(summary[test]) == ["sensitivity", "discovery_3sigma", "discovery_5sigma"]
        assert 0 < fluxes[0] < fluxes[1] < fluxes[2]
    assert summary["n_sources"] == 1
    assert set(pd.read_csv(tmp_path / "a" / "differential.csv").energy_min_gev) == {1e3, 1e4}
    assert "5 sigma discovery" in Page(tmp_path / "a").texts

    assert command("scan", catalog, "--trials", 100, "--out", tmp_path / "b")[0] == 0
    table = pd.read_csv(tmp_path / "b" / "sources.csv")
    assert (table.p_global >= table.p_local).all()
    assert set(NAMES) <= set(Page(tmp_path / "b").texts)


@pytest.mark.slow
def test_every_choice_of_the_model_runs(command, catalog, tmp_path):
    (tmp_path / "spectrum.csv").write_text("E [TeV];flux\n1;1\n1000;0,000001")
    base = ["stack", catalog, "--redshift", "z", "--trials", 0, "--draws", 50, "--no-report"]
    odds = set()
    for choice in (
        [],
        ["--spectrum", tmp_path / "spectrum.csv"],
        ["--cutoff", 1e5, "--seasons", "sim_2"],
        ["--scatter", "FREE", "--scaling", "redshift"],
        ["--scatter-column", "z", "--prior", "jeffreys"],
        ["--distance-error", "z", "--psf", "gaussian"],
        ["--max-events", "diffuse", "--source-fit"],
    ):
        assert command(*base, *choice, "--overwrite", "--out", tmp_path / "out")[0] == 0
        odds.add(result(tmp_path / "out")["log_odds"])
    summary = result(tmp_path / "out")
    assert (len(odds), summary["p_value"], summary["source_fit"]["ts"] >= 0) == (7, None, True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--gamma", "7"], "gamma must be at most 4"),
        (["--scatter", "wide"], "scatter must be a number, or 'free', not 'wide'"),
        (["--trials", "-5"], "trials must"),
        (["--weight", "flux"], "no column"),
        (["--data", "nowhere"], "nowhere does not exist"),
        (["--workers", "0"], "workers must"),
        (["--seed", "1"], "another analysis (it differs in: seed)"),
    ],
)
def test_bad_input_leaves_an_earlier_result(command, catalog, tmp_path, flags, message):
    base = ["stack", catalog, *QUICK, "--trials", 0, "--no-report", "--out", tmp_path / "out"]
    assert command(*base)[0] == 0
    before = files(tmp_path / "out")
    status, error = command(*base, *flags)
    assert (status, message in error) == (2, True)
    assert files(tmp_path / "out") == before


def files(out):
    return {path.name: path.read_bytes() for path in out.rglob("*") if path.is_file()}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("search", "full", "lesser"),
    [
        (
            "stack",
            ["--trials", 200, "--draws", 100, "--limits"],
            {
                "trials, limits, report": ["--trials", 0, "--draws", 100, "--no-report"],
                "trials": ["--trials", 199, "--draws", 100, "--limits"],
                "draws": ["--trials", 200, "--draws", 50, "--limits"],
            },
        ),
        (
            "sensitivity",
            ["--precision", 0.4, "--differential"],
            {
                "differential": ["--precision", 0.4],
                "precision": ["--precision", 0.5, "--differential"],
            },
        ),
        ("scan", [], {"trials": ["--trials", 20], "report": ["--no-report"]}),
    ],
)
def test_a_lesser_rerun_leaves_the_result(command, catalog, tmp_path, search, full, lesser):
    out, model = (
        tmp_path / "out",
        ["--gamma", 2.5, "--energy-range", 1e3, 1e4, "--dec-range", 0, 90],
    )
    base = [search, catalog, *model, "--workers", 1, "--out", out]
    assert command(*base, *full)[0] == 0
    before = files(out)
    for lack, flags in lesser.items():
        status, message = command(*base, *flags)
        assert (status, f"falls short in: {lack})" in message) == (2, True), message
        assert files(out) == before
    assert command(*base, *flags, "--overwrite")[0] == 0
    assert command(*base, *full)[0] == 0
    assert result(out) == json.loads(before["result.json"])


def test_the_default_trials_are_compared_by_how_many_ran(command, catalog, tmp_path):
    out, store = tmp_path / "out", tmp_path / "elsewhere.sqlite"
    base = ["stack", catalog, *QUICK, "--no-report", "--store", store, "--out", out]
    assert command(*base, "--trials", 10)[0] == command(*base)[0] == command(*base)[0] == 0
    more = result(out)["trials"] + 1
    assert command(*base, "--trials", more - 2)[0] == 2
    assert command(*base, "--trials", more)[0] == 0
    assert (command(*base)[0], result(out)["trials"]) == (2, more)
    assert (store.exists(), (out / "trials.sqlite").exists()) == (True, False)


def saved_trials(out):
    with (
        suppress(sqlite3.OperationalError),
        closing(sqlite3.connect(f"file:{out}/trials.sqlite?mode=rw", uri=True)) as database,
    ):
        return database.execute("SELECT count(*) FROM trials").fetchone()[0]
    return 0


@pytest.mark.slow
def test_a_run_goes_on_after_a_full_disk_ctrl_c_and_a_kill(command, catalog, tmp_path, wait_for):
    flags = ["stack", catalog, *QUICK, "--trials", "9000", "--tails", "plain", "--no-report"]
    assert command(*flags, "--out", tmp_path / "unbroken")[0] == 0
    out = tmp_path / "broken"

    def start(**options):
        arguments = [sys.executable, "-m", "nubayes", *flags, "--out", out]
        return subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, **options)

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    full = start(preexec_fn=small_disk)
    assert "run the same command" in full.communicate()[1]
    assert full.returncode == 1
    for stop, status in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
        before, process = saved_trials(out), start()
        wait_for(lambda before=before: saved_trials(out) > before)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
        assert (process.returncode, (out / "result.json").exists()) == (status, False)
    assert 0 < saved_trials(out) < 9000
    assert command(*flags, "--out", out)[0] == 0
    for name in ("result.json", "sources.csv", "events.csv"):
        assert (out / name).read_bytes() == (tmp_path / "unbroken" / name).read_bytes()
    assert not list(out.glob(".staging-*"))

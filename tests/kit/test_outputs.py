"""What a notebook writes and shows when it runs by itself, as in JupyterLab."""

import json
import subprocess
import sys

import nbformat
import pandas as pd
import pytest
from matplotlib.figure import Figure
from nbclient import NotebookClient

from nubayes.kit.outputs import Claim, Outputs

NUMBERS = pd.DataFrame({"flux": [1.5e-18]})


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_another_run_gets_its_own_folder_and_the_same_leaves_nothing_stale(tmp_path):
    first = Outputs("results", "my list.csv", {"gamma": 2})
    first.save("scan", NUMBERS)
    (first.folder / "notes.txt").write_text("mine")
    second = Outputs("results", "my list.csv", {"gamma": 3})
    second.save("limits", NUMBERS)
    assert (first.folder / "scan.csv").exists()
    Outputs("results", "my list.csv", {"gamma": 2}).json("summary", {})
    found = {file.relative_to(tmp_path / "results").as_posix() for file in tmp_path.rglob("*.*")}
    assert found == {
        *("my_list/run.json", "my_list/notes.txt", "my_list/summary.json"),
        *("my_list-2/run.json", "my_list-2/limits.csv", "my_list-2/limits.tex"),
    }


def test_a_record_cannot_claim_files_outside_its_folder(tmp_path):
    record = Outputs("results").folder / "run.json"
    (tmp_path / "thesis.tex").write_text("mine")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"files": ["../thesis.tex"]}))
    Outputs("results")
    assert (tmp_path / "thesis.tex").read_text() == "mine"


def test_a_folder_of_the_users_is_left_alone(tmp_path):
    (tmp_path / "plots").mkdir()
    (tmp_path / "plots" / "scan.csv").write_text("mine")
    Outputs("plots").save("scan", NUMBERS)
    assert (tmp_path / "plots" / "scan.csv").read_text() == "mine"


@pytest.mark.parametrize("simulated", [True, False])
def test_every_file_of_simulated_events_says_so(simulated):
    out, figure = Outputs("results", simulated=simulated), Figure()
    out.figure("figure", figure, NUMBERS, "A caption.")
    out.table("shown", NUMBERS, "A caption.", {"flux": "Flux [%]"})
    out.save("saved", NUMBERS)
    out.claims(Claim("Figure 1", "It rises.", "1", "2", False, "figure"))
    tables = [file.read_text() for file in out.folder.iterdir() if file.suffix in (".csv", ".tex")]
    assert ["simulated" in text.lower() for text in tables] == [simulated] * 6
    assert ("SIMULATED" in figure.get_suptitle()) == simulated
    assert r"Flux {[}\%{]}" in (out.folder / "shown.tex").read_text()
    assert pd.read_csv(out.folder / "results_claims.csv")["reproduces"].tolist() == ["no"]


@pytest.mark.slow
def test_progress_shows_but_leaves_nothing_for_nbval(tmp_path):
    source = (
        "import random, time\n"
        "from nubayes.kit.outputs import Outputs\n"
        "from nubayes.kit.progress import tracked\n"
        "from nubayes.stacking.engine.simd import exp\n"
        "exp.compile('(float64,)')\n"
        "for _ in tracked(range(random.randrange(3, 30)), 'Trials'): time.sleep(0.02)\n"
        "print('done')"
    )
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])
    shown = []

    class Watched(NotebookClient):
        def process_message(self, message, *rest):
            shown.append(message["content"].get("data", {}).get("text/plain", ""))
            return super().process_message(message, *rest)

    Watched(notebook).execute()
    assert any("░ Trials: 0 of" in text for text in shown)
    assert any(text.endswith("on first use only simd.exp") for text in shown)
    assert "Trials" not in json.dumps(notebook.cells[0].outputs)
    nbformat.write(notebook, tmp_path / "bars.ipynb")
    nbval = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "bars.ipynb"]
    assert subprocess.run(nbval, capture_output=True, check=False).returncode == 0

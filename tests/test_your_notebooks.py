"""The notebooks for users' data, run as JupyterLab runs them: by themselves, in their folder."""

import json

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient

from nubayes.kit.notebooks import find_notebooks, kit_folder

pytestmark = pytest.mark.slow

NOTEBOOKS = find_notebooks(kit_folder() / "notebooks")
FRAME = "import pandas as pd; catalog = pd.DataFrame({'ra': [%s], 'dec': [20.0]})"


def run(name, folder, *edits):
    """Run all cells once for each edit of the parameters. Return the errors that were shown."""
    node, errors = NOTEBOOKS[name].node(), []
    parameters, *code = [cell.source for cell in node.cells if cell.cell_type == "code"]
    client = NotebookClient(node, allow_errors=True, resources={"metadata": {"path": folder}})
    with client.setup_kernel():
        for edit in edits:
            for source in [parameters, edit, *code]:
                node.cells.append(cell := nbformat.v4.new_code_cell(source))
                client.execute_cell(cell, len(node.cells) - 1)
                if failed := [output for output in cell.outputs if output.output_type == "error"]:
                    errors.append(failed[0].traceback)
                    break
    return errors


def summary(folder):
    return json.loads(next(folder.glob("your_*.json")).read_text(encoding="utf-8"))


def test_the_start_notebook_sorts_first_and_links_every_other():
    start, *others = sorted(NOTEBOOKS)
    assert [name for name in others if f"({name}.ipynb)" not in NOTEBOOKS[start].source] == []
    assert not any("globals()" in notebook.source for notebook in NOTEBOOKS.values())


def test_two_frames_get_two_folders_whose_files_say_that_they_are_simulated(tmp_path):
    quick = "; trials = 20; gamma = 2.5; workers = 1"
    edits = [FRAME % 10 + quick, FRAME % 200 + quick, FRAME % 10 + quick + "; scanned = 0"]
    assert run("your_catalogue", tmp_path, *edits) == []
    assert [file.name for file in tmp_path.iterdir()] == ["results"]
    first, second = sorted((tmp_path / "results" / "your_catalogue").iterdir())
    for folder, ra in ((first, 10), (second, 200)):
        assert pd.read_csv(folder / "your_catalogue_sources.csv")["ra"].tolist() == [ra]
        assert (folder / "your_catalogue_scan.csv").exists() == (folder == second)
        for file in [*folder.glob("*.csv"), *folder.glob("*.tex")]:
            assert "simulated" in file.read_text(encoding="utf-8").lower(), file.name


def test_two_frames_of_events_get_two_folders(tmp_path):
    frame = "import pandas as pd; events_file = pd.DataFrame({'energy': [%s], 'topology': 'track'})"
    assert run("your_events", tmp_path, frame % 100, frame % 300) == []
    tables = tmp_path.glob("results/your_events/*/your_events_results.csv")
    assert sorted(pd.read_csv(table)["energy"].item() for table in tables) == [100, 300]


STACKING_MISTAKES = ["catalog = 'nowhere.csv'", "data = 'nowhere'", "gamma = 7", "columns = 'flux'"]
STACKING_MISTAKES += ["options = {'cut': 1}", "seed = -1", FRAME % "'north'", "seasons = ['IC1']"]


@pytest.mark.parametrize(
    ("name", "mistakes"),
    [
        ("your_catalogue", [*STACKING_MISTAKES, "scanned = 'all'", "completeness = 70"]),
        ("your_sensitivity", [*STACKING_MISTAKES, "precision = 5"]),
        ("your_transients", [*STACKING_MISTAKES, FRAME % 10]),
        ("your_events", ["events_file = 'nowhere.csv'", "settings = {'idx': 2}", "threshold = -1"]),
    ],
)
def test_bad_input_gives_one_message(name, mistakes, tmp_path):
    errors = run(name, tmp_path, *mistakes)
    assert [(len(lines), lines[0][:11]) for lines in errors] == [(1, "InputError:")] * len(mistakes)
    assert not list(tmp_path.iterdir())


def test_a_catalogue_on_the_real_release(shared_data, real_folder, tmp_path):
    edit = (
        f"catalog = {str(shared_data / 'catalogs' / 'table-4LAC-DR3-h.fits')!r}\n"
        f"data = {str(real_folder / 'tracks')!r}\n"
        "columns = {'weight': 'Energy_Flux100', 'where': 'Energy_Flux100 > 1.5e-10'}\n"
        "completeness, workers, gamma = 0.2, 1, 2.0\n"
    )
    assert run("your_catalogue", tmp_path, edit + "trials = 200") == []
    reach = "precision, differential, true_scatters = 0.3, False, [0.5]"
    assert run("your_sensitivity", tmp_path, edit + reach) == []
    search, forecast = map(summary, sorted(tmp_path.glob("results/*/table-4LAC-DR3-h")))
    assert search["verdict"].startswith("No detection (p = ")
    # Without an excess, a limit lies near the sensitivity.
    limit, sensitivity = search["upper_limits"][0]["bayesian"], forecast["odds"]["sensitivity"]
    assert 0.3 < limit["flux"] / sensitivity["flux"] < 4
    tables = [*tmp_path.rglob("*.tex"), *tmp_path.rglob("*.json")]
    assert not any("SIMULATED DATA" in file.read_text(encoding="utf-8").upper() for file in tables)


def test_the_flare_of_txs_0506_in_real_events(real_folder, tmp_path):
    (tmp_path / "txs.csv").write_text("name,ra,dec,start,stop\nTXS,77.358,5.693,56937,57096\n")
    edit = f"catalog, data, trials, workers = 'txs.csv', {str(real_folder / 'decade')!r}, 100, 1"
    assert run("your_transients", tmp_path, edit) == []
    folder = tmp_path / "results" / "your_transients" / "txs"
    band = pd.read_csv(folder / "your_transients_spectrum.csv").dropna()
    low, high = (np.interp(1e5, band["energy_gev"], band[edge]) for edge in ("low_95", "high_95"))
    assert summary(folder)["detected"]
    assert low < 1e5**2 * 1.6e-18 < high  # IceCube's flux at 100 TeV: Science 361, 147 (2018).


def test_icecubes_starting_events(shared_data, tmp_path):
    edit = f"events_file = {str(shared_data / 'hese' / 'HESE_data.json')!r}"
    assert run("your_events", tmp_path, edit) == []
    folder = tmp_path / "results" / "your_events" / "HESE_data"
    assert len(pd.read_csv(folder / "your_events_results.csv")) == 102
    assert (folder / "your_events_triangle.pdf").exists()

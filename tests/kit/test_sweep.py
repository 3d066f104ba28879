from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pandas as pd
import psutil
import pytest

from nubayes.errors import InputError
from nubayes.kit import sweep
from nubayes.kit.reproduce import reproduce


@pytest.fixture
def grid(params, project):
    (project / "params" / "offset.txt").write_text("10")

    def write(counts, wait=0):
        return params(
            f"line: {{flux: 1.5, offset_file: offset.txt, wait: {wait}}}\n"
            f"sweep: {{notebook: line, table: line, plot: y, grid: {{count: {counts}}}}}"
        )

    return write


@pytest.mark.slow
def test_a_failing_point_loses_nothing_and_finished_points_stay(command, grid, project):
    out = project / "out"
    status, message = command("reproduce", "--params", grid([-1, 1]), "--out", out)
    assert (status, "count=-1: line: count must not be negative" in message) == (2, True)
    table = pd.read_csv(out / "sweep.csv")
    assert (table.y[1], table.status[1], "negative" in table.status[0]) == (11.5, "finished", True)

    stamp = (out / "count=1" / "started.txt").read_text()
    assert command("reproduce", "--params", grid([1, 2]), "--out", out)[0] == 0
    assert (out / "count=1" / "started.txt").read_text() == stamp
    assert list(pd.read_csv(out / "sweep.csv").y) == [11.5, 13]
    assert (out / "sweep.png").stat().st_size > 1000


@pytest.mark.parametrize("change", ["nothing", "input", "parameter", "notebook", "code", "output"])
def test_what_makes_a_point_run_again(grid, project, monkeypatch, change):
    runs = []

    def run_notebook(notebook, overrides, folder):
        runs.append(overrides)
        (folder / "line.csv").write_text("y\n1")

    monkeypatch.setattr(sweep, "run_notebook", run_notebook)
    reproduce(params=grid([1]), out=project / "out")
    match change:
        case "input":
            (project / "params" / "offset.txt").write_text("11")
        case "notebook":
            with (project / "notebooks" / "line.py").open("a") as file:
                file.write("print(1)\n")
        case "code":
            monkeypatch.setattr("nubayes.__version__", "99")
        case "output":
            (project / "out" / "count=1" / "line.csv").unlink()
    again = partial(reproduce, params=grid([1], int(change == "parameter")), out=project / "out")
    if is_another := change not in ("nothing", "output"):
        with pytest.raises(InputError, match=r"count=1 holds the finished.*--overwrite"):
            again()
    again(overwrite=is_another)
    assert len(runs) == (1 if change == "nothing" else 2)


def test_folder_names_are_safe_and_distinct():
    names = [sweep._folder_name({"label": value}) for value in ["../a", ".. a", "A", "a"]]
    assert len({name.lower() for name in names}) == 4
    assert not any("/" in name for name in names)


@pytest.mark.slow
def test_a_sweep_on_dask_survives_a_killed_worker(grid, project, cluster, wait_for, tmp_path):
    address, workers = cluster
    out = project / "out"
    with ThreadPoolExecutor() as pool:
        run = pool.submit(reproduce, (), grid([1, 2, -1], wait=1), out, scheduler=address)
        wait_for(lambda: run.done() or list(tmp_path.glob("[ot][nw][eo]/**/started.txt")))
        name = "one" if list(tmp_path.glob("one/**/started.txt")) else "two"
        assert len(list((tmp_path / name).rglob("offset.txt"))) == 1  # It has its own copy.
        victim = psutil.Process(workers[name].pid)
        for process in [victim, *victim.children(recursive=True)]:
            process.kill()
        with pytest.raises(InputError, match="count=-1: line: count must not be negative"):
            run.result()
    assert list(pd.read_csv(out / "sweep.csv").y[:2]) == [11.5, 13]
    survivor = tmp_path / ({"one", "two"} - {name}).pop()
    assert not list(survivor.rglob("offset.txt"))
    reproduce(params=grid([1, 2], wait=1), out=project / "local")
    for file in ["count=1/line.csv", "count=2/line.csv"]:
        assert (out / file).read_text() == (project / "local" / file).read_text()

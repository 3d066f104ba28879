import re
import signal
import subprocess
import sys
import time

import nbformat
import pandas as pd
import pytest

from nubayes.kit.notebooks import find_notebooks, kit_folder


def snapshot(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_run_and_what_may_replace_it(command, params, project, monkeypatch):
    monkeypatch.setenv("JUPYTER_PATH", str(project))
    (project / "kernels" / "python3").mkdir(parents=True)
    (project / "kernels" / "python3" / "kernel.json").write_text('{"argv": ["false"]}')
    (project / "params" / "offset.txt").write_text("1e-18")
    out = project / "out"
    text = """line: {flux: 2e-18, offset_file: offset.txt, label: '<b>"\\ é'}"""
    assert command("reproduce", "--params", params(text), "--out", out)[0] == 0
    assert pd.read_csv(out / "line.csv").y[0] == pytest.approx(5e-18, abs=0)
    assert nbformat.read(out / "line.ipynb", 4).cells[-1].outputs[0].text == '<b>"\\ é 2\n'
    page = (out / "index.html").read_text(encoding="utf-8")
    assert "<mfrac>" in page
    assert "<b>" not in page
    assert "<script" not in page
    assert not re.search(r'(src|href)="(https?:)?//', page)

    before, bad = snapshot(out), params("line: {count: -1}")
    status, message = command("reproduce", "--params", bad, "--out", out)
    assert (status, "--overwrite" in message) == (2, True)
    status, message = command("reproduce", "--params", bad, "--out", out, "--overwrite")
    assert (status, message) == (2, "nubayes: line: count must not be negative.\n")
    assert snapshot(out) == before


def test_the_book_says_when_a_papers_parameters_were_changed(command, params, project):
    (project / "notebooks" / "line.py").rename(project / "notebooks" / "flavor_line.py")
    for count in (2, 3):
        out, text = project / f"out-{count}", f"flavor_line: {{count: {count}}}"
        assert command("reproduce", "--params", params(text), "--out", out)[0] == 0
        page = (out / "index.html").read_text(encoding="utf-8")
        assert ("D&#39;Amico" in page, "changed some parameters" in page) == (True, count == 3)


def test_a_failing_notebook_does_not_stop_the_others(command, params, project):
    (project / "notebooks" / "other.py").write_text("# %%\nprint('fine')\n")
    out = project / "out"
    status, message = command("reproduce", "--params", params("line: {count: 0}"), "--out", out)
    assert (status, "ZeroDivisionError" in message) == (1, True)
    assert sorted(file.name for file in out.glob("[!.]*")) == ["index.html", "other.ipynb"]


def test_mistakes_are_refused_before_anything_runs(command, params, project):
    for arguments in [("--params", params("line: {flix: 1}")), ("--params", "flix"), ("flix",)]:
        status, message = command("reproduce", *arguments, "--out", project / "out")
        assert (status, "'flix'" in message) == (2, True)
    assert not (project / "out").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.slow
def test_ctrl_c_gives_one_message(params, project):
    out = project / "out"
    arguments = ["reproduce", "--params", params("line: {wait: 600}"), "--out", out]
    with subprocess.Popen(
        [sys.executable, "-m", "nubayes", *arguments],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # CI may ignore it.
    ) as process:
        while not list(out.glob(".staging-*/started.txt")) and process.poll() is None:
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        message = process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert message.splitlines()[-1].startswith("nubayes: interrupted")
    assert "Traceback" not in message
    assert not out.exists()


def test_copy_gives_pairs_and_never_replaces_edits(command, tmp_path):
    assert command("copy", tmp_path)[0] == 0
    assert find_notebooks(tmp_path / "notebooks") == find_notebooks(kit_folder() / "notebooks")
    assert all(file.with_suffix(".ipynb").exists() for file in tmp_path.glob("notebooks/*.py"))
    (tmp_path / "params" / "quick.yaml").write_text("mine")
    assert command("copy", tmp_path)[0] == 2
    assert (tmp_path / "params" / "quick.yaml").read_text() == "mine"

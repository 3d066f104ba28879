"""Machine code and saved trials follow their source, and Ctrl-C does not crash a kernel."""

import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import grimp
import numba
import pytest

import nubayes
from nubayes import source
from nubayes.compiled import inner_kernel, watching_compiler

PROBE = {
    "sizes.py": "RINGS = 3\n\nclass Grid:\n    cells = 10\n",
    "between.py": "from nubayes.sizes import (\n    RINGS,\n    Grid,\n)\nCELLS = Grid.cells\n",
    "probe.py": """
from nubayes import between
from nubayes.compiled import kernel

@kernel
def total():
    return between.RINGS + between.CELLS
""",
}


@pytest.fixture
def copy(tmp_path):
    """A copy of the package to edit."""
    skipped = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(nubayes.__file__).parent, tmp_path / "nubayes", ignore=skipped)


def printed(copy, script):
    environment = os.environ | {"PYTHONPATH": str(copy.parent)}
    arguments = [sys.executable, "-B", "-c", script]
    return subprocess.check_output(arguments, cwd=copy.parent, env=environment, text=True).split()


def edit(file, old, new):
    content = file.read_bytes()
    assert old.encode() in content
    file.write_bytes(content.replace(old.encode(), new.encode()))


@pytest.mark.slow
def test_a_kernel_is_compiled_anew_only_when_something_that_it_imports_changes(copy):
    for name, text in PROBE.items():
        (copy / name).write_text(text)
    script = "from nubayes.probe import total; print(total(), len(total.stats.cache_hits))"
    assert printed(copy, script) == ["13", "0"]
    edit(copy / "cli" / "job.py", "import", "import ")
    assert printed(copy, script) == ["13", "1"]
    edit(copy / "sizes.py", "RINGS = 3", "RINGS = 4")
    assert printed(copy, script) == ["14", "0"]
    edit(copy / "sizes.py", "cells = 10", "cells = 20")
    assert printed(copy, script) == ["24", "0"]


@inner_kernel
def plus(a, b):
    return a + b


@pytest.mark.slow
def test_the_first_run_alone_says_what_it_compiles(copy):
    (copy / "probe.py").write_text("""
from nubayes.compiled import inner_kernel, kernel, watching_compiler
from nubayes.kit.progress import progress_bar

@inner_kernel
def part():
    return 1

@kernel
def whole():
    return max(part(), 0)

def run():
    with progress_bar("Trials") as progress, watching_compiler(progress):
        whole()
""")
    script = "import sys; sys.stderr = sys.stdout; from nubayes.probe import run; run()"
    said = "Compiling, on first use only:"
    assert " ".join(printed(copy, script)) == f"{said} 0/1 probe.whole {said} 2/2"
    assert printed(copy, script) == []


def test_constant_arguments_share_one_compilation():
    seen = []
    total = numba.njit(lambda n: plus(n, 1) + plus(n, 2) + plus(n, n))
    with watching_compiler(lambda *report: seen.append(report)):
        assert total(10) == 43
    assert [(done, begun, name) for done, begun, _, name in seen] == [
        (0, 1, "test_compiled.plus"),
        (1, 1, ""),
    ]
    assert gc.isenabled()


def test_python_cannot_call_an_inner_kernel():
    with pytest.raises(TypeError, match="Only kernels can call plus"):
        plus(1, 2)


def test_every_import_that_another_program_finds_is_followed():
    graph = grimp.build_graph("nubayes", cache_dir=None)
    for module in graph.modules:
        assert graph.find_upstream_modules(module) <= set(source.dependencies(module)), module


def test_the_searches_digest_follows_their_code_alone(copy):
    script = "from nubayes import source; print(source.digest('nubayes.stacking.search'))"
    seen = printed(copy, script)
    for file in copy.rglob("*.py"):
        file.write_bytes(file.read_text(encoding="utf-8").replace("\n", "\r\n").encode())
    for name in ("cli/job.py", "reports/stacking.py", "kit/sweep.py", "flavor/events.py"):
        edit(copy / name, "import", "import ")
    assert printed(copy, script) == seen
    for name in ("engine/odds.py", "model/binning.py", "trials/skies.py", "search/scan.py"):
        edit(copy / "stacking" / name, "import", "import ")
        seen += printed(copy, script)
    assert len(set(seen)) == 5


def test_a_process_that_outlives_an_edit_has_the_digest_of_neither_text(copy):
    show = "from nubayes import source; print(source.digest('nubayes.errors'))"
    change = "open('nubayes/errors.py', 'a').write('#')"
    assert len({*printed(copy, f"{show}; {change}; {show}"), *printed(copy, show)}) == 3


@pytest.mark.slow
def test_ctrl_c_during_a_kernel_is_raised_when_it_has_returned(copy):
    """The kernel runs until a thread has sent the signal. Plain njit raises SystemError here."""
    (copy / "probe.py").write_text("""
import os, signal, threading, numpy
from nubayes.compiled import kernel

def wait(flags):
    flags[0] = 1
    while flags[1] == 0:
        numpy.random.random()  # A call, so that the flag is read again.
    return flags.copy(), flags.copy()

def press(flags):
    while not flags[0]:
        pass
    os.kill(os.getpid(), signal.SIGINT)
    flags[1] = 1

signal.signal(signal.SIGINT, signal.default_int_handler)
compiled = kernel(wait)
for _ in range(2):
    flags = numpy.zeros(2)
    threading.Thread(target=press, args=(flags,)).start()
    try:
        compiled(flags)
    except BaseException as error:
        print(type(error).__name__, signal.getsignal(signal.SIGINT).__name__)
""")
    assert printed(copy, "import nubayes.probe") == ["KeyboardInterrupt", "default_int_handler"] * 2

"""Workers share the context's arrays, import little, and leave no file."""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace

import numba
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from nubayes.errors import RunError
from nubayes.stacking import Analysis, simulated_catalog
from nubayes.stacking.trials.sharing import shared
from nubayes.stacking.trials.workers import on_this_machine

LAYOUTS = (np.ascontiguousarray, np.asfortranarray, lambda array: array[::2])


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def ask(workers, question):
    context = workers.context
    return workers.executor.submit(lambda: question(context())).result()


@given(
    st.lists(
        st.tuples(
            arrays.arrays(
                st.sampled_from(["f8", "f4", "u1", "?", "U3"]),
                st.tuples(st.sampled_from([0, 1, 7, 3001]), st.integers(0, 9)),
            ),
            st.sampled_from(LAYOUTS),
        ),
        max_size=4,
    )
)
def test_arrays_come_back_equal_and_of_the_kind_that_kernels_were_compiled_for(drawn):
    sent = [layout(array) for array, layout in drawn]
    with shared(sent) as tables:
        received = replace(tables, descriptor=tables.descriptor.file.fileno()).load()
    for ours, theirs in zip(sent, received, strict=True):
        np.testing.assert_array_equal(theirs, ours, strict=True)
        assert theirs.flags.aligned
        if ours.flags.forc:
            assert numba.typeof(theirs) == numba.typeof(ours)


def test_a_write_stays_in_its_process():
    with shared(np.zeros(10_000)) as tables:
        tables = replace(tables, descriptor=tables.descriptor.file.fileno())
        one, other = tables.load(), tables.load()
        one += 1
        assert (one.sum(), other.sum(), tables.load().sum()) == (10_000, 0, 0)


@pytest.mark.skipif(sys.platform != "linux", reason="It reads Linux's account of memory.")
def test_a_worker_reads_a_table_without_a_copy_and_no_file_has_a_name(scratch):
    def read(table):
        total, memory = table.sum(), psutil.Process().memory_info()
        return total, memory.rss - memory.shared

    table = np.ones(20_000_000)
    with on_this_machine(table, 2) as workers:
        total, own_bytes = ask(workers, read)
        assert not list(scratch.iterdir())
    assert total == len(table)
    assert own_bytes < table.nbytes / 2
    assert not any(str(scratch) in file.path for file in psutil.Process().open_files())


def test_a_worker_imports_no_reader_of_tables(detector):
    with on_this_machine(Analysis(simulated_catalog(3), detector), 1) as workers:
        modules = ask(workers, lambda _: set(sys.modules))
    assert "nubayes.stacking.search.analysis" in modules
    assert not modules & {"astropy", "matplotlib", "pandas", "scipy.optimize", "torch"}


def test_a_full_disk_is_named_with_its_remedy(tmp_path):
    script = """
import resource, numpy
from nubayes.stacking.trials.workers import on_this_machine
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
with on_this_machine(numpy.zeros(100_000), 2):
    pass
"""
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    run = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    last = run.stderr.decode().splitlines()[-1]
    assert f"{RunError.__name__}: the workers' tables cannot be written to {tmp_path}" in last
    assert not list(tmp_path.iterdir())

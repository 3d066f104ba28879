import json
import pickle
import signal
import subprocess
import sys
import tarfile
import time
from contextlib import ExitStack
from pathlib import Path

import hypothesis
import pytest
from filelock import FileLock

from nubayes.cli import main
from nubayes.data.icecube import read_release

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
hypothesis.settings.load_profile("seeded")

# A shell's background jobs ignore Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("real data not found in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def real_folder(shared_data, tmp_path_factory, worker_id):
    """Holds the releases of real events, and both in a pickle. One worker unpacks their 1.8 GB."""
    own = tmp_path_factory.getbasetemp()
    folder = (own if worker_id == "master" else own.parent) / "real"
    with FileLock(folder.with_suffix(".lock")):
        if not (stored := folder / "releases.pickle").exists():
            with tarfile.open(shared_data / "tracks.tar.xz") as archive:
                archive.extractall(folder, filter="data")
            folders = [folder / "tracks", folder / "decade"]
            subprocess.run([sys.executable, shared_data / "make_decade.py", *folders], check=True)
            stored.write_bytes(pickle.dumps({f.name: read_release(f) for f in folders}))
    return folder


@pytest.fixture(scope="session")
def real_releases(real_folder):
    return pickle.loads((real_folder / "releases.pickle").read_bytes())


@pytest.fixture(scope="session")
def tracks(real_releases):
    """Three seasons of real events."""
    return real_releases["tracks"]


@pytest.fixture(scope="session")
def decade(real_releases):
    """A nine-season stand-in for the 10-year release, with the flare of TXS 0506+056."""
    return real_releases["decade"]


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests out of the user's cache."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NUBAYES_CACHE", str(folder))
        yield folder


@pytest.fixture
def command(capsys):
    """Run the command line, and return its exit status and standard error."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, capsys.readouterr().err

    return run


@pytest.fixture
def wait_for():
    def wait(condition):
        deadline = time.monotonic() + 180
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.1)

    return wait


@pytest.fixture
def cluster(tmp_path, wait_for):
    """A scheduler and two workers on loopback, each a process in a folder of its own."""
    with ExitStack() as stack:

        def start(name, *arguments):
            (tmp_path / name).mkdir()
            local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command = [sys.executable, "-m", "dask", *arguments, *local]
            process = subprocess.Popen(command, cwd=tmp_path / name, stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        file = tmp_path / "scheduler.json"
        start("scheduler", "scheduler", "--port", "0", "--scheduler-file", file)
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        options = ["--nthreads", "1", "--no-nanny", "--local-directory", "."]
        yield address, {name: start(name, "worker", address, *options) for name in ("one", "two")}

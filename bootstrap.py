"""Sets nubayes up in .venv and runs it. Needs only Python 3.11 or newer.

python bootstrap.py reproduce [OPTIONS]   regenerate every figure and table
python bootstrap.py test                  run all checks through tox
python bootstrap.py check                 run the quick checks, for developers
python bootstrap.py lab                   open the start notebook in JupyterLab

Any other nubayes command works in the place of reproduce.
"""

from __future__ import annotations

import http.client
import os
import subprocess
import sys
import urllib.request
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
START = ROOT / "notebooks" / "00_start.ipynb"
TORCH = "torch==2.13.0"  # The release that the stored figures are made with; also in tox.ini.
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
INDEX_TIMEOUT = 5  # Seconds.
PARALLEL = ["--numprocesses=logical", "--maxprocesses=4", "--dist=loadfile"]
QUICK_CHECKS = [
    ["ruff", "check", "."],
    ["ruff", "format", "--check", "."],
    ["mypy"],
    ["lint-imports"],
    ["pytest", "--quiet", "-m", "not slow", *PARALLEL],
]


def pip(*arguments: str) -> bool:
    """Run pip in the environment, and return whether it succeeded."""
    command = [PYTHON, "-m", "pip", *arguments, "--quiet", "--disable-pip-version-check"]
    return subprocess.call(command) == 0


def has_nvidia_gpu() -> bool:
    """Whether NVIDIA's driver is installed and lists a GPU."""
    try:
        return b"GPU" in subprocess.check_output(["nvidia-smi", "--list-gpus"], timeout=30)
    except (OSError, subprocess.SubprocessError):
        return False


def index_answers() -> bool:
    """Whether the CPU index can be reached. pip would retry for minutes before it gave up."""
    try:
        with urllib.request.urlopen(f"{CPU_INDEX}/torch/", timeout=INDEX_TIMEOUT):
            return True
    except (OSError, http.client.HTTPException):
        return False


def prefer_cpu_torch() -> None:
    """On Linux without a GPU, make every later pip, also tox's, take torch's CPU build.

    PyPI's build for Linux needs 3 GB of CUDA libraries; those for macOS and Windows need none.
    Only the one wheel comes from PyTorch's index. pip ranks its version, which ends in +cpu, above
    PyPI's.
    """
    if sys.platform != "linux" or has_nvidia_gpu():
        return
    wheels, build = ENVIRONMENT / "wheels", f"{TORCH}+cpu"
    if not any(wheels.glob(build.replace("==", "-") + "-*.whl")):
        download = ["download", build, "--no-deps", "--index-url", CPU_INDEX, "--dest", str(wheels)]
        if not (index_answers() and pip(*download)):
            print(f"Could not get torch from {CPU_INDEX}. Taking pip's usual build.", flush=True)
            return
    places = [*os.environ.get("PIP_FIND_LINKS", "").split(), wheels.as_uri()]
    os.environ["PIP_FIND_LINKS"] = " ".join(places)


def install(name: str, *steps: list[str]) -> None:
    """Run each `pip install`, unless they have succeeded for this pyproject.toml before."""
    stamp, wanted = ENVIRONMENT / f"installed-{name}", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Installing {name} into {ENVIRONMENT}. This can take a few minutes.", flush=True)
    venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    for step in steps:
        if TORCH in step:
            prefer_cpu_torch()
        if not pip("install", *step):
            sys.exit("The installation failed; pip's message is above.")
    stamp.write_bytes(wanted)


def check() -> int:
    """Run every quick check, even after one has failed, and return the exit status."""
    failed = []
    for tool, *options in QUICK_CHECKS:
        if subprocess.call([PYTHON.with_name(tool), *options], cwd=ROOT) != 0:
            failed.append(tool)
    print(f"Failed: {', '.join(failed)}." if failed else "The quick checks passed.")
    return 1 if failed else 0


def main(arguments: list[str]) -> int:
    """Install what the command needs, run it and return its exit status."""
    if not arguments or arguments[0] in ("-h", "--help"):
        print(__doc__)
        return 0
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"nubayes needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")
    if arguments[0] == "test":
        install("tox", ["tox>=4.21"])
        prefer_cpu_torch()
        return subprocess.call([PYTHON, "-m", "tox", *arguments[1:]], cwd=ROOT)
    install("nubayes", [TORCH], ["--editable", str(ROOT)])
    if arguments[0] == "check":
        install("test-tools", ["--editable", f"{ROOT}[test]"])
        return check()
    if arguments[0] == "lab":
        return subprocess.call([PYTHON, "-m", "jupyterlab", START, *arguments[1:]])
    return subprocess.call([PYTHON, "-m", "nubayes", *arguments])


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)

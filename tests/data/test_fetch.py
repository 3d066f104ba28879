"""Downloads from a stand-in for Dataverse on loopback. No test reaches any other host."""

import hashlib
import io
import itertools
import json
import random
import stat
import threading
import zipfile
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from nubayes.cli import main
from nubayes.data import dataverse
from nubayes.data.fetch import fetch
from nubayes.errors import InputError, RunError

RELEASE = {
    "release/events/IC40_exp.csv": b"# events\n" * 500,
    "release/irfs/IC40_smearing.csv": random.Random(0).randbytes(2_000_000),
    "release/uptime/IC40_exp.csv": b"# uptime\n",
}
EVENTS, SMEARING, UPTIME = RELEASE
VERSIONS = "/api/datasets/:persistentId/versions/"
CUT_AFTER = 2**17


class Dataverse(BaseHTTPRequestHandler):
    """Its `faults` befall the requests for the smearing table, one each."""

    def do_GET(self):
        self.server.requests.append(self.path)
        path, _, query = self.path.partition("?")
        if path.startswith(VERSIONS):
            self.describe(path.removeprefix(VERSIONS))
        elif path.startswith("/api/access/datafile/"):
            self.answer(303, b"", Location=f"/store/{path.rsplit('/')[-1]}?{query}")
        else:
            self.send_file(int(path.removeprefix("/store/")), query)

    def describe(self, what):
        files = [entry(*file) for file in enumerate(self.server.files.items())]
        known = {"2.0/files": files, "3.1/files": files, **self.server.latest}
        if self.server.page:
            self.answer(200, self.server.page)
        elif what in known:
            self.answer(200, json.dumps({"status": "OK", "data": known[what]}).encode())
        else:
            self.answer(404, b'{"status": "ERROR", "message": "Dataset version not found"}')

    def send_file(self, number, query):
        name, content = list(self.server.files.items())[number]
        if name.endswith(".csv") and query != "format=original":
            content = b'"' + content + b'"'
        fault = next(self.server.faults, "") if name == SMEARING else ""
        start = int(self.headers.get("Range", "0").removeprefix("bytes=").rstrip("-"))
        start = 0 if "no range" in fault else start
        if fault == "busy":
            self.answer(503, b"<html><h1>Down for\n\x1bmaintenance</h1></html>")
        elif fault == "forbidden":
            self.answer(403, b'{"status": "ERROR", "message": "Sign the guestbook first"}')
        elif fault == "wrong":
            self.answer(200, b"<html>Sorry")
        else:
            limit = CUT_AFTER if "cut" in fault else 0 if fault == "silent" else None
            # Counted first, since the client may finish before this thread goes on.
            self.server.sent[name] += len(content[start:][:limit])
            self.answer(206 if start else 200, content[start:], limit)

    def answer(self, status, content, limit=None, **headers):
        self.send_response(status)
        for header in (headers | {"Content-Length": len(content)}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content[:limit])

    def log_message(self, *arguments):
        pass


def entry(number, file):
    (folder, _, name), content = file[0].rpartition("/"), file[1]
    checksum = {"type": "MD5", "value": hashlib.md5(content).hexdigest()}
    data = {"id": number, "filesize": len(content), "checksum": checksum}
    if name.endswith(".csv"):
        # The file was renamed after its upload.
        data |= {"originalFileName": f"draft-{name}", "originalFileSize": len(content)}
    listed = {"label": name.replace(".csv", ".tab"), "dataFile": data}
    return listed | ({"directoryLabel": folder} if folder else {})


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return {"all.zip": buffer.getvalue()}


def on_disk(folder):
    files = filter(lambda file: file.is_file(), folder.rglob("*"))
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(dataverse, "BACKOFF_SECONDS", 0)
    with HTTPServer(("127.0.0.1", 0), Dataverse) as server:
        server.files, server.faults, server.page = dict(RELEASE), iter([]), None
        server.latest = {":latest-published": {"versionNumber": 3, "versionMinorNumber": 1}}
        server.requests, server.sent = [], Counter()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("pack", [dict, zipped])
@pytest.mark.parametrize(("release", "doi"), [("10-year", "VKL316"), ("DR2", "MMIIZA")])
def test_download(server, tmp_path, pack, release, doi):
    server.files, steps = pack(RELEASE), []
    folder = fetch(release, tmp_path, server=server.url, progress=lambda *s: steps.append(s))
    assert folder == tmp_path / "release"
    assert on_disk(tmp_path).items() >= RELEASE.items()
    assert on_disk(tmp_path).keys() == {*RELEASE, *server.files, "fetched.json"}
    assert server.requests[0].endswith(doi)
    assert steps == sorted(steps)
    assert steps[-1] == (3, 3)
    (tmp_path / "plain").touch()
    modes = {stat.S_IMODE((tmp_path / name).stat().st_mode) for name in on_disk(tmp_path)}
    assert len(modes) == 1


@pytest.mark.parametrize(
    ("faults", "sent_twice"),
    [
        (["cut"] * 12, 0),
        (["busy", "busy", "cut", "silent", "busy"], 0),
        (["cut", "no range"], CUT_AFTER),
    ],
)
def test_passing_faults_are_overcome(server, tmp_path, faults, sent_twice):
    server.faults = iter(faults)
    fetch(out=tmp_path, server=server.url)
    assert on_disk(tmp_path).items() >= RELEASE.items()
    assert server.sent[SMEARING] == len(RELEASE[SMEARING]) + sent_twice


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("silent", "cut off"),
        ("cut, no range", "cut off"),
        ("wrong", "wrong checksum"),
        ("busy", r"error 503 \(Down for maintenance\)"),
        ("forbidden", r"error 403 \(Sign the guestbook first\)"),
    ],
)
def test_a_lasting_fault_is_named_and_the_next_run_goes_on(server, tmp_path, fault, message):
    server.faults = itertools.chain(["cut"], itertools.repeat(fault))
    with pytest.raises(RunError, match=message):
        fetch(out=tmp_path, server=server.url)
    assert on_disk(tmp_path).keys() & RELEASE.keys() == {EVENTS, UPTIME}
    server.faults, server.sent = iter([]), Counter()
    fetch(out=tmp_path, server=server.url)
    assert on_disk(tmp_path).items() >= RELEASE.items()
    assert server.sent == {SMEARING: len(RELEASE[SMEARING]) - (fault != "wrong") * CUT_AFTER}


def test_the_command_first_shows_the_size_and_a_newer_version(server, tmp_path, capsys):
    server.faults = itertools.repeat("forbidden")
    with pytest.raises(SystemExit):
        main(["fetch", "--out", str(tmp_path), "--server", server.url])
    assert capsys.readouterr().out.splitlines() == [
        "The 14-year release, version 2.0: 3 files, 2 MB.",
        "Version 3.1 is newer. Get it with --version 3.1.",
    ]


@pytest.mark.parametrize(("asked", "got"), [("latest", "3.1"), ("v3.1", "3.1"), ("2", "2.0")])
def test_a_version_is_chosen_and_keeps_its_folder(server, tmp_path, command, asked, got):
    flags = ["--out", tmp_path, "--server", server.url]
    assert command("fetch", "--version", asked, *flags)[0] == 0
    assert f"{VERSIONS}{got}/files" in server.requests[1]
    assert json.loads((tmp_path / "fetched.json").read_text())["version"] == got
    status, message = command("fetch", "10-year", *flags)
    assert status == 2
    assert f"already holds version {got} of doi:10.7910/DVN/MMIIZA" in message


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["9-year"], 2, "Choose 14-year or 10-year"),
        (["--version", "3.10"], 2, "The latest is 3.1"),
        (["--version", "newest"], 2, "is no version"),
        (["--version", "2.7"], 1, "error 404 (Dataset version not found)"),
    ],
)
def test_what_does_not_exist_is_named(server, tmp_path, command, flags, status, message):
    result = command("fetch", *flags, "--out", tmp_path, "--server", server.url)
    assert result[0] == status
    assert message in result[1]
    assert not on_disk(tmp_path)


def test_a_mirror_need_not_know_the_latest_version(server, tmp_path):
    server.latest, said = {}, []
    with pytest.raises(RunError, match="does not name its latest version"):
        fetch(out=tmp_path, version="latest", server=server.url)
    fetch(out=tmp_path, server=server.url, announce=said.append)
    assert len(said) == 1


def test_an_error_page(server, tmp_path):
    server.page = b"<html>Sign in"
    with pytest.raises(RunError, match="other than a list of files"):
        fetch("10-year", tmp_path, server=server.url)


@pytest.mark.parametrize("pack", [dict, zipped])
@pytest.mark.parametrize("name", ["../escaped.txt", "a/..\\..\\escaped.txt", "{}/escaped.txt"])
def test_paths_that_leave_the_folder_are_refused(server, tmp_path, pack, name):
    server.files = pack({name.format(tmp_path): b"x"})
    with pytest.raises(RunError, match="outside its folder"):
        fetch("10-year", tmp_path / "out", server=server.url)
    assert not list(tmp_path.rglob("*escaped*"))


def test_an_edited_file_is_not_replaced(server, tmp_path):
    edited = fetch("10-year", tmp_path, server=server.url) / "uptime" / "IC40_exp.csv"
    edited.write_text("mine")
    with pytest.raises(InputError, match="differs from the release's file"):
        fetch("10-year", tmp_path, server=server.url)
    assert edited.read_text() == "mine"


def test_the_command_when_offline(server, tmp_path, command):
    server.shutdown()
    server.server_close()
    status, message = command("fetch", "--out", tmp_path, "--server", server.url)
    assert status == 1
    assert "cannot be reached" in message

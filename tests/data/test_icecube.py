import os
import shutil

import numpy as np
import pytest

from nubayes.data import icecube as module
from nubayes.data.response import EffectiveArea
from nubayes.errors import InputError
from nubayes.stacking import read_release, simulated_release
from nubayes.stacking.model.simulated import area_rows, smearing_rows

SEASONS = ("IC86_II", "IC86_III")


@pytest.fixture(scope="module")
def truth():
    return simulated_release(500)


@pytest.fixture(scope="module")
def clean(truth, tmp_path_factory):
    """The layout of the 10-year release, in which later seasons share the set IC86_II."""
    root = tmp_path_factory.mktemp("release")
    area, smearing = area_rows(), smearing_rows()
    tables = {
        "irfs/IC86_II_effectiveArea": area[area[:, 0] < 4.9],
        "irfs/IC86_II_smearing": smearing[(smearing[:, 0] > 2.9) & (smearing[:, 0] < 3.9)],
    }
    for name, season in zip(SEASONS, truth.seasons, strict=True):
        tables[f"events/{name}_exp"] = np.hstack([season.events, np.ones((500, 2))])
        tables[f"uptime/{name}_exp"] = season.uptime
    for name, rows in tables.items():
        (root / name).parent.mkdir(exist_ok=True)
        np.savetxt(root / f"{name}.csv", rows, "%.12g", header="a header")
    return root


@pytest.fixture
def folder(clean, tmp_path, monkeypatch):
    monkeypatch.setenv("NUBAYES_CACHE", str(tmp_path / "cache"))
    return shutil.copytree(clean, tmp_path / "my data")


def edit(path, change):
    path.write_text("".join(change(path.read_text().splitlines(keepends=True))))


def fourteen_year_layout(folder):
    for path in list(folder.glob("irfs/*")):
        path.rename(path.with_name(path.name.replace("IC86_II", "IC86")))
    for path in folder.glob("events/*"):
        edit(path, lambda lines: [lines[0], *(f"120000 7 0 {line}" for line in lines[1:])])


def dataverse_export(folder):
    for path in list(folder.glob("*/*")):
        edit(path, lambda lines: [f'"{line.strip()}"\n' for line in lines])
        path.rename(path.with_suffix(".tab"))


def untidy_copy(folder):
    path = folder / "events" / "IC86_III_exp.csv"
    edit(path, lambda lines: ["MJD log10(E/GeV)\r\n", *lines[1:], "\n", *lines[5:8]])
    path.rename(path.with_name("IC86_III_exp-1.csv"))


def second_download(folder):
    for path in list(folder.glob("*/*")):
        path.rename(path.with_stem(f"{path.stem} (1)"))


def decimal_commas(folder):
    for path in folder.glob("*/*"):
        edit(path, lambda lines: [line.replace(" ", ";").replace(".", ",") for line in lines])


@pytest.mark.parametrize(
    "change",
    [list, fourteen_year_layout, dataverse_export, untidy_copy, second_download, decimal_commas],
)
def test_every_layout_gives_the_written_numbers(folder, truth, change):
    change(folder if change is not list else ())
    release = read_release(folder)
    assert [season.name for season in release.seasons] == list(SEASONS)
    for read, written in zip(release.seasons, truth.seasons, strict=True):
        np.testing.assert_allclose(read.events, written.events, rtol=1e-11)
        assert read.livetime_days == pytest.approx(36 * 9.5)
    (response,) = release.responses.values()
    written_area = truth.responses["SIM"].area.area[:, :15]
    np.testing.assert_allclose(response.area.area, written_area, rtol=1e-11)
    assert ("3 repeated events" in str(release.notes)) == (change is untidy_copy)


def test_wide_bands_are_sliced(folder):
    release = read_release(folder)
    edges = release.responses["IC86_II"].smearing.dec_edges
    assert ((edges < 0).sum(), (edges > 0).sum()) == (7, 5)
    assert "wide bands" in str(release.notes)


def test_seasons_are_chosen_by_name(folder):
    whole = read_release(folder)
    for names in (["ic86-iii"], "IC86_III"):
        for release in (read_release(folder, names), whole.select(names)):
            assert [season.name for season in release.seasons] == ["IC86_III"]
            assert "Not read" not in str(release.notes)
    assert whole.select("IC86_II, IC86_III").n_events == 1000
    with pytest.raises(InputError, match=r"no season 'IC40'.*IC86_II, IC86_III"):
        read_release(folder, ["IC40"])


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("irfs/IC86_II_smearing", None, "lacks IC86_II_smearing.csv"),
        ("uptime/IC86_III_exp", None, "lacks IC86_III_exp.csv"),
        ("events/IC86_III_exp", None, "lacks IC86_III_exp.csv"),
        ("irfs/IC86_II_smearing", lambda lines: lines[:-100], "cut off"),
        ("irfs/IC86_II_effectiveArea", lambda lines: lines[:41], "ends at .* = 2.4"),
        ("uptime/IC86_II_exp", lambda lines: lines[:19], "no good run for 2[3-7]. of the 500"),
        ("uptime/IC86_II_exp", lambda lines: [*lines, "57000 57100\n"], "no events in 2[23]%"),
        ("events/IC86_II_exp", lambda lines: lines[251:], "no events in [45].%"),
        ("events/IC86_II_exp", lambda lines: lines[:20], "no events in 9.%"),
        ("events/IC86_II_exp", lambda lines: lines[:200] + lines[260:], "no events in 1.%"),
        ("events/IC86_II_exp", lambda lines: ["n/a 3 1 10 5 0 0\n", *lines[1:]], "line 1: 'n/a 3"),
        ("events/IC86_II_exp", lambda lines: ["MJD AngErr log10(E)\n", *lines[1:]], "order"),
        ("irfs/IC86_II_effectiveArea", lambda lines: lines[:-7], "cut off"),
        ("events/IC86_II_exp", lambda lines: [*lines[:200], lines[200][:30]], "line 201.*cut off"),
        ("events/IC86_II_exp", lambda lines: [], "no rows"),
        ("events/IC86_II_exp", lambda lines: [",3,1,10,5,0,0\n", *lines[1:]], "line 1: 6 columns"),
        ("events/IC86_II_exp", lambda lines: [*lines, "#REF! 3 1 10 5 0 0\n"], "row 501.*finite"),
        ("events/IC86_II_exp", lambda lines: [*lines, "56001 3 1 10 95 0 0\n"], "row 501.*past 90"),
        ("events/IC86_II_exp", lambda lines: [*lines, "56001 3000 1 10 5 0 0\n"], "not log10"),
    ],
)
def test_a_broken_release_names_the_file(folder, name, change, message):
    path = folder / f"{name}.csv"
    edit(path, change) if change else path.unlink()
    with pytest.raises(InputError, match=message) as error:
        read_release(folder)
    assert path.name in str(error.value)


def test_files_that_are_not_read_are_named(folder):
    events = folder / "events" / "IC86_II_exp.csv"
    strays = ["events/IC86_II_exp (1).csv", "events/IC79_exp.csv.gz", "irfs/IC59_smearing.csv"]
    for name in [*strays, "irfs/IC86_II_effectiveArea.pdf", "events/.DS_Store"]:
        shutil.copy(events, folder / name)
    release = read_release(folder)
    assert release.n_events == 1000
    assert release.notes[-1].endswith(f"tables: {', '.join(sorted(strays))}.")

    edit(folder / strays[0], lambda lines: lines[:-1])
    with pytest.raises(InputError, match=r"IC86_II_exp.csv and IC86_II_exp \(1\).csv differ"):
        read_release(folder)


@pytest.mark.parametrize(("days", "message"), [(0, "share 342.0 days"), (1000, "the same events")])
def test_a_copied_season_is_refused(folder, days, message):
    for part, shift in (("events", [days, *[0] * 6]), ("uptime", days)):
        rows = np.loadtxt(folder / part / "IC86_II_exp.csv")
        np.savetxt(folder / part / "IC86_IV_exp.csv", rows + shift)
    with pytest.raises(InputError, match=f"IC86_II and IC86_IV .*{message}"):
        read_release(folder)
    assert read_release(folder, SEASONS).n_events == 1000


def test_the_cache_serves_only_whole_copies_of_the_same_content(folder, monkeypatch):
    parsed, read_rows = [], module.read_rows

    def counting(path, widths):
        parsed.extend([path] * ("smearing" in path.name))
        return read_rows(path, widths)

    def boxes():
        return read_release(folder).responses["IC86_II"].smearing.boxes

    monkeypatch.setattr(module, "read_rows", counting)
    first = boxes()
    np.testing.assert_array_equal(boxes(), first)
    assert len(parsed) == 1

    for path in (folder.parent / "cache").rglob("*.npz"):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    np.testing.assert_array_equal(boxes(), first)
    assert len(parsed) == 2

    # The same size and modification time, but other energies.
    path = folder / "irfs" / "IC86_II_smearing.csv"
    before = path.stat()
    edit(path, lambda lines: [line.replace(" 3.125 ", " 3.126 ") for line in lines])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert not np.array_equal(boxes(), first)


def test_a_real_dataverse_table_is_read(shared_data):
    path = shared_data / "release-samples" / "IC86_effectiveArea.tab"
    area = EffectiveArea.from_rows(module.read_rows(path, (5,)), path.name)
    assert area.area.size == len(path.read_text().splitlines()) - 1

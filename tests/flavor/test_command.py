"""``nubayes flavor``, as a user runs it."""

import json

import pandas as pd
import pytest
import xarray as xr

from nubayes import __version__
from nubayes.cli import main
from nubayes.flavor import infer, paper_events

IDS = ["=1+1", "<script>alert(1)</script>", r"$\frac{$", "007", "Ñandú 中", "_x" * 40]


def run(*arguments):
    try:
        main(["flavor", *map(str, arguments)])
    except SystemExit as stop:
        return stop.code
    return 0


@pytest.fixture
def events(tmp_path):
    frame = paper_events().to_frame()[:14].drop(columns="dec")
    frame.loc[:5, "id"] = IDS
    frame.loc[6, "sigma"] = frame.loc[7, "energy"] = None
    frame.to_csv(tmp_path / "list.csv", index=False)
    return tmp_path / "list.csv"


@pytest.mark.slow
def test_results_report_and_ids_that_stay_text(events, tmp_path, capsys):
    out = tmp_path / "my run"
    assert run(events, "--out", out) == 0
    printed = capsys.readouterr().out
    assert "1 of 14 events: no error given: 15% assumed" in printed
    assert "1 of 14 events left blank: no energy" in printed

    table = pd.read_csv(out / "events.csv", dtype={"id": str})
    assert table["id"][:6].tolist() == ["'=1+1", *IDS[1:]]
    numbers = table.select_dtypes("number")
    pd.testing.assert_frame_equal(
        numbers, infer(events)[numbers.columns], rtol=1e-6, check_dtype=False
    )

    result = json.loads((out / "result.json").read_text())
    assert (result["format_version"], result["nubayes_version"]) == (1, __version__)
    assert result["options"] == {"threshold": 60, "chains": 0, "draws": 5000, "seed": 0}
    assert list(result["model"]) == [
        *("name", "index", "index_sd", "energy_range", "deposit_range", "flavor_ratio", "flux"),
        *("backgrounds", "track_as_shower", "shower_as_track", "muon_spread", "shower_resolution"),
        *("double_cascades", "nc_odds"),
    ]
    assert result["inputs"]["events"]["name"] == "list.csv"
    assert (result["n_events"], result["n_computed"]) == (14, 13)
    assert sum(result["population"]["counts"].values()) == 13
    assert len(result["population"]["scenarios"]) == 3

    page = (out / "report.html").read_text()
    assert "<script>alert" not in page and "&lt;script&gt;" in page
    assert page.count("<img") == 2


def test_options_reach_the_model(events, tmp_path):
    flags = "--gamma 2.9 --flavor-ratio 1:0:1 --no-backgrounds --threshold 5000 --no-report"
    assert run(events, "--out", tmp_path / "run", *flags.split()) == 0
    result = json.loads((tmp_path / "run/result.json").read_text())
    assert (result["model"]["index"], result["population"]) == (2.9, None)
    table = pd.read_csv(tmp_path / "run/events.csv")
    assert table["p_mu"].max() == 0
    assert table["p_astro"].isna().all()
    assert not (tmp_path / "run/report.html").exists()


def test_flags_name_the_columns_and_units(tmp_path, capsys):
    (tmp_path / "list.csv").write_text("energy,dec,shape\n70000,0.11,Shower\n9e4,-0.6,Track\n")
    common = [
        tmp_path / "list.csv",
        "--out",
        tmp_path / "run",
        "--no-report",
        "--model",
        "as-printed",
    ]
    flags = ["--topology", "shape", "--energy-unit", "GeV", "--angle-unit"]
    assert run(*common, *flags, "rad") == 0
    first = pd.read_csv(tmp_path / "run/events.csv").iloc[0]
    assert (first.energy, first.topology, round(first.dec, 2)) == (70, "shower", 6.30)
    assert run(*common, *flags, "deg") == 2  # Another reading is another analysis.
    assert "--overwrite" in capsys.readouterr().err


@pytest.mark.slow
def test_chains_can_be_taken_away(events, tmp_path, capsys, assert_pulls):
    flags = "--model as-published --chains 2 --draws 1000 --no-report"
    assert run(events, "--out", tmp_path / "run", *flags.split()) == 0
    assert "fitted to the paper's Table 4" in capsys.readouterr().out
    chains = xr.load_dataset(tmp_path / "run/chains.nc", group="posterior")
    assert dict(chains.sizes) == {"chain": 2, "draw": 1000, "event": 13}
    assert list(chains) == [
        *("energy", "index", "flavor", "antineutrino", "neutral_current"),
        *("y", "decay", "z", "z_prime", "deposit"),
    ]
    assert chains.attrs == {"model": "as-published", "seed": 0, "format_version": 1}
    table = pd.read_csv(tmp_path / "run/events.csv")
    pulls = (table["sampled_mean"] - table["energy_mean"]) / table["sampled_mean_error"]
    assert pulls.count() == 13
    assert_pulls(pulls)


def test_a_list_with_nothing_to_compute_says_why(tmp_path, capsys):
    (tmp_path / "low.csv").write_text("energy,topology\n30,shower\n")
    assert run(tmp_path / "low.csv", "--out", tmp_path / "run", "--model", "as-printed") == 0
    assert "Inferred 0 of 1" in capsys.readouterr().out
    assert "60 TeV to 3 PeV" in (tmp_path / "run/report.html").read_text()


def test_another_result_is_replaced_only_on_request(events, tmp_path, capsys):
    common = [events, "--out", tmp_path / "run", "--no-report", "--model"]
    assert run(*common, "as-printed") == run(*common, "as-printed") == 0
    before = (tmp_path / "run/events.csv").read_bytes()
    assert run(*common, "as-published") == 2
    assert "--overwrite" in capsys.readouterr().err
    assert (tmp_path / "run/events.csv").read_bytes() == before
    assert run(*common, "as-published", "--overwrite") == 0
    assert (tmp_path / "run/events.csv").read_bytes() != before


def test_the_input_is_never_replaced(events, tmp_path):
    own = events.rename(tmp_path / "events.csv")
    before = own.read_bytes()
    assert run(own, "--out", tmp_path, "--overwrite") == 2
    assert own.read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--flavor-ratio even", "like 1:1:1"),
        ("--gamma -2", "index must be at least 1.5"),
        ("--threshold 60000", "at most 10000"),
        ("--model paper", "Choose from"),
        ("--draws 5", "draws must be at least 100"),
        ("--seed one", "seed must be a whole number"),
        ("--chains 4", "as-printed"),
        ("--model as-printed --flux 1e-18", "no setting flux"),
    ],
)
def test_bad_options(events, tmp_path, capsys, flags, message):
    assert run(events, "--out", tmp_path / "run", *flags.split()) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()

"""Event lists as users save them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.table import QTable

from nubayes.errors import InputError
from nubayes.flavor import events as events_module
from nubayes.flavor import infer, read_events

CLEAN = pd.DataFrame(
    {
        "id": ["a", "007"],
        "energy": [100.5, 2000.0],
        "sigma": [20.1, 200.0],
        "topology": ["shower", "track"],
        "dec": [-30.0, 60.0],
    }
)


def read(tmp_path, text):
    path = tmp_path / "events.csv"
    path.write_bytes(text.encode())
    return read_events(path)


def assert_clean(events):
    frame = events.to_frame().astype({"topology": str})
    pd.testing.assert_frame_equal(frame, CLEAN, check_dtype=False, rtol=1e-4)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffID;Energy;Sigma;Topology;Dec\r\na;100,5;20,1;Cascade;-30\r\n\r\n007;2000;200;TRACK;60",
        "My events\n\nEvent, E_dep [GeV], error, Morphology, DE\n"
        "a, 100500, 20100, cascades, -30:00:00\n007, 2e6, 2e5, starting track, +60:00:00\n",
        "name,energy_pev,sigma_tev,type,zenith\na,0.1005,20.1,S,60\n007,2,200,T,150\n",
        "id,energy,err_lo,err_hi,topology,cos_zenith\n"
        "a,100.5,-20.1,9,shower,0.5\n007,2000,100,200,track,-0.866025\n",
        "id,energy,energy_lo,energy_hi,topology,dec [rad]\n"
        "a,100.5,90,120.6,shower,-0.523599\n007,2000,1800,2100,track,1.047198\n",
        "id,energy,sigma [%],topology,dec\na,100.5,20,shower,-30\n007,2000,10,track,60\n",
        "id,energy,relative_error,topology,dec\na,100.5,0.2,shower,-30\n007,2000,0.1,track,60\n",
        "id,energy,+err (GeV),Err-,topology,dec\n"
        "a,100.5,20100,9,shower,-30\n007,2000,0,200,track,60\n",
        "id,E,dE,topology,declination\na,100.5,20.1,shower,-30\n007,2000,200,track,60\n",
    ],
)
def test_spellings_give_the_clean_result(tmp_path, text):
    assert_clean(read(tmp_path, text))


@pytest.mark.parametrize("suffix", ["ecsv", "fits", "vot", "xlsx"])
def test_formats_give_the_clean_result(tmp_path, suffix):
    path, table = tmp_path / f"events.{suffix}", QTable.from_pandas(CLEAN)
    table["energy"] = (table["energy"] * units.TeV).to("GeV")
    table["sigma"] = table["sigma"] * units.TeV
    if suffix == "xlsx":
        CLEAN.to_excel(path, index=False)
    else:
        table.write(path, format={"vot": "votable"}.get(suffix))
    assert_clean(read_events(path))
    assert_clean(read_events(table))


def test_galactic_coordinates():
    sky = SkyCoord([10, 200], CLEAN["dec"], unit="deg").galactic
    assert_clean(read_events(CLEAN.drop(columns="dec").assign(glon=sky.l.deg, glat=sky.b.deg)))


def test_positions_in_another_frame_are_converted():
    sky = SkyCoord([10, 200], CLEAN["dec"], unit="deg")
    old = {"RA (B1950)": sky.fk4.ra.deg, "Dec (B1950)": sky.fk4.dec.deg}
    assert_clean(read_events(CLEAN.drop(columns="dec").assign(**old)))
    assert_clean(read_events(dict(CLEAN.drop(columns="dec")) | {"direction": sky}))


@pytest.mark.parametrize(("option", "angles"), [("dec", [-30, 60]), ("zenith", [60, 150])])
def test_options_name_the_columns_and_units(option, angles):
    table = {
        **{"tag": CLEAN["id"], "Q": CLEAN["energy"] * 1e3, "dQ": CLEAN["sigma"] * 1e3},
        **{"shape": CLEAN["topology"], "theta": np.radians(angles), "energy": [1, 1]},
    }
    options = {"name": "tag", "energy": "Q", "sigma": "dQ", "topology": "shape", option: "theta"}
    events = read_events(table, energy_unit="GeV", angle_unit="rad", **options)
    assert_clean(events)
    assert events.origin["options"]["energy_unit"] == "GeV"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"energy_unit": "GeV"}, "is in TeV, but --energy-unit"),
        ({"energy_unit": "kg"}, "must be such as GeV"),
        ({"angle_unit": "rad"}, "is in deg, but --angle-unit"),
        ({"energy": "log10_E"}, "logarithmic"),
        ({"sigma": "sgma"}, "no column 'sgma'"),
        ({"dec": "a", "zenith": "b"}, "not both"),
    ],
)
def test_options_that_contradict_the_table_are_refused(options, message):
    table = {"E [TeV]": [100], "log10_E": [2], "type": ["track"], "dec_deg": [10]}
    with pytest.raises(InputError, match=message):
        read_events(table, **options)


def test_a_column_dE_is_not_a_declination(tmp_path):
    events = read(tmp_path, "E,dE,topology\n100,20,track\n")
    assert events.sigma[0] == 20
    assert np.isnan(events.zenith[0])


def test_bad_rows_stay_blank_and_the_rest_are_computed(tmp_path):
    rows = {
        "100,15,shower": "",
        "100,,shower": "",
        ",15,shower": "no energy",
        "-5,1,shower": "no energy",
        "~100,15,shower": "'~100' is not a number",
        "100,n.d.,shower": "'n.d.' is not a number",
        "100,-15,shower": "negative error",
        "100,80,shower": "error above 50%",
        "100,15,blob": "unknown topology 'blob'",
        "100,15,1": "unknown topology '1'",
        "100,15,": "no topology",
        "59,9,track": "60 TeV to 3 PeV",
        "3001,400,track": "60 TeV to 3 PeV",
        "100,15,double bang": "need the physical model",
    }
    result = infer(read(tmp_path, "\n".join(["energy,sigma,topology", *rows])), "as-printed")
    for expected, row in zip(rows.values(), result.itertuples(), strict=True):
        assert expected in row.reason
        assert bool(expected) == bool(row.reason) == np.isnan(row.p_e) == np.isnan(row.energy_q50)
    assert result["energy_q50"][0] == result["energy_q50"][1]
    assert result["note"][:2].tolist() == ["", "no error given: 15% assumed"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,topology\n1,track\n", "no column 'energy'"),
        ("id,energy\n1,100\n", "no column 'topology'"),
        ("energy,topology\n40000,track\n98000,shower\n", r"energy \[GeV\]"),
        ("energy [m],topology\n100,track\n", "cannot be converted"),
        ("energy,sigma [deg],topology\n100,1,track\n", "cannot be converted"),
        ("energy,topology,dec\n100,track,10\n100,track,95\n", "line 3, column 'dec'.*-90 to 90"),
        ("energy,topology,zenith\n100,track,1.2\n", "ambiguous.*radians"),
        ("energy,topology,dec\n100,track,1.2\n100,track,-0.3\n90,track,0.7\n", "ambiguous"),
        ("energy,sigma,topology\n100,0.1,track\n90,0.2,track\n80,0.1,track\n", "relative_error"),
        ("energy,topology\n", "no rows"),
    ],
)
def test_refusals_name_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_too_many_events_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(events_module, "MAX_EVENTS", 2)
    with pytest.raises(InputError, match="limit of 2 rows"):
        read(tmp_path, "energy,topology\n" + "100,track\n" * 3)


def test_printed_layout(tmp_path):
    text = "#ID Deposited Energy (TeV)  Time (MJD) Declination (deg.)  RA (deg.)  Topology\n"
    text += "  1  100.5 -20.1  +6.5  55351.32  -30.0  35.2  16.3  Shower\n"
    text += "007 2000.0 -14.6  +200  55352.46   60.0 282.6   1.4  Track\n"
    assert_clean(replace(read(tmp_path, text), id=CLEAN["id"].to_numpy()))


def test_icecubes_seven_year_release(shared_data):
    result = infer(shared_data / "hese/HESE_data.json")
    assert result["topology"].value_counts().tolist() == [71, 27, 4]
    assert (result["energy"] > 60).sum() == 60
    assert result["p_astro"].notna().all()
    assert result["note"].str.contains("15%").all()
    assert (result.loc[result["topology"] == "track", "dec"] < 0).mean() > 0.5


def test_icecubes_four_year_list(shared_data):
    result = infer(shared_data / "hese/IC54.txt").set_index("id")
    assert result.index[result["reason"] != ""].tolist() == ["32"]
    assert result.loc["35", ["energy", "sigma", "dec"]].tolist() == pytest.approx(
        [2003.7, 261.5, -55.8]
    )
    assert result.loc["28", "p_penetrating_muon"] > 0.5

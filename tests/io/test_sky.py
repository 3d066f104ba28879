"""Positions in every layout and frame. The source is 3C 273, at its published positions."""

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

from nubayes.errors import InputError
from nubayes.io import tables
from nubayes.io.frames import ICRS, Frame, equatorial_frame
from nubayes.io.sky import read_positions

J2000, B1950, GALACTIC = (187.27792, 2.05239), (186.63853, 2.32870), (289.95088, 64.35998)
OLD = {"ra": [B1950[0]], "dec": [B1950[1]]}


def positions(source, **options):
    return np.transpose(read_positions(tables.read_table(source), **options))


def assert_at(source, expected=J2000, **options):
    np.testing.assert_allclose(positions(source, **options), [expected], atol=5e-4, rtol=0)


@pytest.fixture
def saved(tmp_path):
    def save(text, name="list.txt"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("words", "frame"),
    [
        ("RAB1900", Frame("fk4", "B1900")),
        ("Right ascension (epoch 1950.0)", Frame("fk4", "B1950")),
        ("Hours RA, Equinox=B1950, Epoch=J2000", Frame("fk4", "B1950")),
        ("eq_FK4 equinox None", Frame("fk4", "B1950")),
        ("FK5 equinox 1975.0", Frame("fk5", "J1975")),
        ("equinox 2025.5", Frame("fk5", "J2025.5")),
        ("Right ascension (J2000), epoch B1950", ICRS),
        ("Right ascension (ICRS, Epoch=J2010)", ICRS),
        ("Right ascension (J2015.5)", None),
        ("Right ascension from Smith 1998", None),
        ("Offset of 4FGL J1950.2+2414", None),
        ("Offset from PSR B1957+20", None),
    ],
)
def test_words_for_a_frame(words, frame):
    assert equatorial_frame(words) == frame


@pytest.mark.parametrize(
    "head",
    [
        "RA1950,DE1950",
        "RA (B1950),Dec",
        "# Equinox: 1950\nra,dec",
        "Quasars, in B1950 coordinates, as first listed\nra,dec",
        "ra,dec\n(B1950),(B1950)",
        "#-c.eq=J2000\n#Column\tRA\t(F9.5)\tRight ascension (B1950)\nRA,DE\ndeg,deg",
    ],
)
def test_text_states_its_equinox(saved, head):
    table = tables.read_table(saved(f"{head}\n{B1950[0]},{B1950[1]}\n"))
    np.testing.assert_allclose(np.ravel(read_positions(table)), J2000, atol=5e-4, rtol=0)
    assert table.meta["notes"] == [
        "Positions were converted to J2000 from the frame FK4, equinox B1950."
    ]


@pytest.mark.parametrize(
    "head",
    [
        "# Converted from B1950\nra,dec",
        "# Sources of 1950\nra,dec",
        "# B1950\nRAJ2000,DEJ2000",
        "# Near J1908 and B1900+01\nra,dec",
        "# Names follow B1950\nra,dec",
    ],
)
def test_other_mentions_of_an_equinox_change_nothing(saved, head):
    assert_at(saved(f"{head}\n{J2000[0]},{J2000[1]}\n"))


@pytest.mark.parametrize(
    ("form", "meta"),
    [
        ("fits", {"EQUINOX": 1950.0}),
        ("fits", {"RADESYS": "FK4"}),
        ("fits", {"EPOCH": 1950.0}),
        ("ascii.ecsv", {"frame": "fk4", "equinox": "B1950"}),
        ("ascii.ipac", {"keywords": {"EQUINOX": {"value": "B1950"}}}),
    ],
)
def test_keywords_state_the_equinox(tmp_path, form, meta):
    Table(OLD, meta=meta).write(tmp_path / "list", format=form)
    assert_at(tmp_path / "list")
    assert_at(Table(OLD, meta=meta))


@pytest.mark.parametrize("place", ["primary header", "comment", "column keywords"])
def test_other_places_in_a_fits_file(tmp_path, place):
    parts = fits.HDUList([fits.PrimaryHDU(), fits.table_to_hdu(Table(OLD))])
    if place == "comment":
        parts[1].header.comments["TTYPE1"] = "Right ascension (B1950)"
    elif place == "column keywords":
        parts[1].header.update(RADE1="FK4", EQUI1=1950.0)
    else:
        parts[0].header["EQUINOX"] = 1950.0
    parts.writeto(tmp_path / "list.fits")
    assert_at(tmp_path / "list.fits")


@pytest.mark.parametrize("equinox", ["B1950", 1950.0])
def test_a_column_states_the_equinox(equinox):
    assert_at(OLD | {"Equinox": [equinox]})


@pytest.mark.parametrize("reference", ['ref="c"', ""])
@pytest.mark.parametrize(
    ("system", "angles"), [('"eq_FK4" equinox="B1950"', B1950), ('"galactic"', GALACTIC)]
)
def test_a_votables_coordinate_system(saved, reference, system, angles):
    fields = "".join(f'<FIELD name="{name}" datatype="double" {reference}/>' for name in "xy")
    data = f"<TABLEDATA><TR><TD>{angles[0]}</TD><TD>{angles[1]}</TD></TR></TABLEDATA>"
    body = f'<COOSYS ID="c" system={system}/><TABLE>{fields}<DATA>{data}</DATA></TABLE>'
    text = f'<?xml version="1.0"?><VOTABLE version="1.3"><RESOURCE>{body}</RESOURCE></VOTABLE>'
    assert_at(saved(text), ra="x", dec="y")


@pytest.mark.parametrize(
    ("equinox", "third", "row"),
    [
        ("J2000", "0.1s RAds", "12 29 067 +02 03 09 ---"),
        ("J2000", "ds RAs", "12 29 067 +02 03 09 1.5"),
        ("J2000", "--- RAds", "12 29 067 +02 03 09 ..."),
        ("1950.0", "0.1s RAds", "12 26 332 +02 19 43    "),
    ],
)
def test_a_cds_table(saved, equinox, third, row):
    columns = ["1-2 I2 h RAh", "4-5 I2 min RAm", f"7-9 I3 {third}", "11 A1 --- DE-"]
    columns += ["12-13 I2 deg DEd", "15-16 I2 arcmin DEm", "18-19 I2 arcsec DEs"]
    rule = "-" * 80
    lines = ["t.dat 23 1 A quasar", "Byte-by-byte Description of file: t.dat", rule, "Bytes", rule]
    lines += [f"{column} Position ({equinox})" for column in columns]
    saved("\n".join([*lines, "21-23 F3.1 --- Other Not used", rule]), "ReadMe")
    assert_at(saved(row, "t.dat"))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("id|coord1 (ICRS,J2000/2000)\n1|12 29 06.70 +02 03 08.6", {}),
        ("id|coord1 (FK4,B1950/1950)\n1|12 26 33.25 +02 19 43.3", {}),
        ("id|coord1 (Gal,J2000/2000)\n1|289.95088 +64.35998", {}),
        ("id;coordinates\n1;12:29:06.70 02:03:08.6", {}),
        ("id;RA, Dec\n1;187.27792, 2.05239", {}),
        ("id;where\n1;12h29m06.70s+02d03m08.6s", {"ra": "where"}),
        ("RA_h,RA_m,RA_s,Dec_d,Dec_m,Dec_s\n12,29,6.7,2,3,8.6", {}),
        ("RAh,RAm,DEd,DEm,Rad\n12,29.1117,2,3.143,1", {}),
        ("ra_hr,dec\n12.485195,2.05239", {}),
        (
            "\\begin{tabular}{ll}\nRA & Dec \\\\\n"
            "$12^{\\rm h}29^{\\rm m}06.7^{\\rm s}$ & $+02^\\circ03'09''$\n\\end{tabular}",
            {},
        ),
        ("alpha,delta,RAJ2000,DEJ2000\n0.7,8,187.27792,2.05239", {}),
    ],
)
def test_layouts(saved, text, options):
    assert_at(saved(text), **options)


def test_sky_coordinates(tmp_path):
    galactic = SkyCoord(*GALACTIC, unit="deg", frame="galactic")
    assert_at(galactic)
    assert_at(galactic.frame)
    table = Table({"place": SkyCoord(**OLD, unit="deg", frame="fk4")})
    assert_at(table)
    for name in ("list.ecsv", "list.fits"):
        table.write(tmp_path / name)
        assert_at(tmp_path / name)


@given(ra=st.floats(0, 359.9), dec=st.floats(-90, 90) | st.floats(-1, 0))
def test_sexagesimal_layouts_agree_with_astropy(ra, dec):
    text = SkyCoord(ra, dec, unit="deg").to_string("hmsdms", sep=" ", precision=4)
    parts = zip(["RAh", "RAm", "RAs", "DEd", "DEm", "DEs"], text.split(), strict=True)
    assert_at({"coord": [text]}, (ra, dec))
    assert_at({name: [part] for name, part in parts}, (ra, dec))


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"RA (B1950)": [100], "Dec (J2000)": [9]}, {}, "only one of"),
        ({"ELON": [100], "ELAT": [9]}, {"ra": "ELON", "dec": "ELAT"}, "neither equatorial"),
        ({"ra": [50, 50], "dec": [9, 9], "equinox": [1950, 2000]}, {}, "differs between rows"),
        ({"ra": [5], "dec": [5]}, {"angle_unit": "hours"}, "must be such as deg"),
        ({"coord": ["12 29 06"]}, {}, "not a pair of angles"),
        ({"RAh": [2], "RAm": [42], "DEd": [0], "DEm": [1]}, {}, "has no sign"),
        ({"RAh": [2], "RAm": [4], "RAs": [407], "DEd": [5]}, {}, "'407' is above 60"),
    ],
)
def test_refusals_name_the_cause(columns, options, message):
    with pytest.raises(InputError, match=message):
        positions(columns, **options)

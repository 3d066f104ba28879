import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from astropy import units
from astropy.coordinates import Angle
from astropy.cosmology import Planck18
from astropy.io import fits
from astropy.table import Column, MaskedColumn, Table
from astropy.time import Time
from astropy.utils.masked import Masked

from nubayes.errors import InputError
from nubayes.stacking import Catalog, read_catalog

TXS, NGC = (77.358186, 5.693148), (40.669629, -0.013281)
MAGNITUDES = ["Vmag", "Mag V", "phot_g_mean_mag", "magV", "W1 [mag]", "MAG_AUTO", "W1mpro", "m_V"]
LOGARITHMS = ["logL", "log10(F)", "lg L", "flux_log", "LOG_LX"]


def sources(**columns):
    return {"name": ["a", "b", "c"], "ra": [10.0, 200, 300], "dec": [-30.0, 5, 60]} | columns


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("RAJ2000,DEJ2000\n05 09 25.9645,+05 41 35.334\n02 42 40.711,-00 00 47.81", {}),
        ("ra dec\n05:09:25.9645 5:41:35.334\n02h42m40.711s -0d00m47.81s", {}),
        ("RA (J2000),Dec (J2000),b,B\n77.358186,5.693148,1,2\n40.669629,-0.013281,1,2", {}),
        ('RA;DE\n"h:m:s";"d:m:s"\n---;---\n05 09 25.96;+05 41 35.3\n02 42 40.71;-00 00 47.8', {}),
        ("ra [hours],dec\n5.1572124,5.693148\n2.7113086,-0.013281", {}),
        ("ra_rad,dec_rad\n1.3501550,0.0993642\n0.7098189,-0.0002318", {}),
        ("ra,dec\n1.3501550,0.0993642\n0.7098189,-0.0002318", {"angle_unit": "rad"}),
        ("x,y\n77.358186,5.693148\n40.669629,-0.013281", {"ra": "X", "dec": "y"}),
        ("_RAJ2000,_DEJ2000,RAJ2000,DEJ2000\n77,5,77.358186,5.693148\n40,0,40.669629,-.013281", {}),
        ("RAh,RAm,RAs,DE-,DEd,DEm,DEs\n5,9,25.96,+,5,41,35.3\n2,42,40.71,-,0,0,47.8", {}),
    ],
)
def test_spellings_of_positions(tmp_path, text, options):
    (tmp_path / "c.csv").write_text(text)
    catalog = read_catalog(tmp_path / "c.csv", **options)
    np.testing.assert_allclose(np.c_[catalog.ra, catalog.dec], [TXS, NGC], atol=2e-4, rtol=0)


@pytest.mark.parametrize("names", [("GLON", "GLAT"), ("l", "b")])
def test_the_galactic_centre_and_pole(names):
    catalog = read_catalog(dict(zip(names, [[0, 0], [0, 90]], strict=True)))
    expected = [[266.40499, -28.93617], [192.85948, 27.12825]]
    np.testing.assert_allclose(np.c_[catalog.ra, catalog.dec], expected, atol=1e-4, rtol=0)


def test_b1950_is_precessed():
    catalog = read_catalog({"RA (B1950)": ["12 26 33.25"], "Dec (B1950)": ["+02 19 43.3"]})
    np.testing.assert_allclose([*catalog.ra, *catalog.dec], [187.2779, 2.0524], atol=1e-3)  # 3C 273


def test_the_edges_of_the_sky():
    catalog = read_catalog(sources(ra=[360, -10, 0], dec=[90, -90, 0]))
    assert (list(catalog.ra), list(catalog.dec)) == ([0, 350, 0], [90, -90, 0])


def test_a_right_ascension_of_minus_99_is_no_placeholder():
    assert read_catalog(sources(ra=[-99, 10, 20])).ra[0] == 261


def test_a_small_list_in_degrees_needs_the_option():
    small = {"ra": [1.0, 3.0], "dec": [0.5, -1.0]}
    with pytest.raises(InputError, match=r"radians.*--angle-unit"):
        read_catalog(small)
    assert list(read_catalog(small, angle_unit="deg").ra) == [1, 3]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"dec": [0, 91, 0]}, {}, "row 2, column 'dec': '91' lies outside -90 to 90"),
        ({"ra": [0, np.nan, 99]}, {}, "row 2: the row gives no position.*--missing drop"),
        ({"ra": ["25:00:00", "1:00:00", "2:00:00"]}, {}, "row 1.*hours run to 23"),
        ({"weight": [1, -2, 3]}, {}, "row 2, column 'weight': '-2' gives no weight.*--missing"),
        ({"weight": [1, 2, np.nan]}, {}, "row 3, column 'weight'"),
        ({"weight": [0, 0, 0]}, {"missing": "drop"}, "all zero"),
        ({"flux": [1, 2, 3]}, {"weight": "flix"}, "Did you mean 'flux'"),
        ({"logF": [1, 2, 3]}, {"weight": "logF"}, "logarithmic"),
        ({"z": [1, 0, 3]}, {"redshift": "z"}, "row 2, column 'z'"),
        ({"d": [1, 2, 3]}, {"flux": "d", "distance": "d"}, "not both"),
        ({"s": [0, -1, 1]}, {"scatter_column": "s"}, "row 2.*scatter"),
        ({}, {"exclude": ["d"]}, "no source 'd'"),
        ({}, {"dec_range": (70, 80)}, "No source"),
        ({}, {"dec_range": (10, -10)}, "must rise"),
        ({"glon": [1, 2, 3]}, {"ra": "glon"}, "only one of"),
        ({}, {"missing": "skip"}, "'error', 'drop' or 'median'"),
        ({"start": [55000] * 3}, {}, "both ends"),
        ({}, {"duration": "1 d"}, "no column 'start'.*--start"),
        ({"start": [55000] * 3}, {"duration": "10"}, "no unit of time"),
        ({"start": [55000] * 3, "t": [1, 2, 3]}, {"duration": "t"}, "no unit of time"),
        ({"start": [55000] * 3, "t [s]": [1, 2, 3]}, {"duration": "t d"}, "mixes d and s"),
        ({"start": [55000] * 3}, {"duration": "-1 d"}, "must not be negative"),
        ({"start": [55000] * 3, "T90": [1, -999, 3]}, {"duration": "T90"}, "row 2.*no duration"),
        ({}, {"duration": "1 d", "stop": "t"}, "not both"),
        ({}, {"duration": "1 d", "steady": True}, "no use"),
        ({"v": [900, 2000, 9000]}, {"redshift": "v"}, "row 2.*Divide a velocity"),
        ({"cz [km/s]": [300, 600, 900]}, {"redshift": "cz"}, "row 1.*Divide a velocity"),
        ({"z": [1, 2, 3]}, {"where": "z > 5"}, "No source.*0 of 3 rows"),
        ({"start": [55000] * 3, "stop": [55001, 55000, 55001]}, {}, "row 2.*not later"),
        ({"start": [55000, np.nan, 55000], "stop": [55001] * 3}, {}, "row 2.*no time"),
    ],
)
def test_bad_catalogues_name_the_cause(columns, options, message):
    with pytest.raises(InputError, match=message):
        read_catalog(sources(**columns), **options)


def test_unlabelled_hours_and_conflicting_units_are_refused():
    with pytest.raises(InputError, match="may be hours"):
        read_catalog({"ra": [1, 7, 13, 23], "dec": [-40, 0, 20, 60]})
    with pytest.raises(InputError, match="is in deg, but --angle-unit"):
        read_catalog({"ra_deg": [1], "dec_deg": [1]}, angle_unit="rad")


def test_without_weights_sources_count_equally_and_it_is_said():
    catalog = read_catalog(sources())
    assert list(catalog.weight) == [1, 1, 1]
    assert "count equally" in catalog.notes[0]


def test_weights_from_distances_and_their_errors():
    table = sources(**{"d [Mpc]": [1, 2, 10], "err [kpc]": [10, 60, np.nan]})
    catalog = read_catalog(table, distance="d", distance_error="err")
    np.testing.assert_allclose(catalog.weight, [1, 1 / 4, 1 / 100])
    np.testing.assert_allclose(
        catalog.distance_scatter_dex, np.array([1, 3, 2]) * 0.008686, rtol=1e-3
    )
    assert "median relative error" in catalog.notes[-1]


def test_weights_from_redshifts():
    z = np.array([1e-4, 0.34, 6.0])
    catalog = read_catalog(sources(z=z, dz=z / 1000), redshift="z", distance_error="dz")
    distance = Planck18.luminosity_distance
    np.testing.assert_allclose(catalog.weight, distance(z).value ** -2, rtol=1e-6)
    expected = 2 * np.log10((distance(z * 1.001) / distance(z)).value)
    np.testing.assert_allclose(catalog.distance_scatter_dex, expected, rtol=2e-3)


def test_a_flux_rules_and_the_redshift_is_carried():
    catalog = read_catalog(sources(f=[3, 2, 1], z=[0.1, -np.inf, 2]), flux="f", redshift="z")
    assert list(catalog.weight) == [3, 2, 1]
    np.testing.assert_array_equal(catalog.redshift, [0.1, np.nan, 2])
    assert "redshift does not change them" in catalog.notes[0]


def test_beside_a_distance_or_redshift_the_weight_is_a_luminosity():
    z = np.array([0.01, 0.1, 1.0])
    table = sources(L=[3, 2, 1], z=z, dz=z / 100, **{"d [kpc]": [1e3, 2e3, 4e3]})
    near = read_catalog(table, weight="L", distance="d", redshift="z")
    np.testing.assert_allclose(near.weight, [3, 2 / 4, 1 / 16])
    far = read_catalog(table, weight="2 * L", redshift="z", distance_error="dz")
    np.testing.assert_allclose(
        far.weight, [6, 4, 2] / Planck18.luminosity_distance(z).value ** 2, rtol=1e-6
    )
    assert far.distance_scatter_dex.all()
    assert "luminosity / luminosity distance^2" in far.notes[0] and "--flux" in far.notes[0]
    assert list(read_catalog(table, weight="L", distance="L").weight) == [1 / 3, 1 / 2, 1]


@pytest.mark.parametrize("unit", ["mJy", "erg/s/cm2", "mW/m2"])
@pytest.mark.parametrize("weight", ["S", "1e3 * S"])
def test_a_flux_by_its_unit_is_not_dimmed_twice(unit, weight):
    table = sources(z=[0.1, 0.2, 0.3], **{f"S [{unit}]": [1, 2, 3]})
    with pytest.raises(InputError, match=r"is a flux at Earth.*--flux"):
        read_catalog(table, weight=weight, redshift="z")


@pytest.mark.parametrize(
    ("column", "option", "expected"),
    [
        *((Column([0.0, 2.5, 5], name), "weight", [1, 0.1, 0.01]) for name in MAGNITUDES),
        (Column([0.0, 2.5, 5], "V", unit="mag"), "flux", [1, 0.1, 0.01]),
        (Column([0.0, 2.5, 5], "V", description="Visual magnitude"), "weight", [1, 0.1, 0.01]),
        (Column([0.0, 2.5, 5], "V", meta={"ucd": "phot.mag;em.opt"}), "weight", [1, 0.1, 0.01]),
        *((Column([0.0, -1, 2], name), "weight", [1, 0.1, 100]) for name in LOGARITHMS),
        (Column([0.0, -1, 2], "L", unit="dex(erg/s)"), "weight", [1, 0.1, 100]),
        (Column([0.0, -1, 2], "ln_F"), "weight", np.exp([0, -1, 2])),
        (Column([25.0, 30, 35], "mu", unit="mag"), "distance", [1, 1e-2, 1e-4]),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_logarithm_is_refused_with_the_expression_that_converts_it(column, option, expected):
    table = Table(sources(**{column.name: column}))
    with pytest.raises(InputError) as refusal:
        read_catalog(table, **{option: column.name})
    conversion = re.search('Write "(.*?)"', str(refusal.value))[1]
    np.testing.assert_allclose(read_catalog(table, **{option: conversion}).weight, expected)


def test_a_logarithm_inside_arithmetic_is_refused_unless_it_is_meant():
    table = sources(logL=[1, 2, 3], d=[1, 1, 1])
    with pytest.raises(InputError, match="'logL' is logarithmic"):
        read_catalog(table, weight="logL / d**2")
    assert list(read_catalog(table, weight="logL**1 / d**2").weight) == [1, 2, 3]


@pytest.mark.parametrize("name", ["Flux_MAGIC", "magnification", "catalog_flux", "index", "image"])
def test_a_linear_column_is_not_taken_for_a_logarithm(name):
    assert list(read_catalog(sources(**{name: [1, 2, 3]}), weight=name).weight) == [1, 2, 3]


@pytest.mark.parametrize(
    "columns",
    [
        {"Flux": [30, 2, 1], "l_Flux": ["<", "", ":"]},
        {"Flux [Jy]": [30, 2, 1], "flux_limit": [">=", "", ""]},
        {"Flux": ["< 30", "2", "1"]},
        {"Flux": [30, 2, 1], "flux_flag": ["UL", "1", ""]},
        {"Flux": [30, 2, 1], "flux_ul": [1, 0, 0]},
        {"Flux": [30, 2, 1], "is_ul": [True, False, False], "flux_limit": [0.5, 1, 0.5]},
    ],
)
def test_a_limit_counts_as_missing(columns):
    with pytest.raises(InputError, match=r"row 1.*A limit counts as missing"):
        read_catalog(sources(**columns), weight="Flux")
    assert list(read_catalog(sources(**columns), weight="2 * Flux", missing="drop").weight) == [
        4,
        2,
    ]
    assert list(read_catalog(sources(**columns), where="Flux > 1.5").name) == ["b"]


def test_rows_that_are_not_chosen_need_not_be_valid():
    table = sources(kind=["x", "y", "y"], f=["bright", "2", "-1"], ra=[np.nan, 200, 300])
    with pytest.raises(InputError, match="row 3, column 'f'"):
        read_catalog(table, where="kind == 'y'", weight="f")
    catalog = read_catalog(table, where="kind == 'y'", weight="f", missing="drop")
    assert list(catalog.name) == ["b"]
    assert catalog.notes[0].startswith("2 of 3 rows meet the condition")


@pytest.mark.parametrize("placeholder", [-np.inf, -99, -99.9, -999.99, -9999])
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_rows_that_a_condition_cannot_judge_are_named(placeholder, kind):
    catalog = read_catalog(sources(z=kind([0.1, placeholder, 2])), where="z < 1")
    assert list(catalog.name) == ["a"]
    assert "value that the condition needs: 1 source (b)" in catalog.notes[1]


def test_in_a_condition_positions_are_j2000_degrees():
    table = sources(ra=[0.1, 2, 3], dec=[-0.5, -0.05, 1])
    assert list(read_catalog(table, where="dec > -5", angle_unit="rad").name) == ["b", "c"]


@pytest.mark.parametrize("missing", ["drop", "median"])
@pytest.mark.parametrize(
    "columns",
    [
        {"dec": [0, np.nan, 9]},
        {"ra": [0, -999, 99]},
        {"start": [55000, None, 55000], "stop": [55001] * 3},
    ],
)
def test_rows_without_a_position_or_time_can_be_left_out(columns, missing):
    catalog = read_catalog(sources(**columns), missing=missing)
    assert list(catalog.name) == ["a", "c"]
    assert any("1 source (b)" in note for note in catalog.notes)


@pytest.mark.parametrize(
    ("columns", "options", "before", "after"),
    [
        ({}, {"duration": "10 d"}, 0, 10),
        ({}, {"duration": "8.64e3s", "before": "12 hours"}, 0.5, 0.1),
        ({}, {"duration": 2 * units.week, "before": 1 * units.day}, 1, 14),
        ({}, {"duration": "0 s", "before": "1 day"}, 1, 0),
        ({"stop": [55714] * 3}, {"before": "2 days"}, 2, 1),
        ({"stop": [55714] * 3}, {"duration": "3 d"}, 0, 3),
        ({"T90": [8640] * 3}, {"duration": "T90"}, 0, 0.1),
        ({"T90": [8640] * 3}, {"duration": "2 * T90", "before": "T90"}, 0.1, 0.2),
        ({"length [h]": [6] * 3}, {"duration": "length"}, 0, 0.25),
        ({"length_days": [6] * 3}, {"duration": "length_days"}, 0, 6),
        ({"length": [6] * 3}, {"duration": "length d"}, 0, 6),
    ],
)
def test_windows_from_durations(columns, options, before, after):
    catalog = read_catalog(sources(START=["2011-06-01"] * 3, **columns), **options)
    np.testing.assert_allclose(catalog.windows - 55713, [[-before, after]] * 3, atol=1e-9)


def test_a_lone_start_names_the_ways_out():
    table = sources(START=["2011-06-01", "soon", ""])
    with pytest.raises(InputError, match=r"--duration.*--steady"):
        read_catalog(table)
    assert read_catalog(table, steady=True).windows.size == 0


@pytest.mark.parametrize(
    ("columns", "name"),
    [
        ({"source_id": [1, 2, 3], "common_name": ["x", "y", "z"]}, "x"),
        ({"id": [1, 2, 3], "Object": ["", "y", "z"]}, "source 1"),
        ({"id": [7, 8, 9]}, "7"),
    ],
)
def test_words_are_preferred_to_numbers_as_names(columns, name):
    assert read_catalog(columns | {"ra": [10, 20, 30], "dec": [0, 0, 0]}).name[0] == name


@pytest.mark.parametrize("form", ["csv", "json", "ecsv", "memory"])
def test_one_endless_name_is_refused_in_little_memory(tmp_path, form):
    columns = {"name": ["x" * 100_000] + ["a"] * 1999, "ra": [50] * 2000, "dec": [0] * 2000}
    frame, source = pd.DataFrame(columns), tmp_path / "list"
    head = "# %ECSV 1.0\n# ---\n# datatype:\n" + "".join(
        f"# - {{name: {name}, datatype: string}}\n" for name in columns
    )
    texts = {
        "csv": frame.to_csv(),
        "json": frame.to_json(),
        "ecsv": head + frame.to_csv(sep=" ", index=False),
    }
    source.write_text(texts.get(form, ""))
    tracemalloc.start()
    with pytest.raises(InputError, match=r"characters.*Shorten"):
        read_catalog(columns if form == "memory" else source)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6  # Padded to the longest, the names would take 800 MB.


@pytest.mark.parametrize(
    ("weights", "options", "expected"),
    [
        ([1, np.nan, 3], {"missing": "drop"}, [1, 3]),
        ([1, np.nan, 3], {"missing": "median"}, [1, 2, 3]),
        ([1, np.nan, 3], {"exclude": [" B "]}, [1, 3]),
        ([1, 0, 3], {}, [1, 3]),
    ],
)
def test_rows_are_never_dropped_or_filled_silently(weights, options, expected):
    catalog = read_catalog(sources(weight=weights), **options)
    assert list(catalog.weight) == expected
    assert any("1 source (b)" in note for note in catalog.notes)


def test_selection_keeps_all_columns_aligned():
    table = sources(s=[0.1, np.nan, 0.3], tstart=["2017-09-22"] * 3, tstop=[58019, 58020, 58021])
    catalog = read_catalog(pd.DataFrame(table), scatter_column="s", dec_range=(0, 90))
    assert list(catalog.name) == ["b", "c"]
    last = catalog.select(catalog.dec > 10)
    assert (len(last), last.scatter_dex[0], last.start[0], last.stop[0]) == (1, 0.3, 58018, 58021)


def test_a_flarestack_catalogue(tmp_path):
    columns = {
        "ra_rad": [np.pi, 1],
        "dec_rad": [np.pi / 6, 0],
        "base_weight": [1.0, 8],
        "start_time_mjd": [np.nan] * 2,
        "end_time_mjd": [np.nan] * 2,
        "distance_mpc": [1.0, 2],
        "source_name": [b"one", b"two"],
    }
    np.save(tmp_path / "c.npy", Table(columns).as_array())
    catalog = read_catalog(tmp_path / "c.npy")
    assert (list(catalog.name), list(catalog.weight), catalog.start) == (
        ["one", "two"],
        [1, 2],
        None,
    )
    assert (catalog.ra[0], catalog.dec[0]) == pytest.approx((180, 30))


def test_a_catalogue_built_by_hand_is_checked():
    with pytest.raises(InputError, match="positive"):
        Catalog(["a"], [1], [2], [0])
    with pytest.raises(InputError, match="one value for each"):
        Catalog(["a"], [1, 2], [2], [1])


def test_a_catalogue_built_by_hand_honours_units_and_masks():
    catalog = Catalog(
        name=pd.Series(["a", "b"]),
        ra=Angle([1, 12], "hourangle"),
        dec=Column([0.5, -1], unit="rad"),
        weight=[1, 2] * units.Jy,
        redshift=np.ma.array([0.1, 0.2], mask=[False, True]),
        start=Time(["2011-06-01", "2011-06-02"]),
        stop=["2011-06-03", "2011-06-04T12:00"],
    )
    np.testing.assert_allclose([catalog.ra, catalog.dec], [[15, 180], np.degrees([0.5, -1])])
    np.testing.assert_array_equal(catalog.redshift, [0.1, np.nan])
    assert catalog.windows.tolist() == [[55713, 55715], [55714, 55716.5]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weight": MaskedColumn([1, 2, 3], mask=[0, 1, 0])}, r"source 2 \(b\) needs a positive"),
        ({"dec": Masked([1, 2, 3] * units.deg, mask=[0, 0, 1])}, "source 3.*position"),
        ({"weight": [1, 2, 3] * units.ABmag}, "linear"),
        ({"ra": [1, 2, 3] * units.m}, "cannot be converted"),
        ({"start": [55000] * 3, "stop": [55001, 54999, 55001]}, "source 2.*not later"),
        ({"start": [55000] * 3, "stop": np.ma.array([55001] * 3, mask=[1, 0, 0])}, "no stop"),
        ({"start": [2455000] * 3, "stop": [2455001] * 3}, "not in MJD"),
        ({"start": [55000] * 3}, "both start and stop"),
        ({"scatter_dex": [0, 9, 0]}, "scatter from 0 to 3"),
        ({"weight": 1}, "one value for each"),
    ],
)
def test_a_catalogue_built_by_hand_meets_the_readers_rules(changes, message):
    with pytest.raises(InputError, match=message):
        Catalog(**sources(weight=[1, 1, 1]) | changes)


def test_the_digest_tells_which_field_holds_the_numbers():
    plain, numbers = sources(weight=[1, 1, 1]), [0.1, 0.2, 0.3]
    fields = ["redshift", "redshift", "scatter_dex", "distance_scatter_dex"]
    assert len({Catalog(**plain, **{name: numbers}).digest for name in fields}) == 3


@pytest.mark.parametrize(
    ("pattern", "options", "count"),
    [
        ("table-4LAC*", {"weight": "Energy_Flux100"}, 3407),
        ("RadioLoud*", {"weight": "XRay_FLUX"}, 52835),
        ("rfc.csv", {"weight": "flux", "angle_unit": "rad"}, 3388),
        ("bass_dr2/table9.dat", {"distance": "Dist", "missing": "median"}, 858),
        ("prl2020*", {}, 110),
    ],
)
def test_real_catalogues(shared_data, pattern, options, count):
    catalog = read_catalog(next((shared_data / "catalogs").glob(pattern)), **options)
    assert len(catalog) == count
    assert np.ptp(catalog.ra) > 340
    assert np.ptp(catalog.dec) > 80
    assert not catalog.name[0].startswith("source")


def test_real_seyferts_by_luminosity_and_distance(shared_data):
    path = shared_data / "catalogs/bass_dr2/table9.dat"
    where = "z < 0.05 and type == 'Sy2'"
    catalog = read_catalog(path, where=where, weight="10**logLbol", distance="Dist", missing="drop")
    frame = pd.read_fwf(
        path, colspecs=[(66, 75), (76, 87), (99, 106), (122, 127)], names=["type", "z", "d", "L"]
    ).query(where)
    np.testing.assert_allclose(catalog.weight, (10**frame.L / frame.d**2).dropna())


def test_real_blazars_by_class_and_redshift(shared_data):
    path = shared_data / "catalogs/table-4LAC-DR3-h.fits"
    catalog = read_catalog(path, where="lower(class) == 'bll' and Redshift <= 0.3")
    data = fits.getdata(path)
    z, is_bl_lac = data["Redshift"], np.isin(np.strings.strip(data["CLASS"]), ["bll", "BLL"])
    assert len(catalog) == np.sum(is_bl_lac & np.isfinite(z) & (z <= 0.3))


def test_real_bursts_last_their_t90(shared_data):
    path = shared_data / "catalogs/grbweb_Summary_table.txt.gz"
    catalog = read_catalog(path, start="mjd", duration="T90", missing="drop")
    mjd, t90 = np.loadtxt(path, usecols=(14, 6), encoding="utf-8").T
    np.testing.assert_array_equal(catalog.start, mjd[t90 > 0])
    np.testing.assert_allclose(np.diff(catalog.windows)[:, 0] * 86400, t90[t90 > 0], atol=1e-5)


def test_real_radians_are_not_read_as_degrees(shared_data):
    with pytest.raises(InputError, match="radians"):
        read_catalog(shared_data / "catalogs" / "rfc.csv")

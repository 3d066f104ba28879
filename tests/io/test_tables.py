import gzip
import importlib.util
import json
import tracemalloc
import warnings
from itertools import product

import numpy as np
import openpyxl
import pandas as pd
import pytest
from astropy.table import QTable, Table
from astropy.time import Time
from hypothesis import given
from hypothesis import strategies as st

from nubayes.errors import InputError
from nubayes.io import cells, tables
from nubayes.io.delimited import parse_text

NAMES, ENERGY, DEC = ["Pérez 1", "007", "NGC 1068"], [47.6, 1170.5, 3.25], [-1.8, 28.0, -0.01]
COLUMNS = {"name": NAMES, "energy": ENERGY, "dec": DEC}
BODY = "Pérez 1,47.6,-1.8\n007,1170.5,28\nNGC 1068,3.25,-0.01\n"
CLEAN = "name,energy,dec\n" + BODY
QUOTED = '"Pérez 1" 47.6 -1.8\n007 1170.5 28\n"NGC 1068" 3.25 -0.01\n'

TEXTS = {
    "clean": CLEAN,
    "no final newline": CLEAN.strip(),
    "windows": CLEAN.replace("\n", "\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "german thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1170", "1.170"),
    "english thousands": CLEAN.replace("1170.5", '"1,170.5"'),
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "case and spaces": " Name , ENERGY , Dec \n" + BODY.replace(",", " , "),
    "empty rows": "\n\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "title": "My sources, second try\nExported,2024,\n\n" + CLEAN,
    "title of equal width": "Bright, hard, nearby\n" + CLEAN,
    "groups above the header": "Source,Values,,\nname,energy,dec,T90\n"
    + BODY.replace("\n", ",1\n"),
    "title above units in headings": "Bright, hard, nearby\nname,energy [TeV],dec (deg)\n" + BODY,
    "copied from a page": CLEAN.replace("é", "e\N{COMBINING ACUTE ACCENT}").replace(" ", "\xa0"),
    "comments": '# a "list, of, things\n' + CLEAN + "# Mrk 421,1.0,2.0\n",
    "commented header": "# from the paper\n# name,energy,dec\n" + BODY,
    "units in header": "name,Energy [GeV],dec (deg)\nPérez 1,47600,-1.8\n"
    "007,1170500,28\nNGC 1068,3250,-0.01\n",
    "units in names": "name,energy_tev,DECdeg\n" + BODY,
    "row of units": "name,energy,dec\n,TeV,deg\n" + BODY,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "a number as a heading": CLEAN.replace("\n", ",2020\n"),
    "pandas index": pd.DataFrame(COLUMNS).to_csv(),
    "typographic minus": CLEAN.replace("-", "−"),
    "total": CLEAN + "Total,1221.35,26.19\n",
    "spaces": "name energy dec\n" + QUOTED,
    "spaces, commented header": "# Three sources\n#  name  energy [TeV]  dec\n" + QUOTED,
    "aligned": CLEAN.replace(",", "   "),
    "markdown": "| name | energy | dec |\n|---|---|---|\n"
    + "".join(f"| {line.replace(',', ' | ')} |\n" for line in BODY.splitlines()),
    "vizier": "#\n#Column\tname\t(a9)\n\nname\tenergy\tdec\n \tTeV\tdeg\n----\t------\t---\n"
    + BODY.replace(",", "\t"),
    "footer of counts": CLEAN + "\nNumber of rows:    3\nNumber of columns: 3\n",
    "footer as wide as the table": "name energy dec\n" + QUOTED + "3 rows in set\n",
    "remark below": CLEAN + "\nTaken from the paper, with thanks\nSee its Table 2\n",
    "heasarc batch": "BatchStart\nname|energy|dec\n----+------+---\n"
    + BODY.replace(",", "|")
    + "BatchEnd\n",
    "heasarc text": "Results from heasarc_x: A list\nCoordinate system:  Equatorial\n"
    + "".join(f"|{line.replace(',', '|')}|\n" for line in CLEAN.splitlines()),
    "padded tabs": "name \t\t energy [TeV] \t\t\t dec\n" + QUOTED.replace(" -", " \t -"),
    "units under some columns": "name        energy    dec\n            (GeV)     (°, J2000)\n"
    '"Pérez 1"   47600     -1.8\n007         1170500   28\n"NGC 1068"  3250      -0.01\n',
    "tabular": r"""\begin{table} \caption{Three}
        \begin{tabular}{lrr} % From the paper.
        \toprule
        \textbf{name} & energy & dec \\
         & (GeV) & (deg) \\ \hline
        Pérez~1 & $4.76\times10^{4}$ & $-$1.8 \\
        007$^{a}$ & 1170500 & 28 \\
        NGC\,1068 & 3250 & $-0.01$
        \end{tabular} \end{table}""",
    "deluxetable": r"""\begin{deluxetable*}{lrr}
        \tablehead{
          \colhead{name} & \colhead{energy} &
          \colhead{dec} \\ \colhead{} & \colhead{(GeV)} & \colhead{(deg)} \\
          \colhead{(1)} & \colhead{(2)} & \colhead{(3)}}
        \startdata
        Pérez 1\tablenotemark{a} & 47600 & -1.8 \\
        007 & 1170500 & \phn28 \\
        NGC 1068 & 3250 & -0.01
        \enddata
        \end{deluxetable*}""",
    "json columns": json.dumps(COLUMNS),
    "json records": pd.DataFrame(COLUMNS).to_json(orient="records"),
}


def assert_clean(source, names=NAMES):
    table = tables.read_table(source)
    name, energy, dec = (tables.require_column(table, [column]) for column in COLUMNS)
    np.testing.assert_allclose(tables.read_numbers(table, energy, "TeV"), ENERGY)
    assert tables.read_text(table, name).tolist() == names
    np.testing.assert_allclose(tables.read_angles(table, dec)[0], DEC)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="list.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize("form", TEXTS)
def test_text_as_people_save_it(saved, form):
    assert_clean(saved(TEXTS[form]))


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *product(["é", "±", "í", "€5", "Mrk 421 °"], ["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        *product(["Čerenkov Ω", "η Car"], ["utf-8", "utf-8-sig", "utf-16"]),
    ],
)
def test_one_letter_in_a_short_file_is_decoded_rightly(saved, name, encoding):
    table = tables.read_table(saved(f"energy\tname\r\n5\t{name}".encode(encoding)))
    assert table.colnames == ["energy", "name"]
    assert tables.read_text(table, "name").tolist() == [name]


@pytest.mark.parametrize(
    "form",
    [
        "fits",
        "votable",
        "hdf5",
        *(f"ascii.{name}" for name in ["ecsv", "mrt", "ipac", "tdat", "latex", "aastex"]),
    ],
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_astronomers_formats_are_told_by_content(saved, form, pack):
    names = ["Perez 1", *NAMES[1:]]
    table = Table(
        [names, np.multiply(ENERGY, 1e3), DEC], names=list(COLUMNS), units={"energy": "GeV"}
    )
    path = saved("", "list.txt")
    table.meta["table_name"] = "list"
    with warnings.catch_warnings(action="ignore"):  # Each writer has its own wishes for metadata.
        table.write(
            path,
            format=form,
            overwrite=True,
            **({"serialize_meta": True} if form == "hdf5" else {}),
        )
    assert_clean(saved(pack(path.read_bytes()), "list.txt"), names)


def test_html_and_sextractor(saved):
    assert_clean(saved(pd.DataFrame(COLUMNS).to_html(index=False)))
    table = tables.read_table(saved("#   1 NUMBER  Count\n#   2 DELTA_J2000  Dec  [deg]\n1 -1.8\n"))
    assert tables.read_numbers(table, "DELTA_J2000", "arcmin") == [-108]


def test_parquet_is_read_or_names_its_package(saved):
    path = saved(b"PAR1")
    if importlib.util.find_spec("pyarrow"):
        pd.DataFrame(COLUMNS).to_parquet(path)
        assert_clean(path)
    else:
        with pytest.raises(InputError, match="needs another package: pyarrow"):
            tables.read_table(path)


@pytest.mark.parametrize("kind", ["", 'datatype="char"'])
def test_a_votables_field_without_a_length_is_read_whole(saved, kind):
    fields = "".join(f'<FIELD name="{name}" {kind}/>' for name in COLUMNS)
    rows = "".join(
        f"<TR><TD>{row.replace(',', '</TD><TD>')}</TD></TR>" for row in BODY.splitlines()
    )
    table = f"<TABLE>{fields}<DATA><TABLEDATA>{rows}</TABLEDATA></DATA></TABLE>"
    text = f'<?xml version="1.0"?><VOTABLE version="1.3"><RESOURCE>{table}</RESOURCE></VOTABLE>'
    assert_clean(saved(text.replace("é", "e")), ["Perez 1", *NAMES[1:]])


def test_formatted_empty_cells_of_a_workbook_take_no_memory(tmp_path):
    book = openpyxl.Workbook()
    for row in [list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]:
        book.active.append(row)
    book.active["Z50000"].number_format = "0.00"
    book.save(tmp_path / "list.xlsx")
    tracemalloc.start()
    assert_clean(tmp_path / "list.xlsx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # An object for every cell would take 300 MB.


def test_words_are_not_tried_as_units(saved, monkeypatch):
    """For an unknown word astropy looks through all its units for similar ones, which is slow."""
    searches = []
    monkeypatch.setattr(
        "difflib.get_close_matches", lambda word, *_, **__: searches.append(word) or []
    )
    rows = (f"remnant{chr(97 + row)},shell,unseen\n" for row in range(26))
    assert len(tables.read_table(saved("id,kind,state\n" + "".join(rows)))) == 26
    assert not searches


def test_numpy_and_memory(tmp_path):
    np.save(tmp_path / "list.npy", Table(COLUMNS).as_array())
    frame = pd.DataFrame(COLUMNS)
    for source in [tmp_path / "list.npy", COLUMNS, QTable(COLUMNS, units={"energy": "TeV"})]:
        assert_clean(source)
    for source in [frame, frame.set_index("name"), frame.convert_dtypes()]:
        assert_clean(source)


def test_the_callers_table_is_left_alone():
    table = Table(COLUMNS, meta={"mine": 1})
    tables.read_numbers(tables.read_table(table), "energy")[:] = 0
    assert table.meta == {"mine": 1}
    assert list(table["energy"]) == ENERGY


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    rows = [list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]
    for row in [["Sources of 2024"], [], *rows]:
        book.active.append(row)
    book.create_sheet("Notes").append(["Nothing here"])
    book.save(tmp_path / "list.xlsx")
    assert_clean(tmp_path / "list.xlsx")
    book.copy_worksheet(book.active)
    book.save(tmp_path / "list.xlsx")
    with pytest.raises(InputError, match="several sheets"):
        tables.read_table(tmp_path / "list.xlsx")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "list.csv is empty"),
        ("name,energy,dec\n", "no rows of data"),
        (CLEAN + "Mrk 421,1", "line 5 has 2 values.*cut off"),
        (CLEAN + "Mrk", "line 5 has 1 values.*cut off"),
        (CLEAN + "\nSecond part\n" + BODY, "line 6 has 1 values"),
        (CLEAN + "Mrk 421,1,5,2,5\n", "line 5 has 5 values.*quotes"),
        ("\n" + CLEAN.replace("3.25", "high"), "line 5, column 'energy': 'high' is not a number"),
        ("name;energy;dec\na;1,234;5\n", "line 2, column 'energy': '1,234' is ambiguous"),
        ("name;energy;dec\na;1.234;5,5\n", "'1.234' is ambiguous"),
        ('dec,energy,name\n1,2,"a\n3,4,b\n', "quote in line 2 swallows"),
        (BODY, "No header row"),
        (CLEAN.replace("energy", "power"), "no column 'energy'. Its columns are: name, power"),
        (CLEAN.replace("energy", "energy [kg]"), "is in kg, which cannot be converted to TeV"),
        ("name,energy,energy,dec\na,1,2,3\n", "could each be 'energy'"),
        ('{"name": ["a"], "energy": [1', "cut off"),
        (b"\x89PNG\0\0\0", "not in a known format"),
    ],
)
def test_bad_files_name_the_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        assert_clean(saved(content))


@pytest.mark.parametrize(
    ("heading", "tev"),
    [
        *((f"energy{unit}", 1e-3) for unit in ["_gev", "GeV", " in GeV", "/GeV", " (GeV, reco)"]),
        ("energy [100 TeV]", 100),
        ("energy [10^6 GeV]", 1e3),
        ("energy (reco) [PEV]", 1e3),
        ("energy (1)", 1),
    ],
)
def test_units_in_headings(heading, tev):
    table = tables.read_table({heading: [1.0]})
    column = tables.require_column(table, ["energy"])
    assert tables.read_numbers(table, column, "TeV") == pytest.approx([tev])


def test_cut_off_fits(saved):
    path = saved("", "list.fits")
    Table({"energy": np.arange(5000.0)}).write(path, overwrite=True)
    with pytest.raises(InputError, match="cut off"):
        tables.read_table(saved(path.read_bytes()[:20_000], "list.fits"))


def test_absent_and_oversized_files(saved, tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        tables.read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="limit of 2 rows"):
        tables.read_table(saved(CLEAN), max_rows=2)


def test_rows_skipped_as_comments_are_noted(saved):
    (note,) = tables.read_table(saved(TEXTS["comments"])).meta["notes"]
    assert note.endswith("comments: 1, from line 6.")


def test_text_below_the_table_is_noted(saved):
    (note,) = tables.read_table(saved(TEXTS["remark below"])).meta["notes"]
    assert note.endswith("skipped, from line 6.")


@pytest.mark.parametrize("count", [499, 500, 999, 1000, 1001])
@pytest.mark.parametrize("footer", ["", "Total,1\n", "\nFrom the paper\nWith thanks\n"])
def test_a_long_table_keeps_every_row_and_its_line(saved, count, footer):
    rows = "".join(f"a name of over sixteen letters,{row}\n" for row in range(count))
    table = tables.read_table(saved("name,x\n" + rows + footer))
    assert tables.read_numbers(table, "x").tolist() == list(range(count))
    last = tables.select_rows(table, np.arange(count) == count - 1)
    assert tables.read_text(last, "name").tolist() == ["a name of over sixteen letters"]
    assert tables.locate(last, 0).endswith(f"line {count + 1}")


@pytest.mark.parametrize("columns", [{"t": [48400, 58000]}, {"t (MJD)": [48400]}])
def test_an_early_mjd_is_read_if_the_column_shows_what_it_is(columns):
    assert tables.read_mjd(tables.read_table(columns), *columns)[0] == 48400


def test_missing_values_are_nan(saved):
    table = tables.read_table(saved("id,x\n#N/A,\nb,n/a\nc,--\nd,2\n"))
    np.testing.assert_array_equal(tables.read_numbers(table, "x"), [np.nan] * 3 + [2])
    masked = tables.read_table({"x": np.ma.array([1, 2], mask=[True, False])})
    np.testing.assert_array_equal(tables.read_numbers(masked, "x"), [np.nan, 2])


@given(
    rows=st.lists(st.tuples(st.floats(-1e9, 1e9), st.floats(-1e-3, 1e-3)), min_size=1, max_size=8),
    style=st.sampled_from([",.", ";,", "\t,", "|.", " ."]),
)
def test_written_numbers_read_back(rows, style):
    lines = [style[0].join(f"{value:.17e}".replace(".", style[1]) for value in r) for r in rows]
    table = parse_text("\n".join([f"a{style[0]}b", *lines]), "text")
    assert list(zip(*(tables.read_numbers(table, name) for name in "ab"), strict=True)) == rows


@pytest.mark.parametrize(
    "date",
    [
        *("58018.5", "2458019.0", "2017-09-22T12:00:00", "2017-09-22 14:00+02:00"),
        *("2017/09/22 12:00", "22 Sep 2017 12:00 UTC", "22.09.2017 12:00", "9/22/2017 12:00"),
        *(np.datetime64("2017-09-22T12:00", "ns"), pd.Timestamp("2017-09-22 12:00Z")),
    ],
)
def test_dates(date):
    for source in [{"t": [date]}, pd.DataFrame({"t": [date]})]:
        assert tables.read_mjd(tables.read_table(source), "t") == [58018.5]


def test_astropy_times():
    table = tables.read_table(Table({"t": Time(["2017-09-22T12:00:00"])}))
    assert tables.read_mjd(table, "t") == [58018.5]


@pytest.mark.parametrize(
    "date",
    ["01/02/2017", "17-09-22", "Sep 2017", "2017.7", "43000", "22 Sep 2017 12:00 EST", "soon"],
)
def test_ambiguous_dates_are_refused(date):
    with pytest.raises(InputError, match=r"row 1, column 't'.*YYYY-MM-DD"):
        tables.read_mjd(tables.read_table({"t": [date]}), "t")


@pytest.mark.parametrize(
    ("text", "hours", "degrees"),
    [
        ("05:09:36", True, 77.4),
        ("5h 09m 36,0s", False, 77.4),
        ("5 09.6", True, 77.4),
        ("5d09m36''", True, 5.16),
        ('5:09:36"', False, 5.16),
        ("−0° 00′ 36″", False, -0.01),
        ("5:08:60.0", False, 5.15),
        ("05ʰ09ᵐ36ˢ", False, 77.4),
    ],
)
def test_sexagesimal_angles(text, hours, degrees):
    assert cells.parse_sexagesimal(text, hours) == pytest.approx(degrees, rel=1e-12)


@pytest.mark.parametrize("text", ["24:00:00", "5:60:00", "5:09:61", "5:09.5:10"])
def test_impossible_angles_are_refused(text):
    with pytest.raises(ValueError, match="not a valid angle"):
        cells.parse_sexagesimal(text, hours=True)

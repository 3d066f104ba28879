"""Arithmetic and conditions on columns."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nubayes.errors import InputError
from nubayes.io import tables
from nubayes.io.expressions import Expression

TABLE = {
    "z": ["0.01", "0.2", "", "-999"],
    "single": np.float32([0.1, 0.3, 0.5, 0.7]),
    "class": ["bll", "BLL", "fsrq", ""],
    "other": ["bll", "x", "fsrq", "a & b"],
    "Flux [Jy]": [1, 10, 100, 1000],
    "2MASS J": [4, 3, 2, 1],
    "seen": ["TRUE", "False", "", "yes"],
    "gaia": [2**62 + row for row in range(4)],
    "bright": [False, False, True, True],
    "date": ["2011-06-01", "22 Sep 2017", "59000", ""],
}


def expression(text, columns=TABLE):
    return Expression(text, tables.read_table(columns))


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("z < 0.05 and class == 'bll'", [0]),
        ("z < 0.05 & class = 'bll' | flux > 500", [0, 3]),
        ("z < 0.05 OR NOT Flux < 100", [0, 2, 3]),
        ("not z < 0.05", [1]),
        ("~missing(z)", [0, 1]),
        ("missing(class) or z != 0.2", [0, 3]),
        ("0.1 < single <= 0.3", [1]),
        ("class != 'bll'", [1, 2, 3]),
        ('lower(class) == "bll"', [0, 1]),
        ("class in ('BLL', 'fsrq')", [1, 2]),
        ("class not in ['bll', '']", [1, 2]),
        ("Flux in (1, 100)", [0, 2]),
        ("'sr' in class", [2]),
        ("other == 'a & b'", [3]),
        ("class == other", [0, 2]),
        ("`2MASS J` > 2 and col('Flux [Jy]') > 1", [1]),
        (f"gaia == {2**62 + 1}", [1]),
        (f"gaia not in ({2**62}, {2**62 + 3})", [1, 2]),
        ("bright == 1", [2, 3]),
        ("seen", [0, 3]),
        ("seen == false", [1]),
        ("date > '2015-01-01'", [1, 2]),
    ],
)
def test_conditions(text, rows):
    assert np.flatnonzero(expression(text).truths() == 1).tolist() == rows


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("Flux [Jy]", [1, 10, 100, 1000]),
        ("2mass j", [4, 3, 2, 1]),
        ("log10(flux)", [0, 1, 2, 3]),
        ("flux * (1 + z)", [1.01, 12, np.nan, np.nan]),
        ("10**-`2MASS J`", [1e-4, 1e-3, 1e-2, 1e-1]),
        ("2 * flux^2 / 4", [0.5, 50, 5e3, 5e5]),
        ("z**0", [1, 1, np.nan, np.nan]),
        ("min(flux, 50) * (class != 'BLL')", [1, 0, 50, 50]),
        ("1 / (flux - 1) + 9**9**9", [np.nan] * 4),
        ("sqrt('l' in class)", [1, 0, 0, 0]),
        ("cos(pi)", [-1] * 4),
    ],
)
def test_arithmetic(text, values):
    np.testing.assert_allclose(expression(text).numbers(), values)


def test_a_difference_in_letter_case_alone_is_remarked():
    table = tables.read_table(TABLE)
    Expression("class in ('bll', 'fsrq')", table).truths()
    assert "in 1 rows" in table.meta["notes"][0]


COMPARISON = st.builds(
    "{} {} {}".format,
    st.sampled_from(["a", "b", "a + b", "2 * a - b"]),
    st.sampled_from(["<", "<=", "==", "!=", ">", ">="]),
    st.sampled_from(["b", "0", "1"]),
)
CONDITION = st.recursive(
    COMPARISON,
    lambda part: (
        st.builds("not {}".format, part)
        | st.builds("({})".format, part)
        | st.builds("{} {} {}".format, part, st.sampled_from(["and", "or"]), part)
    ),
    max_leaves=5,
)


@given(CONDITION)
def test_conditions_and_missing_values_agree_with_sql(text):
    rows = [(a, b) for a in (-1, 0, 1, None) for b in (0, 1, None)]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE t (a, b)")
        database.executemany("INSERT INTO t VALUES (?, ?)", rows)
        answers = database.execute(f"SELECT {text} FROM t").fetchall()
    truths = expression(text, dict(zip("ab", zip(*rows, strict=True), strict=True))).truths()
    np.testing.assert_array_equal(truths, np.array(answers, dtype=float)[:, 0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("z <", "no expression"),
        ("", "no expression"),
        ("z < 1 # near", "no expression"),
        ("2MASS J > 2", r"col\('its name'\)"),
        ("fluks > 1", "no column 'fluks'"),
        ("class == bll", "no column 'bll'.*text in quotes"),
        ("class > 1", "row 1, column 'class': 'bll' is not a number"),
        ("z < '0.1'", "numbers go without quotes"),
        ("flux", "neither true nor false"),
        ("flux + 1", "not a condition"),
        ("log(flux) > 1", "log10.*ln"),
        ("min(flux) > 1", "min takes 2"),
        ("flux.real > 1", "is not a number"),
        ("print('a') > 1", "is not a number"),
        ("+".join("z" * 2000) + " > 1", "too long"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals_name_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        expression(text).truths()

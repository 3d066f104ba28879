"""Arithmetic and conditions on a table's columns, as in ``z < 0.05 and type == 'Sy2'``.

Python's `ast` parses the text. Only the operations listed here are then applied, to whole columns,
so nothing in the text is ever run.
"""

import ast
import keyword
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import Any

import numpy as np
from astropy.table import Table

from nubayes.arrays import Floats
from nubayes.errors import InputError
from nubayes.io import cells, tables
from nubayes.io.measures import read_measurements

#: Conditions are 0, 1, or this if a missing value leaves them open. As in SQL, "and" is then the
#: minimum and "or" the maximum.
UNKNOWN = 0.5

_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.Pow: lambda base, power: np.where(np.isnan(base + power), np.nan, base**power),
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_LINEAR = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.USub, ast.UAdd)
_COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, np.ufunc] = {
    **{f.__name__: f for f in (np.log10, np.exp, np.sqrt, np.sin, np.cos, np.radians)},
    **{"ln": np.log, "abs": np.absolute, "min": np.minimum, "max": np.maximum},
}
_TRUTHS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], 1.0),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], 0.0),
    **dict.fromkeys(cells.MISSING, UNKNOWN),
}
# What pandas, SQL and TOPCAT write. The signs then also bind as loosely as the words.
_SPELLINGS = {
    **{"&": "and", "&&": "and", "|": "or", "||": "or", "~": "not", "!": "not", "=": "=="},
    **{"^": "**", "−": "-", "<>": "!=", "true": "True", "false": "False"},
    **{word: word for word in ("and", "or", "not", "in")},
}
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|[<>!=]=|<>|&&|\|\||[\w.]+|\s|.""")


def quote(column: str) -> str:
    """Return how an expression names a column."""
    is_plain = column.isidentifier() and not keyword.iskeyword(column)
    return column if is_plain else f"col({column!r})"


def _to_python(token: re.Match[str]) -> str:
    text = token[0]
    if text.casefold() in _SPELLINGS:
        return f" {_SPELLINGS[text.casefold()]} "
    if text[0] == "`" or keyword.iskeyword(text):  # Such as the column "class".
        return f"col({text.strip('`')!r})"
    if text == "#":  # Python would drop all that follows.
        raise SyntaxError("# is no operator")
    return " " if text.isspace() else text


class Expression:
    """A column's heading, or arithmetic or a condition on columns.

    Parameters
    ----------
    text
        A column whose heading is no plain word is written ``col('Mag V')``, or in backticks.
    table
        From `read_table`.
    known
        Arrays that names in lower case stand for, before any column.

    Attributes
    ----------
    column
        The column, if the expression is nothing more, or None.
    label
        The column or the text, for messages.
    remarks
        Sentences on what the evaluation met.

    Examples
    --------
    >>> table = tables.read_table({"logL": [2, 4], "d [Mpc]": [1, 5], "class": ["bll", "fsrq"]})
    >>> Expression("10**logL / d**2", table).numbers()
    array([100., 400.])
    >>> Expression("class == 'bll' and 0 < d < 3", table).truths()
    array([1., 0.])
    """

    def __init__(self, text: str, table: Table, known: Mapping[str, Floats] | None = None) -> None:
        self._text, self._table, self._known = cells.plain_text(text), table, known or {}
        self._tree = self._parse()
        self.column = self._column(self._tree)
        self.label = self.column or self._text
        self.remarks: list[str] = []

    def numbers(self) -> Floats:
        """Return each row's value, NaN where it has none or no finite one."""
        values = self._evaluate(self._number)
        return np.where(np.isfinite(values), values, np.nan)

    def truths(self) -> Floats:
        """Return 1 where the condition holds, 0 where it does not, and else `UNKNOWN`."""
        return self._evaluate(self._truth)

    def columns(self, *, linear: bool = False) -> list[str]:
        """Return the columns in use, or only those outside powers, functions and conditions."""

        def visit(node: ast.AST) -> Iterator[str]:
            if column := self._column(node):
                yield column
            elif isinstance(node, ast.Call):
                yield from (name for part in node.args if not linear for name in visit(part))
            elif not linear or isinstance(getattr(node, "op", None), _LINEAR):
                yield from (name for part in ast.iter_child_nodes(node) for name in visit(part))

        return list(dict.fromkeys(visit(self._tree)))

    def _parse(self) -> ast.expr:
        is_heading = self._text.casefold() in map(str.casefold, self._table.colnames)
        is_words = re.fullmatch(r"[\w ]+", self._text) and not self._text[0].isdigit()
        try:
            python = f"col({self._text!r})" if is_heading else _TOKEN.sub(_to_python, self._text)
            tree = ast.parse(python.strip(), mode="eval").body
            ast.unparse(tree)  # It fails on a tree too deep to evaluate.
            return tree
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            if is_words and tables.find_column(self._table, [self._text]):
                return ast.Name(self._text)
            raise self._error(
                f"it is no column, and no expression ({getattr(error, 'msg', 'too long')}). Put "
                "text in quotes, and write a column with spaces or signs as col('its name')"
            ) from None

    def _error(self, problem: str) -> InputError:
        return InputError(f'{self._table.meta["label"]}, "{self._text[:200]}": {problem}.')

    def _evaluate(self, kind: Callable[[ast.expr], Any]) -> Floats:
        with np.errstate(all="ignore"):
            return np.full(len(self._table), kind(self._tree), dtype=float)

    def _column(self, node: ast.AST) -> str | None:
        match node:
            case ast.Name("pi") if "pi" not in self._table.colnames:
                return None
            case ast.Name(name) if name.casefold() not in self._known:
                remedy = "In an expression, put text in quotes." if node is not self._tree else ""
                return tables.find_column(self._table, (), name, remedy)
            case ast.Call(ast.Name("col"), [ast.Constant(str(name))], []):
                return tables.require_column(self._table, (), name)
        return None

    def _number(self, node: ast.expr) -> Any:
        if column := self._column(node):
            return read_measurements(self._table, column)
        match node:
            case ast.Constant(int(value) | float(value)):
                return np.float64(str(+value))  # As text, a huge integer becomes infinity.
            case ast.Name(name):
                return self._known.get(name.casefold(), np.pi)
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                return _ARITHMETIC[type(op)](self._number(left), self._number(right))
            case ast.UnaryOp(op, operand) if type(op) in _ARITHMETIC:
                return _ARITHMETIC[type(op)](self._number(operand))
            case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
                if len(arguments) != _FUNCTIONS[name].nin:
                    raise self._error(f"{name} takes {_FUNCTIONS[name].nin} in its brackets")
                return _FUNCTIONS[name](*map(self._number, arguments))
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp() | ast.Call(ast.Name("missing"), [_]):
                truth = self._truth(node)
                return np.where(truth == UNKNOWN, np.nan, truth)
        raise self._error(
            f"{ast.unparse(node)} is not a number. Use columns, + - * / ** and the functions "
            f"{', '.join(_FUNCTIONS)}, lower, missing and col"
        )

    def _words(self, node: ast.expr) -> Any:
        if column := self._column(node):
            return tables.read_text(self._table, column)
        match node:
            case ast.Constant(str(text)):
                return np.full(len(self._table), text.strip(), dtype=object)
            case ast.Call(ast.Name("lower"), [argument], []):
                return np.array([word.lower() for word in self._words(argument)], dtype=object)
        raise self._error(f"{ast.unparse(node)} is not text, but is compared with text")

    def _truth(self, node: ast.expr) -> Any:
        if column := self._column(node):
            truths = _each(lambda text: _TRUTHS.get(text.casefold(), np.nan), self._words(node))
            problem = "is neither true nor false. Compare it with something"
            tables.refuse_rows(self._table, column, np.isnan(truths), problem)
            return truths
        match node:
            case ast.Constant(bool(value)):
                return float(value)
            case ast.BoolOp(op, parts):
                join = np.minimum if isinstance(op, ast.And) else np.maximum
                return reduce(join, map(self._truth, parts))
            case ast.UnaryOp(ast.Not(), operand):
                return 1 - self._truth(operand)
            case ast.Compare(left, ops, rights):
                return reduce(np.minimum, map(self._compare, [left, *rights], ops, rights))
            case ast.Call(ast.Name("missing"), [part], []) if self._is_text(part):
                return _each(lambda t: t.casefold() in cells.MISSING, self._words(part))
            case ast.Call(ast.Name("missing"), [part], []):
                return 1.0 * ~np.isfinite(self._number(part))
        raise self._error(f"{ast.unparse(node)} is not a condition, such as z < 0.1")

    def _is_text(self, node: ast.expr) -> bool:
        """Whether a node is text, or a column that holds something other than numbers."""
        if self._column(node):
            try:
                self._number(node)
            except InputError:
                return True
        return _is_quoted(node) or ast.unparse(node).startswith("lower(")

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Any:
        """Compare truths, text, dates or numbers, as a constant on either side suggests."""
        if isinstance(op, ast.NotIn):
            return 1 - self._compare(left, ast.In(), right)
        if isinstance(op, ast.In):
            if _is_quoted(left):
                return _each(operator.contains, self._words(right), self._words(left))
            choices = getattr(right, "elts", [right])
            if choices and all(map(_is_quoted, choices)):
                return self._is_among(left, {choice.value.strip() for choice in choices})
            return reduce(np.maximum, (self._compare(left, ast.Eq(), c) for c in choices), 0.0)
        a: Any
        b: Any
        compare, sides = _COMPARISONS[type(op)], (left, right)
        is_equality, is_quoted = isinstance(op, ast.Eq | ast.NotEq), any(map(_is_quoted, sides))
        if any(isinstance(getattr(side, "value", None), bool) for side in sides):
            a, b = (np.where(t == UNKNOWN, np.nan, t) for t in map(self._truth, sides))
        elif is_equality and is_quoted:
            quoted, other = sides if _is_quoted(left) else sides[::-1]
            a, b = self._is_among(other, {ast.literal_eval(quoted).strip()}), 1.0
        elif is_equality and self._is_text(right) and self._is_text(left):
            return 1.0 * compare(*map(self._words, sides))
        elif is_quoted:
            self._date(left if _is_quoted(left) else right)  # If it is none, that is the fault.
            a, b = map(self._date, sides)
        else:
            a, b = map(self._number, sides)
            if any(self._table[c].dtype.str[1:] == "f4" for c in map(self._column, sides) if c):
                a, b = np.float32(a), np.float32(b)  # So that a stored 0.3 equals 0.3.
        return np.where(np.isnan(a) | np.isnan(b), UNKNOWN, compare(a, b))

    def _is_among(self, node: ast.expr, choices: set[str]) -> Floats:
        words, lower = self._words(node), {choice.lower() for choice in choices}
        if count := sum(word not in choices and word.lower() in lower for word in words):
            name = quote(self._column(node) or "...")
            self.remarks.append(
                f"Letter case counts: in {count:,} rows, {name} differs only so from what is "
                f"asked for. lower({name}) makes no such difference."
            )
        return np.array([word in choices for word in words], dtype=float)

    def _date(self, node: ast.expr) -> Any:
        if column := self._column(node):
            return tables.read_mjd(self._table, column)
        try:
            return cells.parse_date(str(getattr(node, "value", "")))
        except ValueError:
            problem = "Only dates are put in order: numbers go without quotes"
            raise self._error(f"{ast.unparse(node)} is not a date. {problem}") from None


def _is_quoted(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _each(function: Callable[..., Any], *columns: Any) -> Floats:
    """Return a function of each row's text as a truth."""
    return np.array(list(map(function, *columns)), dtype=float)

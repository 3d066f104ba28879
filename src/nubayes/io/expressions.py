"""Arithmetic and conditions on a table's columns, as in ``z < 0.05 and type == 'Sy2'``.

Python's `ast` parses the text. Only the operations listed here are then applied, to whole columns,
so nothing in the text is ever run. A condition is a number too: 1, 0, or NaN if a missing value
leaves it open.
"""

import ast
import keyword
import re
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from operator import eq, ge, gt, le, lt
from typing import Any

import numpy as np
from astropy.table import Table

from nubayes.arrays import Floats
from nubayes.errors import InputError
from nubayes.io import cells, tables
from nubayes.io.measures import read_measurements

_LINEAR = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.USub, ast.UAdd)
_OPERATORS: dict[type, Callable[..., Any]] = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide},
    **{ast.USub: np.negative, ast.UAdd: np.positive, ast.Mod: np.mod, ast.Pow: np.power},
    **{ast.Eq: eq, ast.Lt: lt, ast.LtE: le, ast.Gt: gt, ast.GtE: ge},
}
_FUNCTIONS: dict[str, np.ufunc] = {
    **{f.__name__: f for f in (np.log10, np.exp, np.sqrt, np.sin, np.cos, np.radians)},
    **{"ln": np.log, "abs": np.absolute, "min": np.minimum, "max": np.maximum},
}
# What pandas, SQL and TOPCAT write. The signs then also bind as loosely as the words.
_SPELLINGS = {
    **{"&": "and", "&&": "and", "|": "or", "||": "or", "~": "not", "!": "not", "=": "=="},
    **{"^": "**", "−": "-", "<>": "!=", "true": "True", "false": "False"},
    **{word: word for word in ("and", "or", "not", "in")},
}
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|[<>!=]=|<>|&&|\|\||[\w.]+|\s|.""")
_EXACT_INTEGERS = 2**53  # Floats cannot tell larger ones apart, such as Gaia's identifiers.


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


def _apply(op: ast.AST, *operands: Any) -> Any:
    """Return an operator's result, which is NaN where an operand is, even in ``nan**0``."""
    is_open = reduce(np.logical_or, map(np.isnan, operands))
    return np.where(is_open, np.nan, _OPERATORS[type(op)](*operands))


def _both(a: Any, b: Any) -> Any:
    """Return "and" as in SQL: one false part settles it, even if the other is open."""
    return np.where((a == 0) | (b == 0), 0.0, a * b)


def _either(a: Any, b: Any) -> Any:
    return 1 - _both(1 - a, 1 - b)


def _literal(node: ast.expr) -> str | None:
    """Return the text in quotes, or an integer that is only exact as text, or None."""
    match node:
        case ast.Constant(str(text)):
            return text.strip()
        case ast.Constant(int(number)) if number > _EXACT_INTEGERS:
            return str(number)
    return None


class Expression:
    """A column's heading, or arithmetic or a condition on columns.

    Parameters
    ----------
    text
        A column whose heading is no plain word is written ``col('Mag V')``, or in backticks.
    table
        From `read_table`. It gains any notes on the evaluation.
    known
        Arrays that names in lower case stand for, before any column.

    Attributes
    ----------
    column
        The column, if the expression is nothing more, or None.
    label
        The column or the text, for messages.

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

    def numbers(self) -> Floats:
        """Return each row's value, NaN where it has none or no finite one."""
        with np.errstate(all="ignore"):
            values = np.broadcast_to(self._number(self._tree), len(self._table))
        return np.where(np.isfinite(values), values, np.nan)

    def truths(self) -> Floats:
        """Return 1 where the condition holds, 0 where it does not, and else NaN."""
        with np.errstate(all="ignore"):
            return np.full(len(self._table), self._truth(self._tree), dtype=float)

    def columns(self, *, linear: bool = False) -> list[str]:
        """Return the columns in use, or only those outside powers, functions and conditions."""

        def visit(node: ast.AST) -> Iterator[str]:
            if column := self._column(node):
                yield column
            elif not linear or isinstance(getattr(node, "op", None), _LINEAR):
                for part in getattr(node, "args", ast.iter_child_nodes(node)):
                    yield from visit(part)

        return list(dict.fromkeys(visit(self._tree)))

    def _parse(self) -> ast.expr:
        is_heading = self._text.casefold() in map(str.casefold, self._table.colnames)
        if re.fullmatch(r"[^\W\d]\w*( +\w+)+", self._text):  # Several words, as in "mag v".
            is_heading |= any(tables.goes_by(name, [self._text]) for name in self._table.colnames)
        try:
            python = f"col({self._text!r})" if is_heading else _TOKEN.sub(_to_python, self._text)
            tree = ast.parse(python.strip(), mode="eval").body
            ast.unparse(tree)  # It fails on a tree too deep to evaluate.
            return tree
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise self._error(
                f"it is no column, and no expression ({getattr(error, 'msg', 'too long')}). Put "
                "text in quotes, and write a column with spaces or signs as col('its name')"
            ) from None

    def _error(self, problem: str) -> InputError:
        return InputError(f'{self._table.meta["label"]}, "{self._text[:200]}": {problem}.')

    def _column(self, node: ast.AST) -> str | None:
        match node:
            case ast.Name("pi") if "pi" not in self._table.colnames:
                return None
            case ast.Name(name) if name.casefold() not in self._known:
                remedy = "In an expression, put text in quotes." if node is not self._tree else ""
                return tables.find_column(self._table, (), name, remedy)
            case ast.Call(ast.Name("col"), [ast.Constant(str(name))], []):
                return tables.find_column(self._table, (), name)
        return None

    def _number(self, node: ast.expr) -> Any:
        if column := self._column(node):
            return read_measurements(self._table, column)
        match node:
            case ast.Constant(int(value) | float(value)):
                return np.float64(str(+value))  # As text, a huge integer becomes infinity.
            case ast.Name(name):
                return self._known.get(name.casefold(), np.pi)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _apply(op, self._number(left), self._number(right))
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _apply(op, self._number(operand))
            case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
                if len(arguments) != _FUNCTIONS[name].nin:
                    raise self._error(f"{name} takes {_FUNCTIONS[name].nin} in its brackets")
                return _FUNCTIONS[name](*map(self._number, arguments))
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp() | ast.Call(ast.Name("missing")):
                return self._truth(node)
        raise self._error(
            f"{ast.unparse(node)} is not a number. Use columns, + - * / ** and the functions "
            f"{', '.join(_FUNCTIONS)}, lower, missing and col"
        )

    def _words(self, node: ast.expr) -> list[str]:
        if column := self._column(node):
            return list(tables.read_text(self._table, column))
        match node:
            case ast.Call(ast.Name("lower"), [argument], []):
                return list(map(str.lower, self._words(argument)))
        raise self._error(f"{ast.unparse(node)} is not text, but is compared with text")

    def _truth(self, node: ast.expr) -> Any:
        if column := self._column(node):
            return tables.parse_cells(self._table, column, cells.parse_truth)
        match node:
            case ast.Constant(bool(value)):
                return float(value)
            case ast.BoolOp(op, parts):
                return reduce(
                    _both if isinstance(op, ast.And) else _either, map(self._truth, parts)
                )
            case ast.UnaryOp(ast.Not(), operand):
                return 1 - self._truth(operand)
            case ast.Compare(left, ops, rights):
                return reduce(_both, map(self._compare, [left, *rights], ops, rights))
            case ast.Call(ast.Name("missing"), [part], []) if self._is_text(part):
                return np.array([w.casefold() in cells.MISSING for w in self._words(part)], float)
            case ast.Call(ast.Name("missing"), [part], []):
                return 1.0 * ~np.isfinite(self._number(part))
        raise self._error(f"{ast.unparse(node)} is not a condition, such as z < 0.1")

    def _date(self, node: ast.expr) -> Any:
        if column := self._column(node):
            return tables.read_mjd(self._table, column)
        try:
            return cells.parse_date(_literal(node) or "")
        except ValueError:
            problem = "Only dates are put in order: numbers go without quotes"
            raise self._error(f"{ast.unparse(node)} is not a date. {problem}") from None

    def _is_text(self, node: ast.expr) -> bool:
        """Whether a node is a column that holds something other than numbers, or `lower` of one."""
        try:
            self._number(node)
        except InputError:
            return bool(self._column(node)) or ast.unparse(node).startswith("lower(")
        return False

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Any:
        """Compare text, truths, dates or numbers, as a constant on either side suggests."""
        if isinstance(op, ast.NotIn | ast.NotEq):
            return 1 - self._compare(left, ast.In() if type(op) is ast.NotIn else ast.Eq(), right)
        text, sides = _literal(left), (left, right)
        if isinstance(op, ast.In):
            if text is not None:
                return np.array([text in word for word in self._words(right)], float)
            choices = getattr(right, "elts", [right])
            if None not in (texts := set(map(_literal, choices))):
                return self._is_among(left, set(map(str, texts)))
            return reduce(_either, (self._compare(left, ast.Eq(), choice) for choice in choices))
        if text is not None or _literal(right) is not None:
            constant, other = sides if text is not None else sides[::-1]
            if isinstance(op, ast.Eq):
                return self._is_among(other, {str(_literal(constant))})
            if isinstance(ast.literal_eval(constant), str):
                self._date(constant)  # If it is none, that is the fault.
                return _apply(op, *map(self._date, sides))
        if any(isinstance(getattr(side, "value", None), bool) for side in sides):
            return _apply(op, *map(self._truth, sides))
        if isinstance(op, ast.Eq) and self._is_text(right) and self._is_text(left):
            return np.array(list(map(eq, *map(self._words, sides))), float)
        if any(self._table[c].dtype.str[1:] == "f4" for c in map(self._column, sides) if c):
            return _apply(op, *map(np.float32, map(self._number, sides)))  # A stored 0.3 is 0.3.
        return _apply(op, *map(self._number, sides))

    def _is_among(self, node: ast.expr, choices: set[str]) -> Floats:
        words, lower = self._words(node), set(map(str.lower, choices))
        if near := {word for word in set(words) - choices if word.lower() in lower}:
            name = quote(self._column(node) or "...")
            self._table.meta["notes"].append(
                f"Letter case counts: in {sum(map(words.count, near)):,} rows, {name} differs only "
                f"so from what is asked for. lower({name}) makes no such difference."
            )
        return np.array([word in choices for word in words], float)

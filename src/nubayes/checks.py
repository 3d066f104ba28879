"""Ranges and choices are declared in annotations, and pydantic checks them.

An option is a field of a `checked` dataclass, annotated with `option`. That one declaration gives
its default, its check, its entry in docstrings and its command-line flag.
"""

import functools
import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from nubayes.errors import InputError

Target = TypeVar("Target", bound=Callable[..., Any])

Positive = Annotated[float, Field(gt=0)]
#: Options by name. None stands for none.
Settings = Annotated[dict[str, Any], BeforeValidator(lambda given: {} if given is None else given)]
NonEmpty = Annotated[list[Any], Field(min_length=1)]
#: In an annotation, it makes a choice of words indifferent to letter case.
ANY_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)

_PLAINER_WORDS = {
    "Input should be ": "",
    "greater than or equal to": "at least",
    "less than or equal to": "at most",
    "a valid integer": "a whole number",
    "a valid ": "a ",
}


def option(meaning: str, placeholder: str | None = None, **limits: Any) -> Any:
    """Describe an option, for use inside ``Annotated``.

    Parameters
    ----------
    meaning
        A sentence for the docstring and for ``--help``, with the unit.
    placeholder
        What stands for the value in ``--help``, such as ``GEV``. Only options that have one, and
        those that are true or false, become flags.
    **limits
        Those of ``pydantic.Field``, such as ``ge`` and ``le``.
    """
    return Field(description=meaning, title=placeholder, **limits)


def options_of(declaration: type) -> list[tuple[inspect.Parameter, FieldInfo]]:
    """Return each field of a dataclass that is annotated with `option`, and that annotation."""
    return [
        (parameter, note)
        for parameter in inspect.signature(declaration).parameters.values()
        for note in getattr(parameter.annotation, "__metadata__", ())
        if isinstance(note, FieldInfo) and note.description
    ]


def check(name: str, value: Any, annotation: Any) -> Any:
    """Return `value` in the annotation's type, or raise an `InputError` that names it.

    Examples
    --------
    >>> check("years", "2.5", Positive)
    2.5
    >>> check("years", -1, Positive)
    Traceback (most recent call last):
    nubayes.errors.InputError: years must be greater than 0, not -1.
    """
    try:
        return _adapter(annotation).validate_python(value)
    except ValidationError as error:
        raise InputError(_explain(name, error)) from None


@functools.lru_cache(maxsize=512)
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation, config=ConfigDict(allow_inf_nan=False))


def _explain(name: str, error: ValidationError) -> str:
    """Word pydantic's complaints about the first bad value. A union has one for each member."""
    problems = error.errors()
    first = problems[0]
    if first["type"] == "value_error":
        return str(first["ctx"]["error"])
    if not first["msg"].startswith("Input should be "):
        return f"{name} = {first['input']!r} is not allowed: {first['msg'].lower()}."
    rules = [
        re.sub(", (unable|got) .*", "", p["msg"]) for p in problems if p["input"] is first["input"]
    ]
    rule = ", or ".join(dict.fromkeys(rules))
    for words, plainer in _PLAINER_WORDS.items():
        rule = rule.replace(words, plainer)
    return f"{name} must be {rule}, not {first['input']!r}."


def checked(target: Target) -> Target:
    """Make a function or a dataclass `check` its ``Annotated`` and ``Literal`` arguments."""
    if isinstance(target, type):
        target.__init__ = checked(target.__init__)  # type: ignore[misc]
        _document(target, target, "Parameters")
        return target
    signature = inspect.signature(target)
    rules = {
        name: parameter.annotation
        for name, parameter in signature.parameters.items()
        if _is_rule(parameter.annotation)
    }

    @functools.wraps(target)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if unknown := sorted(keywords.keys() - signature.parameters.keys()):
            known = ", ".join(name for name in signature.parameters if name != "self")
            raise InputError(f"There is no option '{unknown[0]}'. Choose from: {known}.")
        given = signature.bind(*arguments, **keywords)
        for name, value in given.arguments.items():
            if name in rules:
                given.arguments[name] = check(name, value, rules[name])
        return target(*given.args, **given.kwargs)

    return call  # type: ignore[return-value]


def _is_rule(annotation: Any) -> bool:
    is_rule = get_origin(annotation) in (Annotated, Literal)
    return is_rule or any(map(_is_rule, get_args(annotation)))


def takes(declaration: type) -> Callable[[Target], Target]:
    """Show a dataclass's options as the ``**options`` of a function, in its signature and help."""

    def decorate(function: Target) -> Target:
        signature = inspect.signature(function)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        added = [
            parameter.replace(kind=parameter.KEYWORD_ONLY, annotation=parameter.empty)
            for parameter, _ in options_of(declaration)
        ]
        function.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        _document(function, declaration, "Other Parameters")
        return function

    return decorate


def _document(target: Any, declaration: type, heading: str) -> None:
    """Add a section that lists the options to a docstring, above its examples."""
    entries = [
        f"{parameter.name}\n{textwrap.indent(textwrap.fill(str(note.description), 92), '    ')}"
        for parameter, note in options_of(declaration)
    ]
    if entries:
        text, title, examples = inspect.cleandoc(target.__doc__ or "").partition("\n\nExamples\n")
        section = "\n".join([heading, "-" * len(heading), *entries])
        target.__doc__ = f"{text}\n\n{section}{title}{examples}"

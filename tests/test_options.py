"""One declaration gives an option's check, its documentation and its flag."""

import inspect
import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest
import typer

from nubayes import stacking
from nubayes.checks import checked, option, options_of
from nubayes.cli.flags import with_flags
from nubayes.errors import InputError
from nubayes.flavor.options import FlavorOptions
from nubayes.stacking.search.options import SensitivityOptions, StackOptions
from nubayes.stacking.trials.resources import Resources


@checked
@dataclass(frozen=True)
class Exposure:
    """A made-up set of options."""

    years: Annotated[float, option("The livetime, in years.", "N", gt=0)] = 1.0
    seasons: Annotated[tuple[str, ...], option("Their names.", "NAME")] = ()
    band: Annotated[tuple[float, float] | None, option("Declinations.", "LOW HIGH")] = None
    joint: Annotated[bool, option("Add the other detector.")] = False


def from_flags(*flags):
    app, received = typer.Typer(), []

    @app.command()
    @with_flags
    def forecast(exposure: Exposure):
        received.append(exposure)

    app(list(flags), standalone_mode=False)
    return received[0]


def test_flags_and_keywords_give_the_same_options():
    flags = ["--years", "2.5", "--seasons", "a", "--seasons", "b", "--band", "-5", "90", "--joint"]
    assert from_flags(*flags) == Exposure(np.float32(2.5), ["a", "b"], [-5, 90], True)
    assert from_flags() == Exposure()
    assert "years\n    The livetime, in years." in Exposure.__doc__


@pytest.mark.parametrize("years", [0, math.nan, math.inf, "many"])
def test_a_bad_value_is_named_by_the_library_and_by_the_command(years):
    for attempt in (lambda: Exposure(years), lambda: from_flags("--years", str(years))):
        with pytest.raises(InputError, match="years must be"):
            attempt()


def test_a_search_refuses_bad_options_before_it_looks_at_the_analysis():
    with pytest.raises(InputError, match="no option 'trails'"):
        stacking.stack(None, trails=100)
    with pytest.raises(InputError, match=r"trials must be a whole number, not 2\.5"):
        stacking.stack(None, trials=2.5)


@pytest.mark.parametrize(
    "declaration", [StackOptions, SensitivityOptions, Resources, FlavorOptions]
)
def test_a_whole_number_may_be_written_as_a_float(declaration):
    counts = [p.name for p, note in options_of(declaration) if note.title == "N"]
    assert counts
    for name in counts:
        assert type(getattr(declaration(**{name: 2e2}), name)) is int


@pytest.mark.parametrize("name", stacking.__all__)
def test_a_public_name_documents_every_parameter_and_has_an_example(name):
    public = getattr(stacking, name)
    documented = {word for line in inspect.getdoc(public).split("\n") for word in line.split(", ")}
    parameters = inspect.signature(public).parameters
    assert {"Examples"} | set(parameters) <= {word.lstrip("*") for word in documented}

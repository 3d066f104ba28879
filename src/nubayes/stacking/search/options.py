"""The options of an analysis and of each search. The command's flags are made from these."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from nubayes.checks import ANY_CASE, Positive, checked, option
from nubayes.errors import InputError
from nubayes.stacking.engine.gibbs import Draws
from nubayes.stacking.engine.prior import SCATTER_RANGE, Range
from nubayes.stacking.model.sources.spectrum import GAMMA_RANGE, TYPICAL_GAMMA, Spectrum
from nubayes.stacking.trials.resources import MAX_TRIALS

MAX_EVENTS = 1e9

Gamma = Annotated[float, Field(ge=GAMMA_RANGE.low, le=GAMMA_RANGE.high)]
Dex = Annotated[float, Field(ge=0, le=2)]


@checked
@dataclass(frozen=True, kw_only=True)
class Options:
    """The model of the sources, and its priors.

    Source j has the spectrum ``flux_j (E / 1 TeV)^-gamma exp(-E / cutoff)``. Its flux is
    log-normal, with a mean in proportion to its weight. The sources' mean counts add up to N.

    Examples
    --------
    >>> Options(gamma=2.5, scatter="free").scatter_range
    Range(low=0.0, high=1.5)
    >>> Options(gamma=7)
    Traceback (most recent call last):
    nubayes.errors.InputError: gamma must be at most 4, or 'free', not 7.
    """

    gamma: Annotated[
        Gamma | Literal["free"],
        ANY_CASE,
        option("The spectral index, 1 to 4. A free one is uniform on that range.", "NUMBER|free"),
    ] = "free"
    scatter: Annotated[
        Dex | Literal["free"],
        ANY_CASE,
        option(
            "The scatter of the fluxes about the weights, 0 to 2 dex. A free one is uniform on 0 "
            "to 1.5.",
            "DEX|free",
        ),
    ] = 0.5
    psf: Annotated[
        Literal["tabulated", "gaussian"],
        ANY_CASE,
        option("The point spread: from the smearing tables, or Eq. 2.4.", "tabulated|gaussian"),
    ] = "tabulated"
    prior: Annotated[
        Literal["scaled", "uniform", "jeffreys"],
        ANY_CASE,
        option(
            "On the expected signal events N. 'scaled' is a half-Cauchy, as wide as the count that "
            "would give 5 sigma. Jeffreys's is N^-1/2.",
            "scaled|uniform|jeffreys",
        ),
    ] = "scaled"
    max_events: Annotated[
        Annotated[float, Field(gt=0, le=MAX_EVENTS)] | Literal["diffuse"] | None,
        ANY_CASE,
        option(
            "The upper end of a uniform or Jeffreys's prior: by default the number of events in "
            "the data. Alone, it makes the prior uniform. 'diffuse' stops where the sources would "
            "give the whole diffuse flux at 100 TeV.",
            "NUMBER|diffuse",
        ),
    ] = None
    scaling: Annotated[
        Literal["fixed", "weight", "redshift"],
        ANY_CASE,
        option(
            "Also infer beta in flux ~ weight^beta, or k in flux ~ weight (1 + z)^k. The test "
            "statistics keep beta = 1 and k = 0.",
            "fixed|weight|redshift",
        ),
    ] = "fixed"
    cutoff: Annotated[
        float | None, option("The spectrum's exponential cut-off, in GeV.", "GEV", ge=100)
    ] = None
    energy_range: Annotated[
        tuple[Annotated[float, Field(ge=0)], Annotated[float, Field(allow_inf_nan=True)]] | None,
        option("The true energies that the sources emit, in GeV.", "LOW HIGH"),
    ] = None
    spectrum: Annotated[
        tuple[tuple[Positive, Positive], ...],
        option("Pairs of energy in GeV and dN/dE that replace the power law; see read_spectrum."),
    ] = ()
    resolve_all: Annotated[
        bool,
        option(
            "Pair every source with every event. By default a large catalogue's faint sources are "
            "pooled, which is far faster and changes ln O by less than about 0.1 or 1%."
        ),
    ] = False
    source_fit: Annotated[bool, option("Add the source-normalisation statistic, Eq. 4.3.")] = False
    device: Annotated[str, option("Where torch computes that statistic.", "cpu|cuda")] = "cpu"

    def __post_init__(self) -> None:
        shape = self.shape  # Building it checks the energy range.
        if self.max_events and self.prior == "scaled":
            object.__setattr__(self, "prior", "uniform")
        if self.spectrum and self.gamma != "free":
            raise InputError("A tabulated spectrum has no index. Leave gamma out.")
        if self.source_fit and self.scatter == "free":
            raise InputError("source_fit needs a fixed scatter, such as 0.5.")
        if self.max_events == "diffuse" and not shape.diffuse_share(1.0, TYPICAL_GAMMA) > 0:
            raise InputError("max_events = 'diffuse' needs a spectrum that reaches 100 TeV.")

    @property
    def shape(self) -> Spectrum:
        low, high = self.energy_range or (0.0, math.inf)
        return Spectrum(self.cutoff or math.inf, low, high, tuple(sorted(self.spectrum)))

    @property
    def gamma_range(self) -> Range:
        if self.spectrum:  # It ignores the index, so any value serves.
            return Range.fixed(TYPICAL_GAMMA)
        return GAMMA_RANGE if self.gamma == "free" else Range.fixed(self.gamma)

    @property
    def scatter_range(self) -> Range:
        return SCATTER_RANGE if self.scatter == "free" else Range.fixed(self.scatter)


@checked
@dataclass(frozen=True, kw_only=True)
class Seeded:
    """What every search takes."""

    seed: Annotated[int, option("The seed of all random draws.", "N", ge=0)] = 0


@checked
@dataclass(frozen=True, kw_only=True)
class CalibrationOptions(Seeded):
    """How p-values are measured."""

    trials: Annotated[
        int | None,
        option(
            "Background trials; 0 skips them. By default, until p-values are known to 10%.",
            "N",
            ge=0,
            le=MAX_TRIALS,
        ),
    ] = None
    tails: Annotated[
        Literal["auto", "plain", "importance"],
        ANY_CASE,
        option("How small p-values are measured.", "auto|plain|importance"),
    ] = "auto"


@checked
@dataclass(frozen=True, kw_only=True)
class StackOptions(CalibrationOptions):
    """The options of `stack`."""

    limits: Annotated[
        bool,
        option("Add frequentist upper limits. With a free index, quote all at 2, 2.5 and 3."),
    ] = False
    draws: Annotated[Draws, option("Draws in each of the sampler's four chains.", "N")] = 500


@checked
@dataclass(frozen=True, kw_only=True)
class InjectionOptions(Seeded):
    """How signal is injected to find a flux."""

    inject_gamma: Annotated[
        Gamma | None, option("The true index. By default the fixed one, or else 2.5.", "NUMBER")
    ] = None
    precision: Annotated[
        float, option("The relative Monte Carlo error to reach.", "SHARE", ge=0.01, le=0.5)
    ] = 0.05
    trials: Annotated[
        int | None,
        option(
            "Background trials for the thresholds: by default 3,000 at a precision of 5%, and "
            "more until 5 sigma is reached; 20,000 with time windows.",
            "N",
            ge=100,
            le=10_000_000,
        ),
    ] = None


@checked
@dataclass(frozen=True, kw_only=True)
class SensitivityOptions(InjectionOptions):
    """The options of `sensitivity`."""

    inject_scatter: Annotated[
        Dex, option("The true scatter of the fluxes about the weights, in dex.", "DEX")
    ] = 0.0
    differential: Annotated[
        bool, option("Add the sensitivity to an index of 2 confined to each decade of energy.")
    ] = False

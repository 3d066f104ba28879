"""What users may set, declared once for the command, the library and the notebooks."""

import math
import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator

from nubayes.checks import checked, option
from nubayes.errors import InputError

#: The spectral indices that a prior may be centred on, and that a population fit covers.
INDEX_RANGE = (1.5, 4.0)
DEFAULT_THRESHOLD = 60.0  # TeV

SpectralIndex = Annotated[
    float | None,
    option(
        "Mean of the Gaussian prior on the spectral index [physical: 2.58].",
        "INDEX",
        ge=INDEX_RANGE[0],
        le=INDEX_RANGE[1],
    ),
]
IndexWidth = Annotated[
    float | None, option("Width of that prior [physical: 0.1].", "WIDTH", ge=0, le=0.3)
]
Threshold = Annotated[float, option("Least deposit in the flavour-ratio fit, TeV.", "TEV", gt=0)]
Seed = Annotated[int, option("Seed of the chains and the flavour-ratio fit.", "N", ge=0)]


def _read_ratio(given: Any) -> tuple[float, ...] | None:
    """Return three numbers from a sequence, or from text such as ``1:2:0``."""
    if given is None:
        return None
    try:
        ratio = tuple(map(float, re.split("[:,]", given) if isinstance(given, str) else given))
    except (TypeError, ValueError):
        raise ValueError(f"The flavour ratio is '{given}'. Write it like 1:1:1.") from None
    if len(ratio) != 3 or min(ratio) < 0 or not 0 < sum(ratio) < math.inf:
        raise ValueError(
            f"The flavour ratio is {':'.join(f'{part:g}' for part in ratio)}. Give three "
            "numbers for e:mu:tau, none negative and not all zero."
        )
    return ratio


@checked
@dataclass(frozen=True, kw_only=True)
class EventColumns:
    """Which columns of an event list hold what, where its headings do not say."""

    energy: Annotated[str | None, option("The deposited energy.", "COLUMN")] = None
    energy_unit: Annotated[
        str | None, option("Its unit and its error's, where the file does not say [TeV].", "UNIT")
    ] = None
    sigma: Annotated[str | None, option("The deposit's error.", "COLUMN")] = None
    topology: Annotated[str | None, option("Shower, track or double cascade.", "COLUMN")] = None
    dec: Annotated[str | None, option("The declination.", "COLUMN")] = None
    zenith: Annotated[str | None, option("In its place, the zenith angle.", "COLUMN")] = None
    angle_unit: Annotated[
        str | None, option("That angle's unit, where the file does not say [deg].", "deg|rad")
    ] = None
    name: Annotated[str | None, option("The events' ids.", "COLUMN")] = None

    def __post_init__(self) -> None:
        if self.dec and self.zenith:
            raise InputError("Give --dec or --zenith, not both.")


@checked
@dataclass(frozen=True, kw_only=True)
class SampleSettings:
    """A model's settings for the fluxes and the selection. None keeps the model's own value."""

    flux: Annotated[
        float | None,
        option(
            "Astrophysical flux per flavour at 100 TeV, neutrinos plus antineutrinos, in "
            "1/(GeV cm2 s sr). It sets the odds against the backgrounds [1.68e-18].",
            "FLUX",
            ge=1e-22,
            le=1e-14,
        ),
    ] = None
    flavor_ratio: Annotated[
        tuple[float, float, float] | None,
        BeforeValidator(_read_ratio),
        option("Astrophysical flavour ratio at Earth [1:1:1].", "E:MU:TAU"),
    ] = None
    track_as_shower: Annotated[
        float | None, option("Share of tracks mistaken for showers [0.3].", "SHARE", ge=0, le=0.9)
    ] = None
    shower_as_track: Annotated[
        float | None, option("Share of showers mistaken for tracks [0].", "SHARE", ge=0, le=0.5)
    ] = None
    backgrounds: Annotated[
        bool | None, option("Include atmospheric neutrinos and muons [physical: yes].")
    ] = None
    double_cascades: Annotated[
        bool | None, option("The events were searched for double cascades [yes if one is listed].")
    ] = None
    muon_spread: Annotated[
        float | None,
        option("Width of ln(-ln(1 - F)), for the share F that a muon deposits [1.3].", ge=0, le=2),
    ] = None
    shower_resolution: Annotated[
        float | None, option("Median error of a shower's direction, degrees [12].", ge=1, le=60)
    ] = None


@checked
@dataclass(frozen=True, kw_only=True)
class Settings(SampleSettings):
    """All that `get_model` can change. The command calls these last two --gamma and --gamma-sd."""

    index: SpectralIndex = None
    index_sd: IndexWidth = None


@checked
@dataclass(frozen=True)
class FlavorOptions:
    """What `analyse` computes beside each event's summaries.

    Examples
    --------
    >>> FlavorOptions(threshold=100)
    FlavorOptions(threshold=100.0, chains=0, draws=5000, seed=0)
    """

    threshold: Threshold = DEFAULT_THRESHOLD
    chains: Annotated[
        int,
        option("Also run this many Gibbs chains for each event (the paper's models).", "N", ge=0),
    ] = 0
    draws: Annotated[int, option("Draws in each chain.", "N", ge=100)] = 5000
    seed: Seed = 0

"""The choices in reading a catalogue."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BeforeValidator

from nubayes.checks import ANY_CASE, checked, option
from nubayes.errors import InputError

_ONE_OR_MANY = BeforeValidator(lambda names: [names] if isinstance(names, str) else names)
_AS_TEXT = BeforeValidator(lambda length: None if length is None else str(length))  # A Quantity.
Completeness = Annotated[
    float | None,
    option(
        "The share of the population's flux that the kept rows give. With it, shares of the "
        "diffuse flux are the whole population's.",
        "SHARE",
        gt=0,
        le=1,
    ),
]


@checked
@dataclass(frozen=True)
class CatalogOptions:
    """Which columns hold what, and which rows to keep."""

    where: Annotated[
        str | None,
        option("The rows to keep, as in \"z < 0.05 and type == 'Sy2'\".", "EXPRESSION"),
    ] = None
    weight: Annotated[
        str | None,
        option(
            "Weights: a column, or arithmetic on columns. Alone it is the relative flux at Earth; "
            "with distance or redshift, a luminosity.",
            "EXPRESSION",
        ),
    ] = None
    flux: Annotated[
        str | None,
        option("In place of weight: a flux at Earth, which a redshift does not dim.", "EXPRESSION"),
    ] = None
    distance: Annotated[str | None, option("Divide the weights by its square.", "COLUMN")] = None
    redshift: Annotated[
        str | None,
        option(
            "Divide the weights by the squared luminosity distance, in the Planck 2018 cosmology. "
            "Beside flux or distance, the redshift is only carried along.",
            "COLUMN",
        ),
    ] = None
    ra: Annotated[
        str | None, option("Right ascension, or both angles, if the name is unusual.", "COLUMN")
    ] = None
    dec: Annotated[str | None, option("Declination, if its name is unusual.", "COLUMN")] = None
    name: Annotated[str | None, option("The sources' names.", "COLUMN")] = None
    angle_unit: Annotated[
        str | None, option("The positions' unit, where the file does not say.", "deg|rad")
    ] = None
    scatter_column: Annotated[
        str | None, option("Each source's own flux scatter, in dex.", "COLUMN")
    ] = None
    distance_error: Annotated[
        str | None, option("The standard error of the distance or redshift.", "COLUMN")
    ] = None
    start: Annotated[str | None, option("Start of each time window: MJD or date.", "COLUMN")] = None
    stop: Annotated[str | None, option("End of each time window.", "COLUMN")] = None
    duration: Annotated[
        str | None,
        _AS_TEXT,
        option('In place of stop: the time from start, as in "1000 s" or T90.', "COLUMN|QUANTITY"),
    ] = None
    before: Annotated[
        str | None, _AS_TEXT, option("Open each window this much earlier.", "QUANTITY")
    ] = None
    steady: Annotated[bool, option("Ignore the time columns.")] = False
    missing: Annotated[
        Literal["error", "drop", "median"],
        ANY_CASE,
        option(
            "What becomes of rows without a usable position, weight or time. The median fills in "
            "weights, and drops the others.",
            "error|drop|median",
        ),
    ] = "error"
    dec_range: Annotated[
        tuple[float, float] | None, option("Keep these declinations, in degrees.", "LOW HIGH")
    ] = None
    exclude: Annotated[
        tuple[str, ...],
        _ONE_OR_MANY,
        option("Sources to leave out. Letter case and spaces do not matter.", "NAME"),
    ] = ()
    completeness: Completeness = None

    def __post_init__(self) -> None:
        for one, other in [("flux", "weight"), ("flux", "distance"), ("stop", "duration")]:
            if getattr(self, one) and getattr(self, other):
                raise InputError(f"Give --{one} or --{other}, not both.")
        if self.steady and self.has_times:
            raise InputError("--steady leaves no use for --start, --stop, --duration or --before.")
        if self.distance_error and (self.flux or not (self.distance or self.redshift)):
            raise InputError("--distance-error needs weights from --distance or --redshift.")
        if self.dec_range and not -90 <= self.dec_range[0] < self.dec_range[1] <= 90:
            raise InputError(f"The declination range {self.dec_range} must rise, within -90 to 90.")

    @property
    def has_times(self) -> bool:
        """Whether time windows are asked for."""
        return any([self.start, self.stop, self.duration, self.before])

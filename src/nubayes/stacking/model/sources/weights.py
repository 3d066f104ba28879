"""A catalogue's weights, from fluxes, luminosities, distances and redshifts."""

import numpy as np
from astropy.units import MagUnit, UnitBase

from nubayes.arrays import Floats
from nubayes.errors import InputError
from nubayes.io import tables
from nubayes.io.expressions import Expression, quote
from nubayes.io.measures import read_measurements, require_linear, scale_of
from nubayes.stacking.model.sources.rows import Rows

_MAX_REDSHIFT = 1100  # That of the microwave background.
_TO_LINEAR = {"magnitude": "10**(-0.4*{})", "log10": "10**{}", "ln": "exp({})"}
_MODULUS_TO_MPC = "10**({}/5 - 5)"


def read_weights(rows: Rows) -> dict[str, Floats | None]:
    """Return a catalogue's fields on weights. Rows without a weight are settled and noted."""
    options, redshift, scatter = rows.options, None, None
    strength, distance = _choose(rows)
    if options.redshift:
        listed = _linear(rows, options.redshift)
        redshift, unit = _positive(listed.numbers()), _unit(rows, listed)
        too_far = redshift > (0 if unit and unit.is_equivalent("km/s") else _MAX_REDSHIFT)
        rows.refuse(options.redshift, too_far, "is not a redshift. Divide a velocity by 299792")
        redshift[too_far] = np.nan
    factors = {} if strength is None else {strength.label: strength.numbers()}
    if distance is not None:
        given, slope = _positive(distance.numbers()), np.ones(1)
        if options.distance or redshift is None:
            unit = _unit(rows, distance)
            lengths = given * (tables.unit_scale(rows.table, distance.label, "Mpc") if unit else 1)
        else:
            lengths, slope = _luminosity_distance(redshift)
        factors[distance.label] = factors.get(distance.label, 1.0) * lengths**-2.0
    weight = _multiply(rows, factors)
    if distance is not None and options.distance_error:
        scatter = _distance_scatter(rows, distance, options.distance_error, slope / given)
    return {"weight": weight, "redshift": redshift, "distance_scatter_dex": scatter}


def _choose(rows: Rows) -> tuple[Expression | None, Expression | None]:
    """Return what the weights are proportional to, and what dims them, and say so in a note."""
    table, options = rows.table, rows.options
    strength = options.flux or options.weight
    distance = None if options.flux else options.distance or options.redshift
    if not (strength or distance):
        if {"base_weight", "distance_mpc"}.issubset(table.colnames):
            rows.note("Weights are base_weight / distance_mpc^2, as in flarestack.")
            return rows.expression("base_weight"), rows.expression("distance_mpc")
        strength = tables.find_column(table, ("weight", "weights"))
    top = _linear(rows, strength) if strength else None
    if distance is None:
        if top is None:
            rows.note("No weights were given, so all sources count equally.")
        else:
            carried = " The redshift does not change them." if options.redshift else ""
            rows.note(f"Weights are {_name(top)}.{carried}")
        return top, None
    bottom = _linear(rows, distance, _MODULUS_TO_MPC)
    square = "distance^2" if options.distance else "luminosity distance^2 (Planck 2018)"
    if top is None:
        rows.note(f"Weights are 1 / {square}, from {_name(bottom)}.")
        return None, bottom
    _refuse_flux(rows, top)
    rows.note(
        f"Weights are luminosity / {square}, with the luminosity from {_name(top)} and the "
        f"distance from {_name(bottom)}. For a flux at Earth, give --flux in place of --weight."
    )
    return top, bottom


def _name(expression: Expression) -> str:
    return f"the column '{expression.column}'" if expression.column else f'"{expression.label}"'


def _unit(rows: Rows, expression: Expression) -> UnitBase | None:
    return tables.stated_unit(rows.table, expression.column) if expression.column else None


def _positive(values: Floats) -> Floats:
    return np.where(values > 0, values, np.nan)


def _linear(rows: Rows, text: str, from_magnitude: str = _TO_LINEAR["magnitude"]) -> Expression:
    """Return an expression, unless it takes a magnitude or a logarithm for a linear quantity."""
    expression = rows.expression(text)
    for column in expression.columns(linear=True):
        if (scale := scale_of(rows.table, column)) != "linear":
            conversion = (_TO_LINEAR | {"magnitude": from_magnitude})[scale].format(quote(column))
            raise InputError(
                f"{rows.table.meta['label']}, column '{column}' is "
                f"{'in magnitudes' if scale == 'magnitude' else 'logarithmic'}, by its name, unit "
                f'or description. Write "{conversion}" to convert it, or "{quote(column)}**1" to '
                "use its numbers as they are."
            )
    return expression


def _refuse_flux(rows: Rows, luminosity: Expression) -> None:
    """Refuse weights from one column, if its unit shows that the distance has dimmed it."""
    columns = luminosity.columns()
    unit = tables.stated_unit(rows.table, columns[0]) if len(columns) == 1 else None
    if unit and not isinstance(unit, MagUnit):  # A magnitude may be an absolute one.
        unit = getattr(unit, "physical_unit", unit)  # Of a logarithm.
        parts = zip(unit.bases, unit.powers, strict=True)
        if any(b.is_equivalent("Jy") or (b.is_equivalent("m") and n == -2) for b, n in parts):
            raise tables.column_error(
                rows.table,
                columns[0],
                f"is a flux at Earth, in {unit}. Beside --distance or --redshift, --weight is a "
                "luminosity: give --flux instead",
            )


def _multiply(rows: Rows, factors: dict[str, Floats]) -> Floats:
    """Return the product of named factors, having settled the rows where one is not positive."""
    weight, absent = np.ones(len(rows.kept)), np.zeros(len(rows.kept), dtype=bool)
    for label, values in factors.items():
        if not (values[rows.kept] > 0).any():
            raise InputError(
                f"{rows.table.meta['label']}: '{label}' gives no positive weight, as its values "
                "are all zero, negative, limits or missing. Choose another column."
            )
        rows.leave_out(values == 0, "for a weight of zero")
        lacking = ~(values > 0)
        if rows.options.missing == "median":
            rows.note(f"Given the median weight for want of a value in '{label}'", lacking)
        else:
            rows.require(label, lacking, "weight", " or median. A limit counts as missing")
        weight, absent = weight * values, absent | lacking
    if not (usable := rows.kept & ~absent).any():
        rows.leave_out(absent, "as no source has a weight")
    return np.where(absent, np.median(weight[usable]), weight)


def _distance_scatter(rows: Rows, distance: Expression, error: str, per_error: Floats) -> Floats:
    """Return the flux scatter in dex. `per_error` is d ln(distance) per unit of the `error`."""
    column = tables.require_column(rows.table, (), error)
    require_linear(rows.table, column)
    errors = read_measurements(rows.table, column)
    rows.refuse(column, errors < 0, "is not a standard error")
    if unit := _unit(rows, distance):
        errors *= tables.unit_scale(rows.table, column, str(unit))
    # A log-normal distance with this relative error, and flux proportional to distance^-2.
    scatter = 2 * np.sqrt(np.log1p((per_error * errors) ** 2)) / np.log(10)
    unknown = np.isnan(scatter)
    if unknown[rows.kept].all():
        rows.refuse(column, unknown, "is not a standard error")
    rows.note(f"Given the median relative error for want of a value in '{column}'", unknown)
    return np.asarray(np.where(unknown, np.median(scatter[rows.kept & ~unknown]), scatter))


def _luminosity_distance(redshift: Floats) -> tuple[Floats, Floats]:
    """Return d_L in Mpc and d ln d_L / d ln z, from a spline through exact values."""
    from astropy.cosmology import Planck18
    from scipy.interpolate import CubicSpline

    log_z = np.log(redshift)
    nodes = np.linspace(np.nanmin(log_z, initial=0) - 0.1, np.nanmax(log_z, initial=0) + 0.1, 300)
    spline = CubicSpline(nodes, np.log(Planck18.luminosity_distance(np.exp(nodes)).value))
    return np.exp(spline(log_z)), spline(log_z, 1)

"""The ``flavor`` command."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from nubayes import __version__
from nubayes import flavor as library
from nubayes.checks import option
from nubayes.cli.flags import with_flags
from nubayes.flavor.options import (
    EventColumns,
    FlavorOptions,
    IndexWidth,
    SampleSettings,
    SpectralIndex,
)

FORMAT_VERSION = 1


@with_flags
def flavor(
    *,
    events: Annotated[
        Path,
        typer.Argument(help="Event list: energy (TeV), topology and optionally id, sigma, dec."),
    ],
    out: Annotated[Path, typer.Option(help="Folder for the results.")],
    columns: EventColumns,
    model: Annotated[
        str, option("physical, or a reading of the paper: as-printed or as-published.", "NAME")
    ] = "physical",
    gamma: SpectralIndex = None,
    gamma_sd: IndexWidth = None,
    settings: SampleSettings,
    options: FlavorOptions,
    report: Annotated[bool, option("Write report.html.")] = True,
    overwrite: Annotated[bool, option("Replace another or a better result in --out.")] = False,
) -> None:
    """Infer each event's neutrino energy, flavour and origin, and the sample's flavour ratio.

    \b
    Examples:
      nubayes flavor events.csv --out run
      nubayes flavor HESE_data.json --out hese --gamma 2.87 --gamma-sd 0.2
      nubayes flavor list.csv --out run --topology shape --energy-unit GeV --angle-unit rad
    """
    from nubayes import source
    from nubayes.compiled import watching_compiler
    from nubayes.flavor.posterior import resolve
    from nubayes.io.output import result_folder
    from nubayes.kit.progress import progress_bar

    chosen = library.get_model(model, index=gamma, index_sd=gamma_sd, **asdict(settings))
    listed = library.read_events(events, **asdict(columns))
    chosen = resolve(chosen, listed)
    identity = {
        "command": "flavor",
        "inputs": {"events": listed.origin},
        "model": asdict(chosen),
        "options": asdict(options),
    }
    code = {"code": source.digest("nubayes.flavor")}
    with result_folder(
        out, identity | code, overwrite, inputs=[events], effort={"report": report}
    ) as folder:
        with progress_bar("Events") as progress, watching_compiler(progress):
            result = library.analyse(listed, chosen, options, progress=progress)
        _write(folder, result, identity, report=report)
    _print(result)
    print(f"Results are in {out}")


def _write(
    folder: Path, result: "library.FlavorResult", identity: dict[str, Any], *, report: bool
) -> None:
    from nubayes.io import output

    output.write_csv(folder / "events.csv", result.table, digits=7)
    versions = {"format_version": FORMAT_VERSION, "nubayes_version": __version__}
    output.write_json(folder / output.RESULT, versions | identity | result.summary)
    if result.chains is not None:
        result.chains.to_netcdf(folder / "chains.nc")
    if report:
        from nubayes.reports.flavor import write_flavor_report

        write_flavor_report(folder / output.REPORT, result)


def _print(result: "library.FlavorResult") -> None:
    from nubayes.flavor import notes
    from nubayes.flavor.population import FLUX_PARAMETERS

    events, model, fit = result.events, result.model, result.fit
    print(result.summary["verdict"])
    print(f"Inferred {result.n_computed:,} of {len(events):,} events with the {model.name} model.")
    for note in [*result.summary["notes"], *notes.assumptions(model)]:
        print(f"  {note}")
    if fit is not None:
        counted = sum(fit.counts.values())
        print(f"Flux at Earth, from {counted:,} events above {fit.threshold:g} TeV:")
        for name, row in fit.summary().loc[FLUX_PARAMETERS].iterrows():
            print(f"  {name:6} {row['median']:.3f}  (68%: {row['low']:.3f} to {row['high']:.3f})")

"""The commands ``stack``, ``sensitivity`` and ``scan``."""

from collections.abc import Iterable
from dataclasses import asdict

from nubayes import stacking
from nubayes.cli.flags import with_flags
from nubayes.cli.job import Job
from nubayes.stacking.search.options import CalibrationOptions, SensitivityOptions, StackOptions


def _tell(job: Job, lines: Iterable[str], notes: Iterable[str]) -> None:
    print(*lines, *(f"Note: {note}" for note in notes), f"Results are in {job.out}", sep="\n")


@with_flags
def stack(job: Job, options: StackOptions) -> None:
    """Search for the neutrinos of a whole catalogue.

    \b
    Examples:
      nubayes stack catalog.csv --weight flux --data tracks --out run
      nubayes stack catalog.csv --gamma 2.5 --trials 0 --out first-look
    """
    from nubayes.io.output import REPORT, RESULT, write_csv, write_json
    from nubayes.reports.stacking_text import stack_lines

    files = ["sources.csv", "events.csv"]
    with job.running("stack", options, files) as (analysis, folder, resources):
        result = stacking.stack(analysis, resources=resources, **asdict(options))
        write_csv(folder / "sources.csv", result.sources)
        write_csv(folder / "events.csv", result.events)
        write_json(folder / RESULT, result.summary)
        if job.report:
            from nubayes.reports.stacking import write_stack_report

            write_stack_report(folder / REPORT, result)
    _tell(job, stack_lines(result.summary), result.provenance.notes)


@with_flags
def sensitivity(job: Job, options: SensitivityOptions) -> None:
    """Find the sensitivity and the 3 and 5 sigma discovery potentials.

    \b
    Example:
      nubayes sensitivity catalog.csv --data tracks --inject-gamma 2 --out reach
    """
    from nubayes.io.output import REPORT, RESULT, write_csv, write_json
    from nubayes.reports.stacking_text import sensitivity_lines

    files = ["differential.csv"] if options.differential else []
    with job.running("sensitivity", options, files) as (analysis, folder, resources):
        result = stacking.sensitivity(analysis, resources=resources, **asdict(options))
        if options.differential:
            write_csv(folder / "differential.csv", result.differential)
        write_json(folder / RESULT, result.summary)
        if job.report:
            from nubayes.reports.stacking import write_sensitivity_report

            write_sensitivity_report(folder / REPORT, result)
    _tell(job, sensitivity_lines(result.summary), result.provenance.notes)


@with_flags
def scan(job: Job, options: CalibrationOptions) -> None:
    """Test each source of a list alone, with local and trial-corrected p-values.

    \b
    Example:
      nubayes scan candidates.csv --data tracks --out scan
    """
    from nubayes.io.output import REPORT, RESULT, write_csv, write_json
    from nubayes.reports.stacking_text import scan_lines

    with job.running("scan", options, ["sources.csv"]) as (analysis, folder, resources):
        result = stacking.scan(analysis, resources=resources, **asdict(options))
        write_csv(folder / "sources.csv", result.sources)
        write_json(folder / RESULT, result.summary)
        if job.report:
            from nubayes.reports.stacking import write_scan_report

            write_scan_report(folder / REPORT, result)
    _tell(job, scan_lines(result.summary), result.provenance.notes)

"""What the notebooks on users' catalogues share."""

from pathlib import Path

from nubayes.kit.outputs import Outputs
from nubayes.stacking.search.analysis import Analysis
from nubayes.stacking.search.verdicts import Summary


def outputs_of(folder: str | Path, analysis: Analysis, summary: Summary) -> Outputs:
    """Return the outputs of one search, in a subfolder that is named after its catalogue.

    Other sources, data, options or seeds get another subfolder, so no result replaces another.
    """
    identity = {"catalog": analysis.catalog.digest, "data": analysis.release.digest}
    identity |= {key: summary[key] for key in ("options", "seed", "completeness", "version")}
    study = analysis.catalog.origin.get("name", "table")
    return Outputs(folder, study, identity, simulated=summary["simulated"])

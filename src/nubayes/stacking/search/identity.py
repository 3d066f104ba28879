"""What decides an analysis's numbers. It keeps saved trials and results of others apart."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from nubayes import source
from nubayes.data.release import Release
from nubayes.io import cache_folder
from nubayes.io.output import jsonable
from nubayes.stacking.model.sources.catalog import Catalog
from nubayes.stacking.search.options import Options


def identity(catalog: Catalog, release: Release, options: Options) -> dict[str, Any]:
    """Return hashes of the searches' code and of the arrays in use, and the options."""
    code = source.digest("nubayes.stacking.search")
    inputs = {"code": code, "catalog": catalog.digest, "data": release.digest}
    return inputs | dict(jsonable(asdict(options)))


def identity_text(catalog: Catalog, release: Release, options: Options) -> str:
    """Return the `identity` as a runner takes it."""
    return json.dumps(identity(catalog, release, options), sort_keys=True)


def cached_trials(catalog: Catalog, release: Release, options: Options) -> Path:
    """Return a file in the cache folder that only this analysis's trials go to."""
    name = hashlib.sha256(identity_text(catalog, release, options).encode()).hexdigest()[:32]
    return cache_folder() / "trials" / f"{name}.sqlite"

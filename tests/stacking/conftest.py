import numpy as np
import pytest

from nubayes.stacking import Catalog, simulated_release
from nubayes.stacking.model.detector import Detector


@pytest.fixture(scope="session")
def release():
    return simulated_release(10_000)


@pytest.fixture(scope="session")
def detector(release):
    return Detector(release)


@pytest.fixture(scope="session")
def sources():
    """A maker of catalogues from (ra, dec) or (ra, dec, weight) rows."""

    def make(*rows, **columns):
        ra, dec, weight = np.array([(*row, 1.0)[:3] for row in rows], float).T
        return Catalog(np.array([f"s{k}" for k in range(len(ra))]), ra, dec, weight, **columns)

    return make

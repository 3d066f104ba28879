"""Time and peak memory of each step of a search, at the usual size and far beyond it.

Everything is simulated. Each case runs in a process of its own, on one core.
"""

import argparse
import resource
import subprocess
import sys
import time

import numpy as np

from nubayes import stacking
from nubayes.stacking import Analysis, Catalog, simulated_catalog, simulated_release, with_signal


def clump(size, dec, width):
    """Return equal sources within `width` degrees of a declination."""
    rng = np.random.default_rng(0)
    ra = rng.uniform(0, 360 if abs(dec) == 90 else 2 * width, size)
    dec = dec - np.sign(dec) * rng.uniform(0, 2 * width, size)
    return Catalog(np.arange(size).astype(str), ra, dec, np.ones(size))


#: Seasons of 117,000 events, the catalogue, and signal events.
CASES = {
    "usual": (2, lambda: simulated_catalog(1000), 0),
    "14-seasons": (14, lambda: simulated_catalog(1000), 0),
    "50000-sources": (2, lambda: simulated_catalog(50_000), 0),
    "500000-sources": (2, lambda: simulated_catalog(500_000), 0),
    "cluster": (2, lambda: clump(1000, 20, 0.25), 100),
    "poles": (2, lambda: clump(100, 90, 1), 50),
    "bright": (2, lambda: clump(1, 20, 0), 10_000),
}


def measure(case):
    seasons, make_catalog, n_signal = CASES[case]
    catalog, here, rng = make_catalog(), stacking.Resources(1), np.random.default_rng(0)
    release, _ = with_signal(simulated_release(117_000, seasons), catalog, n_signal)
    stacking.stack(Analysis(clump(2, 20, 1), simulated_release(1000)), trials=1, draws=20)
    marks = [time.process_time()]
    analysis = Analysis(catalog, release)
    analysis.statistics(analysis.field.scrambled(rng))  # The first trial builds tables.
    marks.append(time.process_time())
    analysis.statistics(analysis.field.scrambled(rng))
    marks.append(time.process_time())
    summary = stacking.stack(analysis, trials=0, resources=here).summary
    set_up, trial, posterior = np.diff([*marks, time.process_time()])
    line = (
        f"{case}: set-up {set_up:.1f} s, trial {trial:.3f} s, posterior {posterior:.1f} s "
        f"(converged: {summary['sampler']['converged']}; "
        f"{summary['n_signal']['median']:.0f} signal events of {n_signal})"
    )
    print(f"{line}, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB", flush=True)


if __name__ == "__main__":
    command = argparse.ArgumentParser(description=__doc__)
    command.add_argument("case", nargs="?", choices=CASES)
    if chosen := command.parse_args().case:
        measure(chosen)
    else:
        for name in CASES:
            subprocess.run([sys.executable, __file__, name], check=True)

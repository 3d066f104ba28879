"""Wall time of a whole default `stack` of the 52,835 AGN, with an excess of about 3 sigma.

Signal of index 2.5 is added to the release, with one seed after another, until ln O is that of 3
sigma. That is not timed.
"""

import itertools
import time

from stacking_inputs import brightest, parser

from nubayes.kit.progress import progress_bar
from nubayes.stacking import Analysis, Resources, read_release, stack, with_signal

EVENTS, THREE_SIGMA = 350, 2.0  # The second is the ln O that background reaches as rarely.

if __name__ == "__main__":
    arguments = parser(__doc__).parse_args()
    catalog, release = brightest(52835), read_release(arguments.release)
    for seed in itertools.count():
        shining, _ = with_signal(release, catalog, EVENTS, seed=seed)
        probe = Analysis(catalog, shining)
        if abs(probe.statistics(probe.field.observed())["log_odds"] - THREE_SIGMA) < 0.15:
            break
    began = time.perf_counter()
    with progress_bar("Trials") as progress:
        resources = Resources(arguments.workers, progress=progress)
        result = stack(Analysis(catalog, shining), resources=resources)
    print(f"ln O {result.log_odds:.2f}, {result.calibration.trials} trials")
    for test, p in result.p_values.items():
        print(f"{test}: p = {p.value:.2g} +- {p.error or 0:.1g}, {p.sigma:.2f} sigma, {p.method}")
    print(f"{time.perf_counter() - began:.0f} s")

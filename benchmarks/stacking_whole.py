"""Wall time of a whole default `stack` of the 52,835 AGN, with an excess of about 3 sigma.

Signal of index 2.5 is added to the release until ln O passes 1.5. That is not timed.
"""

import time

from stacking_inputs import brightest, parser

from nubayes.stacking import Analysis, Resources, read_release, stack, with_signal

if __name__ == "__main__":
    arguments = parser(__doc__).parse_args()
    catalog, release = brightest(52835), read_release(arguments.release)
    for events in range(200, 2000, 20):
        shining, _ = with_signal(release, catalog, events)
        probe = Analysis(catalog, shining)
        if probe.statistics(probe.field.observed())["log_odds"] > 1.5:
            break
    began = time.perf_counter()
    result = stack(Analysis(catalog, shining), resources=Resources(arguments.workers))
    print(f"{events} events, ln O {result.log_odds:.2f}, {result.calibration.trials} trials")
    for test, p in result.p_values.items():
        print(f"{test}: p = {p.value:.2g} +- {p.error or 0:.1g}, {p.sigma:.2f} sigma, {p.method}")
    print(f"{time.perf_counter() - began:.0f} s")

"""CPU seconds that the first `stack` spends compiling, with an empty cache of kernels.

It uses simulated data and public names alone, so an earlier version's Python can run it too.
"""

import os
import tempfile
import time


def compile_times():
    """Run a search, and return the name and seconds of each kernel that Python called."""
    from numba.core import event

    from nubayes import stacking

    class Timer(event.Listener):
        def on_start(self, event):
            began.append(time.process_time())

        def on_end(self, event):
            seconds = time.process_time() - began.pop()
            if not began:
                times.append((seconds, event.data["dispatcher"].__name__))

    began, times = [], []
    catalog, release = stacking.simulated_catalog(30), stacking.simulated_release(2000)
    release, _ = stacking.with_signal(release, catalog.select([1]), n_signal=40)
    with event.install_listener("numba:compile", Timer()):
        analysis = stacking.Analysis(catalog, release)
        stacking.stack(analysis, trials=5, draws=20, resources=stacking.Resources(workers=1))
    return times


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache  # Numba reads it when it is imported.
        times = compile_times()
    for seconds, name in sorted(times, reverse=True):
        print(f"{seconds:5.1f} s  {name}, with the kernels that it is the first to call")
    print(f"{sum(seconds for seconds, _ in times):5.1f} s  in all")

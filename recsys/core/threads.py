"""Keep torch's threads from slowing each other down on a machine that has other work."""

import os
import sys

_SAMPLE_SECONDS = 0.05
_BUSY_PERCENT = 50
_SHORT_SPIN = "1000"  # GNU OpenMP's default is 300,000.


def share_busy_cores() -> None:
    """Shorten OpenMP's spin-wait if another program keeps a core busy. Results don't change.

    A thread spins while it waits for the others. That is fastest on free cores, but once two
    threads share a core, each spins in the other's way, and a step takes over ten times as long.
    OpenMP reads its settings when torch is imported.
    """
    is_chosen = any(name.startswith(("OMP_", "GOMP_")) for name in os.environ)
    if is_chosen or "torch" in sys.modules or sys.platform != "linux":
        return
    import psutil

    loads, own = psutil.cpu_percent(_SAMPLE_SECONDS, percpu=True), os.sched_getaffinity(0)
    if any(load > _BUSY_PERCENT for core, load in enumerate(loads) if core in own):
        os.environ["GOMP_SPINCOUNT"] = _SHORT_SPIN

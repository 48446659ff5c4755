import os
import sys

import psutil
import pytest

from recsys.core.threads import share_busy_cores

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="GNU OpenMP is for Linux")


@pytest.mark.parametrize(
    ("loads", "given", "spins_briefly"),
    [
        ([0, 100, 0], {}, True),
        ([20, 0, 0], {}, False),
        ([0, 0, 100], {}, False),  # The process may not use that core.
        ([0, 100, 0], {"OMP_WAIT_POLICY": "ACTIVE"}, False),
    ],
)
def test_threads_spin_briefly_only_beside_a_busy_core(monkeypatch, loads, given, spins_briefly):
    monkeypatch.setattr(os, "environ", dict(given))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    monkeypatch.setattr(psutil, "cpu_percent", lambda *_, **__: loads)
    monkeypatch.delitem(sys.modules, "torch")
    share_busy_cores()

    assert ("GOMP_SPINCOUNT" in os.environ) == spins_briefly

"""Keep a Ray cluster of one machine off the network.

On Linux, Ray replaces 127.0.0.1 with the machine's address, both to listen and to connect, unless
its switch for clusters is off. It reads that switch when it is imported.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from ray._private import ray_constants
from ray._private.services import find_bootstrap_address

_SWITCH = ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR


@contextmanager
def loopback_if_local() -> Iterator[None]:
    """Turn that switch off, if Ray will start a new cluster or join one that is on loopback."""
    if _SWITCH in os.environ or not _is_local():
        yield
        return
    was_on, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    os.environ[_SWITCH] = "0"  # for the processes that Ray starts
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = was_on
        del os.environ[_SWITCH]


def _is_local() -> bool:
    given, running = os.environ.get("RAY_ADDRESS", ""), find_bootstrap_address(None)
    if given == "local" or not (given or running):
        return True
    return bool(running and running.startswith("127.0.0.1:") and given in ("", "auto", running))

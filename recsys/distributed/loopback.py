"""Keep a Ray cluster of one machine off the network.

On Linux, Ray replaces 127.0.0.1 with the machine's address, both to listen and to connect, unless
its switch for clusters is off. It reads that switch when it is imported.
"""

import os
import sys
from pathlib import Path


def stay_on_loopback_if_local() -> None:
    """Turn that switch off, if Ray will start a new cluster or join one that is on loopback."""
    if sys.platform == "linux" and "ray" not in sys.modules and _is_local():
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")


def _is_local() -> bool:
    given, running = os.environ.get("RAY_ADDRESS", ""), _running_cluster()
    if given == "local" or not (given or running):
        return True
    return running.startswith("127.0.0.1:") and given in ("", "auto", running)


def _running_cluster() -> str:
    """The address that the latest `ray start` on this machine has left, if any."""
    folder = os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or "/tmp"
    file = Path(folder, "ray/ray_current_cluster")
    return file.read_text().strip() if file.is_file() else ""

"""Run a command of recsys, and measure it from outside."""

import json
import os
import subprocess
import sys
import time
from typing import Any, NamedTuple


class Measured(NamedTuple):
    seconds: float
    peak_rss_mb: int
    result: dict[str, Any]


def measure(*arguments: object) -> Measured:
    began = time.monotonic()
    command = [sys.executable, "-m", "recsys", *map(str, arguments), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"recsys {arguments[0]} failed.")
    peak = usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    return Measured(time.monotonic() - began, peak, json.loads(printed))

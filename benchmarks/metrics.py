"""What metrics cost a training run: `python benchmarks/metrics.py DATASET MODEL`.

Two runs differ by more than 1% anyway. So this times, within one run, every call that is made for
metrics, and the CPU time of the threads that answer a scrape every second.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch
from wsgiref.simple_server import WSGIRequestHandler

import recsys
from recsys.core.stopwatch import Stopwatch
from recsys.observers.prometheus.run_status import RunStatus
from recsys.parallel.usage_meter import UsageMeter
from recsys.training.loop import Trainer

PORT = 9465
SCRAPER = f"while sleep 1; do curl -s --noproxy '*' -o /dev/null 127.0.0.1:{PORT}/metrics; done"
IN_THE_LOOP = [
    (Stopwatch, "begin"),
    (UsageMeter, "rows"),
    (RunStatus, "on_step"),
    (RunStatus, "on_usage"),
    (Trainer, "_report_checkpoint"),
]


def timed(function: Any, spent: list[float], clock: Callable[[], float]) -> Any:
    def call(*arguments: Any) -> Any:
        began = clock()
        result = function(*arguments)
        spent.append(clock() - began)
        return result

    return call


def main(data: str, model: str) -> None:
    metering: list[float] = []
    scrapes: list[float] = []
    calls = [(*each, metering, time.perf_counter) for each in IN_THE_LOOP]
    with ExitStack() as stack:
        for owner, name, spent, clock in [
            *calls,
            (WSGIRequestHandler, "handle", scrapes, time.thread_time),
        ]:
            stack.enter_context(
                patch.object(owner, name, timed(getattr(owner, name), spent, clock))
            )
        stack.callback(stack.enter_context(subprocess.Popen(SCRAPER, shell=True)).kill)
        out, settings = stack.enter_context(tempfile.TemporaryDirectory()), {"train.max_steps": 400}
        result = recsys.train(model, data, out=out, settings=settings, metrics_port=PORT)
    step, cost = result["seconds"] / result["steps"], sum(metering) / result["steps"]
    scrape = sum(scrapes) / len(scrapes)
    print(f"A step takes {step * 1e3:.1f} ms, of which metering {cost * 1e3:.3f} ms.")
    print(f"A scrape takes {scrape * 1e3:.1f} ms.")
    print(f"With a scrape every second, metrics cost {cost / step + scrape:.2%}.")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Both models, from a synthetic log to a recommendation, at ten times the usual sizes.

    python benchmarks/stress.py [SHAPE]...

The usual size is about Tmall's. A run takes 20 steps, and validates and tests on about 5,000
examples each. For GODE-CF a session is a user, and `all` needs 22 GB of memory.
"""

import json
import sys
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from commands import measure
from scale import write_log

SHAPES = {  # sessions, the clicks of each, and items
    "usual": (70_000, 6, 40_000),
    "sessions": (700_000, 6, 40_000),
    "length": (70_000, 60, 40_000),
    "catalogue": (70_000, 6, 400_000),
    "all": (700_000, 60, 400_000),
}
HELD_OUT = 5000


def stress(folder: Path, model: str, sessions: int, length: int, items: int) -> dict[str, object]:
    log, data, run = (folder / name for name in ("log.parquet", "data", "run"))
    owner, task = ("session", "session") if model == "gng-ode" else ("user", "collaborative")
    with get_context("spawn").Pool(1) as pool:  # A child's peak starts at its parent's.
        pool.apply(write_log, (log, owner, sessions * length, sessions, items))
    share = HELD_OUT / sessions / length
    splits = ("--valid-fraction", share, "--test-fraction", share)
    by_time = ("--split", "time", "--time-col", "place") if task == "collaborative" else ()
    commands = {
        "prepare": (log, "--task", task, "--out", data, *splits, *by_time),
        "train": (model, "--data", data, "--out", run, "--set", "train.max_steps=20"),
        "recommend": (run, "--items", "1,2,3"),
    }
    measured = {name: measure(name, *arguments) for name, arguments in commands.items()}
    return {name: [round(each.seconds), each.peak_rss_mb] for name, each in measured.items()}


if __name__ == "__main__":
    for shape in sys.argv[1:] or SHAPES:
        for model in ("gng-ode", "gode-cf"):
            with TemporaryDirectory() as scratch:
                figures = stress(Path(scratch), model, *SHAPES[shape])
            print(json.dumps({"shape": shape, "model": model, **figures}), flush=True)

"""What could keep a GPU waiting: building a GODE-CF batch, and checkpoints of a large table.

The data is synthetic. `batches` needs no GPU, and `checkpoints` takes one if there is one.

python benchmarks/stalls.py batches checkpoints
"""

import argparse
import json
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from scale import Rows, dataset, write_log

import recsys
from recsys.core.devices import choose_device
from recsys.core.loop_observer import LoopObserver, Usage
from recsys.core.observer import Start
from recsys.core.stopwatch import ACTIVITIES
from recsys.data.dataset import Dataset
from recsys.parallel.group import Group
from recsys.runs.run import Run
from recsys.settings.resolve import resolve
from recsys.tasks.bound import BoundTask
from recsys.training.feed import on_one_core
from recsys.training.packed import Packed
from recsys.workflows.train import claim_run, train_run


def batches(folder: Path) -> Rows:
    """With long histories and with short ones. Any device but the CPU gets the same batch."""
    options = ("--task", "collaborative", "--valid-fraction", 0, "--test-fraction", 0)
    for users in (6_000, 100_000):
        data = Dataset.open(dataset(folder, ("user", 1_100_000, users, 50_000), *options))
        for dropout in (0, 0.2):
            values = {"model.dropout": dropout}
            settings = resolve("collaborative", "gode-cf", None, values, has_validation=False)
            task = BoundTask(data, settings, Group(choose_device("cpu")))
            model = task.new_model().to("meta")
            for padded in (False, True):
                source, seconds = on_one_core(task, model, 0, padded=padded), []
                for _ in range(task.steps_per_epoch - 1):
                    began = time.perf_counter()
                    [inputs] = next(source).inputs
                    seconds.append(time.perf_counter() - began)
                yield {
                    "interactions": data.manifest.splits["train"].examples,
                    "users": users,
                    "dropout": dropout,
                    "padded": padded,
                    "ms": round(1000 * statistics.mean(seconds), 2),
                    "bytes": len((inputs if padded else Packed.of(inputs)).data),
                }


def checkpoints(folder: Path, clicks: int) -> Rows:
    """A default run, by the loop's own stopwatch. The wait for the last checkpoint counts too."""
    write_log(log := folder / "log.parquet", "session", clicks, clicks // 6, 1_000_000)
    recsys.prepare(log, folder / "data", valid_fraction=0.0005, test_fraction=0)
    data, times = Dataset.open(folder / "data"), _Times()
    run = Run.of(folder / "run", resolve("session", "gng-ode", None, {}, has_validation=True), data)
    group = Group(choose_device("auto"))
    train_run(group, times, run, data, claim_run(run, data), tests=False)
    stalled = (
        times.usage[0].seconds[ACTIVITIES.index("checkpoint")] + times.ended - times.began_last
    )
    yield {
        "items": data.manifest.items,
        "device": group.device.type,
        "checkpoints": times.count,
        "seconds": round(times.ended - times.began),
        "stalled_seconds": round(stalled, 1),
        "share": round(stalled / (times.ended - times.began), 4),
    }


class _Times(LoopObserver):
    count = 0

    def on_start(self, start: Start) -> None:
        self.began = time.monotonic()

    def on_usage(self, workers: list[Usage]) -> None:
        self.usage = workers

    def before_checkpoint(self) -> None:
        self.began_last, self.count = time.monotonic(), self.count + 1

    def on_end(self) -> None:
        self.ended = time.monotonic()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=("batches", "checkpoints"))
    parser.add_argument("--clicks", type=int, default=3_000_000)
    arguments = parser.parse_args()
    for name in arguments.parts:
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            rows = batches(folder) if name == "batches" else checkpoints(folder, arguments.clicks)
            for row in rows:
                print(json.dumps({"part": name, **row}), flush=True)


if __name__ == "__main__":
    main()

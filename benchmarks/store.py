"""Measure the time and the memory of an upload to an object store, of hashing there, and of epochs.

python benchmarks/store.py s3://bucket/scratch --megabytes 1500 --dataset s3://bucket/data/shop
"""

import argparse
import json
import os
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from resource import RUSAGE_SELF, getrusage
from tempfile import TemporaryDirectory

from recsys.storage import files

Figures = dict[str, float]


def measured(action: Callable[[], object]) -> Figures:
    """The peak is that of the whole process, with Python and Arrow."""
    before, began = _peak_mb(), time.monotonic()
    action()
    seconds = round(time.monotonic() - began, 2)
    return {"seconds": seconds, "rss_before_mb": before, "peak_rss_mb": _peak_mb()}


def _peak_mb() -> int:
    return getrusage(RUSAGE_SELF).ru_maxrss * 1024 // 10**6


def upload(address: str, megabytes: int) -> Figures:
    with TemporaryDirectory() as folder:
        with (source := Path(folder, "file")).open("wb") as file:
            file.writelines(os.urandom(10**6) for _ in range(megabytes))
        (target := files.storage_path(address)).exists()
        return measured(lambda: files.move(source, target))


def digest(address: str) -> Figures:
    from recsys.data.layouts import LAYOUTS
    from recsys.ingest.files.locations import find_log

    [log] = find_log(address, LAYOUTS["auto"])
    return measured(log.digest)


def epochs(address: str) -> list[Figures]:
    """The examples of two epochs, with no model."""
    from recsys.data import shard_stream
    from recsys.data.dataset import Dataset

    dataset = Dataset.open(files.storage_path(address))
    dataset.item_counts()  # Its first use imports more of Arrow.

    def epoch(number: int) -> Figures:
        options = {"seed": 0, "first_step": 0, "batch_size": 4096, "rank": 0, "workers": 1}
        shares = shard_stream.stream(dataset, epoch=number, **options)
        first = measured(lambda: next(shares))["seconds"]
        rest = measured(lambda: sum(1 for _ in shares))["seconds"]
        return {"first_batch_seconds": first, "rest_seconds": rest, "peak_rss_mb": _peak_mb()}

    return [epoch(0), epoch(1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="an address at which a file may be written and removed")
    parser.add_argument("--megabytes", type=int, default=1500)
    parser.add_argument("--dataset", help="the address of a dataset of sessions")
    given = parser.parse_args()
    file = files.storage_path(given.folder) / uuid.uuid4().hex
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        try:
            print("upload", json.dumps(fresh.submit(upload, str(file), given.megabytes).result()))
            print("hash", json.dumps(fresh.submit(digest, str(file)).result()))
        finally:
            files.remove(file)
        for figures in fresh.submit(epochs, given.dataset).result() if given.dataset else []:
            print("epoch", json.dumps(figures))


if __name__ == "__main__":
    main()

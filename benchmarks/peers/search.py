"""Search the settings of RecTools' SASRec and implicit's ALS. Run it in their own environment.

    python -m venv peers && peers/bin/pip install 'rectools[torch]==0.19.0'
    peers/bin/python benchmarks/peers/search.py SEQUENCES.txt > peers.jsonl

Each line is a point of one trial: its seconds of training so far, and its scores. One setting is
searched at a time, from the best so far. A trial ends when its validation score stops rising.
Both peers read a user's validation item at the test, and leave the user's own items out.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from implicit.cpu.als import AlternatingLeastSquares
from protocol import K, before, read_rows, score
from rectools.dataset import Dataset
from rectools.models import SASRecModel
from scipy import sparse

Lists = Callable[[pd.DataFrame], pd.DataFrame]
Trial = Callable[..., Iterator[Lists]]  # Trains a little further for each value that it yields.

PATIENCE = 2
SASREC_EPOCHS = 2  # between two points
SPACES: dict[str, dict[str, list[Any]]] = {  # A search starts from each list's first value.
    "ALS": {
        "factors": [64, 32, 128, 256, 512],
        "alpha": [30, 10, 100, 300],
        "regularization": [30, 1, 10, 100, 300],
    },
    "SASRec": {
        "lr": [3e-3, 1e-3, 1e-2],
        "dropout_rate": [0.5, 0.2],
        "n_factors": [64, 128],
        "n_blocks": [2, 1],
        "session_max_len": [10, 25],
    },
}


def sasrec(train: pd.DataFrame, **settings: Any) -> Iterator[Lists]:
    def dataset(rows: pd.DataFrame) -> Dataset:
        return Dataset.construct(rows.assign(weight=1.0))

    def lists(rows: pd.DataFrame) -> pd.DataFrame:
        return model.recommend(rows.user_id.unique(), dataset(rows), K, filter_viewed=True)

    torch.manual_seed(0)
    model, data = SASRecModel(loss="softmax", n_heads=2, **settings), dataset(train)
    while True:
        model.fit_partial(data, SASREC_EPOCHS, SASREC_EPOCHS)
        yield lists


def als(train: pd.DataFrame, **settings: Any) -> Iterator[Lists]:
    users, items = pd.Index(train.user_id.unique()), pd.Index(train.item_id.unique())

    def matrix(rows: pd.DataFrame) -> sparse.csr_matrix:
        rows = rows[rows.item_id.isin(items) & rows.user_id.isin(users)]
        cells = users.get_indexer(rows.user_id), items.get_indexer(rows.item_id)
        return sparse.csr_matrix((np.ones(len(rows), np.float32), cells), (len(users), len(items)))

    def lists(rows: pd.DataFrame) -> pd.DataFrame:
        best, _ = model.recommend(np.arange(len(users)), matrix(rows), K, recalculate_user=True)
        ranks = np.tile(np.arange(K) + 1, len(users))
        return pd.DataFrame(
            {"user_id": users.repeat(K), "item_id": items[best.ravel()], "rank": ranks}
        )

    model, data = AlternatingLeastSquares(iterations=2, random_state=0, **settings), matrix(train)
    while True:
        model.fit(data, show_progress=False)  # It goes on from the factors that it has.
        yield lists


def run_trial(name: str, trial: Trial, rows: pd.DataFrame, settings: dict[str, Any]) -> float:
    """Print each point that validates better than those before it. Returns the best NDCG."""
    steps, seconds, best, stale = trial(before(rows, "valid"), **settings), 0.0, -1.0, 0
    while stale < PATIENCE:
        started = time.perf_counter()
        lists = next(steps)
        seconds += time.perf_counter() - started
        valid, stale = score(lists(before(rows, "valid")), rows, "valid"), stale + 1
        if valid["ndcg"] > best:
            best, stale = valid["ndcg"], 0
            scores = {"valid": valid, "test": score(lists(before(rows, "test")), rows, "test")}
            point = {"model": name, "settings": settings, "seconds": seconds}
            print(json.dumps(point | scores), flush=True)
    return best


def search(run: Callable[[dict[str, Any]], float], space: dict[str, list[Any]]) -> None:
    chosen = {key: values[0] for key, values in space.items()}
    best = run(chosen)
    for key, values in space.items():
        for value in values[1:]:
            if (found := run(chosen | {key: value})) > best:
                best, chosen = found, chosen | {key: value}


def main(path: str) -> None:
    rows = read_rows(Path(path))
    for name, trial in {"ALS": als, "SASRec": sasrec}.items():
        search(partial(run_trial, name, trial, rows), SPACES[name])


if __name__ == "__main__":
    main(*sys.argv[1:])

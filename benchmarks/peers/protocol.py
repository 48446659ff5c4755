"""The split and the metrics that recsys and its peers share. It needs only NumPy and pandas."""

from pathlib import Path

import numpy as np
import pandas as pd

K = 10
AHEAD = {"valid": 1, "test": 0}  # how many of a user's items come after the split's target


def read_rows(path: Path) -> pd.DataFrame:
    """Read lines of a user and their items in order. `left` counts a user's later items."""
    lines = (line.split() for line in path.read_text().splitlines())
    rows = [
        (user, item, pd.Timestamp(0) + pd.Timedelta(days=n), len(items) - 1 - n)
        for user, *items in lines
        for n, item in enumerate(items)
    ]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "datetime", "left"])


def before(rows: pd.DataFrame, split: str) -> pd.DataFrame:
    """The rows that a model may read to predict this split. It trains on those before `valid`."""
    return rows[rows.left > AHEAD[split]].drop(columns="left")


def score(lists: pd.DataFrame, rows: pd.DataFrame, split: str) -> dict[str, float]:
    """Score lists with the columns `user_id`, `item_id` and `rank`, which starts at 1."""
    targets = rows[rows.left == AHEAD[split]]
    ranks = lists.merge(targets, on=["user_id", "item_id"])["rank"]
    gains = 1 / np.log2(ranks + 1)
    return {"recall": len(ranks) / len(targets), "ndcg": float(gains.sum()) / len(targets)}

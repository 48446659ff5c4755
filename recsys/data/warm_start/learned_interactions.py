"""The latest interactions that a collaborative model has learned, with their times."""

import pyarrow as pa

from recsys.data.dataset import Dataset
from recsys.data.stored.collaborative import CollaborativeIds
from recsys.data.warm_start.catch_up_data import CatchUpData
from recsys.data.warm_start.latest_clicks import CLICKS, latest
from recsys.data.warm_start.with_parent_ids import WithParentIds


def latest_interactions(dataset: Dataset) -> pa.Table:
    """The `CLICKS` of the training split and of any parent run. Format 1 has stored none."""
    timed = (each for each in dataset.interactions("train") if "time" in each.column_names)
    parts = [each.select(CLICKS.names).cast(CLICKS) for each in timed]
    trained = dataset.own if isinstance(dataset, CatchUpData) else dataset
    if isinstance(trained, WithParentIds) and isinstance(trained.parent, CollaborativeIds):
        parts.append(trained.parent.latest_interactions())
    return latest(parts)

"""A synthetic shop, generated from a seed, whose clicks depend on order and on timing."""

import numpy as np
import pyarrow as pa

from recsys.data.times import SECOND

_DEPARTMENTS = (
    *("audio", "books", "camping", "coffee", "cycling", "fishing", "games", "garden"),
    *("kitchen", "lamps", "music", "pets", "running", "tools", "toys", "travel"),
)
_SHELF = 40  # items in a department
_START = 1_704_067_200  # 2024-01-01 UTC
_MAX_CLICKS = 20


def shop(sessions: int = 8_000, seed: int = 0) -> pa.Table:
    """A log with the columns `user_id`, `session_id`, `item_id` and `timestamp`.

    A session starts in its user's favourite department, or in any. A visitor who came to an item
    quickly is browsing, and tends to move on to one of its neighbours on the shelf. One who came
    after a pause is deciding, and tends to go back one item or to pick the item's accessory.
    """
    random = np.random.default_rng(seed)
    items = len(_DEPARTMENTS) * _SHELF
    accessory = random.permutation(items)
    appeal = 1 / np.arange(1, _SHELF + 1) ** 0.7

    def from_shelf(department: np.ndarray) -> np.ndarray:
        return department * _SHELF + random.choice(_SHELF, sessions, p=appeal / appeal.sum())

    users = max(sessions // 4, 1)
    user = random.integers(users, size=sessions)
    favourite = random.integers(len(_DEPARTMENTS), size=users)[user]
    anywhere = random.integers(len(_DEPARTMENTS), size=sessions)
    paused = random.random((_MAX_CLICKS, sessions)) < 0.3
    paused[0] = False

    clicks = [from_shelf(np.where(random.random(sessions) < 0.8, favourite, anywhere))]
    for position in range(1, _MAX_CLICKS):
        last, before = clicks[-1], clicks[max(position - 2, 0)]
        department = last // _SHELF
        neighbour = department * _SHELF + (last + random.geometric(0.5, sessions)) % _SHELF
        decision = np.where(random.random(sessions) < 0.5, before, accessory[last])
        intended = np.where(paused[position - 1], decision, neighbour)
        clicks.append(np.where(random.random(sessions) < 0.8, intended, from_shelf(department)))

    gaps = random.lognormal(np.where(paused, np.log(300), np.log(10)), 0.4)
    seconds = _START + np.sort(random.uniform(0, 30 * 86_400, sessions)) + gaps.cumsum(axis=0)
    lengths = 1 + random.geometric(0.22, sessions)
    session, position_ = np.nonzero(np.arange(_MAX_CLICKS) < lengths[:, None])
    names = [f"{name}-{number:02}" for name in _DEPARTMENTS for number in range(_SHELF)]
    return pa.table(
        {
            "user_id": user[session],
            "session_id": session,
            "item_id": pa.array(names).take(np.stack(clicks)[position_, session]),
            "timestamp": pa.array(
                seconds[position_, session].astype(np.int64) * SECOND, pa.timestamp("us", "UTC")
            ),
        }
    )

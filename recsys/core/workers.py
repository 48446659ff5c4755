"""Parse `--workers`, and describe a run's workers in words."""

import re
from typing import Literal

from recsys.core.errors import InputError

Workers = int | str | None
"""A number, a range such as "2:8", "auto", or None for this process alone."""

Wanted = tuple[int, int] | Literal["auto"]
"""The least and the most workers, or as many as suit the cluster."""


def parse_workers(workers: int | str) -> Wanted:
    if workers == "auto":
        return "auto"
    if found := re.fullmatch(r"([0-9]{1,6})(?::([0-9]{1,6}))?", str(workers)):
        least, most = int(found[1]), int(found[2] or found[1])
        if 1 <= least <= most:
            return least, most
    raise InputError(f"--workers must be at least 1, a range like 2:8, or auto, not {workers!r}.")


def describe_workers(device: str, workers: int | None) -> str:
    kind = "GPU" if device == "cuda" else "CPU"
    if not workers:
        return f"the {kind}"
    return f"1 {kind} worker" if workers == 1 else f"{workers} {kind} workers"

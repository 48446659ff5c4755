"""Group the runs that differ only in their seed, and name each group."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from recsys.runs.run import Run

_SEED = re.compile(r"[-_ ]?seed[-_ ]?\d+$")


@dataclass(frozen=True)
class Seeds:
    name: str
    runs: list[Run]

    @property
    def settings(self) -> dict[str, Any]:
        return _settings(self.runs[0])


def group(runs: Sequence[Run]) -> list[Seeds]:
    """Group runs by model, settings, training data and parent. A group has each seed once."""
    found: dict[tuple[Any, ...], list[Run]] = {}
    met: Counter[Any] = Counter()
    for run in runs:
        parent = run.parent and run.parent.weights_hash
        key = run.settings.name, str(_settings(run)), run.data.content_hash, parent
        met[key, run.settings.train.seed] += 1
        found.setdefault((key, met[key, run.settings.train.seed]), []).append(run)
    groups = [Seeds(_name(own), own) for own in found.values()]
    for more in (_differences, lambda own, _: f"({own.runs[0].path})"):
        groups = [
            replace(own, name=f"{own.name} {more(own, twins)}".strip()) if len(twins) > 1 else own
            for own in groups
            for twins in [[each for each in groups if each.name == own.name]]
        ]
    return groups


def _settings(run: Run) -> dict[str, Any]:
    return run.settings.identity("train.seed")


def _name(runs: list[Run]) -> str:
    """Name a group after its folders, such as `a` for `a/seed-0`, or else after its model."""
    paths = [PurePosixPath(str(getattr(run.path, "key", run.path))) for run in runs]
    names = {_SEED.sub("", path.name) or path.parent.name for path in paths}
    return (len(names) == 1 and names.pop()) or runs[0].settings.name


def _differences(own: Seeds, twins: list[Seeds]) -> str:
    differs = (k for k, v in own.settings.items() if any(t.settings.get(k, v) != v for t in twins))
    return " ".join(f"{key}={own.settings[key]}" for key in differs)

"""Train recsys on its peers' split, and plot all three: test accuracy against training time.

    python benchmarks/peers/compare.py SEQUENCES.txt peers.jsonl peers.svg

`search.py` writes the peers' file. recsys has its defaults, with no search. Its shorter runs have a
smaller `train.max_steps`. Its time is all of `recsys.train` on a dataset that is already prepared:
counting, training and writing the run. A peer's time is that of its best trial alone.
"""

import json
import math
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from protocol import AHEAD, K, before, read_rows, score

import recsys

Point = dict[str, Any]  # its `seconds`, and its `valid` and `test` scores

STEPS = 1, 3, 10, 30, 100, None
COLOURS = {"recsys": "#2b7bd6", "SASRec": "#d9822b", "ALS": "#3a9a5c"}
_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 660, 50, 330


def train(rows: pd.DataFrame, steps: int | None) -> Point:
    options = {"task": "history", "split": "leave-one-out", "valid_fraction": 0, "test_fraction": 0}
    settings = {"train.max_steps": steps}
    with tempfile.TemporaryDirectory() as folder:
        run, file, log = Path(folder, "run"), Path(folder, "lists.parquet"), before(rows, "valid")
        started = time.perf_counter()
        recsys.train("gng-ode", data=log, log_options=options, settings=settings, out=run)
        point: Point = {"settings": settings, "seconds": time.perf_counter() - started}
        for split in AHEAD:
            recsys.load(run).recommend_all(file, log=before(rows, split), k=K, exclude_seen=True)
            lists = pd.read_parquet(file).rename(columns={"user": "user_id", "item": "item_id"})
            point[split] = score(lists, rows, split)
    return point


def best_trial(points: list[Point]) -> list[Point]:
    """The points of the trial that validates best, up to its best one."""
    best = max(points, key=lambda point: point["valid"]["ndcg"])
    return [point for point in points if point["settings"] == best["settings"]]


def is_ahead(point: Point, other: Point) -> bool:
    return all(point[split]["ndcg"] > other[split]["ndcg"] for split in AHEAD)


def plot(curves: dict[str, list[Point]], title: str) -> Iterator[str]:
    points = [point for curve in curves.values() for point in curve]
    powers = [math.log10(point["seconds"]) for point in points]
    first, last = math.floor(min(powers)), math.ceil(max(powers))
    top = math.ceil(100 * max(point["test"]["ndcg"] for point in points))

    def x(seconds: float) -> int:
        return round(_LEFT + (math.log10(seconds) - first) / (last - first) * (_RIGHT - _LEFT))

    def y(ndcg: float) -> int:
        return round(_BOTTOM - 100 * ndcg / top * (_BOTTOM - _TOP))

    yield '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 740 370" font-family="sans-serif">'
    yield f'<rect width="740" height="370" fill="white"/><text x="{_LEFT}" y="28">{title}</text>'
    for seconds in (10.0**power for power in range(first, last + 1)):
        yield f'<path d="M{x(seconds)} {_TOP}V{_BOTTOM}" stroke="#ddd"/>'
        yield f'<text x="{x(seconds)}" y="{_BOTTOM + 22}" text-anchor="middle">{seconds:g} s</text>'
    for ndcg in (n / 100 for n in range(top + 1)):
        yield f'<path d="M{_LEFT} {y(ndcg)}H{_RIGHT}" stroke="#ddd"/>'
        yield f'<text x="{_LEFT - 8}" y="{y(ndcg) + 5}" text-anchor="end">{ndcg:.2f}</text>'
    for name, curve in curves.items():
        corners = [(x(point["seconds"]), y(point["test"]["ndcg"])) for point in curve]
        line, colour = " ".join(f"{a},{b}" for a, b in corners), COLOURS[name]
        yield f'<polyline points="{line}" fill="none" stroke="{colour}"/><g fill="{colour}">'
        yield from (f'<circle cx="{a}" cy="{b}" r="3"/>' for a, b in corners)
        yield f'<text x="{corners[-1][0] + 8}" y="{corners[-1][1] + 5}">{name}</text></g>'
    yield "</svg>"


def main(sequences: str, searched: str, output: str) -> None:
    rows = read_rows(Path(sequences))
    points = [json.loads(line) for line in Path(searched).read_text().splitlines()]
    train(rows, STEPS[0])  # This imports torch, and leaves the prepared dataset in the cache.
    curves = {"recsys": [train(rows, steps) for steps in STEPS]}
    for point in curves["recsys"]:
        print(json.dumps({"model": "recsys"} | point))
    for name in ("SASRec", "ALS"):
        curves[name] = best_trial([point for point in points if point["model"] == name])
        best = curves[name][-1]
        ahead = (point["seconds"] for point in curves["recsys"] if is_ahead(point, best))
        print(json.dumps(best | {"passed_after_seconds": next(ahead, None)}))
    Path(output).write_text("\n".join(plot(curves, f"Test NDCG@{K} against training time")) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Replay a log period by period, and score each way to retrain on the period that follows.

    python benchmarks/replay.py DAYS SESSION_COLUMN TIME_COLUMN LOG... [KEY=VALUE]...

The first model trains on two periods. `stale` keeps it, `warm` starts each period from its model of
the period before, and `full` trains anew on all periods so far. Settings are the warm start's.
"""

import sys
from typing import Any

import pandas as pd

import recsys

WHOLE = {"valid_fraction": 0, "test_fraction": 0}


def periods(days: float, session: str, time: str, logs: list[str]) -> list[pd.DataFrame]:
    """A session belongs to the period of its last click. What is left over joins the last."""
    log = pd.concat(pd.read_parquet(p) if "parquet" in p else pd.read_table(p) for p in logs)
    log[time] = pd.to_datetime(log[time], unit="s", utc=True)
    ends = log.groupby(session)[time].transform("max")
    age = (ends - ends.min().floor("D")) / pd.Timedelta(days=days)
    return [part for _, part in log.groupby(age.astype(int).clip(upper=round(age.max()) - 1))]


def train(log: pd.DataFrame, **options: Any) -> dict[str, Any]:
    return recsys.train("gng-ode", log, log_options=WHOLE, progress=False, **options)


def main(days: str, session: str, time: str, *rest: str) -> None:
    settings = dict(each.split("=") for each in rest if "=" in each)
    parts = periods(float(days), session, time, [each for each in rest if "=" not in each])
    stale = warm = train(pd.concat(parts[:2]))
    for now in range(2, len(parts) - 1):
        warm = train(parts[now], init_from=warm["run"], settings=settings)
        line = f"Period {now + 2}"
        full = train(pd.concat(parts[: now + 1]))
        for name, result in (("stale", stale), ("warm", warm), ("full", full)):
            scored = recsys.evaluate(result["run"], parts[now + 1], progress=False)["metrics"]
            line += f"  {name} {scored['hr@20']:.2%} / {scored['mrr@20']:.2%}"
            line += f" in {result['seconds']:.1f} s" * (name != "stale")
        print(line, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Format trials for the terminal. Each is given as its row of a search's result."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.table import Column, Table

Row = Mapping[str, Any]


def trial_table(rows: Sequence[Row], metric: str) -> Table:
    keys = list(rows[0]["settings"]) if rows else []
    names = (key.replace(".", ".\n").replace("_", "_\n") for key in keys)
    headers = ["Trial", "Status", "Steps", f"{metric}\n(%)", *names]
    columns = (Column(header, justify="right", overflow="fold") for header in headers)
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in rows:
        score = "" if row["score"] is None else f"{100 * row['score']:.2f}"
        values = (_value(row["settings"][key]) for key in keys)
        table.add_row(str(row["trial"]), row["status"], f"{row['steps']:,}", score, *values)
    return table


def describe(row: Row, metric: str) -> str:
    ending = "ran out of time" if row["status"] == "unfinished" else row["status"]
    score = "" if row["score"] is None else f" with {metric} {row['score']:.2%}"
    line = f"Trial {row['trial']} {ending} at step {row['steps']:,}{score}: {assignments(row)}"
    return f"{line}\n  {row['error']}" if row["error"] else line


def assignments(row: Row) -> str:
    return " ".join(f"{key}={_value(value)}" for key, value in row["settings"].items())


def _value(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    return "null" if value is None else str(value).lower()

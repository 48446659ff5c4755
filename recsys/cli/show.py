"""Print each command's result as tables and lines of text, or as JSON."""

import json
import logging
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from recsys.comparison.tables import tables
from recsys.search.table import trial_table

_log = logging.getLogger(__name__)

Result = Mapping[str, Any]
Lines = Iterator[str | Table]

_FEW = 1000  # Below this many examples, a 95% interval can be wider than 3 points each way.
_MISSES = {
    "unknown_targets": "with an unknown target",
    "unknown_prefixes": "with no known item before it",
    "unknown_users": "of a user with no training history",
}


def result(value: Result, layout: Callable[[Result], Lines], *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(value))
        return
    # Ids and paths are the user's text, never markup.
    console = Console(markup=False, emoji=False, highlight=False)
    for part in layout(value):
        console.print(part, soft_wrap=isinstance(part, str))


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        _log.info("Interrupted. Run the same command again to resume.")
        raise


def dataset(value: Result) -> Lines:
    from recsys.data.summary import describe  # imported late, since it loads Arrow

    yield from describe(value)
    yield _table(
        ["Split", *(key.replace("_", " ").capitalize() for key in value["splits"]["train"])],
        ([name, *(f"{n:,}" for n in split.values())] for name, split in value["splits"].items()),
    )
    yield f"Dataset: {value['dataset']}"


def training(value: Result) -> Lines:
    scored = {f"{value['model']}\n{split}": value[split] for split in ("valid", "test")}
    scored |= {f"{name}\ntest": metrics for name, metrics in value["baselines"].items()}
    if any(scored.values()):
        yield _metrics({name: metrics for name, metrics in scored.items() if metrics})
    if value["test"]:
        yield _counts("test", value["test_counts"], has_interval=bool(value.get("lead")))
    if lead := value.get("lead"):
        chance = "is unlikely to be chance" if lead["significant"] else "may be chance"
        yield (
            f"Against {lead['baseline']}, {value['metric']} differs by "
            f"{100 * lead['difference']:+.2f} points (95% interval: {100 * lead['low']:+.2f} to "
            f"{100 * lead['high']:+.2f}), which {chance}."
        )
    yield from _request_time(value)
    if value["steps"]:
        yield (
            f"Trained {value['steps']:,} steps in {value['seconds']:,.0f} s, "
            f"and kept the model of step {value['best_step']:,}."
        )
    if learned := value["caught_up"]:
        yield (
            f"After scoring, the model caught up: it also trained on the {learned['examples']:,} "
            f"held-out examples. New items: {learned['new_items']:,}."
        )
    yield f"Model: {value['run']}"


def auto(value: Result) -> Lines:
    yield f"Task: {value['task']}. {value['task_reason']}"
    rows = (
        [
            each["model"] + (" (baseline)" if each["baseline"] else ""),
            each["status"],
            "" if each["score"] is None else f"{100 * each['score']:.2f}",
            f"{each['seconds']:,.0f}",
        ]
        for each in value["candidates"]
    )
    yield _table(["Candidate", "Status", f"valid {value['metric']} (%)", "Seconds"], rows, 2)
    yield (
        f"{value['model']} is the best on the validation split. It and the baselines learned that "
        "split before the test."
    )
    if any(each["status"] in ("skipped", "stopped") for each in value["candidates"]):
        yield "The candidates get half of the time. Give more --minutes to try all in full."
    yield from training(value)
    yield f"Report: {value['report']}"
    yield f"To serve it: recsys serve {shlex.quote(value['run'])}"


def search(value: Result) -> Lines:
    metric, best, trials = value["metric"], value["best"], value["trials"]
    yield trial_table(trials, metric)
    if shares := value["importance"]:
        yield _table(["Setting", "Importance"], ([k, f"{v:.0%}"] for k, v in shares.items()))
    if stopped := sum(trial["status"] == "stopped" for trial in trials):
        saved = f"saved up to {value['steps_saved']:.0%} of the steps"
        yield f"ASHA stopped {stopped} of {len(trials)} trials, and {saved}."
    scores = {trial["trial"]: trial["score"] for trial in trials}
    won = f"validation {metric} {scores[best['trial']]:.2%}"
    if best["trial"] == 0:
        yield f"No trial beat the default settings' {won}."
    else:
        usual = "no score" if scores[0] is None else f"{scores[0]:.2%}"
        yield f"Trial {best['trial']} is the best, with {won}. The default settings had {usual}."
    yield from training(best)
    if seeds := value["seeds"]:
        spreads = {split: seeds[split] for split in ("valid", "test") if seeds[split]}
        yield _metrics(
            {
                f"{len(seeds['runs'])} seeds\n{split} {kind}": each[kind]
                for split, each in spreads.items()
                for kind in each
            }
        )
    yield f"Settings: {best['config']}"
    yield f"Trials: {value['csv']}"


def evaluation(value: Result) -> Lines:
    yield _metrics({f"{value['model']}\n{value['split']}": value["metrics"]})
    yield _counts(value["split"], value)
    yield from _request_time(value)
    if learned := value["already_learned"]:
        yield f"Another {learned:,} are not scored, because the model has learned them."


def comparison(value: Result) -> Lines:
    for title, header, rows in tables(value):
        yield f"{title}:"
        yield _table(header, rows)
    if value["html"]:
        yield f"Report: {value['html']}"


def export(value: Result) -> Lines:
    counts = " and ".join(f"{value[kind]:,} {kind}" for kind in ("items", "users") if value[kind])
    if value["dim"]:
        yield f"{value['model']} has vectors of {value['dim']} numbers for its {counts}."
    else:
        yield f"{value['model']} is ready to serve its {counts}. It has no vectors for an index."
    yield f"Export: {value['export']}"


def benchmark(value: Result) -> Lines:
    figures = (
        [key, _figure(figure)]
        for key, figure in value.items()
        if key not in ("profile", "warnings")
    )
    yield _table(["Figure", "Value"], figures)
    if "profile" in value:
        operators = ([_figure(cell) for cell in line.values()] for line in value["profile"])
        yield _table(["Operator", "Calls a step", "ms a step"], operators)


def check(value: Result) -> Lines:
    for each in value["checks"]:
        yield f"{'ok    ' if each['passed'] else 'FAILED'}  {each['name']}: {each['detail']}"
    failed = sum(not each["passed"] for each in value["checks"])
    yield f"Failed: {failed} of {len(value['checks'])}." if failed else "All checks passed."


def models(value: Result) -> Lines:
    rows = (list(model.values()) for model in value["models"])
    yield _table(["Model", "Task", "What it is"], rows, text_columns=3)


def _metrics(columns: Mapping[str, Mapping[str, float]]) -> Table:
    names = dict.fromkeys(name for metrics in columns.values() for name in metrics)
    # For subgroups of targets (repeats, new items), show only the first two metrics at 20.
    measures = [name for name in names if name.endswith("@20")][:2]
    shown = [name for name in names if "/" not in name or name.partition("/")[2] in measures]
    return _table(
        ["Metric (%)", *columns],
        (
            [name, *(f"{100 * m[name]:.2f}" if name in m else "" for m in columns.values())]
            for name in shown
        ),
    )


def _counts(split: str, counts: Result, *, has_interval: bool = False) -> str:
    line = f"The {split} split has {counts['examples']:,} examples."
    if counts["examples"] < _FEW and not has_interval:
        line += " With so few, differences of several points may be chance."
    if "targets" in counts:
        targets, unknown = counts["targets"], counts["unknown_targets"]
        return f"{line} Of their {targets:,} targets, {unknown:,} are unknown items."
    misses = ", ".join(f"{counts[key]:,} {why}" for key, why in _MISSES.items() if counts.get(key))
    return f"{line} Among them: {misses}." if misses else line


def _request_time(value: Result) -> Lines:
    if (knows := value["knows_request_time"]) is not None:
        yield f"The model {'knew' if knows else 'did not know'} the time of each request."


def _figure(value: object) -> str:
    return f"{value:,.1f}" if isinstance(value, float) else str(value)


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> Table:
    columns = (
        Column(header, justify="left" if i < text_columns else "right", overflow="fold")
        for i, header in enumerate(headers)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    return table

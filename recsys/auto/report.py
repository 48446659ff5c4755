"""The report of `train auto`: one HTML page for a reader who knows no recommender models.

It has no script, and fetches nothing. It leaves out the run's warnings, which may name users.
"""

import shlex
from collections.abc import Iterator, Mapping
from html import escape
from typing import Any

from recsys.auto.samples import sample_lists
from recsys.core.errors import InputError
from recsys.data.dataset import Dataset
from recsys.models import registry
from recsys.runs.layout import REPORT
from recsys.runs.run import Run
from recsys.storage import files
from recsys.storage.files import StoragePath
from recsys.tasks import task_of
from recsys.tasks.base import Task
from recsys.workflows.scores import best_baseline

Result = Mapping[str, Any]

_STATUS = {
    "stopped": "ran out of time, and was scored as it was",
    "skipped": "not tried: it might not have finished in the time allowed",
    "diverged": "failed",
    "failed": "failed",
}
_MODELS = {  # in plainer words than those of `recsys models`
    "gng-ode": "A neural network that weighs what someone chose, in which order and how long ago",
    "narm": "A neural network that reads a visit's clicks in order",
    "gode-cf": "A neural network that learns tastes from who chose what",
    "v-sknn": "What others chose in similar visits",
    "tifu-knn": "What the user and similar users have chosen often and lately",
    "item-knn": "Items that often go with the user's own",
}
_LEFT_OUT = {"missing_value": "no user, item or time, as in a guest's order"}
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Your recommender</title>
<style>
:root { color-scheme: light dark; --accent: #2b7bd6; --line: #8884 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 52rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: anywhere }
h1 { line-height: 1.2 } h2 { margin: 2rem 0 .5rem } h3 { font-size: 1rem; margin: 0 }
small { display: block; opacity: .75 } pre { white-space: pre-wrap }
table { margin: .5rem 0; border-collapse: collapse; width: 100%; table-layout: fixed }
th, td { padding: .3rem .6rem .3rem 0; border-bottom: 1px solid var(--line); text-align: left }
th { font-weight: 600 } .facts th { width: 30% } .bar { height: .5rem; background: #888 }
.winner .bar { background: var(--accent) }
.lists { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fit, minmax(17rem, 1fr)) }
.lists section { border: 1px solid var(--line); border-radius: .5rem; padding: .8rem 1rem }
ol { margin: .5rem 0 0; padding-left: 1.4rem }
</style>"""


def write_report(result: Result, dataset: Dataset, run: StoragePath) -> None:
    task = task_of(dataset)
    parts = [
        _HEAD,
        *_verdict(result, task),
        *_data(result, task, task.summary(dataset)),
        *_candidates(result, task),
        *_samples(Run.open(run).served()),
        _tag("h2", "To use it"),
        _tag("p", "The model has since learned from the rest of the log too. To serve it:"),
        _tag("pre", f"recsys serve {shlex.quote(str(run))}"),
    ]
    with files.replacing(run / REPORT) as partial:
        partial.write_text("\n".join(parts), encoding="utf-8", errors="replace")


def _verdict(result: Result, task: Task) -> Iterator[str]:
    """Say what won, and by how much it leads the best of the simple rules in the test."""
    model, metric, rules = result["model"], result["metric"], result["baselines"]
    is_rule = model in task.baselines
    has_models = any(not c["baseline"] and c["score"] is not None for c in result["candidates"])
    yield _tag("h1", f"The {'simple rule' if is_rule else 'model'} {model} suits your data best")
    if not has_models:
        yield _tag("p", "Only simple rules were compared: each model lacked time or failed.")
    elif is_rule:
        yield _tag("p", "No model that was tried did better than this rule, so it is what you get.")
    if not result["test"]:
        yield _tag("p", "No part of the log was kept for a final test.")
        return
    rival = best_baseline(rules, metric)
    assert rival is not None
    hits, examples = f"{task.measures[0]}@20", result["test_counts"]["examples"]
    ours, theirs = result["test"], rules[rival]
    yield _tag(
        "p",
        f"In a final test on {examples:,} cases that it had not seen, its lists of 20 held "
        f"{ours[hits]:.1%} of what people went on to choose. Those of the best "
        f"{'other ' if is_rule else ''}simple rule, {rival}, held {theirs[hits]:.1%}. "
        f"By the score below, which also rewards a good order, it is "
        f"{_lead(ours[metric], theirs[metric])} that rule.",
    )
    if ours[metric] < theirs[metric]:
        yield _tag(
            "p",
            f"{rival} did not lead when the choice was made, and the final test never changes "
            "that choice. Consider both, or try again with more data.",
        )
    if lead := result["lead"]:
        yield _tag(
            "p",
            f"The difference is {100 * lead['difference']:+.1f} points, and with 95% confidence "
            f"between {100 * lead['low']:+.1f} and {100 * lead['high']:+.1f}. "
            + ("It is unlikely to be chance." if lead["significant"] else "It may be chance."),
        )
    scores = {name: each[metric] for name, each in {model: ours, **rules}.items()}
    yield from _bars(task, model, "Score in the final test", scores)
    yield _tag(
        "small",
        f"The score is {metric.upper()}. It is 100 if every list starts with just what was chosen, "
        "and 0 if no list has any of it. It measures prediction: only a trial on your site can "
        "show a gain in sales.",
    )


def _lead(ours: float, theirs: float) -> str:
    if ours == theirs:
        return "level with"
    if ours >= 2 * theirs:
        return f"{ours / theirs:,.1f} times as good as" if theirs else "ahead of"
    return f"{abs(ours / theirs - 1):.1%} {'ahead of' if ours > theirs else 'behind'}"


def _data(result: Result, task: Task, facts: Result) -> Iterator[str]:
    yield _tag("h2", "What was found in the data")
    yield _tag("p", f"The task is “{task.name}”. {result['task_reason']} The model {task.purpose}.")
    rows = {
        "Rows": f"{facts['rows']:,}, of which {facts['kept']:,} were used",
        "Left out": _counts(
            {_LEFT_OUT.get(why, why.replace("_", " ")): n for why, n in facts["dropped"].items()}
        ),
        "Period": " to ".join(time[:10] for time in facts["time_range"] or ()),
        **{key.title(): f"{facts[key]:,}" for key in ("users", "visits", "items") if key in facts},
        "Events": _counts(facts["events"]),
        "Repeats": f"{facts['repeat_share']:.0%} of choices are of an item that the same "
        f"{task.owner} had before",
        "Columns read": ", ".join(f"{k}: {name}" for k, name in facts["columns"].items() if name),
    }
    if catalogue := facts["catalogue"]:
        rows["Catalogue"] = (
            f"{catalogue['rows']:,} items, {catalogue['out_of_stock']:,} of them out of stock. It "
            f"describes {catalogue['described']:,} of the log's {catalogue['log_items']:,} items"
        )
    yield '<table class="facts">'
    yield from (f"<tr>{_tag('th', k)}{_tag('td', text)}</tr>" for k, text in rows.items() if text)
    yield "</table>"


def _candidates(result: Result, task: Task) -> Iterator[str]:
    yield _tag("h2", "What was tried")
    yield _tag(
        "p",
        "Each candidate learned from one part of the log, and was scored on a second, where the "
        "best was chosen. Only then was the final test made, on a third.",
    )
    scores = {each["model"]: each["score"] for each in result["candidates"]}
    notes = {each["model"]: _STATUS.get(each["status"], "") for each in result["candidates"]}
    yield from _bars(task, result["model"], "Score when choosing", scores, notes)


def _bars(
    task: Task,
    winner: str,
    title: str,
    scores: Mapping[str, float | None],
    notes: Mapping[str, str] = {},
) -> Iterator[str]:
    """A table of models, best first, each with what it is and a bar for its score."""
    summaries = {entry.name: entry.summary for entry in registry.MODELS if entry.task == task.name}
    summaries |= _MODELS
    longest = max(filter(None, scores.values()), default=1)
    yield f"<table><tr>{_tag('th', 'Candidate')}{_tag('th', title)}</tr>"
    for name, score in sorted(scores.items(), key=lambda each: -(each[1] or 0)):
        kind = "Simple rule" if name in task.baselines else "Model"
        yield '<tr class="winner">' if name == winner else "<tr>"
        yield f"<td>{_tag('b', name)}{_tag('small', f'{kind}. {summaries[name]}')}</td><td>"
        if score is not None:
            yield f'{100 * score:.1f}<div class="bar" style="width: {score / longest:.0%}"></div>'
        yield f"{_tag('small', notes.get(name, ''))}</td></tr>"
    yield "</table>"


def _samples(run: Run) -> Iterator[str]:
    yield _tag("h2", "Sample lists")
    try:
        samples = list(sample_lists(run))
    except InputError as error:  # The catalogue may have nothing in stock.
        yield _tag("p", f"There are none. {error}")
        return
    yield _tag(
        "p",
        "These visitors are made up, and what they chose is left out of their lists here. Under "
        "each item is the main reason for it.",
    )
    yield '<div class="lists">'
    for chosen, offered in samples:
        title = f"After choosing {' and then '.join(chosen)}" if chosen else "For a new visitor"
        yield f"<section>{_tag('h3', title)}<ol>"
        yield from (f"<li>{escape(item)}{_tag('small', reason)}</li>" for item, reason in offered)
        yield "</ol></section>"
    yield "</div>"


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} ({name})" for name, count in counts.items() if count)


def _tag(name: str, text: str) -> str:
    """An element whose content is `text`, escaped."""
    return f"<{name}>{escape(text)}</{name}>"

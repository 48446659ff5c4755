"""A comparison as tables of text, and those as Markdown or LaTeX."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

Result = Mapping[str, Any]

_TITLES = {"target": "for repeated and new targets", "popularity": "by the target's popularity"}
_TIMES = {None: "", True: ", knowing each request's time", False: ", without the requests' times"}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def tables(result: Result) -> list[Table]:
    from recsys.tasks import find_task  # It imports Arrow, which `--help` needn't wait for.

    metric, groups, task = result["metric"], result["groups"], find_task(result["task"])
    owners, titles = f"{task.owner}s", _TITLES | {"length": f"by {task.length_title}"}
    shown = [name for name in groups[0]["metrics"] if name.endswith(metric[-3:])]
    found = [
        Table(
            f"Percent, on {result['examples']:,} examples, with 95% intervals over "
            f"{result[owners]:,} {owners}{_TIMES[result['knows_request_time']]}",
            ["Name", "Seeds", *(name.upper() for name in shown), "Training"],
            [
                [
                    *(label(own), str(len(own["seeds"]))),
                    *(_with_interval(own["metrics"][name], "mean", "") for name in shown),
                    "" if own["seconds"] is None else f"{own['seconds']:,.0f} s",
                ]
                for own in groups
            ],
        ),
        Table(
            f"{metric.upper()} against the best, {label(groups[0])}, in points. Only the last "
            "column allows for variation between seeds",
            ["Name", "Difference", "Corrected p", "Worse", "p over seeds"],
            [
                [
                    *(label(own), _with_interval(test, "difference", "+"), _p(test["p_corrected"])),
                    *("yes" if test["significant"] else "unclear", _p(test["p_seeds"])),
                ]
                for own in groups
                if (test := own["against_best"])
            ],
        ),
    ]
    for by, shares in result["shares"].items():
        rows = [[label(own), *(f"{100 * v:.2f}" for v in own["by"][by].values())] for own in groups]
        title = f"{metric.upper()} {titles[by]}, with each part's share"
        found.append(Table(title, ["Name", *(f"{k} ({v:.0%})" for k, v in shares.items())], rows))
    found.append(
        Table("Warnings", ["Warning"], [[" ".join(w.split())] for w in result["warnings"]])
    )
    return [table for table in found if table.rows]


def label(group: Result) -> str:
    name = group["name"] if group["name"].isprintable() else repr(group["name"])
    return f"{name} (adapted to sessions)" if group["model"] == "tgsrec" else name


def markdown(result: Result) -> str:
    def text(cell: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", cell)

    def lines(table: Table) -> list[str]:
        rule = "|:--" + "|--:" * (len(table.header) - 1) + "|"
        header, *rows = (f"| {' | '.join(map(text, row))} |" for row in (table.header, *table.rows))
        return [f"{text(table.title)}:", "", header, rule, *rows, ""]

    return "\n".join(line for table in tables(result) for line in lines(table))


def latex(result: Result) -> str:
    """Format the tables for LaTeX's package booktabs."""

    def text(cell: str) -> str:
        return re.sub(r"[\\~^<>|\[*&%$#_{}]", lambda m: _LATEX.get(m[0], f"\\{m[0]}"), cell)

    def lines(table: Table) -> list[str]:
        header, *rows = (" & ".join(map(text, row)) + r" \\" for row in (table.header, *table.rows))
        return [
            rf"\begin{{table}}\centering\caption{{{text(table.title)}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            *(r"\end{tabular}", r"\end{table}", ""),
        ]

    return "\n".join(line for table in tables(result) for line in lines(table))


def _with_interval(figures: Mapping[str, float], key: str, sign: str) -> str:
    value, low, high = (f"{100 * figures[each]:{sign}.2f}" for each in (key, "low", "high"))
    return f"{value} ({low}, {high})"


def _p(value: float | None) -> str:
    return "" if value is None else "< 0.001" if value < 0.001 else f"{value:.3f}"

"""A task is the one place that knows what kind of recommendation it is."""

import ast
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

import recsys
from recsys.data.options import TaskName
from recsys.tasks import TASKS

PACKAGE = Path(recsys.__file__).parent


def comparisons_of_a_task(source):
    """The lines that compare or match something called a task with a task's name."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare):
            parts = [node.left, *node.comparators]
        elif isinstance(node, ast.Match):
            parts = [node.subject, *(case.pattern for case in node.cases)]
        else:
            continue
        texts = {
            each.value
            for part in parts
            for each in ast.walk(part)
            if isinstance(each, ast.Constant)
        }
        names = texts & TASKS.keys()
        # "session" is also the name of a column.
        if names - {"session"} or (names and any("task" in ast.unparse(p) for p in parts)):
            yield node.lineno


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        ('run.settings.task == "session"', [1]),
        ('run.task.owner != "session"', [1]),
        ('name in ("collaborative",)', [1]),
        ('match task:\n    case "session": pass', [1]),
        ('"session" in columns', []),
    ],
)
def test_a_comparison_of_a_tasks_name_is_found(source, lines):
    assert list(comparisons_of_a_task(source)) == lines


def test_nothing_outside_the_tasks_compares_a_tasks_name():
    assert not [
        f"{path}:{line}"
        for path in PACKAGE.rglob("*.py")
        if path.parent != PACKAGE / "tasks"
        for line in comparisons_of_a_task(path.read_text())
    ]


def test_the_options_offer_every_task():
    assert get_args(TaskName) == tuple(TASKS)


def test_finding_a_task_imports_neither_torch_nor_duckdb():
    code = "import sys, recsys.tasks; print(*{'torch', 'duckdb'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []

"""The tasks (session, collaborative, history), with one module for what is specific to each.

Finding a task imports neither torch nor DuckDB.
"""

from collections.abc import Mapping
from typing import Any

from recsys.core.errors import InputError, unknown
from recsys.data.dataset import Dataset
from recsys.data.options import PrepareOptions
from recsys.tasks.base import Task
from recsys.tasks.collaborative import CollaborativeTask
from recsys.tasks.history import HistoryTask
from recsys.tasks.session import SessionTask

TASKS = {task.name: task for task in (SessionTask(), CollaborativeTask(), HistoryTask())}


def find_task(name: str) -> Task:
    if name not in TASKS:
        raise unknown("task", name, TASKS)
    return TASKS[name]


def task_of(dataset: Dataset) -> Task:
    return TASKS[dataset.manifest.task]


def prepare_options(values: Mapping[str, Any] | None) -> PrepareOptions:
    """Parse the options for the task that they name, or that the log's format implies."""
    given = PrepareOptions.given(values)
    given = {"task": PrepareOptions.parse(given).layout.task} | given
    task = TASKS[given["task"]]
    for key, value in given.items():
        takers = [other.name for other in TASKS.values() if key in other.own_options]
        if takers and task.name not in takers and value is not False:
            raise InputError(f"--{key.replace('_', '-')} needs --task {' or '.join(takers)}.")
    return task.options_type.of(given)

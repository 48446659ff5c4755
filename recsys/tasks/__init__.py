"""All that differs between kinds of recommendation: one module for each, listed here.

Finding a task imports neither torch nor DuckDB.
"""

from recsys.core.errors import unknown
from recsys.tasks.base import Task
from recsys.tasks.collaborative import CollaborativeTask
from recsys.tasks.session import SessionTask

TASKS = {task.name: task for task in (SessionTask(), CollaborativeTask())}


def find_task(name: str) -> Task:
    if name not in TASKS:
        raise unknown("task", name, TASKS)
    return TASKS[name]

"""Find the latest checkpoint that every worker can load."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from recsys.core.loop_observer import LoopObserver
from recsys.parallel.group import Group
from recsys.runs.checkpoints import Checkpoint, Checkpoints, DamagedError

T = TypeVar("T")


def latest_sound(
    checkpoints: Checkpoints, group: Group, observer: LoopObserver
) -> Checkpoint | None:
    def on_all(read: Callable[[], T], otherwise: str) -> T | None:
        try:
            value, damage = read(), None
        except DamagedError as error:
            value, damage = None, str(error)
        if damage := next(filter(None, group.gather(damage)), None):
            observer.on_note(f"Warning: {damage} {otherwise}")
            return None
        return value

    def is_sound(best: int) -> bool:
        return not group.leads or bool(checkpoints.weights(best))

    for step in reversed(group.gather(checkpoints.steps())[0]):
        if not (found := on_all(partial(checkpoints.load, step), "That checkpoint is skipped.")):
            continue
        best, lost = found.progress.best_step or step, "It was the best, which is now chosen anew."
        if best == step or on_all(partial(is_sound, best), lost):
            return found
        anew = replace(found.progress, validated_step=None, best_step=None, best=None, stale=0)
        return found._replace(progress=anew)
    return None

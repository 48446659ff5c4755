"""Resume a run: check that its folder holds the same run, and find where to continue."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from recsys.core.errors import InputError
from recsys.core.loop_observer import LoopObserver
from recsys.models.row_shard import RowShard
from recsys.parallel.group import Group
from recsys.runs.checkpoints import Checkpoint, Checkpoints
from recsys.runs.documents import RunResult
from recsys.runs.layout import AUTO, CONFIG, EXPORT, FORMAT_VERSION, RESULT, SCORES
from recsys.runs.run import Run
from recsys.runs.weight_files import DamagedError
from recsys.storage import files
from recsys.storage.documents import read_document

T = TypeVar("T")

_LENGTH = ("train.epochs", "train.max_steps")  # may change when a run is resumed


def finished_result(run: Run) -> dict[str, Any] | None:
    """Return the stored result if this run has finished. Refuse a folder with anything else."""
    if (run.path / AUTO).exists():
        raise InputError(f"{run.path} holds a run of `train auto`. Choose another --out.")
    if not (run.path / CONFIG).exists():
        if not files.is_vacant(run.path):
            raise InputError(f"{run.path} exists and is not a run. Choose another --out.")
        return None
    if (run.path / EXPORT).exists():
        raise InputError(f"{run.path} is an export, not a run. Choose another --out.")
    stored = Run.open(run.path)
    if found := differences(run, stored):
        raise InputError(f"{run.path} holds another run: {'; '.join(found)}. Choose another --out.")
    if not (run.path / RESULT).exists() or run.settings.identity() != stored.settings.identity():
        return None
    result, catch_up = run.result(), run.settings.train.catch_up
    needs_no_catching_up = not catch_up and result["caught_up"] is None
    return result if needs_no_catching_up or catch_up == stored.settings.train.catch_up else None


def pending_scores(run: Run) -> dict[str, Any] | None:
    """Return the stored scores of a run that was interrupted while catching up, if any."""
    if not (run.path / SCORES).exists() or not _has_same_end(run, Run.open(run.path)):
        return None
    return read_document(run.path / SCORES, RunResult, FORMAT_VERSION).model_dump()


def _has_same_end(run: Run, other: Run) -> bool:
    ours, theirs = ((s.identity(), s.train.catch_up) for s in (run.settings, other.settings))
    return ours == theirs


def differences(run: Run, stored: Run) -> list[str]:
    """Describe what keeps `run` from resuming the stored one."""
    if stored.settings.name != run.settings.name:
        return [f"its model is {stored.settings.name}, not {run.settings.name}"]
    theirs, ours = stored.settings.identity(*_LENGTH), run.settings.identity(*_LENGTH)
    found = [
        f"its {key} is {theirs[key]}, not {ours[key]}" for key in ours if theirs[key] != ours[key]
    ]
    if stored.data.content_hash != run.data.content_hash:
        found.append(
            f"its data had the hash {stored.data.content_hash[:10]} (at {stored.data.path}), "
            f"not {run.data.content_hash[:10]}"
        )
    parents = [each.parent and each.parent.weights_hash[:10] for each in (stored, run)]
    if parents[0] != parents[1]:
        was, now = (
            f"the weights {short} of {each.parent.path}" if each.parent else "scratch"
            for short, each in zip(parents, (stored, run), strict=True)
        )
        found.append(f"it started from {was}, not from {now}")
    return found


def latest_sound(
    checkpoints: Checkpoints, group: Group, observer: LoopObserver, shard: RowShard
) -> Checkpoint | None:
    """Return the latest checkpoint that every worker can load, skipping damaged ones."""

    def read_on_all(read: Callable[[], T], consequence: str) -> T | None:
        try:
            value, damage = read(), None
        except DamagedError as error:
            value, damage = None, str(error)
        if damage := next(filter(None, group.gather(damage)), None):
            observer.on_warning(f"{damage} {consequence}")
            return None
        return value

    def is_sound(best: int) -> bool:
        return not (group.is_leader or shard.names) or bool(checkpoints.weights(best, shard))

    for step in reversed(group.broadcast(checkpoints.steps())):
        if not (
            found := read_on_all(
                partial(checkpoints.load, step, shard), "That checkpoint is skipped."
            )
        ):
            continue
        best, lost = (
            found.progress.best_step or step,
            "It was the best, so a later one will be chosen.",
        )
        if best == step or read_on_all(partial(is_sound, best), lost):
            return found
        anew = replace(found.progress, validated_step=None, best_step=None, best=None, stale=0)
        return found._replace(progress=anew)
    return None

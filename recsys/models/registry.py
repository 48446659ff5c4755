"""The models by task and name. Listing them imports none."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from recsys.errors import InputError, unknown

if TYPE_CHECKING:
    from recsys.models.base import Model


@dataclass(frozen=True)
class Entry:
    task: str
    name: str
    location: str
    summary: str

    def load(self) -> "type[Model]":
        return resolve_name(f"recsys.models.{self.location}")


def _task(task: str, *models: tuple[str, str, str]) -> list[Entry]:
    return [Entry(task, name, f"{task}.{where}", summary) for name, where, summary in models]


MODELS = (
    *_task(
        "session",
        ("gng-ode", "gng_ode.model:GngOde", "A graph-nested GRU ODE over the session"),
        ("recent", "recent:Recent", "The session's own items, newest first"),
    ),
    Entry("session", "popular", "popular:Popular", "The most clicked items, whatever the session"),
    *_task(
        "collaborative",
        ("gode-cf", "gode_cf:GodeCf", "An ODE over the graph of users and items"),
        ("lightgcn", "lightgcn:LightGcn", "The mean of a few hops over the graph"),
        ("lt-ocf", "lt_ocf:LtOcf", "ODE blocks between learned times"),
        ("ngcf", "ngcf:Ngcf", "Graph convolutions with weights and activations"),
        ("layergcn", "layergcn:LayerGcn", "Hops that count by their likeness to the embeddings"),
        ("gtn", "gtn:Gtn", "Trend filtering over the graph"),
        ("ultragcn", "ultragcn:UltraGcn", "Embeddings under a loss that the graph weighs"),
        ("mf", "mf:Mf", "Matrix factorisation"),
        ("ease", "ease:Ease", "A linear map between items, in closed form"),
        ("item-knn", "item_knn:ItemKnn", "Votes of each item's nearest items"),
    ),
    Entry("collaborative", "popular", "popular:Popular", "The items with the most users"),
)


def tasks_of(name: str) -> list[str]:
    if tasks := [entry.task for entry in MODELS if entry.name == name]:
        return tasks
    raise unknown("model", name, {entry.name for entry in MODELS})


def find(task: str, name: str) -> "type[Model]":
    entries = {entry.name: entry for entry in MODELS if entry.task == task}
    if name not in entries:
        other = tasks_of(name)[0]
        raise InputError(
            f"{name} is a {other} model, and this is a {task} dataset. Make one for it with "
            f"`recsys prepare --task {other}`."
        )
    return entries[name].load()

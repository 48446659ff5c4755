"""The models by task and name. Listing them imports none."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from recsys.errors import unknown

if TYPE_CHECKING:
    from recsys.models.base import Model


@dataclass(frozen=True)
class Entry:
    task: str
    name: str
    location: str
    summary: str

    def load(self) -> "type[Model]":
        return resolve_name(f"recsys.models.{self.task}.{self.location}")


MODELS = (
    Entry("session", "gng-ode", "gng_ode.model:GngOde", "A graph-nested GRU ODE over the session"),
    Entry("session", "popular", "popular:Popular", "The most clicked items, whatever the session"),
    Entry("session", "recent", "recent:Recent", "The session's own items, newest first"),
)


def check_name(name: str) -> None:
    if name not in (names := {entry.name for entry in MODELS}):
        raise unknown("model", name, names)


def find(task: str, name: str) -> "type[Model]":
    entries = {entry.name: entry for entry in MODELS if entry.task == task}
    if name not in entries:
        raise unknown(f"{task} model", name, entries)
    return entries[name].load()

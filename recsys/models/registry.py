"""The models by task and name. Listing them imports none."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from recsys.core.errors import InputError, unknown

if TYPE_CHECKING:
    from recsys.models.base import Model


@dataclass(frozen=True)
class Entry:
    task: str
    name: str
    location: str
    summary: str

    def load(self) -> "type[Model]":
        try:
            return resolve_name(self.location)
        except (ImportError, AttributeError) as error:
            raise InputError(f"The model {self.name} can't be loaded: {error}") from error


def _task(task: str, *models: tuple[str, str, str]) -> list[Entry]:
    return [
        Entry(task, name, f"recsys.models.{task}.{where}", summary)
        for name, where, summary in models
    ]


_POPULAR = "recsys.models.popular:Popular"
_TRENDING = "recsys.models.popular:Trending"
# The neural session baselines, which `history.session_models` also has under the same class names.
_NEURAL = (
    ("narm", "narm:Narm", "A GRU with attention over its states"),
    ("sr-gnn", "sr_gnn:SrGnn", "Gated steps over the session's graph"),
    ("niser", "niser:Niser", "SR-GNN on unit vectors, with positions"),
    ("sgnn-hn", "sgnn_hn:SgnnHn", "SR-GNN with a star node and a highway gate"),
    ("lessr", "lessr:Lessr", "Graph layers that keep the clicks' order"),
    ("gce-gnn", "gce_gnn:GceGnn", "The session's graph and that of all sessions"),
    ("tisasrec", "tisasrec:TiSasRec", "Self-attention that knows the intervals"),
    ("tgsrec", "tgsrec:TgsRec", "Attention over time, adapted to sessions"),
    ("gru4rec", "gru4rec:Gru4Rec", "A GRU over the clicks"),
    ("sasrec", "sasrec:SasRec", "Causal self-attention over the clicks"),
)

MODELS = (
    *_task(
        "session",
        ("gng-ode", "gng_ode.model:GngOde", "A graph-nested GRU ODE over the session"),
        *((name, f"baselines.{where}", summary) for name, where, summary in _NEURAL),
        (
            "sequential-rules",
            "baselines.sequential_rules:SequentialRules",
            "What followed the last item",
        ),
        ("v-sknn", "baselines.v_sknn:VSknn", "Votes of the most similar training sessions"),
        ("recent", "recent:Recent", "The session's own items, newest first"),
    ),
    Entry("session", "popular", _POPULAR, "The most clicked items, whatever the session"),
    Entry("session", "trending", _TRENDING, "The items that are most popular lately"),
    *_task(
        "collaborative",
        ("gode-cf", "gode_cf:GodeCf", "An ODE over the graph of users and items"),
        ("lightgcn", "lightgcn:LightGcn", "The mean of a few hops over the graph"),
        ("lt-ocf", "lt_ocf:LtOcf", "ODE blocks between learned times"),
        ("ngcf", "ngcf:Ngcf", "Graph convolutions with weights and activations"),
        ("layergcn", "layergcn:LayerGcn", "Layers weighted by their similarity to the embeddings"),
        ("gtn", "gtn:Gtn", "Trend filtering over the graph"),
        ("ultragcn", "ultragcn:UltraGcn", "Embeddings with a loss that is weighted by the graph"),
        ("mf", "mf:Mf", "Matrix factorisation"),
        ("ease", "ease:Ease", "A linear map between items, in closed form"),
        ("item-knn", "item_knn:ItemKnn", "Votes of each item's nearest items"),
    ),
    Entry("collaborative", "popular", _POPULAR, "The items with the most users"),
    Entry("collaborative", "trending", _TRENDING, "The items that are most popular lately"),
    # A name's first task is its default, so these come last.
    *_task(
        "history",
        (
            "gng-ode",
            "gng_ode.model:HistoryGngOde",
            "Item states that decay and rotate until the request",
        ),
        *(
            (name, f"session_models:{where.partition(':')[2]}", summary)
            for name, where, summary in _NEURAL
        ),
        ("tifu-knn", "tifu_knn:TifuKnn", "Decayed counts of the user and of the nearest users"),
        ("frequent", "frequent:Frequent", "The user's own items, the most frequent first"),
    ),
    Entry("history", "popular", _POPULAR, "The items with the most visits"),
    Entry("history", "trending", _TRENDING, "The items that are most popular lately"),
)


def entries() -> list[Entry]:
    """List all models, with those of other packages, which can't take a name that recsys has."""
    from importlib.metadata import entry_points  # imported late, to keep `--help` fast

    own = {entry.name for entry in MODELS}
    added = [
        Entry(task, point.name, point.value, f"From the package {point.dist and point.dist.name}")
        for task in dict.fromkeys(entry.task for entry in MODELS)
        for point in entry_points(group=f"recsys.{task}_models")
    ]
    return [*MODELS, *(entry for entry in added if entry.name not in own)]


def tasks_of(name: str) -> list[str]:
    return [entry.task for entry in _named(name)]


def find(task: str, name: str) -> "type[Model]":
    if not (found := [entry for entry in _named(name) if entry.task == task]):
        other = tasks_of(name)[0]
        raise InputError(
            f"{name} is a {other} model, and this is a {task} dataset. Make one for it with "
            f"`recsys prepare --task {other}`."
        )
    if len({entry.location for entry in found}) > 1:
        rivals = "; ".join(entry.summary for entry in found)
        raise InputError(f"Several models are called {name} ({rivals}). Uninstall all but one.")
    return found[0].load()


def _named(name: str) -> list[Entry]:
    if not isinstance(name, str):
        raise InputError(f"Give a model by its name, not {name!r}. An entry point adds a name.")
    for among in (lambda: MODELS, entries):  # Looking through the packages takes a while.
        if found := [entry for entry in among() if entry.name == name]:
            return found
    error = unknown("model", name, {entry.name for entry in entries()})
    raise InputError(f"{error} A model from another package needs that package installed.")

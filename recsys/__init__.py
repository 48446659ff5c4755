"""Train and evaluate neural-ODE recommenders.

The public API is the names in `__all__`, and for authors of models those of `recsys.plugins` and
`recsys.testing`. Every other submodule is private.
"""

from typing import TYPE_CHECKING, Any

from recsys.api.publishing import retrain
from recsys.api.searching import experiment, tune
from recsys.api.trained_runs import compare, evaluate, export, load
from recsys.api.training import prepare, train
from recsys.core.errors import DivergedError, InputError
from recsys.core.observer import Observer
from recsys.core.version import VERSION

if TYPE_CHECKING:
    from recsys.recommender.recommender import Recommender

__version__ = VERSION

__all__ = [
    "DivergedError",
    "InputError",
    "Observer",
    "Recommender",
    "compare",
    "evaluate",
    "experiment",
    "export",
    "load",
    "prepare",
    "retrain",
    "train",
    "tune",
]


def __getattr__(name: str) -> Any:
    if name != "Recommender":
        raise AttributeError(f"module 'recsys' has no attribute {name!r}")
    from recsys.recommender.recommender import Recommender  # It imports torch.

    return Recommender

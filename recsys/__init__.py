"""Train and evaluate neural-ODE recommenders.

The public API is the names in `__all__`, and for authors of models those of `recsys.plugins` and
`recsys.testing`. Every other submodule is private.
"""

from recsys.api import compare, evaluate, experiment, export, load, prepare, train, tune
from recsys.errors import InputError
from recsys.observer import Observer

__all__ = [
    "InputError",
    "Observer",
    "compare",
    "evaluate",
    "experiment",
    "export",
    "load",
    "prepare",
    "train",
    "tune",
]

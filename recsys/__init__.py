"""Train and evaluate neural-ODE recommenders.

The names in `__all__` are the public API. Every submodule is private.
"""

from recsys.api import evaluate, load, prepare, train, tune
from recsys.errors import InputError

__all__ = ["InputError", "evaluate", "load", "prepare", "train", "tune"]

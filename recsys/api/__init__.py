"""The public functions. Each returns what its command prints with `--json`.

They import what they need when called, so that `import recsys` and `recsys --help` load neither
torch nor DuckDB, and a run in one process never loads Ray.
"""

from recsys.api.searching import experiment, tune
from recsys.api.trained_runs import compare, evaluate, export, load
from recsys.api.training import bench, prepare, train

__all__ = [
    "bench",
    "compare",
    "evaluate",
    "experiment",
    "export",
    "load",
    "prepare",
    "train",
    "tune",
]

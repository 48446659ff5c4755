"""What a trial takes from the cluster, and how many trials fit at once."""

import math
from typing import NamedTuple

from recsys.distributed.cluster import Placement, Resources, choose_placement
from recsys.search.options import SearchOptions

_RAY_UNITS = 10_000  # in a whole resource
_FEW = 8  # the default concurrency; more trials at once learn less from each other


class Slots(NamedTuple):
    trials: int
    resources: dict[str, float]  # of a trial's own process
    workers: Placement | None  # that it starts

    def __str__(self) -> str:
        if self.workers:
            each = f"{self.workers} {self.workers.resource} worker(s)"
        elif share := self.resources.get("GPU"):
            each = f"{share:.0%} of a GPU"
        else:
            each = "one CPU"
        return f"{self.trials} at a time, each on {each}"


def slots_for(cluster: Resources, options: SearchOptions) -> Slots:
    """Plan as many trials at once as the nodes hold, or a few more if nodes may be added.

    A trial with workers holds no CPU itself, and Ray Train takes its workers all at once. So
    trials that wait for workers hold nothing that another needs.
    """
    workers = options.workers
    placement = choose_placement((workers or 1, workers or 1), options.device, cluster)
    needs: dict[str, float]
    if workers:
        needs = {placement.resource: workers}
    elif placement.resource == "GPU":
        needs = {"CPU": 1, "GPU": _RAY_UNITS // options.per_gpu / _RAY_UNITS}
    else:
        needs = {"CPU": 1}
    now, most = (
        min(math.floor(have(kind) / amount) for kind, amount in needs.items())
        for have in (lambda kind: cluster.present.get(kind, 0), cluster.most)
    )
    # A trial with workers also has three processes on the driver's node.
    usual = _FEW if workers else max(now, _FEW)
    count = max(1, min(most, options.concurrency or usual))
    # Tune refuses a trial that asks for nothing.
    return Slots(count, {"memory": 1}, placement) if workers else Slots(count, needs, None)

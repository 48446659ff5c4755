"""Choose between this process and Ray workers. Ray is imported only for the latter."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from recsys.core.workers import Workers, parse_workers
from recsys.storage.files import StoragePath

if TYPE_CHECKING:
    from recsys.core.loop_observer import LoopObserver
    from recsys.settings.run_settings import Settings


@contextmanager
def launcher(
    workers: Workers,
    device: str,
    settings: "Settings",
    observers: "Sequence[LoopObserver]",
    shows_progress: bool,
    lasting: StoragePath | None = None,
) -> Iterator[Callable[..., dict[str, Any]]]:
    """Yield a function that runs a `Work` here or on Ray.

    A bad device or worker count fails now.
    """
    from recsys.core.devices import check_device, choose_device
    from recsys.core.loop_observer import Observers, Warnings
    from recsys.observers.interrupt import Interrupt
    from recsys.observers.progress_bar import ProgressBar
    from recsys.parallel.group import launch_here

    check_device(device)
    bars = [ProgressBar(settings.eval.metric)] if shows_progress else []
    observer = Observers(Interrupt(), Warnings(), *observers, *bars)
    if workers is None:
        yield partial(launch_here, observer=observer, device=choose_device(device).type)
        return
    wanted = parse_workers(workers)

    from recsys.distributed import cluster, train

    if lasting is not None:
        cluster.check_lasting(lasting)
    with cluster.connected():
        yield partial(
            train.launch, observer=observer, placement=cluster.choose_placement(wanted, device)
        )

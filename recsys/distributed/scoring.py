"""Map a function over parts on a pool of Ray Data actors, keeping their order."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa
import ray
import ray.data

from recsys.core.devices import choose_device
from recsys.core.errors import InputError
from recsys.distributed.cluster import Placement
from recsys.distributed.driver_disk import RemoteFolders

Make = Callable[..., Callable[[Any], pa.Table]]
"""Takes a device's name, and runs or datasets by name. Each actor calls it once."""


def map_parts(
    make: Make, parts: Iterable[Any], placement: Placement, **folders: Any
) -> Iterator[pa.Table]:
    """The parts wait in Ray's object store, which spills. Ray redoes those of a lost actor."""
    blocks: list[Any] = [ray.put(_packed(part)) for part in parts]
    data = ray.data.from_arrow_refs(blocks)
    data.context.execution_options.preserve_order = True
    data.context.enable_progress_bars = False
    on_gpu = placement.resource == "GPU"
    answers = data.map_batches(
        _Actor,
        batch_size=None,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(min_size=placement.least, max_size=placement.most),
        fn_constructor_args=(make, "cuda" if on_gpu else "cpu", RemoteFolders.of(folders)),
        num_cpus=0 if on_gpu else 1,
        num_gpus=1 if on_gpu else 0,
    )
    for batch in answers.iter_batches(batch_size=None, batch_format="pyarrow"):
        for answer in _unpacked(batch):
            if isinstance(answer, Exception):
                raise answer
            yield answer


class _Actor:
    def __init__(self, make: Make, device: str, folders: RemoteFolders) -> None:
        self._make = lambda: make(choose_device(device).type, **folders.for_this_node())
        self._function: Callable[[Any], pa.Table] | None = None

    def __call__(self, batch: pa.Table) -> Iterator[pa.Table]:
        """An error that speaks for itself travels as a value, so that Ray doesn't wrap it."""
        try:
            self._function = self._function or self._make()
            for part in _unpacked(batch):
                yield _packed(self._function(part))
        except (InputError, OSError, MemoryError) as error:
            yield _packed(error)


def _packed(value: Any) -> pa.Table:
    return pa.table({"value": pa.array([pickle.dumps(value)], pa.large_binary())})


def _unpacked(batch: Any) -> Iterator[Any]:
    return map(pickle.loads, batch["value"].to_pylist())

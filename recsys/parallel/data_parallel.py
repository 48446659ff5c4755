"""Data parallelism: DDP for the dense weights, and an exchange of rows for sparse tables."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import ClassVar

from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from recsys.core.stopwatch import Stopwatch
from recsys.models.base import Model
from recsys.parallel.group import Group
from recsys.parallel.strategy import GraphScope, Loss, Strategy


class DataParallel(Strategy):
    """Every worker holds the whole model, and takes its slice of each batch."""

    # The all-gather can't be captured: its sizes depend on the other workers' batches.
    graph_scope: ClassVar[GraphScope] = "backward"

    def wrap_loss(self, model: Model, dense: list[nn.Parameter]) -> Loss:
        return _DdpLoss(model, dense, self.group) if dense else Loss(model.loss)

    def average_gradients(self, dense: list[Tensor]) -> None:
        self.group.average(dense)

    def table_gradient(self, table: Tensor, *, has_examples: bool) -> tuple[Tensor, Tensor]:
        ids, rows = super().table_gradient(table, has_examples=has_examples)
        workers = self.group.size
        if ids.device.type != "cpu":  # Counting the distinct ids would make the host wait.
            ids, rows = self.group.gather_rows(ids, rows)
            return ids, rows / workers if workers > 1 else rows
        if workers == 1:
            return ids, rows
        ids, rows = sum_by_id(ids, rows)
        return self.group.gather_rows(ids, rows.div_(workers))

    def before_scoring(self, model: Model) -> None:
        for module in model.modules():
            if isinstance(module, nn.BatchNorm1d):  # The leader's statistics are the ones saved.
                own = {name: value.cpu() for name, value in module.state_dict().items()}
                module.load_state_dict(self.group.broadcast(own))
        model.before_scoring()


def sum_by_id(ids: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct ids, and the sum of each one's rows."""
    ids, inverse = ids.unique(return_inverse=True)
    return ids, rows.new_zeros(len(ids), rows.shape[1]).index_add_(0, inverse, rows)


class _DdpLoss(Loss):
    def __init__(self, model: Model, dense: list[nn.Parameter], group: Group) -> None:
        # Small buckets let the exchange start while the backward pass still runs.
        self.compute = self._ddp = DistributedDataParallel(
            _LossModule(model, dense), gradient_as_bucket_view=True, bucket_cap_mb=1
        )
        weights = [each for name, each in model.named_parameters() if name not in model.shard.names]
        self._timer = _ExchangeTimer(len(weights), group.stopwatch)
        for weight in weights:  # Like DDP's own hooks, these are removed with this object.
            hook = weight.register_post_accumulate_grad_hook(self._timer.on_gradient)
            weakref.finalize(self, hook.remove)

    @contextmanager
    def micro_batch(self, *, is_last: bool) -> Iterator[None]:
        with nullcontext() if is_last else self._ddp.no_sync(), self._timer:
            yield


class _LossModule(nn.Module):
    """What DDP sees: the loss as `forward`, and only the dense parameters."""

    def __init__(self, model: Model, dense: list[nn.Parameter]) -> None:
        super().__init__()
        self.dense = nn.ParameterList(dense)
        self.forward = model.loss


class _ExchangeTimer:
    """Times the wait for DDP, which is what follows the last gradient of a backward pass."""

    def __init__(self, gradients: int, stopwatch: Stopwatch) -> None:
        self._gradients = self._left = gradients
        self._stopwatch = stopwatch

    def __enter__(self) -> None:
        self._left = self._gradients

    def on_gradient(self, _: Tensor) -> None:
        self._left -= 1
        if not self._left:
            self._stopwatch.begin("exchange")

    def __exit__(self, *_: object) -> None:
        if not self._left:
            self._stopwatch.begin("compute")

"""The interface through which training uses several workers, and its form for one device."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Literal

from torch import Tensor, nn

from recsys.models.base import Model
from recsys.models.row_shard import WHOLE, RowShard
from recsys.parallel.group import Group

GraphScope = Literal["step", "backward", "nothing"]


class Loss:
    """A model's loss function, as the step calls it."""

    def __init__(self, compute: Callable[[Any], dict[str, Tensor]]) -> None:
        self.compute = compute

    def micro_batch(self, *, is_last: bool) -> AbstractContextManager[Any]:
        """The context of one forward and backward pass. A step may accumulate several."""
        return nullcontext()


class Strategy:
    """How a model and its batches are spread over a group. By default nothing is exchanged.

    Any method may be a collective, so every worker must make the same calls in the same order.
    """

    graph_scope: ClassVar[GraphScope]
    """How much of a step a CUDA graph can capture. It can't include a collective."""
    shard: RowShard = WHOLE
    """The rows of the item table with which this worker's model is built, loaded and saved."""

    def __init__(self, group: Group, *, model_shards: int = 1) -> None:
        self.group = group
        self.model_shards = model_shards  # the workers that hold one copy of the model together
        self.replicas = group.size // model_shards  # the copies, which divide each batch
        self.replica = group.rank // model_shards  # the part of a batch that this worker takes

    def shard_model(self, model: Model) -> None:
        """Cut a new model's weights down to this worker's part."""

    def wrap_loss(self, model: Model, dense: list[nn.Parameter]) -> Loss:
        """The loss for eager steps. `dense` are the parameters whose gradients are not sparse."""
        return Loss(model.loss)

    def average_gradients(self, dense: list[Tensor]) -> None:
        """Average the replicas' gradients in place, after a pass without the wrapped loss."""

    def table_gradient(self, table: Tensor, *, has_examples: bool) -> tuple[Tensor, Tensor]:
        """Clear a sparse table's gradient, and return its mean over the replicas: ids and rows.

        The rows of a repeated id add up.
        """
        grad, table.grad = table.grad, None
        assert grad is not None, "a table must be read in every step"
        own = slice(None) if has_examples else slice(0)  # A filler example updates no row.
        return grad._indices()[0, own], grad._values()[own]

    def finish_gradients(self, dense: list[Tensor], table_norms: dict[str, Tensor]) -> Tensor:
        """Make any last exchange of `dense` in place. Returns the whole gradient's norm."""
        return nn.utils.get_total_norm([*dense, *table_norms.values()])

    def gather_weight(self, name: str, own: Tensor) -> Tensor:
        """The whole of a weight, or of one of its moments. Only the leader need get its values."""
        return own

    def shard_weight(self, name: str, whole: Tensor) -> Tensor:
        """This worker's part of a weight, or of one of its moments."""
        return whole

    def state_dict(self, model: Model) -> dict[str, Tensor]:
        """The model's weights for saving. All are gathered, except a sharded table's rows."""
        return {name: self.gather_weight(name, own) for name, own in model.state_dict().items()}

    def load_state_dict(self, model: Model, state: dict[str, Tensor]) -> None:
        model.load_state_dict({name: self.shard_weight(name, each) for name, each in state.items()})

    def before_scoring(self, model: Model) -> None:
        """Ready any model in eval mode, so that each worker can score examples on its own."""
        model.before_scoring()


class SingleDevice(Strategy):
    """One process, outside any process group."""

    graph_scope = "step"

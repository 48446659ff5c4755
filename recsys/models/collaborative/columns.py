"""How a graph model reaches the columns of its table that other workers hold."""

from collections.abc import Sequence

from torch import Tensor


class Columns:
    """The table's columns, all on this worker. A subclass spreads them over several.

    Any method may be a collective, so every worker must make the same calls in the same order.
    """

    rank = 0
    workers = 1

    def join(self, own: Tensor) -> Tensor:
        """All-gather the rows' columns. It is differentiable."""
        return own

    def total(self, own: Tensor) -> Tensor:
        """All-reduce a sum over the workers. It is differentiable."""
        return own

    def to_rows(self, own: Tensor, counts: Sequence[int]) -> Tensor:
        """Re-shard from columns to rows: worker n gets `counts[n]` rows with all their columns."""
        return own

    def to_columns(self, rows: Tensor, counts: Sequence[int]) -> Tensor:
        """Undo `to_rows`: this worker's columns of all the rows."""
        return rows


WHOLE = Columns()

"""Choose how a model is spread over a group of workers."""

from recsys.models.catalogue_encoder import CatalogueConfig
from recsys.parallel.data_parallel import DataParallel
from recsys.parallel.group import Group
from recsys.parallel.sharded_table import ShardedTable
from recsys.parallel.split_columns import SplitColumns
from recsys.parallel.strategy import SingleDevice, Strategy
from recsys.settings.run_settings import Settings

# Tables up to this size, with their Adam state, are replicated. The limit is higher on a GPU, where
# sharding makes the host wait for each exchange.
_MOST_COPIED_BYTES = {"cpu": 2**30, "cuda": 2**32}
# From this many workers on, sharding at least halves the rows that each one receives and updates.
_MANY_WORKERS = 5
# Under a sharded table every worker encodes every evaluated example. With this many items, that
# costs little beside scoring them.
_MANY_ITEMS = 250_000


def choose_strategy(settings: Settings, group: Group, items: int) -> Strategy:
    if not group.distributed:
        return SingleDevice(group)
    if _shards_table(settings, group, items):
        return ShardedTable(group, settings.model_type.item_tables)
    width = settings.model_type.splittable_width(settings.model)
    if isinstance(settings.model, CatalogueConfig) and settings.model.features:
        width = 0  # Id dropout must hide all of an item's columns at once.
    return SplitColumns(group, width) if 1 < group.size <= width else DataParallel(group)


def _shards_table(settings: Settings, group: Group, items: int) -> bool:
    row = settings.model_type.shardable_bytes(settings.model)
    if not (row and settings.model_type.item_tables) or not 1 < group.size <= items:
        return False
    if settings.train.shard_table is not None:
        return settings.train.shard_table
    is_faster = group.size >= _MANY_WORKERS and items >= _MANY_ITEMS
    return is_faster or row * items > _MOST_COPIED_BYTES[group.device.type]

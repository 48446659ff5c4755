"""List a catalogue column's values, to suggest them for `where` and to catch typos."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches

import numpy as np
import pyarrow.compute as pc

from recsys.core.errors import quoted
from recsys.data.catalogue.cells import flattened, whole
from recsys.data.catalogue.table import Catalogue
from recsys.data.column_names import plain

_CHECKED = 20  # most values checked per request; each scans the catalogue
_COMPARED = 500  # how many of a column's commonest values may be suggested
_LONGEST = 60  # characters that are compared
_NAMED = 5


def common_values(catalogue: Catalogue, column: str, count: int) -> list[str]:
    """Return a column's commonest values or tags, as text."""
    counts = pc.value_counts(flattened(whole(catalogue.values[column]))[1].drop_null())
    order = np.argsort(-counts.field("counts").to_numpy(), kind="stable")[:count]
    return list(counts.field("values").take(order).cast("string").to_pylist())


def unmatched_values(catalogue: Catalogue, where: Mapping[str, Sequence[str]]) -> list[str]:
    """Return a message for each of the first values of `where` that no row has."""
    pairs = [(column, value) for column, values in where.items() for value in values][:_CHECKED]
    lacking = [pair for pair in pairs if not catalogue.matching({pair[0]: [pair[1]]}).any()]
    return [
        f"No row of the catalogue has {quoted(value)} in {quoted(column)}."
        + _advice(catalogue, column, value)
        for column, value in lacking[:_NAMED]
    ]


def _advice(catalogue: Catalogue, asked: str, value: str) -> str:
    names = [each.name for each in catalogue.columns.others if each.kind != "vector"]
    names = [asked] if asked in names else [name for name in names if plain(name) == plain(asked)]
    if not names or not (values := common_values(catalogue, names[0], _COMPARED)):
        return ""
    spelled = {each[:_LONGEST].lower(): each for each in reversed(values)}
    if nearest := get_close_matches(value[:_LONGEST].lower(), spelled, n=1, cutoff=0.75):
        return f" Did you mean {quoted(spelled[nearest[0]])}?"
    return f" Its commonest values are {', '.join(map(quoted, values[:_NAMED]))}."

"""Escape ids in a CSV file of recommendations, so that it is safe to open and reads back exactly.

A spreadsheet would evaluate an id such as `=1+1`, even in quotes, unless an apostrophe leads.
"""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

COLUMNS = ["rank", "item", "score"]
"""The columns that follow the user or session column."""

_OPTIONAL = {"title", "reason", "reason_item", "source"}
_FORMULA = r"('* *[-=+@\t\r\n])"
_NUMBER = r"^[-+]?\d+(\.\d+)?$"

ESCAPED = f"^'{_FORMULA}"
"""Matches the start of an escaped id. Its first group is the start of the id itself."""


def is_header(names: Sequence[str]) -> bool:
    """Whether a file with these columns is one that recsys wrote."""
    return list(names[1:4]) == COLUMNS and set(names[4:]) <= _OPTIONAL


def escaped(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """Put an apostrophe before each id that is a formula, or that looks like an escaped one."""
    guarded = pc.replace_substring_regex(ids, f"^{_FORMULA}", r"'\1", max_replacements=1)
    return pc.if_else(pc.match_substring_regex(ids, _NUMBER), ids, guarded)

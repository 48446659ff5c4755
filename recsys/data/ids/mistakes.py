"""Refuse a filter whose unknown ids look like known ones that were damaged or run together."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

from recsys.core.errors import InputError
from recsys.data.ids.tables import Table
from recsys.data.ids.values import GROUPED, id_of, plain
from recsys.data.vocabulary import Vocabulary

_SEPARATORS = frozenset(",;|\t\r\n\x01 \u00a0[](){}<>\"'#")
_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d\d|\d[.,]\d+[eE]\d\d")
_DIGITS = frozenset("0123456789")

_Problems = Iterator[tuple[str, str]]


def check_ids(table: Table, column: int, ids: list[str], items: Vocabulary) -> None:
    """Check the `ids` of a table's column for damage. An id that is merely unknown passes."""
    unknown = [plain(id_) for id_ in ids if id_ not in items]
    if not unknown:
        return
    problems = [_joined(unknown, items), _garbled(table, ids, unknown, items)]
    numbers = (cell for cell in table.columns[column] if not isinstance(cell, str) and id_of(cell))
    if table.encoding or next(numbers, None) is not None:
        problems.append(_reformatted(ids, unknown, items))
    if len(unknown) == len(ids):
        problems.append(_of_another_kind(table, unknown, items))
    _refuse(table, problems)


def check_spelling(table: Table, lacking: Vocabulary) -> None:
    """Raise if a one-column table has mangled spellings of the ids in `lacking`."""
    ids = list(table.columns[0])
    _refuse(table, [_garbled(table, ids, ids, lacking), _reformatted(ids, ids, lacking)])


def _refuse(table: Table, problems: list[_Problems]) -> None:
    for each in problems:
        for id_, problem in each:
            raise InputError(f"{table.name} has {id_[:60]!r}, {problem}.")


def _joined(unknown: list[str], items: Vocabulary) -> _Problems:
    """Find cells like `17,18`, in which a known id is joined to others by a separator."""
    separators = re.escape("".join(sorted(_SEPARATORS - items.characters)))
    splitter = re.compile(f"[{separators}\0]" + ("" if ":" in items.characters else "|::"))
    for id_ in filter(splitter.search, unknown):
        for part in splitter.split(id_):
            if part and part != id_ and part in items:
                advice = "Give each id alone: in a file, one id on each line"
                yield id_, f"which is not an id but contains the id {part!r}. {advice}"


def _garbled(table: Table, ids: list[str], unknown: list[str], items: Vocabulary) -> _Problems:
    """Find ids whose letters were lost in saving, or were read in the wrong encoding."""
    if all(map(str.isascii, items.characters)):
        return
    for id_ in unknown:
        if re.search("[?\ufffd]", id_) and (twin := _ids_by(items, _ascii).get(_ascii(id_))):
            yield id_, f"which may be {twin!r} without its letters. Save the list as UTF-8"
    if table.encoding and not table.encoding.startswith("utf"):
        foreign = [id_ for id_ in ids if not id_.isascii()]
        if foreign and not any(id_ in items for id_ in foreign):
            problem = f"when read as {table.encoding}, and the model knows no such id"
            yield foreign[0], f"{problem}. Save the file as UTF-8"


def _reformatted(ids: list[str], unknown: list[str], items: Vocabulary) -> _Problems:
    """Find ids that were formatted as numbers, in the list or in the log."""
    advice = "Write the ids as the log has them, as text"
    list_has_zeros = any(map(_is_padded, ids))
    for id_ in unknown:
        if _ROUNDED.fullmatch(id_):
            yield id_, f"a number that has lost digits. {advice}"
        elif GROUPED.fullmatch(id_):
            for twin in (re.sub(r"\D", "", id_), id_.removesuffix(".000")):
                if twin in items:
                    yield id_, f"which may be the model's {twin!r}. {advice}"
        elif id_.isdecimal():
            padded, bare = _padded(items), id_.lstrip("0")
            if not list_has_zeros and bare in padded:
                yield id_, f"which may be the model's {padded[bare]!r} without its zeros. {advice}"
            if not padded and bare in items:
                yield id_, f"which may be the model's {bare!r} with zeros before it. {advice}"


def _of_another_kind(table: Table, ids: list[str], items: Vocabulary) -> _Problems:
    """If no id is known, find ids in the wrong letter case, or text where ids are numbers."""
    for id_ in ids:
        if twin := _ids_by(items, str.casefold).get(id_.casefold()):
            yield id_, f"where the model has {twin!r}. Letter case counts in ids"
    if table.encoding and items.characters <= _DIGITS and not any(map(str.isdecimal, ids)):
        yield ids[0], f"and no id like the model's, which are numbers like {items.example!r}"


def _is_padded(id_: str) -> bool:
    return len(id_) > 1 and id_[0] == "0" and id_.isdecimal()


def _ascii(id_: str) -> str:
    return re.sub(r"[^\x00-\x7f]", "?", id_)


@lru_cache(maxsize=2)
def _padded(items: Vocabulary) -> dict[str, str]:
    """Map `123` to `00123`, for each id with leading zeros."""
    return {id_.lstrip("0"): id_ for id_ in items.ids.to_pylist() if _is_padded(id_)}


@lru_cache(maxsize=2)
def _ids_by(items: Vocabulary, key: Callable[[str], str]) -> dict[str, str]:
    return {key(id_): id_ for id_ in items.ids.to_pylist()}

"""Read a file of settings: YAML or JSON, with nested or dotted keys."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from recsys.core import limits
from recsys.core.errors import InputError, quoted
from recsys.storage import files

_TOO_DEEP = f"more than {limits.NESTING} levels of nesting"
_TOO_MANY = f"more than {limits.SETTINGS_VALUES:,} keys and values"


def flatten(values: Mapping[Any, Any]) -> dict[str, Any]:
    """Turn nested keys into dotted ones: `{"model": {"dim": 64}}` into `{"model.dim": 64}`."""
    flat: dict[str, Any] = {}
    for count, (path, value) in enumerate(_entries(values, ()), 1):
        if count > limits.SETTINGS_VALUES:
            raise InputError(f"The settings have {_TOO_MANY}.")
        if len(path) > limits.NESTING:
            raise InputError(f"The settings have {_TOO_DEEP}.")
        if not isinstance(value, Mapping):
            flat[".".join(path)] = value
    return flat


def _entries(
    values: Mapping[Any, Any], parents: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield each value of a nested mapping, with the keys that lead to it."""
    for key, value in values.items():
        yield (path := (*parents, str(key))), value
        if isinstance(value, Mapping):
            yield from _entries(value, path)


class _Loader(yaml.CSafeLoader):
    """A YAML loader that refuses a duplicate key, where PyYAML would keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        if twice := [key for key, count in keys.items() if count > 1]:
            raise ValueError(f"it has {twice[0]} twice.")
        return super().construct_mapping(node, deep)


def _check_size(data: bytes) -> None:
    """Refuse a document that is too large or too deep with its aliases written out.

    It reads the parser's events, so nothing is built, and it stops at the first one too many.
    """
    count = 0
    enclosing: list[tuple[str | None, int]] = []  # each open collection's anchor, and the count
    deepest = [0]  # the deepest level within the document, and within each open collection
    anchored: dict[str | None, tuple[int, int]] = {}  # the size and the height of each
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            anchored[event.anchor] = (0, limits.NESTING)  # It can't hold itself.
            enclosing.append((event.anchor, count))
            deepest.append(len(enclosing))
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, before), level = enclosing.pop(), deepest.pop()
            anchored[anchor] = count - before, level - len(enclosing)
            deepest[-1] = max(deepest[-1], level)
        elif isinstance(event, yaml.AliasEvent):
            size, height = anchored.get(event.anchor, (1, 0))
            deepest[-1] = max(deepest[-1], len(enclosing) + height)
            count += size
        elif isinstance(event, yaml.ScalarEvent):
            if len(event.value) > limits.SETTING_CHARACTERS:
                most = f"{limits.SETTING_CHARACTERS:,} characters"
                raise ValueError(f"{quoted(event.value)} has more than {most}.")
            count += 1
        if deepest[-1] > limits.NESTING:
            raise ValueError(f"it has {_TOO_DEEP}.")
        if count > limits.SETTINGS_VALUES:
            raise ValueError(f"it has {_TOO_MANY}, with any aliases written out.")


def read_mapping(path: files.StoragePath, example: str) -> dict[Any, Any]:
    """Read a YAML or JSON mapping. `example` is a valid line, for the error message."""
    data = files.read_at_most(path, limits.SETTINGS_BYTES)
    with files.reading(path):
        try:
            _check_size(data)
        except yaml.reader.ReaderError as error:
            raise ValueError(f"byte {error.position} is not text. Save it as UTF-8.") from None
        values = yaml.load(data, _Loader) or {}
    if not isinstance(values, dict):
        raise InputError(
            f"{path} must map settings to values, like `{example}`, with a space after the colon."
        )
    return values


def read_settings(path: files.StoragePath) -> dict[str, Any]:
    values = read_mapping(path, "train.lr: 0.001")
    # A group whose lines are all commented out is null.
    return flatten({k: v for k, v in values.items() if v is not None or "." in str(k)})

"""Settings as users write them: in YAML or JSON, nested or with dotted keys."""

import json
from collections.abc import Mapping
from typing import Any

import yaml

from recsys import files
from recsys.errors import InputError


def flatten(values: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """`{"model": {"dim": 64}}` means the same as `{"model.dim": 64}`."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


class _Loader(yaml.SafeLoader):
    """Refuses a key that occurs twice, of which YAML would keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [str(key.value) for key, _ in node.value]
        if twice := next((key for key in keys if keys.count(key) > 1), None):
            raise ValueError(f"it has {twice} twice.")
        return super().construct_mapping(node, deep)


def read_mapping(path: files.Place, example: str) -> dict[Any, Any]:
    """A YAML or JSON file."""
    with files.reading(path):
        # Keys and values are ASCII, so only a comment can hold a byte that fails to decode.
        data = files.read_bytes(path)
        text = data.decode(json.detect_encoding(data), errors="replace")
        values = yaml.load(text.expandtabs(), _Loader) or {}
    if not isinstance(values, dict):
        raise InputError(
            f"{path} must map settings to values, like `{example}`, with a space after the colon."
        )
    return values


def read_settings(path: files.Place) -> dict[str, Any]:
    values = read_mapping(path, "train.lr: 0.001")
    with files.reading(path):  # A group whose lines are all commented out is null.
        return flatten({k: v for k, v in values.items() if v is not None or "." in str(k)})

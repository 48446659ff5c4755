"""Warnings, which are logged and also listed in the result of the call that gave them."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec

from recsys.core.errors import shortened

P = ParamSpec("P")

PREFIX = "Warning: "

_log = logging.getLogger(__name__)
_open_lists: ContextVar[tuple[list[str], ...]] = ContextVar("open_lists", default=())


def warn(text: str, *values: object) -> None:
    """Log and collect the warning `text % values`. Within one public call, repeats are dropped."""
    text, lists = shortened(text % values if values else text), _open_lists.get()
    if not (lists and text in lists[0]):
        _log.warning("%s%s", PREFIX, text)
    for texts in lists:
        if text not in texts:
            texts.append(text)


def warnings_so_far() -> list[str]:
    """The warnings of the innermost `collecting` block."""
    return [text for texts in _open_lists.get()[-1:] for text in texts]


@contextmanager
def collecting() -> Iterator[list[str]]:
    """Collect this thread's warnings within the block into the yielded list."""
    texts: list[str] = []
    token = _open_lists.set((*_open_lists.get(), texts))
    try:
        yield texts
    finally:
        _open_lists.reset(token)


def lists_warnings(function: Callable[P, dict[str, Any]]) -> Callable[P, dict[str, Any]]:
    """Add a call's warnings to any that its result has under the key `warnings`."""

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> dict[str, Any]:
        with collecting() as texts:
            result = function(*arguments, **options)
        return result | {"warnings": list(dict.fromkeys([*result.get("warnings", ()), *texts]))}

    return call

"""Name an argument in a message as the caller writes it: `items=` or `--items`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_spell: ContextVar[Callable[[str], str]] = ContextVar("spell", default="{}=".format)


def argument(keyword: str) -> str:
    """Return the current caller's name for a keyword of the Python API."""
    return _spell.get()(keyword)


@contextmanager
def arguments_spelled(spell: Callable[[str], str]) -> Iterator[None]:
    """Within the block, messages call each keyword `spell(keyword)`."""
    token = _spell.set(spell)
    try:
        yield
    finally:
        _spell.reset(token)

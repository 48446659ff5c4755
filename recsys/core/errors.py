"""The errors that users see. The command line prints their messages without a traceback."""

import errno
import os
import reprlib
from collections.abc import Iterable
from difflib import get_close_matches

from recsys.core.limits import MESSAGE_CHARACTERS

_BRIEF = reprlib.Repr()
_BRIEF.maxlevel, _BRIEF.maxstring, _BRIEF.maxother = 2, 100, 100


class InputError(Exception):
    """The caller's files, options or settings can't be used."""

    def __init__(self, message: str) -> None:
        super().__init__(shortened(message))


class DivergedError(InputError):
    """A loss, a gradient, an ODE state or a score is not finite."""


class StoreError(OSError):
    """An object store or the driver's disk can't be reached. A retry may succeed."""


def quoted(value: object) -> str:
    """The `repr` of a user's value for a message, with most of a large one left out."""
    return _BRIEF.repr(value)


def shortened(message: str) -> str:
    """Leave out the middle of a very long message. Its ends say what is wrong and what to do."""
    if len(message) <= MESSAGE_CHARACTERS:
        return message
    end = MESSAGE_CHARACTERS // 10
    return f"{message[:end]} ... {message[-end:]}"


def is_full_disk(error: BaseException) -> bool:
    """Whether an error means a full disk, by its text: safetensors and DuckDB keep no errno."""
    return any(os.strerror(number) in str(error) for number in (errno.ENOSPC, errno.EDQUOT))


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Build the error for a name that is not among `known`, with the nearest one."""
    choices = sorted(known)
    qualified = [choice for choice in choices if choice.endswith(f".{name}")]
    if nearest := qualified or get_close_matches(name, choices, n=1, cutoff=0.8):
        return InputError(f"Unknown {kind} {quoted(name)}. Did you mean {nearest[0]!r}?")
    listed = f"Choose from: {', '.join(choices)}." if choices else "There are none."
    return InputError(f"Unknown {kind} {quoted(name)}. {listed}")

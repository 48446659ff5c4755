"""Turn one value into the text of an id."""

import re
import unicodedata
from collections.abc import Collection
from decimal import Decimal
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.core.errors import InputError

GROUPED = re.compile(r"\d{1,3}([,.' \u00a0\u202f]\d{3})+")
"""A number with thousands separators."""

_SIMPLE = re.compile(r"[\w/:-]+", re.ASCII)
_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,30})\.\d{1,30}([eE]\+\d\d)?")
_KEPT_AS_TEXT = re.compile(r"""="(.*)"|'([-=+@\d].*)""")  # as spreadsheets protect an id
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))
_MISSING_TYPES = ("NoneType", "NAType", "NaTType", "MaskedConstant")


def id_of(value: Any) -> str | None:
    """Convert a value to an id, as a log's reader does: 17.0 is `17`. A missing value is None."""
    if isinstance(value, str):
        return str.__str__(value) or None
    if isinstance(value, pa.Scalar):
        return id_of(value.as_py())
    if type(value).__name__ in _MISSING_TYPES:
        return None
    if (isinstance(value, np.ndarray) or _is_tensor(value)) and not value.ndim:
        return id_of(as_array(value)[()])
    if isinstance(value, bool | np.bool_):
        raise InputError(f"{value} is not an id. Give the ids themselves, not a mask.")
    if isinstance(value, Integral):
        return str(int(value))
    if isinstance(value, float | np.floating):
        return _of_float(value)
    if isinstance(value, Decimal):
        return None if value.is_nan() else re.sub(r"\.0+$", "", f"{value:f}")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace") or None
    if isinstance(value, Collection) or str(value) == object.__repr__(value):
        raise InputError(f"{repr(value)[:60]} is not an id. An id is text or a number.")
    return str(value)  # such as a UUID


def as_array(values: Any) -> Any:
    """Convert a tensor to a NumPy array. Anything else is returned as it is."""
    if not _is_tensor(values):
        return values
    if values.is_floating_point() and values.element_size() < 4:
        raise InputError(f"A tensor of {values.dtype} can't hold ids exactly. Give integers.")
    return values.numpy(force=True)


def plain(id_: str) -> str:
    """Strip what programs add when they save an id: ` 17 `, `17.0` and `'17` are `17`."""
    if _SIMPLE.fullmatch(id_):
        return id_
    text = unicodedata.normalize("NFC", id_).translate(_INVISIBLE).strip()
    if kept := _KEPT_AS_TEXT.fullmatch(text):
        return kept[1] or kept[2] or ""
    if _DECIMAL.fullmatch(text) and not GROUPED.fullmatch(text):
        number = Decimal(text)
        has_all_digits = int(number.as_tuple().exponent) <= 0
        if has_all_digits and number == int(number):
            return str(int(number))
    return text


def _is_tensor(value: Any) -> bool:
    return hasattr(type(value), "element_size")  # Preparing a log doesn't import torch.


def _of_float(value: float | np.floating[Any]) -> str | None:
    if np.isnan(value):
        return None
    if abs(float(value)) > 2 ** (np.finfo(type(value)).nmant + 1):
        raise InputError(f"{value} is a float that has lost digits. Give ids as text or integers.")
    return str(int(value)) if value == int(value) else str(value)

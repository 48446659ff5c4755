"""Read and write JSON documents that carry a format version."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from recsys.core.errors import InputError
from recsys.core.limits import DOCUMENT_BYTES, NESTING
from recsys.storage.files import StoragePath, read_at_most, reading, replacing

if TYPE_CHECKING:
    from pydantic import BaseModel


Document = TypeVar("Document", bound="BaseModel")


def write_document(path: StoragePath, document: "BaseModel", format_version: int) -> None:
    with replacing(path) as partial:
        partial.write_text(as_json(document, format_version))


def as_json(document: "BaseModel", format_version: int) -> str:
    values = {"format_version": format_version, **document.model_dump(mode="json")}
    return json.dumps(values, indent=2) + "\n"


def _parse_json(data: bytes) -> Any:
    """Parse JSON, and refuse it if it has more than `NESTING` levels."""
    with suppress(RecursionError):
        level = [values := json.loads(data)]
        for _ in range(NESTING + 1):
            nested = [each for each in level if isinstance(each, dict | list)]
            if not nested:
                return values
            level = [v for each in nested for v in (each.values() if type(each) is dict else each)]
    raise TypeError(f"it has more than {NESTING} levels of nesting.")


def read_document(
    path: StoragePath,
    type_: type[Document],
    format_version: int,
    migrate: Callable[[Any], None] | None = None,
) -> Document:
    """Read a JSON file of `format_version`, or of an earlier one that `migrate` updates."""
    from pydantic import ValidationError  # imported late, to keep `--help` fast

    with reading(path):
        values = _parse_json(read_at_most(path, DOCUMENT_BYTES))
        if "format_version" not in values:
            raise InputError(f"{path} was not written by recsys: it has no format_version.")
        if values["format_version"] > format_version:
            raise InputError(
                f"{path} has format version {values['format_version']}, and this recsys reads "
                f"up to {format_version}. Upgrade recsys."
            )
        if migrate:
            migrate(values)
        try:
            return type_.model_validate(values)
        except ValidationError as error:
            [first, *_] = error.errors()
            raise TypeError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}.") from None

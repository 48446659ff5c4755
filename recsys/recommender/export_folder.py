"""A folder of exports, with a subfolder for each, which `serve` follows and `retrain` adds to."""

from collections.abc import Callable
from datetime import UTC, datetime

from pydantic import AwareDatetime, BaseModel

from recsys.core.errors import InputError
from recsys.runs.layout import CONFIG, EXPERIMENT, EXPORT, FORMAT_VERSION, SEARCH
from recsys.storage import files
from recsys.storage.documents import read_document
from recsys.storage.files import StoragePath

_UNDATED = datetime.min.replace(tzinfo=UTC)


class _Dated(BaseModel):
    created: AwareDatetime | None = None


def model_in(path: StoragePath) -> StoragePath:
    """The newest export in a folder of exports. Any other path is returned as it is."""
    return next(iter(list_exports(path)), path) if may_hold_exports(path) else path


def may_hold_exports(path: StoragePath) -> bool:
    """Whether a path could be a folder of exports: it is no run, search or experiment."""
    return not any((path / marker).is_file() for marker in (CONFIG, SEARCH, EXPERIMENT))


def list_exports(
    folder: StoragePath, date_damaged: Callable[[StoragePath], datetime | None] = lambda _: None
) -> list[StoragePath]:
    """List the complete exports in a folder, newest first, with undated ones last.

    `date_damaged` may give a date to an export whose `export.json` can't be read.
    """

    def order(export: StoragePath) -> tuple[datetime, str]:
        try:
            created = created_at(export)
        except InputError:
            created = date_damaged(export)
        return created or _UNDATED, export.name

    return sorted(filter(is_whole_export, files.children(folder)), key=order, reverse=True)


def is_whole_export(path: StoragePath) -> bool:
    """Whether an export was written completely. It doesn't check for later damage."""
    return (path / CONFIG).is_file() and (path / EXPORT).is_file()


def created_at(export: StoragePath) -> datetime | None:
    """When an export was written. None if it is of format 1."""
    return read_document(export / EXPORT, _Dated, FORMAT_VERSION).created

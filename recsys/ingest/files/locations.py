"""Find the files of a log: by path, address, glob, folder or zip archive."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeAlias
from zipfile import ZipFile

import pyarrow as pa
from fsspec.implementations.arrow import ArrowFSWrapper
from pyarrow import fs

from recsys.core.errors import InputError
from recsys.data.dataset import CONTENT
from recsys.data.frames import arrow_table
from recsys.data.layouts import Layout
from recsys.ingest.files.log_file import LogFile, check_expansion
from recsys.storage import files
from recsys.storage.remote import file_system

_HIDDEN = re.compile(r"(^|/)[._]|manifest(\.json)?$")  # like _SUCCESS and .part-0.crc
_NOTES = re.compile(
    r"""(^|/)(read[ _-]?me|licen[cs]e|changelog|~\$)[^/]*$ | (^|/)(notes\.txt|thumbs\.db|\w+sums)$
    | \.(md|rst|pdf|html?|docx?|png|jpe?g|py|ipynb|sql|sh|ya?ml|ini|md5|sha\d+)$""",
    re.IGNORECASE | re.VERBOSE,
)
_TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}
_EMPTY_ARCHIVE = 512  # bytes, at most

Log: TypeAlias = list[LogFile] | pa.Table


def find_log(log: Any, layout: Layout) -> Log:
    """The files that paths or addresses name, or the Arrow table of a frame."""
    places = log if isinstance(log, list | tuple) and log else [log]
    if not all(isinstance(place, str | os.PathLike) for place in places):
        return arrow_table(log)
    named = (file for place in places for file in _files(os.fspath(place)))
    found = {str(file): file for each in named for file in _members(each)}
    if layout.lines == "sessions":
        for file in list(found.values()):
            found.pop(str(file.times_file()), None)
    return list(found.values())


def _files(place: str) -> list[LogFile]:
    if "://" in place:
        root = LogFile(*file_system(place), place.partition("://")[0] + "://")
    else:
        root = LogFile(fs.LocalFileSystem(), str(files.storage_path(place)))
    with files.reading(root):
        base, matches = root.path, [root.system.get_file_info(root.path)]
        if matches[0].is_file:
            return [root]
        if matches[0].type == fs.FileType.NotFound:
            if not glob.has_magic(root.path):
                raise InputError(f"{root} does not exist.")
            base = re.split(r"[^/]*[*?[]", root.path)[0]
            matches = root.system.get_file_info(ArrowFSWrapper(root.system).glob(root.path))
        paths = {
            info.path
            for match in matches
            for info in _within(replace(root, path=match.path), match)
            if info.is_file
            and not _HIDDEN.search(info.path[len(base) :])
            and _has_bytes(root, info)
        }
    if not (found := _in_order(root, paths)):
        raise InputError(f"{root} matches no file that has rows.")
    return found


def _members(file: LogFile) -> list[LogFile]:
    """The files in a zip archive, which is read like a folder. Any other file stands for itself."""
    if file.suffix != ".zip":
        return [file]
    with files.reading(file):
        archive = ZipFile(file.stored())
        check_expansion(file, file.size(), sum(each.file_size for each in archive.infolist()))
    paths = {each.filename for each in archive.infolist() if each.file_size}
    root = replace(file, scheme=f"{file}/", archive=archive)
    if not (found := _in_order(root, {path for path in paths if not _HIDDEN.search(path)})):
        raise InputError(f"{file} holds no file that has rows.")
    return found


def _in_order(root: LogFile, paths: set[str]) -> list[LogFile]:
    """Return the files in natural order, or none if all are READMEs or the like."""
    notes = set(filter(_NOTES.search, paths))
    ordered = sorted(paths, key=_natural) if notes < paths else []
    return [replace(root, path=path, is_note=path in notes) for path in ordered]


def _within(place: LogFile, info: fs.FileInfo) -> Iterator[fs.FileInfo]:
    if info.type != fs.FileType.Directory:
        yield info
        return
    inside = place.system.get_file_info(fs.FileSelector(place.path, recursive=True))
    for each in inside:
        if CONTENT.fullmatch(each.base_name):
            raise InputError(
                f"{place} is read as a log, but it holds a dataset ({each.path}). Name the log's "
                "own files, with a pattern like 'logs/*.csv'."
            )
        if kind := _TABLE_LOGS.get(each.base_name):
            raise InputError(
                f"{place} holds a {kind} table, whose files include deleted and replaced rows. "
                "Export it as Parquet."
            )
    yield from inside


def _has_bytes(root: LogFile, info: fs.FileInfo) -> bool:
    if not 0 < info.size <= _EMPTY_ARCHIVE:
        return bool(info.size)
    with files.reading(file := replace(root, path=info.path)), file.open() as stream:
        return bool(stream.read(1))


def _natural(path: str) -> list[str]:
    """A sort key by which `part-2` comes before `part-10`."""
    return [part.zfill(32) if part.isdigit() else part for part in re.split(r"(\d+)", path)]

"""Copy a text file, from anywhere and however it was saved, as plain UTF-8."""

import io
import re
from pathlib import Path

import chardet

from recsys import files
from recsys.data.logs.locations import LogFile
from recsys.errors import InputError
from recsys.warning_list import warn

MAX_LINE = 2**24
_BLOCK = 2**20
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_SPACES = re.compile(r"\n +(?=\n|\Z)")


def copy_text(file: LogFile, encoding: str | None, copy: Path) -> Path:
    """Lines keep their numbers and all end in \\n. Bytes that aren't text stay, to be refused."""
    with files.reading(file):
        encoding = encoding or encoding_of(file)
        text = io.TextIOWrapper(file.open(), encoding, errors="surrogateescape")
    with text, copy.open("w", encoding="utf-8", errors="surrogateescape", newline="") as out:
        lines = 0
        while True:
            with files.reading(file):
                block, rest = text.read(_BLOCK), text.readline(MAX_LINE)
            if not block:
                return copy
            lines += block.count("\n") + 1
            if len(block.rpartition("\n")[2]) + len(rest) >= MAX_LINE:
                raise InputError(f"{file}, line {lines}: a line may have {MAX_LINE >> 20} MB.")
            out.write(_SPACES.sub("\n", f"\n{block}{rest}".replace("\ufeff", ""))[1:])


def encoding_of(file: LogFile, usual: str | None = None) -> str:
    """Text that isn't Unicode is in the `usual` encoding, which is that of an earlier log."""
    with file.open() as stream:
        guess = chardet.detect(stream.read(_BLOCK), max_bytes=_BLOCK, include_encodings=_ENCODINGS)
    found = (guess["encoding"] or "ascii").lower()
    if usual and not found.startswith("utf") and not usual.startswith("utf"):
        return usual
    if found == "windows-1252":
        advice = "If it isn't, save it as UTF-8 or, for a log, give --encoding."
        warn("%s is read as Windows-1252. %s", file, advice)
    return found.replace("ascii", "utf-8")  # It saw only the start.

"""Copy a text file as plain UTF-8."""

import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

import chardet

from recsys.core.errors import InputError
from recsys.storage import files

MAX_LINE = 2**24
WESTERN = "cp1252"

_BLOCK = 2**20
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", WESTERN]
_SPACES = re.compile(r"\n +(?=\n|\Z)")
_JSON = re.compile(r"""\s*(\{\s*["}] | \[\s*([]\["{] | -?[\d.]+\s*[],] | null))""", re.VERBOSE)


class Text(NamedTuple):
    path: Path  # of the copy
    encoding: str  # of the original
    is_json: bool


def copy_text(name: str, path: Path, code_page: str | None, copy: Path) -> Text:
    """Copy a file that is in Unicode or else in the `code_page`, by default Windows-1252.

    Lines keep their numbers, and all end in \\n.
    """
    with files.reading(name):
        encoding = _encoding(path, code_page)
        with path.open(encoding=encoding, errors="surrogateescape") as text, copy.open("wb") as out:
            lines, is_json = 1, False
            while start := text.read(_BLOCK):
                block = start + text.readline(MAX_LINE)
                block = _SPACES.sub("\n", "\n" + block.replace("\ufeff", ""))[1:]
                is_json = is_json or bool(not out.tell() and _JSON.match(block))
                if not is_json and len(block) - block.rfind("\n", 0, -1) > MAX_LINE:
                    line = lines + start.count("\n")
                    raise InputError(f"{name}, line {line}: a line may have {MAX_LINE >> 20} MB.")
                try:
                    out.write(block.encode())
                except UnicodeEncodeError as error:
                    line = lines + block.count("\n", 0, error.start)
                    near = block[max(error.start - 200, 0) : error.start + 2000]
                    advice = encoding_advice(near.encode(encoding, "surrogateescape"))
                    raise InputError(
                        f"{name}, line {line}: this is not {encoding}. {advice}"
                    ) from None
                lines += block.count("\n")
    return Text(copy, encoding, is_json)


def encoding_advice(sample: bytes) -> str:
    """What to tell a user whose file, of which this is a part, was read in a wrong encoding."""
    guess = chardet.detect(sample)["encoding"]
    return f"Save it as UTF-8, or name its encoding with --encoding. It may be {guess}."


def _encoding(path: Path, code_page: str | None) -> str:
    with path.open("rb") as file:
        start = file.read(_BLOCK)
        blocks = iter(partial(file.read, _BLOCK), b"") if start.isascii() else ()
        sample = next((block for block in blocks if not block.isascii()), start)
    guess = chardet.detect(sample, max_bytes=_BLOCK, include_encodings=_ENCODINGS)
    found = str(guess["encoding"]).lower()
    if found.startswith("utf") and not (code_page or "").startswith("utf"):
        return found
    return code_page or ("utf-8" if found == "ascii" else WESTERN)

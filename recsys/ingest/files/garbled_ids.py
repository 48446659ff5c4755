"""Refuse ids that were read as Windows-1252 from a file in another code page."""

import re

import chardet

from recsys.core.errors import InputError
from recsys.ingest.files.text import WESTERN, encoding_advice

_LETTER = r"[^\W\d_¹²³¼½¾ªº]"
_HIGH = r"[^\x00-\x7f]"
_SIGNS = r"¹£¥¤¦¬¶¯¨ƒ\xb8\u201a\u02c6\u02dc"  # never next to a letter in Western words
_NOT_WESTERN = re.compile(
    rf"""{_HIGH}{{3}}                                              # a word in another alphabet
    | (?<!{_LETTER}) (?={_HIGH}{{2}}) {_LETTER}{{2}} (?!{_LETTER})  # a short one
    | (?<!{_LETTER}) [À-ÖÙ-ßá-äæçê-õù-ÿ] (?!{_LETTER})             # one letter, as in a code
    | [a-z][À-ÖØ-ÞŠŒŽŸ] | [ÂÃ]{_HIGH}                             # UTF-8, or a Mac's code page
    | [{_SIGNS}³¼¾±§†‡‰”]{_LETTER}{{2}} | {_LETTER}[{_SIGNS}]      # Polish, or a code page of DOS
    | {_LETTER}{{2}}³ | {_LETTER}[¿¡„”§±³]{_LETTER} | œ(?![uiUI])
    | [ýþðÝÞÐ]                                                    # Turkish
    """,
    re.VERBOSE,
)
_CONFIDENT = 0.05


def check_western(name: str, ids: list[str]) -> None:
    """Raise unless a file's non-ASCII ids look like Western European text.

    chardet is unreliable on a few short ids, so their spelling is checked too.
    """
    raw = " ".join(ids).encode(WESTERN)
    guess = chardet.detect(raw, encoding_era=chardet.EncodingEra.MODERN_WEB)
    other = guess["encoding"] if guess["confidence"] >= _CONFIDENT else None
    for id_ in ids:
        differs = other and id_.encode(WESTERN).decode(other, "replace") != id_
        if differs or _NOT_WESTERN.search(id_):
            raise InputError(
                f"{name} is not UTF-8, and as Windows-1252 it has ids like {id_[:60]!r}. "
                f"{encoding_advice(raw)} If that id is right, give --encoding {WESTERN}."
            )

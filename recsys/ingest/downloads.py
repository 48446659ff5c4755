"""The papers' datasets, downloaded from their authors' repositories."""

import hashlib
import logging
import os
import shutil
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from recsys.core.errors import InputError
from recsys.storage import files

_HOST = "https://raw.githubusercontent.com"
_GNG_ODE = "SpaceLearner/GNG-ODE/4e5d289a11523244a34a384433866ec1553961d6/datasets"
_GODE_CF = "KeXu9/GODE-CF-/a144b53e9fce98bb3b3ca34dcc64564f15ade5a0/data"
_TIMEOUT = 30

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Named:
    folder: str  # on the host
    format: str
    files: dict[str, str]  # each with its git blob id. The first is the log.
    test: str | None = None


def _sessions(name: str, **blobs: str) -> Named:
    listed = {f"{stem}.txt": blob for stem, blob in blobs.items()}
    return Named(f"{_GNG_ODE}/{name}", "gng-ode", listed, test="test.txt")


def _amazon(stem: str, blob: str) -> Named:
    return Named(_GODE_CF, "sequences", {f"{stem}.txt": blob})


NAMED = {
    "tmall": _sessions(
        "tmall",
        train="30e101e5f50f2eda4378b7538a0f5c3938317774",
        test="6f165f921ba12101187fb52c9d669eda8c2f70a4",
    ),
    "nowplaying": _sessions(
        "nowplaying",
        train="63cb6f40c6f667ac6b3580eb344c03d53d9e400b",
        test="af0e55498b493a74a7f17f2b7594931ae95e8c9b",
    ),
    "gowalla": _sessions(
        "gowalla",
        train="5831d103960c5584d976f5b5844218f660417b34",
        train_timestamp="c9bf90fff020ff9d3d089434fea58f7eb29f04f1",
        test="0a8b8a1f2fafa59160e6f0334ad7a69caed7e947",
        test_timestamp="51260dc2c7698e96db43c9e6dd60f5862e327c0b",
    ),
    "amazon-beauty": _amazon("Beauty", "a29773026846d857ec8176cb25f37b23ecf20155"),
    "amazon-health": _amazon(
        "Health_and_Personal_Care", "38b2d621129c1478adb874aa1dbb5bf96bd5438f"
    ),
    "amazon-cell-phones": _amazon(
        "Cell_Phones_and_Accessories", "a8f08c822161fbf634b1efab169dd17a71aa97bf"
    ),
    "amazon-office": _amazon("Office_Products", "d07e843f91d13fd106239b452dd31d33a973050c"),
}


def fetch(name: str, downloads: Path) -> tuple[Path, Path | None]:
    """The log and its test log, checked. Only a file that is not in `downloads` is downloaded."""
    named, folder = NAMED[name], downloads / name
    host = os.environ.get("RECSYS_MIRROR", _HOST).rstrip("/")
    addresses = {file: f"{host}/{named.folder}/{file}" for file in named.files}
    for file, blob in named.files.items():
        path = folder / file
        if path.exists():
            _check(path, blob, f"{path} is not the authors' file. Delete it to download it again")
            continue
        _log.info("Downloading %s", addresses[file])
        with files.replacing(path) as partial, partial.open("wb") as out:
            try:
                with urlopen(addresses[file], timeout=_TIMEOUT) as response:
                    shutil.copyfileobj(response, out)
            except (OSError, HTTPException, ValueError) as error:
                missing = (f"\n  {a}" for f, a in addresses.items() if not (folder / f).exists())
                raise InputError(
                    f"Can't download {name}: {error}. Get these files another way, and put them "
                    f"in {folder}:{''.join(missing)}"
                ) from None
            out.flush()
            _check(partial, blob, f"{addresses[file]} did not give the authors' file")
    return folder / next(iter(named.files)), folder / named.test if named.test else None


def _check(path: Path, blob: str, problem: str) -> None:
    with files.reading(path), path.open("rb") as file:
        start = b"blob %d\0" % path.stat().st_size
        found = hashlib.file_digest(file, lambda: hashlib.sha1(start)).hexdigest()
    if found != blob:
        raise InputError(f"{problem}: its git blob id is {found}, not {blob}.")

"""Copy the sheets of an Excel workbook as CSV files."""

import csv
import warnings
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

from recsys.core.errors import InputError
from recsys.ingest.files.log_file import check_expansion
from recsys.storage import files

_EXACT_BELOW = 10**15  # Excel keeps 15 digits of a number.


def copy_sheets(name: str, path: Path, folder: Path) -> dict[str, Path]:
    """A copy of each visible sheet that has a value, by its title. A line is a row."""
    import openpyxl  # It is slow to import.

    copies = {}
    with files.reading(name), path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        members = ZipFile(file).infolist() if is_zipfile(file) else []
        if not any(each.filename.startswith("xl/") for each in members):
            raise InputError(
                f"{name} is a zip archive, but not a complete .xlsx workbook. Unpack it, or save "
                "the sheet as CSV."
            )
        check_expansion(name, path.stat().st_size, sum(each.file_size for each in members))
        for n, sheet in enumerate(openpyxl.load_workbook(file, True, data_only=True).worksheets):
            if sheet.sheet_state == "visible" and _copy(sheet, copy := folder / f"sheet-{n}"):
                copies[sheet.title] = copy
    if not copies:
        raise InputError(f"{name} is empty.")
    return copies


def _copy(sheet: Any, copy: Path) -> bool:
    """Write a sheet as CSV, padding rows to the widest so far. Returns False if it is empty."""
    sheet.reset_dimensions()  # The dimensions that a file states may be wrong.
    width = 0
    with copy.open("w", encoding="utf-8", newline="") as out:
        writer = csv.writer(out, lineterminator="\n")
        for row in sheet.iter_rows(values_only=True):
            cells = list(map(_text, row))
            while cells and not cells[-1]:
                cells.pop()
            width = max(width, len(cells))
            writer.writerow(cells and cells + [""] * (width - len(cells)))
    return width > 0


def _text(value: Any) -> str:
    if isinstance(value, int | float) and abs(value) >= _EXACT_BELOW:
        return f"{value:.14E}"  # As an id, it is refused for having lost digits.
    return "" if value is None else str(value).replace("\r\n", "\n").replace("\r", "\n")

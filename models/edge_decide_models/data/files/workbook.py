"""An Excel workbook's sheet as the text of a TSV file."""

import csv
import io
import re
import warnings
import zlib
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, TextIO
from zipfile import BadZipFile

from edge_decide.errors import DataError, quoted, require
from edge_decide.request.spelling import folded


def as_text(path: Path, label: str | None, note: Callable[[str], None]) -> TextIO:
    """The first sheet that names the label column."""
    require("openpyxl", "train", "reading a workbook")
    import openpyxl

    try:
        with (
            warnings.catch_warnings(),
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            warnings.simplefilter("ignore")  # of styles and extensions, which are not read
            sheets = book.worksheets
            sheet = next((each for each in sheets if _names(each, label)), sheets[0])
            if len(sheets) > 1:
                note(f"read the sheet {quoted(sheet.title)} of {path}, and no other")
            sheet.reset_dimensions()  # some writers declare a wrong size
            rows = [list(map(_spelled, row)) for row in sheet.iter_rows(values_only=True)]
    except (
        OSError,
        KeyError,
        ValueError,
        IndexError,
        SyntaxError,
        BadZipFile,
        zlib.error,
    ) as error:
        advice = "Save it again as .xlsx, or as CSV"
        raise DataError("bad_data", f"cannot read the workbook {path}: {error}. {advice}") from None
    text, width = io.StringIO(newline=""), max(map(len, rows), default=0)
    csv.writer(text, "excel-tab").writerows([*row, *[""] * (width - len(row))] for row in rows)
    text.seek(0)
    return text


def _names(sheet: Any, label: str | None) -> bool:
    cells = (cell for row in sheet.iter_rows(max_row=50, values_only=True) for cell in row)
    return any(
        cell is not None and (not label or folded(str(cell)) == folded(label)) for cell in cells
    )


def _spelled(cell: object) -> str:
    """A true number gets a fourth decimal, so that 1.835 cannot be taken for thousands."""
    if isinstance(cell, float):
        return re.sub(r"\.\d{3}$", r"\g<0>0", f"{cell:.15g}")
    return "" if cell is None else str(cell)

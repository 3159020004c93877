"""An xlsx workbook as rows of strings."""

import warnings
from typing import IO, Any

from bcd_jax._base.wording import listed, quoted
from bcd_jax.tables import limits
from bcd_jax.tables.sheet import Remarks, Row


def workbook_rows(stream: IO[bytes], remarks: Remarks) -> list[Row]:
    """The rows of the first visible sheet that holds more than a cover note."""
    import openpyxl

    with warnings.catch_warnings():
        # They concern styles and extensions, which play no part here.
        warnings.filterwarnings("ignore", module="openpyxl")
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        best: tuple[str, list[Row]] = ("", [])
        for sheet in sheets:
            best = max(best, (sheet.title, _sheet_rows(sheet)), key=lambda found: len(found[1]))
            if len(best[1]) >= limits.MIN_ROWS:
                break
    title, rows = best
    if len(book.worksheets) > 1:
        others = listed(quoted(sheet.title) for sheet in book.worksheets if sheet.title != title)
        remarks.warn("suspect_layout", f"Only the sheet {quoted(title)} was read, not {others}.")
    return rows


def _sheet_rows(sheet: Any) -> list[Row]:
    # Some programs state the sheet's extent wrongly, and openpyxl would cut the table to it.
    sheet.reset_dimensions()
    rows, width, visited, size = [], 0, 0, 0
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = ["" if value is None else str(value).strip() for value in values]
        # Cells can be styled but empty, or share one long text, at little cost in the file.
        visited += len(cells)
        size += sum(map(len, cells))
        while cells and not cells[-1]:
            cells.pop()
        width = max(width, len(cells))
        limits.check_shape(number, width)
        limits.check_size(size + 5 * visited, limits.MAX_WORKBOOK_BYTES)
        if cells:
            rows.append(Row(number, cells))
    for row in rows:
        row.cells.extend([""] * (width - len(row.cells)))
    return rows

"""A workbook from Excel or OpenDocument as a sheet."""

import posixpath
import re
import zipfile
from typing import IO, Any
from xml.etree import ElementTree

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import counted, listed, quoted, require_known
from bcd_jax.files import opening
from bcd_jax.files.tables.layout import lay_out
from bcd_jax.tables import limits
from bcd_jax.tables.cells import as_cell
from bcd_jax.tables.choices import Choices
from bcd_jax.tables.sheet import Remarks, Row, Sheet

# Libraries write formulas without working them out. One that gave empty text has t="str".
_BARE_FORMULA = re.compile(
    rb'<c (?![^>]*t="str")r="(\w+)"[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)


def read_workbook(stream: IO[bytes], choices: Choices, remarks: Remarks) -> Sheet:
    import python_calamine as calamine

    archive = zipfile.ZipFile(stream) if opening.peek(stream, 2) == b"PK" else None
    sizes = {member.filename: member.file_size for member in archive.infolist()} if archive else {}
    limits.check_size(sum(sizes.values()), limits.MAX_SLOW_BYTES)
    stream.seek(0)
    try:
        book = calamine.load_workbook(stream)
        title, rows = _choose(book, choices.sheet, remarks)
    except calamine.CalamineError as error:
        cause = f"is past the limit of {limits.MAX_CELLS:,} cells, counting to its furthest one"
        if "limit" in str(error):
            raise InputError(f"a sheet {cause}: delete what lies outside the table") from error
        # Of a workbook that it cannot open, the library tells no more.
        raise InputError(f"it is damaged or cut short, has a password, or {cause}") from error
    is_xlsx = "xl/workbook.xml" in sizes
    if archive and is_xlsx and (bare := _BARE_FORMULA.findall(_sheet_xml(archive, title))):
        remarks.warn(
            "suspect_layout",
            f"The formulas in {counted(len(bare), 'cell')}, from {bare[0].decode()} on, have no "
            "stored values and count as missing. Open the file in a spreadsheet and save it.",
        )
    return lay_out(iter(rows), "row", choices.header, remarks)


def _sheet_xml(archive: zipfile.ZipFile, title: str) -> bytes:
    """A sheet's place among the tabs says nothing of its file's name."""
    sheets = ElementTree.parse(archive.open("xl/workbook.xml")).iterfind(".//{*}sheet")
    about = next(sheet.attrib for sheet in sheets if sheet.get("name") == title)
    link = next(value for key, value in about.items() if key.endswith("}id"))
    links = ElementTree.parse(archive.open("xl/_rels/workbook.xml.rels")).getroot()
    target = next(one.attrib["Target"] for one in links if one.get("Id") == link)
    return archive.read(posixpath.normpath(posixpath.join("/xl", target)).lstrip("/"))


def _choose(book: Any, asked: str | None, remarks: Remarks) -> tuple[str, list[Row]]:
    """The sheet that was asked for, or the first visible one that holds more than a cover note."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    names = book.sheet_names
    if asked is not None:
        numbered = {str(number): name for number, name in enumerate(names, 1)}
        title = asked if asked in names else numbered.get(asked, asked)
        require_known([title], names, "`sheet` names a sheet that the workbook lacks")
        return title, _rows(book.get_sheet_by_name(title))
    title, rows = names[0], list[Row]()
    for about in book.sheets_metadata:
        if len(rows) < limits.MIN_ROWS and about.visible == SheetVisibleEnum.Visible:
            found = about.name, _rows(book.get_sheet_by_name(about.name))
            title, rows = max((title, rows), found, key=lambda sheet: len(sheet[1]))
    tables = [about.name for about in book.sheets_metadata if about.typ == SheetTypeEnum.WorkSheet]
    if others := [quoted(name) for name in tables if name != title]:
        said = f"Only the sheet {quoted(title)} was read, not {listed(others)}."
        remarks.warn("suspect_layout", f"{said} Choose with --sheet.")
    return title, rows


def _rows(sheet: Any) -> list[Row]:
    limits.check_shape(*(last + 1 for last in sheet.end or (0, 0)))
    rows = [list(map(as_cell, values)) for values in sheet.to_python(skip_empty_area=False)]
    return [Row(number, cells) for number, cells in enumerate(rows, 1) if any(cells)]

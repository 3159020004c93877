"""What cells mean: numbers, text or nothing."""

import dataclasses
import functools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import escaped, quoted
from bcd_jax.tables.sheet import Places, Remarks

ABSENT = frozenset({"", "NA", "N/A", "n/a", "NaN", "nan", "<NA>", "NULL"})
_SPREADSHEET_ERRORS = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
MISSING = ABSENT | {"*", "?"} | _SPREADSHEET_ERRORS

_NUMBER = r"(?i)^[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity)$"
_COMMA_NUMBER = r"(?i)^[+−-]?[0-9]*,[0-9]+(e[+-]?[0-9]+)?$"
_THOUSANDS = r"^[+−-]?[1-9][0-9]{0,2}([%s][0-9]{3})+$"
_GROUPED = re.compile(r"[+−-]?[1-9][0-9]{0,2}([,.'’\s][0-9]{3})+([.,][0-9]+)?")
_SAMPLE_ROWS = 10_000


def is_number(cell: str) -> bool:
    """Whether a cell is meant as a number, in any common spelling."""
    plain = cell.replace("−", "-").replace(",", ".")
    return not cell.endswith(",") and bool(re.match(_NUMBER, plain) or has_thousands(cell))


def has_thousands(cell: str) -> bool:
    return bool(_GROUPED.fullmatch(cell))


@dataclasses.dataclass(frozen=True)
class Column:
    name: str
    numbers: np.ndarray  # [rows] float64, NaN where the cell is missing or is text
    missing: np.ndarray  # [rows] bool
    text: pa.ChunkedArray | None = None  # the cells as written, unless all are numbers

    @property
    def words(self) -> np.ndarray:
        """[rows] Which cells hold text. True and false count as numbers."""
        return np.isnan(self.numbers) & ~self.missing

    @functools.cached_property
    def distinct(self) -> int:
        return len(np.unique(self.numbers) if self.text is None else pc.unique(self.text))

    def cell(self, row: int | np.integer) -> str:
        return spelled(self.numbers[row]) if self.text is None else self.text[int(row)].as_py()

    def keep(self, rows: np.ndarray) -> "Column":
        kept = Column(self.name, self.numbers[rows], self.missing[rows])
        # A column whose only words were in the other rows is now one of numbers.
        if self.text is None or (self.words.any() and not kept.words.any()):
            return kept
        return dataclasses.replace(kept, text=self.text.filter(rows))

    def encode(self) -> tuple[np.ndarray, tuple[str, ...]]:
        """Each row's code, and the levels: numbers by size, text by code point."""
        if self.text is None:
            numbers, codes = np.unique(self.numbers, return_inverse=True)
            return codes, tuple(map(spelled, numbers))
        levels = sorted(pc.unique(self.text).to_pylist())
        return pc.index_in(self.text, pa.array(levels, self.text.type)).to_numpy(), tuple(levels)


def spelled(number: float) -> str:
    # Adding zero turns -0.0 into 0.0.
    return repr(float(number) + 0.0).removesuffix(".0")


def interpret(cells: dict[str, pa.ChunkedArray], places: Places, remarks: Remarks) -> list[Column]:
    """Read each column's cells, with one decimal mark for the whole table."""
    samples = {
        name: as_strings(name, column[:_SAMPLE_ROWS])
        for name, column in cells.items()
        if not _is_numeric(column)
    }
    commas = any(map(_shows_decimal_commas, samples.values()))
    if commas:
        remarks.notes.append("Commas in numbers were read as decimal marks.")
    remarks.warnings.extend(
        f"The points in {quoted(name)} were read as decimal marks, but may separate thousands."
        for name, sample in samples.items()
        if _suggests_thousands_points(sample)
    )
    return [_column(name, column, commas, places) for name, column in cells.items()]


def as_strings(name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cells of any type as text without padding, empty where they are null."""
    try:
        return pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("")
    except pa.ArrowException:
        raise InputError(
            f"column {quoted(name)} holds {escaped(str(cells.type))}, not numbers or text: "
            "leave it out with `ignore`"
        ) from None


def is_blank(cells: pa.ChunkedArray) -> bool:
    if cells.type != pa.string():
        return cells.null_count == len(cells)
    return not pc.any(pc.not_equal(cells, "")).as_py()


def _is_numeric(cells: pa.ChunkedArray) -> bool:
    return pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)


def _matches(text: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy()


def _shows_decimal_commas(text: pa.ChunkedArray) -> bool:
    if not _matches(text, ",").any():
        return False
    numbers = _matches(text, _COMMA_NUMBER)
    words = ~numbers & ~_matches(text, _NUMBER) & ~_is_missing(text)
    return numbers.sum() > words.sum() and (numbers & ~_matches(text, _THOUSANDS % ",")).any()


def _suggests_thousands_points(text: pa.ChunkedArray) -> bool:
    """Whether numbers such as 1.204 stand among numbers such as 987, and among no others."""
    grouped, whole = _matches(text, _THOUSANDS % "."), _matches(text, "^-?[0-9]{1,3}$")
    return bool(grouped.any() and whole.sum() > 1 and (grouped | whole | _is_missing(text)).all())


def _is_missing(text: pa.ChunkedArray) -> np.ndarray:
    return pc.is_in(text, pa.array(sorted(MISSING))).to_numpy()


def _column(name: str, cells: pa.ChunkedArray, commas: bool, places: Places) -> Column:
    if _is_numeric(cells):
        numbers = cells.cast(pa.float64(), safe=False).to_numpy()
        return Column(name, numbers, np.isnan(numbers))
    text = as_strings(name, cells)
    missing = _is_missing(text)
    present = pc.if_else(missing, None, text)
    if commas:
        _refuse_thousands(name, present, ".", places)
        present = pc.replace_substring(present, ",", ".")
    try:
        numbers = present.cast(pa.float64()).to_numpy()
        return Column(name, numbers, np.isnan(numbers))
    except pa.ArrowInvalid:
        _refuse_thousands(name, present, ",", places)
    if (_matches(text, "(?i)^(true|false)$") | missing).all():
        numbers = np.where(missing, np.nan, _matches(text, "(?i)^t"))
        return Column(name, numbers, missing, pc.utf8_lower(text))
    present = pc.replace_substring(present, "−", "-")
    numeric = _matches(present, _NUMBER)
    numbers = pc.if_else(numeric, present, None).cast(pa.float64()).to_numpy()
    return Column(name, numbers, missing, None if (numeric | missing).all() else text)


def _refuse_thousands(name: str, text: pa.ChunkedArray, mark: str, places: Places) -> None:
    """Stop at a column of numbers in which `mark` could as well separate thousands."""
    grouped = _matches(text, _THOUSANDS % mark)
    if not grouped.any():
        return
    if (grouped | _matches(text, r"^[+−-]?[0-9]+(,[0-9]+)?$") | text.is_null().to_numpy()).all():
        row = np.flatnonzero(grouped)[:1]
        raise InputError(
            f"column {quoted(name)} has {quoted(text[int(row[0])].as_py())} in {places.of(row)}, "
            f"where '{mark}' could mark decimals or thousands: save the table with decimal points "
            "and no thousands separators"
        )

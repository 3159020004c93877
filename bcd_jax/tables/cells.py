"""What cells mean: numbers, text or nothing, and which spellings are one level."""

import dataclasses
import datetime
import functools
import math
import re
import string
import unicodedata
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import escaped, listed, quoted
from bcd_jax.tables import limits
from bcd_jax.tables.limits import MAX_LEVELS
from bcd_jax.tables.sheet import Places, Remarks
from bcd_jax.tables.table import NOMINAL, ORDINAL

ABSENT = frozenset({"", "NA", "N/A", "n/a", "NaN", "nan", "<NA>", "NULL"})
_SPREADSHEET_ERRORS = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
MISSING = ABSENT | {"*", "?"} | _SPREADSHEET_ERRORS
# What Stata, SAS, databases and people write for no number. Among other words these may be levels.
MISSING_AMONG_NUMBERS = frozenset(
    {".", "._", "..", "-", "--", "–", "—", "\\N", "null", "Null", "na", "Na", "n.a.", "N.A."}
    | {f".{letter}" for letter in string.ascii_letters}
)
DECIMAL_COMMAS = "Commas in numbers were read as decimal marks."  # among a table's notes

_NUMBER = r"(?i)^[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity)$"
_match_number = re.compile(_NUMBER).match
_COMMA_NUMBER = (
    r"(?i)^[+−-]?([0-9]*|[0-9]{1,3}([. \x{a0}\x{202f}][0-9]{3})+),[0-9]+(e[+-]?[0-9]+)?$"
)
_THOUSANDS = r"^[+−-]?[1-9][0-9]{0,2}([%s][0-9]{3})+$"
_SPACERS = "'’ \xa0\u202f"  # that group digits and never mark decimals
_GROUPED = re.compile(r"[+−-]?[1-9][0-9]{0,2}([,.'’\s][0-9]{3})+([.,][0-9]+)?")
_DECIMAL_POINT = r"^[+−-]?(0?[.][0-9]+|[0-9,]+[.]([0-9]{1,2}|[0-9]{4,})|[0-9]{4,}[.][0-9]+)$"
_ENOUGH_GROUPED = 10  # different numbers
_LABELS_LIKE = {"NA": "^[A-Z]{2,5}$", "*": r"^[^\pL\pN]+$", "?": r"^[^\pL\pN]+$"}
_SHOUTED_WORDS = "YES", "NO", "TRUE", "FALSE", "LOW", "MID", "HIGH", "MALE", "POS", "NEG"
_SAMPLE_ROWS = 10_000

_SPACES = str.maketrans("\xa0\u202f", "  ")


def is_number(cell: str) -> bool:
    """Whether a cell is meant as a number, in any common spelling."""
    plain = cell.replace("−", "-").replace(",", ".")
    return not cell.endswith(",") and bool(_match_number(plain) or has_thousands(cell))


def has_thousands(cell: str) -> bool:
    return bool(_GROUPED.fullmatch(cell))


def as_number(cell: str) -> float:
    """The number in a cell that has a decimal point or comma, or NaN."""
    plain = cell.replace("−", "-").replace(",", ".")
    return float(plain) if _match_number(plain) else math.nan


def amount(level: str) -> float:
    """The number that a level stands for, or NaN."""
    return {"false": 0.0, "true": 1.0}.get(level, as_number(level))


@dataclasses.dataclass(frozen=True)
class RawColumn:
    """The cells of one column, before it has a kind."""

    name: str
    numbers: np.ndarray  # [rows] float64, NaN where the cell is missing or is text
    missing: np.ndarray  # [rows] bool
    text: pa.ChunkedArray | None = None  # as written and null if missing, unless all are numbers
    stated: str | None = None  # ordinal or nominal, if the column's type says so
    order: tuple[str, ...] = ()  # of the levels, if the column's type gives one

    @functools.cached_property
    def words(self) -> np.ndarray:
        """[rows] Which cells hold text. True and false count as numbers."""
        return np.isnan(self.numbers) & ~self.missing

    @functools.cached_property
    def distinct_numbers(self) -> int:
        return len(self._sorted_numbers())

    @functools.cached_property
    def distinct(self) -> int:
        return self.distinct_numbers if self.text is None else pc.count_distinct(self.text).as_py()

    @functools.cached_property
    def whole(self) -> bool:
        """Whether none of its numbers is a fraction."""
        return not (np.floor(self.numbers) < self.numbers).any()

    def _sorted_numbers(self) -> np.ndarray:
        return np.unique(self.numbers[~np.isnan(self.numbers)])

    def cell(self, row: int | np.integer) -> str:
        return spelled(self.numbers[row]) if self.text is None else self.text[int(row)].as_py()

    def keep(self, rows: np.ndarray) -> "RawColumn":
        kept = dataclasses.replace(
            self, numbers=self.numbers[rows], missing=self.missing[rows], text=None
        )
        # A column whose only words were in the other rows is now one of numbers.
        if self.text is None or (self.words.any() and not kept.words.any() and not self.order):
            return kept
        return dataclasses.replace(kept, text=self.text.filter(rows))

    def encode(self) -> tuple[np.ndarray, tuple[str, ...]]:
        """Each row's code or NaN, and the levels: numbers by size, text by code point."""
        if self.text is None:
            numbers = self._sorted_numbers()
            codes = np.searchsorted(numbers, self.numbers)
            return np.where(self.missing, np.nan, codes), tuple(map(spelled, numbers))
        levels = sorted(pc.unique(self.text).drop_null().to_pylist())
        positions = pc.index_in(self.text, pa.array(levels, self.text.type))
        return positions.cast(pa.float64()).to_numpy(), tuple(levels)

    def as_level(self, label: str) -> str:
        """A label as `encode` spells it, so that 1.0 finds the level 1, and True the level true."""
        if self.text is not None:
            return label if self.words.any() else label.lower()
        return label if math.isnan(as_number(label)) else spelled(as_number(label))


def spelled(number: float) -> str:
    # Adding zero turns -0.0 into 0.0.
    return repr(float(number) + 0.0).removesuffix(".0")


def as_cell(value: object) -> str:
    """A value from a workbook or from JSON, as a text file would hold it."""
    if type(value) is datetime.date:
        return f"{value} 00:00:00"  # like the other times in its column
    if isinstance(value, float):
        return spelled(value)
    return "" if value is None else str(value).strip()


class _Marks:
    """The marks for a missing cell that the user gave, or that stand among numbers."""

    def __init__(self, marks: Collection[str]) -> None:
        self.numbers = {mark.strip(): as_number(mark.strip()) for mark in marks}
        self.unseen = dict.fromkeys(self.numbers)

    def erase(self, text: pa.ChunkedArray) -> tuple[pa.ChunkedArray, dict[str, np.ndarray]]:
        """The text without marks, and the rows that held each of those that stand among numbers."""
        for mark, number in self.numbers.items():
            # Among words, a number with a decimal comma is never parsed, so it is matched as text.
            plain = spelled(number).replace(".", ",")
            zeros = ("", "0") if "," in plain else (",0", ",00")
            commas = [] if math.isnan(number) else [plain + ending for ending in zeros]
            if pc.any(marked := pc.is_in(text, pa.array([mark, *commas]))).as_py():
                self.unseen.pop(mark, None)
                text = pc.if_else(marked, "", text)
        marked = pc.is_in(text, pa.array(sorted(MISSING_AMONG_NUMBERS))).to_numpy()
        if marked.any():
            others = text.filter(~marked & ~_is_missing(text))
            if 2 * _matches(others, f"{_NUMBER}|{_COMMA_NUMBER}|^−[0-9]").sum() > len(others):
                found = pc.unique(text.filter(marked)).to_pylist()
                holders = {mark: pc.equal(text, mark).to_numpy() for mark in found}
                return pc.if_else(marked, "", text), holders
        return text, {}

    def erase_numbers(self, numbers: np.ndarray, precision: type = np.float64) -> np.ndarray:
        for mark, number in self.numbers.items():
            with np.errstate(over="ignore"):
                marked = numbers == precision(number)
            if marked.any():
                self.unseen.pop(mark, None)
                numbers = np.where(marked, np.nan, numbers)
        return numbers


def interpret(
    columns: dict[str, pa.ChunkedArray], missing: Collection[str], places: Places, remarks: Remarks
) -> list[RawColumn]:
    """Read each column's cells, with one decimal mark for the whole table."""
    marks = _Marks(missing)
    samples = {}
    for name, column in columns.items():
        if not _is_numeric(column):
            with remarks.catching(name):
                samples[name], _ = marks.erase(as_strings(name, column[:_SAMPLE_ROWS]))
    commas = any(map(_shows_decimal_commas, samples.values()))
    if commas:
        remarks.notes.append(DECIMAL_COMMAS)
    points = any(_matches(text, _DECIMAL_POINT).any() for text in samples.values())
    read = []
    for name, column in columns.items():
        if name not in remarks.refused:
            with remarks.catching(name):
                if name in samples and _suggests_thousands(samples[name], "."):
                    column = _without_points(name, column, points and not commas, remarks)
                elsewhere = [text for other, text in samples.items() if other != name]
                cells = _read(name, column, commas, marks, places, elsewhere, remarks)
                read.append(_with_stated_kind(cells, column))
    if marks.unseen:
        remarks.notes.append(
            f"No cell holds {listed(map(quoted, marks.unseen))}, given with --missing."
        )
    return read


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


def _suggests_thousands(text: pa.ChunkedArray, mark: str) -> bool:
    """Whether numbers such as 1.204 stand among numbers such as 987, and among no others.

    With decimals, either 987 would be written 987.000, or some others would have fewer places.
    """
    grouped, whole = _matches(text, _THOUSANDS % mark), _matches(text, "^-?[0-9]{1,3}$")
    shown = pc.count_distinct(text.filter(grouped)).as_py() >= _ENOUGH_GROUPED
    is_large = _matches(text, "^-?[1-9][0-9]{2}$") | _matches(text, f"[{mark}].*[{mark}]")
    others = ~(grouped | whole | _is_missing(text) | text.is_null().to_numpy())
    return bool(grouped.any() and not others.any() and is_large.any() and (shown or mark == "."))


def _without_points(
    name: str, cells: pa.ChunkedArray, are_decimals: bool, remarks: Remarks
) -> pa.ChunkedArray:
    """For a column that `_suggests_thousands`, unless the table's other points are decimal."""
    text = as_strings(name, cells)
    grouped = _matches(text, _THOUSANDS % ".")
    if are_decimals or (_matches(text, "[0-9][.]") & ~grouped).any():
        said = (
            f"The points in {quoted(name)} were read as decimal marks, but may separate thousands."
        )
        remarks.warn("suspect_value", said, name)
        return cells
    remarks.notes.append(f"The points in {quoted(name)} were read as separating thousands.")
    return pc.if_else(grouped, pc.replace_substring(text, ".", ""), text)


def _marks_that_are_levels(text: pa.ChunkedArray, elsewhere: list[pa.ChunkedArray]) -> list[str]:
    """A mark among labels like it, as NA is among regions, unless it is this table's rare gap."""
    levels = []
    for mark, alike in _LABELS_LIKE.items():
        if count := pc.sum(pc.equal(text, mark)).as_py():
            others = text.filter(~_is_missing(text))
            labels = pc.unique(others)
            is_rare = 2 * count * len(labels) < len(others)
            is_usual_gap = any(pc.any(pc.equal(other, mark)).as_py() for other in elsewhere)
            like = pc.match_substring_regex(labels, alike).to_numpy(zero_copy_only=False)
            like &= ~pc.is_in(labels, pa.array(_SHOUTED_WORDS)).to_numpy(zero_copy_only=False)
            if 2 * like.sum() > len(like) and not (is_rare and is_usual_gap):
                levels.append(mark)
    return levels


def _is_missing(text: pa.ChunkedArray) -> np.ndarray:
    return pc.is_in(text, pa.array(sorted(MISSING))).to_numpy()


def _read(
    name: str,
    cells: pa.ChunkedArray,
    commas: bool,
    marks: _Marks,
    places: Places,
    elsewhere: list[pa.ChunkedArray],
    remarks: Remarks,
) -> RawColumn:
    if _is_numeric(cells):
        precision = cells.type.to_pandas_dtype() if pa.types.is_floating(cells.type) else float
        numbers = marks.erase_numbers(cells.cast(pa.float64(), safe=False).to_numpy(), precision)
        return RawColumn(name, numbers, np.isnan(numbers))
    text, erased = marks.erase(as_strings(name, cells))
    if erased:
        shown = listed(places.mention(quoted(mark), rows) for mark, rows in erased.items())
        remarks.notes.append(f"In {quoted(name)}, read {shown} as missing.")
    missing = _is_missing(text)
    for mark in _marks_that_are_levels(text, elsewhere):
        missing = missing & pc.not_equal(text, mark).to_numpy()
        remarks.notes.append(
            f"In {quoted(name)}, {quoted(mark)} is a level like the others. If it marks a gap, "
            "give it as --missing."
        )
    text = present = pc.if_else(missing, None, text)
    if commas:
        present = _ungrouped(present, ".", ",")
        _refuse_thousands(name, present, ".", places)
        present = pc.replace_substring(present, ",", ".")
    try:
        numbers = marks.erase_numbers(present.cast(pa.float64()).to_numpy())
        return RawColumn(name, numbers, np.isnan(numbers))
    except pa.ArrowInvalid:
        present = present if commas else _ungrouped(present, ",", ".")
        _refuse_thousands(name, present, ",", places)
    if (_matches(text, "(?i)^(true|false)$") | missing).all():
        numbers = np.where(missing, np.nan, _matches(text, "(?i)^t"))
        return RawColumn(name, numbers, missing, pc.utf8_lower(text))
    present = pc.replace_substring(present, "−", "-")
    numeric = _matches(present, _NUMBER)
    numbers = marks.erase_numbers(pc.if_else(numeric, present, None).cast(pa.float64()).to_numpy())
    missing = missing | (numeric & np.isnan(numbers))
    if (numeric | missing).all():
        return RawColumn(name, numbers, missing)
    return RawColumn(name, numbers, missing, pc.if_else(missing, None, text))


def _with_stated_kind(cells: RawColumn, stored: pa.ChunkedArray) -> RawColumn:
    """A pandas categorical states its kind, unless it holds what can only be measurements."""
    if not pa.types.is_dictionary(stored.type) or not 0 < cells.distinct <= MAX_LEVELS:
        return cells
    if stored.type.ordered:
        levels = as_strings(cells.name, stored.unify_dictionaries().chunk(0).dictionary)
        order = dict.fromkeys(map(cells.as_level, levels.to_pylist()))
        return dataclasses.replace(cells, stated=ORDINAL, order=tuple(order))
    return dataclasses.replace(cells, stated=NOMINAL) if cells.whole else cells


def _ungrouped(text: pa.ChunkedArray, mark: str, decimal: str) -> pa.ChunkedArray:
    """Without thousands separators, if a cell such as 1,234.5 or 1 234 shows that they are such."""
    separator = f"[{mark}{_SPACERS}]"
    grouped = _matches(
        text, f"^[+−-]?[1-9][0-9]{{0,2}}({separator}[0-9]{{3}})+([{decimal}][0-9]+)?$"
    )
    plain = _matches(text, f"^[+−-]?[0-9]+([{decimal}][0-9]+)?$") | text.is_null().to_numpy()
    telling = grouped & ~_matches(text, f"^[^{mark}]*[{mark}][0-9]{{3}}$")
    if (grouped | plain).all() and (telling.any() or _suggests_thousands(text, mark)):
        return pc.replace_substring_regex(text, separator, "")
    return text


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


def join_alike(cells: RawColumn) -> RawColumn:
    """One level for labels that differ only in their kind of space or in how accents are coded."""
    if cells.text is None or cells.distinct > 2 * limits.MAX_LEVELS:
        return cells
    labels = sorted(pc.unique(cells.text).drop_null().to_pylist())
    seen = {label: unicodedata.normalize("NFC", label).translate(_SPACES) for label in labels}
    # The plain spelling names the level if it occurs, so that a user can type it.
    chosen = {seen[label]: seen[label] if seen[label] in seen else label for label in labels}
    if len(chosen) == len(labels):
        return cells
    joined = pa.array([chosen[seen[label]] for label in labels])
    return dataclasses.replace(
        cells, text=pc.take(joined, pc.index_in(cells.text, pa.array(labels)))
    )


def keep_apart(
    cells: RawColumn, stored: pa.ChunkedArray, kind: str | None, places: Places, remarks: Remarks
) -> RawColumn:
    """As text if the column has levels. With no `kind` it stays numbers, and gets a finding."""
    if cells.text is not None or cells.whole or cells.distinct > limits.MAX_LEVELS:
        return cells
    text = pc.if_else(cells.missing, None, as_strings(cells.name, stored))
    if not (twins := _twins(pc.unique(text).drop_null().to_pylist())):
        return cells
    as_text = RawColumn(cells.name, np.full(len(text), np.nan), cells.missing, text)
    if pa.types.is_dictionary(stored.type) and kind in (None, NOMINAL, ORDINAL):
        order = as_strings(cells.name, stored.unify_dictionaries().chunk(0).dictionary).to_pylist()
        stated = ORDINAL if stored.type.ordered else NOMINAL
        return dataclasses.replace(as_text, stated=stated, order=tuple(order))
    if kind in (NOMINAL, ORDINAL):
        return as_text
    # Measurements that were typed by hand differ in their zeros too, but seldom repeat.
    if kind is None and 4 * cells.distinct <= len(text):
        holders = (pc.equal(text, label).fill_null(False).to_numpy() for label in twins)
        # Either spelling gives the other away, so the rarer one decides.
        shown = places.mention(listed(map(quoted, twins)), min(holders, key=np.count_nonzero))
        remarks.warn(
            "suspect_value",
            f"In {quoted(cells.name)}, spellings that differ by zeros at the end ({shown}) were "
            "read as one number. If they are labels, keep them apart with --nominal.",
            cells.name,
        )
    return cells


def _twins(labels: list[str]) -> tuple[str, ...]:
    """Two labels of which one adds zeros to the other's fraction. 1 and 1.0 are the same."""
    for label in sorted(labels):
        for other in sorted(labels):
            longer = other != label and other.rstrip("0") == label.rstrip("0")
            if longer and as_number(label) == as_number(other) and as_number(label) % 1:
                return label, other
    return ()

"""The column that says which variables were set by the experimenter in each row."""

import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import counted, listed, quoted, unknown
from bcd_jax.tables import limits
from bcd_jax.tables.cells import ABSENT, RawColumn, as_strings
from bcd_jax.tables.sheet import Remarks, RowMetadata
from bcd_jax.tables.table import CONTINUOUS, Table

# Brackets and quotes are there because pandas saves a list as "['a', 'b']".
_BETWEEN = r"""+,;|&\[\](){}'\""""
_PCALG_NAME = re.compile(r"(?i)targets?[\W_]*(index|indices|idx|ind)")
# Enough different cells to tell what a column was meant to hold.
_SAMPLE_LABELS = 1000


class _Vocabulary:
    """The words that a cell may hold, each with the column that it stands for."""

    def __init__(self, columns: Mapping[str, str], no_target: Collection[str] = ()) -> None:
        self.columns = columns
        self.none = {word.strip().casefold() for word in no_target}
        # The longest goes first, since a name may hold a separator or start with another name.
        known = sorted(filter(None, {*columns, *self.none, *ABSENT}), key=len, reverse=True)
        self._word = re.compile(
            rf"(?:(?:{'|'.join(map(re.escape, known))})(?:\.0)?)(?![^{_BETWEEN}\s])"
            rf"|[^{_BETWEEN}\s][^{_BETWEEN}]*",
            re.IGNORECASE,
        )

    def split(self, cell: str) -> list[str]:
        if self._knows(cell):
            return [cell]
        words = [word.strip() for word in self._word.findall(cell)]
        return words if words or cell in ("[]", "()", "{}") else [cell]

    def strangers(self, cell: str) -> list[str]:
        return [word for word in self.split(cell) if not self._knows(word)]

    def read(self, cells: Sequence[str]) -> tuple[frozenset[str], ...] | None:
        """The targets of each cell, or None if one holds an unknown word."""
        if any(map(self.strangers, cells)):
            return None
        return tuple(frozenset(filter(None, map(self._column, self.split(c)))) for c in cells)

    def _knows(self, word: str) -> bool:
        return word in ABSENT or self._means_none(word) or self._column(word) is not None

    def _means_none(self, word: str) -> bool:
        return bool({word.casefold(), word.removesuffix(".0")} & self.none)

    def _column(self, word: str) -> str | None:
        if self._means_none(word):
            return None
        return self.columns.get(word, self.columns.get(word.removesuffix(".0")))


def _by_name(names: Sequence[str], no_target: Collection[str] = ()) -> _Vocabulary:
    return _Vocabulary({name.strip(): name for name in names}, no_target)


@dataclasses.dataclass(frozen=True)
class TargetColumn:
    name: str
    cells: pa.ChunkedArray
    no_target: Collection[str]
    numbered_by_r: bool  # whether the table has unnamed row numbers from 1, as R writes them

    def read(self, names: Sequence[str], rows: RowMetadata, remarks: Remarks) -> RowMetadata:
        """The rows with their targets among `names`, given by name or by bnlearn's numbers."""
        text = self._text()
        distinct = pc.unique(text)
        labels, experiment = distinct.to_pylist(), pc.index_in(text, distinct).to_numpy()
        by_name = _by_name(names, self.no_target)
        numbers = {str(number): name for number, name in enumerate(names, 1)}
        by_number = _Vocabulary(numbers, ["0", *self.no_target])
        named, numbered = by_name.read(labels), by_number.read(labels)
        rows = dataclasses.replace(rows, experiment=experiment)
        if named is not None:
            if numbered is not None and named != numbered and all(named):
                raise InputError(
                    f"the targets in {quoted(self.name)} could be the columns' names or their "
                    "numbers from 1: give the columns names that are not numbers"
                )
            return dataclasses.replace(rows, targets=named)
        if numbered is None:
            raise _unknown_targets(labels[:_SAMPLE_LABELS], by_name, by_number, rows)
        self._check_for_pcalg({label.removesuffix(".0") for label in labels}, numbered, remarks)
        remarks.notes.append(
            f"The targets in {quoted(self.name)} were read as column numbers: 0 is none, "
            f"1 is {quoted(names[0])}, and so on."
        )
        return dataclasses.replace(rows, targets=numbered)

    def _text(self) -> pa.ChunkedArray:
        if not isinstance(self.cells.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
            return as_strings(self.name, self.cells)
        lists = [
            " + ".join(str(x) for x in c or () if x is not None) for c in self.cells.to_pylist()
        ]
        return pa.chunked_array([lists], pa.string())

    def _check_for_pcalg(
        self, labels: set[str], targets: Sequence[frozenset[str]], remarks: Remarks
    ) -> None:
        """pcalg numbers experiments from 1, and its first is usually the one with no target."""
        if "1" not in labels or "0" in self.no_target or not all(map(str.isdecimal, labels)):
            return
        one_is_none = "1" in self.no_target
        if "0" in labels or not (all(targets) or one_is_none):
            return
        doubt = (
            f"targets in {quoted(self.name)} start at 1 and no row has 0, as in pcalg's "
            "target.index, which numbers the experiments and not the columns"
        )
        if self.numbered_by_r or one_is_none or _PCALG_NAME.fullmatch(self.name):
            raise InputError(
                f"the {doubt}: write the names of the targets in its place, or confirm that they "
                "are column numbers by setting `no_target` to 0"
            )
        remarks.warn(
            "suspect_targets",
            f"The {doubt}. If so, write the names of the targets in its place. If they are column "
            "numbers, confirm it with --no-target 0.",
        )


def _unknown_targets(
    labels: list[str], by_name: _Vocabulary, by_number: _Vocabulary, rows: RowMetadata
) -> InputError:
    as_names, as_numbers = (
        {code: words for code, label in enumerate(labels) if (words := known.strangers(label))}
        for known in (by_name, by_number)
    )
    numbers = len(as_numbers) < len(as_names) or not as_names
    wrong = as_numbers if numbers else as_names
    if not wrong:
        return InputError("`target_column` holds too many different values to be one of targets")
    word, *others = dict.fromkeys(word for words in wrong.values() for word in words)
    place = rows.places.of(np.flatnonzero(rows.experiment == min(wrong))[:1])
    shown = quoted(word) if numbers else unknown(word, by_name.columns)
    if others:
        shown += f", and other rows have {listed(map(quoted, others))}"
    expected = (
        f"column numbers from 1 to {len(by_number.columns)}, or 0 for none"
        if numbers
        else "columns' names, or nothing in rows without an intervention"
    )
    return InputError(
        f"the target in {place} is {shown}: `target_column` must hold {expected}; give any other "
        "word for no intervention as `no_target`"
    )


def check_forgotten(columns: list[RawColumn], exempt: Collection[str], remarks: Remarks) -> None:
    """Catch a forgotten `target_column`, whose empty cells would pass for missing values."""
    names = _by_name([cells.name for cells in columns])
    for cells in columns:
        if cells.text is None or cells.distinct > limits.MAX_COLUMNS or cells.name in exempt:
            continue
        labels = pc.unique(cells.text).drop_null().to_pylist()
        strangers = [x for x in labels if x == cells.name or names.strangers(x)]
        name = quoted(cells.name)
        if not strangers and cells.missing.any():
            remarks.refuse(
                f"column {name} holds other columns' names: give it as `target_column` if "
                "they are intervention targets, name it in `nominal` if they are levels, or leave "
                "it out with `ignore`",
                cells.name,
            )
        # One other word beside several names is likely to be such as "control".
        elif not strangers or (len(strangers) == 1 and len(labels) > 2):
            remarks.warn(
                "suspect_targets",
                f"{name} looks like a column of intervention targets, yet was used as a variable. "
                "If it is one, give it as --target-column.",
                cells.name,
            )


def check_free_rows(table: Table, remarks: Remarks) -> None:
    """A measurement's own spread can only be learned where it was not set."""
    for position in np.flatnonzero(table.intervened.any(axis=0)):
        name, kind, *_ = table.columns[position]
        if kind != CONTINUOUS:
            continue
        free = table.observed[:, position] & ~table.intervened[:, position]
        count, values = int(table.weights[free].sum()), table.values[free, position]
        if count < limits.MIN_ROWS:
            problem = f"is the target in all but {counted(count, 'row')}"
            problem += f", and {limits.MIN_ROWS} are needed"
        elif values.min() == values.max():
            problem = "is constant in the rows where it is not the target"
        else:
            continue
        remarks.refuse(
            f"column {quoted(name)} {problem}: add rows, or leave it out with `ignore`", name
        )

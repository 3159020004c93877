"""What every reader returns, and what is said to the user about it."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bcd_jax._base.errors import InputError
from bcd_jax._base.findings import Finding
from bcd_jax._base.wording import listed

# The smallest count that statistical offices commonly publish in a cell of a table.
MANY_ROWS = 5


class Row(NamedTuple):
    line: int
    cells: list[str]
    marks_gaps: bool = True  # between spaces an empty cell leaves no trace


@dataclasses.dataclass(frozen=True)
class Places:
    """Where each row stands in its source, for messages."""

    unit: str  # "line" or "row"
    numbers: np.ndarray  # [rows]
    counts: np.ndarray | None = None  # [rows]  of the observations in each, if not 1

    def of(self, rows: np.ndarray) -> str:
        """A phrase such as "lines 3 and 8" for the rows that a mask picks."""
        numbers = self.numbers[rows]
        return f"{self.unit}{'s' if len(numbers) > 1 else ''} {listed(numbers[:9], len(numbers))}"

    def mention(self, value: str, holders: np.ndarray) -> str:
        """The value if many rows hold it, and otherwise where to find it.

        Notes and findings are stored in results that people share, so this is their only way to
        speak of a cell. Errors go to the terminal alone, and may quote any.

        >>> places = Places("line", np.arange(2, 9))
        >>> places.mention("-9", np.arange(7) < 5), places.mention("-9", np.arange(7) < 2)
        ('-9', 'the value in lines 2 and 3')
        """
        held = np.count_nonzero(holders) if self.counts is None else self.counts[holders].sum()
        return value if held >= MANY_ROWS else f"the value in {self.of(holders)}"

    def keep(self, rows: np.ndarray) -> "Places":
        counts = None if self.counts is None else self.counts[rows]
        return Places(self.unit, self.numbers[rows], counts)


@dataclasses.dataclass(frozen=True)
class RowMetadata:
    """What is known of each row beside its values.

    Rules about rows count them here, so that counts and rows written out are read alike.
    """

    places: Places
    weights: np.ndarray  # [rows] int64
    experiment: np.ndarray  # [rows] positions in `targets`
    targets: tuple[frozenset[str], ...]  # the columns that each experiment sets
    sampling_weights: np.ndarray | None = None  # [rows]
    groups: np.ndarray | None = None  # [rows]
    times: np.ndarray | None = None  # [rows]

    @functools.cached_property
    def total(self) -> int:
        return int(self.weights.sum())

    def count(self, rows: np.ndarray) -> int:
        """How many observations a mask picks."""
        if self.total == len(self.weights):
            return int(np.count_nonzero(rows))
        return int(self.weights.sum(where=rows))

    def keep(self, rows: np.ndarray) -> "RowMetadata":
        further = self.sampling_weights, self.groups, self.times
        kept = self.places.keep(rows), self.weights[rows], self.experiment[rows]
        return RowMetadata(*kept, self.targets, *(x if x is None else x[rows] for x in further))

    def intervened(self, names: Sequence[str]) -> np.ndarray:
        """[rows, names] bool, the cells that were set."""
        marks = [[name in targets for name in names] for targets in self.targets]
        return np.array(marks, bool)[self.experiment]


@dataclasses.dataclass(frozen=True)
class Remarks:
    """Sentences for the user, gathered while a table is read.

    A check that finds an error records it and goes on, so that the user can mend all at once.
    """

    notes: list[str] = dataclasses.field(default_factory=list)
    findings: list[Finding] = dataclasses.field(default_factory=list)
    errors: list[str] = dataclasses.field(default_factory=list)
    refused: set[str] = dataclasses.field(default_factory=set)  # columns that later checks skip

    def warn(self, code: str, message: str, *columns: str, figure: float | None = None) -> None:
        self.findings.append(Finding(code, columns, message, figure))

    def refuse(self, message: str, *columns: str) -> None:
        self.errors.append(message)
        self.refused.update(columns)

    @contextlib.contextmanager
    def catching(self, *columns: str) -> Iterator[None]:
        """An InputError ends the block, and is recorded against these columns."""
        try:
            yield
        except InputError as error:
            self.refuse(str(error), *columns)

    def stop(self, message: str) -> None:
        """Raise an error that leaves nothing to check, with those found before it."""
        self.refuse(message)
        self.raise_errors()

    def raise_errors(self) -> None:
        if len(self.errors) == 1:
            raise InputError(self.errors[0])
        if self.errors:
            numbered = "; ".join(f"({i}) {text}" for i, text in enumerate(self.errors, 1))
            raise InputError(f"the table has {len(self.errors)} problems: {numbered}")


@dataclasses.dataclass(frozen=True)
class Sheet:
    """Named columns whose cells have not been interpreted yet."""

    names: list[str]
    columns: list[pa.ChunkedArray]
    places: Places
    kind: str | None = None  # if the format states it
    targets: np.ndarray | None = None  # [rows] positions in `names` or -1, if the format has them


def default_names(count: int) -> list[str]:
    return [f"x{position}" for position in range(count)]


def all_listed(words: Iterable[str]) -> str:
    """A phrase that leaves nothing out, for notes that the user must be able to check."""
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last

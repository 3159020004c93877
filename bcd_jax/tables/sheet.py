"""What every reader returns."""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bcd_jax._base.findings import Finding
from bcd_jax._base.wording import listed

# The smallest count that statistical offices commonly publish in a cell of a table.
MANY_ROWS = 5


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclasses.dataclass(frozen=True)
class Places:
    """Where each row stands in its source, for messages."""

    unit: str  # "line" or "row"
    numbers: np.ndarray  # [rows]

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
        many = np.count_nonzero(holders) >= MANY_ROWS
        return value if many else f"the value in {self.of(holders)}"

    def keep(self, rows: np.ndarray) -> "Places":
        return Places(self.unit, self.numbers[rows])


@dataclasses.dataclass(frozen=True)
class Remarks:
    """Sentences for the user, gathered while a table is read."""

    notes: list[str] = dataclasses.field(default_factory=list)
    findings: list[Finding] = dataclasses.field(default_factory=list)

    def warn(self, code: str, message: str, *columns: str, figure: float | None = None) -> None:
        self.findings.append(Finding(code, columns, message, figure))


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

"""What the first rows of a table show about its columns, and so what any one row looks like."""

import collections
import itertools
from collections.abc import Iterator

import numpy as np

from bcd_jax.tables import limits
from bcd_jax.tables.cells import MISSING, MISSING_AMONG_NUMBERS, as_number, is_number


class Sample:
    def __init__(self, rows: list[list[str]]) -> None:
        plain = [row for row in rows if not row[0].startswith("#")]
        widths = collections.Counter(map(len, plain if len(plain) >= limits.MIN_ROWS else rows))
        self.usual_width = self.width = max(widths, key=lambda width: (widths[width], width))
        # Most rows may lack their last cells. The header has them all, and so does some other row.
        widest = next(row for row in (*plain, *rows) if len(row) == max(widths))
        if widths[len(widest)] > 1 and all(widest[1:]) and not any(map(is_number, widest)):
            self.width = len(widest)
        self.rows = [self.padded(row) for row in rows if self.usual_width <= len(row) <= self.width]
        self.columns = list(zip(*self.rows, strict=True))
        # The later half is clear of titles and headers.
        later = (column[len(column) // 2 :] for column in self.columns)
        present = [[cell for cell in column if cell not in MISSING] for column in later]
        self.used = [i for i, cells in enumerate(present) if cells]
        self.numeric = [i for i in self.used if _is_numeric(present[i])]
        # Text that never repeats, such as identifiers, looks no different from a name.
        self.telling = [
            i for i in self.used if i in self.numeric or len(set(present[i])) < len(present[i])
        ]
        labels = [row[0] for row in self.rows]
        fractions = any(is_number(label) and not _is_count(label) for label in labels)
        self.has_row_names = len(set(labels)) == len(labels) and not fractions

    def padded(self, cells: list[str]) -> list[str]:
        return cells if len(cells) == self.width else (cells + [""] * self.width)[: self.width]

    def lacks_last_cells(self, cells: list[str]) -> bool:
        """Whether a short row fits the columns that it has, unlike a heading or a shifted row."""
        numbers = [i for i in self.numeric if i < len(cells)]
        strange = [
            i
            for i in self.telling
            if i not in self.numeric and i < len(cells) and is_number(cells[i])
        ]
        return (len(cells) > 1 or 0 in numbers) and not strange and all(self._alike(cells, numbers))

    def spans(self, cells: list[str]) -> bool:
        """Whether a row is about as wide as the table, unlike a title."""
        filled = 2 * sum(map(bool, cells)) > len(self.used)
        return filled and len(cells) >= max(self.used, default=0) and not any(cells[self.width :])

    def is_data(self, cells: list[str]) -> bool:
        """Whether most of a row's cells are like those in other rows."""
        if not self.usual_width <= len(cells) <= self.width:
            return False
        alike = self._alike(cells, self.telling)
        enough = all(alike) or self.spans(cells)
        return enough and 2 * sum(alike) > len(alike) and not self._are_labels(cells)

    def is_foreign(self, cells: list[str], columns: list[int]) -> bool:
        """Whether a row is as wide as the table, yet like no other in any of these columns."""
        return (
            self.spans(cells) and len(alike := self._alike(cells, columns)) > 1 and not any(alike)
        )

    def is_comment(self, cells: list[str]) -> bool:
        """Whether a row starts with a # that is no part of an identifier or a level."""
        if not cells[0].startswith("#") or cells[0] in MISSING:
            return False
        if len(cells) != self.width or 0 in self.numeric:
            return True
        return 0 in self.telling and not any(self._alike(cells, self.telling))

    def is_footnote(self, cells: list[str], set_apart: bool) -> bool:
        """Whether a row starts with words and is no observation, not even one cut short."""
        padded, lead = self.padded(cells), next(filter(None, cells))
        if is_number(lead) or lead in MISSING or self.is_data(padded):
            return False
        # Each sign alone can be that of a rare row, or of one with gaps.
        signs = set_apart, not self.spans(cells), not any(self._alike(cells, self.telling))
        return sum(signs) > 1 or len(cells) < self.usual_width

    def _alike(self, cells: list[str], columns: list[int]) -> list[bool]:
        """For each of these columns that the row fills, whether its cell is a usual one there."""
        return [
            (i in self.numeric and is_number(cells[i]))
            # A header that is repeated must not vouch for itself.
            or any(not _repeats(row, cells) for row in self._holding(cells[i], i))
            for i in columns
            if i < len(cells) and cells[i] not in MISSING
            if i not in self.numeric or cells[i] not in MISSING_AMONG_NUMBERS
        ]

    def _holding(self, cell: str, column: int) -> Iterator[list[str]]:
        return itertools.compress(self.rows, map(cell.__eq__, self.columns[column]))

    def _are_labels(self, cells: list[str]) -> bool:
        """Whether a row's numbers name the columns, as pandas' 0, 1, 2, years or wavelengths do."""
        named = [i for i in self.numeric if i < len(cells) and is_number(cells[i])]
        labels = [cells[i] for i in named]
        if len(set(labels)) < max(len(labels), 2):
            return False
        below = [{row[i] for row in self.rows if row is not cells} for i in named]
        steps = [b - a for a, b in itertools.pairwise(map(as_number, labels))]
        if all(map(_is_count, labels)):
            unseen = any(label not in column for label, column in zip(labels, below, strict=True))
            numbered = (not cells[0] and 0 in self.used) or (unseen and labels[0] in ("0", "1"))
            if (numbered and set(steps) == {1}) or not any(map(_is_count, set().union(*below))):
                return True
        in_order = min(steps) > 0 or max(steps) < 0
        return in_order and 2 * sum(map(_is_far, labels, below)) > len(labels)


def _repeats(first: list[str], second: list[str]) -> bool:
    """Whether two rows are the same, or one is the other behind the start of a comment."""
    short, long = sorted((first[0], second[0]), key=len)
    commented = long.startswith("#") and not short.startswith("#") and long.endswith(short)
    return first[1:] == second[1:] and (short == long or commented)


def _is_numeric(cells: list[str]) -> bool:
    values = [cell for cell in cells if cell not in MISSING_AMONG_NUMBERS]
    # Counting stops at a majority, since this is most of the time that a short file takes.
    numbers = (cell for cell in values if is_number(cell))
    return any(itertools.islice(numbers, len(values) // 2, None))


def _is_count(cell: str) -> bool:
    return cell.isdecimal() and len(cell) < 20


def _is_far(label: str, column: set[str]) -> bool:
    """Whether a number is further from all those in a column than they are from each other."""
    numbers = [number for number in map(as_number, column) if np.isfinite(number)]
    low, high = min(numbers, default=0), max(numbers, default=0)
    return low < high and not 2 * low - high <= as_number(label) <= 2 * high - low

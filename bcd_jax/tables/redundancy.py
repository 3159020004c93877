"""Columns that say nothing, or nothing that the others do not."""

import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import counted, listed, quoted
from bcd_jax.tables import limits
from bcd_jax.tables.sheet import Remarks

# The share of a column's spread that the others leave unexplained. Rounding to single precision
# stays under the first, and rounding to a few decimals under the second.
_EXACT = 1e-6
_NEARLY = 1e-3
_CHUNK_ROWS = 20_000


def check_categorical(
    names: Sequence[str], codes: np.ndarray, levels: Sequence[tuple[str, ...]], remarks: Remarks
) -> None:
    for first, second in _equal_pairs(codes.T):
        if levels[first] == levels[second]:
            raise _copy(names[first], names[second])
    for first, second in _equal_pairs(map(_in_order_of_appearance, codes.T)):
        remarks.warnings.append(
            f"{quoted(names[first])} and {quoted(names[second])} are the same but for the names "
            "of their levels, so their edges cannot be told apart."
        )


def check_continuous(
    names: Sequence[str], values: np.ndarray, targets: np.ndarray, remarks: Remarks
) -> None:
    for position, name in enumerate(names):
        free = values[targets != position, position]
        if len(free) < limits.MIN_ROWS or free.min() == free.max():
            problem = (
                f"is the target in all but {counted(len(free), 'row')}, and {limits.MIN_ROWS} are "
                "needed"
                if len(free) < limits.MIN_ROWS
                else "is constant in the rows where it is not the target"
            )
            raise InputError(
                f"column {quoted(name)} {problem}: add rows, or leave it out with `ignore`"
            )
    for first, second in _equal_pairs(values.T):
        raise _copy(names[first], names[second])
    for position, sources, left in _linear_fits(values):
        name, others = quoted(names[position]), listed(quoted(names[i]) for i in sources)
        relation = "a linear combination of" if len(sources) > 1 else "a rescaled copy of"
        if left < _EXACT:
            raise InputError(
                f"column {name} is {relation} {others}: leave one of them out with `ignore`"
            )
        remarks.warnings.append(
            f"{name} is very nearly {relation} {others}. If it was computed, leave it out."
        )


def _copy(first: str, second: str) -> InputError:
    return InputError(
        f"column {quoted(second)} is a duplicate of {quoted(first)}: leave one of them out with "
        "`ignore`"
    )


def _equal_pairs(columns: Iterable[np.ndarray]) -> Iterator[tuple[int, int]]:
    seen: dict[bytes, int] = {}
    for position, column in enumerate(columns):
        first = seen.setdefault(hashlib.sha256(column.tobytes()).digest(), position)
        if first != position:
            yield first, position


def _in_order_of_appearance(codes: np.ndarray) -> np.ndarray:
    first_rows = np.full(codes.max() + 1, len(codes))
    np.minimum.at(first_rows, codes, np.arange(len(codes)))
    return first_rows[codes]


def _linear_fits(values: np.ndarray) -> Iterator[tuple[int, list[int], float]]:
    """Each column that earlier ones all but determine, those columns, and the share left over."""
    rows, columns = values.shape
    standardise = _Standardiser(values)
    if rows < columns + 5:
        # With so few rows some combination fits by chance, so only pairs are telling.
        standard = standardise(values)
        for pair in itertools.combinations(range(columns), 2):
            for _, _, left in _explained(_triangle(standard[:, pair])):
                yield pair[1], [pair[0]], left
        return
    chunks = np.array_split(values, -(-rows // _CHUNK_ROWS))
    triangles = np.concatenate([_triangle(standardise(chunk)) for chunk in chunks])
    yield from _explained(_qr_triangle(triangles))


class _Standardiser:
    """Centres and scales columns by their medians, without overflow in any units."""

    def __init__(self, values: np.ndarray) -> None:
        self.exponents = np.frexp(np.maximum(values.max(axis=0), -values.min(axis=0)))[1]
        self.centres, self.scales = np.empty((2, values.shape[1]))
        for i, exponent in enumerate(self.exponents):
            column = np.ldexp(values[:, i], -exponent)
            self.centres[i] = np.median(column)
            distances = np.abs(column - self.centres[i])
            self.scales[i] = max(np.median(distances[distances > 0]), 1e-150)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return (np.ldexp(values, -self.exponents) - self.centres) / self.scales


def _triangle(standard: np.ndarray) -> np.ndarray:
    """R of the QR factorisation of the columns, after a column of ones."""
    design = np.column_stack([np.ones(len(standard)), standard])
    # Scaling rows keeps exact relations, and stops one shared outlier from passing for one.
    return _qr_triangle(design / np.abs(design).max(axis=1, keepdims=True))


def _qr_triangle(matrix: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _explained(triangle: np.ndarray) -> Iterator[tuple[int, list[int], float]]:
    triangle = triangle / np.linalg.norm(triangle, axis=0)
    for i in np.flatnonzero(np.abs(np.diag(triangle)) < _NEARLY).tolist():
        left = abs(triangle[i, i])
        weights = np.abs(np.linalg.lstsq(triangle[:i, :i], triangle[:i, i])[0][1:])
        cutoff = min(max(10 * left, _EXACT), weights.max())
        yield i - 1, np.flatnonzero(weights >= cutoff).tolist(), left

"""Columns that are linear functions of others."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bcd_jax.tables import limits

# The share of a column's spread that the others leave unexplained. Rounding to single precision
# stays under the first, and rounding to a few decimals under the second.
EXACT = 1e-6
_NEARLY = 1e-3
# With fewer rows to spare than this, some combination fits by chance.
_SPARE_ROWS = 5
_CHUNK_ROWS = 20_000
# Among gaps, a search of this many rows proposes relations, each from a column and this many
# others. Totals and differences seldom have more terms.
_SEARCH_ROWS = 2000
_PARTNERS = 6


class Relation(NamedTuple):
    column: int
    sources: list[int]  # earlier columns
    left: float  # the share of the column's spread that they leave unexplained


def relations(values: np.ndarray, weights: np.ndarray) -> Iterator[Relation]:
    """Each column that earlier ones all but determine, in the rows that hold them all."""
    if np.isnan(values).any():
        yield from _among_gaps(values, weights)
    elif weights.sum() >= values.shape[1] + _SPARE_ROWS:
        yield from _in_complete_rows(values, weights)
    else:
        standard = _Standardiser(values)(values)
        for first, second in itertools.combinations(range(values.shape[1]), 2):
            for found in _explained(_triangle(standard[:, [first, second]], weights)):
                yield Relation(second, [first], found.left)


def _in_complete_rows(values: np.ndarray, weights: np.ndarray) -> Iterator[Relation]:
    standardise = _Standardiser(values)
    chunks = [slice(start, start + _CHUNK_ROWS) for start in range(0, len(values), _CHUNK_ROWS)]
    triangles = [_triangle(standardise(values[chunk]), weights[chunk]) for chunk in chunks]
    return _explained(_qr_triangle(np.concatenate(triangles)))


def _among_gaps(values: np.ndarray, weights: np.ndarray) -> Iterator[Relation]:
    """Few rows may be complete, so groups of columns are searched, each in its own rows."""
    picked = np.random.default_rng(0).permutation(len(values))[:_SEARCH_ROWS]
    sample, counts = values[picked], weights[picked]
    observed = ~np.isnan(sample)
    fullest = np.argsort(-observed.sum(axis=0), kind="stable")
    rankings = [fullest, *np.argsort(-_closeness(sample), axis=1)[:, : _PARTNERS + 1]]
    groups = {_with_enough_rows(ranking, observed, counts) for ranking in rankings}
    proposed = {
        (*found.sources, found.column)
        for group in groups
        for found in _in_group(sample, counts, group)
    }
    # What holds in the complete rows of a group may fail in the rest, so it is tried on them all.
    for group in sorted(proposed, key=lambda group: (group[-1], len(group), group)):
        yield from (x for x in _in_group(values, weights, group) if x.column == group[-1])


def _closeness(sample: np.ndarray) -> np.ndarray:
    """[N, N] The size of each correlation of ranks, with a column closest to itself."""
    observed = ~np.isnan(sample)
    ranks = sample.argsort(axis=0).argsort(axis=0) / np.maximum(observed.sum(axis=0), 1)
    centred = np.where(observed, ranks - 0.5, 0)
    pairs = np.maximum(observed.T.astype(float) @ observed, limits.MIN_ROWS)
    return np.abs(centred.T @ centred) / pairs + np.eye(sample.shape[1])


def _with_enough_rows(
    ranking: Iterable[int], observed: np.ndarray, weights: np.ndarray
) -> tuple[int, ...]:
    """As many of these columns, the first ones first, as leave enough complete rows."""
    group: list[int] = []
    complete = np.ones(len(observed), bool)
    for column in ranking:
        left = weights[complete & observed[:, column]].sum()
        if left >= max(limits.MIN_ROWS, len(group) + 1 + _SPARE_ROWS):
            group.append(int(column))
            complete &= observed[:, column]
    return tuple(sorted(group))


def _in_group(values: np.ndarray, weights: np.ndarray, group: Sequence[int]) -> Iterator[Relation]:
    part = values[:, list(group)]
    complete = ~np.isnan(part).any(axis=1)
    part = part[complete]
    varying = np.flatnonzero((part != part[:1]).any(axis=0))
    if len(varying) > 1:
        columns = [group[i] for i in varying.tolist()]
        for found in _in_complete_rows(part[:, varying], weights[complete]):
            yield Relation(columns[found.column], [columns[i] for i in found.sources], found.left)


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


def _triangle(standard: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """R of the QR factorisation of the columns, after a column of ones."""
    design = np.column_stack([np.ones(len(standard)), standard])
    # Scaling rows keeps exact relations, and stops one shared outlier from passing for one.
    return _qr_triangle(design * (np.sqrt(weights) / np.abs(design).max(axis=1))[:, None])


def _qr_triangle(matrix: np.ndarray) -> np.ndarray:
    """Square even if there are fewer rows than columns, as a table of counts may have."""
    triangle = np.asarray(np.linalg.qr(matrix, mode="r"))
    return np.pad(triangle, [(0, matrix.shape[1] - len(triangle)), (0, 0)])


def _explained(triangle: np.ndarray) -> Iterator[Relation]:
    triangle = triangle / np.linalg.norm(triangle, axis=0)
    columns = list(range(-1, len(triangle) - 1))  # the first is the column of ones
    for column in columns[2:]:
        i = columns.index(column)
        left = float(abs(triangle[i, i]))
        if left >= _NEARLY or i < 2:
            continue
        sizes = np.abs(np.linalg.lstsq(triangle[:i, :i], triangle[:i, i])[0][1:])
        cutoff = min(max(10 * left, EXACT), sizes.max())
        yield Relation(column, [columns[j + 1] for j in np.flatnonzero(sizes >= cutoff)], left)
        if left < EXACT:
            # It adds nothing, and would only blur which columns explain the later ones.
            triangle = _qr_triangle(np.delete(triangle, i, axis=1))
            columns.remove(column)

"""The functions of parents from which a variable's mean and log-scale are built."""

import functools
import itertools
from typing import NamedTuple

import numpy as np
from scipy import special

_SMOOTH_CURVES, CURVES = 7, 13  # for each variable, beside its straight line
_LINE, _REMOTENESS, _BOUNDED_LINE, _FIRST_CURVE = range(4)
_FUNCTIONS = _FIRST_CURVE + CURVES
_SCALE_CURVES = 4
_KNOTS = 40
_SHORT_SHARE, _SHORT_LENGTH = 0.04, 0.3
_FARTHEST = 15  # standard deviations. Beyond it, a parent's value is more likely a mistake
_VARIABLES_A_BLOCK = 16
PROBES = 7

# What a coefficient moves.
MEAN, LOG_SCALE, SKEW, TAIL = range(4)
# The coefficients of a group share an amplitude that is learnt. The first group's is fixed.
GROUPS = _FIXED, _MEAN_CURVES, _INTERACTIONS, _SCALE_TERMS, _SHAPE, _DETAIL = range(6)
MOST_TERMS = 112
MOST_PARENTS = (8, 5)  # of the mean and of the variance: their own terms nearly fill MOST_TERMS

# Products of one function from each of several parents, with their prior variances. A family gets
# as many of these classes, whole, as fit.
_PRODUCTS = (
    ((_LINE, _LINE), 0.02),
    ((_LINE, _FIRST_CURVE), 0.05),
    ((_LINE, _LINE, _LINE), 0.003),
    ((_FIRST_CURVE, _FIRST_CURVE), 0.1),
    ((_LINE, _FIRST_CURVE + 1), 0.05),
    ((_LINE, _LINE, _FIRST_CURVE), 0.007),
)


class Terms(NamedTuple):
    """A family's coefficients, padded to MOST_TERMS. The first four are the constants."""

    factors: np.ndarray  # [terms, 3]  rows of the basis, whose product is the term
    moves: np.ndarray  # [terms]  MEAN, LOG_SCALE, SKEW or TAIL
    group: np.ndarray  # [terms]
    variance: np.ndarray  # [terms]  of the prior, at amplitude 1
    real: np.int32  # how many are not padding


def standardise(column: np.ndarray) -> np.ndarray:
    """In units that a few gross outliers do not set."""
    column = column / np.abs(column).max()
    core = column.clip(*np.quantile(column, [0.01, 0.99]))
    core = core if np.ptp(core) > 0 else column
    return (column - core.mean()) / core.std()


def quantile_ranks(column: np.ndarray) -> np.ndarray:
    """The share of the column below each value, with equal values counting half."""
    _, level, counts = np.unique(column, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[level] / len(column)


def build_basis(columns: np.ndarray) -> np.ndarray:
    """From standardised columns [N, rows]: a row of 1, a row of 0, then each one's functions."""
    constants = np.ones_like(columns[0]), np.zeros_like(columns[0])
    return np.vstack([*constants, *map(_functions, columns)], dtype=np.float32)


def padded_basis(basis: np.ndarray) -> np.ndarray:
    """With rows that no term reads, so that tables of similar widths share one compilation."""
    return np.pad(basis, ((0, (2 - len(basis)) % (_VARIABLES_A_BLOCK * _FUNCTIONS)), (0, 0)))


def probes(basis: np.ndarray) -> np.ndarray:
    """Orthonormal functions of each variable [N, rows, PROBES], to test residuals against."""
    functions = basis[2:].reshape(-1, _FUNCTIONS, basis.shape[1])[:, _BOUNDED_LINE:][:, :PROBES]
    sizes = np.linalg.norm(functions, axis=2, keepdims=True)
    # A column with few values has fewer functions. The rest are rounding errors.
    return np.swapaxes(functions / np.where(sizes > 1e-4 * sizes[:, :1], sizes, np.inf), 1, 2)


def _functions(column: np.ndarray) -> np.ndarray:
    """Two lines, then the leading eigenfunctions of a Gaussian process, at their prior sizes.

    The kernel is squared-exponential, half in the values and half in their normal scores, which
    spread out the crowded part of a skewed column. A small share has a short length scale, for
    thresholds and other sharp effects.
    """
    views = np.stack([column, special.ndtri(quantile_ranks(column))])
    knots = np.quantile(views, special.ndtr(np.linspace(-3, 3, _KNOTS)), axis=1).T

    def kernel(points: np.ndarray) -> np.ndarray:
        squares = (knots[:, :, None] - points[:, None]) ** 2 / 2
        short = np.exp(-squares[1] / _SHORT_LENGTH**2)
        return (1 - _SHORT_SHARE) * np.exp(-squares).mean(axis=0) + _SHORT_SHARE * short

    values, vectors = np.linalg.eigh(kernel(knots))
    curves = (vectors / np.sqrt(np.abs(values) + 1e-6)).T @ kernel(views)
    missed = 1 - np.sum(curves**2, axis=0)
    # The lines have priors of their own, so the curves keep only what a line cannot do.
    line = column.clip(-4, 4)
    line = (line - line.mean()) / line.std()
    curves -= curves.mean(axis=1, keepdims=True)
    curves -= np.outer(curves @ line / len(line), line)
    leading = np.linalg.eigh(curves @ curves.T)[1][:, ::-1][:, :CURVES]
    kept = leading.T @ curves
    left_out = missed + np.sum(curves**2, axis=0) - np.sum(kept**2, axis=0)
    return np.vstack([column.clip(-_FARTHEST, _FARTHEST), np.sqrt(left_out.clip(0, 1)), line, kept])


def family_terms(mean: list[int], variance: list[int], curved: bool = True) -> Terms:
    """The terms for these parents. Unless `curved`, the mean is linear."""
    slots, functions, terms = _template(len(mean), len(variance), curved)
    first_rows = 2 + _FUNCTIONS * np.array([*mean, *variance, 0], np.int32)
    return terms._replace(factors=np.where(slots < 0, functions, first_rows[slots] + functions))


@functools.cache
def _template(means: int, variances: int, curved: bool) -> tuple[np.ndarray, np.ndarray, Terms]:
    """The terms, with each factor as a parent's place in the family and one of its functions."""
    Factors = tuple[tuple[int, int], ...]
    terms: list[tuple[Factors, int, int, float]] = [
        ((), MEAN, _FIXED, 1.0),
        ((), LOG_SCALE, _FIXED, 4.0),
        ((), SKEW, _SHAPE, 0.04),
        ((), TAIL, _SHAPE, 0.02),
    ]
    curves = range(_FIRST_CURVE, _FIRST_CURVE + _SMOOTH_CURVES)
    for slot in range(means):
        terms.append((((slot, _LINE),), MEAN, _FIXED, 0.25))
        terms += [(((slot, curve),), MEAN, _MEAN_CURVES, 0.3) for curve in curves if curved]
        terms.append((((slot, _REMOTENESS),), LOG_SCALE, _FIXED, 2.0))
    scale_slots = range(means, means + variances)
    for slot in scale_slots:
        terms.append((((slot, _BOUNDED_LINE),), LOG_SCALE, _FIXED, 0.06))
        terms += [(((slot, c),), LOG_SCALE, _SCALE_TERMS, 0.2) for c in curves[:_SCALE_CURVES]]
    for first, second in itertools.combinations(scale_slots, 2):
        pair = (first, _BOUNDED_LINE), (second, _BOUNDED_LINE)
        terms.append((pair, LOG_SCALE, _SCALE_TERMS, 0.005))
    for functions, variance in _PRODUCTS if curved else ():
        products = {
            tuple(sorted(zip(slots, functions, strict=True)))
            for slots in itertools.permutations(range(means), len(functions))
        }
        if len(terms) + len(products) > MOST_TERMS:
            break
        terms += [(product, MEAN, _INTERACTIONS, variance) for product in sorted(products)]
    detail = list(itertools.product(range(means), range(curves.stop, _FUNCTIONS)))
    if curved and len(terms) + len(detail) <= MOST_TERMS:
        terms += [((factor,), MEAN, _DETAIL, 0.3) for factor in detail]
    count = len(terms)
    terms += [(((-1, 1),), MEAN, _FIXED, 1.0)] * (MOST_TERMS - count)
    factors, moves, groups, prior = zip(*terms, strict=True)
    padded = np.array([[*term, *[(-1, 0)] * (3 - len(term))] for term in factors], np.int32)
    rest = np.array(moves, np.int32), np.array(groups, np.int32), np.array(prior, np.float32)
    return padded[..., 0], padded[..., 1], Terms(padded[..., 1], *rest, np.int32(count))

"""The terms of a family's regression, and the prior of each one's coefficient.

A term is a product of up to three functions of the parents, and adds to one *predictor*: the
mean, log-scale, skew or tail of a number, or one level's log-odds. Its coefficient is normal
around 0, with a variance that is stated here times its group's *amplitude*, which is learnt.

The variances are in standard units of cause and effect. Each says how large such an effect
typically is, and they were set on simulated tables only. The evidence depends on them weakly: by
half the logarithm of the variance for each coefficient that the data determine.
"""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from jax import Array

from bcd_jax.mechanisms.basis import (
    BOUNDED_LINE,
    FIRST_CURVE,
    LINE,
    NORMAL_LINE,
    ONES,
    OTHER_LINE,
    REMOTENESS,
    ZEROS,
    Shape,
)
from bcd_jax.mechanisms.families import Step

_Array = TypeVar("_Array", np.ndarray, Array)

MEAN, LOG_SCALE, SKEW, TAIL = range(4)  # a number's predictors, and the places of their constants
HURDLE = 4  # a further one, if the number has a point mass: the log-odds of any other value
# The first group's amplitude stays 1.
GROUPS = range(9)
_FIXED, _MEAN_CURVES, INTERACTIONS, _SCALE_TERMS, _NOISE_SHAPE, _DETAIL, _LEVELS = GROUPS[:7]
_PASSING, _OTHER_LINES = GROUPS[7:]

USUAL_TERMS = 112  # interactions and fine curves are added while a family stays within these
MOST_TERMS = 16 * USUAL_TERMS  # which only parents or effects with very many levels can pass
MOST_PARENTS = (8, 5)  # of the mean and of the variance: so many numbers nearly fill USUAL_TERMS

# The curves of a parent. A level says less than a number.
_SMOOTH_CURVES, _SCALE_CURVES, _ODDS_CURVES, _HURDLE_CURVES = 7, 4, 4, 3

_CONSTANTS = (
    (MEAN, _FIXED, 1.0),  # within the column's range
    (LOG_SCALE, _FIXED, 4.0),  # noise down to a fiftieth of the column's spread, at 2 sd
    (SKEW, _NOISE_SHAPE, 0.04),  # near the normal distribution, unless the data insist
    (TAIL, _NOISE_SHAPE, 0.02),
)
_SLOPE = 0.25  # a correlation of about a half
_CURVE = 0.3  # as much again beyond the line, since the curves are smaller than 1
_LEVEL = 0.5  # two levels differ by one standard deviation, as with a two-valued number
_REMOTE_SPREAD = 2.0  # a mean that is poor far from the data must not pass for a variance edge
_SCALE_SLOPE = 0.06  # the spread changes by about a quarter for each standard deviation
_SCALE_CURVE = 0.2
_SCALE_LEVEL = 0.12  # again as with a two-valued number
_SCALE_PRODUCT = 0.005
# By Bayes' rule, levels whose means differ by δ have log-odds with the slope δ. With this factor on
# a mean's variances, a weak link between levels and a number has the same prior either way round.
_ODDS = _LEVEL / _SLOPE
# Levels have no curves as a cause. If a number's were dear, every link that shows none would
# point away from the levels. So they start small, and their amplitude grows if the data ask.
_ODDS_CURVE = 0.05
_ODDS_CONSTANT = 4.0  # shares down to a few in a thousand, at 2 sd
# A jump of a standard deviation, or of the odds by a factor of 20.
STEP, ODDS_STEP = 1.0, 9.0

# Products of one function from each of several parents, with their prior variances. A family gets
# as many of these classes, whole, as fit. 0 stands for a parent's line or each of its contrasts,
# and 1 and 2 for its first two curves.
_PRODUCTS = (
    ((0, 0), 0.02),
    ((0, 1), 0.05),
    ((0, 0, 0), 0.003),
    ((1, 1), 0.1),
    ((0, 2), 0.05),
    ((0, 0, 1), 0.007),
)


class Terms(NamedTuple):
    """A family's terms, padded to a capacity so that families share a compilation."""

    factors: np.ndarray  # [terms, 3]  rows of the basis, whose product is the term
    predictor: np.ndarray  # [terms]  that it adds to
    group: np.ndarray  # [terms]
    variance: np.ndarray  # [terms]  of the prior, at amplitude 1
    cuts: np.ndarray  # [terms, 2]  where the first factors step from −½ to ½, or else infinite
    real: np.int32  # how many are not padding

    @property
    def are_main(self) -> np.ndarray:
        """Neither products, nor a step, nor the finest curves."""
        return (self.factors[:, 1] == ONES) & np.isinf(self.cuts[:, 0]) & (self.group != _DETAIL)

    def without_padding(self) -> "Terms":
        return Terms._make([*(field[: self.real] for field in self[:-1]), self.real])


def stepped(functions: _Array, cuts: _Array) -> _Array:
    """Factors [terms, rows], as steps where their cuts [terms] are finite."""
    xp, cuts = functions.__array_namespace__(), cuts[:, None]
    return xp.where(cuts < np.inf, xp.sign(functions - cuts) / 2, functions)


class Child(NamedTuple):
    """What the terms depend on, of the column that they predict."""

    classes: int = 0  # the number of its log-odds if it is nominal, or 0 for a number
    has_hurdle: bool = False
    is_scored: bool = False  # whether it has normal scores, and so takes those of its parents


class Parent(NamedTuple):
    first_row: int  # of its functions in the basis
    shape: Shape


class StepTerm(NamedTuple):
    factors: tuple[int, int]  # rows of the basis
    cuts: tuple[float, float]


def step_terms(step: Step, parents: Mapping[int, Parent]) -> list[StepTerm]:
    others: Sequence[int] = [ONES]
    if step.partner >= 0:
        first, shape = parents[step.partner]
        others = [first + row for row in shape.straight]
    line = parents[step.parent].first_row + LINE
    return [StepTerm((line, other), (step.cut, step.partner_cut)) for other in others]


class _Term(NamedTuple):
    factors: tuple[tuple[int, int], ...]  # each a parent's place in the family, and a function
    predictor: int
    group: int
    variance: float
    cuts: tuple[float, float] = (np.inf, np.inf)


def family_terms(
    mean: Sequence[Parent],
    variance: Sequence[Parent],
    child: Child,
    steps: Sequence[StepTerm] = (),
    curved: bool = True,
) -> Terms:
    """The terms for these parents. Unless it is `curved`, the mean is linear."""
    # Parents of one shape are interchangeable, so sorting lets more families share a template.
    mean, variance = (sorted(some, key=lambda parent: parent.shape) for some in (mean, variance))
    shapes = (tuple(parent.shape for parent in some) for some in (mean, variance))
    places, terms = _template(*shapes, child, len(steps), curved)
    starts = np.array([parent.first_row for parent in (*mean, *variance)] + [0], np.int32)
    terms = terms._replace(factors=starts[places] + terms.factors)
    if not steps:
        return terms
    is_step, cuts = np.isfinite(terms.cuts[:, 0]), terms.cuts.copy()
    terms.factors[is_step, :2], cuts[is_step] = zip(*steps, strict=True)
    return terms._replace(cuts=cuts)


class MainTerms(NamedTuple):
    """The terms that a parent brings to one predictor, without products and the finest curves."""

    rows: np.ndarray  # among its own functions
    groups: np.ndarray
    variances: np.ndarray


@functools.cache
def main_terms(shape: Shape, role: int, classes: int) -> MainTerms:
    """Of a mean parent (role 0) or a variance parent (role 1)."""
    if classes:
        own = [term for term in _odds_terms([shape], classes, True) if term.predictor == 1][1:]
    elif role:
        own = _scale_terms([shape], 0, room=0)
    else:
        own = _own_mean_terms(0, shape, _SMOOTH_CURVES)
    fields = [(term.factors[0][1], term.group, term.variance) for term in own]
    return MainTerms(*map(np.array, zip(*fields, strict=True)))


def product_variance(degrees: tuple[int, int], classes: int) -> float:
    """Of the product of two parents' lines (0) or first curves (1), in one predictor."""
    factor = _ODDS * classes / len(free_log_odds(classes)) if classes else 1
    return factor * dict(_PRODUCTS)[tuple(sorted(degrees))]


def free_log_odds(classes: int) -> range:
    """Those with terms. Of two, only the difference matters, which then has both variances."""
    return range(classes == 2, classes)


def of_the_variance(terms: Terms, first_functions: np.ndarray) -> np.ndarray:
    """Which of a number's terms its variance parents bring, from each one's first factor."""
    is_remoteness = (terms.group == _FIXED) & (first_functions == REMOTENESS)
    return (terms.predictor == LOG_SCALE) & ~is_remoteness


@functools.lru_cache(maxsize=4096)
def _template(
    means: tuple[Shape, ...],
    variances: tuple[Shape, ...],
    child: Child,
    steps: int,
    curved: bool,
) -> tuple[np.ndarray, Terms]:
    """Each factor's parent (-1 for none), and the terms with the factors' rows within it."""
    further = _hurdle_terms(means, curved) if child.has_hurdle else []
    if curved and not (child.classes or child.is_scored):
        others = (place for place, shape in enumerate(means) if shape.has_other_line)
        further += [_Term(((place, OTHER_LINE),), MEAN, _OTHER_LINES, _SLOPE) for place in others]
    predictor, size = (1, ODDS_STEP) if child.classes else (MEAN, STEP)
    further += [_Term((), predictor, _FIXED, size, cuts=(0, 0))] * steps
    if child.classes:
        terms = _odds_terms(means, child.classes, curved) + further
    else:
        terms = _number_terms(means, variances, further, curved)
    real, capacity = len(terms), USUAL_TERMS
    while capacity < real:
        capacity *= 2
    terms += [_Term(((-1, ZEROS),), MEAN, _FIXED, 1.0)] * (capacity - real)
    factors, *rest = zip(*terms, strict=True)
    padded = np.array([[*term, *[(-1, ONES)] * (3 - len(term))] for term in factors], np.int32)
    places, rows = padded[..., 0], padded[..., 1]
    if child.is_scored:
        of_a_number = np.array([not shape.contrasts for shape in (*means, *variances)] + [False])
        rows[of_a_number[places] & np.isin(rows, (LINE, BOUNDED_LINE))] = NORMAL_LINE
    predictors, groups, sizes, cuts = map(np.array, rest, [np.int32] * 2 + [np.float32] * 2)
    return places, Terms(rows, predictors, groups, sizes, cuts, np.int32(real))


def _hurdle_terms(parents: Sequence[Shape], curved: bool) -> list[_Term]:
    """As for a yes or no, but with fewer curves and no products."""
    terms = [_Term((), HURDLE, _FIXED, 2 * _ODDS_CONSTANT)]
    for place, shape in enumerate(parents):
        for term in _own_mean_terms(place, shape, _HURDLE_CURVES if curved else 0):
            size = 2 * (_ODDS_CURVE if term.group == _MEAN_CURVES else _ODDS * term.variance)
            terms.append(_Term(term.factors, HURDLE, _PASSING, size))
    return terms


def _number_terms(
    means: Sequence[Shape], variances: Sequence[Shape], further: list[_Term], curved: bool
) -> list[_Term]:
    terms = [_Term((), *constant) for constant in _CONSTANTS] + further
    for place, shape in enumerate(means):
        terms += _own_mean_terms(place, shape, _SMOOTH_CURVES if curved else 0)
        if not shape.contrasts:
            terms.append(_Term(((place, REMOTENESS),), LOG_SCALE, _FIXED, _REMOTE_SPREAD))
    terms += _scale_terms(variances, len(means), room=USUAL_TERMS - len(terms))
    if curved:
        terms += _interactions(means, room=USUAL_TERMS - len(terms))
        detail = [
            _Term(((place, FIRST_CURVE + curve),), MEAN, _DETAIL, _CURVE)
            for place, shape in enumerate(means)
            for curve in range(_SMOOTH_CURVES, shape.curves)
        ]
        terms += detail if len(terms) + len(detail) <= USUAL_TERMS else []
    return terms


def _odds_terms(parents: Sequence[Shape], classes: int, curved: bool) -> list[_Term]:
    """A mean's terms for every class. None is a reference, so the classes' order cannot matter."""
    shared = [_Term((), MEAN, _FIXED, _ODDS_CONSTANT)]
    curves = _SMOOTH_CURVES if classes == 2 else _ODDS_CURVES
    for place, shape in enumerate(parents):
        for term in _own_mean_terms(place, shape, curves if curved else 0):
            if term.group == _MEAN_CURVES:
                shared.append(term._replace(variance=_ODDS_CURVE))
            else:  # No scale shrinks when an effect is sharp, so the slopes' size is learnt too.
                shared.append(term._replace(group=_LEVELS, variance=_ODDS * term.variance))
    for term in _interactions(parents, room=USUAL_TERMS // classes - len(shared) if curved else 0):
        shared.append(term._replace(variance=_ODDS * term.variance))
    predictors = free_log_odds(classes)
    return [
        term._replace(predictor=index, variance=term.variance * classes / len(predictors))
        for term in shared
        for index in predictors
    ]


def _own_mean_terms(place: int, shape: Shape, most_curves: int) -> list[_Term]:
    if shape.contrasts:
        return [_Term(((place, row),), MEAN, _LEVELS, _LEVEL) for row in range(shape.contrasts)]
    curves = range(FIRST_CURVE, FIRST_CURVE + min(shape.curves, most_curves))
    line = _Term(((place, LINE),), MEAN, _FIXED, _SLOPE)
    return [line, *(_Term(((place, row),), MEAN, _MEAN_CURVES, _CURVE) for row in curves)]


def _scale_terms(parents: Sequence[Shape], first_place: int, room: int) -> list[_Term]:
    terms, straight = [], []
    for place, shape in enumerate(parents, first_place):
        if shape.contrasts:
            factors = [(place, row) for row in range(shape.contrasts)]
            terms += [_Term((one,), LOG_SCALE, _SCALE_TERMS, _SCALE_LEVEL) for one in factors]
        else:
            factors = [(place, BOUNDED_LINE)]
            terms.append(_Term((factors[0],), LOG_SCALE, _FIXED, _SCALE_SLOPE))
            terms += [
                _Term(((place, FIRST_CURVE + curve),), LOG_SCALE, _SCALE_TERMS, _SCALE_CURVE)
                for curve in range(min(shape.curves, _SCALE_CURVES))
            ]
        straight.append(factors)
    products = [
        _Term(pair, LOG_SCALE, _SCALE_TERMS, _SCALE_PRODUCT)
        for two in itertools.combinations(straight, 2)
        for pair in itertools.product(*two)
    ]
    return terms + products if len(terms) + len(products) <= room else terms


def _interactions(parents: Sequence[Shape], room: int) -> list[_Term]:
    terms: list[_Term] = []
    for degrees, variance in _PRODUCTS:
        products: set[tuple[tuple[int, int], ...]] = set()
        for product in _products(parents, degrees):
            products.add(product)
            if len(terms) + len(products) > room:
                return terms
        for product in sorted(products):
            # A contrast stands in for a line, so its products grow as its own prior does.
            contrasts = sum(parents[place].contrasts > 0 for place, _ in product)
            size = variance * (_LEVEL / _SLOPE) ** contrasts
            terms.append(_Term(product, MEAN, INTERACTIONS, size))
    return terms


def _products(
    parents: Sequence[Shape], degrees: Sequence[int]
) -> Iterator[tuple[tuple[int, int], ...]]:
    def rows(shape: Shape, degree: int) -> Sequence[int]:
        if degree == 0:
            return shape.straight
        return [FIRST_CURVE + degree - 1] if degree <= shape.curves else []

    for places in itertools.permutations(range(len(parents)), len(degrees)):
        offered = (rows(parents[place], d) for place, d in zip(places, degrees, strict=True))
        for chosen in itertools.product(*offered):
            yield tuple(sorted(zip(places, chosen, strict=True)))

"""An outcome's mean, spread and shares with a cause set to each of some values.

A regression m predicts the outcome of every row at the value a. Its penalties bias it, so it is
corrected by its own residuals, with weights α under which the rows that were seen stand in for all
rows at a. That is the doubly robust estimate

    μ(a) = mean of m(a, W) + Σ α(A, W) × (Y − m(A, W))

For a level, α is about its indicator over its propensity. It is found directly, as the weights that
balance the regression's terms (Chernozhukov, Newey and Singh 2022), which works for a number too.
The variance is that of m(a, W) over the rows plus the mean of a like regression for the noise.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bcd_jax.effects import surface
from bcd_jax.effects.boosting import boosted
from bcd_jax.effects.measures import Curve, Response, as_responses, of_two_levels
from bcd_jax.effects.ridge import Ridge
from bcd_jax.effects.rows import Rows
from bcd_jax.effects.surface import Surface
from bcd_jax.tables.table import Column

# The weights balance these kinds of term even if the evidence does not ask for them: up to a size
# of so many standard errors of a mean, squared. They were chosen for the coverage of simulations.
_UNSEEN = {surface.OF_A_SUMMARY: 100, surface.BY_A_SUMMARY: 10, surface.OTHER_LINE_OF_THE_CAUSE: 15}
# Likewise for the curves of the cause. Between close values those cost far more width.
_UNSEEN_BENDS, _MOST_WIDENING = (200, 50, 15), 1.75
_MOST_LEVERAGE = 0.8
_SCORING_STEPS, _ROUNDS_OF_A_STEP = 10, 2
_LEAST_KEPT = 0.1  # of a variance, by its correction


class Estimated(NamedTuple):
    response: Response
    propensity: np.ndarray  # [rows]
    # The bias of the change of each response, if a hidden cause left nothing else to explain.
    fragility: np.ndarray


class _Correction(NamedTuple):
    """Of a weighted total of a regression's predictions, at each point."""

    weights: np.ndarray  # [points, rows]  α
    whole: np.ndarray  # [points, rows]  each response's weight in the corrected total
    bias: np.ndarray  # [points, points]  the prior covariance of what stays out of balance


def estimate(
    random: np.random.Generator | None,
    rows: Rows,
    cause: int,
    outcome: int,
    column: Column,
    adjusted: Sequence[int],
    points: np.ndarray,
    pair: Sequence[int],
) -> Estimated:
    """`column` is the outcome, and `pair` the places of A and B. Trees need `random` numbers."""
    is_number = rows.is_number(cause, points)
    if not is_number:
        rows = rows.fitted_on(np.isin(rows.values[:, cause], points))
    standard = [rows.standard(one) for one in as_responses(column, rows.values[:, outcome])]
    responses, centres, spreads = map(np.array, zip(*standard, strict=True))
    terms = Surface(rows, cause, adjusted, points, pair, responses)
    ridge, shares = terms.ridge, rows.population / rows.population.sum()
    kept = 1 - rows.of_units(ridge.leverages(rows.observations)).clip(max=_MOST_LEVERAGE)

    trees = np.zeros((len(points), 1))
    # Across folds, trees would learn a row from the rest of its group.
    if random and adjusted and column.has_order and rows.groups is None and not rows.levels:
        left = (responses - ridge.coefficients(responses) @ ridge.terms)[0] / kept
        if found := boosted(random, rows, left, None if is_number else cause, adjusted, points):
            responses[0] -= found.seen
            ridge, trees = ridge.tuned(responses), found.at_points

    coefficients, contrast = ridge.coefficients(responses), _contrast(pair, len(points))
    residuals = responses - coefficients @ ridge.terms
    loose = _loosened(ridge, contrast @ terms.totals(shares))
    correction = _correction(ridge, loose, terms.totals(shares))
    alone = rows._replace(groups=None).covariance(correction.whole)

    curves, deviations = [], np.zeros(0)
    for index, (own, left) in enumerate(zip(coefficients, residuals, strict=True)):
        predicted = terms.at_points(own) + (0 if index else trees)
        apart = predicted - (predicted @ shares)[:, None]
        influences = correction.whole * (left / kept) + apart * shares
        covariance = rows.covariance(influences) + correction.bias
        if index or column.has_only_shares:
            # Rows that all agree do not rule out an exception, so one is counted at each value.
            covariance += alone * alone.diagonal()[list(pair)].mean() / spreads[index] ** 2 / 2
        centre = predicted @ shares + correction.weights @ left
        curve = Curve(centre, covariance, rows.freedom(contrast @ influences))
        curves.append(curve.scaled(centres[index], spreads[index]))
        deviations = deviations if index else apart

    noise = np.sqrt((residuals / kept) ** 2 @ rows.weights)
    weights = (contrast @ correction.whole) ** 2 / np.where(rows.weights > 0, rows.weights, np.inf)
    fragility = spreads * noise * np.sqrt(weights.sum())
    if not column.has_order:
        return Estimated(Response(None, None, curves), terms.propensity, fragility)
    if column.has_only_shares:
        response = of_two_levels(column, curves[0], 0.5 / rows.observations.sum())
        return Estimated(response, terms.propensity, fragility)
    of_the_mean = _correction(ridge, loose, terms.totals(deviations * shares))
    spread = _log_spread(rows, terms, deviations, residuals[0], kept, of_the_mean, contrast)
    response = Response(curves[0], spread.scaled(np.log(spreads[0]), 1), curves[1:])
    return Estimated(response, terms.propensity, fragility)


def _contrast(pair: Sequence[int], points: int) -> np.ndarray:
    return np.eye(points)[pair[1]] - np.eye(points)[pair[0]]


def _loosened(ridge: Ridge, difference: np.ndarray) -> Ridge:
    """With the largest unseen bends that leave a useful interval for this `difference` of terms."""

    def error(one: Ridge) -> float:
        balancing = difference @ one.inverse
        return np.sqrt(max(balancing @ one.gram @ balancing, 0))

    for bend in _UNSEEN_BENDS:
        sizes = _UNSEEN | {surface.CURVES_OF_THE_CAUSE: bend}
        loose = ridge.loosened(np.array([sizes.get(kind, 0) for kind in ridge.kinds]))
        if error(loose) <= _MOST_WIDENING * error(ridge):
            break
    return loose


def _correction(ridge: Ridge, loose: Ridge, totals: np.ndarray) -> _Correction:
    """For the terms' `totals` [points, terms]."""
    balancing = totals @ loose.inverse
    whole = balancing + (totals - balancing @ ridge.gram) @ ridge.inverse
    imbalance = totals - whole @ ridge.gram
    bias = imbalance * (ridge.variances[ridge.groups] * (ridge.penalties > 0)) @ imbalance.T
    return _Correction(
        balancing @ ridge.terms * ridge.weights, whole @ ridge.terms * ridge.weights, bias
    )


def _log_spread(
    rows: Rows,
    terms: Surface,
    deviations: np.ndarray,
    residuals: np.ndarray,
    kept: np.ndarray,
    of_the_mean: _Correction,
    contrast: np.ndarray,
) -> Curve:
    """`deviations` [points, rows] are those of the predicted means from their average."""
    shares, squares = rows.population / rows.population.sum(), residuals**2 / kept
    ridge, coefficients = _noise_regression(terms.ridge, squares)
    seen = coefficients @ ridge.terms
    fitted = seen[rows.weights > 0]
    noise = np.exp(terms.at_points(coefficients).clip(fitted.min() - 2, fitted.max() + 2))
    surprises = (squares * np.exp(-seen.clip(fitted.min())) - 1) * (rows.weights > 0)
    loose = _loosened(ridge, contrast @ terms.totals(shares))
    of_the_noise = _correction(ridge, loose, terms.totals(noise * shares))

    each = deviations**2 + noise
    plain = each @ shares
    shift = 2 * of_the_mean.weights @ residuals + of_the_noise.weights @ surprises
    variance = np.maximum(plain + shift, _LEAST_KEPT * plain)
    to_logs = 1 / (2 * variance[:, None])
    by_noise = of_the_noise.whole * to_logs
    influences = (each - plain[:, None]) * shares + 2 * of_the_mean.whole * (residuals / kept)
    influences = influences * to_logs + by_noise * surprises
    covariance = rows.covariance(influences)
    covariance += (4 * of_the_mean.bias + of_the_noise.bias) * (to_logs @ to_logs.T)
    # Rows that happen to lack a long tail look both steady and precise. So the tails of all rows
    # are taken where they are longer (as by Bonett 2006).
    typical = np.sqrt(np.average(surprises**2, weights=rows.weights))
    by_row = rows._replace(groups=None).covariance
    pooled = by_row(by_noise * typical) - by_row(by_noise * surprises)
    covariance += pooled * (contrast @ pooled @ contrast > 0)
    return Curve(np.log(variance) / 2, covariance, rows.freedom(contrast @ influences))


def _noise_regression(ridge: Ridge, squares: np.ndarray) -> tuple[Ridge, np.ndarray]:
    """Of the log variance, by Fisher scoring. Its weights are constant, as for any gamma model."""
    ridge, is_fitted = ridge.afresh(), ridge.weights > 0
    squares, coefficients = squares * is_fitted, np.zeros(len(ridge.terms))
    coefficients[0] = np.log(max(np.average(squares, weights=ridge.weights), 1e-24))
    for _ in range(_SCORING_STEPS):
        logs = coefficients @ ridge.terms * is_fitted
        working = (logs + squares * np.exp(-logs) - 1)[None]
        ridge = ridge.tuned(working, _ROUNDS_OF_A_STEP)
        step = ridge.coefficients(working)[0] - coefficients
        # One far row would make a whole step overshoot.
        coefficients += step / max(np.abs(step @ ridge.terms * is_fitted).max() / 2, 1)
    return ridge, coefficients

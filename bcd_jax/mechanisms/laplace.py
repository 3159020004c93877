"""The evidence of one family, by Laplace's approximation.

With coefficients β, whose normal prior has the precision Λ(τ) for the groups' amplitudes τ:

    p(child | parents) = ∫∫ p(child | parents, β) p(β | τ) p(τ) dβ dτ

Both integrals are taken at their peak. With H the Fisher information at the best β:

    log p ≈ log p(child | parents, β) − βᵀΛβ / 2     the log joint density
            + log det Λ / 2 − log det (H + Λ) / 2    the Occam factor of the coefficients
            + log p(τ) + log (width of τ's peak)     that of the amplitudes

A step of the search for the peak is Newton's for β and MacKay's (1992) for τ.
"""

import bisect
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bcd_jax.mechanisms.likelihood import Likelihood, Peak, Rows, matmul, weighted
from bcd_jax.mechanisms.terms import GROUPS, LOG_SCALE, MEAN, SKEW, TAIL, USUAL_TERMS, Terms

_MOST_STEPS = 40  # several times what a fit usually takes
_TOLERANCE = 0.1  # nats, which move a probability by at most 0.025
_JITTER = 2e-6  # of the diagonal, so that collinear parents leave a float32 matrix positive
# An amplitude τ has the log prior −a (τ + 1/τ) / 2 in log τ, which is nearly flat from a to 1/a.
# So effects may be about six times as large or as small as terms.py expects, at no cost.
_AMPLITUDE_PRIOR = 0.03
# What a step's length is multiplied by after a success, an overshoot and a failure.
_LONGER, _SHORTER, _MUCH_SHORTER = 1.25, 0.75, 0.3


class Fit(NamedTuple):
    log_evidence: Array  # []
    coefficients: Array  # [terms]  at the peak
    root: Array  # [terms, terms]  lower triangular. Their covariance is rootᵀ root
    residuals: Array  # [residuals, rows]
    noise_ratios: Array  # [knots]  see `NoiseShape`


class _Problem(NamedTuple):
    likelihood: Likelihood
    weights: Array  # [rows]
    terms: Terms
    design: Array  # [terms, rows]  each term's value
    adds_to: Array  # [predictors, terms]  1 where the term adds to the predictor
    size_class: Array | int


class _Point(NamedTuple):
    """Coefficients, and what the data say there."""

    coefficients: Array
    predictors: Array
    log_likelihood: Array
    gradient: Array
    residuals: Array


class _Quadratic(NamedTuple):
    """The normal approximation to the posterior around a point."""

    newton: Array  # the move to its peak
    determined: Array  # for each coefficient, from 0 if the prior sets it to 1 if the data do
    log_occam: Array
    root: Array


class _State(NamedTuple):
    best: _Point
    around: _Quadratic
    move: Array  # to the next point to try
    length: Array  # of that move, as a share of Newton's
    amplitudes: Array  # [groups]
    log_evidence: Array
    unsettled: Array  # nats: the last change of the evidence, and the gain that Newton expects
    step: Array


def size_class(terms: Terms) -> int:
    """Which of the matrix sizes for their capacity is the smallest to hold these terms."""
    return bisect.bisect_left(_sizes(len(terms.group)), terms.real)


def fit_family(
    basis: Array, size_class: Array | int, likelihood: Likelihood, weights: Array, terms: Terms
) -> Fit:
    """Find the peak, and return the evidence with the coefficients' posterior.

    Args:
        basis: [functions, rows], from `basis.stacked`.
        size_class: At least that of the terms. It changes only the speed.
        weights: [rows], how often each row counts for this child.
    """
    first, second, third = terms.factors.T
    design = basis[first] * basis[second] * basis[third]
    adds_to = jax.nn.one_hot(terms.predictor, likelihood.predictors, axis=0)
    problem = _Problem(likelihood, weights, terms, design, adds_to, size_class)
    end = jax.lax.while_loop(
        lambda state: (state.unsettled > _TOLERANCE) & (state.step < _MOST_STEPS),
        functools.partial(_step, problem),
        _start(problem),
    )
    peak = Peak(end.best.predictors, end.best.log_likelihood, end.best.residuals)
    shape = likelihood.noise_shape(peak, weights)
    log_evidence = end.log_evidence + shape.log_bayes_factor
    return Fit(
        log_evidence, end.best.coefficients, end.around.root, end.best.residuals, shape.ratios
    )


def _start(problem: _Problem) -> _State:
    """All zeros. The first step then visits the coefficients 0, whatever it finds there."""
    terms = len(problem.design)
    zeros, zero, one = jnp.zeros(terms), jnp.zeros(()), jnp.ones(())
    predictors = jnp.zeros((problem.likelihood.predictors, len(problem.weights)))
    residuals = predictors[:1] if problem.likelihood.has_scale else predictors
    nowhere = _Point(zeros, predictors, zero, zeros, residuals)
    flat = _Quadratic(zeros, zeros, zero, jnp.zeros((terms, terms)))
    return _State(nowhere, flat, zeros, one, jnp.ones(len(GROUPS)), zero, one, jnp.int32(0))


def _step(problem: _Problem, state: _State) -> _State:
    precision = 1 / (problem.terms.variance * state.amplitudes[problem.terms.group])
    correction = _scale_correction(problem, state.around)

    # 1. Try the move, and keep it unless it is clearly worse. The first two have no rival.
    tried = _visit(problem, state.best.coefficients + state.move, start_scale=state.step == 1)
    gain = _log_joint(tried, precision) - _log_joint(state.best, precision)
    gain += jnp.sum(correction * state.move)
    kept = (state.step < 2) | ((gain > -_TOLERANCE / 4) & jnp.isfinite(tried.gradient.sum()))
    best = jax.tree.map(lambda new, old: jnp.where(kept, new, old), tried, state.best)

    # 2. Approximate the posterior there by a normal distribution.
    free = _free_to_move(problem, state.step)
    gradient = (best.gradient - precision * best.coefficients + correction) * free
    around = _quadratic(problem, best, precision, gradient)

    # 3. Plan the next move towards its peak.
    length = _next_length(state, kept, gradient)
    move = free * around.newton * length / _boldness(problem, around.newton, state.step)

    # 4. Update the amplitudes, and put the evidence together.
    in_group = jax.nn.one_hot(problem.terms.group, len(GROUPS), axis=0).at[0].set(0)
    counts = matmul(in_group, around.determined)
    squares = matmul(in_group, (best.coefficients + move) ** 2 / problem.terms.variance)
    amplitudes = jnp.where(state.step == 0, 1, _next_amplitudes(squares, counts))
    log_evidence = (
        _log_joint(best, precision) + around.log_occam + _amplitude_occam(state.amplitudes, counts)
    )
    unsettled = jnp.abs(log_evidence - state.log_evidence) + jnp.sum(around.newton * gradient) / 2
    return _State(best, around, move, length, amplitudes, log_evidence, unsettled, state.step + 1)


def _visit(problem: _Problem, coefficients: Array, start_scale: Array) -> _Point:
    likelihood, weights = problem.likelihood, problem.weights
    predictors = matmul(problem.adds_to * coefficients, problem.design)
    if likelihood.has_scale:
        shift = jnp.where(start_scale, likelihood.first_log_scale(predictors, weights), 0)
        coefficients, predictors = (x.at[LOG_SCALE].add(shift) for x in (coefficients, predictors))
    rows: Rows = likelihood.rows(predictors)
    by_predictor = matmul(weighted(rows.slopes, weights), problem.design.T)
    gradient = jnp.sum(problem.adds_to * by_predictor, axis=0)
    log_likelihood = weighted(rows.log_likelihood, weights).sum()
    return _Point(coefficients, predictors, log_likelihood, gradient, rows.residuals)


def _log_joint(point: _Point, precision: Array) -> Array:
    return point.log_likelihood - jnp.sum(point.coefficients**2 * precision) / 2


def _scale_correction(problem: _Problem, around: _Quadratic) -> Array:
    """What the Occam factor adds to the gradient, which REML adds too.

    A fitted mean leaves residuals smaller than the noise, by one row's worth for each coefficient
    that the data determine.
    """
    nothing = jnp.zeros_like(around.determined)
    if not problem.likelihood.has_scale:
        return nothing
    return nothing.at[LOG_SCALE].set(matmul(problem.adds_to[MEAN], around.determined))


def _free_to_move(problem: _Problem, step: Array) -> Array:
    """The first step fits the mean alone. Or the scale and shape would explain the signal."""
    if not problem.likelihood.has_scale:
        return jnp.ones(len(problem.design))
    return jnp.where(step == 0, problem.adds_to[MEAN], 1)


def _quadratic(problem: _Problem, point: _Point, precision: Array, gradient: Array) -> _Quadratic:
    """With the smallest matrices that hold the real terms, as the time grows with their square."""
    capacity = len(problem.design)
    curvature = problem.likelihood.curvature(point.predictors, problem.weights)

    def solve(size: int) -> _Quadratic:
        design, predictor = problem.design[:size], jnp.asarray(problem.terms.predictor[:size])
        information = problem.likelihood.information(curvature, design, predictor)
        prior = precision[:size] + _JITTER * jnp.diag(information)
        # H + Λ = L Lᵀ, so the covariance is L⁻ᵀ L⁻¹.
        lower = jax.lax.linalg.cholesky(information + jnp.diag(prior), symmetrize_input=False)
        root = jax.lax.linalg.triangular_solve(lower, jnp.eye(size), left_side=True, lower=True)
        newton = matmul(matmul(root, gradient[:size]), root)
        determined = (1 - jnp.sum(root**2, axis=0) * prior).clip(0)
        log_occam = jnp.sum(jnp.log(jnp.sqrt(precision[:size]) / jnp.diag(lower)))
        pad = functools.partial(jnp.pad, pad_width=(0, capacity - size))
        return _Quadratic(pad(newton), pad(determined), log_occam, pad(root))

    return jax.lax.switch(
        problem.size_class, [functools.partial(solve, s) for s in _sizes(capacity)]
    )


def _sizes(capacity: int) -> tuple[int, ...]:
    """Each size costs compilation, so only the usual capacity has many."""
    return (24, 48, 80, capacity) if capacity == USUAL_TERMS else (3 * capacity // 4, capacity)


def _next_length(state: _State, kept: Array, gradient: Array) -> Array:
    overshot = (state.step > 1) & (jnp.sum(gradient * state.move) < 0)
    factor = jnp.where(kept, jnp.where(overshot, _SHORTER, _LONGER), _MUCH_SHORTER)
    return (state.length * factor).clip(max=1)


def _boldness(problem: _Problem, newton: Array, step: Array) -> Array:
    """By what to divide a move so that it stays where the quadratic holds.

    That is a change of 1 in the log-scale, and of a half in the skew or the tail.
    """
    if not problem.likelihood.has_scale:
        return jnp.ones(())
    shape = jnp.maximum(jnp.abs(newton[SKEW]), jnp.abs(newton[TAIL]))
    return jnp.where(step == 0, 1, jnp.maximum(2 * shape, jnp.abs(newton[LOG_SCALE])).clip(1))


def _next_amplitudes(squares: Array, counts: Array) -> Array:
    """MacKay's update τ = squares / counts, as the prior bends it.

    It is the positive root of a τ² + counts τ − (squares + a) = 0.
    """
    pulled = squares + _AMPLITUDE_PRIOR
    return 2 * pulled / (counts + jnp.sqrt(counts**2 + 4 * _AMPLITUDE_PRIOR * pulled))


def _amplitude_occam(amplitudes: Array, counts: Array) -> Array:
    """The log prior, and the share of its width that so many determined coefficients leave."""
    log_prior = -_AMPLITUDE_PRIOR * (amplitudes + 1 / amplitudes - 2) / 2
    return jnp.sum(log_prior - jnp.log1p(2 * counts) / 2)

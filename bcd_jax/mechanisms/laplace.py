"""The evidence of one family, by Laplace's approximation.

With coefficients β, whose normal prior has the precision Λ(τ) for the groups' amplitudes τ:

    p(child | parents) = ∫∫ p(child | parents, β) p(β | τ) p(τ) dβ dτ

Both integrals are taken at their peak. With H the Fisher information at the best β:

    log p ≈ log p(child | parents, β) − βᵀΛβ / 2     the log joint density
            + log det Λ / 2 − log det (H + Λ) / 2    the Occam factor of the coefficients
            + log p(τ) + log (width of τ's peak)     that of the amplitudes

A step of the search for the peak is Newton's for β and MacKay's (1992) for τ.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bcd_jax.mechanisms import passes
from bcd_jax.mechanisms.likelihood import Peak, matmul
from bcd_jax.mechanisms.passes import ByRow, Problem, Sums
from bcd_jax.mechanisms.terms import GROUPS, LOG_SCALE, MEAN, SKEW, TAIL

_MOST_STEPS = 40  # several times what a fit usually takes
_OPENING_STEPS = 2  # which find the mean, and then where the scale starts
_TOLERANCE = 0.1  # nats, which move a probability by at most 0.025
_JITTER = 2e-6  # of the diagonal, so that collinear parents leave a float32 matrix positive
# An amplitude τ has the log prior −a (τ + 1/τ) / 2 in log τ, which is nearly flat from a to 1/a.
# So effects may be about six times as large or as small as terms.py expects, at no cost.
_AMPLITUDE_PRIOR = 0.03
# What a step's length is multiplied by after a success, an overshoot and a failure.
_LONGER, _SHORTER, _MUCH_SHORTER = 1.25, 0.75, 0.3
_SHORTEST = 0.005  # which five failures in a row reach
# A long table's fit starts on a few blocks of rows, and takes this many times more at each stage.
_FEWEST_BLOCKS, _GROWTH = 4, 8


class Fit(NamedTuple):
    log_evidence: Array  # []
    coefficients: Array  # [terms]  at the peak
    root: Array  # [terms, terms]  lower triangular. Their covariance is rootᵀ root
    precision: Array  # [terms]  of the prior, at the amplitudes that were learnt
    noise_ratios: Array  # [knots]  see `NoiseShape`
    residuals: Array  # [residuals, rows]
    slopes: Array  # [predictors, rows]  see `ByRow`
    information: Array  # [predictors, rows]


class _Point(NamedTuple):
    """Coefficients, and what the data say there."""

    coefficients: Array
    sums: Sums
    by_row: ByRow


class _Quadratic(NamedTuple):
    """The normal approximation to the posterior around a point."""

    newton: Array  # the move to its peak
    determined: Array  # for each coefficient, from 0 if the prior sets it to 1 if the data do
    log_occam: Array
    root: Array
    precision: Array  # of the prior


class _State(NamedTuple):
    best: _Point
    around: _Quadratic
    move: Array  # to the next point to try
    length: Array  # of that move, as a share of Newton's
    amplitudes: Array  # [groups]
    log_evidence: Array  # -inf at the start of a stage
    stride: Array  # of the stage: one block of rows in so many counts. 0 once the fit has ended
    step: Array


def fit_family(problem: Problem) -> Fit:
    """Find the peak, and return the evidence with the coefficients' posterior."""
    step = functools.partial(_step, problem)
    end = jax.lax.while_loop(lambda state: state.stride > 0, step, _start(problem))
    (coefficients, sums, by_row), around = end.best, end.around
    peak = Peak(by_row.predictors, sums.log_likelihood.sum(), by_row.residuals)
    shape = problem.likelihood.noise_shape(peak, problem.weights)
    log_evidence = end.log_evidence + shape.log_bayes_factor
    return Fit(log_evidence, coefficients, around.root, around.precision, shape.ratios, *by_row[1:])


def _start(problem: Problem) -> _State:
    """All zeros. The first step then visits the coefficients 0, whatever it finds there."""
    terms = len(problem.terms.group)
    zeros, zero, one = jnp.zeros(terms), jnp.zeros(()), jnp.ones(())
    nowhere = _Point(zeros, *passes.unvisited(problem))
    flat = _Quadratic(zeros, zeros, zero, jnp.zeros((terms, terms)), zeros)
    strides = _GROWTH ** jnp.arange(6)
    stride = jnp.where(strides * _FEWEST_BLOCKS <= problem.blocks, strides, 1).max()
    amplitudes = jnp.ones(len(GROUPS))
    return _State(nowhere, flat, zeros, one, amplitudes, zero - jnp.inf, stride, jnp.int32(0))


def _step(problem: Problem, state: _State) -> _State:
    precision = 1 / (problem.terms.variance * state.amplitudes[problem.terms.group])
    correction = _scale_correction(problem, state.around)

    # 1. Try the move, and keep it unless it is clearly worse. The first two have no rival.
    tried = _try_move(problem, state)
    gain = jnp.sum(tried.sums.log_likelihood - state.best.sums.log_likelihood)
    gain += _log_prior(tried, precision) - _log_prior(state.best, precision)
    gain += jnp.sum(correction * state.move)
    unrivalled = (state.step < _OPENING_STEPS) | jnp.isneginf(state.log_evidence)
    kept = unrivalled | ((gain > -_TOLERANCE / 4) & jnp.isfinite(tried.sums.gradient.sum()))
    best = jax.tree.map(lambda new, old: jnp.where(kept, new, old), tried, state.best)

    # 2. Approximate the posterior there by a normal distribution.
    free = _free_to_move(problem, state.step)
    gradient = (best.sums.gradient - precision * best.coefficients + correction) * free
    around = _quadratic(problem, best.sums.information, precision, gradient)

    # 3. Plan the next move towards its peak.
    length = _next_length(state, kept, gradient)
    move = free * around.newton * length / _boldness(problem, around.newton, state.step)

    # 4. Update the amplitudes, and put the evidence together.
    in_group = jax.nn.one_hot(problem.terms.group, len(GROUPS), axis=0).at[0].set(0)
    counts = matmul(in_group, around.determined)
    squares = matmul(in_group, (best.coefficients + move) ** 2 / problem.terms.variance)
    amplitudes = jnp.where(state.step == 0, 1, _next_amplitudes(squares, counts))
    log_joint = best.sums.log_likelihood.sum() + _log_prior(best, precision)
    log_evidence = log_joint + around.log_occam + _amplitude_occam(state.amplitudes, counts)

    new = _State(best, around, move, length, amplitudes, log_evidence, state.stride, state.step + 1)

    # 5. Go on while the evidence rises, or Newton expects it to.
    promise = log_evidence - state.log_evidence + jnp.sum(around.newton * gradient) / 2
    return _next_stage_if_done(new, promise)


def _next_stage_if_done(state: _State, promise: Array) -> _State:
    """A falling evidence ends a stage too.

    MacKay's update leaves out that the information moves with the coefficients. Followed further,
    it can close the scale in on a few rows, and lose hundreds of nats.
    """
    hopeful = (promise > _TOLERANCE) & (state.length > _SHORTEST) & (state.step < _MOST_STEPS)
    goes_on = hopeful | (state.step <= _OPENING_STEPS)
    stride = jnp.where(goes_on, state.stride, state.stride // _GROWTH)
    begins = ~goes_on & (stride > 0)
    return state._replace(
        length=jnp.where(begins, 1, state.length),
        log_evidence=jnp.where(begins, -jnp.inf, state.log_evidence),
        stride=stride,
        step=jnp.where(begins, _OPENING_STEPS, state.step),
    )


def _try_move(problem: Problem, state: _State) -> _Point:
    coefficients = state.best.coefficients + state.move
    if problem.likelihood.has_scale:
        shift = passes.first_log_scale(problem, coefficients, state.stride, state.step == 1)
        coefficients = coefficients.at[LOG_SCALE].add(shift)
    return _Point(coefficients, *passes.visit(problem, coefficients, state.stride))


def _log_prior(point: _Point, precision: Array) -> Array:
    return -jnp.sum(point.coefficients**2 * precision) / 2


def _scale_correction(problem: Problem, around: _Quadratic) -> Array:
    """What the Occam factor adds to the gradient, which REML adds too.

    A fitted mean leaves residuals smaller than the noise, by one row's worth for each coefficient
    that the data determine.
    """
    nothing = jnp.zeros_like(around.determined)
    if not problem.likelihood.has_scale:
        return nothing
    return nothing.at[LOG_SCALE].set(matmul(problem.adds_to[MEAN], around.determined))


def _free_to_move(problem: Problem, step: Array) -> Array:
    """The first step fits the mean alone. Or the scale and shape would explain the signal."""
    if not problem.likelihood.has_scale:
        return jnp.ones(len(problem.terms.group))
    return jnp.where(step == 0, problem.adds_to[MEAN], 1)


def _quadratic(
    problem: Problem, information: Array, precision: Array, gradient: Array
) -> _Quadratic:
    """With the smallest matrices that hold the real terms, as the time grows with their cube."""
    capacity = len(gradient)
    # The rounding of a sum over very many blocks grows with the root of their number.
    prior = precision + _JITTER * jnp.sqrt(jnp.maximum(problem.blocks / 64, 1)) * jnp.diag(
        information
    )
    curvature = information + jnp.diag(prior)

    def factorise(size: int) -> Array:
        # H + Λ = L Lᵀ, so the covariance is L⁻ᵀ L⁻¹.
        lower = jax.lax.linalg.cholesky(curvature[:size, :size], symmetrize_input=False)
        root = jax.lax.linalg.triangular_solve(lower, jnp.eye(size), lower=True)
        return jnp.diag(prior**-0.5).at[:size, :size].set(root)

    branches = [functools.partial(factorise, size) for size in passes.sizes(capacity)]
    root = jax.lax.switch(problem.size_class, branches)
    newton = matmul(matmul(root, gradient), root)
    determined = (1 - jnp.sum(root**2, axis=0) * prior).clip(0)
    log_occam = jnp.sum(jnp.log(jnp.sqrt(precision) * jnp.diag(root)))
    return _Quadratic(newton, determined, log_occam, root, precision)


def _next_length(state: _State, kept: Array, gradient: Array) -> Array:
    overshot = (state.step > 1) & (jnp.sum(gradient * state.move) < 0)
    factor = jnp.where(kept, jnp.where(overshot, _SHORTER, _LONGER), _MUCH_SHORTER)
    return (state.length * factor).clip(max=1)


def _boldness(problem: Problem, newton: Array, step: Array) -> Array:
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

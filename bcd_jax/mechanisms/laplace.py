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
from bcd_jax.mechanisms.passes import Evaluation, Problem
from bcd_jax.mechanisms.terms import GROUPS, LOG_SCALE, MEAN, SKEW, TAIL

_MOST_STEPS = 40  # several times what a fit usually takes
_OPENING_STEPS = 2  # which find the mean, and then where the scale starts
_TOLERANCE = 0.2  # nats, which move a probability by at most 0.05
_RECURS = 0.2  # the share of a step's gain that the next one makes again, beyond Newton's promise
_JITTER = 2e-6  # of the diagonal, so that collinear parents leave a float32 matrix positive
_MOST_JITTER = 0.01
# An amplitude τ has the log prior −a (τ + 1/τ) / 2 in log τ, which is nearly flat from a to 1/a.
# So effects may be about six times as large or as small as terms.py expects, at no cost.
AMPLITUDE_PRIOR = 0.03
# What a step's length is multiplied by after a success, an overshoot and a failure.
_LONGER, _SHORTER, _MUCH_SHORTER = 1.25, 0.75, 0.3
_SHORTEST = 0.005  # which five failures in a row reach
# A long table's fit starts on a few blocks of rows, and takes this many times more at each stage.
_FEWEST_BLOCKS, _GROWTH = 4, 8


class Fit(NamedTuple):
    """The last two have the mean and the log-scale, or each class, as their first axis."""

    log_evidence: Array  # []
    coefficients: Array  # [terms]  at the peak
    root: Array  # [terms, terms]  lower triangular. Their covariance is rootᵀ root
    precision: Array  # [terms]  of the prior, at the amplitudes that were learnt
    noise_ratios: Array  # [knots]  see `NoiseShape`
    densities: Array  # [rows]  the log-likelihood of each, with the noise's learnt shape
    residuals: Array  # [residuals, rows]
    slopes: Array  # [predictors, rows]  of the weighted log-likelihood
    information: Array  # [predictors, rows]


class _Point(NamedTuple):
    """Coefficients, and what the rows say there."""

    coefficients: Array
    rows: Evaluation


class _Quadratic(NamedTuple):
    """The normal approximation to the posterior around a point."""

    gradient: Array  # of the log posterior
    newton: Array  # the move to its peak
    determined: Array  # for each coefficient, from 0 if the prior sets it to 1 if the data do
    log_occam: Array
    root: Array


class _State(NamedTuple):
    point: _Point
    around: _Quadratic
    precision: Array  # of the prior, in `around`
    move: Array  # to the next point to try
    length: Array  # of that move, as a share of Newton's
    amplitudes: Array  # [groups]
    log_evidence: Array  # -inf at the start of a stage
    stride: Array  # of the stage: one block of rows in so many counts. 0 once the fit has ended
    step: Array


def fit_family(problem: Problem) -> Fit:
    """Find the peak, and return the evidence with the coefficients' posterior."""
    step, likelihood = functools.partial(_step, problem), problem.likelihood
    end = jax.lax.while_loop(lambda state: state.stride > 0, step, _start(problem))
    coefficients, rows = end.point
    residuals, varying = passes.by_row(rows.residuals), passes.varying_predictors(likelihood)
    peak = Peak(passes.by_row(rows.predictors), rows.log_likelihood.sum(), residuals)
    shape = likelihood.noise_shape(peak, problem.weights)
    information = jax.vmap(likelihood.row_information)(rows.curvature)
    return Fit(
        log_evidence=end.log_evidence + shape.log_bayes_factor,
        coefficients=coefficients,
        root=end.around.root,
        precision=end.precision,
        noise_ratios=shape.ratios,
        densities=rows.densities.ravel() + shape.log_ratios(residuals),
        residuals=residuals,
        slopes=passes.by_row(rows.slopes[:, varying]),
        information=passes.by_row(information[:, varying]),
    )


def _start(problem: Problem) -> _State:
    """All zeros. The first step then visits the coefficients 0, whatever it finds there."""
    terms = len(problem.terms.group)
    zeros, zero = jnp.zeros(terms), jnp.zeros(())
    strides = _GROWTH ** jnp.arange(6)
    return _State(
        point=_Point(zeros, passes.unevaluated(problem)),
        around=_Quadratic(zeros, zeros, zeros, zero, jnp.zeros((terms, terms))),
        precision=zeros,
        move=zeros,
        length=zero + 1,
        amplitudes=jnp.ones(len(GROUPS)),
        log_evidence=zero - jnp.inf,
        stride=jnp.where(strides * _FEWEST_BLOCKS <= problem.blocks, strides, 1).max(),
        step=jnp.int32(0),
    )


def _step(problem: Problem, state: _State) -> _State:
    precision = 1 / (problem.terms.variance * state.amplitudes[problem.terms.group])
    correction = _scale_correction(problem, state.around)

    # 1. Make as much of the move as is not clearly worse.
    point, share = _line_search(problem, state, precision, correction)

    # 2. Approximate the posterior there by a normal distribution.
    free = _free_to_move(problem, state.step)
    pull = correction - precision * point.coefficients
    approximate = functools.partial(_quadratic, problem, state.stride, point, precision, pull, free)
    around = passes.at_smallest_size(problem, approximate)

    # 3. Plan the next move towards its peak.
    overshot = (state.step > 1) & (jnp.sum(around.gradient * state.move) < 0)
    length = (state.length * share * jnp.where(overshot, _SHORTER, _LONGER)).clip(max=1)
    move = free * around.newton * length / _boldness(problem, around.newton, state.step)

    # 4. Update the amplitudes, and put the evidence together.
    in_group = jax.nn.one_hot(problem.terms.group, len(GROUPS), axis=0).at[0].set(0)
    counts = jnp.sum(in_group * around.determined, axis=1)
    squares = jnp.sum(in_group * (point.coefficients + move) ** 2 / problem.terms.variance, axis=1)
    amplitudes = jnp.where(state.step == 0, 1, _next_amplitudes(squares, counts))
    log_joint = point.rows.log_likelihood.sum() + _log_prior(point.coefficients, precision)
    log_evidence = log_joint + around.log_occam + _amplitude_occam(state.amplitudes, counts)

    # 5. Go on while Newton expects the evidence to rise, or the amplitudes are still raising it.
    change = log_evidence - state.log_evidence
    promise = jnp.sum(around.newton * around.gradient) / 2 + jnp.minimum(change, _RECURS * change)
    planned = point, around, precision, move, length, amplitudes, log_evidence
    return _next_stage_if_done(_State(*planned, state.stride, state.step + 1), promise)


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


class _Trial(NamedTuple):
    rows: Evaluation
    share: Array  # of the move
    shift: Array  # of the log-scale, besides
    is_shifted: Array
    is_kept: Array


def _line_search(
    problem: Problem, state: _State, precision: Array, correction: Array
) -> tuple[_Point, Array]:
    """The next point, and the share of the planned move that leads there.

    Once the mean's first move is kept, its residuals show where the log-scale should start, and one
    more trial puts it there.
    """
    start, before = state.point.coefficients, state.point.rows.log_likelihood
    finds_scale = (state.step == 1) & problem.likelihood.has_scale
    of_the_scale = jnp.arange(len(start)) == LOG_SCALE

    def coefficients_of(trial: _Trial) -> Array:
        move = jnp.where(trial.share > 0, trial.share * state.move, 0)
        return start + move + of_the_scale * trial.shift

    def attempt(trial: _Trial) -> _Trial:
        coefficients = coefficients_of(trial)
        rows = passes.evaluate(problem, coefficients, state.stride, trial.rows)
        gain = jnp.sum(rows.log_likelihood - before)
        gain += _log_prior(coefficients, precision) - _log_prior(start, precision)
        gain += trial.share * jnp.sum(correction * state.move)
        has_no_rival = jnp.isneginf(state.log_evidence) | trial.is_shifted | (trial.share == 0)
        is_good = has_no_rival | (gain > -_TOLERANCE / 8)

        shorter = trial.share * _MUCH_SHORTER
        share = jnp.where(is_good, trial.share, shorter * (shorter * state.length > _SHORTEST))
        spread, weight = rows.spread.sum(axis=0)
        shifts = finds_scale & is_good & ~trial.is_shifted & (weight > 0)
        shift = jnp.where(shifts, jnp.log(spread / weight + 1e-6), trial.shift)
        return _Trial(rows, share, shift, shifts, is_good & ~shifts)

    first = _Trial(state.point.rows, jnp.ones(()), jnp.zeros(()), jnp.bool(False), jnp.bool(False))
    kept = jax.lax.while_loop(lambda trial: ~trial.is_kept, attempt, first)
    return _Point(coefficients_of(kept), kept.rows), kept.share


def _log_prior(coefficients: Array, precision: Array) -> Array:
    return -jnp.sum(coefficients**2 * precision) / 2


def _scale_correction(problem: Problem, around: _Quadratic) -> Array:
    """What the Occam factor adds to the gradient, which REML adds too.

    A fitted mean leaves residuals smaller than the noise, by one row's worth for each coefficient
    that the data determine.
    """
    of_the_scale = (jnp.arange(len(around.determined)) == LOG_SCALE) & problem.likelihood.has_scale
    return of_the_scale * jnp.sum((problem.terms.predictor == MEAN) * around.determined)


def _free_to_move(problem: Problem, step: Array) -> Array:
    """The first step fits the mean alone. Or the scale and shape would explain the signal."""
    is_held = (step == 0) & (problem.terms.predictor != MEAN) & problem.likelihood.has_scale
    return jnp.where(is_held, 0.0, 1.0)


def _quadratic(
    problem: Problem,
    stride: Array,
    point: _Point,
    precision: Array,
    pull: Array,
    free: Array,
    size: int,
) -> _Quadratic:
    """Over the first `size` terms. `pull` is what the gradient has beside the likelihood's."""
    padding, precision = (0, len(precision) - size), precision[:size]
    gradient = (passes.gradient(problem, point.rows, stride, size) + pull[:size]) * free[:size]
    information = passes.information(problem, point.rows, stride, size)
    # The rounding of a sum over very many blocks grows with the root of their number.
    jitter = _JITTER * jnp.sqrt(jnp.maximum(problem.blocks / 64, 1))

    # H + Λ = L Lᵀ, so the covariance is L⁻ᵀ L⁻¹.
    lower, prior = _factorised(information, precision, jitter)
    root = jax.lax.linalg.triangular_solve(lower, jnp.eye(size), lower=True)
    newton = matmul(matmul(root, gradient), root)
    determined = (1 - jnp.sum(root**2, axis=0) * prior).clip(0)
    log_occam = jnp.sum(jnp.log(jnp.sqrt(precision) * jnp.diag(root)))
    gradient, newton, determined = (jnp.pad(x, padding) for x in (gradient, newton, determined))
    return _Quadratic(gradient, newton, determined, log_occam, jnp.pad(root, padding))


def _factorised(information: Array, precision: Array, jitter: Array) -> tuple[Array, Array]:
    """The Cholesky factor of H + Λ, and Λ with as much jitter as that took.

    Very skewed noise ties the mean, the scale and the shape so closely that float32 cannot tell
    their information from a singular one. A fit that failed there would hand its edge to the other
    direction.
    """

    def attempt(tried: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        prior = precision + tried[2] * jnp.diag(information)
        lower = jax.lax.linalg.cholesky(information + jnp.diag(prior), symmetrize_input=False)
        return lower, prior, tried[2] * 4

    def has_failed(tried: tuple[Array, Array, Array]) -> Array:
        return jnp.isnan(tried[0][0, 0]) & (tried[2] < _MOST_JITTER)

    untried = jnp.full_like(information, jnp.nan), precision, jnp.float32(jitter)
    return jax.lax.while_loop(has_failed, attempt, untried)[:2]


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
    pulled = squares + AMPLITUDE_PRIOR
    return 2 * pulled / (counts + jnp.sqrt(counts**2 + 4 * AMPLITUDE_PRIOR * pulled))


def _amplitude_occam(amplitudes: Array, counts: Array) -> Array:
    """The log prior, and the share of its width that so many determined coefficients leave."""
    log_prior = -AMPLITUDE_PRIOR * (amplitudes + 1 / amplitudes - 2) / 2
    return jnp.sum(log_prior - jnp.log1p(2 * counts) / 2)

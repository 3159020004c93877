"""The evidence of one family, by Fisher scoring and Laplace's approximation."""

import bisect
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bcd_jax.mechanisms.basis import GROUPS, LOG_SCALE, MEAN, MOST_TERMS, Terms
from bcd_jax.mechanisms.noise import Coarse, Curvature, Fine, matmul

SIZES = (24, 48, 80, MOST_TERMS)
_MOST_STEPS = 40
_TOLERANCE = 0.1  # nats
_JITTER = 2e-6  # of the diagonal, so that collinear parents leave a float32 matrix positive
# An amplitude τ has the log prior −a (τ + 1/τ) / 2 in log τ, which is nearly flat from a to 1/a.
_AMPLITUDE_PRIOR = 0.03


class Evidence(NamedTuple):
    log_evidence: Array  # []
    residuals: Array  # [rows]  standard normal and independent of the parents, if the model fits


class _Point(NamedTuple):
    """Coefficients, and what the data say there."""

    coefficients: Array
    predictors: Array
    log_likelihood: Array
    gradient: Array
    residuals: Array


class _State(NamedTuple):
    best: _Point
    move: Array  # to the next point to try
    length: Array  # of that move, as a share of Newton's
    amplitudes: Array  # [groups]
    fitted: Array  # the effective number of coefficients in the mean
    log_evidence: Array
    unsettled: Array  # nats
    step: Array


def size_class(terms: Terms) -> int:
    """The place in `SIZES` of the smallest matrices that hold these terms."""
    return bisect.bisect_left(SIZES, terms.real)


def log_evidence(
    basis: Array, size: Array | int, noise: Fine | Coarse, used: Array, terms: Terms
) -> Evidence:
    """log p(child | parents), with the coefficients and the groups' amplitudes integrated out.

    Args:
        basis: From `build_basis`.
        size: At least `size_class(terms)`. It changes only the speed.
        noise: The child.
        used: [rows], 1 for the rows that count and otherwise 0.
        terms: From `family_terms`.
    """
    first, second, third = terms.factors.T
    design = basis[first] * basis[second] * basis[third] * used
    moves = jax.nn.one_hot(terms.moves, 4, axis=0)
    groups = jax.nn.one_hot(terms.group, len(GROUPS), axis=0).at[0].set(0)

    def visit(coefficients: Array, rescale: Array) -> _Point:
        mean, log_scale = (matmul(moves[part] * coefficients, design) for part in (MEAN, LOG_SCALE))
        start = jnp.where(rescale, noise.first_log_scale(mean, used), 0)
        shape = jnp.broadcast_to(coefficients[2:4, None], (2, len(used)))
        predictors = jnp.concatenate([jnp.stack([mean, log_scale + start]), shape])
        fit = noise.fit(predictors)
        gradient = sum(moves[part] * matmul(design, fit.scores[part]) for part in (MEAN, LOG_SCALE))
        return _Point(
            coefficients.at[LOG_SCALE].add(start),
            predictors,
            matmul(fit.log_likelihood, used),
            jnp.asarray(gradient).at[2:4].set(matmul(fit.scores[2:], used)),
            fit.residuals,
        )

    def improve(state: _State) -> _State:
        precision = 1 / (terms.variance * state.amplitudes[terms.group])

        def log_joint(point: _Point) -> Array:
            return point.log_likelihood - jnp.sum(point.coefficients**2 * precision) / 2

        # The first step fits the mean alone, and the scale then starts from its residuals.
        moving = jnp.where(state.step == 0, moves[MEAN], 1)
        tried = visit(state.best.coefficients + state.move, rescale=state.step == 1)
        # A fitted mean leaves residuals smaller than the noise. As in REML, `fitted` makes up.
        gain = log_joint(tried) - log_joint(state.best) + state.fitted * state.move[LOG_SCALE]
        better = (state.step < 2) | ((gain > -_TOLERANCE / 4) & jnp.isfinite(tried.gradient.sum()))
        best = jax.tree.map(lambda new, old: jnp.where(better, new, old), tried, state.best)
        gradient = (best.gradient - precision * best.coefficients).at[LOG_SCALE].add(state.fitted)
        newton, determined, log_occam = jax.lax.switch(
            size,
            [functools.partial(_solve, size) for size in SIZES],
            *(design, terms.moves, noise.curvature(best.predictors), precision, gradient * moving),
        )

        overshot = (state.step > 1) & (jnp.sum(gradient * state.move) < 0)
        length = state.length * jnp.where(better, jnp.where(overshot, 0.75, 1.25), 0.3)
        length = length.clip(max=1)
        boldest = jnp.maximum(2 * jnp.abs(newton[2:4]).max(), jnp.abs(newton[LOG_SCALE]))
        move = moving * newton * length / jnp.where(state.step == 0, 1, boldest.clip(1))

        counts = matmul(groups, determined)
        squares = matmul(groups, (best.coefficients + move) ** 2 / terms.variance)
        evidence = log_joint(best) + log_occam + _amplitude_cost(state.amplitudes, counts)
        return _State(
            best,
            move,
            length,
            jnp.where(state.step == 0, 1, _next_amplitudes(squares, counts)),
            matmul(determined, moves[MEAN]),
            evidence,
            jnp.abs(evidence - state.log_evidence) + jnp.sum(newton * gradient * moving) / 2,
            state.step + 1,
        )

    zeros, zero, one = jnp.zeros(MOST_TERMS), jnp.zeros(()), jnp.ones(())
    nowhere = _Point(zeros, jnp.zeros((4, len(used))), zero, zeros, jnp.zeros_like(used))
    end = jax.lax.while_loop(
        lambda state: (state.unsettled > _TOLERANCE) & (state.step < _MOST_STEPS),
        improve,
        _State(nowhere, zeros, one, jnp.ones(len(GROUPS)), zero, zero, one, jnp.int32(0)),
    )
    residuals = end.best.residuals
    return Evidence(end.log_evidence + noise.shape_bonus(residuals, used), residuals)


def _solve(
    size: int, design: Array, moves: Array, curvature: Curvature, precision: Array, gradient: Array
) -> tuple[Array, Array, Array]:
    """Newton's step, how far the data determine each coefficient, and the log Occam factor."""
    design, moves, precision, gradient = (x[:size] for x in (design, moves, precision, gradient))
    weighted = (design[:, None] * curvature.roots[moves]).reshape(size, -1)
    information = matmul(weighted, weighted.T) * curvature.coupling[moves[:, None], moves]
    diagonal = precision + _JITTER * jnp.diag(information)
    lower = jax.lax.linalg.cholesky(information + jnp.diag(diagonal), symmetrize_input=False)
    inverse = jax.lax.linalg.triangular_solve(lower, jnp.eye(size), left_side=True, lower=True)
    newton = matmul(matmul(inverse, gradient), inverse)
    determined = (1 - jnp.sum(inverse**2, axis=0) * diagonal).clip(0)
    log_occam = jnp.sum(jnp.log(jnp.sqrt(precision) / jnp.diag(lower)))
    padding = (0, MOST_TERMS - size)
    return jnp.pad(newton, padding), jnp.pad(determined, padding), log_occam


def _next_amplitudes(squares: Array, counts: Array) -> Array:
    """MacKay's update, squares / counts, as the prior bends it."""
    pulled = squares + _AMPLITUDE_PRIOR
    return 2 * pulled / (counts + jnp.sqrt(counts**2 + 4 * _AMPLITUDE_PRIOR * pulled))


def _amplitude_cost(amplitudes: Array, counts: Array) -> Array:
    """The log prior, and the share of its width that the data leave."""
    log_prior = -_AMPLITUDE_PRIOR * (amplitudes + 1 / amplitudes - 2) / 2
    return jnp.sum(log_prior - jnp.log1p(2 * counts) / 2)

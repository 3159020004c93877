"""One pass over a table's rows: what they say about a family at some coefficients.

Rows come in blocks of one size. So a block's terms stay in a core's cache, a long table's are never
all in memory, and one program serves tables of any length up to its room for blocks.
"""

import bisect
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax._base.compilation import keep, on_cpu
from bcd_jax.mechanisms.likelihood import Likelihood, matmul, weighted
from bcd_jax.mechanisms.terms import LOG_SCALE, USUAL_TERMS, Terms

LEAST_ROOM = 4096  # rows. All shorter tables share a program
_CPU_BLOCK, _ACCELERATOR_BLOCK = 512, 4096


class Problem(NamedTuple):
    basis: Array  # [blocks, functions, rows of a block]
    blocks: Array | int  # how many hold rows. The others are room
    size_class: Array | int  # at least that of the terms. It changes only the speed
    likelihood: Likelihood
    weights: Array  # [rows]  how often each counts for this child
    terms: Terms

    @property
    def adds_to(self) -> Array:
        """[predictors, terms]: 1 where the term adds to the predictor."""
        return jax.nn.one_hot(self.terms.predictor, self.likelihood.predictors, axis=0)


class Sums(NamedTuple):
    log_likelihood: Array  # [blocks]  apart, since a running float32 sum would lose whole nats
    gradient: Array  # [terms]
    information: Array  # [terms, terms]


class ByRow(NamedTuple):
    """All but the residuals have the mean and the log-scale, or each class, as their first axis."""

    predictors: Array
    residuals: Array
    slopes: Array  # of the weighted log-likelihood
    information: Array


def room_for(rows: int) -> int:
    """The number of rows to which a table is padded. Beyond the least, a quarter may be unused."""
    step = max(LEAST_ROOM, 1 << max(rows.bit_length() - 3, 0))
    return -(-rows // step) * step


def block_rows() -> int:
    return _CPU_BLOCK if on_cpu() else _ACCELERATOR_BLOCK


def sizes(capacity: int) -> tuple[int, ...]:
    """Of the matrices for the real terms. Each costs compilation, so most capacities have few."""
    return (24, 48, 80, capacity) if capacity == USUAL_TERMS else (3 * capacity // 4, capacity)


def size_class(terms: Terms) -> int:
    """Which of the sizes for their capacity is the smallest to hold these terms."""
    return bisect.bisect_left(sizes(len(terms.group)), terms.real)


def unvisited(problem: Problem) -> tuple[Sums, ByRow]:
    likelihood, rows, terms = problem.likelihood, len(problem.weights), len(problem.terms.group)
    kept = LOG_SCALE + 1 if likelihood.has_scale else likelihood.predictors
    counts = kept, 1 if likelihood.has_scale else kept, kept, kept
    sums = Sums(jnp.zeros(len(problem.basis)), jnp.zeros(terms), jnp.zeros((terms, terms)))
    return sums, ByRow(*(jnp.zeros((count, rows)) for count in counts))


def visit(problem: Problem, coefficients: Array, stride: Array) -> tuple[Sums, ByRow]:
    """Over one block in every `stride`."""

    def add_block(turn: Array, found: tuple[Sums, ByRow]) -> tuple[Sums, ByRow]:
        sums, by_row = _visit_block(problem, coefficients, turn * stride)
        start = turn * stride * problem.basis.shape[-1]
        write = functools.partial(jax.lax.dynamic_update_slice_in_dim, start_index=start, axis=1)
        return jax.tree.map(jnp.add, found[0], sums), jax.tree.map(write, found[1], by_row)

    return jax.lax.fori_loop(0, -(-problem.blocks // stride), add_block, unvisited(problem))


def first_log_scale(problem: Problem, coefficients: Array, stride: Array, wanted: Array) -> Array:
    """Where the log-scale starts once the mean has had one step, or 0 unless it is `wanted`."""

    def add_block(turn: Array, totals: Array) -> Array:
        likelihood, weights, _, predictors = _block(problem, coefficients, turn * stride)
        spreads = likelihood.first_spreads(predictors)
        return totals + jnp.stack([weighted(spreads, weights), weights]).sum(axis=1)

    turns = jnp.where(wanted, -(-problem.blocks // stride), 0)
    spread, weight = jax.lax.fori_loop(0, turns, add_block, jnp.zeros(2))
    return jnp.where(weight > 0, jnp.log(spread / weight + 1e-6), 0)


def _block(
    problem: Problem, coefficients: Array, block: Array
) -> tuple[Likelihood, Array, Array, Array]:
    """Its likelihood and weights, the terms' values [terms, rows], and the predictors."""
    length = problem.basis.shape[-1]

    def cut(leaf: Array) -> Array:
        has_rows = np.shape(leaf)[-1:] == problem.weights.shape
        return jax.lax.dynamic_slice_in_dim(leaf, block * length, length, -1) if has_rows else leaf

    functions = jnp.reshape(problem.basis, (-1, length))
    first, second, third = (
        functions.at[block * problem.basis.shape[1] + rows].get(
            mode="promise_in_bounds", wrap_negative_indices=False
        )
        for rows in problem.terms.factors.T
    )
    design = first * second * third
    predictors = matmul(problem.adds_to * coefficients, design)
    return jax.tree.map(cut, problem.likelihood), cut(problem.weights), design, predictors


def _visit_block(problem: Problem, coefficients: Array, block: Array) -> tuple[Sums, ByRow]:
    likelihood, weights, design, predictors = _block(problem, coefficients, block)
    rows, curvature = likelihood.rows(predictors), likelihood.curvature(predictors, weights)
    slopes, capacity = weighted(rows.slopes, weights), len(design)
    gradient = jnp.sum(problem.adds_to.T * matmul(design, keep(slopes.T)), axis=1)

    def information(size: int) -> Array:
        predictor = jnp.asarray(problem.terms.predictor[:size])
        return jnp.pad(
            likelihood.information(curvature, design[:size], predictor), (0, capacity - size)
        )

    # With the smallest matrices that hold the real terms, as the time grows with their square.
    branches = [functools.partial(information, size) for size in sizes(capacity)]
    is_this_block = jnp.arange(len(problem.basis)) == block
    log_likelihood = jnp.where(is_this_block, weighted(rows.log_likelihood, weights).sum(), 0)
    sums = Sums(log_likelihood, gradient, jax.lax.switch(problem.size_class, branches))
    kept = slice(LOG_SCALE + 1 if likelihood.has_scale else None)
    told = likelihood.row_information(curvature)
    return sums, ByRow(predictors[kept], rows.residuals, slopes[kept], told[kept])

"""The passes over a table's rows that a step of a fit makes.

The first finds what each row says at some coefficients. Only if those are kept do two more sum that
into a gradient and an information matrix.

Rows come in blocks of one size. So a block's terms stay in a core's cache, a long table's are never
all in memory, and one program serves tables of any length up to its room for blocks.
"""

import bisect
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax._base.compilation import keep, on_cpu
from bcd_jax.mechanisms.likelihood import Likelihood, matmul, weighted
from bcd_jax.mechanisms.terms import LOG_SCALE, TAIL, USUAL_TERMS, Terms, stepped

T = TypeVar("T")

LEAST_ROOM = 4096  # rows. All shorter tables share a program
_CPU_BLOCK, _ACCELERATOR_BLOCK = 512, 4096
_FOLDS = 8  # slices of a block, which one kernel adds up
_IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


class Problem(NamedTuple):
    """One family, with the table that it is fitted to."""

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


class Evaluation(NamedTuple):
    """What the rows say at some coefficients. Each field has the blocks as its first axis."""

    log_likelihood: Array  # not added up, since a running float32 sum would lose whole nats
    spread: Array  # [blocks, 2]  the sum of `Likelihood.first_spreads`, and of the weights
    predictors: Array  # of a number, only its mean and its log-scale
    densities: Array  # the log-likelihood of each row, without its weight
    residuals: Array
    slopes: Array  # of the weighted log-likelihood, by each predictor
    curvature: tuple[Array, Array]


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


def at_smallest_size(problem: Problem, work: Callable[[int], T]) -> T:
    """`work(size)` on just so many terms, since the time grows with up to their cube."""
    branches = [functools.partial(work, size) for size in sizes(len(problem.terms.group))]
    return jax.lax.switch(problem.size_class, branches)


def unevaluated(problem: Problem) -> Evaluation:
    likelihood, weights = _rows_of(problem, 0)
    predictors = jnp.zeros((likelihood.predictors, len(weights)))
    of_a_block = jax.eval_shape(_evaluate_block, likelihood, weights, predictors)
    return jax.tree.map(lambda x: jnp.zeros((len(problem.basis), *x.shape)), of_a_block)


def evaluate(problem: Problem, coefficients: Array, stride: Array, old: Evaluation) -> Evaluation:
    """On one block in every `stride`. The others stay as they are."""
    by_predictor = problem.adds_to * coefficients

    def write_block(turn: Array, found: Evaluation) -> Evaluation:
        block = turn * stride
        predictors = at_smallest_size(
            problem, lambda size: matmul(by_predictor[:, :size], _design(problem, block, size))
        )
        new = _evaluate_block(*_rows_of(problem, block), predictors)
        write = functools.partial(jax.lax.dynamic_update_index_in_dim, index=block, axis=0)
        return jax.tree.map(write, found, new)

    return jax.lax.fori_loop(0, -(-problem.blocks // stride), write_block, old)


def gradient(problem: Problem, evaluation: Evaluation, stride: Array, size: int) -> Array:
    """Of the log-likelihood, by the first `size` coefficients."""

    def add_block(turn: Array, folded: Array) -> Array:
        block = turn * stride
        slopes = _at(block, evaluation.slopes)
        own = slopes.at[problem.terms.predictor[:size]].get(**_IN_BOUNDS)
        return folded + _folded(keep(_design(problem, block, size) * own))

    nothing = jnp.zeros((size, problem.basis.shape[-1] // _FOLDS))
    folded = jax.lax.fori_loop(0, -(-problem.blocks // stride), add_block, nothing)
    return matmul(folded, jnp.ones(folded.shape[1]))


def information(problem: Problem, evaluation: Evaluation, stride: Array, size: int) -> Array:
    """[size, size], on the first coefficients."""
    predictor = jnp.asarray(problem.terms.predictor[:size])

    def add_block(turn: Array, total: Array) -> Array:
        block = turn * stride
        curvature, design = _at(block, evaluation.curvature), _design(problem, block, size)
        return total + problem.likelihood.information(curvature, design, predictor)

    return jax.lax.fori_loop(0, -(-problem.blocks // stride), add_block, jnp.zeros((size, size)))


def _folded(values: Array) -> Array:
    """The sum of slices along the rows, which a CPU adds as vectors. A reduction it would not."""
    return functools.reduce(jnp.add, jnp.split(values, _FOLDS, axis=1))


def by_row(blocks: Array) -> Array:
    """From [blocks, fields, rows of a block] to [fields, rows]."""
    return blocks.swapaxes(0, 1).reshape(blocks.shape[1], -1)


def varying_predictors(likelihood: Likelihood) -> slice:
    """A number's skew and tail are the same in every row, and are left out if they come last."""
    return slice(
        LOG_SCALE + 1 if likelihood.has_scale and likelihood.predictors == TAIL + 1 else None
    )


@jax.jit  # so that it is traced once, for its shapes and for the loop
def _evaluate_block(likelihood: Likelihood, weights: Array, predictors: Array) -> Evaluation:
    """Where a derivative overflows, the log-likelihood is NaN, so that no fit moves there."""
    rows, curvature = likelihood.rows(predictors), likelihood.curvature(predictors, weights)
    derivatives = (*rows.slopes, *curvature[0].reshape(-1, len(weights)))
    is_finite = jnp.isfinite(functools.reduce(jnp.add, derivatives))
    log_likelihood = jnp.where(is_finite, rows.log_likelihood, jnp.nan)
    summed = jnp.stack([log_likelihood, likelihood.first_spreads(predictors), weights > 0])
    sums = matmul(weighted(summed, weights), jnp.ones(len(weights)))
    varying = predictors[varying_predictors(likelihood)]
    slopes = weighted(rows.slopes, weights)
    return Evaluation(
        sums[0], sums[1:], varying, rows.log_likelihood, rows.residuals, slopes, curvature
    )


def _rows_of(problem: Problem, block: Array | int) -> tuple[Likelihood, Array]:
    """The likelihood and the weights of one block."""
    length = problem.basis.shape[-1]

    def cut(leaf: Array) -> Array:
        has_rows = np.shape(leaf)[-1:] == problem.weights.shape
        return jax.lax.dynamic_slice_in_dim(leaf, block * length, length, -1) if has_rows else leaf

    return jax.tree.map(cut, (problem.likelihood, problem.weights))


def _design(problem: Problem, block: Array, size: int) -> Array:
    """The values [size, rows of a block] of the first terms."""
    functions = jnp.reshape(problem.basis, (-1, problem.basis.shape[-1]))
    rows = block * problem.basis.shape[1] + problem.terms.factors[:size]
    return _products(functions, rows, problem.terms.cuts[:size])


@jax.jit  # so that the passes share a trace
def _products(functions: Array, rows: Array, cuts: Array) -> Array:
    first, second, third = (functions.at[factor].get(**_IN_BOUNDS) for factor in rows.T)
    return stepped(first, cuts[:, 0]) * stepped(second, cuts[:, 1]) * third


def _at(block: Array, blocks: Any) -> Any:
    pick = functools.partial(jax.lax.dynamic_index_in_dim, index=block, keepdims=False)
    return jax.tree.map(pick, blocks)

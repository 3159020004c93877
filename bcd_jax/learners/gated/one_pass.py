"""The closed form of `kernel.py` for few weights, as one loop over the rows.

Each category and each weight has an expression of its own. XLA fuses them all into the final sums,
so a row's exponentials and residuals never leave the registers.
"""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import optimization_barrier as keep
from jax.typing import ArrayLike

from bcd_jax.learners.gated.arithmetic import LOG2_E, exp2, reciprocal, sum_each
from bcd_jax.learners.gated.objective import Batch, Model

MOST_WEIGHTS = 64  # beyond this, compilation soon takes longer than is saved
_QUOTIENT_BITS = 18


class _Slopes(NamedTuple):
    """Of one direction's loss, for each row."""

    by_share: Array  # r · w, in bits
    by_weight: list[Array]  # c r where the row has that input, in the order of `weights.ravel()`


@functools.partial(jax.jit, static_argnames="gate")
def gradient(model: Model, batch: Batch, temperature: ArrayLike, gate: str) -> Model:
    """What `jax.grad(objective.loss)` returns, to float32 rounding."""
    sharpness = 1 if gate == "softmax" else 1 / temperature
    noise = jnp.zeros_like(batch.noise) if gate == "softmax" else batch.noise
    margin = model.gate_logits[0] - model.gate_logits[1] + noise
    # A pass of their own shortens the chain of instructions that each row waits for.
    odds = keep(_odds(margin * (LOG2_E * sharpness)))
    # Both shares come from the odds, since 1 − c1 would round to 0 long before c2 does.
    soft = reciprocal(1 + odds)
    c1, c2 = soft, odds * soft
    slope_of_gate = c1 * c2
    if gate == "hard":
        c1, c2 = (chosen.astype(soft.dtype) for chosen in (margin >= 0, margin < 0))

    x1, x2 = _values(batch.cells, len(model.weights))
    # Moving a column's largest entry to 0 changes neither the softmax nor r · w.
    weights = keep((model.weights - model.weights.max(axis=0)) * LOG2_E)
    entries = [list(row) for row in weights]
    forward, backward = _slopes(entries, c1, x1, x2), _slopes(entries, c2, x2, x1)

    by_margin = (forward.by_share - backward.by_share) * slope_of_gate
    by_weight = map(jnp.add, forward.by_weight, backward.by_weight)
    means = sum_each([by_margin, *by_weight]) / batch.cells.size
    return Model(
        gate_logits=jnp.array([1, -1], jnp.float32) * means[0] * (sharpness / LOG2_E),
        weights=means[1:].reshape(weights.shape),
    )


def _odds(bits: Array) -> Array:
    """c2 / c1, kept finite."""
    return exp2(jnp.where(bits < -120, 120, -bits))


def _values(cells: Array, categories: int) -> tuple[Array, Array]:
    """`divmod`, by a product and a shift that are exact while K³ ≤ 2¹⁸."""
    x1 = (cells * -(-(2**_QUOTIENT_BITS) // categories)) >> _QUOTIENT_BITS
    return x1, cells - categories * x1


@jax.jit
def _slopes(weights: list[list[Array]], share: Array, given: Array, predicted: Array) -> _Slopes:
    inputs = [given == value for value in range(len(weights[0]))]
    column = [_pick(row, inputs) for row in weights]
    powers = [exp2(share * weight) for weight in column]
    normaliser = reciprocal(_total(powers))
    residuals = [
        power * normaliser - jnp.where(predicted == value, 1.0, 0.0)
        for value, power in enumerate(powers)
    ]
    scales = [jnp.where(one, share, 0) for one in inputs] if len(inputs) > 1 else [share]
    return _Slopes(
        by_share=_total(map(jnp.multiply, residuals, column)),
        by_weight=[residual * scale for residual in residuals for scale in scales],
    )


def _pick(row: list[Array], inputs: list[Array]) -> Array:
    picked = row[0]
    for weight, chosen in zip(row[1:], inputs[1:], strict=True):
        picked = jnp.where(chosen, weight, picked)
    return picked


def _total(terms: Iterable[Array]) -> Array:
    return functools.reduce(jnp.add, terms)

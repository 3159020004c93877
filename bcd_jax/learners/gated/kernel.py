"""The gradient of `objective.loss` in closed form, laid out for a CPU's vector registers.

For a row and a direction, let w be the column of weights that its input picks, c its share of the
gate, and r = softmax(c w) − onehot(output). Then ∂L/∂w = c r and ∂L/∂c = r · w.

Arrays are [direction, category, row], so that every loop runs along the rows. The barriers mark the
arrays worth keeping: without them XLA recomputes exponentials in each kernel that reads them.
Models with few weights take `one_pass.py` instead.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import optimization_barrier as keep
from jax.typing import ArrayLike

from bcd_jax.learners.gated.arithmetic import LOG2_E, exp2
from bcd_jax.learners.gated.objective import Batch, Model, gate_margin

_LANES = 16  # float32 numbers in a 512-bit register
# Up to this many inputs, a chain of selects beats a gather and a matrix product.
_MOST_INPUTS_TO_UNROLL = 16


def gradient(model: Model, batch: Batch, temperature: ArrayLike, gate: str) -> Model:
    """What `jax.grad(objective.loss)` returns, to float32 rounding."""
    categories, inputs = model.weights.shape
    rows = batch.cells.size
    forward = jnp.array([[True], [False]])

    margin = gate_margin(model, batch, temperature, gate)
    # Both shares come from the odds, since 1 − c1 would round to 0 long before c2 does.
    odds = keep(exp2(jnp.minimum(-margin * LOG2_E, 120)))
    soft = keep(jnp.where(forward, 1, odds) / (1 + odds))
    shares = (forward == (margin >= 0)).astype(soft.dtype) if gate == "hard" else soft

    x1 = jax.lax.div(batch.cells, jnp.int32(categories))
    x2 = batch.cells - categories * x1
    given, predicted = keep((jnp.where(forward, x1, x2), jnp.where(forward, x2, x1)))

    # Moving a column's largest entry to 0 changes neither the softmax nor r · w.
    columns = _pick(keep((model.weights - model.weights.max(axis=0)) * LOG2_E), given)
    powers = keep(exp2(shares[:, None] * columns))
    normaliser = keep(1 / _sum_categories(powers))
    residuals = powers * normaliser[:, None] - _one_hot(predicted, categories)
    if inputs > 1:
        residuals = keep(residuals)

    by_share = _sum_categories(residuals * columns) / LOG2_E
    by_margin = _sum_rows(keep((by_share[0] - by_share[1]) * soft[0] * soft[1]))
    if gate != "softmax":
        by_margin /= temperature
    return Model(
        gate_logits=jnp.array([1, -1], jnp.float32) * by_margin / rows,
        weights=_sum_by_input(residuals, shares, given, inputs) / rows,
    )


def _one_hot(values: Array, size: int) -> Array:
    return values[:, None] == jnp.arange(size, dtype=values.dtype)[:, None]


def _pick(weights: Array, given: Array) -> Array:
    """The column of `weights` for each direction and row."""
    inputs = weights.shape[1]
    if inputs > _MOST_INPUTS_TO_UNROLL:
        return keep(weights @ _one_hot(given, inputs).astype(weights.dtype))
    columns = weights[None, :, :1]
    for value in range(1, inputs):
        columns = jnp.where(given[:, None] == value, weights[:, value, None], columns)
    return columns


def _sum_by_input(residuals: Array, shares: Array, given: Array, inputs: int) -> Array:
    """Σ c r over both directions and the rows of each input, as [output, input]."""
    scales = shares[:, None]
    if inputs > 1:
        scales = keep(jnp.where(_one_hot(given, inputs), scales, 0))
    if inputs > _MOST_INPUTS_TO_UNROLL:
        return (residuals @ scales.mT).sum(axis=0)
    return _sum_rows(residuals[0][:, None] * scales[0] + residuals[1][:, None] * scales[1])


# XLA's CPU reductions add one number at a time. Sums of slices use whole registers.


def _sum_categories(terms: Array) -> Array:
    first, *rest = jnp.unstack(terms, axis=1)
    return sum(rest, first)


def _sum_rows(terms: Array) -> Array:
    while (rows := terms.shape[-1]) >= 2 * _LANES:
        blocks = min(rows // _LANES, 8)
        width = rows // blocks
        first, *rest = (terms[..., i * width : (i + 1) * width] for i in range(blocks))
        folded = keep(sum(rest, first))
        if blocks * width < rows:
            return _sum_rows(folded) + terms[..., blocks * width :].sum(axis=-1)
        terms = folded
    return terms.sum(axis=-1)

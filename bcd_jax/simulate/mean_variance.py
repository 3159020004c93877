"""Mean-variance models: each variable is m(mean parents) + v(variance parents) × noise.

>>> import jax
>>> model = sample_mean_variance_model(jax.random.key(0), 5, mean_edges=4, variance_edges=3)
>>> sample_table(jax.random.key(1), model, 100).shape, int(model.variance_graph.sum())
((100, 5), 3)
"""

import functools

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax._base import checks

MECHANISMS = ("additive", "interacting", "linear")
NOISES = ("normal", "student", "skewed", "uniform")

_UNITS = 24
_PILOT_ROWS = 2000  # on which each function and variable is brought to mean 0 and variance 1
_NOISE_LEVELS = (0.4, 0.8)  # beside a mean function of variance 1
_LOG_SCALE_SPREAD = 0.5


class MeanVarianceModel(flax.struct.PyTreeNode):
    """N continuous variables. The columns stand in random order."""

    mean_graph: Array  # [N, N]  row = cause
    variance_graph: Array  # [N, N]
    order: Array  # [N]  the columns, causes first
    _weights: Array  # [N, 2, 3, N, units]  child; mean or scale; input, bias or output; parent
    _noise_levels: Array  # [N]
    _moments: Array  # [N, 3, 2]  mean and spread of the two raw functions and the raw variable
    mechanism: str = flax.struct.field(pytree_node=False, default="additive")
    noise: str = flax.struct.field(pytree_node=False, default="normal")


def sample_mean_variance_model(
    key: Array,
    variables: int,
    *,
    mean_edges: int | None = None,
    variance_edges: int | None = None,
    mechanism: str = "additive",
    noise: str = "normal",
) -> MeanVarianceModel:
    """Two random DAGs with a shared order, and random functions on them.

    Args:
        key: A JAX key.
        variables: N, the number of columns.
        mean_edges: By default N, or as many as fit.
        variance_edges: By default 0.7 N. They are drawn independently of the mean edges.
        mechanism: `additive` sums a smooth random curve of each parent, `interacting` is a tanh
            network of all parents, and `linear` makes the mean and the log-scale linear.
        noise: `normal`, `student` (4 degrees of freedom), `skewed` (log-normal) or `uniform`.
    """
    variables = checks.whole("variables", variables, least=2)
    pairs = variables * (variables - 1) // 2
    mean_edges = min(variables, pairs) if mean_edges is None else mean_edges
    variance_edges = round(0.7 * variables) if variance_edges is None else variance_edges
    mean_edges = checks.whole("mean_edges", mean_edges, 0, pairs)
    variance_edges = checks.whole("variance_edges", variance_edges, 0, pairs)
    mechanism = checks.one_of("mechanism", mechanism, MECHANISMS)
    noise = checks.one_of("noise", noise, NOISES)
    model, pilot_key = _sample_parts(key, variables, mean_edges, variance_edges)
    model = model.replace(mechanism=mechanism, noise=noise)
    return model.replace(_moments=_propagate(pilot_key, model, _PILOT_ROWS, pilot=True)[1])


def sample_table(key: Array, model: MeanVarianceModel, rows: int) -> Array:
    """A table [rows, N]. Each column has a variance near 1, so none gives the order away."""
    return _propagate(key, model, checks.whole("rows", rows), pilot=False)[0]


@functools.partial(jax.jit, static_argnames="variables")
def _sample_parts(
    key: Array, variables: int, mean_edges: int, variance_edges: int
) -> tuple[MeanVarianceModel, Array]:
    """What every mechanism and noise share, and a key for the pilot run."""
    order_key, mean_key, variance_key, weights_key, level_key, pilot_key = jax.random.split(key, 6)
    order = jax.random.permutation(order_key, variables)
    model = MeanVarianceModel(
        _sample_dag(mean_key, order, mean_edges),
        _sample_dag(variance_key, order, variance_edges),
        order,
        jax.random.normal(weights_key, (variables, 2, 3, variables, _UNITS)),
        jax.random.uniform(level_key, (variables,), float, *_NOISE_LEVELS),
        jnp.zeros((variables, 3, 2)),
    )
    return model, pilot_key


def _sample_dag(key: Array, order: Array, edges: int) -> Array:
    earlier, later = np.triu_indices(len(order), 1)
    chosen = jax.random.permutation(key, len(earlier)) < edges
    return jnp.zeros((len(order),) * 2, bool).at[order[earlier], order[later]].set(chosen)


def _sample_noise(key: Array, noise: str, shape: tuple[int, int]) -> Array:
    """With mean 0 and variance 1."""
    if noise == "student":
        return jax.random.t(key, 4, shape) / 2**0.5
    if noise == "uniform":
        return jax.random.uniform(key, shape, minval=-(3**0.5), maxval=3**0.5)
    normal = jax.random.normal(key, shape)
    if noise == "skewed":
        return jnp.expm1(0.6 * normal - 0.18) / jnp.expm1(0.36) ** 0.5
    return normal


@jax.default_matmul_precision("highest")
def _function(mechanism: str, weights: Array, parents: Array, table: Array) -> Array:
    inputs, biases, outputs = weights
    if mechanism == "linear":
        return table @ (parents * (jnp.sign(inputs[:, 0]) + inputs[:, 0]))
    if mechanism == "interacting":
        return jnp.tanh(table @ (parents[:, None] * inputs) + biases[0]) @ outputs[0]
    # Random Fourier features: each curve is a draw of a Gaussian process with length scale 1.
    curves = jnp.sum(outputs * jnp.cos(table[..., None] * inputs + jnp.pi * biases), axis=-1)
    return curves @ parents.astype(curves.dtype)


@functools.partial(jax.jit, static_argnames=("rows", "pilot"))
def _propagate(key: Array, model: MeanVarianceModel, rows: int, pilot: bool) -> tuple[Array, Array]:
    """Fill the columns in causal order. A pilot run measures the moments as it goes."""
    noise = _sample_noise(key, model.noise, (len(model.order), rows))

    def fill(table: Array, child: Array) -> tuple[Array, Array]:
        moments: list[Array] = []

        def standardised(raw: Array) -> Array:
            measured = jnp.stack([raw.mean(), raw.std() + 1e-3])
            moments.append(measured if pilot else model._moments[child, len(moments)])
            return (raw - moments[-1][0]) / moments[-1][1]

        mean, log_scale = (
            standardised(_function(model.mechanism, weights, graph[:, child], table))
            * graph[:, child].any()
            for weights, graph in zip(
                model._weights[child], (model.mean_graph, model.variance_graph), strict=True
            )
        )
        # The bound keeps one far-out parent from giving its child an enormous value.
        scale = model._noise_levels[child] * jnp.exp(_LOG_SCALE_SPREAD * log_scale.clip(-3, 3))
        return table.at[:, child].set(standardised(mean + scale * noise[child])), jnp.stack(moments)

    table, moments = jax.lax.scan(fill, jnp.zeros_like(noise.T), model.order)
    return table, moments[jnp.argsort(model.order)]

"""Categorical networks with neural mechanisms: the synthetic benchmark of Lippe et al."""

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax import checks

FAMILIES = ("bidiag", "chain", "collider", "full", "jungle", "random")

_EMBEDDING, _HIDDEN, _GAIN, _SLOPE = 4, 48, 2.5, 0.1
_EDGE_PROBABILITY = 0.3


class Experiments(flax.struct.PyTreeNode):
    """Rows of N categorical variables, coded from 0, without and with interventions."""

    observational: Array  # [rows, N]
    interventional: Array  # [N, most rows, N]  the first axis is the target
    counts: Array  # [N]  how many of each target's rows are real; 0 if it is never a target


class Network(flax.struct.PyTreeNode):
    """A causal model of N categorical variables, each after all of its parents."""

    adjacency: Array  # [N, N]  row = cause
    root_logits: Array  # [N, K]
    embeddings: Array  # [N, N, K, 4]  child, parent, value
    first_layer: Array  # [N, 4 N, 48]  zero for all but the child's parents
    bias: Array  # [N, 48]
    second_layer: Array  # [N, 48, K]


def sample_graph(key: Array, family: str, variables: int) -> Array:
    """A DAG in causal order, as a boolean matrix with a row for each cause.

    `chain` has the edges i → i + 1, and `bidiag` adds i → i + 2. In `collider` all point to the
    last; `full` has every edge. `jungle` is a binary tree with edges from grandparents too.
    `random` has each edge with probability 0.3, and then as few more as connect it.
    """
    family = checks.one_of("family", family, FAMILIES)
    variables = checks.whole("variables", variables, least=2)
    cause, effect = np.indices((variables, variables))
    if family == "random":
        edges_key, links_key = jax.random.split(key)
        edges = jax.random.bernoulli(edges_key, _EDGE_PROBABILITY, cause.shape)
        return _connect(links_key, edges & (cause < effect))
    parent = (effect - 1) // 2
    allowed = {
        "bidiag": effect - cause <= 2,
        "chain": effect - cause == 1,
        "collider": effect == variables - 1,
        "full": True,
        "jungle": (cause == parent) | (cause == (parent - 1) // 2),
    }
    return jnp.asarray(allowed[family] & (cause < effect))


def sample_network(key: Array, adjacency: Array, categories: int = 10) -> Network:
    """Random mechanisms for a DAG in causal order; entries on or below the diagonal are ignored."""
    adjacency = jnp.triu(jnp.asarray(adjacency, bool), 1)
    variables, categories = len(adjacency), checks.categories(categories)
    keys = jax.random.split(key, 5)
    is_parent = jnp.repeat(adjacency.T, _EMBEDDING, axis=1)
    first = jax.random.normal(keys[0], (*is_parent.shape, _HIDDEN)) * is_parent[..., None]
    second = jax.random.normal(keys[1], (variables, _HIDDEN, categories))
    return Network(
        adjacency,
        root_logits=jax.random.normal(keys[2], (variables, categories)),
        embeddings=jax.random.normal(keys[3], (variables, variables, categories, _EMBEDDING)),
        first_layer=_GAIN * _orthogonalise(first, is_parent.sum(axis=1)) * is_parent[..., None],
        bias=jax.random.uniform(keys[4], (variables, _HIDDEN), minval=-0.5, maxval=0.5),
        second_layer=_GAIN * _orthogonalise(second, jnp.full(variables, _HIDDEN)),
    )


def sample_experiments(
    key: Array, network: Network, observational_rows: int = 5000, rows_per_target: int = 200
) -> tuple[Experiments, Array]:
    """Data with its columns shuffled, so that their order gives nothing away, and its true graph.

    Each variable is the target of one experiment, which draws it uniformly.
    """
    observed = checks.whole("observational_rows", observational_rows)
    each = checks.whole("rows_per_target", rows_per_target)
    variables = len(network.adjacency)
    order_key, rows_key = jax.random.split(key)
    order = jax.random.permutation(order_key, variables)
    targets = jnp.concatenate([jnp.full(observed, -1), jnp.repeat(order, each)])
    rows = _sample_rows(rows_key, network, targets)[:, order]
    interventional = rows[observed:].reshape(variables, each, variables)
    data = Experiments(rows[:observed], interventional, jnp.full(variables, each))
    return data, network.adjacency[order][:, order]


def _sample_rows(key: Array, network: Network, targets: Array) -> Array:
    variables = len(network.adjacency)

    def sample_column(child: Array, rows: Array) -> Array:
        inputs = network.embeddings[child, jnp.arange(variables), rows].reshape(len(rows), -1)
        hidden = jax.nn.leaky_relu(
            inputs @ network.first_layer[child] + network.bias[child], _SLOPE
        )
        has_parents = network.adjacency[:, child].any()
        logits = jnp.where(
            has_parents, hidden @ network.second_layer[child], network.root_logits[child]
        )
        logits = jnp.where(targets[:, None] == child, 0, logits)
        values = jax.random.categorical(jax.random.fold_in(key, child), logits)
        return rows.at[:, child].set(values.astype(rows.dtype))

    rows = jnp.zeros((len(targets), variables), jnp.int32)
    return jax.lax.fori_loop(0, variables, sample_column, rows)


def _orthogonalise(gaussians: Array, used_rows: Array) -> Array:
    """Uniformly random (semi-)orthogonal matrices, from Gaussian ones whose other rows are zero."""
    left, values, right = jnp.linalg.svd(gaussians, full_matrices=False)
    return left * (jnp.arange(values.shape[-1]) < used_rows[:, None, None]) @ right


def _connect(key: Array, adjacency: Array) -> Array:
    """Give the first variable of each further component a random earlier parent."""
    index = jnp.arange(len(adjacency))
    joined = adjacency | adjacency.T | (index == index[:, None])
    for _ in range(len(adjacency).bit_length()):
        joined = joined @ joined
    needs_parent = (joined.argmax(axis=0) == index) & (index > 0)
    parents = jax.random.randint(key, index.shape, 0, index)
    return adjacency | ((index[:, None] == parents) & needs_parent)

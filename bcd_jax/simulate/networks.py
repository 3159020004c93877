"""Categorical networks with neural mechanisms: the synthetic benchmark of Lippe et al."""

import contextlib
import functools
from typing import NamedTuple

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError

FAMILIES = ("bidiag", "chain", "collider", "full", "jungle", "random")

_EMBEDDING, _HIDDEN, _GAIN, _SLOPE = 4, 48, 2.5, 0.1
_EDGE_PROBABILITY = 0.3


class Experiments(flax.struct.PyTreeNode):
    """Rows of N categorical variables, coded from 0, without and with interventions."""

    observational: Array  # [rows, N]
    interventional: Array  # [N, most rows, N]  the first axis is the target
    counts: Array  # [N]  how many of each target's rows are real; 0 if it is never a target
    # K. It has to be given only where the codes are traced, and so cannot be looked at.
    categories: int | None = flax.struct.field(pytree_node=False, default=None)

    def __post_init__(self) -> None:
        # Codes that make no sense leave it open, for the learner to say what is wrong with them.
        if self.categories is None:
            with contextlib.suppress(TypeError, ValueError, IndexError):
                object.__setattr__(self, "categories", int(self._real_rows().max()) + 1)

    def _real_rows(self) -> np.ndarray:
        rows, counts = np.asarray(self.interventional), np.asarray(self.counts)
        return np.concatenate(
            [self.observational, rows[np.arange(rows.shape[1]) < counts[:, None]]]
        )


class _Mechanisms(NamedTuple):
    root_logits: Array  # [N, K]
    embeddings: Array  # [N, N, K, 4]  child, parent, value
    first_layer: Array  # [N, 4 N, 48]  zero for all but the child's parents
    bias: Array  # [N, 48]
    second_layer: Array  # [N, 48, K]


class Network(flax.struct.PyTreeNode):
    """A causal model of N categorical variables, each after all of its parents."""

    adjacency: Array  # [N, N]  row = cause
    _mechanisms: _Mechanisms = flax.struct.field(repr=False)


def sample_graph(key: Array, family: str, variables: int) -> Array:
    """A DAG in causal order, as a boolean matrix with a row for each cause.

    `chain` has the edges i → i + 1, and `bidiag` adds i → i + 2. In `collider` all point to the
    last; `full` has every edge. `jungle` is a binary tree with edges from grandparents too.
    `random` has each edge with probability 0.3, and then as few more as connect it.
    """
    family = checks.one_of("family", family, FAMILIES)
    variables = checks.whole("variables", variables, least=2)
    if family == "random":
        return _random_graph(key, variables)
    cause, effect = np.indices((variables, variables))
    parent = (effect - 1) // 2
    allowed = {
        "bidiag": effect - cause <= 2,
        "chain": effect - cause == 1,
        "collider": effect == variables - 1,
        "full": True,
        "jungle": (cause == parent) | (cause == (parent - 1) // 2),
    }
    return jax.device_put(allowed[family] & (cause < effect))


def sample_network(key: Array, adjacency: ArrayLike, *, categories: int = 10) -> Network:
    """Random mechanisms for a DAG in causal order, so with all its edges above the diagonal.

    Other edges are an error. Under `jit` or `vmap`, where they cannot be seen, they are left out.
    """
    shape = np.shape(adjacency)
    if len(shape) != 2 or shape[0] != shape[1] or shape[0] < 2:
        raise InputError(f"`adjacency` must be a square matrix of at least 2 rows, got {shape}")
    if not isinstance(adjacency, jax.core.Tracer):
        adjacency = np.asarray(adjacency, bool)
        for cause, effect in np.argwhere(np.tril(adjacency)):
            raise InputError(
                f"`adjacency` has the edge {cause} → {effect}: put each variable after its causes"
            )
    return _sample_network(key, adjacency, checks.categories(categories))


def sample_experiments(
    key: Array, network: Network, *, observational_rows: int = 5000, rows_per_target: int = 200
) -> tuple[Experiments, Array]:
    """Data with its columns shuffled, so that their order gives nothing away, and its true graph.

    Each variable is the target of one experiment, which draws it uniformly.
    """
    observed = checks.whole("observational_rows", observational_rows)
    each = checks.whole("rows_per_target", rows_per_target)
    return _sample_experiments(key, network, observed, each)


@functools.partial(jax.jit, static_argnames="categories")
def _sample_network(key: Array, adjacency: Array, categories: int) -> Network:
    adjacency, variables = jnp.triu(adjacency.astype(bool), 1), len(adjacency)
    keys = jax.random.split(key, 5)
    is_parent = jnp.repeat(adjacency.T, _EMBEDDING, axis=1)
    first = jax.random.normal(keys[0], (*is_parent.shape, _HIDDEN)) * is_parent[..., None]
    second = jax.random.normal(keys[1], (variables, _HIDDEN, categories))
    mechanisms = _Mechanisms(
        root_logits=jax.random.normal(keys[2], (variables, categories)),
        embeddings=jax.random.normal(keys[3], (variables, variables, categories, _EMBEDDING)),
        first_layer=_GAIN * _orthogonalise(first, is_parent.sum(axis=1)) * is_parent[..., None],
        bias=jax.random.uniform(keys[4], (variables, _HIDDEN), minval=-0.5, maxval=0.5),
        second_layer=_GAIN * _orthogonalise(second, jnp.full(variables, _HIDDEN)),
    )
    return Network(adjacency, mechanisms)


@functools.partial(jax.jit, static_argnames=("observed", "each"))
def _sample_experiments(
    key: Array, network: Network, observed: int, each: int
) -> tuple[Experiments, Array]:
    variables = len(network.adjacency)
    order_key, rows_key = jax.random.split(key)
    order = jax.random.permutation(order_key, variables)
    targets = jnp.concatenate([jnp.full(observed, -1), jnp.repeat(order, each)])
    rows = _sample_rows(rows_key, network, targets)[:, order]
    interventional = rows[observed:].reshape(variables, each, variables)
    categories = network._mechanisms.root_logits.shape[1]
    data = Experiments(rows[:observed], interventional, jnp.full(variables, each), categories)
    return data, network.adjacency[order][:, order]


@jax.default_matmul_precision("highest")
def _sample_rows(key: Array, network: Network, targets: Array) -> Array:
    variables = len(network.adjacency)

    def sample_column(child: Array, rows: Array) -> Array:
        own = jax.tree.map(lambda each: each[child], network._mechanisms)
        inputs = own.embeddings[jnp.arange(variables), rows].reshape(len(rows), -1)
        hidden = jax.nn.leaky_relu(inputs @ own.first_layer + own.bias, _SLOPE)
        has_parents = network.adjacency[:, child].any()
        logits = jnp.where(has_parents, hidden @ own.second_layer, own.root_logits)
        logits = jnp.where(targets[:, None] == child, 0, logits)
        values = jax.random.categorical(jax.random.fold_in(key, child), logits)
        return rows.at[:, child].set(values.astype(rows.dtype))

    rows = jnp.zeros((len(targets), variables), jnp.int32)
    return jax.lax.fori_loop(0, variables, sample_column, rows)


@jax.default_matmul_precision("highest")
def _orthogonalise(gaussians: Array, used_rows: Array) -> Array:
    """Uniformly random (semi-)orthogonal matrices, from Gaussian ones whose other rows are zero."""
    left, values, right = jnp.linalg.svd(gaussians, full_matrices=False)
    return left * (jnp.arange(values.shape[-1]) < used_rows[:, None, None]) @ right


@functools.partial(jax.jit, static_argnames="variables")
def _random_graph(key: Array, variables: int) -> Array:
    edges_key, links_key = jax.random.split(key)
    edges = jax.random.bernoulli(edges_key, _EDGE_PROBABILITY, (variables, variables))
    return _connect(links_key, jnp.triu(edges, 1))


def _connect(key: Array, adjacency: Array) -> Array:
    """Give the first variable of each further component a random earlier parent."""
    index = jnp.arange(len(adjacency))
    joined = adjacency | adjacency.T | (index == index[:, None])
    for _ in range(len(adjacency).bit_length()):
        joined = joined @ joined
    needs_parent = (joined.argmax(axis=0) == index) & (index > 0)
    parents = jax.random.randint(key, index.shape, 0, index)
    return adjacency | ((index[:, None] == parents) & needs_parent)

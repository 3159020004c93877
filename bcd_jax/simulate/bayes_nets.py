"""The study's pair, generalised to a graph: a categorical Bayesian network under interventions.

The tables come from the BDe prior. A root is Dirichlet(1), and each of the q rows of any other
variable is Dirichlet(1 / (εq)). With one parent q = K, so two variables are the study's own pair.
"""

import functools
from numbers import Real
from typing import NamedTuple

import flax.struct
import jax
import jax.numpy as jnp
from jax import Array

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.randomness import open_uniform
from bcd_jax.simulate.interventions import Scenario, choose, hits_effect, sample_environments
from bcd_jax.simulate.pairs import Pair, log_flat_dirichlet, log_gamma, sample_rows

_SECOND_PARENT = 0.5  # the chance of one, for 1.5 edges a variable


class BayesNet(flax.struct.PyTreeNode):
    """A connected DAG in which each variable has up to two parents, and its tables."""

    adjacency: Array  # [N, N]  row = cause
    _order: Array  # [N]  the columns, each after its parents
    _parents: Array  # [N, 2]  columns, or -1
    _tables: Array  # [N, K, K, K]  P(value | first parent, second parent), 0 for one that it lacks

    def sample(self, key: Array, rows: int) -> Array:
        """Independent rows, as int32 [rows, N]."""
        variables, categories = self._tables.shape[:2]
        thresholds = jnp.cumsum(self._tables, axis=-1).reshape(variables, -1, categories)
        uniform = open_uniform(key, (variables, rows))

        def sample_column(columns: Array, child: Array) -> tuple[Array, None]:
            parents = self._parents[child]
            first, second = jnp.where(parents[:, None] < 0, 0, columns[parents])
            own = thresholds[child][first * categories + second]
            drawn = jnp.sum(uniform[child] * own[:, -1] >= own[:, :-1].T, 0, jnp.int32)
            return columns.at[child].set(drawn), None

        return jax.lax.scan(sample_column, jnp.zeros(uniform.shape, jnp.int32), self._order)[0].T

    def _with_marginal(self, column: Array, marginal: Array) -> "BayesNet":
        return self.replace(_tables=self._tables.at[column].set(marginal))


def sample_bayes_net(key: Array, scenario: Scenario) -> BayesNet:
    """Each variable but the first gets an earlier parent, and perhaps a second."""
    variables = checks.whole("variables", scenario.variables, least=2)
    categories = checks.categories(scenario.categories)
    if scenario.direction != "forward":
        raise InputError("`direction` is for a pair: with `variables` the graph is random")
    if isinstance(scenario.epsilon, Real):
        checks.epsilon(scenario.epsilon)
    order_key, parents_key, second_key, tables_key, root_key = jax.random.split(key, 5)
    order, place = jax.random.permutation(order_key, variables), jnp.arange(variables)
    merits = jnp.where(place < place[:, None], open_uniform(parents_key, (variables,) * 2), -1)
    merit, earlier = jax.lax.top_k(merits, 2)
    wanted = open_uniform(second_key, (variables, 1)) < jnp.array([1, _SECOND_PARENT])
    has_parent = wanted & (merit > 0)
    parents = jnp.where(has_parent, order[earlier], -1)[jnp.argsort(order)]

    def table(key: Array, count: Array) -> Array:
        concentration = 1 / (jnp.asarray(scenario.epsilon, jnp.float32) * categories**count)
        return jax.nn.softmax(log_gamma(key, concentration, (categories,) * 3))

    tables = jax.vmap(table)(jax.random.split(tables_key, variables), (parents >= 0).sum(axis=1))
    net = BayesNet((place[:, None, None] == parents).any(axis=-1), order, parents, tables)
    return net._with_marginal(order[0], jnp.exp(log_flat_dirichlet(root_key, (categories,))))


def intervene_in_turn(
    key: Array, net: BayesNet, scenario: Scenario, interventions: int
) -> tuple[BayesNet, Array]:
    """The network after each intervention, stacked, and each one's column.

    The variable that is hit gets a fresh Dirichlet(1) marginal. As in a pair, the root keeps it,
    and any other variable has its mechanism back at the next intervention.
    """
    variables, categories = net._tables.shape[:2]

    def intervene(lasting: BayesNet, number: Array) -> tuple[BayesNet, tuple[BayesNet, Array]]:
        edge_key, role_key, marginal_key = jax.random.split(jax.random.fold_in(key, number), 3)
        edge = jnp.argmax(open_uniform(edge_key, net.adjacency.shape) * net.adjacency)
        cause, effect = jnp.divmod(edge, variables)
        target = jnp.where(hits_effect(role_key, scenario, number), effect, cause)
        now = lasting._with_marginal(
            target, jnp.exp(log_flat_dirichlet(marginal_key, (categories,)))
        )
        now, target = choose(scenario.observational, (net, jnp.array(-1)), (now, target))
        lasts = (target == net._order[0]) & (not scenario.restore)
        return choose(lasts, now, lasting), (now, target.astype(jnp.int32))

    return jax.lax.scan(intervene, net, jnp.arange(interventions, dtype=jnp.int32))[1]


class Study(NamedTuple):
    """What one run of the bias study can see, and the truth behind it."""

    rows: Array  # [environments, rows, N]  the first is observational
    targets: Array  # [environments]  the intervened column, or -1
    truth: Pair | BayesNet  # the observational distribution


def sample_study(key: Array, scenario: Scenario, interventions: int, rows: int) -> Study:
    """Rows of a fresh pair or graph, before any intervention and after each.

    >>> study = sample_study(jax.random.key(0), Scenario(variables=4), interventions=9, rows=20)
    >>> study.rows.shape, study.truth.adjacency.shape
    ((10, 20, 4), (4, 4))
    """
    rows = checks.whole("rows", rows)
    # `train` gives its source this key's first child, so all learners meet the same truth.
    if scenario.variables is None:
        environments = sample_environments(key, scenario, interventions)
        draw = jax.vmap(functools.partial(sample_rows, rows=rows))
        pair = jax.tree.map(lambda x: x[0], environments.pair)
        return Study(draw(environments.rows_key, environments.pair), environments.target, pair)
    net_key, later_key, rows_key = jax.random.split(key, 3)
    net = sample_bayes_net(net_key, scenario)
    count = checks.whole("interventions", interventions, least=0)
    later, targets = intervene_in_turn(later_key, net, scenario, count)
    nets = jax.tree.map(lambda first, rest: jnp.concatenate([first[None], rest]), net, later)
    keys = jax.vmap(jax.random.fold_in, (None, 0))(rows_key, jnp.arange(count + 1))
    drawn = jax.vmap(functools.partial(BayesNet.sample, rows=rows))(nets, keys)
    return Study(drawn, jnp.concatenate([jnp.full(1, -1, jnp.int32), targets]), net)

"""Soft interventions on a pair, one at a time and as a sequence."""

from numbers import Real
from typing import TypeVar

import chex
import flax.struct
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax.simulate.pairs import ONE_AT_A_TIME, Pair, log_flat_dirichlet, sample_pair

T = TypeVar("T")

ROLES = ("cause", "effect")


class Scenario(flax.struct.PyTreeNode, kw_only=True):
    """How a run's data come about. The first four fields may be traced.

    Attributes:
        epsilon: ε, which sets the entropy asymmetry.
        lam: λ, the chance that an intervention is on the effect (X2 unless `direction` is
            `"reverse"`).
        observational: Make no interventions.
        swapped: Exchange the two columns, which turns `direction` round.
        categories: K.
        variables: N, for a random graph in place of a pair. An intervention then draws an edge,
            and hits its cause or its effect. The columns are in random order.
        direction: See `sample_pair`.
        order: Targets to repeat in place of random ones, such as `("cause", "cause", "effect")`.
            `lam` is then unused.
        restore: Go back to the original distribution before each intervention, instead of
            continuing from the last one.
    """

    epsilon: ArrayLike = 1.0
    lam: ArrayLike = 0.5
    observational: ArrayLike = False
    swapped: ArrayLike = False
    categories: int = flax.struct.field(pytree_node=False, default=5)
    variables: int | None = flax.struct.field(pytree_node=False, default=None)
    direction: str = flax.struct.field(pytree_node=False, default="forward")
    order: tuple[str, ...] | None = flax.struct.field(pytree_node=False, default=None)
    restore: bool = flax.struct.field(pytree_node=False, default=False)


def require_pair(scenario: Scenario, user: str) -> None:
    if scenario.variables is not None:
        raise InputError(f"{user} takes one pair of variables: leave out `variables`")


class Environment(flax.struct.PyTreeNode):
    """A pair after some interventions."""

    pair: Pair  # the distribution now
    before: Pair  # what the latest intervention was applied to
    original: Pair  # the observational distribution
    interventions: Array  # []  how many there have been
    target: Array  # []  the column of the latest, or -1
    case: Array  # []  1: cause, from coupled; 2: cause, from independent; 3, 4: effect, likewise
    rows_key: Array  # []  changes with each intervention and only then


def intervene_on_cause(key: Array, pair: Pair) -> Pair:
    """Give the cause a fresh Dirichlet(1) marginal, and the effect its mechanism back."""
    chex.assert_rank(pair.cause, 1, custom_message=ONE_AT_A_TIME)
    return pair.replace(
        cause=log_flat_dirichlet(key, pair.cause.shape),
        effect=pair.mechanism,
        coupled=pair.direction != 0,
    )


def intervene_on_effect(key: Array, pair: Pair) -> Pair:
    """Give the effect a fresh Dirichlet(1) marginal, independent of the cause."""
    chex.assert_rank(pair.cause, 1, custom_message=ONE_AT_A_TIME)
    effect = jnp.broadcast_to(log_flat_dirichlet(key, pair.cause.shape), pair.effect.shape)
    # With no edge the change is for good. Else the next intervention on X1 would move X2 back.
    mechanism = jnp.where(pair.direction == 0, effect, pair.mechanism)
    return pair.replace(mechanism=mechanism, effect=effect, coupled=jnp.bool_(False))


def first_environment(key: Array, scenario: Scenario) -> Environment:
    """A fresh pair, not yet intervened on. Its `case` is 0."""
    require_pair(scenario, "an `Environment`")
    if isinstance(scenario.lam, Real):
        checks.lam(scenario.lam)
    pair_key, rows_key = jax.random.split(key)
    pair = sample_pair(pair_key, scenario.categories, scenario.epsilon, scenario.direction)
    pair = pair.replace(direction=jnp.where(scenario.swapped, -pair.direction, pair.direction))
    return Environment(pair, pair, pair, jnp.int32(0), jnp.int32(-1), jnp.int32(0), rows_key)


def next_environment(key: Array, environment: Environment, scenario: Scenario) -> Environment:
    """Make the scenario's next intervention. An observational scenario changes nothing."""
    target_key, marginal_key, rows_key = jax.random.split(key, 3)
    on_effect = hits_effect(target_key, scenario, environment.interventions)
    before = environment.original if scenario.restore else environment.pair
    pair = choose(
        on_effect,
        intervene_on_effect(marginal_key, before),
        intervene_on_cause(marginal_key, before),
    )
    intervened = environment.replace(
        pair=pair,
        before=before,
        interventions=environment.interventions + 1,
        target=(on_effect ^ (pair.direction < 0)).astype(jnp.int32),
        case=(1 + 2 * on_effect + ~before.coupled).astype(jnp.int32),
        rows_key=rows_key,
    )
    return choose(scenario.observational, environment, intervened)


def sample_environments(key: Array, scenario: Scenario, interventions: int) -> Environment:
    """A fresh pair and its interventions, stacked: the first of them all is observational.

    >>> scenario = Scenario(order=("cause", "effect", "effect", "cause"))
    >>> sample_environments(jax.random.key(0), scenario, interventions=4).case.tolist()
    [0, 1, 3, 4, 2]
    """
    count = checks.whole("interventions", interventions, least=0) + 1
    first_key, later_key = jax.random.split(key)

    def step(environment: Environment, key: Array) -> tuple[Environment, Environment]:
        return next_environment(key, environment, scenario), environment

    first = first_environment(first_key, scenario)
    return jax.lax.scan(step, first, jax.random.split(later_key, count))[1]


def hits_effect(key: Array, scenario: Scenario, numbers: Array) -> Array:
    """Whether each of these interventions, counted from 0, is on the effect."""
    if scenario.order is None:
        return jax.random.uniform(key, numbers.shape, jnp.float32) < scenario.lam
    order = jnp.array([role == "effect" for role in checked_order(scenario.order)])
    return order[numbers % len(order)]


def checked_order(order: object) -> tuple[str, ...]:
    return checks.each("order", order, lambda role: checks.one_of("order", role, ROLES))


def choose(condition: ArrayLike, if_true: T, if_false: T) -> T:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)

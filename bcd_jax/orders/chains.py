"""Markov chains over orders, for when there are too many to sum.

With the parents summed out (Friedman and Koller 2003), an order's posterior is

    p(order) ∝ Π over children of  Σ score(family), over the families that its predecessors allow

A step takes one variable out and puts it back anywhere, in proportion to that. Each chain is the
cold end of a ladder of temperatures whose rungs swap, so that it can leave a local peak.

Every rung of every chain is a *walker*. They are the last axis, and so move as one vector.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax._base.compilation import SMALL_KERNELS, cached_program, keep
from bcd_jax.orders.catalogue import LocalScores
from bcd_jax.orders.parent_sets import WORD, ParentSets, log_sums, shortlist
from bcd_jax.simulate.randomness import fast_key

CHAINS = 8  # independent ones, whose disagreement shows whether they have mixed
# Inverse temperatures. Each is about half the last, so that neighbours swap often enough, down to
# one at which a barrier of 40 nats counts as one.
_COLDNESS = np.array([1, 0.6, 0.33, 0.16, 0.07, 0.025], np.float32)
_SWEEPS = 4  # in one call; a sweep moves each variable once
_IMPOSSIBLE = -1e30  # stands in for -inf in a product of matrices


class Orders(NamedTuple):
    """Each in three forms, which are cheaper to keep up than to work out from each other."""

    places: Array  # [N, walkers]  of each variable
    listed: Array  # [N, walkers]  the variable at each place
    late: Array  # [words, N, walkers]  the set of a variable and all that follow it

    @classmethod
    def of(cls, places: Array, words: int) -> Self:
        follows = places[:, None] >= places
        late = jnp.where(follows, _bits(len(places), words)[..., None, None], 0).sum(axis=1)
        return cls(places, jnp.argsort(places, axis=0), late)


def reinsert(
    key: Array, sets: ParentSets, coldness: Array, orders: Orders, moved: Array
) -> tuple[Orders, Array]:
    """One Gibbs step on the place of `moved`. Returns the orders and their log posteriors."""
    variables = len(orders.places)
    index = jnp.arange(variables)[:, None]
    is_moved, bit = index == moved, _bits(variables, len(orders.late))[:, moved, None, None]

    # 1. Take the variable out, and park it at the end. Choice i is then to stand at place i.
    old = orders.places[moved]
    places = orders.places - (orders.places > old)
    listed = jnp.where(index < old, orders.listed, jnp.roll(orders.listed, -1, axis=0))
    listed = jnp.where(index == variables - 1, moved, listed)
    late = jnp.where(is_moved, 0, orders.late & ~bit)

    # 2. Every other child has one sum if the variable is before it, and one if it is not. The
    #    variable itself has one for standing just before each.
    children = jnp.concatenate([index, index, jnp.full_like(index, moved)])[:, 0]
    sums = log_sums(sets, children, jnp.concatenate([late, late | bit, late], axis=1))
    with_it, without_it, own = jnp.split(sums, 3)

    # 3. A choice gives the variable its own sum, and takes it from the children before it.
    losses = jnp.take_along_axis((without_it - with_it).clip(_IMPOSSIBLE), listed, axis=0)
    lost = jnp.matmul(np.tri(variables, k=-1, dtype=np.float32), losses, precision="highest")
    gains = jnp.take_along_axis(own, listed, axis=0) + lost

    # 4. Draw a choice, and make room there.
    place = jnp.argmax(keep(coldness * gains + jax.random.gumbel(key, gains.shape)), axis=0)
    log_posteriors = jnp.where(is_moved, 0, with_it).sum(axis=0) + _pick(gains, place)
    late = jnp.where(is_moved, _pick(late, _pick(listed, place))[:, None], late)
    places = jnp.where(is_moved, place, places + (places >= place))
    listed = jnp.where(index < place, listed, jnp.roll(listed, 1, axis=0))
    listed = jnp.where(index == place, moved, listed)
    return Orders(places, listed, jnp.where(places <= place, late | bit, late)), log_posteriors


def _bits(variables: int, words: int) -> Array:
    """[words, N]: each variable as a set."""
    index = jnp.arange(variables)
    bit = jnp.uint32(1) << (index % WORD).astype(jnp.uint32)
    return jnp.where(index // WORD == jnp.arange(words)[:, None], bit, 0)


def _pick(array: Array, rows: Array) -> Array:
    """From [..., N, walkers], one row for each walker."""
    return array[..., rows, jnp.arange(len(rows))]


def _swap_rungs(key: Array, orders: Orders, log_posteriors: Array, turn: Array) -> Orders:
    """Neighbouring rungs swap orders with probability min(1, exp((β − β') (log p' − log p))).

    The even and the odd pairs take turns.
    """
    rungs = len(_COLDNESS)
    rung, coldness = jnp.arange(rungs), jnp.asarray(_COLDNESS)[:, None]
    partner, logs = (
        (rung + 1 - 2 * ((rung + turn) % 2)).clip(0, rungs - 1),
        log_posteriors.reshape(rungs, -1),
    )
    gain = (coldness - coldness[partner]) * (logs[partner] - logs)
    shared_luck = jax.random.exponential(key, logs.shape)[jnp.minimum(rung, partner)]
    walkers = jnp.arange(logs.size).reshape(logs.shape)
    sources = jnp.where(gain + shared_luck > 0, walkers[partner], walkers).ravel()
    return jax.tree.map(lambda form: form[..., sources], orders)


def run_ladders(seed: Array, sets: ParentSets, places: Array) -> tuple[Array, Array]:
    """Sweep from `places` [chains, rungs, N]. Returns the last, and each sweep's cold ones."""
    chains, rungs, variables = places.shape
    key, coldness = fast_key(seed), _COLDNESS.repeat(chains)

    def step(orders: Orders, index: Array) -> tuple[Orders, Array]:
        for_the_move, for_the_swap = jax.random.split(jax.random.fold_in(key, index))
        orders, logs = reinsert(for_the_move, sets, coldness, orders, index % variables)
        orders = _swap_rungs(for_the_swap, orders, logs, index)
        return orders, orders.places[:, :chains]

    orders = Orders.of(places.T.reshape(variables, -1), words=sets.needs.shape[2])
    orders, cold = jax.lax.scan(step, orders, jnp.arange(_SWEEPS * variables))
    last = orders.places.reshape(variables, rungs, chains).T
    return last, jnp.moveaxis(cold[variables - 1 :: variables], -1, 0)


class Chains:
    """An `OrderSampler`. Its chains go on from where they were as the catalogue grows."""

    def __init__(self, random: np.random.Generator, before: np.ndarray, sweeps: int) -> None:
        self._random, self._sweeps = random, sweeps
        self._places = _random_places(random, before)

    def explore(self, scores: list[LocalScores], count: int) -> tuple[np.ndarray, np.ndarray]:
        """Orders [count, N] from the cold rungs, and from hot ones."""
        self._advance(shortlist(scores, self._places), 1)
        orders = np.argsort(self._places[self._random.permutation(CHAINS)[:count]])
        return orders[:, 0], orders[:, -2]

    def finish(self, scores: list[LocalScores], count: int) -> tuple[np.ndarray, list[np.ndarray]]:
        """Orders [count, N], and the probability of each child's families as [chains, families]."""
        places = self._advance(shortlist(scores, self._places), -(-self._sweeps // _SWEEPS))
        places = places[:, places.shape[1] // 4 :]  # the first quarter may still show the start
        shares = [
            np.stack([local.given(chain < chain[:, child, None]).mean(axis=0) for chain in places])
            for child, local in enumerate(scores)
        ]
        pooled = self._random.permutation(np.concatenate(places))
        return np.argsort(pooled[np.arange(count) % len(pooled)]), shares

    def _advance(self, sets: ParentSets, calls: int) -> np.ndarray:
        """The cold rungs' places [chains, sweeps, N]."""
        visited = []
        # The loop is in this thread, where Ctrl-C can end it.
        for seed in self._random.integers(2**32, size=calls, dtype=np.uint32):
            arguments = seed, sets, self._places
            program = cached_program(run_ladders, SMALL_KERNELS, *arguments)
            self._places, cold = jax.device_get(program(*arguments))
            visited.append(cold)
        return np.concatenate(visited, axis=1)


def _random_places(random: np.random.Generator, before: np.ndarray) -> np.ndarray:
    """[chains, rungs, N], of orders that keep the knowledge."""
    times = random.random((CHAINS, len(_COLDNESS), 1, len(before)))
    # A variable waits for the last of its known predecessors. In a tie it has more of them.
    times = np.where(before.T | np.eye(len(before), dtype=bool), times, 0).max(axis=-1)
    orders = np.lexsort((np.broadcast_to(before.sum(axis=0), times.shape), times))
    return np.argsort(orders).astype(np.int32)

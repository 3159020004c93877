"""Markov chains over orders, for when there are too many to sum.

With the parents summed out (Friedman and Koller 2003), an order's posterior is

    p(order) ∝ Π over children of  Σ score(family), over the families that its predecessors allow

A step takes one variable out and puts it back anywhere, in proportion to that. Each chain is the
cold end of a ladder of temperatures whose rungs swap, so that it can leave a local peak.

An order is held as each variable's place in it.
"""

from concurrent.futures import Executor

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax._base.compilation import SMALL_KERNELS, cached_program, on_cpu
from bcd_jax.orders.catalogue import LocalScores
from bcd_jax.orders.parent_sets import WORD, ParentSets, shortlist
from bcd_jax.simulate.randomness import fast_key

CHAINS = 8  # independent ones, whose disagreement shows whether they have mixed
# Inverse temperatures. Each is about half the last, so that neighbours swap often enough, down to
# one at which a barrier of 40 nats counts as one.
_COLDNESS = np.array([1, 0.6, 0.33, 0.16, 0.07, 0.025], np.float32)
_SIDE_BY_SIDE_ON_A_CPU = 4  # chains in one call
_SWEEPS = 4  # in one call; a sweep moves each variable once


def reinsert(
    key: Array, sets: ParentSets, coldness: Array, places: Array, moved: Array
) -> tuple[Array, Array]:
    """One Gibbs step on the place of `moved`. Returns the places [N] and their log posterior."""
    variables = len(places)
    others, bits = jnp.arange(variables) != moved, _bits(variables, words=len(sets.needs))

    # 1. Take the variable out, and park it at the end. Choice i is then to stand just before
    #    variable i, and its own number is the choice to stay last.
    places = jnp.where(others, places - (places > places[moved]), variables - 1)
    from_here_on = (places >= places[:, None]) & others
    too_late = jnp.sum(jnp.where(from_here_on, bits[:, None], 0), axis=-1)[..., None]

    # 2. Every other child has one sum if the variable is before it, and one if it is not.
    allowed = _disjoint(sets.needs, too_late)
    without_moved = _disjoint(sets.needs, bits[:, moved, None, None])
    with_it = _log_sum(allowed, sets.log_scores)
    without_it = _log_sum(allowed & without_moved, sets.log_scores)

    # 3. A choice gives the variable its own sum, and takes it from the children before it.
    own = _log_sum(_disjoint(sets.needs[:, moved, None], too_late), sets.log_scores[moved])
    lost = jnp.sum(jnp.where(places < places[:, None], without_it - with_it, 0), axis=1)

    # 4. Draw a choice, and make room there.
    choice = jax.random.categorical(key, coldness * (own + lost))
    log_posterior = jnp.sum(jnp.where(others, with_it, 0)) + own[choice] + lost[choice]
    place = places[choice]
    return jnp.where(others, places + (places >= place), place), log_posterior


def _bits(variables: int, words: int) -> Array:
    """[words, N]: each variable as a set."""
    index = jnp.arange(variables)
    bit = jnp.uint32(1) << (index % WORD).astype(jnp.uint32)
    return jnp.where(index // WORD == jnp.arange(words)[:, None], bit, 0)


def _disjoint(first: Array, second: Array) -> Array:
    return jnp.all(first & second == 0, axis=0)


def _log_sum(allowed: Array, log_scores: Array) -> Array:
    return jax.nn.logsumexp(jnp.where(allowed, log_scores, -jnp.inf), axis=-1)


def _swap_rungs(key: Array, places: Array, log_posteriors: Array, turn: Array) -> Array:
    """Neighbouring rungs swap orders with probability min(1, exp((β − β') (log p' − log p))).

    The even and the odd pairs take turns.
    """
    rungs = len(places)
    rung, coldness = jnp.arange(rungs), jnp.asarray(_COLDNESS)
    partner = (rung + 1 - 2 * ((rung + turn) % 2)).clip(0, rungs - 1)
    gain = (coldness - coldness[partner]) * (log_posteriors[partner] - log_posteriors)
    shared_luck = jax.random.exponential(key, (rungs,))[jnp.minimum(rung, partner)]
    return places[jnp.where(gain + shared_luck > 0, partner, rung)]


def run_ladder(key: Array, sets: ParentSets, places: Array) -> tuple[Array, Array]:
    """Sweep from `places` [rungs, N]. Returns the last, and the cold rung's after each sweep."""
    rungs, variables = places.shape

    def step(places: Array, index: Array) -> tuple[Array, Array]:
        keys = jax.random.split(jax.random.fold_in(key, index), rungs + 1)
        places, log_posteriors = jax.vmap(reinsert, (0, None, 0, 0, None))(
            keys[1:], sets, jnp.asarray(_COLDNESS), places, index % variables
        )
        places = _swap_rungs(keys[0], places, log_posteriors, index)
        return places, places[0]

    places, cold = jax.lax.scan(step, places, jnp.arange(_SWEEPS * variables))
    return places, cold[variables - 1 :: variables]


def run_ladders(seeds: Array, sets: ParentSets, places: Array) -> tuple[Array, Array]:
    return jax.vmap(run_ladder, (0, None, 0))(jax.vmap(fast_key)(seeds), sets, places)


class Chains:
    """An `OrderSampler`. Its chains go on from where they were as the catalogue grows."""

    def __init__(
        self, random: np.random.Generator, before: np.ndarray, sweeps: int, pool: Executor
    ) -> None:
        self._random, self._sweeps, self._pool = random, sweeps, pool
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
        groups = CHAINS // _SIDE_BY_SIDE_ON_A_CPU if on_cpu() else 1

        def run(seeds: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            arguments = seeds, sets, places
            program = cached_program(run_ladders, SMALL_KERNELS, *arguments)
            return jax.device_get(program(*arguments))

        visited = []
        # The loop is in this thread, where Ctrl-C can end it.
        for seeds in self._random.integers(2**32, size=(calls, CHAINS), dtype=np.uint32):
            parts = self._pool.map(run, np.split(seeds, groups), np.split(self._places, groups))
            self._places, cold = map(np.concatenate, zip(*parts, strict=True))
            visited.append(cold)
        return np.concatenate(visited, axis=1)


def _random_places(random: np.random.Generator, before: np.ndarray) -> np.ndarray:
    """[chains, rungs, N], of orders that keep the knowledge."""
    times = random.random((CHAINS, len(_COLDNESS), 1, len(before)))
    # A variable waits for the last of its known predecessors. In a tie it has more of them.
    times = np.where(before.T | np.eye(len(before), dtype=bool), times, 0).max(axis=-1)
    orders = np.lexsort((np.broadcast_to(before.sum(axis=0), times.shape), times))
    return np.argsort(orders).astype(np.int32)

"""Markov chains over orders, for when there are too many to sum.

With the parents summed out (Friedman and Koller 2003), an order's posterior is

    p(order) ∝ Π over children of  Σ score(family), over the families that its predecessors allow

A step takes one variable out and puts it back anywhere, in proportion to that. Each chain is the
cold end of a ladder of temperatures whose rungs swap, so that it can leave a local peak.

Every rung of every chain is a *walker*. They are the last axis, and so move as one vector.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax._base.compilation import SMALL_KERNELS, keep, stored_program
from bcd_jax._base.randomness import fast_key
from bcd_jax.orders.parent_sets import ParentSets, as_words, log_sums, plain_log_sums, shortlist
from bcd_jax.orders.score_cache import LocalScores

CHAINS = 8  # independent ones, whose disagreement shows whether they have mixed
# Inverse temperatures. Each is about half the last, so that neighbours swap often enough, down to
# one at which a barrier of 40 nats counts as one.
_COLDNESS = np.array([1, 0.6, 0.33, 0.16, 0.07, 0.025], np.float32)
_SWEEPS = 4  # in one call; a sweep moves each variable once
_FIRST_PART = 5  # the chains are first compared after one in so many of their sweeps
_STANDARD_ERROR = 0.025  # of any edge's probability, at which they agree
_IMPOSSIBLE = -1e30  # stands in for -inf in a sum


class Orders(NamedTuple):
    """Each in several forms, which are cheaper to keep up than to work out from each other."""

    places: Array  # [N, walkers]  of each variable
    listed: Array  # [N, walkers]  the variable at each place
    late: Array  # [words, N, walkers]  the set of a variable and all that follow it
    log_posteriors: Array  # [walkers]

    @classmethod
    def of(cls, places: np.ndarray, sets: ParentSets) -> Self:
        """From places [walkers, N]."""
        late = as_words(places[:, None] >= places[..., None]).T
        logs = plain_log_sums(sets, late).sum(axis=0, dtype=np.float32)
        return cls(*jax.device_put([places.T, np.int32(np.argsort(places).T), late, logs]))


def reinsert(key: Array, sets: ParentSets, coldness: Array, orders: Orders, moved: Array) -> Orders:
    """One Gibbs step on the place of `moved`."""
    variables = len(orders.places)
    index = jnp.arange(variables)[:, None]
    is_moved = index == moved
    bit = jnp.asarray(as_words(np.eye(variables, dtype=bool)))[moved, :, None, None]

    # 1. Take the variable out, and park it at the end. Choice i is then to stand at place i.
    old = orders.places[moved]
    places = orders.places - (orders.places > old)
    listed = jnp.where(index < old, orders.listed, jnp.roll(orders.listed, -1, axis=0))
    listed = jnp.where(index == variables - 1, moved, listed)
    late = jnp.where(is_moved, 0, orders.late & ~bit)

    # 2. A choice gives the variable its own sum, and takes it from the children before it. Its own
    #    sum only rises with its place, and stays the same up to the next relative.
    own, losses = jnp.take_along_axis(_of_relatives(sets, late, bit, moved), listed[None], axis=1)
    lost = _scanned(jnp.add, jnp.pad(losses[:-1], ((1, 0), (0, 0))), 0)
    gains = _scanned(jnp.minimum, own[::-1], jnp.inf)[::-1] + lost

    # 3. Draw a choice, and make room there.
    place = jnp.argmax(keep(coldness * gains + jax.random.gumbel(key, gains.shape)), axis=0)
    logs = orders.log_posteriors + (_pick(gains, place) - _pick(gains, old))
    late = jnp.where(is_moved, _pick(late, _pick(listed, place))[:, None], late)
    places = jnp.where(is_moved, place, places + (places >= place))
    listed = jnp.where(index < place, listed, jnp.roll(listed, 1, axis=0))
    listed = jnp.where(index == place, moved, listed)
    return Orders(places, listed, jnp.where(places <= place, late | bit, late), logs)


def _of_relatives(sets: ParentSets, late: Array, bit: Array, moved: Array) -> Array:
    """[2, N, walkers]: the variable's sum just before each, and what each loses if it follows.

    Only its relatives are worked out, so a step's time hardly grows with the table's width. The
    others get infinity and 0.
    """

    def add_group(group: Array, found: Array) -> Array:
        relatives = sets.relatives[moved, group]
        too_late = late[:, relatives]
        children = jnp.concatenate([jnp.full_like(relatives, moved), relatives, relatives])
        sums = log_sums(sets, children, jnp.concatenate([too_late, too_late, too_late | bit], 1))
        own, with_it, without_it = jnp.split(sums, 3)
        return found.at[:, relatives].set(
            jnp.stack([own, (without_it - with_it).clip(_IMPOSSIBLE)])
        )

    nothing = jnp.zeros((2, *late.shape[1:])).at[0].set(jnp.inf)
    return jax.lax.fori_loop(0, sets.groups[moved], add_group, nothing)


def _scanned(combine: Callable[[Array, Array], Array], values: Array, neutral: float) -> Array:
    """Running results down the first axis, by doubling. XLA's own take N² steps on a CPU."""
    for power in range((len(values) - 1).bit_length()):
        earlier = jnp.pad(values[: -(2**power)], ((2**power, 0), (0, 0)), constant_values=neutral)
        values = keep(combine(values, earlier))
    return values


def _pick(array: Array, rows: Array) -> Array:
    """From [..., N, walkers], one row for each walker."""
    return array[..., rows, jnp.arange(len(rows))]


def _swap_rungs(key: Array, ladders: Array, logs: Array, turn: Array) -> Array:
    """Neighbouring rungs swap walkers with probability min(1, exp((β − β') (log p' − log p))).

    The even and the odd pairs take turns. `logs` are the log posteriors of the ladders' walkers.
    """
    rung, coldness = jnp.arange(len(_COLDNESS)), jnp.asarray(_COLDNESS)[:, None]
    partner = (rung + 1 - 2 * ((rung + turn) % 2)).clip(0, len(rung) - 1)
    gain = (coldness - coldness[partner]) * (logs[partner] - logs)
    shared_luck = jax.random.exponential(key, logs.shape)[jnp.minimum(rung, partner)]
    return jnp.where(gain + shared_luck > 0, ladders[partner], ladders)


def run_ladders(seed: Array, sets: ParentSets, orders: Orders, ladders: Array) -> tuple[Any, Array]:
    """Sweep on, with the walker on each rung [rungs, chains].

    Returns the last orders and ladders, and the cold rungs' places [sweeps, N, chains].
    """
    variables = len(orders.places)

    def step(key: Array, moved: Array, state: tuple[Orders, Array]) -> tuple[Orders, Array]:
        orders, ladders = state
        for_the_move, for_the_swap = jax.random.split(jax.random.fold_in(key, moved))
        coldness = jnp.zeros(ladders.size).at[ladders].set(_COLDNESS[:, None])
        orders = reinsert(for_the_move, sets, coldness, orders, moved)
        return orders, _swap_rungs(for_the_swap, ladders, orders.log_posteriors[ladders], moved)

    def sweep(state: tuple[Orders, Array], key: Array) -> tuple[Any, Array]:
        orders, ladders = jax.lax.fori_loop(0, variables, functools.partial(step, key), state)
        return (orders, ladders), orders.places[:, ladders[0]]

    return jax.lax.scan(sweep, (orders, ladders), jax.random.split(fast_key(seed), _SWEEPS))


class Chains:
    """An `OrderSampler`. Its chains go on from where they were as more families are fitted."""

    def __init__(self, random: np.random.Generator, before: np.ndarray, sweeps: int) -> None:
        self._random, self._sweeps = random, sweeps
        self._places = _random_places(random, before)

    def explore(self, scores: list[LocalScores], count: int) -> np.ndarray:
        """Orders [count, N] from the cold rungs."""
        self._advance(shortlist(scores, self._places), 1)
        return np.argsort(self._places[self._random.permutation(CHAINS)[:count], 0])

    def finish(self, scores: list[LocalScores], count: int) -> tuple[np.ndarray, list[np.ndarray]]:
        """Orders [count, N], and the probability of each child's families as [chains, families].

        The chains double their length until they agree, or have made all of their sweeps.
        """
        sets, most = shortlist(scores, self._places), -(-self._sweeps // _SWEEPS)
        visited = self._advance(sets, -(-most // _FIRST_PART))
        while True:
            places = visited[:, visited.shape[1] // 4 :]  # the first quarter may show the start
            shares = [_shares(local, places, child) for child, local in enumerate(scores)]
            edges = (own @ local.needs for own, local in zip(shares, scores, strict=True))
            error = max(np.max(own.std(axis=0, ddof=1)) for own in edges) / np.sqrt(CHAINS)
            made = visited.shape[1] // _SWEEPS
            if error < _STANDARD_ERROR or made >= most:
                break
            visited = np.hstack([visited, self._advance(sets, min(made, most - made))])
        pooled = self._random.permutation(np.concatenate(places))
        return np.argsort(pooled[np.arange(count) % len(pooled)]), shares

    def _advance(self, sets: ParentSets, calls: int) -> np.ndarray:
        """The cold rungs' places [chains, sweeps, N]."""
        orders = Orders.of(self._places.reshape(-1, self._places.shape[-1]), sets)
        ladders = np.arange(len(_COLDNESS) * CHAINS, dtype=np.int32).reshape(CHAINS, -1).T
        state, visited = (orders, ladders), []
        # The loop is in this thread, where Ctrl-C can end it.
        for seed in self._random.integers(2**32, size=calls, dtype=np.uint32):
            arguments = seed, sets, *state
            state, cold = stored_program(run_ladders, SMALL_KERNELS, *arguments)(*arguments)
            visited.append(np.asarray(cold))
        orders, ladders = jax.device_get(state)
        self._places = orders.places[:, ladders].T
        return np.moveaxis(np.concatenate(visited), -1, 0)


def _shares(local: LocalScores, places: np.ndarray, child: int) -> np.ndarray:
    """Of its families [chains, families], in orders with these places [chains, sweeps, N]."""
    earlier = places < places[..., child, None]
    return local.given(np.concatenate(earlier)).reshape(*places.shape[:2], -1).mean(axis=1)


def _random_places(random: np.random.Generator, before: np.ndarray) -> np.ndarray:
    """[chains, rungs, N], of orders that keep the knowledge."""
    times = random.random((CHAINS, len(_COLDNESS), 1, len(before)))
    # A variable waits for the last of its known predecessors. In a tie it has more of them.
    times = np.where(before.T | np.eye(len(before), dtype=bool), times, 0).max(axis=-1)
    orders = np.lexsort((np.broadcast_to(before.sum(axis=0), times.shape), times))
    return np.argsort(orders).astype(np.int32)

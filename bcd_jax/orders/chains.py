"""Markov chains over orders, for when there are too many to sum.

A step takes one variable out and puts it back anywhere, in proportion to the posterior with the
parents summed out. Each chain is the cold end of a ladder of temperatures, whose rungs swap.
"""

from concurrent.futures import Executor
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax._base.compilation import SMALL_KERNELS, cached_program, on_cpu
from bcd_jax.mechanisms.families import contains
from bcd_jax.orders.catalogue import Shelf
from bcd_jax.simulate.randomness import fast_key

CHAINS = 8
_COLDNESS = np.array([1, 0.6, 0.33, 0.16, 0.07, 0.025], np.float32)
_SIDE_BY_SIDE_ON_A_CPU = 4  # chains in one call
_SWEEPS = 4  # in one call; a sweep moves each variable once
_MOST_SETS = 128  # of parents, for each child
_FAR = 10  # the handicap, in log share, of a set that no chain is about to use


class Sets(NamedTuple):
    """Each child's sets of parents."""

    needs: Array  # [words, N, sets]  bit masks of 32 variables each
    log_weights: Array  # [N, sets]


def reinsert(
    key: Array, sets: Sets, coldness: Array, places: Array, moved: Array
) -> tuple[Array, Array]:
    """One Gibbs step on each variable's place [N]. Returns the places and their log weight."""
    words, variables, _ = sets.needs.shape
    index = jnp.arange(variables)
    bits = jnp.where(
        index // 32 == jnp.arange(words)[:, None],
        jnp.uint32(1) << (index % 32).astype(jnp.uint32),
        0,
    )
    others = index != moved
    places = jnp.where(others, places - (places > places[moved]), variables - 1)
    # Row i: everything from i's place on. The moved variable's row stands for the very end.
    later = jnp.sum(jnp.where((places >= places[:, None]) & others, bits[:, None], 0), axis=-1)
    fits = jnp.all(sets.needs & later[..., None] == 0, axis=0)
    uses_moved = jnp.any(sets.needs & bits[:, moved, None, None] != 0, axis=0)
    fits_moved = jnp.all(sets.needs[:, moved, None] & later[..., None] == 0, axis=0)
    with_it, without_it, own = (
        _total(allowed, weights)
        for allowed, weights in (
            (fits, sets.log_weights),
            (fits & ~uses_moved, sets.log_weights),
            (fits_moved, sets.log_weights[moved]),
        )
    )
    # Standing just before i, the moved variable is lost to all that precede i.
    lost = jnp.sum(jnp.where(places < places[:, None], without_it - with_it, 0), axis=1)
    choice = jax.random.categorical(key, coldness * (own + lost))
    place = places[choice]
    total = jnp.sum(jnp.where(others, with_it, 0)) + own[choice] + lost[choice]
    return jnp.where(others, places + (places >= place), place), total


def _total(allowed: Array, log_weights: Array) -> Array:
    return jax.nn.logsumexp(jnp.where(allowed, log_weights, -jnp.inf), axis=-1)


def run_ladder(key: Array, sets: Sets, places: Array) -> tuple[Array, Array]:
    """Sweep from `places` [rungs, N]. Returns the last, and the cold rung's after each sweep."""
    rungs, variables = places.shape
    rung = jnp.arange(rungs)

    def step(places: Array, index: Array) -> tuple[Array, Array]:
        keys = jax.random.split(jax.random.fold_in(key, index), rungs + 1)
        places, totals = jax.vmap(reinsert, (0, None, 0, 0, None))(
            keys[1:], sets, jnp.asarray(_COLDNESS), places, index % variables
        )
        partner = (rung + 1 - 2 * ((rung + index) % 2)).clip(0, rungs - 1)
        gain = (_COLDNESS - jnp.asarray(_COLDNESS)[partner]) * (totals[partner] - totals)
        luck = jax.random.exponential(keys[0], (rungs,))[jnp.minimum(rung, partner)]
        places = places[jnp.where(gain + luck > 0, partner, rung)]
        return places, places[0]

    places, cold = jax.lax.scan(step, places, jnp.arange(_SWEEPS * variables))
    return places, cold[variables - 1 :: variables]


def run_ladders(seeds: Array, sets: Sets, places: Array) -> tuple[Array, Array]:
    return jax.vmap(run_ladder, (0, None, 0))(jax.vmap(fast_key)(seeds), sets, places)


class Chains:
    """Independent chains, which go on from where they were as the catalogue grows."""

    def __init__(
        self, random: np.random.Generator, before: np.ndarray, sweeps: int, pool: Executor
    ) -> None:
        self._random, self._sweeps, self._pool = random, sweeps, pool
        starts = random.random((CHAINS, len(_COLDNESS), 1, len(before)))
        # Wait for the last of one's predecessors, and then for as many as one has.
        starts = np.where(before.T | np.eye(len(before), dtype=bool), starts, 0).max(axis=-1)
        orders = np.lexsort((np.broadcast_to(before.sum(axis=0), starts.shape), starts))
        self._places = np.argsort(orders).astype(np.int32)

    def explore(self, shelves: list[Shelf], count: int) -> tuple[np.ndarray, np.ndarray]:
        """Orders [count, N] from the cold rungs, and from hot ones."""
        self._advance(_pack(shelves, self._places), 1)
        orders = np.argsort(self._places[self._random.permutation(CHAINS)[:count]])
        return orders[:, 0], orders[:, -2]

    def finish(self, shelves: list[Shelf], count: int) -> tuple[np.ndarray, list[np.ndarray]]:
        """Orders [count, N], and the probability of each child's families as [chains, families]."""
        places = self._advance(_pack(shelves, self._places), -(-self._sweeps // _SWEEPS))
        places = places[:, places.shape[1] // 4 :]  # the first quarter may still show the start
        shares = [
            np.stack([shelf.given(chain < chain[:, child, None]).mean(axis=0) for chain in places])
            for child, shelf in enumerate(shelves)
        ]
        pooled = self._random.permutation(np.concatenate(places))
        return np.argsort(pooled[np.arange(count) % len(pooled)]), shares

    def _advance(self, sets: Sets, calls: int) -> np.ndarray:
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


def _pack(shelves: list[Shelf], places: np.ndarray) -> Sets:
    """Merge families that need the same set, and keep the sets that can get the largest shares.

    Those within one move of the chains' `places` [chains, rungs, N] come first.
    """
    variables = len(shelves)
    needs = np.zeros((variables, _MOST_SETS, -(-variables // 32) * 32), bool)
    log_weights = np.full((variables, _MOST_SETS), -np.inf, np.float32)
    for child, shelf in enumerate(shelves):
        packed = np.packbits(shelf.needs, axis=1)
        _, first, which = np.unique(packed.view(f"V{packed.shape[1]}"), True, True)
        sets, weights = shelf.needs[first], np.full(len(first), -np.inf)
        np.logaddexp.at(weights, which.ravel(), shelf.log_weights)
        is_subset = contains(sets, sets)
        # A set's share can be no larger than its ratio to its best subset, itself included.
        ratio = weights - np.where(is_subset, weights, -np.inf).max(axis=1)
        smallest = is_subset.sum(axis=1) == 1
        if len(sets) > _MOST_SETS:
            ratio = np.maximum(ratio - _FAR, _nearby_ratios(sets, weights, places, child))
        kept = np.lexsort((weights, ratio, smallest))[-_MOST_SETS:]
        needs[child, : len(kept), :variables] = sets[kept]
        log_weights[child, : len(kept)] = weights[kept]
    words = np.packbits(needs, axis=-1, bitorder="little").view("<u4")
    return Sets(*jax.device_put([np.moveaxis(words, -1, 0), log_weights]))


def _nearby_ratios(
    sets: np.ndarray, log_weights: np.ndarray, places: np.ndarray, child: int
) -> np.ndarray:
    """Each set's largest log ratio to the best one, in any rung or one move from a cold rung."""
    variables = sets.shape[1]
    earlier = places < places[..., child, None]
    other_moved = earlier[:, :1] ^ np.eye(variables, dtype=bool)
    child_moved = places[:, :1] <= np.arange(variables)[:, None]
    earlier = np.concatenate([earlier, other_moved, child_moved], axis=1).reshape(-1, variables)
    fits = contains(earlier, sets)
    fitting = np.where(fits[fits.any(axis=1)], np.float32(log_weights), -np.inf)
    return np.max(fitting - fitting.max(axis=1, keepdims=True), axis=0)

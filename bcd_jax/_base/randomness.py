"""JAX's default random numbers, bit for bit, in under half the CPU time.

On a CPU, JAX runs Threefry's rounds as a loop over whole arrays. Written out, they fuse into one
kernel that stays in registers. JAX's Philox keys would fuse too, but they do not compile on more
than one device (JAX 0.10.2 and 0.11.2). Accelerators keep JAX's own generator.
"""

import math
from collections.abc import Sequence

import jax
import jax.extend.random
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from bcd_jax._base.compilation import keep, on_cpu

SMALLEST = 2.0**-24  # stands in for 0, whose logarithm would be infinite

Words = tuple[Array, Array]

_ROTATIONS = [list(map(np.uint32, four)) for four in ((13, 15, 26, 6), (17, 29, 16, 24))]
_KEY_PARITY = np.uint32(0x1BD11BDA)


def fast_key(seed: ArrayLike) -> Array:
    """A key that splits and draws as `jax.random.key(seed)` does."""
    return jax.random.key(seed, impl=_UNROLLED if on_cpu() else "threefry2x32")


def as_fast_key(words: Array) -> Array:
    """The same for the `key_data` of one of JAX's default keys."""
    return jax.random.wrap_key_data(words, impl=_UNROLLED if on_cpu() else "threefry2x32")


def open_uniform(key: Array, shape: tuple[int, ...]) -> Array:
    """Float32 numbers on (0, 1), in steps of 2⁻²³."""
    uniform = jnp.maximum(jax.random.uniform(key, (math.prod(shape),), jnp.float32), SMALLEST)
    return keep(uniform).reshape(shape)


@jax.jit
def _threefry(key: Array, counters: Array) -> Words:
    """Threefry-2x32 with 20 rounds (Salmon et al. 2011)."""
    key = jax.lax.optimization_barrier(key)  # or each kernel derives the whole line of keys again
    schedule = key[0], key[1], key[0] ^ key[1] ^ _KEY_PARITY
    words = jnp.broadcast_to(schedule[0], counters.shape), counters + schedule[1]
    for block in range(1, 6):
        added = schedule[block % 3], schedule[(block + 1) % 3] + np.uint32(block)
        words = _four_rounds(words, _ROTATIONS[(block - 1) % 2], added)
    return words


@jax.jit  # so that it is traced, batched and lowered once for all five calls
def _four_rounds(words: Words, distances: Sequence[Array], added: Words) -> Words:
    left, right = words
    for distance in distances:
        left = left + right
        right = left ^ ((right << distance) | (right >> (32 - distance)))
    return left + added[0], right + added[1]


def _counters(shape: Sequence[int]) -> Array:
    return jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)


def _fold_in(key: Array, counters: ArrayLike) -> Array:
    # Working both words out twice and selecting makes one kernel, where stacking makes three.
    counters = jnp.asarray(counters, jnp.uint32)
    left, right = _threefry(key, jnp.broadcast_to(counters[..., None], (*counters.shape, 2)))
    return jnp.where(jnp.arange(2) == 0, left, right)


def _bits(key: Array, width: int, shape: Sequence[int]) -> Array:
    left, right = (word.astype(f"uint{width}") for word in _threefry(key, _counters(shape)))
    return left << 32 | right if width == 64 else left ^ right


_UNROLLED = jax.extend.random.define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: jnp.array([0, seed], jnp.uint32),
    split=lambda key, shape: _fold_in(key, _counters(shape)),
    random_bits=_bits,
    fold_in=_fold_in,
    name="unrolled_threefry2x32",
    tag="ufry",
)

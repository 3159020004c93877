"""Float32 arithmetic in forms that XLA turns into few vector instructions on a CPU."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

LOG2_E = math.log2(math.e)
# 2^x on [−½, ½], highest power first: least relative error among those that give 2⁰ = 1 exactly.
_EXP2_POLYNOMIAL = (0.00132647271, 0.00967151264, 0.0555073374, 0.240222421, 0.693146978, 1.0)
_ARTANH_SERIES = tuple(1 / ((2 * n + 1) * 4**n) for n in reversed(range(5)))
# Float32 numbers of this size are whole, so adding it leaves round(x) in the lowest bits.
_ROUNDER = np.float32(1.5 * 2**23)
_MANTISSA_BITS = 23


@jax.jit
def exp2(x: Array) -> Array:
    """2^x for float32 x up to 127, and 2^-125 for x below −125.

    It is right to 3 parts in 10⁷, in a third of the instructions of XLA's `exp`.
    """
    x = jax.lax.select(x < -125, jnp.full_like(x, -125), x)  # `maximum` takes three instructions
    fraction = x - jax.lax.round(x, jax.lax.RoundingMethod.TO_NEAREST_EVEN)
    power = _polynomial(_EXP2_POLYNOMIAL, fraction)
    exponent = (x + _ROUNDER).view(jnp.int32) << _MANTISSA_BITS
    return (power.view(jnp.int32) + exponent).view(jnp.float32)


def logit(chance: Array) -> Array:
    """log(p / (1 − p)) for float32 p on (0, 1), in half the instructions of XLA's `log`.

    With a power of 2 taken out, the ratio a / b is near 1, and its logarithm is 2 artanh(d / 2) for
    d = 2 (a − b) / (a + b).
    """
    bits, b = chance.view(jnp.int32), 1 - chance
    exponent = (bits - b.view(jnp.int32) + 2 ** (_MANTISSA_BITS - 1)) >> _MANTISSA_BITS
    a = (bits - (exponent << _MANTISSA_BITS)).view(jnp.float32)
    d = 2 * ((a - b) / (a + b))
    return d * _polynomial(_ARTANH_SERIES, d * d) + exponent.astype(jnp.float32) * math.log(2)


def reciprocal(positive: Array) -> Array:
    """1 / x. XLA ends a kernel at a quotient that has several readers, and this one has one."""
    return jnp.abs(1 / positive)


def sum_each(terms: Sequence[Array]) -> Array:
    """The sum of each vector, all in one pass, so that what they share is worked out once."""
    zeros = [np.float32(0)] * len(terms)
    totals = jax.lax.reduce(list(terms), zeros, lambda a, b: list(map(_add, a, b)), (0,))
    return jnp.stack(totals)


@jax.jit
def _add(a: Array, b: Array) -> Array:
    """a + b, as a reduction of its own.

    XLA lets LLVM reorder, and so vectorise, only the additions of a reduction that has no others.
    """
    return jax.lax.reduce(jnp.where(jnp.arange(2) == 0, a, b), np.float32(-0.0), jax.lax.add, (0,))


def _polynomial(coefficients: Sequence[float], x: Array) -> Array:
    value = jnp.full_like(x, coefficients[0])
    for coefficient in coefficients[1:]:
        value = value * x + coefficient
    return value

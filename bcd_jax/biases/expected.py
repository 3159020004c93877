"""The biases on average over the Dirichlet prior, and their inverses.

These take and return Python numbers. They describe X1 → X2 under continuing interventions in random
order, after the first; for X2 → X1 the biases change sign.
"""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import scipy  # its parts load on first use, which a sweep never makes
from jax import Array

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.randomness import fast_key
from bcd_jax.biases.measures import MEASURES, marginal_shifts
from bcd_jax.simulate import intervene_on_cause, intervene_on_effect, sample_pair

# Dirichlet entries drawn for the two shifts that have no closed form: 100,000 pairs at K = 5.
_DRAWS = 2_500_000
_BATCHES = 100
# What they give at the paper's ε and K, which saves each of its figures a compilation.
_SIMULATED = {(1.0, 5): (0.249033844, 0.802811784)}


def case_shares(lam: float) -> tuple[float, float, float, float]:
    """How often cases 1 to 4 occur: (1 − λ)², λ(1 − λ), λ(1 − λ) and λ²."""
    lam = checks.lam(lam)
    return (1 - lam) ** 2, lam * (1 - lam), lam * (1 - lam), lam**2


def expected_entropy_asymmetry(epsilon: float, *, categories: int = 5) -> float:
    """E[ΔH], by quadrature.

    >>> round(expected_entropy_asymmetry(10), 3)
    0.291
    """
    epsilon, categories = checks.epsilon(epsilon), checks.categories(categories)
    # At ε = 1 the effect has the cause's law. Using that for H(X1) makes the zero exact.
    return _effect_entropy(1.0, categories) - _effect_entropy(epsilon, categories)


def expected_shift_asymmetry(
    lam: float, *, epsilon: float = 1.0, categories: int = 5, measure: str = "kl"
) -> float:
    """E[ΔS], by KL or by `"cross-entropy"`.

    Two of its terms are Monte Carlo means with a fixed key. At K = 5 and ε = 1 its standard error
    is under 0.001; it grows with ε, as the shifts do.
    """
    checks.one_of("measure", measure, MEASURES)
    epsilon, categories = checks.epsilon(epsilon), checks.categories(categories)
    gap = float(np.dot(case_shares(lam), _shift_asymmetry_by_case(epsilon, categories)))
    if measure == "cross-entropy":
        # The new entropies are added, and they differ only while the pair is coupled.
        gap += (1 - lam) * expected_entropy_asymmetry(epsilon, categories=categories)
    return gap


def epsilon_for(entropy_asymmetry: float, *, categories: int = 5) -> float:
    """The ε at which E[ΔH] has the wanted value.

    >>> epsilon_for(0.0)
    1.0
    """

    def gap(log_epsilon: float) -> float:
        epsilon = np.clip(math.exp(log_epsilon), *checks.EPSILON_RANGE)
        return expected_entropy_asymmetry(epsilon, categories=categories)

    low, high = np.log(checks.EPSILON_RANGE)
    wanted = _within_reach("entropy_asymmetry", entropy_asymmetry, gap, low, high)
    root = scipy.optimize.brentq(lambda x: gap(x) - wanted, low, high, xtol=1e-12)
    return float(f"{math.exp(root):.9g}")


def lam_for(
    shift_asymmetry: float, *, epsilon: float = 1.0, categories: int = 5, measure: str = "kl"
) -> float:
    """The smallest λ at which E[ΔS] has the wanted value.

    At large ε, E[ΔS] falls and then rises again, so a second, larger λ may give it too.

    >>> round(lam_for(0.0), 2)
    0.32
    """

    def gap(lam: float) -> float:
        return expected_shift_asymmetry(
            lam, epsilon=epsilon, categories=categories, measure=measure
        )

    # E[ΔS] is a parabola in λ that falls from λ = 0, up to its vertex if it has one before 1.
    start, middle, end = gap(0), gap(0.5), gap(1)
    curvature = 2 * (start - 2 * middle + end)
    lowest = min(1.0, 0.5 + (start - end) / (2 * curvature)) if curvature > 0 else 1.0
    drop = start - _within_reach("shift_asymmetry", shift_asymmetry, gap, 0.0, lowest)
    fall = start - end + curvature  # how steeply it begins
    root = 2 * drop / (fall + math.sqrt(max(fall**2 - 4 * curvature * drop, 0)))
    return min(root, lowest)


def _within_reach(
    name: str, wanted: float, function: Callable[[float], float], low: float, high: float
) -> float:
    wanted = checks.finite(name, wanted)
    least, most = sorted((function(low), function(high)))
    if not least <= wanted <= most:
        raise InputError(
            f"`{name}` = {wanted:g} is out of reach: these settings give {least:.4f} to {most:.4f}"
        )
    return wanted


@functools.lru_cache(maxsize=256)
def _effect_entropy(epsilon: float, categories: int) -> float:
    """E[H(X2)] = −K E[q log q], for one entry q = Σ pᵢ mᵢ of the effect's marginal.

    Write p as exponentials g over their sum G, which is independent of p. Then y = Gq = Σ gᵢ mᵢ has
    mean 1 and the Laplace transform E[1 / (1 + tm)]^K, with m ~ Beta(α, (K − 1)α). So
    E[y log y] = ∫ (exp(−t) − E[y exp(−ty)]) dt / t, and E[H(X2)] = ψ(K + 1) − E[y log y].
    """
    concentration = 1 / (epsilon * categories)
    m, weights = _beta_quadrature(concentration, (categories - 1) * concentration)
    log_t, spacing = np.linspace(-25, 25, 251, retstep=True)
    t = np.exp(log_t)
    damped = 1 / (1 + t[:, None] * m)
    tilted_mean = categories * (damped @ weights) ** (categories - 1) * (damped**2 @ (m * weights))
    return float(scipy.special.digamma(categories + 1) - spacing * np.sum(np.exp(-t) - tilted_mean))


def _beta_quadrature(a: float, b: float, nodes: int = 200) -> tuple[np.ndarray, np.ndarray]:
    """Gauss nodes and weights of Beta(a, b). SciPy's `roots_jacobi` overflows for large a + b."""
    n = np.arange(1, nodes)
    # The continued fraction of the Beta law gives its three-term recurrence.
    odd = np.r_[a / (a + b), (n + a) * (n + a + b - 1) / ((2 * n + a + b - 1) * (2 * n + a + b))]
    even = n * (n - 1 + b) / ((2 * n - 2 + a + b) * (2 * n - 1 + a + b))
    points, vectors = scipy.linalg.eigh_tridiagonal(odd + np.r_[0, even], np.sqrt(odd[:-1] * even))
    return points.clip(0, 1), vectors[0] ** 2


@functools.lru_cache(maxsize=256)
def _shift_asymmetry_by_case(epsilon: float, categories: int) -> tuple[float, ...]:
    """E[ΔS] by KL in cases 1 to 4. None of them depends on λ."""
    known = _SIMULATED.get((epsilon, categories))
    through_mechanism, from_coupled = known or _mean_effect_shifts(epsilon, categories)
    between_flat = 1 - 1 / categories
    # KL from an independent flat Dirichlet u is −H − E[log u].
    from_flat = (
        scipy.special.digamma(categories) + np.euler_gamma - _effect_entropy(epsilon, categories)
    )
    return between_flat - through_mechanism, between_flat - from_flat, -from_coupled, -between_flat


def _mean_effect_shifts(epsilon: float, categories: int) -> tuple[float, ...]:
    return tuple(np.asarray(_effect_shifts(epsilon, categories), np.float64).mean(axis=0))


@functools.partial(jax.jit, static_argnames="categories")
def _effect_shifts(epsilon: float, categories: int) -> Array:
    """The effect's shift in cases 1 and 3, for each of many fresh pairs."""

    def one(key: Array) -> Array:
        pair_key, marginal_key = jax.random.split(key)
        pair = sample_pair(pair_key, categories, epsilon)
        changed = intervene_on_cause(marginal_key, pair), intervene_on_effect(marginal_key, pair)
        return jnp.stack([marginal_shifts(pair, after)[1] for after in changed])

    # Whole batches, since a remainder would be compiled as a second program.
    batch = max(_DRAWS // _BATCHES // categories**2, 1)
    keys = jax.random.split(fast_key(0), (_BATCHES, batch))
    return jax.lax.map(jax.vmap(one), keys).reshape(-1, 2)

"""The two biases, in nats: of one pair, on average, and the setting that gives a wanted one."""

from bcd_jax.biases.expected import (
    case_shares,
    epsilon_for,
    expected_entropy_asymmetry,
    expected_shift_asymmetry,
    lam_for,
)
from bcd_jax.biases.measures import (
    conditional_shifts,
    entropies,
    entropy_asymmetry,
    marginal_shifts,
    shift_asymmetry,
)

__all__ = [
    "case_shares",
    "conditional_shifts",
    "entropies",
    "entropy_asymmetry",
    "epsilon_for",
    "expected_entropy_asymmetry",
    "expected_shift_asymmetry",
    "lam_for",
    "marginal_shifts",
    "shift_asymmetry",
]

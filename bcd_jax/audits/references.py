"""What a method is shown beside: two controls that use only a bias, and the exact Bayesian answer.

Each takes counts [environments, K, K] and returns the probability that column 0 causes column 1.
"""

import numpy as np
from scipy import special

LABELS = {
    "lower-entropy": "Control: lower entropy is the effect",
    "larger-shift": "Control: larger shift is the cause",
    "bayes": "Ceiling: exact Bayesian answer",
}


def answers(data: np.ndarray, targets: np.ndarray, epsilon: float, categories: int) -> list[float]:
    """In the order of `LABELS`."""
    counts = count(data, categories)
    return [lower_entropy(counts), larger_shift(counts), bayes(counts, targets, epsilon)]


def count(data: np.ndarray, categories: int) -> np.ndarray:
    shape = len(data), categories, categories
    cells = np.ravel_multi_index((np.arange(len(data))[:, None], data[..., 0], data[..., 1]), shape)
    return np.bincount(cells.ravel(), minlength=np.prod(shape)).reshape(shape)


def lower_entropy(counts: np.ndarray) -> float:
    """The variable with the lower entropy in the observational rows is the effect."""
    observed = counts[0] / counts[0].sum()
    return _first_is_larger(*(special.entr(observed.sum(axis)).sum() for axis in (1, 0)))


def larger_shift(counts: np.ndarray) -> float:
    """The variable whose marginal moves more between environments, by KL, is the cause."""

    def shift(marginals: np.ndarray) -> float:
        smoothed = (marginals + 0.5) / (marginals + 0.5).sum(axis=1, keepdims=True)
        return special.rel_entr(smoothed[1:], smoothed[:-1]).sum()

    return _first_is_larger(shift(counts.sum(axis=2)), shift(counts.sum(axis=1)))


def bayes(counts: np.ndarray, targets: np.ndarray, epsilon: float) -> float:
    """The posterior under the generator's priors. It knows ε, and takes the targets as given."""
    forward = _log_evidence(counts, targets == 0, targets == 1, epsilon)
    reverse = _log_evidence(counts.swapaxes(1, 2), targets == 1, targets == 0, epsilon)
    return float(special.expit(forward - reverse))


def _log_evidence(
    counts: np.ndarray, on_cause: np.ndarray, on_effect: np.ndarray, epsilon: float
) -> float:
    # A marginal of the cause lasts until the next intervention on it; one of the effect, one turn.
    cause = np.add.reduceat(counts.sum(axis=2), np.r_[0, np.flatnonzero(on_cause)])
    return (
        _dirichlet_evidence(cause, 1)
        + _dirichlet_evidence(counts[on_effect].sum(axis=1), 1)
        + _dirichlet_evidence(counts[~on_effect].sum(axis=0), 1 / (epsilon * counts.shape[1]))
    )


def _dirichlet_evidence(counts: np.ndarray, concentration: float) -> float:
    """Of sequences with these counts, each row from a symmetric Dirichlet of its own."""
    total = concentration * counts.shape[1]
    cells = special.gammaln(counts + concentration) - special.gammaln(concentration)
    return (
        cells.sum() - (special.gammaln(counts.sum(axis=1) + total) - special.gammaln(total)).sum()
    )


def _first_is_larger(first: float, second: float) -> float:
    return 0.5 if np.isclose(first, second, rtol=1e-12, atol=0) else float(first > second)

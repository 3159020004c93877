"""The data of a pair's audit, and the references' answers to it."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from scipy import special

from bcd_jax._base import checks
from bcd_jax.simulate import Scenario, sample_study
from bcd_jax.sweeps.plan import Plan
from bcd_jax.sweeps.single import run_key

# Two controls that use only a bias, and the best possible answer.
REFERENCES = {
    "lower-entropy": "Control: lower entropy is the effect",
    "larger-shift": "Control: larger shift is the cause",
    "bayes": "Ceiling: exact Bayesian answer",
}


class DataShape(NamedTuple):
    categories: int = 5
    interventions: int = 50
    rows: int = 200

    @classmethod
    def checked(cls, categories: int, interventions: int, rows: int) -> "DataShape":
        return cls(
            checks.categories(categories),
            checks.whole("interventions", interventions),
            checks.whole("rows", rows),
        )


def is_swapped(seed: int, run: int) -> bool:
    """One run of each two, at random, so that a constant answer scores exactly 50%."""
    return bool(np.random.default_rng([seed, run // 2]).integers(2) == run % 2)


def data_of_run(
    epsilon: float, lam: float, seed: int, run: int, shape: DataShape
) -> tuple[np.ndarray, np.ndarray]:
    scenario = Scenario(
        epsilon=np.float32(epsilon),
        lam=np.float32(lam),
        swapped=is_swapped(seed, run),
        categories=shape.categories,
    )
    with jax.enable_x64(False):
        rows, targets = _compiled(np.uint32(seed), np.uint32(run), scenario, shape)
    return np.array(rows, np.int64), np.array(targets, np.int64)


@functools.partial(jax.jit, static_argnames="shape")
def _compiled(seed: Array, run: Array, scenario: Scenario, shape: DataShape) -> tuple[Array, Array]:
    return sample_study(run_key(seed, run), scenario, shape.interventions, shape.rows)[:2]


def audit_data(
    *,
    epsilon: float = 1.0,
    lam: float = 0.5,
    seed: int = 0,
    run: int = 0,
    categories: int = 5,
    interventions: int = 50,
    rows: int = 200,
) -> tuple[np.ndarray, np.ndarray]:
    """The `data` and `targets` that `audit` gives a function in one run, to try it or debug it.

    >>> data, targets = audit_data(epsilon=2, lam=0.3)
    >>> data.shape, int(targets[0])
    ((51, 200, 2), -1)
    """
    shape = DataShape.checked(categories, interventions, rows)
    run = checks.whole("run", run, least=0)
    return data_of_run(checks.epsilon(epsilon), checks.lam(lam), checks.seed(seed), run, shape)


def reference_answers(
    data: np.ndarray, targets: np.ndarray, epsilon: float, categories: int
) -> np.ndarray:
    """The probability that column 0 causes column 1, by each of the `REFERENCES`."""
    counts = count(data, categories)
    return np.array([lower_entropy(counts), larger_shift(counts), bayes(counts, targets, epsilon)])


def count(data: np.ndarray, categories: int) -> np.ndarray:
    """[environments, K, K]"""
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


@dataclasses.dataclass(frozen=True)
class AuditPlan(Plan):
    """A sweep whose `epsilon` and `lam` are read in pairs, and whose columns are swapped."""

    swapped: tuple[bool, ...]  # by run

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.epsilon), 1, self.runs

    def scenario(self, places: np.ndarray) -> tuple[Scenario, np.ndarray]:
        scenario, runs = super().scenario(places)
        lam = np.array(self.lam, np.float32)[places // self.runs]
        return scenario.replace(lam=lam, swapped=np.array(self.swapped)[runs]), runs

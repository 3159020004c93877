"""The data of a pair's audit, the references' answers to it, and a learner's training on it."""

import dataclasses
import functools
from typing import ClassVar, NamedTuple

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax.learners.base import PairLearner, Run
from bcd_jax.simulate import Pair, Scenario, sample_environments, sample_rows
from bcd_jax.sweeps.plan import Plan
from bcd_jax.sweeps.program import run_key
from bcd_jax.training import Learner, Source, train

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


def sample_data(key: Array, scenario: Scenario, shape: DataShape) -> tuple[Array, Array, Pair]:
    """Rows [environments, rows, 2], each environment's target, and the observational pair."""
    # `train` gives its source this key's first child, and so does `sample_environments`: the
    # built-in learners meet the same pairs.
    environments = sample_environments(key, scenario, shape.interventions)
    draw = functools.partial(sample_rows, rows=shape.rows)
    rows = jax.vmap(draw)(environments.rows_key, environments.pair)
    return rows, environments.target, jax.tree.map(lambda x: x[0], environments.pair)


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
    return sample_data(run_key(seed, run), scenario, shape)[:2]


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


class Observation(NamedTuple):
    """What a user's learner sees in a round: one environment, and nothing of the truth."""

    rows: Array  # [rows, 2]
    target: Array  # []  the intervened column, or -1
    round: Array  # []  from 0, which is observational


class OnAuditData(PairLearner, kw_only=True):
    """A user's `Learner`, trained for a round on each environment of the audit's data."""

    name: ClassVar[str] = "the learner"

    learner: Learner = flax.struct.field(pytree_node=False)
    shape: DataShape = flax.struct.field(pytree_node=False)

    def run(self, key: Array, scenario: Scenario) -> Run:
        rows, targets, pair = sample_data(key, scenario, self.shape)

        def observe(index: Array) -> Observation:
            return Observation(rows[index], targets[index], index)

        source = Source(lambda _: observe(jnp.int32(0)), lambda _, last: observe(last.round + 1))
        history = train(key, self.learner, source, self.epochs).history
        if not isinstance(history, Array) or history.shape != (self.epochs,):
            raise InputError("its readout must return one number, the probability of X1 → X2")
        answer = history[-1].astype(jnp.float32)
        return Run(answer[None], answer, pair, {})

    def working_bytes(self, categories: int) -> int:
        return 4 * self.epochs * (16 * self.shape.rows + 16 * categories**2)

    def cost(self) -> int:
        return 1


@dataclasses.dataclass(frozen=True)
class AuditPlan(Plan):
    """A sweep whose `epsilon` and `lam` are read in pairs, and whose columns are swapped."""

    swapped: tuple[bool, ...]  # by run

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.epsilon), 1, self.runs

    def scenario(self, places: np.ndarray) -> tuple[Scenario, np.ndarray]:
        scenario, runs = super().scenario(places)
        lam = np.array(self.lam, np.float32)[places // self.runs]
        return scenario.replace(lam=lam, swapped=np.array(self.swapped)[runs]), runs

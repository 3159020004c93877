"""`GraphENCO`: experiments in, a graph out."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from bcd_jax._base import checks
from bcd_jax._base.compilation import MATRIX_KERNELS
from bcd_jax._base.errors import InputError, NumericalError
from bcd_jax._base.machine import require_memory
from bcd_jax.learners.base import GraphRun, option
from bcd_jax.learners.enco.acyclic import make_acyclic
from bcd_jax.learners.enco.problem import Problem
from bcd_jax.learners.enco.rows import OnRows
from bcd_jax.learners.enco.run import train_rounds, working_bytes
from bcd_jax.learners.enco.structure import Structure
from bcd_jax.simulate import Experiments
from bcd_jax.training import Source, train


@dataclasses.dataclass(frozen=True, eq=False)
class Graph:
    """What ENCO found. Each is [N, N], with a row for each cause."""

    existence: np.ndarray  # σ(γ), 0 on the diagonal
    orientation: np.ndarray  # σ(θ)
    confounding: np.ndarray | None  # the symmetric confounder scores, if asked for
    edges: np.ndarray  # where both beliefs exceed 0.5, and no confounder is found; may have cycles
    dag: np.ndarray  # the same, made acyclic


class GraphENCO(OnRows):
    """ENCO for experiments on any number of categorical variables."""

    confounder_threshold: float = option(
        0.35, "score that marks a confounder", checks.fraction, traced=True
    )

    def run(self, key: Array, experiments: Experiments) -> GraphRun:
        """Train once. An edge's probability is σ(γ) σ(θ), and the history has them by round.

        Traced codes cannot be checked. If they are bad, every probability is NaN.
        """
        problem = self._problem(experiments)
        learner = self._learner_on(problem, jnp.zeros((), int))
        trained = train(key, learner, Source.constant(problem), self._rounds())
        codes = jnp.concatenate([problem.fitted, problem.trials])
        usable = (
            (codes.min() >= 0) & (codes.max() < problem.has_level.shape[1]) & problem.sizes.any()
        )
        history = jnp.where(usable, trained.history, jnp.nan)
        return GraphRun(history[-1], history, trained.params)

    def fit(self, data: Experiments, *, seed: int = 0) -> Graph:
        """Train as `run` does with the key of this seed, and read off the graph."""
        settings, seed, problem = self.checked(), checks.seed(seed), self._problem(data)
        highest = problem.has_level.shape[1] - 1
        advice = f"the highest code is {highest}, so number the levels from 0 or merge some"
        require_memory(working_bytes(settings, problem), "ENCO needs", advice)
        for logits, _ in train_rounds(settings, seed, problem, MATRIX_KERNELS):
            if not all(np.isfinite(part).all() for part in logits):
                raise NumericalError(f"ENCO gave NaN or infinity at `seed` {seed}: lower its rates")
        return self._read(logits)

    def _problem(self, data: Experiments) -> Problem:
        if self.orientation_steps and self.epochs % 2:
            raise InputError("`epochs` must be even when `orientation_steps` is set")
        with jax.enable_x64(False):
            return _from_experiments(jax.random.key(0), _checked(data))

    def _read(self, logits: Structure) -> Graph:
        gamma, theta = (np.asarray(part, float).sum(axis=0) for part in logits)
        exists, scores = gamma > 0, None
        if self.confounders:
            scores = _confounder_scores(logits)
            exists &= scores < self.confounder_threshold
        existence, orientation = special.expit([gamma, theta])
        np.fill_diagonal(existence, 0)
        return Graph(
            existence, orientation, scores, exists & (theta > 0), make_acyclic(exists, theta)
        )


_from_experiments = jax.jit(Problem.from_experiments)


def _confounder_scores(logits: Structure) -> np.ndarray:
    """High for a pair that is dependent both ways, except when either is intervened on."""
    intervened, observed = special.expit(np.asarray(logits.existence, float))
    one_way = observed * (1 - intervened)
    np.fill_diagonal(one_way, 0)
    return one_way * one_way.T


def _checked(data: Experiments) -> Experiments:
    if not isinstance(data, Experiments):
        raise InputError("`data` must be a bcd_jax.simulate.Experiments")
    arrays = {name: getattr(data, name) for name in ("observational", "interventional", "counts")}
    traced = any(isinstance(values, jax.core.Tracer) for values in arrays.values())
    arrays = {name: (jnp if traced else np).asarray(values) for name, values in arrays.items()}
    for name, values in arrays.items():
        if not np.issubdtype(values.dtype, np.integer):
            raise InputError(f"`{name}` must hold whole numbers, got {values.dtype}")
    observed, intervened, counts = arrays.values()
    if observed.ndim != 2 or observed.shape[0] < 1 or observed.shape[1] < 2:
        raise InputError(f"`observational` must be rows × at least 2 columns, got {observed.shape}")
    variables = observed.shape[1]
    if intervened.ndim != 3 or intervened.shape[::2] != (variables, variables):
        raise InputError(
            f"`interventional` must be {variables} × rows × {variables}, got {intervened.shape}"
        )
    bad_counts = f"`counts` must be {variables} numbers from 0 to {intervened.shape[1]}"
    if counts.shape != (variables,):
        raise InputError(bad_counts)
    categories = data.categories
    if not traced:
        if counts.min() < 0 or counts.max() > intervened.shape[1]:
            raise InputError(bad_counts)
        if not counts.any():
            raise InputError("ENCO needs interventions, and `counts` is 0 for every variable")
        values = data._real_rows()
        if values.min() < 0:
            column = values.min(axis=0).argmin()
            raise InputError(f"column {column} holds {values.min()}; categories are coded from 0")
        categories = max(categories or 0, int(values.max()) + 1)
    return Experiments(observed, intervened, counts, checks.categories(categories))

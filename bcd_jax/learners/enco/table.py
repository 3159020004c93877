"""`GraphENCO`: experiments in, a graph out."""

import dataclasses
from typing import Any

import numpy as np
from scipy import special

from bcd_jax._base import checks
from bcd_jax._base.compilation import LARGE_KERNELS
from bcd_jax._base.errors import InputError, NumericalError
from bcd_jax._base.machine import require_memory
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.learners.base import option
from bcd_jax.learners.enco.acyclic import make_acyclic
from bcd_jax.learners.enco.problem import Problem
from bcd_jax.learners.enco.rows import OnRows
from bcd_jax.learners.enco.run import train_rounds, working_bytes
from bcd_jax.learners.enco.structure import Structure
from bcd_jax.simulate import Experiments


@dataclasses.dataclass(frozen=True, eq=False)
class Graph:
    """What ENCO found. Each is [N, N], with a row for each cause."""

    existence: np.ndarray  # σ(γ), 0 on the diagonal
    orientation: np.ndarray  # σ(θ)
    confounding: np.ndarray | None  # the symmetric confounder scores, if asked for
    edges: np.ndarray  # where both beliefs exceed 0.5, and no confounder is found; may have cycles
    dag: np.ndarray  # the same, made acyclic


class GraphENCO(OnRows, kw_only=True):
    """ENCO for experiments on any number of categorical variables."""

    confounder_threshold: float = option(
        0.35, "score that marks a confounder", checks.fraction, traced=True
    )

    def fit(self, data: Experiments, *, seed: int = 0) -> Graph:
        """Check the data, train, and read off the graph."""
        settings, seed = self.checked(), checks.seed(seed)
        if settings.orientation_steps and settings.epochs % 2:
            raise InputError("`epochs` must be even when `orientation_steps` is set")
        values, targets = _checked(data)
        known, random = Constraints.none(values.shape[1]), np.random.default_rng(0)
        problem = Problem.from_rows(values, targets, targets < 0, known, random)
        advice = f"the highest code is {values.max()}, so number the levels from 0 or merge some"
        require_memory(working_bytes(settings, problem), "ENCO needs", advice)
        for logits, _ in train_rounds(settings, seed, problem, LARGE_KERNELS):
            if not all(np.isfinite(part).all() for part in logits):
                raise NumericalError(f"ENCO gave NaN or infinity at `seed` {seed}: lower its rates")
        return self._read(logits)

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


def _confounder_scores(logits: Structure) -> np.ndarray:
    """High for a pair that is dependent both ways, except when either is intervened on."""
    intervened, observed = special.expit(np.asarray(logits.existence, float))
    one_way = observed * (1 - intervened)
    np.fill_diagonal(one_way, 0)
    return one_way * one_way.T


def _checked(data: Experiments) -> tuple[np.ndarray, np.ndarray]:
    """All real rows, and the target of each or -1."""
    if not isinstance(data, Experiments):
        raise InputError("`data` must be a bcd_jax.simulate.Experiments")
    arrays: dict[str, Any] = {name: np.asarray(values) for name, values in vars(data).items()}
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
    most = intervened.shape[1]
    if counts.shape != (variables,) or counts.min() < 0 or counts.max() > most:
        raise InputError(f"`counts` must be {variables} numbers from 0 to {most}")
    if not counts.any():
        raise InputError("ENCO needs interventions, and `counts` is 0 for every variable")
    values = np.concatenate([observed, intervened[np.arange(most) < counts[:, None]]])
    if values.min() < 0:
        column = values.min(axis=0).argmin()
        raise InputError(f"column {column} holds {values.min()}; categories are coded from 0")
    checks.categories(int(values.max()) + 1)
    return values, np.repeat(np.arange(-1, variables), [len(observed), *counts.tolist()])

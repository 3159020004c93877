"""A table as ENCO reads it: rows for the networks, rows for the graph, and what is known."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax._base.randomness import open_uniform
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.learners.enco.networks import with_levels
from bcd_jax.learners.enco.structure import CERTAIN, Structure
from bcd_jax.simulate import Experiments
from bcd_jax.training import Params


class Problem(NamedTuple):
    """The experiments lie end to end, so that unequal ones need no padding."""

    fitted: Any  # [rows, N]  what the networks learn from
    fitted_targets: Any  # [rows]  the intervened variable, or -1
    trials: Any  # [rows, N]  what judges the graph: each experiment in turn, shuffled
    targets: Any  # [experiments]  the intervened variable, or -1
    starts: Any  # [experiments]
    sizes: Any  # [experiments]
    has_level: Any  # [N, K]
    first_logits: Structure

    def experiment_of(self, rows: Array) -> Array:
        """The experiment that each of these rows of `trials` belongs to."""
        return jnp.sum(rows[..., None] >= self.starts, axis=-1) - 1

    def start(self, params: Params) -> Params:
        """First parameters that keep to the levels of each column, and to what is known."""
        return {
            "networks": with_levels(params["networks"], self.has_level),
            "graph": jax.tree.map(jnp.add, params["graph"], self.first_logits),
        }

    @classmethod
    def from_experiments(cls, key: Array, data: Experiments) -> Self:
        """Rows beyond an experiment's count stay behind its real ones, where no batch reaches."""
        variables, most, _ = data.interventional.shape
        is_real = jnp.arange(most) < data.counts[:, None]
        shuffled = jnp.argsort(open_uniform(key, is_real.shape) - is_real)
        trials = jnp.take_along_axis(
            data.interventional * is_real[..., None], shuffled[..., None], 1
        )
        highest = jnp.maximum(data.observational.max(axis=0), trials.max(axis=(0, 1)))
        index, nothing = jnp.arange(variables), jnp.zeros((1, variables, variables), jnp.float32)
        return cls(
            data.observational,
            jnp.full(len(data.observational), -1),
            trials.reshape(-1, variables),
            index,
            index * most,
            data.counts,
            jnp.arange(data.categories) <= highest[:, None],
            Structure(nothing, nothing),
        )

    @classmethod
    def from_rows(
        cls,
        values: np.ndarray,
        targets: np.ndarray,
        fitted: np.ndarray,
        known: Constraints,
        random: np.random.Generator,
    ) -> Self:
        """From codes [rows, N], each row's target, and whether it is for the networks."""
        values, targets = values.astype(np.int32, copy=False), targets.astype(np.int32)
        rows = random.permutation(np.flatnonzero(~fitted))
        rows = rows[np.argsort(targets[rows], kind="stable")]
        each, starts, sizes = np.unique(targets[rows], return_index=True, return_counts=True)
        exists = known.required[2].astype(np.float32) - ~known.allowed[0]
        np.fill_diagonal(exists, 0)
        points = known.before.astype(np.float32) - known.before.T
        return cls(
            values[fitted],
            targets[fitted],
            values[rows],
            each,
            starts.astype(np.int32),
            sizes.astype(np.int32),
            np.arange(values.max() + 1) <= values.max(axis=0)[:, None],
            Structure(CERTAIN * exists[None], CERTAIN * points[None]),
        )

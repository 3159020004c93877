"""How well one drawn graph fits a batch, and how well it would with any one edge switched.

The networks serve all graphs. What depends most on the graph is fitted to the batch instead: a line
in the mean parents, the level of the noise, and its shape.
"""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from bcd_jax.learners.variational.lines import Lines
from bcd_jax.learners.variational.networks import Masked
from bcd_jax.learners.variational.problem import Batch
from bcd_jax.learners.variational.shapes import best_log_density

_LOG_SCALE_RANGE = 5  # either way from the level, so that no weight overflows
_LEAST_VARIANCE = 1e-6
# The ratio of what a slope explains to the noise, at which its parent counts as half needed. Chance
# alone gives about 1 / rows, or 0.008.
_HALF_NEEDED = 0.03


class Fit(NamedTuple):
    networks: Any  # of the mean and the log-scale, bound to their weights
    graphs: Array  # [2, cause, effect]
    batch: Batch
    lines: Lines
    targets: Array  # [N, 1, rows]  what the mean network leaves
    residuals: Array  # [N, 1, rows]  what the lines leave of that
    log_scales: Array  # [N, 1, rows]

    @classmethod
    def of(cls, networks: tuple[Masked, Masked], graphs: Array, batch: Batch) -> Self:
        means, log_scales = (
            network(batch.features, graph[..., None])
            for network, graph in zip(networks, graphs, strict=True)
        )
        precisions = jax.lax.stop_gradient(jnp.exp(-2 * _bounded(log_scales)))
        lines = Lines.of(batch.columns, graphs[0], batch.used * precisions)
        targets = (batch.columns - means)[:, None]
        residuals = lines.residuals(targets)
        return cls(networks, graphs, batch, lines, targets, residuals, log_scales[:, None])

    def costs(self) -> Array:
        """[N]: each variable's negative log-likelihood, in nats a row."""
        return self._costs(self.residuals, self.log_scales, 0)[:, 0]

    def gains(self, moment: int) -> Array:
        """[cause, effect]: what each edge of the mean (0) or variance (1) graph saves of those."""
        graph = self.graphs[moment]
        outputs = self.networks[moment].flipped(self.batch.features, graph)
        change = 1 - 2 * graph.T
        if moment == 0:
            residuals = self.lines.flipped_residuals(self.batch.columns[:, None] - outputs)
            flipped = self._costs(residuals, self.log_scales, change)
        else:
            flipped = self._costs(self.residuals, outputs, 0)
        return (change * (self.costs()[:, None] - flipped)).T

    def needed_parents(self) -> Array:
        """[N]: a soft count of the mean parents whose slopes matter."""
        noise = jnp.sum(self.lines.shares * self.residuals[:, 0] ** 2, axis=1, keepdims=True)
        explained = self.lines.explained(self.targets)[:, 0]
        return jnp.sum(explained / (explained + _HALF_NEEDED * noise + _LEAST_VARIANCE), axis=1)

    def _costs(self, residuals: Array, log_scales: Array, more_parents: Array | int) -> Array:
        """The mean of log(scale × level) − log p(residual / (scale × level)) over the used rows."""
        used, log_scales = self.batch.used[:, None], _bounded(log_scales)
        rows = used.sum(axis=-1).clip(1)
        shares = used / rows[..., None]
        noise = residuals * jnp.exp(-log_scales)
        variance = jnp.sum(shares * noise**2, axis=-1) + _LEAST_VARIANCE
        density = best_log_density(noise * jax.lax.rsqrt(variance)[..., None], shares)
        # A line with k terms takes k / rows of the variance by chance, which is no merit.
        terms = 1 + self.graphs[0].sum(axis=0)[:, None] + more_parents
        log_level = jnp.log(variance / (1 - terms / rows).clip(0.1)) / 2
        costs = jnp.sum(shares * log_scales, axis=-1) + log_level - density
        return costs * used.mean(axis=-1)


def _bounded(log_scales: Array) -> Array:
    return log_scales.clip(-_LOG_SCALE_RANGE, _LOG_SCALE_RANGE)

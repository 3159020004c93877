"""The default objective: the order cools among all edges, and then the edges are pruned.

The draws are the poster's, by Gumbel top-k with SoftSort and by Gumbel-softmax. What is sent back
through them differs. The slope of the loss is a poor guide to a change from 0 to 1: it is 0 for an
edge that is present and well fitted, and twice the gain for one that is absent, so each order looks
worse than its rivals and none is ever settled on. Here each entry gets the true change of the loss.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bcd_jax._base.compilation import in_every_run
from bcd_jax.learners.variational import graphs
from bcd_jax.learners.variational.fit import Fit
from bcd_jax.learners.variational.problem import Data, Noise, draw_noise
from bcd_jax.learners.variational.settings import BATCH_ROWS, STEPS, Settings, edge_logits
from bcd_jax.training import Gradient, Params

# The plan, in shares of the most rounds. All figures here were chosen on simulated tables.
_COOLING = 0.05, 0.3  # before it, the networks learn under all orders
_PRUNING = 0.25  # when the edges start to move
_SLOWING = 0.3, 0.38  # of the networks, to `_LAST_RATE` of their step size
_LAST_RATE = 0.3
_EDGE_RATE, _ORDER_RATE = 0.1, 0.05  # Adam's step sizes
_FIRST_LOGIT = 6  # orders are compared best when hardly an edge is missing

_HEAT = 0.1, 0.003  # the weight of the order's entropy before and after cooling, in nats a row
_PARENT_PRICE = 0.06  # in nats a row: of two orders that fit alike, the sparser one wins
_EDGE_PRICE = 4  # in nats: about what an edge's weights gain by chance
_MOST_ROWS = 1000  # that count as evidence. With more, the slightest misfit would pass for an edge
_SURER = 3  # the rise of a logit for which the edge has to gain e times as much


class Annealed(NamedTuple):
    settings: Settings

    @property
    def first_logit(self) -> float:
        return _FIRST_LOGIT

    @property
    def planned_rounds(self) -> float:
        return _COOLING[1] * self.settings.rounds

    def rates(self, rounds: Array) -> dict[str, Array | float]:
        progress = rounds / self.settings.rounds
        slowed = jnp.interp(progress, jnp.array(_SLOWING), jnp.array([1, _LAST_RATE]))
        return {
            "network": slowed,
            "logits": _EDGE_RATE * (progress >= _PRUNING),
            "positions": _ORDER_RATE * (progress >= _COOLING[0]),
        }

    def draw(self, key: Array, params: Params, data: Data, steps: int) -> tuple[Array, Noise]:
        rows_key, noise_key = jax.random.split(key)
        variables, count = data.problem.columns.shape
        rows = jax.random.randint(rows_key, (steps, batch_rows(variables)), 0, count)
        return rows, draw_noise(noise_key, (steps,), variables)

    def gradient(
        self, params: Params, data: Data, drawn: tuple[Array, Noise], group: str
    ) -> Gradient:
        """On one drawn graph and a batch. Its record is the cost, in nats a row.

        The networks get the cost's own gradient. The draws are sent their true changes of it.
        """
        settings, known, (rows, noise) = self.settings, data.problem.known, drawn
        count = min(data.problem.columns.shape[1], _MOST_ROWS)
        progress, moment = data.rounds / settings.rounds, list(STEPS).index(group)
        logits, positions = edge_logits(params), params["mean"]["positions"]
        order, back_to_positions = jax.vjp(
            lambda at: graphs.gumbel_order(at, noise.gumbel, known.before, settings.temperature),
            positions,
        )
        edges, back_to_logits = jax.vjp(
            lambda at: graphs.edges(at, noise.logistic, known, settings.temperature), logits
        )
        order, edges = jax.lax.stop_gradient((order, edges))  # they are whole numbers
        precedence, weights = graphs.precedence(order), settings.weight_penalties() / count

        def cost(network: Params) -> tuple[Array, tuple[Fit, Array]]:
            networks = settings.networks({**params, group: {**params[group], "network": network}})
            fit = Fit.of(networks, precedence * edges, data.batch(rows))
            of_edges, others = zip(*(one.squared_weights() for one in networks), strict=True)
            # Only a drawn edge pays for its weights, so a rare one keeps what it has learnt.
            penalties = weights[:, None, None] * jnp.stack(of_edges)
            penalty = jnp.sum(penalties * fit.graphs) + jnp.sum(weights * jnp.stack(others))
            return fit.costs().sum() + penalty, (fit._replace(networks=None), penalties)

        (value, (fit, penalties)), slope = jax.value_and_grad(cost, has_aux=True)(
            params[group]["network"]
        )
        # The lines take up any level, so its slope is rounding, of which Adam would make steps.
        slope["params"]["level"] *= 0
        fit = fit._replace(networks=settings.networks(params))

        def edge_costs() -> Array:
            prices = penalties[moment] + self._least_gains(logits[moment]) / count
            return precedence * (prices - fit.gains(moment))

        # While the edges stand still, their gains are not worth the time.
        still = in_every_run(progress < _PRUNING)
        changes = jax.lax.cond(still, lambda: jnp.zeros_like(precedence), edge_costs)
        (by_logits,) = back_to_logits(jnp.zeros_like(edges).at[moment].set(changes))
        slopes = {"network": slope, "logits": by_logits[moment]}
        if group == "mean":
            # A swap changes the order's log probability by about the gap between the two positions.
            gaps = jnp.diff(jnp.sum(order * positions, axis=1))
            swaps = swap_costs(fit, order, edges, penalties) - _heat(progress) * gaps
            (slopes["positions"],) = back_to_positions(graphs.by_swapped_places(order, swaps))
        return Gradient(slopes, value, {"value": value})

    def _least_gains(self, logits: Array) -> Array:
        """The nats that each edge has to gain to keep its logit.

        Below 0 that is the edge's price and the slope of its KL term. Above, it grows
        exponentially, so that only a strong edge can become sure.
        """
        log_prior_odds = -jnp.log(len(logits))
        divergence = self.settings.kl_weight * (logits.clip(max=0) - log_prior_odds)
        return (_EDGE_PRICE + divergence) * jnp.exp(logits.clip(0) / _SURER)


def swap_costs(fit: Fit, order: Array, edges: Array, penalties: Array) -> Array:
    """[N − 1]: what it would cost to swap the variables at each place and the next.

    A swap changes the parents of those two alone, so two more graphs give all of them: one with
    the pairs at even places swapped, and one with those at odd places.
    """

    def costs(fit: Fit) -> Array:
        penalty = jnp.sum(penalties * fit.graphs, axis=(0, 1))
        return fit.costs() + penalty + _PARENT_PRICE * fit.needed_parents()

    def changes(other: Array) -> Array:
        swapped = Fit.of(fit.networks, graphs.precedence(other) * edges, fit.batch)
        by_place = jnp.sum(order * (costs(swapped) - costs(fit)), axis=1)
        return by_place[:-1] + by_place[1:]

    even, odd = jax.vmap(changes)(graphs.neighbours_swapped(order))
    return jnp.where(jnp.arange(len(even)) % 2, odd, even)


def _heat(progress: Array) -> Array:
    """It falls geometrically."""
    return jnp.exp(jnp.interp(progress, jnp.array(_COOLING), jnp.log(jnp.array(_HEAT))))


def batch_rows(variables: int) -> int:
    """Enough for a line in all other variables."""
    return max(BATCH_ROWS, 4 * variables)

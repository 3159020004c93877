"""Simulating rows under an intervention, as one program for every graph and kind of column.

Rows start as observed ones. The causes are set, and each column that they reach is then drawn
again from its mechanism, in the graph's order. All settings of the causes share their noise, so
the difference between two of them has little error of its own.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logit, ndtri

from bcd_jax._base.compilation import on_cpu
from bcd_jax.mechanisms.continuous import standard_value
from bcd_jax.mechanisms.likelihood import matmul
from bcd_jax.mechanisms.ordinal import hidden_place

NUMBER, ORDERED, UNORDERED = range(3)  # how a column is drawn
TERMS_AT_ONCE = 16
SCORES = np.linspace(-4, 4, 65, dtype=np.float32)  # the normal scores at which noise is tabulated
_RAREST = 1e-4  # the share of the noise at each end that is not drawn. It would only add error


class Grids(NamedTuple):
    """Each column's model, tabulated so that all have one shape.

    A *place* is a number's value in standard units, or the index of a level among those that occur.
    """

    kind: Array  # [N]
    knots: Array  # [N, G]  a number's places, or the cuts between ordered levels
    functions: Array  # [N, W, G]  of the column as a cause, at each knot or level
    first_row: Array  # [N]  of those in the basis
    width: Array  # [N]  how many of the W are real
    least_scale: Array  # [N]
    bounds: Array  # [N, 2]  a floor and a ceiling
    class_of: Array  # [N, L]  each unordered level's predictor
    log_share: Array  # [N, L]  and its share of that class


class Rows(NamedTuple):
    basis: Array  # [functions + W, rows]  as from `basis.stacked`
    places: Array  # [N, rows]


class Setting(NamedTuple):
    """The causes at one value each, in the form of a single row."""

    basis: Array  # [functions + W]
    places: Array  # [N]
    sets_function: Array  # [functions + W] bool
    sets_column: Array  # [N] bool


class Cells(NamedTuple):
    """Predictors that depend on the combination of the parents' levels. A regression has none."""

    parents: Array  # [parents]
    strides: Array  # [parents]  a combination's key is the sum of its codes times these
    keys: Array  # [K]  rising
    predictors: Array  # [1 + K, P]  the first are for combinations without a key


class Step(NamedTuple):
    """One column's mechanism, with coefficients from their posterior."""

    child: Array  # []
    terms: Array  # []  how many are real
    factors: Array  # [T, 3]  rows of the basis
    predictor: Array  # [T]
    coefficients: Array  # [T]
    residuals: Array  # [scores]  the noise's standard residual at each of SCORES
    cells: Cells


class World(NamedTuple):
    """One draw of the graph, its coefficients and the population."""

    seed: Array  # []
    rows: Array  # [R]  of the observed ones
    length: Array  # []  how many steps are real
    steps: Step  # [steps, …]


def simulate(
    grids: Grids, observed: Rows, settings: Setting, wanted: Array, worlds: World
) -> Array:
    """The places [worlds, settings, wanted, 2 R] of some columns."""
    one = functools.partial(simulate_world, grids, observed, settings, wanted)
    # On a CPU, one world stays in the cache, and takes only the steps that it needs.
    return jax.lax.map(one, worlds) if on_cpu() else jax.vmap(one)(worlds)


def simulate_world(
    grids: Grids, observed: Rows, settings: Setting, wanted: Array, world: World
) -> Array:
    """Each row is used twice, with opposite noise, which cancels most of the error of a mean."""
    start = Rows(*(jnp.tile(part[:, world.rows], 2) for part in observed))
    key = jax.random.key(world.seed)

    def advance(index: Array, rows: Rows) -> Rows:
        step = jax.tree.map(lambda part: part[index], world.steps)
        half = jax.random.uniform(jax.random.fold_in(key, step.child), world.rows.shape)
        uniform = jnp.concatenate([half, 1 - half]).clip(_RAREST, 1 - _RAREST)
        return jax.vmap(functools.partial(_redraw, grids, step, uniform))(rows)

    first = jax.vmap(functools.partial(_intervene, start))(settings)
    return jax.lax.fori_loop(0, world.length, advance, first).places[:, wanted]


def _intervene(rows: Rows, setting: Setting) -> Rows:
    return Rows(
        jnp.where(setting.sets_function[:, None], setting.basis[:, None], rows.basis),
        jnp.where(setting.sets_column[:, None], setting.places[:, None], rows.places),
    )


def _redraw(grids: Grids, step: Step, uniform: Array, rows: Rows) -> Rows:
    grid = jax.tree.map(lambda part: part[step.child], grids)
    draws = _draw_number, _draw_ordered, _draw_unordered
    places, functions = jax.lax.switch(
        grid.kind, draws, grid, step, _predictors(step, rows), uniform
    )
    # The window is as wide as the widest column's functions, so it may cover the next column's.
    old = jax.lax.dynamic_slice_in_dim(rows.basis, grid.first_row, len(functions))
    new = jnp.where(jnp.arange(len(functions))[:, None] < grid.width, functions, old)
    basis = jax.lax.dynamic_update_slice_in_dim(rows.basis, new, grid.first_row, axis=0)
    return Rows(basis, rows.places.at[step.child].set(places))


def _predictors(step: Step, rows: Rows) -> Array:
    """[P, rows]."""

    def add_terms(block: Array, total: Array) -> Array:
        factors, predictor, coefficients = (
            jax.lax.dynamic_slice_in_dim(part, block * TERMS_AT_ONCE, TERMS_AT_ONCE)
            for part in (step.factors, step.predictor, step.coefficients)
        )
        first, second, third = (rows.basis[factor] for factor in factors.T)
        adds = jax.nn.one_hot(predictor, len(total), axis=0) * coefficients
        return total + matmul(adds, first * second * third)

    blocks = -(-step.terms // TERMS_AT_ONCE)
    return jax.lax.fori_loop(0, blocks, add_terms, _of_cells(step.cells, rows.places))


def _of_cells(cells: Cells, places: Array) -> Array:
    if not len(cells.keys):
        return jnp.zeros((cells.predictors.shape[1], places.shape[1]))
    keys = jnp.sum(places[cells.parents].astype(jnp.uint32) * cells.strides[:, None], axis=0)
    found = jnp.searchsorted(cells.keys, keys)
    return cells.predictors[jnp.where(cells.keys[found] == keys, 1 + found, 0)].T


def _draw_number(grid: Grids, step: Step, predictors: Array, uniform: Array) -> tuple[Array, Array]:
    z = jnp.interp(ndtri(uniform), SCORES, step.residuals)
    places = standard_value(predictors, grid.least_scale, z).clip(*grid.bounds)
    above = jnp.searchsorted(grid.knots, places).clip(1, len(grid.knots) - 1)
    low, high = grid.knots[above - 1], grid.knots[above]
    share = ((places - low) / (high - low)).clip(0, 1)
    return places, grid.functions[:, above - 1] * (1 - share) + grid.functions[:, above] * share


def _draw_ordered(
    grid: Grids, step: Step, predictors: Array, uniform: Array
) -> tuple[Array, Array]:
    levels = jnp.searchsorted(grid.knots, hidden_place(predictors, logit(uniform)))
    return levels.astype(predictors.dtype), grid.functions[:, levels]


def _draw_unordered(
    grid: Grids, step: Step, predictors: Array, uniform: Array
) -> tuple[Array, Array]:
    shares = jax.nn.softmax(predictors[grid.class_of] + grid.log_share[:, None], axis=0)
    levels = jnp.sum(shares.cumsum(axis=0) < uniform, axis=0)
    return levels.astype(predictors.dtype), grid.functions[:, levels]

"""Simulating rows under an intervention, as one program for every graph and kind of column.

Rows start as observed ones. The causes are set, and each column that they reach is then drawn
again from its mechanism, in the graph's order. All settings of the causes share their noise, so
the difference between two of them has little error of its own.
"""

import functools
import itertools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logit, ndtri

from bcd_jax._base.compilation import keep, on_cpu
from bcd_jax.mechanisms.continuous import standard_value
from bcd_jax.mechanisms.ordinal import hidden_place

Field = Any  # an array of NumPy's while it is built, and of JAX's inside the program

NUMBER, ORDERED, UNORDERED = range(3)  # how a column is drawn
SCORES = np.linspace(-4, 4, 65, dtype=np.float32)  # the normal scores at which noise is tabulated
_RAREST = 1e-4  # the share of the noise at each end that is not drawn. It would only add error


class Grids(NamedTuple):
    """Each column's model, tabulated so that all have one shape.

    A *place* is a number's value in standard units, or the index of a level among those that occur.
    """

    kind: Field  # [N]
    knots: Field  # [N, G]  a number's places, or the cuts between ordered levels
    functions: Field  # [N, W, G]  of the column as a cause, at each knot or level
    first_row: Field  # [N]  of those in the basis
    width: Field  # [N]  how many of the W are real
    least_scale: Field  # [N]
    bounds: Field  # [N, 2]  a floor and a ceiling
    class_of: Field  # [N, L]  each unordered level's predictor
    log_share: Field  # [N, L]  and its share of that class


class Rows(NamedTuple):
    basis: Field  # [functions + W, rows]  as from `basis.stacked`
    places: Field  # [N, rows]


class Setting(NamedTuple):
    """The causes at one value each, in the form of a single row."""

    basis: Field  # [functions + W]
    places: Field  # [N]
    sets_function: Field  # [functions + W] bool
    sets_column: Field  # [N] bool


class Cells(NamedTuple):
    """Predictors that depend on the combination of the parents' levels. A regression has none."""

    parents: Field  # [parents]
    strides: Field  # [parents]  a combination's key is the sum of its codes times these
    keys: Field  # [K]  rising
    predictors: Field  # [1 + K, P]  the first are for combinations without a key


class Step(NamedTuple):
    """One column's mechanism, with coefficients from their posterior."""

    child: Field  # []
    terms: Field  # []  how many are real
    factors: Field  # [T, 3]  rows of the basis
    predictor: Field  # [T]
    coefficients: Field  # [T]
    residuals: Field  # [scores]  the noise's standard residual at each of SCORES
    cells: Cells


class World(NamedTuple):
    """One draw of the graph, its coefficients and the population."""

    shifts: Field  # [steps] uint32, of each one's noise
    rows: Field  # [R]  of the observed ones
    length: Field  # []  how many steps are real
    steps: Step  # [steps, …]


def simulate(
    grids: Grids, observed: Rows, settings: Setting, wanted: Array, worlds: World
) -> Array:
    """The places [worlds, settings, wanted, R] of some columns.

    `observed` is transposed, with the rows as its first axis.
    """
    one = functools.partial(simulate_world, grids, observed, settings, wanted)
    # On a CPU, one world stays in the cache, and takes only the steps that it needs.
    return jax.lax.map(one, worlds) if on_cpu() else jax.vmap(one)(worlds)


def simulate_world(
    grids: Grids, observed: Rows, settings: Setting, wanted: Array, world: World
) -> Array:
    """The noise is Richtmyer's sequence, shifted at random, which is more even than chance."""
    # Whole rows are gathered and then turned, which is twice as fast as gathering columns.
    start = keep(Rows(*(keep(part[world.rows]).T for part in observed)))
    turns = jnp.asarray(_roots_of_primes(len(world.shifts)))

    def advance(index: Array, rows: Rows) -> Rows:
        step = jax.tree.map(lambda part: part[index], world.steps)
        # Whole numbers wrap round by themselves, and lose no digits.
        places = world.shifts[index] + turns[index] * jnp.arange(len(world.rows), dtype=jnp.uint32)
        uniform = (places / 2.0**32).clip(_RAREST, 1 - _RAREST)
        return jax.vmap(functools.partial(_redraw, grids, step, uniform))(rows)

    first = jax.vmap(functools.partial(_intervene, start))(settings)
    return jax.lax.fori_loop(0, world.length, advance, first).places[:, wanted]


def _roots_of_primes(count: int) -> np.ndarray:
    """Their fractional parts, as shares of 2³²."""
    primes = (n for n in itertools.count(2) if all(n % m for m in range(2, math.isqrt(n) + 1)))
    return (np.sqrt(list(itertools.islice(primes, count))) % 1 * 2**32).astype(np.uint32)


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

    def add_term(index: Array, total: Array) -> Array:
        first, second, third = (rows.basis[step.factors[index, place]] for place in range(3))
        predictor = step.predictor[index]
        new = total[predictor] + step.coefficients[index] * first * second * third
        return jax.lax.dynamic_update_index_in_dim(total, new, predictor, 0)

    return jax.lax.fori_loop(0, step.terms, add_term, _of_cells(step.cells, rows.places))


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

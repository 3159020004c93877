"""Simulating rows under an intervention, as one program for every graph and kind of column.

Rows start as observed ones. The causes are set, and each column that they reach is then drawn
again from its mechanism, in the graph's order. All settings of the causes share their noise, so
the difference between two of them has little error of its own.
"""

import functools
import itertools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax._base.compilation import keep, on_cpu
from bcd_jax.mechanisms.columns import DISTRIBUTIONS
from bcd_jax.mechanisms.grid import Field, Grid, interpolated

_RAREST = 1e-4  # the share of the noise at each end that is not drawn. It would only add error


class Grids(NamedTuple):
    """Each column's model, tabulated so that all have one shape."""

    kind: Field  # [N]  its place in DISTRIBUTIONS
    grid: Grid  # [N, …]
    knots: Field  # [N, G]  places, and then infinite
    functions: Field  # [N, W, G]  of the column as a cause, at each knot
    first_row: Field  # [N]  of those in the basis
    width: Field  # [N]  how many of the W are real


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
    noise: Field  # the quantiles of the standard residuals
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
    own = jax.tree.map(lambda part: part[step.child], grids)
    draws = [kind.draw for kind in DISTRIBUTIONS]
    places = jax.lax.switch(own.kind, draws, own.grid, _predictors(step, rows), step.noise, uniform)
    functions = interpolated(own.knots, own.functions, places)
    # The window is as wide as the widest column's functions, so it may cover the next column's.
    old = jax.lax.dynamic_slice_in_dim(rows.basis, own.first_row, len(functions))
    new = jnp.where(jnp.arange(len(functions))[:, None] < own.width, functions, old)
    basis = jax.lax.dynamic_update_slice_in_dim(rows.basis, new, own.first_row, axis=0)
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

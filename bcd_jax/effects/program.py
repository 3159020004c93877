"""Simulating rows under an intervention, as one program for every graph and kind of column.

Rows start as observed ones. The causes are set, and each column that they reach is then drawn
again from its mechanism, in the graph's order. All settings of the causes share their noise, so
the difference between two of them has little error of its own.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax._base.compilation import keep, on_cpu
from bcd_jax.mechanisms import basis
from bcd_jax.mechanisms.columns import DISTRIBUTIONS
from bcd_jax.mechanisms.grid import KNOTS, Field, Grid, interpolated
from bcd_jax.mechanisms.likelihood import Distribution
from bcd_jax.mechanisms.nominal import MOST_CLASSES
from bcd_jax.mechanisms.terms import stepped

_RAREST = 1e-4  # the share of the noise at each end that is not drawn. It would only add error
_BASIS_BLOCK = 128  # so that similar tables share a compilation


class Grids(NamedTuple):
    """Each column's model, tabulated so that all have one shape."""

    kind: Field  # [N]  its place in DISTRIBUTIONS
    grid: Grid  # [N, …]
    knots: Field  # [N, G]  places, and then infinite
    functions: Field  # [N, W, G]  of the column as a cause, at each knot
    first_row: Field  # [N]  of those in the basis
    width: Field  # [N]  how many of the W are real


class State(NamedTuple):
    basis: Field  # [functions + W, rows]  as from `basis.stacked`
    places: Field  # [N, rows]


class Setting(NamedTuple):
    """The causes at one value each, in the form of a single row."""

    basis: Field  # [functions + W]
    places: Field  # [N]
    sets_function: Field  # [functions + W] bool
    sets_column: Field  # [N] bool


class Combinations(NamedTuple):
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
    cuts: Field  # [T]
    coefficients: Field  # [T]
    noise: Field  # the quantiles of the standard residuals
    combinations: Combinations


class Draw(NamedTuple):
    """One draw of the graph, its coefficients and the population."""

    shifts: Field  # [steps] uint32, of each one's noise
    rows: Field  # [R]  of the observed ones
    length: Field  # []  how many steps are real
    steps: Step  # [steps, …]


def simulate(grids: Grids, observed: State, settings: Setting, wanted: Array, draws: Draw) -> Array:
    """The places [draws, settings, wanted, R] of some columns.

    `observed` is transposed, with the rows as its first axis.
    """
    one = functools.partial(simulate_draw, grids, observed, settings, wanted)
    # On a CPU, one draw stays in the cache, and takes only the steps that it needs.
    return jax.lax.map(one, draws) if on_cpu() else jax.vmap(one)(draws)


def simulate_draw(
    grids: Grids, observed: State, settings: Setting, wanted: Array, draw: Draw
) -> Array:
    """The noise is Richtmyer's sequence, shifted at random, which is more even than chance."""
    # Whole rows are gathered and then turned, which is twice as fast as gathering columns.
    start = keep(State(*(keep(part[draw.rows]).T for part in observed)))
    turns = jnp.asarray(_roots_of_primes(len(draw.shifts)))

    def advance(index: Array, rows: State) -> State:
        step = jax.tree.map(lambda part: part[index], draw.steps)
        # Whole numbers wrap round by themselves, and lose no digits.
        places = draw.shifts[index] + turns[index] * jnp.arange(len(draw.rows), dtype=jnp.uint32)
        uniform = (places / 2.0**32).clip(_RAREST, 1 - _RAREST)
        return jax.vmap(functools.partial(_redraw, grids, step, uniform))(rows)

    first = jax.vmap(functools.partial(_intervene, start))(settings)
    return jax.lax.fori_loop(0, draw.length, advance, first).places[:, wanted]


def _roots_of_primes(count: int) -> np.ndarray:
    """Their fractional parts, as shares of 2³²."""
    primes = (n for n in itertools.count(2) if all(n % m for m in range(2, math.isqrt(n) + 1)))
    return (np.sqrt(list(itertools.islice(primes, count))) % 1 * 2**32).astype(np.uint32)


def _intervene(rows: State, setting: Setting) -> State:
    return State(
        jnp.where(setting.sets_function[:, None], setting.basis[:, None], rows.basis),
        jnp.where(setting.sets_column[:, None], setting.places[:, None], rows.places),
    )


def _redraw(grids: Grids, step: Step, uniform: Array, rows: State) -> State:
    own = jax.tree.map(lambda part: part[step.child], grids)
    draws = [kind.draw for kind in DISTRIBUTIONS]
    places = jax.lax.switch(own.kind, draws, own.grid, _predictors(step, rows), step.noise, uniform)
    functions = interpolated(own.knots, own.functions, places)
    # The window is as wide as the widest column's functions, so it may cover the next column's.
    old = jax.lax.dynamic_slice_in_dim(rows.basis, own.first_row, len(functions))
    new = jnp.where(jnp.arange(len(functions))[:, None] < own.width, functions, old)
    basis = jax.lax.dynamic_update_slice_in_dim(rows.basis, new, own.first_row, axis=0)
    return State(basis, rows.places.at[step.child].set(places))


def _predictors(step: Step, rows: State) -> Array:
    """[P, rows]."""

    def add_term(index: Array, total: Array) -> Array:
        first, second, third = (rows.basis[step.factors[index, place]] for place in range(3))
        predictor = step.predictor[index]
        term = stepped(first * second * third, step.cuts[index])
        new = total[predictor] + step.coefficients[index] * term
        return jax.lax.dynamic_update_index_in_dim(total, new, predictor, 0)

    start = _of_combinations(step.combinations, rows.places)
    return jax.lax.fori_loop(0, step.terms, add_term, start)


def _of_combinations(combinations: Combinations, places: Array) -> Array:
    if not len(combinations.keys):
        return jnp.zeros((combinations.predictors.shape[1], places.shape[1]))
    keys = jnp.sum(
        places[combinations.parents].astype(jnp.uint32) * combinations.strides[:, None], axis=0
    )
    found = jnp.searchsorted(combinations.keys, keys)
    return combinations.predictors[jnp.where(combinations.keys[found] == keys, 1 + found, 0)].T


class Tabulation:
    """From each column as a cause and as an effect."""

    def __init__(self, causes: Sequence[basis.Cause], effects: Sequence[Distribution]) -> None:
        self._causes, self.effects = causes, [effect.coarsened() for effect in effects]
        self.first_rows = basis.first_rows(causes)
        widths = np.array([cause.shape.rows for cause in causes])
        self._column_of = np.arange(len(causes)).repeat(widths)

        width = max(int(widths.max()), basis.FIRST_CURVE + basis.MOST_CURVES)
        self._height = rounded_up(self.first_rows[-1] + width, _BASIS_BLOCK)
        self.predictors = max(MOST_CLASSES, *(effect.classes for effect in effects))
        functions = [
            padded(cause.at(effect.values(effect.knots)), width, KNOTS)
            for cause, effect in zip(causes, self.effects, strict=True)
        ]
        self.grids = as_32_bits(
            Grids(
                kind=np.array([DISTRIBUTIONS.index(type(effect)) for effect in effects]),
                grid=_stacked([effect.grid for effect in self.effects]),
                knots=np.array([padded(one.knots, KNOTS, fill=np.inf) for one in self.effects]),
                functions=np.array(functions),
                first_row=np.array(self.first_rows),
                width=widths,
            )
        )

    def rows(self, values: np.ndarray) -> State:
        """From complete rows [rows, N]. Only the codes of labels are ever read from the places."""
        functions = (cause.at(column) for cause, column in zip(self._causes, values.T, strict=True))
        stacked = padded(basis.stacked(functions, len(values)), self._height, len(values))
        return as_32_bits(State(stacked, values.T.clip(-1e9, 1e9)))

    def settings(self, causes: Sequence[int], values: np.ndarray, any_row: np.ndarray) -> Setting:
        """For values [settings, causes]. `any_row` of the table stands in for the other columns."""
        whole = np.tile(any_row, (len(values), 1))
        whole[:, causes] = values
        functions = np.append([False] * len(basis.CONSTANT_ROWS), np.isin(self._column_of, causes))
        masks = padded(functions, self._height), np.isin(np.arange(len(any_row)), causes)
        return Setting(
            *(part.T for part in self.rows(whole)),
            *(np.tile(mask, (len(values), 1)) for mask in masks),
        )


def _stacked(grids: Sequence[Grid]) -> Grid:
    levels = max(MOST_CLASSES, *(len(grid.class_of) for grid in grids))
    return Grid(
        least_scale=np.array([grid.least_scale for grid in grids]),
        bounds=np.array([grid.bounds for grid in grids]),
        cuts=np.array([padded(grid.cuts, KNOTS, fill=np.inf) for grid in grids]),
        class_of=np.array([padded(grid.class_of, levels) for grid in grids]),
        log_share=np.array([padded(grid.log_share, levels, fill=-np.inf) for grid in grids]),
    )


def padded(array: np.ndarray, *shape: int, fill: float = 0) -> np.ndarray:
    """With its first axes brought to these lengths."""
    whole = np.full((*shape, *array.shape[len(shape) :]), fill, array.dtype)
    whole[tuple(map(slice, array.shape))] = array
    return whole


def rounded_up(count: int, block: int) -> int:
    return -(-count // block) * block


def power_of_two(count: int, least: int) -> int:
    return max(1 << (count - 1).bit_length(), least)


def as_32_bits(arrays: Any) -> Any:
    kinds = {"f": np.float32, "i": np.int32}
    return jax.tree.map(lambda part: part.astype(kinds.get(part.dtype.kind, part.dtype)), arrays)

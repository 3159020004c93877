"""The biases in simulated data, for the figures that involve no learner."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jax import Array

from bcd_jax import biases
from bcd_jax._base.compilation import SMALL_KERNELS, cached_program, keep
from bcd_jax.paper.design import Size
from bcd_jax.simulate import Pair, Scenario, sample_environments, sample_pair
from bcd_jax.sweeps.results import standard_error
from bcd_jax.sweeps.single import run_key

# Runs in a call, whose arrays stay in a core's cache.
_PAIRS_AT_ONCE = 100
_CHAINS_AT_ONCE = 10


def sample_entropy(size: Size, seed: int) -> xr.DataArray:
    """ΔH of fresh pairs, as run × ε."""
    values = _in_turn(
        functools.partial(_entropy, size.categories), seed, size.pairs, _PAIRS_AT_ONCE, size.epsilon
    )
    return xr.DataArray(values.astype(float), {"epsilon": size.epsilon}, ("run", "epsilon"))


def sample_shifts(size: Size, seed: int) -> xr.Dataset:
    """The case and the shifts of each intervention at ε = 1, as run × λ × step."""
    shifts = functools.partial(_shifts, size.categories, size.interventions)
    values = _in_turn(shifts, seed, size.chains, _CHAINS_AT_ONCE, size.lam)
    named = {name: (("run", "lam", "step"), one) for name, one in values.items()}
    return xr.Dataset(named, {"lam": size.lam})


def _in_turn(
    function: Callable[..., Any], seed: int, runs: int, at_once: int, grid: np.ndarray
) -> Any:
    """Call it on some runs at a time with the whole grid, whose points share a run's numbers."""
    numbers = np.arange(-(-runs // at_once) * at_once, dtype=np.uint32).reshape(-1, at_once)
    calls = [(np.uint32(seed), some, np.float32(grid)) for some in numbers]
    program = cached_program(function, SMALL_KERNELS, *calls[0])
    parts = [jax.device_get(program(*arguments)) for arguments in calls]
    return jax.tree.map(lambda *x: np.concatenate(x)[:runs], *parts)


def _entropy(categories: int, seed: Array, runs: Array, epsilon: Array) -> Array:
    def pair(run: Array, epsilon: Array) -> Pair:
        return sample_pair(run_key(seed, run), categories, epsilon)

    return biases.entropy_asymmetry(keep(_on_grid(pair)(runs, epsilon)))


def _shifts(categories: int, steps: int, seed: Array, runs: Array, lam: Array) -> dict[str, Array]:
    def chain(run: Array, lam: Array) -> tuple[Array, Pair]:
        scenario = Scenario(lam=lam, categories=categories)
        environments = sample_environments(run_key(seed, run), scenario, steps + 1)
        # The first intervention always starts from a coupled pair, unlike a typical one.
        return environments.case[2:], jax.tree.map(lambda x: x[1:], environments.pair)

    cases, pairs = _on_grid(chain)(runs, lam)
    change = keep(
        (jax.tree.map(lambda x: x[:, :, :-1], pairs), jax.tree.map(lambda x: x[:, :, 1:], pairs))
    )
    s1, s2 = jnp.unstack(biases.marginal_shifts(*change), axis=-1)
    s1_given_2, s2_given_1 = jnp.unstack(biases.conditional_shifts(*change), axis=-1)
    return {
        "case": cases,
        "s1": s1,
        "s2": s2,
        "s1_given_2": s1_given_2,
        "s2_given_1": s2_given_1,
        "kl": s1 - s2,
        "cross_entropy": biases.shift_asymmetry(*change, measure="cross-entropy"),
    }


def _on_grid(function: Callable[[Array, Array], Any]) -> Callable[[Array, Array], Any]:
    return jax.vmap(jax.vmap(function, in_axes=(None, 0)), in_axes=(0, None))


def shares_by_case(shifts: xr.Dataset) -> xr.DataArray:
    """Each chain's share of the four cases, as run × λ × case."""
    cases = [1, 2, 3, 4]
    shares = np.stack([(shifts["case"].values == case).mean(axis=-1) for case in cases], axis=-1)
    return xr.DataArray(shares, {"lam": shifts["lam"], "case": cases}, ("run", "lam", "case"))


def bias_table(entropy: xr.DataArray, shifts: xr.Dataset) -> pd.DataFrame:
    """The numbers behind Figures 3, 11 and 12."""
    shares = shares_by_case(shifts)
    by_run = {
        "entropy_asymmetry": entropy,
        "shift_asymmetry_kl": shifts["kl"].mean("step", skipna=False),
        "shift_asymmetry_cross_entropy": shifts["cross_entropy"].mean("step", skipna=False),
        **{f"share_of_case_{case}": shares.sel(case=case, drop=True) for case in (1, 2, 3, 4)},
    }
    tables = [
        xr.Dataset(
            {"runs": runs.count("run"), "mean": runs.mean("run"), "sem": standard_error(runs)}
        )
        .to_dataframe()
        .reset_index()
        .assign(measure=name)
        for name, runs in by_run.items()
    ]
    table = pd.concat(tables).fillna({"epsilon": 1.0}).rename(columns={"lam": "lambda"})
    return table[["measure", "epsilon", "lambda", "runs", "mean", "sem"]]

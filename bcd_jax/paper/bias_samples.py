"""The biases in simulated data, for the figures that involve no learner."""

import jax
import numpy as np
import pandas as pd
import xarray as xr
from jax import Array

from bcd_jax import biases
from bcd_jax.paper.design import CATEGORIES, Size
from bcd_jax.simulate import Environment, Scenario, sample_environments, sample_pair
from bcd_jax.sweeps.program import run_key
from bcd_jax.sweeps.results import standard_error


def sample_entropy(size: Size, seed: int) -> xr.DataArray:
    """ΔH of fresh pairs, as run × ε."""

    def one(run: Array, epsilon: Array) -> Array:
        key = run_key(np.uint32(seed), run)
        return biases.entropy_asymmetry(sample_pair(key, CATEGORIES, epsilon))

    at = jax.jit(jax.vmap(one, in_axes=(0, None)))
    values = [at(np.arange(size.pairs), epsilon) for epsilon in size.epsilon]
    return xr.DataArray(
        np.stack(values, axis=1, dtype=float), {"epsilon": size.epsilon}, ("run", "epsilon")
    )


def sample_shifts(size: Size, seed: int) -> xr.Dataset:
    """The case and the shifts of each intervention at ε = 1, as run × λ × step."""

    def measure(environment: Environment) -> dict[str, Array]:
        change = environment.before, environment.pair
        s1, s2 = biases.marginal_shifts(*change)
        s1_given_2, s2_given_1 = biases.conditional_shifts(*change)
        return {
            "case": environment.case,
            "s1": s1,
            "s2": s2,
            "s1_given_2": s1_given_2,
            "s2_given_1": s2_given_1,
            "kl": biases.shift_asymmetry(*change),
            "cross_entropy": biases.shift_asymmetry(*change, measure="cross-entropy"),
        }

    def chain(run: Array, lam: Array) -> dict[str, Array]:
        scenario = Scenario(lam=lam, categories=CATEGORIES)
        key = run_key(np.uint32(seed), run)
        environments = sample_environments(key, scenario, size.interventions + 1)
        # The first intervention always starts from a coupled pair, unlike a typical one.
        return jax.vmap(measure)(jax.tree.map(lambda x: x[2:], environments))

    at = jax.jit(jax.vmap(chain, in_axes=(0, None)))
    values = [jax.device_get(at(np.arange(size.chains), lam)) for lam in size.lam]
    stacked = jax.tree.map(lambda *x: (("run", "lam", "step"), np.stack(x, axis=1)), *values)
    return xr.Dataset(stacked, {"lam": size.lam})


def shares_by_case(shifts: xr.Dataset) -> xr.DataArray:
    """Each chain's share of the four cases, as run × λ × case."""
    cases = xr.DataArray([1, 2, 3, 4], {"kind": [1, 2, 3, 4]})
    return (shifts["case"] == cases).mean("step").rename(kind="case")


def bias_table(entropy: xr.DataArray, shifts: xr.Dataset) -> pd.DataFrame:
    """The numbers behind Figures 3, 11 and 12."""
    shares = shares_by_case(shifts)
    by_run = {
        "entropy_asymmetry": entropy,
        "shift_asymmetry_kl": shifts["kl"].mean("step"),
        "shift_asymmetry_cross_entropy": shifts["cross_entropy"].mean("step"),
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

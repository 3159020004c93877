import chex
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import assert_mean, key, seeds
from hypothesis import given, strategies
from scipy.special import expit

import bcd_jax
from bcd_jax import simulate
from bcd_jax.learners import MetaTransfer
from bcd_jax.learners.meta_transfer import Tables, exact_tables, regret, score


@given(
    strategies.floats(-15, 15),
    strategies.lists(strategies.floats(-200, 200), min_size=3, max_size=3),
)
def test_the_regrets_gradient_has_its_closed_form(gamma, differences):
    differences = np.array(differences)
    expected = np.sum(expit(gamma) - expit(gamma + differences))
    assert jax.grad(regret)(gamma, differences) == pytest.approx(expected, abs=2e-5)


@given(seeds)
def test_counts_give_the_gradient_and_likelihoods_of_their_rows(seed):
    generator = np.random.default_rng(seed)
    tables = Tables(*(np.float32(generator.normal(size=s)) for s in ((2, 4, 1), (2, 4, 4, 1))))
    rows = generator.integers(4, size=(2, 10))

    def log_likelihoods(tables):
        marginal, conditional = (jax.nn.log_softmax(logits[..., 0]) for logits in tables)
        ways = enumerate((rows, rows[::-1]))
        return jnp.stack([(marginal[i, a] + conditional[i, a, b]).sum() for i, (a, b) in ways])

    counts = np.zeros((4, 4, 1), np.float32)
    np.add.at(counts, tuple(rows), 1)
    found = score(tables, counts)
    expected = jax.grad(lambda tables: -log_likelihoods(tables).sum() / 10)(tables)
    chex.assert_trees_all_close(found.value, expected, atol=1e-6)
    forward, backward = log_likelihoods(tables)
    assert found.record[0] == pytest.approx(float(forward - backward), abs=1e-4)


def test_training_on_many_rows_approaches_the_exact_tables():
    log_joint = simulate.sample_pair(key(), epsilon=0.1).log_joint()[..., None]
    trained = jax.jit(MetaTransfer(training_rows=400_000)._fit)(key(1), log_joint)
    for found, expected in zip(trained, exact_tables(log_joint), strict=True):
        np.testing.assert_allclose(jax.nn.softmax(found, axis=-2), np.exp(expected), atol=0.03)


def test_only_exact_tables_tie_before_they_adapt():
    def first_step(**options):
        result = bcd_jax.sweep("meta-transfer", lam=0.5, runs=8, progress=False, **options)
        return abs(result["log_likelihood_difference"].sel(adaptation_step=1)).max()

    assert first_step() < 1e-5
    assert first_step(training_rows=50, training_steps=20, reset="previous", epochs=100) > 1e-3


@pytest.mark.parametrize("reset", ["original", "previous"])
@pytest.mark.slow
def test_final_beliefs_match_an_independent_implementation(reference, reset):
    table = pd.read_csv(reference / "meta_transfer.csv").query("reset_to == @reset")
    assert len(table) == 9
    for row in table.to_dict("records"):
        point = {"epsilon": row["epsilon"], "lam": row["lambda"], "reset": reset}
        result = bcd_jax.sweep("meta-transfer", **point, runs=1000, progress=False)
        # The file has four decimals, so its smallest standard errors read 0.
        assert_mean(result["answer"].values.ravel(), row["mean"], max(row["sem"], 0.00005))

"""Missing cells are drawn from their distribution given the rest of their row."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from bcd_jax.files.tables.read import read_table
from bcd_jax.mechanisms.columns import column_models
from bcd_jax.mechanisms.families import Family
from bcd_jax.mechanisms.imputation import first_guess, impute, tabulated
from bcd_jax.mechanisms.mechanism import fit_or_reduce
from bcd_jax.mechanisms.regression import RegressionEvidence

ROWS, POOL = 1000, ThreadPoolExecutor(1)
CHAIN = [Family(0), Family(1, 0b001), Family(2, 0b010)]


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def chain(random):
    """x → m → y with unit slopes and noise, so that m given the others is N((x + y) / 2, ½)."""
    x, m, y = random.normal(size=(3, ROWS)).cumsum(axis=0)
    return read_table(pd.DataFrame({"x": x, "m": np.where(x > 0.3, np.nan, m), "y": y}))


def test_a_cell_follows_both_its_parent_and_its_child(random, chain):
    values, gaps = random.normal(size=(ROWS, 3)), ~chain.observed[:, 1]
    values[chain.observed] = chain.values[chain.observed]
    evidence = RegressionEvidence(chain, POOL).completed(values)
    x, m, y = impute(random, chain, values, evidence, CHAIN, refits=25)[gaps].T
    assert (m - (x + y) / 2).mean() == pytest.approx(0, abs=0.2)
    assert (m - (x + y) / 2).var() == pytest.approx(0.5, abs=0.12)


def test_the_first_guess_borrows_the_cells_of_similar_rows(random):
    x, noise = random.normal(size=(2, ROWS))
    whole = pd.DataFrame(
        {"x": x, "y": x + noise / 10, "z": np.array([*"abc"])[np.digitize(x, [-0.5, 0.5])]}
    )
    table = read_table(whole.mask(random.integers(6, size=(ROWS, 1)) == np.arange(3)))
    truth, guess = read_table(whole).values, first_guess(random, table)
    np.testing.assert_array_equal(guess[table.observed], truth[table.observed])
    for column, gaps in enumerate(~table.observed.T):
        assert np.isin(guess[gaps, column], truth[~gaps, column]).all()
        assert np.corrcoef(guess[gaps, column], truth[gaps, column])[0, 1] > 0.9


def test_tabulated_functions_are_those_of_the_cause(random):
    x = random.normal(size=ROWS)
    columns = {"x": x, "skewed": np.exp(x + random.normal(size=ROWS))}
    table = read_table(pd.DataFrame(columns | {"count": random.poisson(2, ROWS)}))
    for model, values in zip(column_models(table), table.values.T, strict=True):
        for effect in model.effects:
            errors = tabulated(model.cause, effect, values)(values) - model.cause.at(values)
            assert np.sqrt(np.mean(errors**2, axis=1)).max() < 0.01


def test_a_family_that_cannot_be_fitted_loses_the_parent_that_it_misses_least(random, chain):
    class OneParentAtMost(RegressionEvidence):
        def mechanisms(self, families):
            fitted = zip(families, super().mechanisms(families), strict=True)
            return [one if family.parents.bit_count() < 2 else None for family, one in fitted]

    evidence = OneParentAtMost(chain.take(chain.observed.all(axis=1)), POOL)
    fitted = fit_or_reduce(evidence, [Family(2, 0b011), CHAIN[1]])
    assert [one.family for one in fitted] == [CHAIN[2], CHAIN[1]]

"""The choice between counts and regressions for a table of labels."""

import numpy as np
import pandas as pd
import pytest

from bcd_jax import audit_table, discover


def found(table, **options):
    return discover(table, nominal=list(table.columns), progress=False, **options)


def is_regressed(posterior):
    return any("modelled by regressions" in note for note in posterior.notes)


def test_the_price_of_a_second_parent_does_not_make_a_direction_sure():
    sure = {False: [], True: []}
    for run in range(20, 26):
        table, graph = audit_table(variables=5, data="categorical", run=run)
        for plain, hits in sure.items():
            hits += list(np.asarray(graph, bool)[found(table, plain=plain).probabilities() > 0.9])
    assert len(sure[False]) >= 12
    assert np.mean(sure[False]) >= 0.9 > np.mean(sure[True])


def test_a_chain_keeps_the_counts_and_their_even_odds():
    random = np.random.default_rng(0)
    a, fresh_b, fresh_c = random.integers(4, size=(3, 2000))
    b = np.where(random.random(2000) < 0.5, a, fresh_b)
    c = np.where(random.random(2000) < 0.5, b, fresh_c)
    posterior = found(pd.DataFrame({"a": a, "b": b, "c": c}))
    assert not is_regressed(posterior)
    assert posterior.edge_probability("a", "b") == pytest.approx(1 / 3, abs=0.05)


def test_a_rule_with_more_combinations_than_a_regression_holds_keeps_the_counts():
    a, b, fresh = np.random.default_rng(1).integers(6, size=(3, 2000))
    posterior = found(pd.DataFrame({"a": a, "b": b, "c": (a + b + (fresh == 0)) % 6}))
    assert not is_regressed(posterior)


def test_a_table_with_gaps_gets_the_choice_too():
    table, _ = audit_table(variables=5, data="categorical", run=20)
    table = table.mask(np.random.default_rng(2).random(table.shape) < 0.004)
    assert is_regressed(found(table, imputations=1))

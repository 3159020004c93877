"""Fitted mechanisms predict and sample."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from bcd_jax.files.tables.read import read_table
from bcd_jax.mechanisms.counts import CountEvidence
from bcd_jax.mechanisms.families import Family
from bcd_jax.mechanisms.mechanism import sample
from bcd_jax.mechanisms.regression import RegressionEvidence

ROWS, POOL = 1000, ThreadPoolExecutor(1)
X, NUMBER, RATING, LABEL, SITE = range(5)


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    x = random.normal(size=ROWS)
    label = np.argmax(np.outer([-1.5, 0, 1.5], x) + random.gumbel(size=(3, ROWS)), axis=0)
    noise = (random.gamma(4, size=ROWS) - 4) / 2
    columns = {
        "x": x,
        "number": 50 + 10 * np.sin(x) + np.array([1, 2, 4])[label] * noise,
        "rating": np.searchsorted([-1.5, 0, 0.5, 2], x + random.normal(size=ROWS)),
        "label": np.array([*"pqr"])[label],
        "site": [f"s{code}" for code in random.integers(8, size=ROWS) + 8 * (x > 0)],
    }
    return read_table(pd.DataFrame(columns), nominal="site")


@pytest.fixture(scope="module")
def fitted(table):
    families = [
        Family(NUMBER, 1 << X, 1 << LABEL),
        *(Family(c, 1 << X) for c in (RATING, LABEL, SITE)),
    ]
    return dict(zip(range(1, 5), RegressionEvidence(table, POOL).mechanisms(families), strict=True))


def new_values(mechanism, random, rows):
    return sample(random, mechanism, mechanism.predict(rows))


def rows_at(count, **cells):
    return np.array(
        pd.DataFrame(
            {"x": 0.7, "number": 0, "rating": 0, "label": 2, "site": 0} | cells, range(count)
        ),
        float,
    )


def test_a_number_is_sampled_with_the_true_mean_and_spread_at_new_values(fitted):
    random = np.random.default_rng(0)
    for x, label, spread in [(-1.0, 0, 1), (0.123, 1, 2), (1.5, 2, 4)]:
        drawn = new_values(fitted[NUMBER], random, rows_at(20_000, x=x, label=label))
        assert drawn.mean() == pytest.approx(50 + 10 * np.sin(x), abs=0.5)
        assert drawn.std() == pytest.approx(spread, rel=0.12)
        assert stats.skew(drawn) > 0.5


def test_a_number_is_sampled_from_its_own_density(fitted):
    grid = np.linspace(20, 120, 2001)
    below = np.exp(fitted[NUMBER].log_density(rows_at(2001, number=grid))).cumsum() * 0.05
    assert below[-1] == pytest.approx(1, abs=0.01)
    drawn = np.sort(new_values(fitted[NUMBER], np.random.default_rng(0), rows_at(20_000)))
    np.testing.assert_allclose(drawn.searchsorted(grid) / 20_000, below, atol=0.02)


@pytest.mark.parametrize(("child", "levels"), [(RATING, 5), (LABEL, 3), (SITE, 16)])
def test_levels_are_sampled_with_their_own_probabilities(table, fitted, child, levels):
    chances = np.exp(
        fitted[child].log_density(rows_at(levels, **{table.names[child]: range(levels)}))
    )
    assert chances.sum() == pytest.approx(1, abs=1e-4)
    drawn = new_values(fitted[child], np.random.default_rng(0), rows_at(20_000))
    np.testing.assert_allclose(
        np.bincount(drawn.astype(int), minlength=levels) / 20_000, chances, atol=0.015
    )


def test_drawn_coefficients_have_the_uncertainty_of_the_rows(fitted):
    random, truth = np.random.default_rng(0), special.softmax([-1.05, 0, 1.05])[2]
    chances = np.exp([fitted[LABEL].drawn(random).log_density(rows_at(1)) for _ in range(200)])
    assert 0.01 < chances.std() < 0.04
    assert abs(chances.mean() - truth) < 3 * chances.std()


@pytest.fixture(scope="module")
def counted():
    cells = [("a", "u")] * 30 + [("a", "v")] * 10 + [("b", "v")] * 20
    table = read_table(pd.DataFrame(cells))
    return CountEvidence(table, 4, POOL).mechanisms([Family(1, 1), Family(0)])


def test_counts_give_the_dirichlet_posterior(counted):
    rows, random = np.array([[0.0, 0], [1, 0]]), np.random.default_rng(0)
    np.testing.assert_allclose(np.exp(counted[0].log_density(rows)), [31 / 42, 1 / 22])
    np.testing.assert_allclose(np.exp(counted[1].predict(rows)[:, 0]), [42 / 64, 22 / 64])
    assert new_values(counted[0], random, rows[[0] * 9000]).mean() == pytest.approx(
        11 / 42, abs=0.02
    )
    drawn = np.exp([counted[0].drawn(random).predict(rows)[0, 0] for _ in range(500)])
    assert np.std(drawn) == pytest.approx(stats.beta(31, 11).std(), rel=0.15)

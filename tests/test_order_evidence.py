"""The evidence of one continuous variable given its parents."""

from concurrent.futures import ThreadPoolExecutor

import chex
import jax
import numpy as np
import pytest
import threadpoolctl
from hypothesis import given, strategies
from scipy import special, stats

from bcd_jax.mechanisms import basis, laplace, location_scale, noise
from bcd_jax.mechanisms.families import Family

ROWS = 1000
shapes = strategies.tuples(strategies.floats(-1, 1), strategies.floats(-0.5, 0.7))
fit = jax.jit(lambda child, predictors: child.fit(predictors))


@pytest.fixture(scope="module", autouse=True)
def one_lapack_thread():
    """As in `discover`. On busy cores, the others would spin for longer than the work takes."""
    with threadpoolctl.threadpool_limits(1, "blas"):
        yield


def predictors(rows, shape, mean=0.3, log_scale=-0.2):
    return np.array([mean, log_scale, *shape], np.float32)[:, None].repeat(rows, axis=1)


def scorer(*columns, used=None):
    values = np.column_stack([*columns, *np.random.default_rng(9).normal(size=(3, ROWS))])[:, :4]
    used = np.ones(values.T.shape, bool) if used is None else used
    return location_scale.LocationScale(values, used, ThreadPoolExecutor(1))


@given(shapes)
def test_fine_noise_is_a_density_with_the_stated_mean(shape):
    grid = np.linspace(-150, 150, 60_001, dtype=np.float32)
    found = fit(noise.Fine(grid, np.float32(0)), predictors(len(grid), shape))
    mass = np.exp(np.asarray(found.log_likelihood, float)) * 0.005
    assert mass.sum() == pytest.approx(1, abs=3e-3)
    assert mass @ grid == pytest.approx(0.3, abs=0.03)


@jax.jit
def autodiff(child, at):
    return jax.grad(lambda at: child.fit(at).log_likelihood.sum())(at)


@given(shapes)
def test_the_written_derivatives_match_autodiff(shape):
    child = noise.Fine(np.linspace(-3, 5, 50, dtype=np.float32), np.float32(0.1))
    at = predictors(50, shape)
    ours, plain = jax.device_get((fit(child, at).scores, autodiff(child, at)))
    chex.assert_trees_all_close(ours[:2], plain[:2], atol=2e-3, rtol=2e-3)
    chex.assert_trees_all_close(ours[2:].sum(axis=1), plain[2:].sum(axis=1), atol=0.02, rtol=2e-3)


@given(shapes)
def test_the_levels_of_a_coarse_column_have_probabilities_that_sum_to_one(shape):
    column = np.repeat([0.0, 1, 2, 5], [10, 40, 30, 20])
    child = noise.describe(column, np.ones(100, bool))
    chances = np.exp(fit(child, predictors(100, shape)).log_likelihood)
    assert chances[[0, 10, 50, 80]].sum() == pytest.approx(1, abs=1e-4)


def test_laplace_agrees_with_importance_sampling():
    """With only a level, a scale and a slope free, and no amplitude to learn."""
    random = np.random.default_rng(0)
    x = random.normal(size=ROWS)
    columns = np.stack([basis.standardise(c) for c in (x, x + random.normal(size=ROWS))])
    terms = basis.family_terms([0], [], curved=False)
    variance = np.where(np.isin(range(basis.MOST_TERMS), (0, 1, 4)), terms.variance, 1e-10)
    terms = terms._replace(variance=variance.astype(np.float32), group=0 * terms.group)
    used = np.ones(ROWS, np.float32)
    child = noise.describe(columns[1], used > 0)

    @jax.jit
    def evidence(table, child, terms):
        found = laplace.log_evidence(table, 0, child, used, terms)
        return found.log_evidence - child.shape_bonus(found.residuals, used)

    slope, level = np.polyfit(*columns, 1)
    centre = np.array([level, np.log(np.std(columns[1] - slope * columns[0])), slope])
    draws, prior = centre + 0.04 * random.normal(size=(4000, 3)), variance[[0, 1, 4]]
    z = (columns[1] - draws[:, :1] - draws[:, 2:] * columns[0]) / np.exp(draws[:, 1:2])
    regular = np.exp(-(z**2) / 2 - draws[:, 1:2]) / np.sqrt(2 * np.pi)
    log_weights = (
        np.log(regular + 1e-3 / np.pi / (1 + columns[1] ** 2)).sum(axis=1)
        - np.sum(draws**2 / prior + np.log(prior), axis=1) / 2
        + np.sum(((draws - centre) / 0.04) ** 2 / 2 + np.log(0.04), axis=1)
    )
    expected = special.logsumexp(log_weights) - np.log(4000)
    ours = evidence(basis.build_basis(columns), child, terms)
    assert float(ours) == pytest.approx(expected, abs=0.3)


NOISE = {
    "normal": lambda random: random.normal(size=ROWS),
    "heavy": lambda random: random.standard_t(3, ROWS),
    "skewed": lambda random: random.lognormal(0, 0.7, ROWS) - np.exp(0.245),
    "flat": lambda random: random.uniform(-2, 2, ROWS),
}


@pytest.mark.parametrize("shape", NOISE)
def test_a_parent_gets_the_role_that_it_has(shape):
    random = np.random.default_rng(1)
    a, b, unrelated = random.normal(size=(3, ROWS))
    y = np.sin(2 * a) + 0.4 * np.exp(0.6 * np.tanh(2 * b)) * NOISE[shape](random)
    families = [Family(3, mean, variance) for mean in range(8) for variance in range(8)]
    assert families[scorer(a, b, unrelated, y)(families).argmax()] == Family(3, 0b001, 0b010)


def test_parents_that_only_interact_are_mean_parents():
    a, b, error = np.random.default_rng(2).normal(size=(3, ROWS))
    families = [Family(2, mean, variance) for mean in range(4) for variance in range(4)]
    assert families[scorer(a, b, a * b + 0.3 * error)(families).argmax()] == Family(2, 0b11)


def test_a_mistaken_value_in_either_column_changes_little():
    x, error = np.random.default_rng(3).normal(size=(2, ROWS))
    y, families = x**2 + 0.5 * error, [Family(1), Family(1, 1), Family(1, 1, 1)]
    clean = scorer(x, y)(families)
    x[0], y[1] = -999, 1e6
    dirty = scorer(x, y)(families)
    assert dirty.argmax() == 1
    assert dirty[1] - dirty[0] == pytest.approx(clean[1] - clean[0], rel=0.05)


def test_units_and_the_order_of_rows_do_not_matter():
    random = np.random.default_rng(4)
    x, error = random.normal(size=(2, ROWS))
    y, families = np.tanh(x) + np.exp(x / 3) * error, [Family(1, 1, 1), Family(0, 2, 2), Family(0)]
    shuffled = random.permutation(ROWS)
    other = scorer(-1e200 * x[shuffled], 1e9 + 3 * y[shuffled])(families)
    np.testing.assert_allclose(other, scorer(x, y)(families), atol=0.1)


def test_rows_that_do_not_count_have_no_say():
    x, error = np.random.default_rng(5).normal(size=(2, ROWS))
    used = np.ones((4, ROWS), bool)
    used[1, :500] = False
    alone, with_x = scorer(x, np.where(used[1], error, x), used=used)([Family(1), Family(1, 1)])
    assert alone > with_x


def test_the_accelerator_path_gives_the_same_scores(monkeypatch, request):
    a, b, error = np.random.default_rng(6).normal(size=(3, ROWS))
    score, families = scorer(a, b, a * b + error), [Family(2, 3), Family(2, 3, 1), Family(0, 6, 4)]
    in_turn = score(families)

    def fit_batch(table, size, count, batch):
        return location_scale.fit_at_once(table, size, batch)

    request.getfixturevalue("short_runs")  # only now, since other tests share the CPU's program
    monkeypatch.setattr(location_scale, "fit_batch", fit_batch)
    np.testing.assert_allclose(score(families), in_turn, atol=0.1)


@given(strategies.lists(strategies.integers(-3, 30), min_size=1))
def test_equal_values_share_their_mean_rank(column):
    expected = (stats.rankdata(column) - 0.5) / len(column)
    np.testing.assert_array_equal(basis.quantile_ranks(np.array(column)), expected)


def test_every_allowed_family_fits_and_treats_its_parents_alike():
    for means, variances in np.ndindex(*np.add(basis.MOST_PARENTS, 1)):
        found = [
            basis.family_terms(list(range(means))[::step], list(range(variances))[::step])
            for step in (1, -1)
        ]
        first, second = (
            {(*sorted(f), *rest) for f, *rest in zip(*t[:4], strict=True)} for t in found
        )
        assert len(found[0].moves) == basis.MOST_TERMS
        assert first == second

"""The evidence of one variable given its parents."""

from concurrent.futures import ThreadPoolExecutor

import chex
import jax
import numpy as np
import pytest
import threadpoolctl
from hypothesis import given, strategies
from scipy import special, stats

from bcd_jax.mechanisms import basis, batches, laplace, passes, regression, terms
from bcd_jax.mechanisms.continuous import SinhArcsinh
from bcd_jax.mechanisms.families import Family
from bcd_jax.mechanisms.marginal import Marginal, Units, quantile_ranks, standardise
from bcd_jax.mechanisms.negative_binomial import NegativeBinomial
from bcd_jax.mechanisms.nominal import MOST_CLASSES, Nominal
from bcd_jax.mechanisms.ordinal import Ordinal
from bcd_jax.mechanisms.scales import Log, log_marginal_of_counts
from bcd_jax.tables.table import Column, Table

ROWS = 1000
shapes = strategies.tuples(strategies.floats(-1, 1), strategies.floats(-0.5, 0.7))
fit = jax.jit(lambda child, predictors: child.rows(predictors))


@pytest.fixture(scope="module", autouse=True)
def one_lapack_thread():
    """As in `discover`. On busy cores, the others would spin for longer than the work takes."""
    with threadpoolctl.threadpool_limits(1, "blas"):
        yield


def predictors(rows, shape, mean=0.3, log_scale=-0.2):
    return np.array([mean, log_scale, *shape], np.float32)[:, None].repeat(rows, axis=1)


def evidence_of(*columns, used=None):
    values = np.column_stack([*columns, *np.random.default_rng(9).normal(size=(3, ROWS))])[:, :4]
    intervened = np.zeros(values.shape, bool) if used is None else ~used.T
    table = Table.of(tuple(map(Column, "abcd")), values, intervened=intervened)
    return regression.RegressionEvidence(table, ThreadPoolExecutor(1)).log_evidence


@given(shapes)
def test_the_noise_is_a_density_with_the_stated_mean(shape):
    grid = np.linspace(-150, 150, 60_001, dtype=np.float32)
    found = fit(SinhArcsinh(grid, np.float32(0)), predictors(len(grid), shape))
    mass = np.exp(np.asarray(found.log_likelihood, float)) * 0.005
    assert mass.sum() == pytest.approx(1, abs=3e-3)
    assert mass @ grid == pytest.approx(0.3, abs=0.03)


@given(strategies.floats(-3, 10), strategies.floats(-5, 0.3))
def test_counts_have_the_negative_binomial_probability(log_mean, log_noise):
    shape = np.exp(-2 * log_noise)
    exact = stats.nbinom(shape, shape / (shape + np.exp(log_mean)))
    counts = exact.ppf(np.linspace(0.001, 0.999, 50))
    effect = NegativeBinomial.of(Marginal.of(np.arange(9.0)), Log(Units(), 0.5, 0.1))
    found = fit(effect.likelihood(counts), predictors(50, (0, 0), log_mean, log_noise))
    logs = found.log_likelihood + effect.log_constant(counts)
    np.testing.assert_allclose(logs, exact.logpmf(counts), rtol=2e-3, atol=3e-3)


@pytest.mark.parametrize("zeros", [0, 0.5])
def test_the_evidence_of_counts_is_a_little_below_their_true_probability(zeros):
    random, true = np.random.default_rng(0), stats.nbinom(2, 0.2)
    counts = true.rvs(ROWS, random_state=random) * (random.random(ROWS) > zeros)
    most = np.log((1 - zeros) * true.pmf(counts) + zeros * (counts == 0)).sum()
    assert most - 25 < log_marginal_of_counts(Marginal.of(1.0 * counts)) < most


@jax.jit
def autodiff(child, at):
    return jax.grad(lambda at: child.rows(at).log_likelihood.sum())(at)


@given(shapes)
def test_the_written_derivatives_match_autodiff(shape):
    child = SinhArcsinh(np.linspace(-3, 5, 50, dtype=np.float32), np.float32(0.1))
    at = predictors(50, shape)
    ours, plain = jax.device_get((fit(child, at).slopes, autodiff(child, at)))
    chex.assert_trees_all_close(ours[:2], plain[:2], atol=2e-3, rtol=2e-3)
    chex.assert_trees_all_close(ours[2:].sum(axis=1), plain[2:].sum(axis=1), atol=0.02, rtol=2e-3)


@given(shapes)
def test_the_levels_of_an_ordinal_column_have_probabilities_that_sum_to_one(shape):
    column = np.repeat([0.0, 1, 2, 5], [10, 40, 30, 20])
    child = Ordinal.of(Marginal.of(column)).likelihood(column)
    chances = np.exp(fit(child, predictors(100, shape)).log_likelihood)
    assert chances[[0, 10, 50, 80]].sum() == pytest.approx(1, abs=1e-4)


def test_laplace_agrees_with_importance_sampling():
    """With only a level, a scale and a slope free, and no amplitude to learn."""
    random = np.random.default_rng(0)
    x = random.normal(size=ROWS)
    columns = np.stack([standardise(c) for c in (x, x + random.normal(size=ROWS))])
    cause = basis.Curves.of(Marginal.of(columns[0]))
    free = terms.family_terms([terms.Parent(2, cause.shape)], [], terms.Child(), curved=False)
    variance = np.where(np.isin(range(terms.USUAL_TERMS), (0, 1, 4)), free.variance, 1e-10)
    free = free._replace(variance=variance.astype(np.float32), group=0 * free.group)
    used = np.ones(ROWS, np.float32)
    child = SinhArcsinh(np.float32(columns[1]), np.float32(1e-3))

    @jax.jit
    def evidence(table, child, free):
        found = laplace.fit_family(passes.Problem(table[None], 1, 0, child, used, free))
        # Normal noise gains nothing from sharp ends, so only the lumpy form is taken out.
        return found.log_evidence - child.lumpy_shape(found.residuals, used).log_bayes_factor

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
    ours = evidence(basis.stacked([cause.at(columns[0])], ROWS), child, free)
    assert float(ours) == pytest.approx(expected, abs=0.3)


def test_laplace_agrees_with_importance_sampling_for_three_levels():
    """With a level and a slope for each class, at fixed amplitudes."""
    random = np.random.default_rng(0)
    x = standardise(random.normal(size=200))
    y = np.argmax(np.outer([-1, 0, 1], x) + random.gumbel(size=(3, 200)), axis=0)
    cause, effect = basis.Curves.of(Marginal.of(x)), Nominal.of(Marginal.of(y))
    free = terms.family_terms(
        [terms.Parent(2, cause.shape)], [], terms.Child(classes=3), curved=False
    )
    free, line = free._replace(group=0 * free.group), cause.at(x)[basis.LINE]
    blocks = basis.stacked([cause.at(x)], 200).reshape(-1, 5, 40).swapaxes(0, 1)
    problem = passes.Problem(blocks, 5, 0, effect.likelihood(y), np.ones(200), free)
    found = jax.device_get(jax.jit(laplace.fit_family)(problem))

    root, prior, z = found.root[:6, :6], free.variance[:6], random.normal(size=(5000, 6))
    draws = found.coefficients[:6] + z @ root
    log_shares = special.log_softmax(draws[:, :3, None] + draws[:, 3:, None] * line, axis=1)
    log_weights = (
        log_shares[:, effect.class_of[y], np.arange(200)].sum(axis=1)
        - np.sum(draws**2 / prior + np.log(prior) - z**2, axis=1) / 2
        + np.log(root.diagonal()).sum()
    )
    expected = special.logsumexp(log_weights) - np.log(5000)
    assert float(found.log_evidence) == pytest.approx(expected, abs=0.2)
    # The weights are nearly equal only if the covariance is right too.
    assert np.std(log_weights) < 0.5


def test_the_information_of_levels_is_the_curvature_of_their_likelihood():
    random = np.random.default_rng(0)
    y, weights = np.arange(30.0) % 4, random.integers(0, 4, 30).astype(np.float32)
    design, predictor = random.normal(size=(8, 30)).astype(np.float32), np.arange(8) % 4
    child = Nominal.of(Marginal.of(y)).likelihood(y)

    def at(coefficients):
        return jax.numpy.matmul(
            np.eye(MOST_CLASSES)[:, predictor] * coefficients, design, precision="highest"
        )

    @jax.jit
    def both(coefficients):
        curvature = child.curvature(at(coefficients), weights)
        hessian = jax.hessian(lambda c: (child.rows(at(c)).log_likelihood * weights).sum())
        return child.information(curvature, design, predictor), -hessian(coefficients)

    chex.assert_trees_all_close(*both(random.normal(size=8)), atol=1e-3)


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
    assert families[evidence_of(a, b, unrelated, y)(families).argmax()] == Family(3, 0b001, 0b010)


def test_parents_that_only_interact_are_mean_parents():
    a, b, error = np.random.default_rng(2).normal(size=(3, ROWS))
    families = [Family(2, mean, variance) for mean in range(4) for variance in range(4)]
    assert families[evidence_of(a, b, a * b + 0.3 * error)(families).argmax()] == Family(2, 0b11)


def test_a_mistaken_value_in_either_column_changes_little():
    x, error = np.random.default_rng(3).normal(size=(2, ROWS))
    y, families = x**2 + 0.5 * error, [Family(1), Family(1, 1), Family(1, 1, 1)]
    clean = evidence_of(x, y)(families)
    x[0], y[1] = -999, 1e6
    dirty = evidence_of(x, y)(families)
    assert dirty.argmax() == 1
    assert dirty[1] - dirty[0] == pytest.approx(clean[1] - clean[0], rel=0.05)


def test_units_and_the_order_of_rows_do_not_matter():
    random = np.random.default_rng(4)
    x, error = random.normal(size=(2, ROWS))
    y, families = np.tanh(x) + np.exp(x / 3) * error, [Family(1, 1, 1), Family(0, 2, 2), Family(0)]
    shuffled = random.permutation(ROWS)
    other = evidence_of(-1e200 * x[shuffled], 1e9 + 3 * y[shuffled])(families)
    np.testing.assert_allclose(other, evidence_of(x, y)(families), atol=0.3)


def test_rows_that_do_not_count_have_no_say():
    x, error = np.random.default_rng(5).normal(size=(2, ROWS))
    used = np.ones((4, ROWS), bool)
    used[1, :500] = False
    alone, with_x = evidence_of(x, np.where(used[1], error, x), used=used)(
        [Family(1), Family(1, 1)]
    )
    assert alone > with_x


def test_the_accelerator_path_gives_the_same_evidence(monkeypatch, request):
    a, b, error = np.random.default_rng(6).normal(size=(3, ROWS))
    families = [Family(2, 3), Family(2, 3, 1), Family(0, 6, 4)]
    in_turn = evidence_of(a, b, a * b + error)(families)

    def fit_batch(table, blocks, size, count, batch):
        return batches.fit_at_once(table, blocks, size, batch)

    request.getfixturevalue("short_runs")  # only now, since other tests share the CPU's program
    monkeypatch.setattr(batches, "fit_batch", fit_batch)
    np.testing.assert_allclose(evidence_of(a, b, a * b + error)(families), in_turn, atol=0.1)


@given(strategies.lists(strategies.integers(-3, 30), min_size=1))
def test_equal_values_share_their_mean_rank(column):
    expected = (stats.rankdata(column) - 0.5) / len(column)
    np.testing.assert_array_equal(quantile_ranks(np.array(column)), expected)


@given(
    strategies.lists(
        strategies.tuples(strategies.integers(-3, 30), strategies.integers(1, 9)), min_size=1
    )
)
def test_weighted_quantiles_are_those_of_the_column_written_out(pairs):
    column, weights = np.array(pairs, float).T
    shares = np.linspace(0, 1, 14)
    expected = np.quantile(column.repeat(weights.astype(int)), shares)
    np.testing.assert_allclose(Marginal.of(column, weights).quantiles(shares), expected, atol=1e-9)


def test_every_allowed_family_of_numbers_fits_and_treats_its_parents_alike():
    parents = [terms.Parent(2 + 19 * i, basis.Shape(curves=basis.MOST_CURVES)) for i in range(8)]
    for means, variances in np.ndindex(*np.add(terms.MOST_PARENTS, 1)):
        found = [
            terms.family_terms(parents[:means][::step], parents[:variances][::step], terms.Child())
            for step in (1, -1)
        ]
        first, second = (
            {(*sorted(f), *rest) for f, *rest in zip(*t[:4], strict=True)} for t in found
        )
        assert len(found[0].group) == terms.USUAL_TERMS
        assert first == second

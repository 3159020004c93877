"""What every learner promises, from public names alone, and what sweeps need of some."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import key, keys
from portability import assert_portable

import bcd_jax
from bcd_jax import simulate, training
from bcd_jax.learners import CM, ENCO, MM, REGISTRY, GraphENCO, MetaTransfer, Variational
from bcd_jax.simulate import Scenario, sample_environments
from bcd_jax.sweeps.plan import make_plan
from bcd_jax.sweeps.program import chunk_arguments, chunk_function
from bcd_jax.sweeps.single import run_key

pytestmark = pytest.mark.usefixtures("short_runs")

SHORT = {"epochs": 2, "batches_per_epoch": 3, "distribution_steps": 3, "graph_steps": 4}
PAIR = Scenario(epsilon=0.5, lam=0.7)


def short(kind, **options):
    usual = kind(**options)
    return usual.replace(**{name: value for name, value in SHORT.items() if name in vars(usual)})


def experiments():
    random = np.random.default_rng(0)
    rows = random.integers(3, size=(4, 40, 3))
    rows[[0, 1, 3], :, 1] = rows[[0, 1, 3], :, 0]
    return simulate.Experiments(rows[0], rows[1:], np.array([40, 30, 0]))


def rows():
    cause, noise = np.random.default_rng(0).standard_normal((2, 200))
    return np.c_[cause, cause**2 + noise]


CONTENDERS = {
    "mm": (short(MM), PAIR),
    "cm": (short(CM), PAIR),
    "meta-transfer": (short(MetaTransfer), PAIR),
    "enco": (short(ENCO), PAIR),
    "enco on graphs": (short(ENCO, hidden=4), PAIR.replace(variables=3)),
    "graph enco": (short(GraphENCO, hidden=4, graphs=8), experiments()),
    "variational": (Variational(rounds=2, hidden=2), rows()),
    "poster": (Variational(rounds=7, hidden=2, poster=True), rows()),
}
every_learner = pytest.mark.parametrize("name", CONTENDERS)


@pytest.fixture(params=REGISTRY)
def learner(request):
    return short(REGISTRY[request.param])


def answer(run):
    return run.answer if hasattr(run, "answer") else run.edge_probabilities[..., 0, 1].sum()


@every_learner
def test_a_run_of_a_batch_equals_that_run_alone_under_the_users_optimiser(name):
    usual, data = CONTENDERS[name]

    def run(key, rate, data):
        return usual.replace(optimizer=optax.sgd(rate, momentum=0.5)).run(key, data)

    many = jax.jit(jax.vmap(run, (0, 0, None)))
    batch = jax.device_get(many(keys(3), jnp.array([0.3, 0.3, 0]), data))
    first, second, still = (jax.tree.map(lambda x, at=at: x[at], batch) for at in range(3))
    alone = jax.jit(run)(keys(3)[1], 0.3, data)
    chex.assert_trees_all_close(second.history, alone.history, atol=1e-4)
    # Adam makes whole steps of rounding, in a weight that has next to no effect.
    chex.assert_trees_all_close(second.params, alone.params, atol=0.03)
    assert answer(second) == pytest.approx(float(answer(alone)), abs=1e-3)
    chex.assert_tree_all_finite((batch.history, batch.params))
    assert answer(first) != answer(second)
    untrained = {"graph enco": 0.25, "variational": 0.9975}.get(name, 0.5)
    assert answer(still) == pytest.approx(untrained, abs=1e-4)


@pytest.mark.parametrize(
    "name",
    [
        n if n in ("cm", "graph enco") else pytest.param(n, marks=pytest.mark.slow)
        for n in CONTENDERS
    ],
)
def test_an_answer_has_its_true_slope_by_the_learning_rate(name):
    usual, data = CONTENDERS[name]
    if name == "variational":  # Adam's first step has the size of its rate, whatever the gradient
        usual = usual.replace(optimizer=optax.sgd(0.3))

    @jax.jit
    @jax.value_and_grad
    def by_rate(rate):
        return answer(usual.replace(learning_rate=rate).run(key(), data))

    (low, _), (_, slope), (high, _) = jax.device_get(list(map(by_rate, (0.0099, 0.01, 0.0101))))
    assert slope != 0
    # Where the draws pass gradients straight through, they do so here too.
    tolerance = 0.9 if isinstance(usual, Variational) else 0.1
    assert slope == pytest.approx((high - low) / 0.0002, rel=tolerance, abs=2e-3)


@every_learner
def test_every_learner_trains_in_the_one_loop(name, monkeypatch):
    def run_phase(*_):
        raise ZeroDivisionError

    monkeypatch.setattr(training, "run_phase", run_phase)
    usual, data = CONTENDERS[name]
    with pytest.raises(ZeroDivisionError):
        jax.eval_shape(lambda: usual.run(key(), data))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (CM, {"gate": "Hard"}),
        (MM, {"learning_rate": -1}),
        (MetaTransfer, {"reset": "never"}),
        (GraphENCO, {"optimizer": optax.adam}),
        (Variational, {"variance_weight_penalty": -1}),
    ],
)
def test_a_bad_option_is_refused_on_construction(kind, options):
    with pytest.raises(bcd_jax.InputError, match=f"`{next(iter(options))}` must"):
        kind(**options)


def test_a_learner_is_a_pytree_of_any_leaves():
    axes = jax.tree.map(lambda _: 0, CM(gate="hard"))
    assert (axes.learning_rate, axes.gate) == (0, "hard")


def test_many_runs_in_chunks_are_those_of_vmap():
    cm = short(CM)
    chunked = training.run_many(cm.run, keys(5), PAIR, chunk_size=2)
    whole = jax.jit(jax.vmap(cm.run, (0, None)))(keys(5), PAIR)
    chex.assert_trees_all_close(chunked.params, whole.params, atol=1e-4)


def test_codes_that_are_bad_under_jit_give_no_probabilities():
    usual, data = CONTENDERS["graph enco"]
    assert np.isnan(jax.jit(usual.run)(key(), data.replace(categories=2)).edge_probabilities).all()


@jax.jit
def beliefs(learner, key, scenario):
    return learner.run(key, scenario).belief


@pytest.mark.slow
def test_jit_and_no_jit_agree(learner):
    eager = learner.run(key(), Scenario(epsilon=0.5, lam=0.7)).belief
    chex.assert_shape(eager, (learner.epochs,))
    jitted = beliefs(learner, key(), Scenario(epsilon=0.5, lam=0.7))
    chex.assert_trees_all_close(eager, jitted, atol=1e-4)


def test_a_run_in_a_sweep_equals_that_run_alone(learner):
    swept = bcd_jax.sweep(learner, epsilon=[0.5, 2], lam=[0, 0.7], runs=5, seed=3, progress=False)
    for epsilon, lam, run in [(0.5, 0.7, 0), (2.0, 0.0, 4), (2.0, 0.7, 4)]:
        alone = beliefs(learner, run_key(3, run), Scenario(epsilon=epsilon, lam=lam))
        found = swept["belief"].sel(epsilon=epsilon, lam=lam, run=run)
        np.testing.assert_allclose(found, alone, atol=1e-4)


@pytest.mark.parametrize("categories", [2, pytest.param(50, marks=pytest.mark.slow)])
def test_beliefs_are_probabilities_at_the_extremes(learner, categories):
    grid = {"epsilon": [0.001, 1, 1000], "lam": [0, 0.5, 1], "runs": 2, "categories": categories}
    result = bcd_jax.sweep(learner.replace(epochs=30), **grid, progress=False)
    assert ((result["belief"] >= 0) & (result["belief"] <= 1)).all()
    assert ((result["answer"] >= 0) & (result["answer"] <= 1)).all()
    assert result["belief"].std() > 0
    assert np.isfinite(result["entropy_asymmetry"]).all()


def test_the_chunk_exports_for_accelerators_without_the_cpus_tricks(learner):
    arguments = chunk_arguments(make_plan(learner, lam=0.5), width=4)(np.arange(4))
    for module in assert_portable(chunk_function(tuple(jax.devices()[:1])), *arguments).values():
        assert "stablehlo.while" in module
        assert "optimization_barrier" not in module


def test_every_learner_meets_the_same_pair_and_stores_its_result(learner, tmp_path):
    result = bcd_jax.sweep(learner, lam=0.5, runs=2, progress=False, out=tmp_path)
    pair = sample_environments(run_key(0, 1), Scenario(), 0).pair
    expected = bcd_jax.biases.entropy_asymmetry(pair)
    np.testing.assert_allclose(result["entropy_asymmetry"][0, :, 1], expected, atol=1e-5)
    assert set(result) == {"belief", "answer", "entropy_asymmetry", *learner.extras}
    assert bcd_jax.load_sweep(tmp_path).identical(result)

"""What every learner promises, and what those in the registry promise to sweeps."""

from collections.abc import Callable
from typing import NamedTuple

import chex
import jax
import numpy as np
import pytest
from helpers import key, keys
from portability import assert_portable

import bcd_jax
from bcd_jax import training
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.learners import REGISTRY
from bcd_jax.learners.base import Options
from bcd_jax.learners.variational.learner import Variational
from bcd_jax.learners.variational.problem import Problem
from bcd_jax.simulate import Scenario, sample_environments
from bcd_jax.sweeps.plan import make_plan
from bcd_jax.sweeps.program import chunk_arguments, chunk_function, run_key

pytestmark = pytest.mark.usefixtures("short_runs")

SHORT = {"epochs": 2, "batches_per_epoch": 3, "distribution_steps": 3, "graph_steps": 4}


def shortened(name):
    usual = REGISTRY[name]()
    return usual.replace(**{name: value for name, value in SHORT.items() if name in vars(usual)})


@pytest.fixture(params=REGISTRY)
def learner(request):
    return shortened(request.param)


class Contender(NamedTuple):
    options: Options
    history: Callable  # from the options and a key, to a number for each of two rounds


@pytest.fixture(params=[*REGISTRY, "variational", "poster"])
def contender(request):
    if request.param in REGISTRY:
        scenario = Scenario(epsilon=0.5, lam=0.7)
        return Contender(shortened(request.param), lambda one, key: one.run(key, scenario).belief)
    columns = np.random.default_rng(0).standard_normal((2, 200), np.float32)
    start = np.zeros(2, np.float32), np.zeros((2, 2, 2), np.float32)
    problem = Problem(columns, columns < 2, Constraints.none(2), *start)
    options = Variational(rounds=2, hidden=2, poster=request.param == "poster")
    return Contender(options, lambda one, key: one.run(key, problem).history)


def test_the_defaults_pass_their_own_checks(contender):
    assert contender.options.checked() == contender.options


def test_every_learner_trains_in_the_one_loop(contender, monkeypatch):
    class InTheLoopError(Exception):
        pass

    def run_phase(*_):
        raise InTheLoopError

    monkeypatch.setattr(training, "run_phase", run_phase)
    with pytest.raises(InTheLoopError):
        jax.eval_shape(contender.history, contender.options, key())


@pytest.mark.slow
def test_a_run_depends_on_its_key_and_not_on_those_beside_it(contender):
    run = jax.jit(jax.vmap(contender.history, (None, 0)))
    first, second = (run(contender.options, keys(3)[np.array(pair)]) for pair in ([0, 1], [2, 0]))
    chex.assert_shape(first, (2, 2))
    chex.assert_tree_all_finite(first)
    chex.assert_trees_all_close(first[0], second[1], atol=1e-4)
    assert (first[0] != first[1]).any()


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
    expected = jax.vmap(bcd_jax.biases.entropy_asymmetry)(pair)
    np.testing.assert_allclose(result["entropy_asymmetry"][0, :, 1], expected, atol=1e-5)
    assert set(result) == {"belief", "answer", "entropy_asymmetry", *learner.extras}
    assert bcd_jax.load_sweep(tmp_path).identical(result)

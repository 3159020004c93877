"""Discovery's programs, as a GPU or a TPU would get them. They are exported, but not compiled."""

from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from portability import assert_portable

from bcd_jax import simulate
from bcd_jax.discovery.variational import Restarts, outcome
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.learners import GraphENCO
from bcd_jax.learners.enco import masks, run
from bcd_jax.learners.enco.problem import Problem
from bcd_jax.learners.variational import learner, rounds
from bcd_jax.mechanisms import batches, passes, terms
from bcd_jax.mechanisms.columns import column_models
from bcd_jax.mechanisms.continuous import SinhArcsinh
from bcd_jax.mechanisms.hurdle import TwoParts
from bcd_jax.mechanisms.nominal import Softmax
from bcd_jax.mechanisms.ordinal import OrderedProbit
from bcd_jax.orders import chains
from bcd_jax.simulate.mean_variance import MECHANISMS
from bcd_jax.tables.table import Column, Table

COLUMNS = np.random.default_rng(0).normal(size=(3, 60)).astype(np.float32)
USED = np.ones(COLUMNS.shape, bool)
KNOWN = Constraints.none(3)
SEED = np.uint32(0)


def test_the_check_refuses_rounded_products_and_callbacks_on_the_accelerators_path():
    def off_the_cpu(function):
        return lambda x: x if jax.default_backend() == "cpu" else function(x)

    with pytest.raises(AssertionError, match="precision"):
        assert_portable(off_the_cpu(lambda x: x @ x.T), COLUMNS)
    with pytest.raises((AssertionError, ValueError, NotImplementedError)):
        assert_portable(off_the_cpu(lambda x: jax.pure_callback(np.sin, x, x)), COLUMNS)


@pytest.mark.parametrize(
    ("column", "kind"),
    [
        (COLUMNS[0], SinhArcsinh),
        (COLUMNS[0].round(), OrderedProbit),
        (COLUMNS[0] > 0, Softmax),
        (COLUMNS[0].clip(0), TwoParts),
    ],
    ids=["continuous", "ordinal", "nominal", "hurdle"],
)
def test_families_are_fitted_side_by_side(column, kind, monkeypatch):
    monkeypatch.delattr(batches, "fit_in_turn")
    (model,) = column_models(Table.of((Column("a"),), column[:, None]))
    prepared = batches.Prepared.of([model], np.float64(column)[:, None], ThreadPoolExecutor(1))
    child, weights = prepared.likelihood(0, -1), np.ones(passes.room_for(60), np.float32)
    assert isinstance(child, kind)
    parents = [terms.Parent(2, model.cause.shape)]
    one = (
        child,
        weights,
        terms.family_terms(
            parents,
            parents,
            terms.Child(model.classes, kind is TwoParts),
            [terms.StepTerm((2, 0), (0.1, np.inf))],
        ),
    )
    batch = jax.tree.map(lambda x: np.stack([x, x]), one)
    assert_portable(batches.fit_batch, prepared.on_device, 1, 0, 2, batch)


@pytest.mark.parametrize(("rows", "least"), [(1000, 128), (1_000_000, 4)])
def test_an_accelerator_gets_large_batches_that_fit_its_memory(rows, least, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    prepared = batches.Prepared(rows, None, None, [])
    assert prepared.batch_size(terms.USUAL_TERMS) >= least
    most = terms.MOST_TERMS
    assert 4 * prepared.batch_size(most) * most * (most + passes.block_rows()) < 1e9


def test_the_chains_over_orders():
    places = np.zeros((8, 6, 3), np.int32)
    sets = chains.shortlist([chains.LocalScores([], ~USED[:1, :3], np.zeros(1), None)] * 3, places)
    orders = chains.Orders.of(places.reshape(-1, 3), sets)
    assert_portable(chains.run_ladders, SEED, sets, orders, np.arange(48).reshape(6, 8))


def test_the_variational_learner():
    problem = learner.Problem(COLUMNS, USED, KNOWN, np.zeros(3), np.zeros((2, 3, 3)))

    def one_round(seed, indices, problem):
        settings = Restarts(samples=500)
        restarts, data = rounds.start(settings, seed, indices, problem)
        return outcome(settings, rounds.advance(settings, restarts, data), problem.known)

    assert_portable(one_round, SEED, np.arange(4), problem)


def test_enco_on_a_table_scores_every_mask_at_once(monkeypatch):
    monkeypatch.delattr(masks, "by_distinct_parents")
    settings, targets = GraphENCO(confounders=True, orientation_steps=2), np.arange(60) % 3 - 1
    problem = Problem.from_rows(
        COLUMNS.T > 0, targets, targets < 0, KNOWN, np.random.default_rng(0)
    )

    def first_round(seed, problem):
        return run.advance(settings, run.start(settings, seed, problem), problem)[0].params

    assert_portable(first_round, SEED, problem)


def test_the_generators_of_tables():
    def tables(seed):
        key = jax.random.key(seed)
        network = simulate.sample_network(key, simulate.sample_graph(key, "random", 3))
        models = [simulate.sample_mean_variance_model(key, 3, mechanism=m) for m in MECHANISMS]
        return simulate.sample_experiments(key, network)[0].observational, jax.tree.leaves(models)

    assert_portable(tables, SEED)

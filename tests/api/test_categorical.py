import collections
import contextlib
import itertools
import math
import tracemalloc
import types
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import seeds
from hypothesis import given, strategies

import bcd_jax
from bcd_jax import InputError, Knowledge
from bcd_jax._base import machine, progress
from bcd_jax.discovery import enco, restarts
from bcd_jax.discovery.options import ENCOOptions
from bcd_jax.files.tables.read import read_table
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.paths import closure
from bcd_jax.learners import GraphENCO
from bcd_jax.learners.enco.acyclic import draw_dag
from bcd_jax.learners.enco.networks import Conditional, with_levels
from bcd_jax.learners.enco.problem import Problem
from bcd_jax.learners.enco.structure import CERTAIN
from bcd_jax.mechanisms.counts import CountEvidence
from bcd_jax.mechanisms.families import Family, as_mask
from bcd_jax.orders.parent_sets import shortlist
from bcd_jax.orders.score_cache import LocalScores
from bcd_jax.tables.table import NOMINAL, Column, Table

POOL = ThreadPoolExecutor(1)
CHAIN = {"a": (2, ""), "b": (4, "a"), "c": (3, "b"), "d": (2, "c")}


def experiment(model, counts, seed=0):
    """Each variable has its levels and parents, and is mostly their sum, modulo its levels."""
    random = np.random.default_rng(seed)
    targets = np.repeat(list(counts), list(counts.values()))
    columns = {}
    for name, (levels, parents) in model.items():
        follows = (random.random(len(targets)) < 0.8) & (targets != name) & bool(parents)
        total = sum(columns[parent] for parent in parents) % levels
        columns[name] = np.where(follows, total, random.integers(levels, size=len(targets)))
    frame = pd.DataFrame(columns).map("level {}".format)
    return frame[random.permutation(list(model))].assign(target=targets)


def discover(frame, **options):
    return bcd_jax.discover(frame, target_column="target", **options)


def edges(posterior):
    return set(posterior.to_networkx().edges)


def true_edges(model):
    return {(parent, name) for name, (_, parents) in model.items() for parent in parents}


def counted(values, targets, prior_rows):
    columns = tuple(Column("", NOMINAL, ("",) * (most + 1)) for most in values.max(axis=0))
    intervened = targets[:, None] == np.arange(len(columns))
    return CountEvidence(Table.of(columns, values, intervened=intervened), prior_rows, POOL)


def one_row_at_a_time(values, targets, child, parents, prior_rows):
    """The evidence as a product of predictions, each from the rows before it."""
    levels = (values.max(axis=0) + 1).tolist()
    each = prior_rows / math.prod(levels[parent] for parent in parents)
    seen, total = collections.Counter(), 0.0
    for row in values[targets != child]:
        given = tuple(row[parents])
        cell = given, row[child]
        total += math.log((seen[cell] + each / levels[child]) / (seen[given] + each))
        seen.update([given, cell])
    return total


@given(seeds, strategies.sampled_from([2, 5, 100]), strategies.sampled_from([0.01, 1, 50]))
def test_bdeu_is_the_probability_of_the_rows_without_the_childs_own_experiment(seed, most, prior):
    random = np.random.default_rng(seed)
    values = random.integers(random.integers(2, most + 1, 11), size=(60, 11))
    values, targets = values[random.integers(60, size=200)], random.integers(-1, 3, 200)
    child, *others = random.permutation(11).tolist()
    sets = [others[:count] for count in (0, 1, 3, 10)]
    families = [Family(child, sum(1 << parent for parent in parents)) for parents in sets]
    expected = [one_row_at_a_time(values, targets, child, parents, prior) for parents in sets]
    np.testing.assert_allclose(
        counted(values, targets, prior).log_evidence(families), expected, rtol=1e-9
    )


def test_ten_parents_of_a_hundred_levels_need_memory_only_for_the_rows():
    values = np.random.default_rng(0).integers(100, size=(50_000, 12), dtype=np.int32)
    evidence = counted(values, np.full(50_000, -1), 1)
    family = Family(11, 2**10 - 1)
    tracemalloc.start()
    found, _ = evidence.log_evidence([family]), evidence.score_tests([family])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == pytest.approx(-50_000 * np.log(100))
    assert peak < 20e6


def test_order_gives_the_posterior_of_brute_force():
    frame = experiment({"a": (2, ""), "b": (3, "a"), "c": (2, "b")}, {"": 20, "b": 6, "c": 4})
    values = frame[["a", "b", "c"]].apply(lambda column: column.factorize()[0]).to_numpy()
    targets = frame["target"].map({"": -1, "b": 1, "c": 2}).to_numpy()
    graphs, log_weights = [], []
    for order in itertools.permutations(range(3)):
        for present in itertools.product([False, True], repeat=3):
            graph = np.zeros((3, 3), bool)
            graph[*zip(*itertools.combinations(order, 2), strict=True)] = present
            evidence = [
                one_row_at_a_time(values, targets, child, np.flatnonzero(graph[:, child]), 4)
                for child in range(3)
            ]
            graphs.append(graph)
            log_weights.append(sum(evidence) - graph.sum() * np.log(3))
    found = discover(frame, equivalent_sample_size=4, plain=True)
    assert found.kinds == ("any",)
    expected = np.average(graphs, 0, np.exp(log_weights))
    np.testing.assert_allclose(found.probabilities().loc[[*"abc"], [*"abc"]], expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_order_finds_parents_that_act_only_together(seed):
    model = dict.fromkeys("abuv", (2, "")) | dict.fromkeys("cd", (3, ""))
    model |= {"x": (2, "ab"), "y": (3, "cd"), "z": (2, "x"), "w": (2, "uv")}
    found = discover(experiment(model, {"": 1000} | dict.fromkeys(model, 100), seed), seed=seed)
    assert edges(found) == true_edges(model)
    assert not found.warnings


def test_without_interventions_order_leaves_a_direction_open_and_says_so():
    frame = experiment({"a": (2, ""), "b": (4, "a")}, {"": 500})
    found = discover(frame)
    assert found.edge_probability("a", "b") == pytest.approx(0.5, abs=0.01)
    assert "cannot be told" in found.warnings[0]
    assert edges(discover(frame, knowledge=Knowledge(before=[("b", "a")]))) == {("b", "a")}


def test_no_direction_in_a_chain_is_sure_without_interventions():
    found = discover(experiment(CHAIN | {"c": (4, "b"), "e": (2, "d")}, {"": 2000}))
    chances = found.probabilities().loc[[*"abcde"], [*"abcde"]].to_numpy()
    assert (chances + chances.T).diagonal(1).min() > 0.99
    assert chances.max() < 0.85
    np.testing.assert_allclose(found.sample()["any"].mean(axis=0), found.probabilities(), atol=0.04)


def test_order_says_when_a_variable_is_always_the_target():
    found = discover(experiment({"a": (2, ""), "b": (4, "a")}, {"a": 500}))
    assert edges(found) == {("a", "b")}
    assert "intervention on 'a'" in found.warnings[0]


def test_chains_keep_a_weak_set_of_parents_that_the_present_order_needs():
    # Variable 0 stands second, after its weak parent 1. Any set of its descendants fits better.
    needs = np.zeros((258, 10), bool)
    needs[1, 1] = True
    needs[2:, 2:] = list(itertools.product([False, True], repeat=8))
    needs = np.delete(needs, 2, axis=0)
    gains = 100.0 * needs[:, 2:].sum(axis=1) + 50 * needs[:, 1]
    scores = [LocalScores([], needs, gains, None)] + [
        LocalScores([], needs[:1], gains[:1], None)
    ] * 9
    places = np.broadcast_to([1, 0, *range(2, 10)], (8, 6, 10))
    assert as_mask(needs[1]) in shortlist(scores, places).needs[..., 0, 0].ravel()


# Each table that ENCO trains on has 5000 rows for its networks, 5000 for its graph and two
# experiments, so that all share one compilation.
@pytest.mark.parametrize(
    ("model", "counts"),
    [(CHAIN, {"b": 8000, "c": 2000}), (CHAIN | {"d": (2, "b")}, {"": 6667, "b": 3333})],
    ids=["unequal experiments alone", "one target"],
)
def test_enco_recovers_a_small_graph(model, counts):
    found = discover(experiment(model, counts), method="enco", restarts=2, epochs=12)
    assert found.kinds == ("any",)
    assert edges(found) == true_edges(model)
    assert bcd_jax.score(found, sorted(true_edges(model)))["any"].expected_shd < 0.5
    assert f"at most {found.diagnostics['spread']:.2f}" in found.notes[-1]


def test_enco_takes_no_side_effect_of_an_experiment_for_an_edge():
    frame = experiment(CHAIN | {"d": (2, "")}, {"": 2000, "a": 4000, "b": 2000})
    # The experiment on 'a' holds it at one level, and moves 'd' too, which 'a' does not cause.
    frame = frame[(frame["target"] != "a") | (frame["a"] == "level 1")]
    moved = (frame["target"] == "a") & (np.random.default_rng(0).random(len(frame)) < 0.8)
    frame = frame.assign(d=frame["d"].mask(moved, "level 1"))
    found = discover(frame, method="enco", restarts=1)
    assert edges(found) == {("a", "b"), ("b", "c")}
    assert [one.columns for one in found.findings if one.code == "poor_fit"] == [("d",)]


def test_every_sample_of_enco_obeys_knowledge_that_the_data_contradict(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    frame = experiment(CHAIN, {"a": 9900, "c": 100})
    known = Knowledge(before=[("c", "a")], forbidden=[("c", "d")], required=[("d", "a")])
    found = discover(frame, method="enco", knowledge=known, restarts=3, epochs=1)
    assert found.path_probability("a", "c") == found.edge_probability("c", "d") == 0
    assert found.edge_probability("d", "a") == 1
    assert found.expectation(lambda graph: closure(graph).diagonal().any()) == 0
    assert "fewer than 200 rows" in " ".join(found.warnings)
    assert "3 of 3 epochs" in capsys.readouterr().err


def test_ctrl_c_ends_every_restart_of_enco(monkeypatch):
    epochs = itertools.count(1)

    class Interrupted(ThreadPoolExecutor):
        def map(self, function, seeds):
            self.runs = [self.submit(function, seed) for seed in seeds]
            raise KeyboardInterrupt

    frame = experiment(CHAIN, {"b": 8000, "c": 2000})
    table, pool = read_table(frame, target_column="target"), Interrupted(2)
    monkeypatch.setattr(restarts, "cores", lambda needed: contextlib.nullcontext(pool))
    task = table, Constraints.none(4), 0, pool, lambda words: next(epochs)
    with pool, pytest.raises(KeyboardInterrupt):
        enco.find(ENCOOptions(restarts=2, epochs=100), *task)
    assert all(run.exception() is None for run in pool.runs)
    assert next(epochs) < 10


@given(seeds, strategies.sampled_from([3, 7, 25]))
def test_a_drawn_graph_is_acyclic_and_keeps_what_is_certain(seed, size):
    random = np.random.default_rng(seed)
    places = random.permutation(size)
    before = closure((places[:, None] < places) & (random.random((size, size)) < 0.2))
    required, forbidden = random.random((2, size, size)) < 0.3
    required &= before & ~forbidden
    gamma, theta = random.normal(size=(2, size, size))
    gamma += CERTAIN * (1.0 * required - forbidden)
    theta += CERTAIN * before
    dag = draw_dag(random, gamma, theta - theta.T, before)
    assert not closure(dag | before).diagonal().any()
    assert dag[required].all()
    assert not dag[forbidden].any()


def test_networks_spend_nothing_on_levels_that_a_column_lacks():
    has_level = np.arange(4) < np.array([[2], [4], [3]])
    network, inputs = Conditional(3, 4, 8), np.ones((3, 4, 1), np.float32)

    @jax.jit
    def chances():
        keys = jax.random.split(jax.random.key(0), 3)
        weights = with_levels(jax.vmap(network.init, (0, None))(keys, inputs), has_level)
        return jax.numpy.exp(jax.vmap(network.apply, (0, None))(weights, inputs))[..., 0]

    np.testing.assert_array_equal(np.asarray(chances()) > 0, has_level)


@given(seeds, strategies.lists(strategies.sampled_from([2, 7, 9000]), min_size=2, max_size=4))
def test_each_row_is_kept_once_and_every_experiment_judges_the_graph(seed, counts):
    random = np.random.default_rng(seed)
    targets = random.permutation(np.repeat(np.arange(len(counts)) - seed % 2, counts))
    values = np.c_[np.arange(len(targets)), targets + 1]
    fitted = enco._rows_to_fit(targets, random)
    problem = Problem.from_rows(values, targets, fitted, Constraints.none(2), random)
    assert len(problem.fitted)
    assert sorted([*problem.fitted[:, 0], *problem.trials[:, 0]]) == list(range(len(targets)))
    assert set(problem.targets) >= set(targets) - {-1}
    assert len(problem.targets) > 1
    np.testing.assert_array_equal(problem.fitted[:, 1] - 1, problem.fitted_targets)
    np.testing.assert_array_equal(problem.trials[:, 1] - 1, problem.targets.repeat(problem.sizes))


def test_a_batch_has_distinct_rows_of_its_own_experiment():
    targets = np.repeat([-1, 0, 1], [5, 3, 500])
    values, random = np.c_[targets, targets] + 1, np.random.default_rng(0)
    problem = Problem.from_rows(values, targets, targets < 0, Constraints.none(2), random)
    draw = jax.jit(lambda key, data: GraphENCO()._draw_trials(None, key, None, data, 6)[1:])
    drawn, (batches, weights) = jax.device_get(draw(jax.random.key(0), problem))
    np.testing.assert_allclose(weights.sum(axis=1), 1, rtol=1e-5)
    for target, rows, real in zip(drawn, batches, weights > 0, strict=True):
        assert len(set(rows[real])) == real.sum() == [3, 128][target]
        assert (problem.trials[rows, 0] == target + 1).all()


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        ({"": 50}, {"method": "enco"}, "needs interventions.*`method` order"),
        ({"a": 50}, {"method": "enco"}, "every row has the target 'a'"),
        ({"": 50, "a": 9}, {"method": "enco", "kind": "continuous"}, "categorical.*`method` order"),
        ({"": 50, "a": 9}, {"method": "enco", "restarts": 2001}, "`restarts`"),
        ({"": 50}, {"equivalent_sample_size": 0}, "`equivalent_sample_size` must"),
        ({"": 50}, {"equivalent_sample_size": 5, "kind": "continuous"}, "is for categorical"),
    ],
)
def test_what_a_method_cannot_use_is_refused(counts, options, message):
    frame = experiment(CHAIN, counts).replace(r"level ", "", regex=True)
    with pytest.raises(InputError, match=message):
        discover(frame, **options)


def test_enco_points_to_order_for_gaps_and_for_several_targets():
    frame = experiment(CHAIN, {"": 50, "a": 50})
    with pytest.raises(InputError, match="'b' has missing values: use `method` order"):
        discover(frame.assign(b=frame["b"].shift()), method="enco")
    with pytest.raises(InputError, match=r"one target a row.*`method` order"):
        discover(frame.replace({"target": {"a": "a+c"}}), method="enco")


def test_enco_refuses_experiments_of_one_row():
    frame = pd.DataFrame(np.eye(20, dtype=int)).add_prefix("x")
    with pytest.raises(InputError, match="no two rows"):
        discover(frame.assign(target=frame.columns), method="enco")


def test_enco_refuses_what_would_not_fit_in_memory(monkeypatch):
    monkeypatch.setattr(machine, "available_bytes", lambda: 1000)
    with pytest.raises(InputError, match=r"1\.0 kB is free: merge levels of 'b'"):
        discover(experiment(CHAIN, {"": 50, "a": 50}), method="enco")


def test_a_sparsity_of_zero_asks_no_price_and_none_sets_it_from_the_table():
    problem = types.SimpleNamespace(trials=np.zeros((1000, 5)))
    free, usual = (enco._settings(ENCOOptions(sparsity=price), problem) for price in (0.0, None))
    assert (free.sparsity, free.prices_misfit) == (0, False)
    assert usual.sparsity == pytest.approx(math.log(20 / 0.05) / 1000)

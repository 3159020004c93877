import functools
import itertools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from helpers import assert_mean, seeds
from hypothesis import given, strategies
from jax.random import key
from scipy.sparse import csgraph

import bcd_jax
from bcd_jax import InputError, simulate
from bcd_jax._base import machine
from bcd_jax.learners import ENCO, GraphENCO
from bcd_jax.learners.enco import acyclic, pair, structure
from bcd_jax.learners.enco.adam import entrywise_adam
from bcd_jax.learners.enco.masks import by_distinct_parents, by_every_mask
from bcd_jax.learners.enco.networks import Conditional
from bcd_jax.learners.enco.structure import Structure

BUDGET = {"epochs": 6, "distribution_steps": 300, "graphs": 30, "hidden": 32}


def random_logits(generator, channels=1):
    gamma, theta = np.float32(generator.normal(size=(2, channels, 3, 3)) / 2)
    return Structure(gamma, (theta - theta.mT)[:1])


def estimate(*arguments):
    return jax.device_get(jax.jit(structure.estimate)(*arguments))


@jax.jit
def exact_and_estimated(logits, by_parents, target):
    graphs = np.array(list(itertools.product([False, True], repeat=9))).reshape(-1, 3, 3)
    sparsity = 0.1

    def losses(masks):
        return by_parents[jnp.arange(3), (masks * jnp.array([[1], [2], [4]])).sum(axis=1)]

    def expected_loss(gamma, theta):
        """Of all variables but the target, over all graphs. θ's entries move freely here."""
        edges = structure.edge_probabilities(Structure(gamma, theta))
        chances = jnp.where(graphs, edges, 1 - edges).prod(axis=(1, 2))
        return chances @ losses(graphs) @ (np.arange(3) != target)

    def priced(gamma, theta):
        edges = structure.edge_probabilities(Structure(gamma, theta))
        return expected_loss(gamma, theta) + sparsity * jnp.sum(edges * (np.arange(3) != target))

    pull = jax.grad(expected_loss, 1)(*logits) * (np.arange(3) == target)[:, None]
    exact = Structure(jax.grad(priced)(*logits), pull - pull.mT)

    def one(key):
        masks = jax.random.uniform(key, (100, 3, 3)) < structure.edge_probabilities(logits)
        return structure.estimate(logits, masks, losses(masks), target, jnp.ones(3, bool), sparsity)

    return exact, jax.vmap(one)(jax.random.split(key(0), 4000))


@pytest.mark.parametrize("target", [0, 1, 2])
def test_the_estimators_match_exact_enumeration_on_three_variables(target):
    generator = np.random.default_rng(target)
    logits, by_parents = random_logits(generator), np.float32(generator.uniform(size=(3, 8)))
    exact, (found, shares) = jax.device_get(exact_and_estimated(logits, by_parents, target))
    assert_mean(found.existence, exact.existence)
    assert_mean(found.orientation, exact.orientation)
    assert not found.existence[..., target].any()
    touches = (np.arange(3) == target) | (np.arange(3) == target)[:, None]
    np.testing.assert_array_equal(shares.orientation[0, 0], touches)


def test_an_edge_in_every_mask_or_in_none_gets_no_gradient():
    generator = np.random.default_rng(0)
    logits, losses = random_logits(generator), generator.random((5, 3))
    masks = np.triu(np.ones((5, 3, 3), bool), 1)
    found, _ = estimate(logits, masks, losses, 0, np.ones(3, bool), 0.1)
    assert not any(part.any() for part in found)


def test_shares_for_untargeted_pairs_and_for_the_two_channels():
    generator = np.random.default_rng(0)
    logits = random_logits(generator, channels=2)
    masks, losses = generator.random((40, 3, 3)) < 0.5, generator.random((40, 3))
    found, shares = estimate(logits, masks, losses, 0, np.array([True, False, False]), 0)
    assert shares.orientation[0, 1, 2] == pytest.approx(0.1)
    assert found.orientation[0, 1, 2] == -found.orientation[0, 2, 1] != 0
    assert shares.existence.tolist() == [
        [[0, 1, 1], [0, 0, 0], [0, 0, 0]],
        [[0, 0, 0], [0, 1, 1], [0, 1, 1]],
    ]


@pytest.fixture(scope="module")
def adams():
    both = entrywise_adam(0.1, 0.99), optax.adam(0.1, b2=0.99)
    return [adam._replace(init=jax.jit(adam.init), update=jax.jit(adam.update)) for adam in both]


@given(seeds)
def test_each_entry_of_the_adam_is_an_ordinary_adam_on_its_own_steps(adams, seed):
    generator, (ours, plain) = np.random.default_rng(seed), adams
    slopes, shares = generator.normal(size=(8, 1, 2)), generator.choice([0, 0.1, 1], (8, 1, 2))
    state, states = ours.init(np.zeros((1, 2))), [plain.init(np.zeros(()))] * 2
    for slope, share in zip(slopes, shares, strict=True):
        step, state = jax.device_get(ours.update(slope, state, shares=share))
        for entry in range(2):
            expected = 0
            if share[0, entry]:
                expected, states[entry] = plain.update(slope[0, entry], states[entry])
            assert step[0, entry] == pytest.approx(share[0, entry] * float(expected), abs=1e-5)


def test_channels_keep_their_own_means_and_share_the_square():
    adam = entrywise_adam(1.0, 0.5)
    update = jax.jit(adam.update)
    _, state = update(np.full(2, 3.0), jax.jit(adam.init)(np.zeros(2)), shares=np.array([1.0, 0]))
    step, _ = update(np.full(2, -1.0), state, shares=np.array([0, 1.0]))
    np.testing.assert_allclose(step, [0, 1 / np.sqrt((0.25 * 9 + 0.5) / 0.75)], rtol=1e-5)


@functools.partial(jax.jit, static_argnums=0)
def plain_losses(network, networks, values, masks):
    def one(mask):
        log_p = jax.vmap(network.apply)(networks, mask.T[:, :, None, None] * values)
        return -(log_p * values).sum(axis=1).mean(axis=1)

    return jax.vmap(one)(masks)


def setting(variables):
    generator, network = np.random.default_rng(0), Conditional(variables, 4, 8)
    rows = generator.integers(4, size=(50, variables))
    values = np.float32(rows.T[:, None] == np.arange(4)[:, None])
    networks = jax.tree.map(
        lambda x: np.float32(generator.normal(size=(variables, *x.shape)) / 3),
        jax.eval_shape(network.init, key(0), values),
    )
    masks = (generator.random((23, variables, variables)) < 0.4) & ~np.eye(variables, dtype=bool)
    return network, networks, rows, values, masks


@pytest.mark.parametrize("losses", [by_distinct_parents, by_every_mask])
def test_sharing_work_between_masks_changes_no_loss(losses):
    network, networks, _, values, masks = setting(5)
    found = jax.jit(losses, static_argnums=0)(network, networks, values, np.full(50, 1 / 50), masks)
    chex.assert_trees_all_close(found, plain_losses(network, networks, values, masks), atol=1e-5)


def test_counts_stand_in_for_the_rows_of_a_pair():
    network, networks, rows, values, masks = setting(2)

    @jax.jit
    def losses(networks):
        frequencies = jnp.zeros((4, 4, 1)).at[tuple(rows.T)].add(1 / 50)
        trial = pair.Trial(None, None, pair.losses_by_edge(network, networks, frequencies)[0])
        return ENCO()._losses(network, None, None, trial, masks)

    expected = plain_losses(network, networks, values, masks)
    chex.assert_trees_all_close(losses(networks), expected, atol=1e-5)


def test_a_pairs_examples_are_masked_at_the_edge_probabilities():
    joint = np.array([[0.1, 0.2], [0.3, 0.4]], np.float32)
    logits = Structure(np.array([[[0, 1.0], [-1, 0]]]), np.array([[[0, 0.5], [-0.5, 0]]]))

    @jax.jit
    def draw(logits, data):
        counts = ENCO()._draw_examples(key(0), {"graph": logits}, data, 2000)
        return structure.edge_probabilities(logits), counts

    edges, counts = jax.device_get(draw(logits, pair.PairData(np.log(joint), None)))
    for child, (own_first, edge) in enumerate([(joint, edges[1, 0]), (joint.T, edges[0, 1])]):
        expected = np.c_[edge * own_first, (1 - edge) * own_first.sum(axis=1)]
        assert_mean(counts[:, child], 128 * expected)


def test_an_edge_into_the_only_target_stays_exactly_undecided():
    final = bcd_jax.sweep("enco", lam=[0, 1], runs=16, progress=False).isel(epoch=-1)
    assert (final["belief"].sel(lam=1) == 0.5).all()
    assert (final["reverse_existence"].sel(lam=0) == 0.5).all()
    assert (final["answer"] > 0.5).all()


def test_final_beliefs_match_the_original_classes(reference):
    rows = pd.read_csv(reference / "enco_bivariate.csv").to_dict("records")
    assert len(rows) == 6
    names = {"gamma12": "belief", "theta12": "orientation", "gamma21": "reverse_existence"}
    for row in rows:
        result = bcd_jax.sweep(
            "enco", epsilon=row["epsilon"], lam=row["lambda"], runs=64, progress=False
        )
        for theirs, ours in names.items():
            mean, sem = row[f"sigmoid_{theirs}_mean"], row[f"sigmoid_{theirs}_sem"]
            assert float(result[ours][..., -1].mean()) == pytest.approx(mean, abs=0.08 + 2 * sem)


def experiments(adjacency, seed=0, rows=300):
    network = simulate.sample_network(key(seed), np.asarray(adjacency), categories=5)
    return jax.device_get(
        simulate.sample_experiments(
            key(seed + 1), network, observational_rows=3000, rows_per_target=rows
        )
    )


@pytest.mark.parametrize("options", [{}, {"orientation_steps": 100, "epochs": 10}], ids=str)
@pytest.mark.slow
def test_a_small_graph_is_recovered(options):
    data, truth = experiments(simulate.sample_graph(key(0), "bidiag", 5))
    found = GraphENCO(**{**BUDGET, **options}).fit(data)
    np.testing.assert_array_equal(found.dag, truth)
    np.testing.assert_allclose(found.orientation + found.orientation.T, 1, atol=1e-5)


@pytest.mark.slow
def test_only_the_real_rows_of_only_some_targets_are_used():
    data, truth = experiments(simulate.sample_graph(key(0), "chain", 4))
    middle = truth.any(axis=0) & truth.any(axis=1)
    counts = np.zeros(4, int)
    counts[middle] = [300, 100]
    padding = np.arange(300) >= counts[:, None]
    rows = np.where(padding[..., None], -7, data.interventional)
    found = GraphENCO(**BUDGET).fit(simulate.Experiments(data.observational, rows, counts))
    np.testing.assert_array_equal(found.dag, truth)


@pytest.mark.slow
def test_a_hidden_common_cause_is_scored_and_gets_no_edge():
    generator = np.random.default_rng(0)

    def rows(count, target):
        """0 ← hidden → 1 → 2, each a noisy copy."""
        hidden, noise = generator.integers(3, size=count), generator.integers(3, size=(3, count))
        copies = (generator.random((3, count)) < 0.7) & (np.arange(3) != target)[:, None]
        x0, x1 = np.where(copies[:2], hidden, noise[:2])
        return np.stack([x0, x1, np.where(copies[2], x1, noise[2])], axis=1)

    intervened = np.stack([rows(512, target) for target in range(3)])
    data = simulate.Experiments(rows(3000, -1), intervened, np.full(3, 512))
    found = GraphENCO(**{**BUDGET, "epochs": 12}, confounders=True).fit(data)
    assert np.argwhere(found.confounding >= 0.35).tolist() == [[0, 1], [1, 0]]
    assert np.argwhere(found.edges).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"counts": np.zeros(2, int)}, "needs interventions"),
        ({"counts": np.array([9, 1])}, "`counts`"),
        ({"observational": np.full((4, 2), np.nan)}, "whole numbers"),
        ({"observational": np.array([[0, -1]])}, "column 1"),
        ({"interventional": np.zeros((3, 2, 2), int)}, "`interventional`"),
    ],
)
def test_bad_tables_are_refused(change, message):
    data = simulate.Experiments(np.eye(2, dtype=int), np.zeros((2, 3, 2), int), np.full(2, 3))
    with pytest.raises(InputError, match=message):
        GraphENCO().fit(data.replace(**change))


def test_codes_too_high_for_the_memory_are_refused(monkeypatch):
    monkeypatch.setattr(machine, "available_bytes", lambda: 10**8)
    data = simulate.Experiments(np.array([[0, 40_000]]), np.zeros((2, 3, 2), int), np.full(2, 3))
    with pytest.raises(InputError, match="the highest code is 40000"):
        GraphENCO().fit(data)


@given(seeds, strategies.sampled_from([3, 7, 12, 30]))
def test_the_acyclic_graph_is_one_and_ignores_column_order(seed, size):
    generator = np.random.default_rng(seed)
    theta, exists = generator.normal(size=(size, size)), generator.random((size, size)) < 0.5
    theta -= theta.T
    dag = acyclic.make_acyclic(exists, theta)
    assert csgraph.connected_components(dag, connection="strong")[0] == size
    assert not (dag & ~exists).any()
    shuffle = np.ix_(*[generator.permutation(size)] * 2)
    np.testing.assert_array_equal(
        acyclic.make_acyclic(exists[shuffle], theta[shuffle]), dag[shuffle]
    )


@pytest.mark.parametrize("size", [3, 8, 20])
def test_a_ring_loses_only_its_weakest_edge(size):
    ring = np.roll(np.eye(size, dtype=bool), 1, axis=1)
    theta = 5.0 * ring
    theta[1, 2] = 0.5
    expected = ring.copy()
    expected[1, 2] = False
    np.testing.assert_array_equal(acyclic.make_acyclic(ring, theta - theta.T), expected)


@given(seeds)
def test_the_order_of_a_small_group_is_the_best_of_all(seed):
    scores = np.random.default_rng(seed).normal(size=(5, 5))
    orders = np.array(list(itertools.permutations(range(5))))
    totals = np.triu(scores[orders[:, :, None], orders[:, None]], 1).sum(axis=(1, 2))
    assert acyclic.best_order(scores) == orders[totals.argmax()].tolist()

"""The sums and chains over orders, against enumeration."""

import itertools

import jax
import numpy as np
import pytest
from helpers import seeds
from hypothesis import given, settings
from scipy import special

from bcd_jax import Knowledge
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.paths import closure
from bcd_jax.mechanisms.families import Family, as_flags
from bcd_jax.mechanisms.mechanism import Evidence
from bcd_jax.orders import parent_sets
from bcd_jax.orders.chains import Chains
from bcd_jax.orders.equivalence import even_out
from bcd_jax.orders.exact import Exact
from bcd_jax.orders.infer import infer
from bcd_jax.orders.score_cache import LocalScores, ScoreCache


def inferred(evidence, known, seed, samples=1000, sweeps=200, use_chains=False):
    random = np.random.default_rng(seed)
    orders = Chains(random, known.before, sweeps) if use_chains else Exact(random)
    return infer(ScoreCache(evidence, known), random, orders, samples)


class Foreseeing(Evidence):
    """Its estimates are the true changes."""

    used = np.ones((1, 1))

    def score_tests(self, families):
        def with_each_toggled(child, mean, variance, *form):
            bits = [1 << index for index in range(self.variables)]
            toggled = [Family(child, mean ^ bit, variance) for bit in bits]
            return toggled + [Family(child, mean, variance ^ bit) for bit in bits]

        return [
            (self.of(with_each_toggled(*one)) - self.of([one])).reshape(2, -1) for one in families
        ]

    def log_evidence(self, families):
        return self.of(families)

    def additive(self):
        return None

    def abridged(self, random):
        return None


class Arbitrary(Foreseeing):
    """A random evidence for every family."""

    most_parents, reversible = (8, 8), np.False_

    def __init__(self, variables, seed):
        self.variables, shape = variables, (variables, 2**variables, 2**variables)
        self.table = 2.5 * np.random.default_rng(seed).normal(size=shape)

    def of(self, families):
        return np.array([self.table[family[:3]] for family in families])


class Planted(Foreseeing):
    """An evidence that rises with each edge of a hidden DAG, and less so with its reverse."""

    most_parents, reversible = (8, 8), np.False_

    def __init__(self, variables, seed):
        random = np.random.default_rng(seed)
        self.variables, order = variables, random.permutation(variables)
        dag = np.triu(random.random((variables,) * 2) < 2 / variables, 1)[np.ix_(order, order)]
        self.gains = np.where(dag, 30 + random.exponential(3, dag.shape), np.where(dag.T, 30, -2))

    def of(self, families):
        children, means, variances, *_ = zip(*families, strict=True)
        mean, variance = (as_flags(masks, len(self.gains)) for masks in (means, variances))
        return np.sum(mean * self.gains.T[list(children)] - 3 * variance, axis=1)


def enumerated(evidence, known):
    """Every order, and in it every pair of graphs, one at a time."""
    variables = len(known.before)
    total, weighted = 0, np.zeros((3, variables, variables))
    for order in itertools.permutations(range(variables)):
        place = np.argsort(order)
        if (known.before & (place[:, None] > place)).any():
            continue
        pairs = np.argwhere(place[:, None] < place)
        bits = np.array(list(itertools.product((0, 1), repeat=2 * len(pairs))), bool)
        graphs = np.zeros((len(bits), 3, variables, variables), bool)
        graphs[:, :2, pairs[:, 0], pairs[:, 1]] = bits.reshape(len(bits), 2, -1)
        graphs[:, 2] = graphs[:, 0] | graphs[:, 1]
        broken = (graphs[:, :2] & ~known.allowed).any((1, 2, 3))
        broken |= (known.required & ~graphs).any((1, 2, 3))
        mean, variance = np.einsum("gkij,i->kgj", graphs[:, :2], 2 ** np.arange(variables))
        logs = evidence.table[np.arange(variables), mean, variance].sum(axis=1)
        weights = ~broken * np.exp(logs) / variables ** bits.sum(axis=1)
        total, weighted = total + weights.sum(), weighted + np.tensordot(weights, graphs, 1)
    return weighted / total


KNOWLEDGE = [
    Knowledge(),
    Knowledge(before=[("c", "a")], forbidden=[("b", "c", "mean")], required=[("b", "a")]),
]


@pytest.mark.parametrize("variables", [3, 4])
@pytest.mark.parametrize("knowledge", KNOWLEDGE, ids=["free", "known"])
@pytest.mark.parametrize(("use_chains", "tolerance"), [(False, 1e-4), (True, 0.03)])
@settings(max_examples=3)
@given(seeds)
def test_sums_and_chains_match_enumeration(variables, knowledge, use_chains, tolerance, seed):
    evidence, known = Arbitrary(variables, seed), Constraints.of(knowledge, "abcd"[:variables])
    found = inferred(evidence, known, seed, samples=5000, sweeps=800, use_chains=use_chains)
    expected = enumerated(evidence, known)
    np.testing.assert_allclose(found.probabilities, expected, atol=tolerance)
    np.testing.assert_allclose(found.samples.mean(axis=1), expected[:2], atol=0.05)


def test_the_sums_of_the_chains_are_the_plain_ones_over_thousands_of_nats():
    random, variables = np.random.default_rng(0), 40
    needs = random.random((variables, 50, variables)) < 0.05
    logs = random.normal(size=(variables, 50)) * random.choice([1, 3000], (variables, 50))
    logs -= logs.max(axis=1, keepdims=True)
    scores = [LocalScores([], *own, None) for own in zip(needs, logs, strict=True)]
    too_late = random.random((variables, 12, variables)) < np.linspace(0, 1, 12)[:, None]
    words = np.moveaxis(parent_sets.as_words(too_late), -1, 0)
    sets = parent_sets.shortlist(scores, np.zeros((8, 6, variables), int))
    found = jax.jit(parent_sets.log_sums)(sets, np.arange(variables), words)
    allowed = ~(too_late[:, :, None] & needs[:, None]).any(axis=-1)
    expected = special.logsumexp(np.where(allowed, logs[:, None], -np.inf), axis=-1)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-4)
    np.testing.assert_allclose(parent_sets.plain_log_sums(sets, words), expected, 1e-5, 1e-4)


def test_chains_agree_with_the_exact_sum_on_ten_variables():
    evidence, known = Planted(10, 0), Constraints.none(10)
    exact, sampled = (inferred(evidence, known, 0, use_chains=use) for use in (False, True))
    assert exact.chains is None
    np.testing.assert_allclose(sampled.probabilities, exact.probabilities, atol=0.05)


@pytest.mark.slow
def test_chains_keep_known_orders_beyond_one_word_of_bits():
    evidence, names = Planted(34, 1), list(map(str, range(34)))
    cause, effect = np.argwhere(evidence.gains[32:] > 30)[0] + (32, 0)
    known = Constraints.of(Knowledge(before=[(effect, cause)]), names)
    found = inferred(evidence, known, 0, samples=50, sweeps=24, use_chains=True)
    for union in found.samples.any(axis=0):
        assert not closure(union | known.before).diagonal().any()
    linked = found.probabilities[2] + found.probabilities[2].T > 0.5
    np.testing.assert_array_equal(linked, evidence.gains > 0)
    assert found.probabilities[2, effect, cause] > 0.99


def test_a_family_is_weighed_once():
    asked = []

    class Counting(Planted):
        def log_evidence(self, families):
            asked.extend(families)
            return super().log_evidence(families)

    found = inferred(Counting(10, 2), Constraints.none(10), 0)
    assert len(set(asked)) == len(asked) == found.families
    assert Family(0) in asked


class Hub(Foreseeing):
    """Variable 0 is the effect of 1 to 5, but that pays only once four of them are its parents."""

    most_parents, reversible = (8, 0), np.False_
    variables = 6

    def of(self, families):
        def of_one(child, mean, *_):
            if child == 0:
                return 60.0 * mean.bit_count() * (mean.bit_count() > 3)
            return 40.0 * (mean & 1)

        return np.array([of_one(*family) for family in families])


def test_the_search_turns_many_edges_that_only_help_together():
    found = inferred(Hub(), Constraints.none(6), 0)
    assert found.probabilities[2, 1:, 0].min() > 0.99


def evened(graph, knowledge=None, reversible=True):
    known = Constraints.of(knowledge or Knowledge(), "abcde"[: len(graph)], ["any"])
    graphs, reversible = np.stack([graph] * 2000), np.broadcast_to(reversible, graph.shape)
    return even_out(np.random.default_rng(0), graphs, 1.0 * graph, reversible, known)


def test_each_variable_of_a_chain_is_its_source_equally_often():
    graphs, chances = evened(np.eye(5, k=1, dtype=bool))
    np.testing.assert_allclose(chances.diagonal(1), [0.2, 0.4, 0.6, 0.8], atol=0.03)
    np.testing.assert_allclose(graphs.mean(axis=0), chances, atol=0.04)
    assert graphs.sum(axis=1).max() == 1


def test_colliders_experiments_and_knowledge_keep_their_directions():
    chain, collider = np.eye(3, k=1, dtype=bool), np.array([[0, 1, 0], [0, 0, 0], [0, 1, 0]], bool)
    np.testing.assert_array_equal(evened(collider)[1], collider)
    np.testing.assert_array_equal(
        evened(chain, reversible=np.outer(*[[0, 1, 1]] * 2) > 0)[1], chain
    )
    graphs, chances = evened(chain, Knowledge(before=[("a", "c")]))
    assert not (graphs[:, 2, 1] & graphs[:, 1, 0]).any()
    assert chances[0, 1] == pytest.approx(0.5, abs=0.03)

import itertools

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from posteriors import (
    doubtful_posterior,
    graph_of,
    names_for,
    posterior_of,
    random_dag,
    random_posterior,
    random_samples,
    randoms,
    sizes,
)

from bcd_jax import InputError, NumericalError
from bcd_jax.graphs.metrics import shd
from bcd_jax.graphs.selection import select

ABC = ["a", "b", "c"]
EMPTY = np.zeros((1, 3, 3), bool)


@given(randoms, sizes)
def test_the_selected_graphs_share_an_order_with_the_knowledge(random, size):
    before = random_dag(random, size, 0.2)
    posterior = random_posterior(random, names_for(size), before=before)
    mean, variance, union = (posterior.selected(kind).to_numpy() for kind in posterior.kinds)
    np.testing.assert_array_equal(union, mean | variance)
    assert nx.is_directed_acyclic_graph(nx.DiGraph(union | before))


@given(randoms, sizes)
def test_the_selection_does_not_lean_on_column_order(random, size):
    samples, names = random_samples(random, size, count=4), names_for(size)
    order = random.permutation(size)
    shuffled = {kind: graphs[:, order][:, :, order] for kind, graphs in samples.items()}
    first, second = posterior_of(samples), posterior_of(shuffled, [names[i] for i in order])
    for kind in first.kinds:
        assert first.selected(kind).equals(second.selected(kind).loc[names, names])


@settings(max_examples=15)
@given(randoms)
def test_no_dag_has_a_lower_expected_shd_when_no_cycle_is_in_the_way(random):
    samples = np.triu(random.random((9, 3, 3)) < 0.5, 1)
    samples[:, 0, 1], samples[:, 1, 0] = random.integers(3, size=9) == [[0], [1]]
    cells = (np.reshape(bits, (3, 3)) for bits in itertools.product([False, True], repeat=9))
    dags = (graph for graph in cells if not (graph & graph.T).any())
    least = min(sum(shd(graph, sample) for sample in samples) for graph in dags)
    selected = posterior_of({"any": samples}).selected().to_numpy()
    assert sum(shd(selected, sample) for sample in samples) == least


def test_the_weakest_edge_of_a_cycle_is_left_out():
    probability = np.array([[0, 0.9, 0], [0, 0, 0.6], [0.7, 0, 0]])
    found = select(ABC, {"any": probability})["any"]
    np.testing.assert_array_equal(found, graph_of(ABC, "ab", "ca"))


def test_an_edge_of_doubtful_direction_is_selected_and_rounding_does_not_direct_it():
    probability = np.array([[0, 0.4 + 1e-9], [0.4, 0]])
    assert select(["b", "a"], {"any": probability})["any"].tolist() == [[0, 0], [1, 0]]


@pytest.mark.parametrize(
    ("mean", "variance", "kind"),
    [(0.6, 0.1, "mean"), (0.25, 0.45, "variance"), (0.35, 0.45, "both"), (0.3, 0.3, "mean")],
)
def test_an_edge_gets_each_kind_that_is_likely_given_the_edge(mean, variance, kind):
    edge = graph_of(ABC, "ab")
    chances = {"mean": mean * edge, "variance": variance * edge, "any": 0.6 * edge}
    posterior = posterior_of({"mean": EMPTY, "variance": EMPTY}, ABC, probabilities=chances)
    assert list(posterior.to_networkx().edges(data="kind")) == [("a", "b", kind)]
    assert posterior.edge_probability("a", "b", "variance") == variance


@given(randoms, sizes)
def test_every_view_of_a_posterior_agrees(random, size):
    samples = random_samples(random, size)
    posterior = posterior_of(samples)
    samples["any"] = samples["mean"] | samples["variance"]
    edges, network = posterior.edges(), posterior.to_networkx().edges(data=True)
    assert len(edges) == 3 * size * (size - 1)
    for kind, rows in edges.groupby("kind"):
        matrix = rows.pivot(index="cause", columns="effect", values="probability").fillna(0)
        np.testing.assert_allclose(matrix, samples[kind].mean(axis=0))
        assert matrix.equals(posterior.probabilities(kind))
        chosen = rows.loc[rows["selected"], ["cause", "effect", "probability"]]
        key = "probability" if kind == "any" else f"{kind}_probability"
        drawn = {
            (a, b, e[key]) for a, b, e in network if kind == "any" or e["kind"] in (kind, "both")
        }
        assert drawn == set(chosen.itertuples(index=False))
        paths = [nx.has_path(nx.DiGraph(graph), 0, 1) for graph in samples[kind]]
        assert posterior.path_probability("x0", "x1", kind) == np.mean(paths)
    only_variance = posterior.expectation(lambda mean, variance: variance & ~mean)
    np.testing.assert_allclose(
        only_variance, posterior.probabilities() - posterior.probabilities("mean"), atol=1e-12
    )


def test_draws_keep_the_two_graphs_together_and_repeat_with_the_seed():
    posterior = random_posterior(np.random.default_rng(0), names_for(5))
    drawn = posterior.sample(4000, seed=1)
    np.testing.assert_array_equal(drawn["any"], drawn["mean"] | drawn["variance"])
    np.testing.assert_allclose(drawn["any"].mean(axis=0), posterior.probabilities(), atol=0.04)
    np.testing.assert_equal(drawn, posterior.sample(4000, seed=1))
    assert (drawn["any"] != posterior.sample(4000, seed=2)["any"]).any()


def test_changing_what_a_posterior_returns_leaves_it_as_it_was():
    posterior = posterior_of({"any": graph_of(ABC, "ab")[None]}, ABC)
    posterior.sample()["any"][:] = False
    frame = posterior.probabilities()
    frame.loc["a", "b"] = 0
    assert posterior.edge_probability("a", "b") == posterior.expectation(np.sum) == 1


def test_a_categorical_posterior_has_one_kind():
    posterior = posterior_of({"any": graph_of(ABC, "cb")[None]}, ABC, method="enco")
    assert set(posterior.edges()["kind"]) == {"any"}
    assert str(posterior).splitlines()[1:] == [
        "  P(link)  P(edge)  grounds       edge",
        "     1.00     1.00  shape         c → b",
    ]
    assert repr(posterior) == "<Posterior from enco: 3 variables, 1 selected edge, 1 sample>"
    with pytest.raises(InputError, match="no separate mean graph"):
        posterior.probabilities("mean")
    with pytest.raises(InputError, match="did you mean 'a'"):
        posterior.path_probability("A", "b")


@given(randoms, sizes)
def test_a_link_is_an_edge_of_any_kind_either_way(random, size):
    posterior = random_posterior(random, names_for(size))
    either = posterior.sample()["any"] | posterior.sample()["any"].swapaxes(1, 2)
    for row in posterior.edges().itertuples():
        share = either[:, int(row.cause[1:]), int(row.effect[1:])].mean()
        assert row.link_probability == pytest.approx(share)
        assert row.link_probability == posterior.link_probability(row.effect, row.cause)
    for cause, effect, about in posterior.to_networkx().edges(data=True):
        assert about["link_probability"] == posterior.link_probability(cause, effect)
        assert (about["grounds"] == "none") == (
            round(about["probability"] / about["link_probability"], 6) < 0.75
        )


def test_the_summary_tells_a_sure_link_from_its_direction_and_lists_one_that_is_left_out():
    assert str(doubtful_posterior()).splitlines()[:-1] == [
        "Method order selected 2 edges among 4 variables, 1 of them with an open direction.",
        "  P(link)  P(edge)  P(mean)  P(variance)  moves     grounds       edge",
        "     1.00     0.60     0.60         0.00  mean      none          a — b",
        "     1.00     1.00     0.00         1.00  variance  shape         b → c",
        "Probably linked too, though no edge is selected:",
        "  P(link)  P(edge)  edge",
        "     0.60     0.30  c — d",
    ]
    long = doubtful_posterior([letter * 15 for letter in "abcd"])
    assert max(map(len, str(long).splitlines())) <= 100


def test_an_edge_that_would_close_a_cycle_is_still_listed():
    chances = {"any": np.array([[0, 0.9, 0], [0, 0, 0.6], [0.7, 0, 0]])}
    assert str(posterior_of({"any": EMPTY}, ABC, chances)).endswith("0.60     0.60  b → c")


def test_the_summary_stays_short():
    dense = posterior_of({"any": np.triu(np.ones((1, 20, 20), bool), 1)})
    assert str(dense).splitlines()[17:] == ["  and 175 more"]
    assert str(posterior_of({"any": EMPTY})) == "Method order selected 0 edges among 3 variables."


@pytest.mark.parametrize(
    "more",
    [
        {"probabilities": {"any": np.full((3, 3), np.nan)}},
        {"probabilities": {"any": 1.1 * graph_of(ABC, "ab")}},
        {"probabilities": {"any": np.eye(3)}},
        {"diagnostics": {"fit": np.float32("nan")}},
    ],
)
def test_a_run_that_went_wrong_gives_no_posterior(more):
    with pytest.raises(NumericalError, match="NaN"):
        posterior_of({"any": EMPTY}, **more)


def test_rounding_error_is_taken_off_the_probabilities():
    chances = {"any": 1.0002 * graph_of(ABC, "ab") - 0.0001}
    found = posterior_of({"any": EMPTY}, probabilities=chances).probabilities()
    np.testing.assert_array_equal(found, graph_of(ABC, "ab"))

import networkx as nx
import numpy as np
import pytest
from graph_methods import CUES, in_order_of
from scipy import stats

import bcd_jax
from bcd_jax import InputError
from bcd_jax.audits.graph_data import LEANS, Point, Simulation, random_graph


def agreement(simulation, point, bias):
    votes = []
    for run in range(20):
        graph, cases = simulation.run(run)
        in_order, places = in_order_of(CUES[bias](cases[point].frame())), cases[point].places
        votes += list(in_order[np.ix_(places, places)][graph])
    return np.mean(votes)


@pytest.mark.parametrize("data", ["continuous", "categorical"])
def test_turning_one_bias_leaves_the_others_balanced(data):
    simulation = Simulation.checked(8, data, None, None, 1)
    for point in simulation.points:
        for bias in simulation.biases:
            low, high = {"opposing": (0, 0.2), "balanced": (0.4, 0.6), "agreeing": (0.8, 1)}[
                point.lean_of(bias)
            ]
            assert low <= agreement(simulation, point, bias) <= high, (point, bias)


@pytest.mark.parametrize("variables", [3, 4, 20])
def test_every_graph_is_connected_and_in_causal_order(variables):
    for seed in range(20):
        graph = random_graph(variables, np.random.default_rng(seed))
        assert not np.tril(graph).any()
        assert nx.is_weakly_connected(nx.DiGraph(graph))


@pytest.mark.parametrize("lean", LEANS)
def test_a_continuous_table_follows_its_true_graph(lean):
    table, truth = bcd_jax.audit_table(variables=6, bias="r2", lean=lean, rows=50_000)
    order = list(nx.topological_sort(nx.DiGraph(truth)))
    table = (table - table.mean()) / table.std()
    for place, effect in enumerate(order[1:], 1):
        weights = np.linalg.lstsq(table[order[:place]], table[effect])[0]
        np.testing.assert_array_equal(abs(weights) > 0.05, truth.loc[order[:place], effect])


@pytest.mark.parametrize("bias", ["scale", "column_order"])
def test_units_and_order_are_all_that_changes_with_them(bias):
    _, cases = Simulation.checked(5, None, None, None, 0).run(0)
    one, other = (cases[Point(bias, lean)] for lean in ("opposing", "agreeing"))
    np.testing.assert_allclose(*(stats.zscore(c.values[0][:, c.places]) for c in (one, other)))


@pytest.mark.parametrize("categories", [3, 4, 7])
def test_turning_the_entropy_keeps_every_mutual_information(categories):
    def informations(case):
        codes = case.values[0][:, case.places].T
        joint = np.array([[stats.entropy(np.bincount(a * 9 + b)) for a in codes] for b in codes])
        return (joint.diagonal() + joint.diagonal()[:, None] - joint)[np.triu_indices(4, 1)]

    _, cases = Simulation.checked(4, "categorical", 50_000, categories, 0).run(0)
    opposing, agreeing = (cases[Point("entropy", lean)] for lean in ("opposing", "agreeing"))
    assert set(opposing.values.ravel()) == set(range(categories))
    assert informations(opposing).max() > 0.05
    np.testing.assert_allclose(informations(opposing), informations(agreeing), atol=0.001)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"variables": 2}, "`variables` must be at least 3"),
        ({"variables": 40, "rows": 60}, "`rows` must be at least 80"),
        ({"variables": 4, "rows": 2_000_000_000}, "memory"),
        ({"variables": 4, "data": "mixed"}, "`data` must be one of"),
        ({"variables": 4, "categories": 3}, "`categories` needs `data` categorical"),
        ({"variables": 4, "interventions": 3}, "`interventions` must be at least 8"),
        ({"variables": 4, "epochs": 3}, "`epochs` can only be an option of enco"),
        ({"variables": 4, "runs": 5}, "`runs` must be at least 20"),
        ({"variables": 4, "method": "mm"}, "must be a function"),
        ({"variables": 4, "method": lambda data, targets: 1}, "leave `variables` out"),
        ({"data": "categorical"}, "`data` needs `variables`"),
        ({}, "give the number of columns as `variables`"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        bcd_jax.audit(**{"method": lambda table: []} | arguments)

"""Made-up graphs and posteriors."""

import numpy as np
from hypothesis import strategies

from bcd_jax import Posterior
from bcd_jax._base.findings import Finding
from bcd_jax.discovery.result import Result
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.grounds import final_grounds
from bcd_jax.graphs.knowledge import Constraints

ODD_NAMES = ["=1+1", "<b>x</b>", 'a"b', "$x_1$", "a,b", "温度", "'=x", "a\\", "&amp;", "NA"]

randoms = strategies.integers(0, 2**31 - 1).map(np.random.default_rng)
sizes = strategies.integers(2, 7)


def names_for(size):
    return [f"x{index}" for index in range(size)]


def random_dag(random, size, density=0.4):
    place = random.permutation(size)
    return (place[:, None] < place) & (random.random((size, size)) < density)


def random_samples(random, size, count=12):
    """Draws from three pairs of graphs with different orders, so that they disagree."""
    unions = np.stack([random_dag(random, size, 0.7) for _ in range(3)])
    kinds = random.integers(3, size=unions.shape)
    rows = random.integers(3, size=count)
    return {"mean": (unions & (kinds != 0))[rows], "variance": (unions & (kinds != 1))[rows]}


def posterior_of(samples, names=None, probabilities=None, before=None, warnings=(), **more):
    """With the grounds of a table without knowledge or interventions."""
    names = names or names_for(next(iter(samples.values())).shape[-1])
    graphs = GraphDistribution.from_samples(names, samples, probabilities, before)
    known, targets = Constraints.none(len(names)), np.zeros((1, len(names)), bool)
    grounds = final_grounds(graphs, known, targets)
    more.setdefault("findings", tuple(Finding("poor_fit", (), sentence) for sentence in warnings))
    more = {"method": "order", "config": {"seed": 0}, **more, "notes": tuple(more.get("notes", ()))}
    return Posterior(Result(graphs=graphs._replace(grounds=grounds), **more))


def random_posterior(random, names, **more):
    return posterior_of(random_samples(random, len(names)), names, **more)


def doubtful_posterior(names="abcd", **more):
    """The first two are surely linked, 0.6 to 0.4, and the second moves the variance of the third.

    The last two are linked with 0.6, which their directions share evenly.
    """
    mean, variance = np.zeros((2, 10, 4, 4), bool)
    mean[:6, 0, 1] = mean[6:, 1, 0] = variance[:, 1, 2] = mean[:3, 2, 3] = mean[3:6, 3, 2] = True
    return posterior_of({"mean": mean, "variance": variance}, list(names), **more)


def graph_of(names, *edges):
    graph = np.zeros((len(names), len(names)), bool)
    for cause, effect in edges:
        graph[names.index(cause), names.index(effect)] = True
    return graph


def contents(posterior):
    """All that a result holds, in a form that `numpy.testing.assert_equal` can compare."""
    result = posterior._result
    table = result.source.table
    rows = table and (table.columns, table.values, table.intervened, table.weights, table.context)
    return vars(result) | {"source": result.source._replace(table=rows)}

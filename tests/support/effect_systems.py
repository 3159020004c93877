"""Systems in which an intervention can really be made, and posteriors that several files share."""

import functools

import numpy as np
import pandas as pd

import bcd_jax
from bcd_jax.effects.model import Model
from bcd_jax.effects.study import Study
from bcd_jax.effects.treatment import Treatment
from bcd_jax.files.tables.read import read_table
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.mechanisms.columns import column_models

ROWS = 1000  # as in most tests, which then share compilations
SOILS = np.array(["clay", "loam", "sand"])


def discover(table, *order, **arguments):
    knowledge = bcd_jax.Knowledge(tiers=[[name] for name in order])
    return bcd_jax.discover(table, knowledge=knowledge, progress=False, **arguments)


def study_of(frame, values):
    """Of the last column by the last but one. The order is known, so no search is needed."""
    table, last = read_table(frame), len(frame.columns) - 1
    known = Constraints.of(bcd_jax.Knowledge(tiers=[[name] for name in frame]), table.names)
    empty = np.zeros((200, last + 1, last + 1), bool)
    graphs = GraphDistribution.from_samples(table.names, {"mean": empty, "variance": empty})
    causes, random = [one.cause for one in column_models(table)], np.random.default_rng(0)
    model = Model(table, 1.0 * table.weights, known, graphs, causes, (), 1.0 + empty[0], 0, random)
    pair = np.array(list(map(Treatment(model, last - 1).read, values)))
    return Study(model, [model.as_observed], last - 1, last, pair, pair)


def farm(rows=ROWS, seed=0, **settings):
    """Rain confounds the dose and the crop. Shade moves only the crop's spread."""
    random, table = np.random.default_rng(seed), {}

    def put(name, values):
        table[name] = np.full(rows, settings[name]) if name in settings else values
        return table[name]

    rain, shade = put("rain", random.normal(size=rows)), put("shade", random.normal(size=rows))
    soil = put("soil", SOILS[random.integers(3, size=rows)])
    dose = put("dose", 0.7 * rain + random.normal(size=rows))
    mean = dose - 1.2 * rain + 1.5 * (soil == "loam") - 0.7 * (soil == "clay")
    crop = put("crop", mean + np.exp(-0.5 * shade) * random.normal(size=rows))
    put("grade", 1 + np.digitize(crop + random.logistic(size=rows), [-2, 0, 2]))
    odds = np.stack([0 * dose, 1.5 * dose, dose**2 - 1]) + random.gumbel(size=(3, rows))
    put("pest", np.array(["mite", "moth", "slug"])[odds.argmax(axis=0)])
    put("sold", np.where(crop + random.logistic(size=rows) > 0, "yes", "no"))
    return pd.DataFrame(table)


@functools.cache
def farm_posterior():
    return discover(farm(), *farm(20))


def true_rows(**settings):
    return farm(200_000, seed=1, **settings)


def stones(scale=1):
    """Simpson's paradox in counts: B looks better, and is 10 points worse at either size."""
    cells = [("small", "A", 100, 0.9), ("small", "B", 300, 0.8), ("large", "A", 300, 0.5)]
    rows = [
        (size, treatment, result, round(scale * count * share))
        for size, treatment, count, cured in [*cells, ("large", "B", 100, 0.4)]
        for result, share in [("cured", cured), ("ill", 1 - cured)]
    ]
    return pd.DataFrame(rows, columns=["size", "treatment", "result", "n"])


def holds(figure, truth, slack=0.0):
    return figure.low - slack <= truth <= figure.high + slack

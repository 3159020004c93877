"""Tables of labels without experiments: counts alone, beside the default's choice of a model."""

import itertools
from collections.abc import Iterator

import networkx as nx
import numpy as np
import pandas as pd

import bcd_jax
from benchmarks.categorical import sample

Tables = Iterator[tuple[pd.DataFrame, np.ndarray]]


def of_the_audit() -> Tables:
    for run in range(200, 224):
        table, graph = bcd_jax.audit_table(variables=6, data="categorical", run=run)
        yield table, np.asarray(graph, bool)


def of_networks() -> Tables:
    names = "asia", "survey", "sachs", "child", "insurance"
    for name, rows in itertools.product(names, (500, 3000)):
        frame, graph = sample(name, seed=rows)
        table = frame.drop(columns="target").head(rows)
        table = table.loc[:, table.nunique() > 1]
        yield table, nx.to_numpy_array(graph, list(table), weight=None) > 0


def tally(table: pd.DataFrame, truth: np.ndarray, plain: bool) -> dict[str, float]:
    posterior = bcd_jax.discover(table, nominal=list(table), plain=plain, progress=False)
    chances = posterior.probabilities().to_numpy()
    sure, linked = chances > 0.9, chances + chances.T > 0.5
    return {
        "edges": truth.sum(),
        "links found": np.sum(linked & truth),
        "false links": np.sum(linked & ~(truth | truth.T)) / 2,
        "sure": sure.sum(),
        "sure and true": np.sum(sure & truth),
        "squared error": np.sum((chances - truth) ** 2),
    }


def main() -> None:
    totals = {}
    for suite, tables in {"audit": of_the_audit, "networks": of_networks}.items():
        for model, plain in {"counts": True, "default": False}.items():
            totals[suite, model] = pd.DataFrame(tally(*one, plain) for one in tables()).sum()
    print(pd.DataFrame(totals).T.round(1).to_string())


if __name__ == "__main__":
    main()

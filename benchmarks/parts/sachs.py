"""The two tables of Chikahara's poster, on the observational rows of Sachs et al."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd

import bcd_jax
from benchmarks.parts.known_graphs import DATA
from benchmarks.parts.outside_methods import OURS

ROWS = (100, 200, 853)
SHARES = (0, 0.25, 0.5)
# SHD and F1 at each number of rows.
PUBLISHED = {
    "MC3": ((22.6, 0.19), (20.3, 0.20), (18.9, 0.14)),
    "DDS": ((17.6, 0.20), (16.6, 0.20), (15.0, 0.28)),
    "ICDH": ((20.0, 0.21), (17.5, 0.22), (14.5, 0.27)),
    "HOST": ((16.1, 0.19), (15.0, 0.33), (13.5, 0.38)),
    "proposed": ((16.0, 0.20), (14.9, 0.31), (13.7, 0.36)),
    "proposed +25%": ((14.9, 0.34), (14.8, 0.35), (13.4, 0.37)),
    "proposed +50%": ((13.2, 0.36), (13.2, 0.36), (13.1, 0.45)),
}
PUBLISHED_MEK_TO_ERK = (0.585, 0.592, 0.620)


def sort_by_variance(table: pd.DataFrame) -> pd.DataFrame:
    """Regress each column on those with less variance, and drop parents while BIC improves."""

    def bic(child: str, parents: list[str]) -> float:
        design = np.column_stack([np.ones(len(table)), table[parents]])
        squares = np.linalg.lstsq(design, table[child])[1].sum()
        return len(table) * np.log(squares) + len(parents) * np.log(len(table))

    order, edges = table.var().sort_values().index.tolist(), []
    for place, child in enumerate(order):
        parents = order[:place]
        while True:
            smaller = [[other for other in parents if other != gone] for gone in parents]
            best = min([parents, *smaller], key=lambda kept: bic(child, kept))
            if best == parents:
                break
            parents = best
        edges += [(parent, child) for parent in parents]
    return pd.DataFrame(edges, columns=["cause", "effect"])


def one_repeat(table: pd.DataFrame, truth: pd.DataFrame, methods: list[str], seed: int) -> list:
    """The knowledge is a random share of the pairs that a true path orders."""
    random = np.random.default_rng(seed)
    ordered = sorted(nx.transitive_closure(nx.DiGraph(truth.to_numpy().tolist())).edges)
    ordered = [ordered[index] for index in random.permutation(len(ordered))]
    results = []
    for rows in ROWS:
        sample = table.sample(rows, random_state=random)
        found = {"sort by variance": sort_by_variance(sample), "empty graph": truth[:0]}
        for method, share in itertools.product(methods, SHARES):
            knowledge = bcd_jax.Knowledge(before=ordered[: round(share * len(ordered))])
            found[f"{method} +{share:.0%}" if share else method] = bcd_jax.discover(
                sample, **OURS[method], knowledge=knowledge, seed=seed, progress=False
            )
        for name, graph in found.items():
            score = bcd_jax.score(graph, truth)["any"]
            mek = graph.edge_probability("Mek", "Erk", "variance") if name in methods else None
            scores = {"shd": score.shd, "f1": score.f1, "mek": mek}
            results.append({"name": name, "rows": rows, **scores})
    return results


def table(methods: list[str], repeats: int) -> None:
    if not DATA.is_dir():
        raise SystemExit("this needs the Sachs data: set BCD_DATA to the folder that holds sachs/")
    rows, truth = (pd.read_csv(DATA / "sachs" / f"{n}.csv") for n in ("observational", "graph"))
    results = pd.DataFrame(
        row for s in range(repeats) for row in one_repeat(rows, truth, methods, s)
    )

    def line(name: str, cells: list[str]) -> None:
        print(f"{name:26}" + "".join(f"{cell:>26}" for cell in cells))

    def spelled(values: pd.Series, digits: int) -> str:
        return f"{values.mean():.{digits}f} ± {values.sem():.{digits}f}"

    print(f"SHD / F1, as mean ± standard error of {repeats} repeats")
    line("", [f"n = {rows}" for rows in ROWS])
    for name, own in results.groupby("name", sort=False):
        line(name, [f"{spelled(at.shd, 1)} / {spelled(at.f1, 2)}" for _, at in own.groupby("rows")])
    for name, figures in PUBLISHED.items():
        line(f"published: {name}", [f"{shd:.1f} / {f1:.2f}" for shd, f1 in figures])
    print("\nThe probability of Mek → Erk in the variance graph")
    for name, own in results.dropna().groupby("name", sort=False):
        line(name, [spelled(at.mek, 3) for _, at in own.groupby("rows")])
    line("published: proposed", [f"{chance:.3f}" for chance in PUBLISHED_MEK_TO_ERK])

"""The tables of `benchmarks.outside`, and their true graphs."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.parts.known_graphs import DATA

SUITES = {
    "syntren": "outside/syntren",
    "sachs": "sachs",
    "messy": "messy",
    "chambers": "outside/chambers",
    "grandag": "outside/grandag",
    "grandag_dense": "outside/grandag_dense",
    "grandag_warped": "outside/grandag",
    "hidden": "hidden",
    "light_tunnel": "light_tunnel",
    "bnlearn": "outside/bnlearn",
    "csuite": "outside/csuite",
    "mean_variance": "mean_variance",
    "tuebingen": "outside/tuebingen",
}
# The lines that the pooled figures cover. Other people made these tables, which have no targets
# and ten columns or more.
POOLED = (
    "syntren",
    "sachs/observational",
    "chambers/lt20_reference",
    "grandag",
    "grandag_dense",
    "light_tunnel",
    "bnlearn/ecoli70",
)
_UNALIKE = ("sachs", "chambers", "bnlearn")  # suites whose tables differ too much for a mean
_NOT_TABLES = ("graph", "graph_with_cycle", "weights")
_WARPED = "grandag_warped"  # each of whose columns gets one of these, at random
_WARPS: tuple[Callable[[Any], Any], ...] = (
    np.exp,
    np.sinh,
    np.arcsinh,
    special.expit,
    lambda x: np.logaddexp(0, 2 * x),
    lambda x: x + x**3,
    lambda x: -np.exp(-x),
)
# Columns that are not variables.
_TARGET, _CONDITION = "target", "condition"


class Problem(NamedTuple):
    suite: str
    file: Path
    weight: float = 1.0  # Tübingen's pairs from one source share a weight of 1

    @property
    def name(self) -> str:
        return self.file.stem

    @property
    def label(self) -> str:
        return f"{self.suite}/{self.name}"

    @property
    def line(self) -> str:
        """The line of the results that it counts towards."""
        return self.label if self.suite in _UNALIKE else self.suite

    @property
    def names(self) -> list[str]:
        return [name for name in self._header() if name not in (_TARGET, _CONDITION)]

    def arguments(self) -> dict[str, Any]:
        """What `bcd_jax.discover` has to be told about the columns that are not variables."""
        header = self._header()
        return {
            "target_column": _TARGET if _TARGET in header else None,
            "ignore": [_CONDITION] if _CONDITION in header else [],
        }

    def table(self) -> Path | pd.DataFrame:
        if self.suite != _WARPED:
            return self.file
        random, table = np.random.default_rng(list(self.name.encode())), pd.read_csv(self.file)
        standard = (table - table.mean()) / table.std()
        return standard.apply(
            lambda x: _WARPS[random.integers(len(_WARPS))](random.uniform(0.7, 1.5) * x)
        )

    def numbers(self) -> np.ndarray:
        """For the peers, which take neither text nor targets: standardised, with text as codes."""
        if isinstance(table := self.table(), Path):
            table = pd.read_csv(table, usecols=self.names, keep_default_na=False)
        for name in table.select_dtypes(exclude="number"):
            table[name] = pd.factorize(table[name], sort=True)[0]
        values = table.to_numpy(float)
        return np.ascontiguousarray((values - values.mean(axis=0)) / values.std(axis=0))

    def truth(self) -> np.ndarray:
        """The graph of any edge, boolean [d, d] in the order of `names`."""
        if self.suite == "mean_variance":
            files = (self.file.with_suffix(f".{kind}.csv") for kind in ("mean", "variance"))
            return np.any([pd.read_csv(file).to_numpy() for file in files], axis=0)
        return self.as_matrix(self.edges())

    def edges(self) -> pd.DataFrame:
        own = self.file.with_suffix(".graph.csv")
        return pd.read_csv(own if own.is_file() else self.file.with_name("graph.csv"), dtype=str)

    def as_matrix(self, edges: pd.DataFrame) -> np.ndarray:
        names = self.names
        graph = np.zeros((len(names), len(names)), bool)
        for cause, effect in zip(edges["cause"], edges["effect"], strict=True):
            graph[names.index(cause), names.index(effect)] = True
        return graph

    def _header(self) -> list[str]:
        return pd.read_csv(self.file, nrows=0).columns.tolist()


def problems(suite: str) -> Iterator[Problem]:
    folder = DATA / SUITES[suite]
    if not folder.is_dir():
        raise SystemExit(f"{suite} needs its tables: set BCD_DATA to the folder of {SUITES[suite]}")
    listed = folder / "weights.csv"
    weights = pd.read_csv(listed, index_col="name")["weight"] if listed.is_file() else {}
    for file in sorted(folder.glob("*.csv")):
        if len(file.suffixes) == 1 and file.stem not in _NOT_TABLES:
            yield Problem(suite, file, weights.get(file.stem, 1.0))

"""The tables of a graph audit: for each run one graph, under every lean of every bias."""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.machine import require_memory
from bcd_jax.audits.graphs import systems
from bcd_jax.audits.graphs.biases import TURNED

_MOST_VARIABLES = 100
_USUAL_ROWS = {"continuous": 1000, "categorical": 2000}
_USUAL_CATEGORIES = 4


class Point(NamedTuple):
    """One bias agrees with the graph or opposes it, and all the others are balanced."""

    bias: str | None
    lean: str

    @classmethod
    def at(cls, bias: str | None, lean: str) -> "Point":
        return BALANCED if bias is None or lean == "balanced" else cls(bias, lean)

    def lean_of(self, bias: str) -> str:
        return self.lean if bias == self.bias else "balanced"


BALANCED = Point(None, "balanced")


class Case(NamedTuple):
    """A table, and where each variable of the run's graph stands in it."""

    values: np.ndarray  # [rows, d]
    places: np.ndarray  # [d]

    @property
    def names(self) -> list[str]:
        """They count the columns, and so say nothing that the order does not."""
        return [f"X{place + 1}" for place in range(len(self.places))]

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.values, columns=self.names, copy=True)

    def by_variable(self, matrix: np.ndarray) -> np.ndarray:
        """From a matrix over the table's columns."""
        return matrix[np.ix_(self.places, self.places)]


@dataclasses.dataclass(frozen=True)
class Design:
    variables: int
    data: str
    rows: int
    categories: int | None
    seed: int

    @classmethod
    def checked(cls, variables: Any, data: Any, rows: Any, categories: Any, seed: Any) -> Self:
        variables = checks.whole("variables", variables, least=3, most=_MOST_VARIABLES)
        data = checks.one_of("data", "continuous" if data is None else data, TURNED)
        # With fewer rows than columns every R² is 1.
        least = max(50, 2 * variables)
        rows = checks.whole("rows", _USUAL_ROWS[data] if rows is None else rows, least)
        if data == "categorical":
            categories = _USUAL_CATEGORIES if categories is None else categories
            categories = checks.whole("categories", categories, least=3, most=20)
        elif categories is not None:
            raise InputError("`categories` needs `data` categorical")
        one_run = 8 * rows * variables * (16 + (categories or 0))
        require_memory(one_run, "the audit's tables need", "lower `rows` or `variables`")
        return cls(variables, data, rows, categories, checks.seed(seed))

    @property
    def biases(self) -> tuple[str, ...]:
        return TURNED[self.data]

    @property
    def points(self) -> list[Point]:
        turned = (Point.at(bias, lean) for bias in self.biases for lean in systems.LEANS)
        return list(dict.fromkeys([BALANCED, *turned]))

    @property
    def usual_runs(self) -> int:
        """Small graphs have few edges, so it takes more of them to see as much."""
        return max(60, 600 // self.variables)

    def arguments(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def run(self, run: int) -> tuple[np.ndarray, dict[Point, Case]]:
        """The run's graph, boolean [d, d] in causal order, and its table at each point."""
        random = np.random.default_rng([self.seed, run])
        graph = systems.random_graph(self.variables, random)
        places = systems.ranks(graph, random)
        if self.categories:
            codes = systems.categorical_rows(graph, self.rows, self.categories, random)
            tables = {point: codes[point.lean_of("entropy")] for point in self.points}
        else:
            scales = systems.scales(graph, random)
            standardised = systems.linear_rows(graph, self.rows, random)
            tables = {
                point: standardised[point.lean_of("r2")] * scales[point.lean_of("scale")]
                for point in self.points
            }
        cases = {}
        for point, values in tables.items():
            place = places[point.lean_of("column_order")]
            cases[point] = Case(values[:, place.argsort()], place)
        return graph, cases

    def call(self, point: Point, run: int) -> str:
        """The Python that gives this table again."""
        arguments = self.arguments() | (point._asdict() if point.bias else {}) | {"run": run}
        return f"bcd_jax.audit_table({', '.join(f'{k}={v!r}' for k, v in arguments.items())})"


def audit_table(
    *,
    variables: int,
    data: str = "continuous",
    bias: str | None = None,
    lean: str = "agreeing",
    run: int = 0,
    seed: int = 0,
    rows: int | None = None,
    categories: int | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A table that `audit` gives a graph method, and its true graph as `truth.loc[cause, effect]`.

    `bias` is "scale", "r2" or "column_order" for continuous data, and "entropy" or "column_order"
    for categorical data. Its `lean` is "agreeing", "balanced" or "opposing". The biases that are
    not named are balanced.

    >>> table, truth = audit_table(variables=4, bias="column_order", lean="opposing")
    >>> table.shape, bool(np.triu(truth).any())
    ((1000, 4), False)
    """
    design = Design.checked(variables, data, rows, categories, seed)
    bias = checks.one_of("bias", bias, (None, *design.biases))
    point = Point.at(bias, checks.one_of("lean", lean, systems.LEANS))
    graph, cases = design.run(checks.whole("run", run, least=0))
    case = cases[point]
    order = case.places.argsort()
    return case.frame(), pd.DataFrame(graph[np.ix_(order, order)], case.names, case.names)

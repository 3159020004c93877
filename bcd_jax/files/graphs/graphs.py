"""What one source of graphs holds, how its names and numbers read, and how several line up."""

import dataclasses
import itertools
import math
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import require_known

# Several times the largest published networks. Scoring keeps a few matrices of that size.
MAX_VARIABLES = 5_000
MAX_EDGES = 1_000_000

TextRows = Sequence[Sequence[str]]

_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def plain(name: object) -> str:
    """One spelling for names that look the same, such as with a non-breaking space or without."""
    return re.sub(r"\s", " ", unicodedata.normalize("NFC", str(name))).strip()


def as_number(cell: str) -> float:
    """A probability or a truth value, and NaN for other text.

    None of them reaches a thousand, so a comma can only be a decimal one.
    """
    typed = unicodedata.normalize("NFKC", cell).casefold().replace(",", ".").replace("−", "-")
    try:
        return float(_WORDS.get(typed, typed))
    except ValueError:
        return math.nan


def check_size(source: str, variables: int, edges: int = 0) -> None:
    if variables > MAX_VARIABLES or edges > MAX_EDGES:
        raise InputError(
            f"{source} is past the limit of {MAX_VARIABLES:,} variables and {MAX_EDGES:,} edges"
        )


@dataclasses.dataclass(frozen=True)
class Graphs:
    source: str  # what messages call it
    names: tuple[str, ...]
    selected: dict[str, np.ndarray]  # kind → bool [d, d]
    probabilities: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    named: bool = True  # a bare matrix only numbers its variables
    ordered: bool = True  # an edge list does not keep the order of the table's columns
    complete: bool = True  # nor, unless it has every pair, the variables without edges
    notes: tuple[str, ...] = ()  # what had to be assumed
    file: Path | None = None
    form: str = (
        "drawing"  # or a list, which may be only some edges, or a matrix, which may be turned
    )
    has_lags: bool = False  # so that a pair joined both ways is feedback, and no undirected edge
    keys: tuple[str, ...] = ()  # the columns that a result took as its group and its time

    def __post_init__(self) -> None:
        if len(set(self.names)) < len(self.names) or not all(self.names):
            raise InputError(f"{self.source} needs a different name for each variable")

    def only(self, kind: str) -> Self:
        if kind not in self.selected:
            raise InputError(f"{self.source} has no {kind} graph, only: {', '.join(self.selected)}")
        chances = {key: matrix for key, matrix in self.probabilities.items() if key == kind}
        return dataclasses.replace(
            self, selected={kind: self.selected[kind]}, probabilities=chances
        )

    def without(self, names: Collection[str]) -> Self:
        kept = np.isin(self.names, list(names), invert=True) | (not self.named)
        selected, chances = (
            {kind: matrix[np.ix_(kept, kept)] for kind, matrix in matrices.items()}
            for matrices in (self.selected, self.probabilities)
        )
        others = tuple(itertools.compress(self.names, kept))
        return dataclasses.replace(self, names=others, selected=selected, probabilities=chances)

    def over(self, names: Sequence[str]) -> Self:
        """The same graphs with a row and a column for each of `names`."""
        place = {name: index for index, name in enumerate(names)}
        places = np.array([place[name] for name in self.names if self.named], int)

        def spread(matrices: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
            wide = {kind: np.zeros((len(names),) * 2, m.dtype) for kind, m in matrices.items()}
            for kind, matrix in matrices.items():
                wide[kind][np.ix_(places, places) if self.named else ...] = matrix
            return wide

        return dataclasses.replace(
            self,
            names=tuple(names),
            selected=spread(self.selected),
            probabilities=spread(self.probabilities),
        )


def common_names(sources: Sequence[Graphs]) -> tuple[str, ...]:
    """The variables that the sources are about. Those that list them all have to agree."""
    named = [graphs for graphs in sources if graphs.named]
    for whole in (graphs for graphs in named if graphs.complete):
        for other in named:
            problem = f"{other.source} names variables that {whole.source} lacks"
            require_known(other.names, whole.names, problem)
    leader = next((graphs for graphs in named or sources if graphs.ordered), None)
    for bare in (graphs for graphs in sources if not graphs.named):
        if leader is None:
            raise InputError(
                f"{bare.source} has no names, and {named[0].source} does not give their order: "
                "add a header of names to the matrix"
            )
        if len(bare.names) != len(leader.names):
            raise InputError(
                f"{bare.source} has {len(bare.names)} variables and {leader.source} has "
                f"{len(leader.names)}"
            )
    return leader.names if leader else tuple(dict.fromkeys(n for g in named for n in g.names))

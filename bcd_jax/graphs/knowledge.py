"""What is known of the graph beforehand, by name, and the same as arrays for a learner."""

import dataclasses
import itertools
import numbers
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple, Self

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import arrows, listed, quoted, require_known
from bcd_jax.graphs.kinds import KINDS, MOMENTS
from bcd_jax.graphs.paths import closure, shortest_cycle


@dataclasses.dataclass(frozen=True, kw_only=True)
class Knowledge:
    """Prior knowledge about the variables of a table, by their names.

    Attributes:
        before: Pairs (a, b), where a comes before b: no path leads from b to a.
        tiers: Groups of names, each before all later groups. A variable in no tier is free.
        forbidden: Edges (cause, effect) or (cause, effect, kind) that do not exist. The kind is
            "mean", "variance" or, by default, "any".
        required: Edges that do exist, in the same form.
        no_causes: Names that no edge leads to.
        no_effects: Names that no edge leaves.

    `dataclasses.asdict` gives a form that JSON can hold and that `Knowledge(**...)` takes back.

    >>> Knowledge(tiers=[["age"], ["dose", "pulse"]], forbidden=[("pulse", "dose")]).forbidden
    (('pulse', 'dose', 'any'),)
    """

    before: Sequence[Sequence[str]] = ()
    tiers: Sequence[Sequence[str]] = ()
    forbidden: Sequence[Sequence[str]] = ()
    required: Sequence[Sequence[str]] = ()
    no_causes: Sequence[str] = ()
    no_effects: Sequence[str] = ()

    def __post_init__(self) -> None:
        checks = {"before": _pair, "tiers": _tier, "forbidden": _edge, "required": _edge}
        for field, check in checks.items():
            entries = getattr(self, field)
            if not _is_collection(entries, ordered=field == "tiers"):
                raise InputError(f"`{field}` must be a list, got {entries!r}")
            object.__setattr__(self, field, tuple(check(field, entry) for entry in entries))
        for field in "no_causes", "no_effects":
            object.__setattr__(self, field, _names(field, getattr(self, field)))
        counts = Counter(itertools.chain(*self.tiers))
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise InputError(
                f"the knowledge puts {listed(map(quoted, repeated))} in more than one tier"
            )


def mentioned(knowledge: Knowledge) -> list[str]:
    """Every name in the knowledge."""
    edges = (edge[:2] for edge in (*knowledge.forbidden, *knowledge.required))
    groups = (
        *knowledge.before,
        *knowledge.tiers,
        *edges,
        knowledge.no_causes,
        knowledge.no_effects,
    )
    return list(dict.fromkeys(itertools.chain(*groups)))


def with_context(knowledge: Knowledge, context: Sequence[str]) -> Knowledge:
    """With no causes for the columns that were set from outside."""
    for cause, effect, _ in knowledge.required:
        if effect in context:
            raise InputError(
                f"the knowledge requires the edge {arrows(cause, effect)}, but {quoted(effect)} is "
                "in `context` and so has no causes: take it out of one of them"
            )
    return dataclasses.replace(knowledge, no_causes=(*knowledge.no_causes, *context))


class TermRows(NamedTuple):
    lags: int  # variable j at lag k is row j + k d
    free: np.ndarray  # [2, rows, d]  the terms that have no price, and are outside all limits


class Constraints(NamedTuple):
    """Knowledge as boolean arrays, row = cause.

    For a method with one graph, layer 0 of `allowed` is that graph and layer 1 is all False.
    Terms that can only be parents, such as lags, are further rows. An edge that is required between
    two variables may then have any lag.
    """

    before: np.ndarray  # [d, d]     transitive, and true of every required edge
    allowed: np.ndarray  # [2, d, d]  mean, variance
    required: np.ndarray  # [3, d, d]  mean, variance, any; the last includes the other two
    terms: TermRows | None = None

    @property
    def lags(self) -> int:
        return self.terms.lags if self.terms else 0

    @property
    def free(self) -> np.ndarray:
        return self.terms.free if self.terms else np.zeros_like(self.allowed)

    def within_a_step(self) -> Self:
        """Of the edges between variables."""
        size = len(self.before)
        required = self.required[:, :size] & (self.lags == 0)
        return type(self)(self.before, self.allowed[:, :size], required)

    @classmethod
    def none(cls, variables: int) -> Self:
        """Every edge allowed in both graphs, and none required."""
        nothing = np.zeros((variables, variables), bool)
        others = ~np.eye(variables, dtype=bool)
        return cls(nothing, np.stack([others] * 2), np.stack([nothing] * 3))

    @classmethod
    def of(cls, knowledge: Knowledge, names: Sequence[str], kinds: Sequence[str] = MOMENTS) -> Self:
        """The knowledge as arrays over `names`, for a method that finds edges of these `kinds`."""
        problem = "the knowledge names variables that the table lacks"
        require_known(mentioned(knowledge), names, problem)
        for cause, effect, kind in (*knowledge.forbidden, *knowledge.required):
            if kind not in (*kinds, "any"):
                raise InputError(
                    f"the knowledge has the {kind} edge {arrows(cause, effect)}, but categorical "
                    "variables have no mean or variance: leave out the kind"
                )
        forbidden = _by_kind(knowledge.forbidden, names)
        forbidden[2] |= _cut_off(knowledge, names)
        required = _by_kind(knowledge.required, names)
        required[2] = required.any(axis=0)
        tiers = itertools.combinations(knowledge.tiers, 2)
        orders = {
            "before": _matrix(knowledge.before, names),
            "tiers": _matrix((pair for two in tiers for pair in itertools.product(*two)), names),
            "required": required[2],
        }
        before = _consistent_order(orders, names)
        allowed = ~(forbidden[:2] | forbidden[2] | before.T | np.eye(len(names), dtype=bool))
        allowed[1] &= "variance" in kinds
        possible = np.stack([*allowed, allowed.any(axis=0)])
        for layer, row, column in np.argwhere(required & ~possible):
            edge = "edge" if KINDS[layer] == "any" else f"{KINDS[layer]} edge"
            raise InputError(
                f"the knowledge both requires and forbids the {edge} "
                f"{arrows(names[row], names[column])}"
            )
        return cls(before, allowed, required)


def _cut_off(knowledge: Knowledge, names: Sequence[str]) -> np.ndarray:
    """The edges into the variables that have no causes, and out of those that have no effects."""
    for cause, effect, _ in knowledge.required:
        if effect in knowledge.no_causes or cause in knowledge.no_effects:
            name, what = (effect, "causes") if effect in knowledge.no_causes else (cause, "effects")
            raise InputError(
                f"the knowledge requires the edge {arrows(cause, effect)}, but also says that "
                f"{quoted(name)} has no {what}: take out one of the two"
            )
    no_effects = np.array([name in knowledge.no_effects for name in names])
    return no_effects[:, None] | np.array([name in knowledge.no_causes for name in names])


def _consistent_order(orders: Mapping[str, np.ndarray], names: Sequence[str]) -> np.ndarray:
    """All that the orders imply together. A cycle is shown with the source of each step."""
    stated = np.any(list(orders.values()), axis=0)
    if cycle := shortest_cycle(stated):
        steps = list(itertools.pairwise(cycle))
        sources = [next(key for key, order in orders.items() if order[step]) for step in steps]
        raise InputError(
            "the knowledge contradicts itself with the cycle "
            f"{arrows(*(names[index] for index in cycle))} "
            f"(its steps come from: {', '.join(sources)})"
        )
    return closure(stated)


def _matrix(pairs: Iterable[Sequence[str]], names: Sequence[str]) -> np.ndarray:
    place = {name: index for index, name in enumerate(names)}
    matrix = np.zeros((len(names), len(names)), bool)
    for first, second in pairs:
        matrix[place[first], place[second]] = True
    return matrix


def _by_kind(edges: Sequence[Sequence[str]], names: Sequence[str]) -> np.ndarray:
    return np.stack([_matrix((e[:2] for e in edges if e[2] == kind), names) for kind in KINDS])


def _is_collection(value: Any, ordered: bool) -> bool:
    unfit = isinstance(value, str | bytes | Mapping) or (ordered and isinstance(value, Set))
    return isinstance(value, Iterable) and not unfit


def _words(field: str, entry: Any, form: str, lengths: Sequence[int] = ()) -> tuple[str, ...]:
    """The entry as text. Whole numbers pass, because they label the columns of many DataFrames."""
    if _is_collection(entry, ordered=bool(lengths)):
        words = tuple(entry)
        fits = not lengths or len(words) in lengths
        if fits and all(isinstance(word, str | numbers.Integral) for word in words):
            return tuple(map(str, words))
    raise InputError(f"each entry of `{field}` must be {form}, got {entry!r}")


def _names(field: str, value: Any) -> tuple[str, ...]:
    """One name or several."""
    names = list(value) if _is_collection(value, ordered=False) else [value]
    if not all(isinstance(name, str | numbers.Integral) for name in names):
        raise InputError(f"`{field}` must be a list of names, got {value!r}")
    return tuple(dict.fromkeys(map(str, names)))


def _pair(field: str, entry: Any) -> tuple[str, ...]:
    return _words(field, entry, "a pair of names (earlier, later)", [2])


def _tier(field: str, entry: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_words(field, entry, "a list of names")))


def _edge(field: str, entry: Any) -> tuple[str, ...]:
    words = _words(field, entry, "(cause, effect) or (cause, effect, kind)", [2, 3])
    cause, effect, kind = (*words, "any")[:3]
    require_known([kind], KINDS, f"`{field}` has an unknown kind of edge")
    return cause, effect, kind

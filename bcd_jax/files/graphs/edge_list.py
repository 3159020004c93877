"""A row for each edge: cause, effect and perhaps kind, probability and selected."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import arrows, listed, quoted, require_known
from bcd_jax.files.graphs.graphs import Graphs, TextRows, as_number, check_size, plain
from bcd_jax.graphs.kinds import KINDS, MOMENTS
from bcd_jax.graphs.selection import select

# Ours, bnlearn's, networkx's, and a common one in print.
_ENDS = (("cause", "effect"), ("from", "to"), ("source", "target"), ("parent", "child"))
_OPTIONAL = ("kind", "probability", "selected")


def ends_in(header: Sequence[str]) -> tuple[str, str] | None:
    """The two columns that make this the header of an edge list."""
    words = {cell.casefold() for cell in header}
    return next((ends for ends in _ENDS if words.issuperset(ends)), None)


def from_edges(edges: Collection[Sequence[Any]], source: str, kind: str) -> Graphs:
    """From pairs of names, or triples that end in a kind."""
    header = ["cause", "effect", "kind"][: max(map(len, edges), default=2)]
    rows = [header, *([plain(cell) for cell in edge] for edge in edges)]
    return parse_edge_list(rows, ("cause", "effect"), source, kind)


def parse_edge_list(rows: TextRows, ends: tuple[str, str], source: str, kind: str) -> Graphs:
    """The graphs under the header `rows[0]`. Without a column for it, all edges are of `kind`."""
    columns = _columns(rows, (*ends, *_OPTIONAL), source)
    pairs = list(zip(*(columns[end] for end in ends), strict=True))
    for cause, effect in pairs:
        if not (cause and effect):
            raise InputError(f"{source} has an edge with one end missing: {arrows(cause, effect)}")
    names = tuple(dict.fromkeys(name for pair in pairs for name in pair))
    check_size(source, len(names))
    place = {name: index for index, name in enumerate(names)}
    labels = [cell.casefold() or "any" for cell in columns.get("kind", [kind] * len(pairs))]
    require_known(labels, (*KINDS, "both"), f"{source} has an unknown kind of edge")

    def matrices(values: Sequence[float]) -> dict[str, np.ndarray]:
        found = {kind: np.zeros((len(names), len(names))) for kind in KINDS}
        stated: dict[tuple[str, ...], float] = {}
        lags = columns.get("lag", [""] * len(pairs))
        for (cause, effect), label, lag, value in zip(pairs, labels, lags, values, strict=True):
            if stated.setdefault((cause, effect, label, lag), value) != value:
                raise InputError(f"{source} has rows that disagree on {arrows(cause, effect)}")
            for layer in MOMENTS if label == "both" else [label]:
                edge = place[cause], place[effect]
                # A summary graph has a pair's likeliest lag, and no column's own past.
                found[layer][edge] = max(found[layer][edge], value * (cause != effect or not lag))
        return found

    chances = matrices(_numbers(columns, "probability", source)) if "probability" in columns else {}
    if not chances and {"strength", "direction"} <= columns.keys():
        # bnlearn's bootstrap gives the share that link a pair, and of those the share this way.
        linked, this_way = (_numbers(columns, name, source) for name in ("strength", "direction"))
        chances = matrices(np.multiply(linked, this_way).tolist())
    rated = {*labels, *MOMENTS} if "both" in labels else set(labels)
    notes = []
    if "selected" in columns:
        chosen = matrices(_numbers(columns, "selected", source))
    elif not chances:
        chosen = matrices([1.0] * len(pairs))
    else:
        notes.append(f"{source} has no column selected, so its probabilities select the edges.")
        if "lag" in columns:
            chosen = {layer: matrix > 0.5 for layer, matrix in chances.items()}
        elif set(labels) == set(KINDS):
            chosen = select(names, chances)
        else:
            chosen = {layer: select(names, {"any": chances[layer]})["any"] for layer in KINDS}
    selected = {layer: matrix.astype(bool) for layer, matrix in chosen.items()}
    split = selected["mean"] | selected["variance"]
    known: Sequence[str] = KINDS
    if "kind" not in columns:
        known = [kind]
    elif set(labels) <= {"any"}:
        known = ["any"]
    elif (selected["any"] & ~split).any():
        known = ["any"]
        notes.append(f"{source} gives the kind of only some edges, so kinds are not scored.")
    selected["any"] |= split
    return Graphs(
        source,
        names,
        {layer: selected[layer] for layer in known},
        {layer: chances[layer] for layer in known if chances and layer in rated},
        notes=tuple(notes),
        ordered=False,
        form="list",
        has_lags="lag" in columns or "time" in columns.get("grounds", ()),
        complete=len(names) > 1 and set(pairs).issuperset(itertools.permutations(names, 2)),
    )


def _columns(rows: TextRows, wanted: Sequence[str], source: str) -> dict[str, list[str]]:
    header, body = [name.casefold() for name in rows[0]], rows[1:]
    for name in wanted:
        if header.count(name) > 1:
            raise InputError(f"{source} has more than one column called {name}: keep one")
    if all(len(row) == len(header) + 1 and row[0].isdigit() for row in body):
        header = ["", *header]  # R's write.table puts no heading above its row numbers
    for row in body:
        if len(row) > len(header):
            raise InputError(
                f"{source} has more cells than columns in the row {listed(map(quoted, row))}"
            )
    return {
        name: [row[index] if index < len(row) else "" for row in body]
        for index, name in enumerate(header)
    }


def _numbers(columns: Mapping[str, list[str]], name: str, source: str) -> list[float]:
    values = [as_number(cell) for cell in columns[name]]
    for cell, value in zip(columns[name], values, strict=True):
        if not (value in (0, 1) if name == "selected" else 0 <= value <= 1):
            wanted = "true or false" if name == "selected" else "a number from 0 to 1"
            raise InputError(
                f"{source} has {quoted(cell)} in the column {name}, which takes {wanted}"
            )
    return values

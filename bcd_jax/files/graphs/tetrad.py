"""The text that Tetrad saves a graph as, which causal-learn prints too."""

import dataclasses
import re

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import quoted, require_known
from bcd_jax.files.graphs.graphs import Graphs, check_size, plain
from bcd_jax.files.graphs.marks import MarkedEdge, from_marks

_NODES, _EDGES = "graph nodes:", "graph edges:"
_NUMBER = re.compile(r"^\d+\. +")
_ARROW = re.compile(r" ([<o-])-([>o-]) ")
# After an edge come its properties, and the shares of the bootstrap's graphs in brackets.
_NO_EDGE = re.compile(r" \.\.\. ")  # a pair that only some of the bootstrap's graphs join
_REMARKS = re.compile(r" \[|(?: (?:dd|nl|pd|pl)){1,4}$")
_LONGEST_NAME = 1000


def is_tetrad(start: str) -> bool:
    return _NODES in (_trimmed(line).casefold() for line in start.splitlines())


def parse_tetrad(text: str, source: str, kind: str) -> Graphs:
    sections = _sections(text, source)
    names = _names([line for _, line in sections[_NODES]])
    check_size(source, len(names))
    known = set(names)
    edges = [
        _edge(number, line, known, source)
        for number, line in sections[_EDGES]
        if not _NO_EDGE.search(line.partition("[")[0])
    ]
    ends = (end for edge in edges for end in (edge.left, edge.right))
    require_known(ends, names, f"{source} has edges at variables that are not among its nodes")
    return dataclasses.replace(from_marks(names, edges, source, kind), ordered=True, complete=True)


def _trimmed(line: str) -> str:
    """Without what a spreadsheet would have added."""
    return plain(line).strip(' ,;"')


def _sections(text: str, source: str) -> dict[str, list[tuple[int, str]]]:
    """The numbered lines under each heading. Those of attributes and triples are not used."""
    sections: dict[str, list[tuple[int, str]]] = {}
    lines: list[tuple[int, str]] = []
    for number, line in enumerate(map(_trimmed, text.split("\n")), 1):
        if re.fullmatch(r"graph [a-z ]+:|[a-z ]{1,20} triples.*:", heading := line.casefold()):
            if heading in sections:
                raise InputError(f"{source} starts a second graph in line {number}: keep one")
            lines = sections[heading] = []
        elif line:
            lines.append((number, line))
    if not sections.get(_NODES) or _EDGES not in sections:
        raise InputError(f"{source} needs names under Graph Nodes:, and then a line Graph Edges:")
    return sections


def _names(lines: list[str]) -> list[str]:
    separator = ";" if any(";" in line for line in lines) else ","  # which older releases used
    names = (name.strip(' "') for line in lines for name in line.split(separator))
    # A latent one is in round brackets, and a selection variable in square ones.
    return [re.sub(r"^\((.+)\)$|^\[(.+)\]$", r"\1\2", name) for name in names]


def _edge(number: int, line: str, names: set[str], source: str) -> MarkedEdge:
    parts = _ARROW.split(_NUMBER.sub("", line), maxsplit=1)
    if len(parts) == 1:
        raise InputError(
            f"{source} has {quoted(line)} in line {number}, which is not an edge such as 1. a --> b"
        )
    left, left_mark, right_mark, right = map(str.strip, parts)
    if right not in names:  # a name may have brackets of its own, as for a unit
        ends = (found.start() for found in _REMARKS.finditer(right[:_LONGEST_NAME]))
        before_remarks = (right[:end].strip() for end in ends)
        right = next((name for name in before_remarks if name in names), right)
    return MarkedEdge(left, right, left_mark == "<", right_mark == ">")

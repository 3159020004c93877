"""Graphviz's DOT language, as far as it says which edges there are.

pydot would do, but it takes seconds for a thousand edges, and twice as long with each nested brace.
"""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import quoted
from bcd_jax.files.graphs.graphs import Graphs, check_size
from bcd_jax.files.graphs.marks import MarkedEdge, from_drawing

_BLANK = r"(?:\s|//.*|#.*|/\*(?s:.*?)\*/)*+"
_QUOTED = r'"(?:[^"\\]|\\(?s:.))*+"'
_TOKEN = re.compile(
    rf"{_BLANK}(?:(?P<word>-?[\w.\x80-\U0010ffff]+)|(?P<quoted>{_QUOTED})"
    r"|(?P<html><(?:[^<>]|<[^<>]*+>)*+>)|(?P<sign>->|--|.|\Z))"
)
_START = re.compile(
    rf"{_BLANK}(?:strict\s+)?(?:di)?graph\b{_BLANK}(?:{_QUOTED}|[^\s{{,;]*+){_BLANK}{{", re.I
)
_KEYWORDS = ("strict", "graph", "digraph", "subgraph", "node", "edge")
_NAME, _END = "name", ""
_MOST_NESTED = 50


def is_dot(start: str) -> bool:
    return bool(_START.match(start))


def parse_dot(text: str, source: str, kind: str) -> Graphs:
    reader = _Reader(text, source)
    reader.read()
    return from_drawing(reader.labels, reader.edges, source, kind, reader.ours)


class _Token(NamedTuple):
    kind: str  # _NAME, _END, a keyword or a sign
    text: str
    place: int


def _tokens(text: str) -> Iterator[_Token]:
    for found in _TOKEN.finditer(text):
        form = str(found.lastgroup)
        spelled, place = found[form], found.start(form)
        if form == "sign" or spelled.casefold() in _KEYWORDS:
            yield _Token(spelled.casefold(), spelled, place)
        elif form == "word":
            yield _Token(_NAME, spelled, place)
        else:
            yield _Token(_NAME, re.sub(r'\\(["\\])|\\\n', r"\1", spelled[1:-1]), place)


class _Reader:
    """A method for each rule of the grammar."""

    def __init__(self, text: str, source: str) -> None:
        self.labels: dict[str, str | None] = {}
        self.edges: list[MarkedEdge] = []
        self.ours = False
        self._text, self._source, self._tokens = text, source, _tokens(text)
        self._next = next(self._tokens)
        self._subgraphs: dict[str, dict[str, None]] = {}

    def read(self) -> None:
        self._takes("strict")
        if self._takes("digraph"):
            self._arrow = "->"
        else:
            self._need("graph")
            self._arrow = "--"
        self._takes(_NAME)
        self._block({}, 0)
        self._takes(";")
        self._need(_END)

    def _block(self, edge_defaults: dict[str, str], depth: int) -> dict[str, None]:
        """Reads statements in braces, and returns their nodes."""
        if depth > _MOST_NESTED:
            self._refuse(f"at most {_MOST_NESTED} nested braces")
        self._need("{")
        edge_defaults, nodes = dict(edge_defaults), dict[str, None]()
        while not self._takes("}"):
            if self._takes("edge"):
                edge_defaults |= self._attributes()
            elif self._takes("node") or self._takes("graph"):
                self._attributes()
            else:
                nodes |= dict.fromkeys(self._statement(edge_defaults, depth))
            self._takes(";")
        return nodes

    def _statement(self, edge_defaults: dict[str, str], depth: int) -> list[str]:
        first = self._name() if self._next.kind == _NAME else None
        if first is not None and self._takes("="):
            self._name()
            self.ours |= first == "format_version"
            return []
        groups = [self._group(edge_defaults, depth, first)]
        while self._takes(self._arrow):
            groups.append(self._group(edge_defaults, depth))
        attributes = self._attributes()
        if len(groups) == 1 and attributes.get("label", r"\N") != r"\N":  # which means the name
            self.labels |= dict.fromkeys(groups[0], attributes["label"])
        for lefts, rights in itertools.pairwise(groups):
            check_size(self._source, len(self.labels), len(self.edges) + len(lefts) * len(rights))
            about = edge_defaults | attributes
            self.edges += (self._edge(*ends, about) for ends in itertools.product(lefts, rights))
        return [node for group in groups for node in group]

    def _group(
        self, edge_defaults: dict[str, str], depth: int, first: str | None = None
    ) -> list[str]:
        """The nodes at one end of an edge: a subgraph's, or a list that may have begun."""
        if first is None and self._next.kind in ("subgraph", "{"):
            named = self._takes("subgraph") and self._next.kind == _NAME
            nodes = self._subgraphs.setdefault(self._name(), {}) if named else {}
            nodes |= self._block(edge_defaults, depth + 1)
            return list(nodes)
        listed = [self._node(self._name() if first is None else first)]
        while self._takes(","):
            listed.append(self._node(self._name()))
        return listed

    def _node(self, name: str) -> str:
        while self._takes(":"):  # a port, which only says where on the node an edge is drawn
            self._name()
        self.labels.setdefault(name, None)
        return name

    def _attributes(self) -> dict[str, str]:
        found = {}
        while self._takes("["):
            while not self._takes("]"):
                key = self._name()
                self._need("=")
                found[key] = self._name()
                if not self._takes(","):
                    self._takes(";")
        return found

    def _edge(self, left: str, right: str, about: dict[str, str]) -> MarkedEdge:
        if self.ours:  # which draw an open direction without a head, but point it the likelier way
            return MarkedEdge(left, right, kind=about.get("kind"))
        way = about.get("dir") or ("forward" if self._arrow == "->" else "none")
        head_at_left = way in ("back", "both") and _is_head(about.get("arrowtail"))
        head_at_right = way in ("forward", "both") and _is_head(about.get("arrowhead"))
        return MarkedEdge(left, right, head_at_left, head_at_right, about.get("kind"))

    def _name(self) -> str:
        name = self._need(_NAME)
        while self._takes("+"):
            name += self._need(_NAME)
        return name

    def _takes(self, kind: str) -> bool:
        if taken := self._next.kind == kind:
            self._next = next(self._tokens, self._next)
        return taken

    def _need(self, kind: str) -> str:
        token = self._next
        if not self._takes(kind):
            self._refuse({_NAME: "a name", _END: "the end of the file"}.get(kind, kind))
        return token.text

    def _refuse(self, wanted: str) -> NoReturn:
        line = self._text.count("\n", 0, self._next.place) + 1
        found = f"has {quoted(self._next.text)}" if self._next.kind else "ends"
        raise InputError(f"{self._source} {found} in line {line}, where DOT takes {wanted}")


def _is_head(shape: str | None) -> bool:
    """causal-learn and Tetrad draw a tail as none, and a circle as odot."""
    return shape not in ("none", "odot")

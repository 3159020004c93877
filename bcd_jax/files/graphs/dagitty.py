"""The text of dagitty, as its web page and its R package show it, and bnlearn's model strings."""

import dataclasses
import itertools
import re

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import listed, quoted
from bcd_jax.files.graphs.graphs import Graphs, check_size, plain
from bcd_jax.files.graphs.marks import MarkedEdge, from_marks
from bcd_jax.graphs.paths import closure

# It may stand in a call of R's, or below a comment.
_START = re.compile(r"(?im)^(?:[^\n{]{0,80}[('\"])?[^\w\n]{0,8}(?:dag|pdag|mag|pag)\s*\{")
_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_TOKEN = re.compile(
    rf"(?P<skip>[\s;,]+|[\w.]++\s*+=\s*+(?:{_QUOTED}|[\w.]+))|(?P<edge>[<@]?--?[>@]|[<@]--?|--)"
    rf"|(?P<name>{_QUOTED}|[\w.%]+)|(?P<about>\[(?:{_QUOTED}|[^][\"])*+\])|(?P<brace>[{{}}])|(?s:.)"
)
_LATENT = re.compile(r"[\[,\s](latent|unobserved)\b")
_NODE = r"\[([^][|]+)(?:\|([^][]*))?\]"


def is_dagitty(start: str) -> bool:
    return bool(_START.search(start))


def parse_dagitty(text: str, source: str, kind: str) -> Graphs:
    """A path through latent variables alone becomes an edge, and those variables are left out."""
    nodes: dict[str, None] = {}
    edges: list[MarkedEdge] = []
    latent: set[str] = set()
    # In the innermost braces: the names so far, the latest name or group, and an edge from that.
    inside: list[str] = []
    latest: list[str] = []
    edge, is_statement, outer = "", False, []
    for token in _TOKEN.finditer(text, start.end() if (start := _START.search(text)) else 0):
        word, group = token[0], None
        if token["name"]:
            group = [re.sub(r"\\(.)", r"\1", word[1:-1]) if word[0] == '"' else word]
            nodes[group[0]] = None
        elif word == "{":
            outer.append((inside, latest, edge))
            inside, latest, edge = [], [], ""
            check_size(source, len(outer))
        elif word == "}" and not edge:
            if not outer:
                graph = from_marks(list(nodes), edges, source, kind)
                return _without_latent(graph, sorted(map(plain, latent)))
            group, (inside, latest, edge) = list(dict.fromkeys(inside)), outer.pop()
        elif token["edge"] and latest and not edge:
            edge = word
        elif token["about"]:
            latent.update(latest if is_statement and _LATENT.search(word) else ())
        elif not token["skip"]:
            line = text.count("\n", 0, token.start()) + 1
            raise InputError(f"{source} has {quoted(word)} in line {line}, where dagitty has none")
        if group is not None:
            check_size(source, len(nodes), len(edges) + len(latest) * len(group))
            pairs = itertools.product(latest, group) if edge else ()
            edges += [MarkedEdge(*pair, edge[0] == "<", edge[-1] == ">") for pair in pairs]
            inside += group
            latest, edge, is_statement = group, "", not edge
    raise InputError(f"{source} lacks the brace that closes its graph")


def _without_latent(graph: Graphs, latent: list[str]) -> Graphs:
    if not latent:
        return graph
    ((kind, edges),) = graph.selected.items()
    hidden = np.isin(graph.names, latent)
    among = closure(edges[np.ix_(hidden, hidden)]) | np.eye(hidden.sum(), dtype=bool)
    through = edges[:, hidden].astype(np.float32) @ among @ edges[hidden] > 0
    shown = listed(map(quoted, latent))
    note = f"{graph.source} marks {shown} as latent. Only a path through that counts, as an edge."
    joined = {kind: edges | through & ~np.eye(len(edges), dtype=bool)}
    return dataclasses.replace(graph, selected=joined, notes=(*graph.notes, note)).without(latent)


def is_model_string(start: str) -> bool:
    """R may print it in quotes, and over several lines."""
    return bool(re.search(r"\[[^][|]*+\](?:\r?\n\s*+)?\[[^][]*+\]", start)) and "|" in start


def parse_model_string(text: str, source: str, kind: str) -> Graphs:
    """Such as [a][b|a][c|a:b], which names every variable."""
    text = re.sub(r"\s*\n\s*", "", re.sub(r"(?m)^\s*(#.*|\[1\] )", "", text))
    if not (whole := re.fullmatch(rf"[^][]*+((?:{_NODE})++)[^][]*+", text)):
        raise InputError(f"{source} is not one model string, such as [a][b|a][c|a:b]")
    check_size(source, whole[1].count("["), whole[1].count(":"))
    families = re.findall(_NODE, whole[1])
    names = [name for name, _ in families]
    edges = [MarkedEdge(one, name) for name, each in families for one in each.split(":") if one]
    if strangers := {edge.left for edge in edges} - set(names):
        raise InputError(f"{source} has the parent {quoted(min(strangers))}, which is not a node")
    return dataclasses.replace(from_marks(names, edges, source, kind), complete=True)

"""Graphs of networkx, and the GraphML that it reads."""

import io
import re
import warnings
from typing import TYPE_CHECKING
from xml.etree.ElementTree import ParseError

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import escaped
from bcd_jax.files.graphs.graphs import Graphs
from bcd_jax.files.graphs.marks import MarkedEdge, from_drawing, from_marks

if TYPE_CHECKING:
    import networkx as nx


def is_graphml(start: str) -> bool:
    return start.lstrip().startswith("<") and bool(re.search(r"<graphml\b", start))


def parse_graphml(content: bytes, source: str, kind: str) -> Graphs:
    import networkx as nx

    try:
        with warnings.catch_warnings(action="ignore"):  # about ports and types, which go unused
            graph = nx.read_graphml(io.BytesIO(content))
    except (ParseError, nx.NetworkXError) as error:
        raise InputError(f"{source} cannot be read as GraphML: {escaped(str(error))}") from error
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{source} is damaged GraphML") from error
    labels = {node: about.get("name", about.get("label")) for node, about in graph.nodes.items()}
    return from_drawing(labels, _edges(graph), source, kind, "format_version" in graph.graph)


def from_networkx(graph: "nx.Graph", source: str, kind: str) -> Graphs:
    return from_marks(list(map(str, graph)), _edges(graph), source, kind)


def _edges(graph: "nx.Graph") -> list[MarkedEdge]:
    return [
        MarkedEdge(str(left), str(right), head_at_right=graph.is_directed(), kind=stated)
        for left, right, stated in graph.edges(data="kind")
    ]

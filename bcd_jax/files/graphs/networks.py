"""Graphs of networkx, and the GraphML and GML that it reads."""

import io
import re
import warnings
from typing import TYPE_CHECKING
from xml.etree import ElementTree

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
            graph = nx.read_graphml(io.BytesIO(_all_directed(content)))
    except (ElementTree.ParseError, nx.NetworkXError) as error:
        raise InputError(f"{source} cannot be read as GraphML: {escaped(str(error))}") from error
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{source} is damaged GraphML") from error
    return _from_file(graph, source, kind)


def _all_directed(content: bytes) -> bytes:
    """With each undirected edge both ways, since networkx refuses a graph that has both sorts."""
    root = ElementTree.fromstring(content)
    for graph in root.findall(".//{*}graph"):
        usual = str(graph.get("edgedefault") == "directed").lower()
        graph.set("edgedefault", "directed")
        for edge in graph.findall("{*}edge"):
            if edge.attrib.pop("directed", usual) in ("false", "0"):
                ends = {"source": edge.attrib["target"], "target": edge.attrib["source"]}
                ElementTree.SubElement(graph, edge.tag, ends).extend(edge)
    return bytes(ElementTree.tostring(root))


def is_gml(start: str) -> bool:
    return bool(re.search(r"(?m)^\W{0,3}graph\s*\[\s*[a-zA-Z]+\s+[^\s=]", start))


def parse_gml(text: str, source: str, kind: str) -> Graphs:
    import networkx as nx

    # It takes only ASCII, and a pair's second edge only in a multigraph.
    spelled = text.encode("ascii", "xmlcharrefreplace").decode()
    if "multigraph" not in spelled:
        spelled = re.sub(r"(?m)^\s?graph\s*\[", "graph [ multigraph 1 ", spelled, count=1)
    try:
        return _from_file(nx.parse_gml(spelled, label="id"), source, kind)
    except nx.NetworkXError as error:
        raise InputError(f"{source} cannot be read as GML: {escaped(str(error)[:200])}") from error
    except (AttributeError, LookupError, RecursionError, TypeError) as error:
        raise InputError(f"{source} is damaged GML") from error


def _from_file(graph: "nx.Graph", source: str, kind: str) -> Graphs:
    labels = {
        str(node): about.get("name", about.get("label")) for node, about in graph.nodes.items()
    }
    return from_drawing(labels, _edges(graph), source, kind, "format_version" in graph.graph)


def from_networkx(graph: "nx.Graph", source: str, kind: str) -> Graphs:
    return from_marks(list(map(str, graph)), _edges(graph), source, kind)


def _edges(graph: "nx.Graph") -> list[MarkedEdge]:
    return [
        MarkedEdge(str(left), str(right), head_at_right=graph.is_directed(), kind=stated)
        for left, right, stated in graph.edges(data="kind")
    ]

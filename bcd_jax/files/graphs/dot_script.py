"""The script of dot.py: Graphviz reads DOT on standard input, and this prints its graph as JSON.

It uses the bare bindings, since `AGraph` would decode the text again by the graph's `charset`.
"""

import itertools
import json
import sys
from collections.abc import Callable, Iterator
from typing import Any

from pygraphviz import graphviz as gv

_EDGE_ATTRIBUTES = "dir", "arrowtail", "arrowhead", "kind", "style"


def _each(first: Callable[..., Any], following: Callable[..., Any], *of: Any) -> Iterator[Any]:
    try:
        item = first(*of)
        while item is not None:
            yield item
            item = following(of[0], item)
    except StopIteration:
        return


def _attribute(item: Any, name: str) -> str:
    return (gv.agget(item, name.encode()) or b"").decode()


def _name(node: Any) -> str:
    return (gv.agnameof(node) or b"").decode()


def _edge(edge: Any) -> list[str]:
    ends = _name(gv.agtail(edge)), _name(gv.aghead(edge))
    return [*ends, *(_attribute(edge, name) for name in _EDGE_ATTRIBUTES)]


def _listing(most_edges: int) -> dict[str, Any]:
    """Beyond `most_edges`, it stops counting and lists none."""
    graph = gv.agread(sys.stdin.buffer, None)
    body = gv.agfstsubg(graph)
    nodes = list(_each(gv.agfstnode, gv.agnxtnode, graph))
    edges = (edge for node in nodes for edge in _each(gv.agfstout, gv.agnxtout, graph, node))
    listed = list(itertools.islice(edges, most_edges + 1))
    return {
        "directed": bool(gv.agisdirected(graph)),
        "ours": bool(_attribute(body, "format_version")),
        "whole": bool(_attribute(graph, "reached_end")) and gv.agnnodes(body) == len(nodes),
        "labels": [(_name(node), _attribute(node, "label")) for node in nodes],
        "edge_count": len(listed),
        "edges": list(map(_edge, listed)) if len(listed) <= most_edges else [],
    }


if __name__ == "__main__":
    print(json.dumps(_listing(most_edges=int(sys.argv[1]))))

"""The files of a result, for people and for other programs. docs/formats.md describes them."""

from collections.abc import Iterator
from pathlib import Path

from bcd_jax._base.versions import FORMAT_VERSION
from bcd_jax.discovery.result import Result
from bcd_jax.files import formats
from bcd_jax.files.findings import FINDINGS_FILE, write_findings
from bcd_jax.files.posterior import POSTERIOR_FILE, write_posterior
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.edges import Edge, as_networkx, edge_table, lag_table, selected_edges

RESULT_FILES = (
    "edges.csv",
    "lags.csv",
    POSTERIOR_FILE,
    "graph.graphml",
    "graph.dot",
    "graph.dagitty",
    FINDINGS_FILE,
)

_DOT_STYLES = {
    "mean": 'color="#0072B2"',
    "variance": 'color="#D55E00", style=dashed, arrowhead=empty',
    "both": 'color="#0072B2:invis:#D55E00"',
    "any": 'color="#333333"',
}


def write_result(result: Result, folder: Path, home: Path | None = None) -> None:
    """Write RESULT_FILES into a folder that `output_folder` has provided, to move to `home`."""
    import networkx as nx

    table, lags, stored, graphml, dot, dagitty, findings = (folder / name for name in RESULT_FILES)
    edges = edge_table(result.graphs)
    spelled = edges["selected"].map({True: "true", False: "false"})
    formats.save_table(edges.assign(selected=spelled), table)
    if result.graphs.lags:
        formats.save_table(lag_table(result.graphs), lags)
    write_posterior(result, stored, home or folder)
    graph = as_networkx(result.graphs)
    graph.graph["format_version"] = FORMAT_VERSION
    nx.write_graphml(graph, graphml, named_key_ids=True)
    dot.write_text(_dot(result.graphs), encoding="utf-8")
    dagitty.write_text(_dagitty(result.graphs), encoding="utf-8")
    write_findings(result.findings, findings)


def _dot(graphs: GraphDistribution) -> str:
    lines = [f"format_version={FORMAT_VERSION}", "node [shape=box, style=rounded]"]
    for name in graphs.names:
        # Graphviz reads HTML entities even in a plain label.
        lines.append(f"{_quoted(name)} [label={_quoted(name.replace('&', '&amp;'))}]")
    for edge in selected_edges(graphs):
        ends = f"{_quoted(edge.cause)} -> {_quoted(edge.effect)}"
        lines.append(f"{ends} [{', '.join(_dot_attributes(edge))}]")
    return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def _dagitty(graphs: GraphDistribution) -> str:
    """An open direction is left for the user to settle, since adjustment sets depend on it."""
    edges = list(selected_edges(graphs))
    lines = list(map(_quoted, graphs.names))
    for edge in edges:
        lines.append(
            f"{_quoted(edge.cause)} {'--' if edge.is_open else '->'} {_quoted(edge.effect)}"
        )
    form = "pdag" if any(edge.is_open for edge in edges) else "dag"
    return "\n".join([f"{form} {{", *lines, "}\n"])


def _dot_attributes(edge: Edge) -> Iterator[str]:
    yield f'kind={edge.kind}, label=" {edge.probability:.2f}", {_DOT_STYLES[edge.kind]}'
    yield f"link_probability={edge.link_probability:.6f}"
    if edge.lags:
        yield f'lags="{edge.shown_lags}"'
    if edge.grounds:
        yield f"grounds={edge.grounds}"
    for one in edge.shown_influences[:1]:
        yield f'sign="{one.sign}", strength={one.strength:.6f}'
    if edge.is_open:
        yield f'dir=none, xlabel="link {edge.link_probability:.2f} "'


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'

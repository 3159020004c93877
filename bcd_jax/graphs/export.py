"""The files of a result, for people and for other programs. docs/formats.md describes them."""

from pathlib import Path

from bcd_jax import formats
from bcd_jax.graphs.cells import as_text
from bcd_jax.graphs.edges import selected_edges
from bcd_jax.graphs.posterior import Posterior
from bcd_jax.graphs.storage import POSTERIOR_FILE, as_dataset

RESULT_FILES = ("edges.csv", POSTERIOR_FILE, "graph.graphml", "graph.dot")

_DOT_STYLES = {
    "mean": 'color="#0072B2"',
    "variance": 'color="#D55E00", style=dashed, arrowhead=empty',
    "both": 'color="#0072B2:invis:#D55E00"',
    "any": 'color="#333333"',
}


def write_result(posterior: Posterior, folder: Path) -> None:
    """Write RESULT_FILES into a folder that `output_folder` has provided."""
    import networkx as nx

    table, stored, graphml, dot = (folder / name for name in RESULT_FILES)
    edges = posterior.edges()
    spelled = edges.assign(
        cause=edges["cause"].map(as_text),
        effect=edges["effect"].map(as_text),
        selected=edges["selected"].map({True: "true", False: "false"}),
    )
    formats.save_table(spelled, table)
    formats.save_dataset(as_dataset(posterior), stored)
    graph = posterior.to_networkx()
    graph.graph["format_version"] = formats.FORMAT_VERSION
    nx.write_graphml(graph, graphml, named_key_ids=True)
    dot.write_text(_dot(posterior), encoding="utf-8")


def _dot(posterior: Posterior) -> str:
    lines = [f"format_version={formats.FORMAT_VERSION}", "node [shape=box, style=rounded]"]
    for name in posterior.names:
        # Graphviz reads HTML entities even in a plain label.
        lines.append(f"{_quoted(name)} [label={_quoted(name.replace('&', '&amp;'))}]")
    for edge in selected_edges(posterior):
        lines.append(
            f"{_quoted(edge.cause)} -> {_quoted(edge.effect)} "
            f'[kind={edge.kind}, label=" {edge.probability:.2f}", {_DOT_STYLES[edge.kind]}]'
        )
    return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'

"""`bcd score`."""

from typing import Any

import bcd_jax
from bcd_jax.cli.parser import Parser


def add_flags(parser: Parser) -> None:
    add = parser.add_argument
    forms = (
        "a result's folder or one of its files, a list of edges (cause,effect[,kind]), GraphML, "
        "DOT, Tetrad's text, or a matrix as text or .npy: 0 and 1 with row = cause, or "
        "causal-learn's -1 and 1"
    )
    add("edges", metavar="EDGES", help=forms)
    add("truth", metavar="TRUTH", help="the true graph, in any of the same forms")
    about = "the true variance graph; TRUTH is then the true mean graph"
    add("variance", metavar="VARIANCE_TRUTH", nargs="?", default=None, help=about)
    about = "score only this graph; a file that states no kinds is taken as it (default: any)"
    add("--kind", metavar="mean|variance|any", help=about)
    add("--seed", type=int, metavar="N", help="has no effect, as no metric is random")
    add("--out", metavar="DIR", help="also write score.json to this folder")
    add("--overwrite", action="store_true", help="replace an earlier score.json there")
    parser.add_threads_flag()


def run(truth: str, variance: str | None, **arguments: Any) -> None:
    graphs = truth if variance is None else {"mean": truth, "variance": variance}
    print(bcd_jax.score(truth=graphs, **arguments))

"""`bcd audit`."""

from pathlib import Path
from typing import Any

import bcd_jax
from bcd_jax.cli.learner_flags import add_learner_flags
from bcd_jax.cli.parser import Parser
from bcd_jax.learners import REGISTRY


def add_flags(parser: Parser) -> None:
    add = parser.add_argument
    about = (
        "FILE.py:NAME for your own method. With --variables it is a function f(table) that returns "
        "a graph. Without, it is a Learner or a function f(data, targets) that returns the "
        f"probability that column 0 causes column 1; or name one of {', '.join(REGISTRY)}"
    )
    add("method", help=about)
    about = "audit a method that takes a table of N columns and returns a graph"
    add("--variables", type=int, metavar="N", help=about)
    about = "with --variables: continuous (the default), categorical or interventional"
    add("--data", metavar="KIND", help=about)
    about = (
        "with --variables, the number of graphs (default: 600 / N, at least 60); for a pair, an "
        "even number of runs at each point (default: 100)"
    )
    add("--runs", type=int, metavar="N", help=about)
    about = "values of each variable (default: 4 in a categorical table, 5 in a pair)"
    add("--categories", type=int, metavar="K", help=about)
    about = "environments with an intervention (default: 10 a variable, or 50 for a pair)"
    add("--interventions", type=int, metavar="N", help=about)
    about = (
        "rows in each table (default: 1000, or 2000 if categorical) or in each environment "
        "(default: 200)"
    )
    add("--rows", type=int, metavar="N", help=about)
    parser.add_common_flags(out="results/audit")
    add_learner_flags(parser)


def run(**arguments: Any) -> None:
    print(bcd_jax.audit(**arguments))
    print(f"Open {Path(arguments['out'], 'report.html')}")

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
        f"{', '.join(REGISTRY)}, or FILE.py:NAME for your own Learner or function "
        "f(data, targets), which returns the probability that column 0 causes column 1"
    )
    add("method", help=about)
    add("--runs", type=int, metavar="N", help="runs at each point; even (default: 100)")
    add("--categories", type=int, metavar="K", help="values of each variable (default: 5)")
    add("--interventions", type=int, metavar="N", help="environments after the first (default: 50)")
    add("--rows", type=int, metavar="N", help="rows in each environment (default: 200)")
    parser.add_common_flags(out="results/audit")
    add_learner_flags(parser)


def run(**arguments: Any) -> None:
    print(bcd_jax.audit(**arguments))
    print(f"Open {Path(arguments['out'], 'report.html')}")

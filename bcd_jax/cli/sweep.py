"""`bcd sweep`."""

from typing import Any

import bcd_jax
from bcd_jax.cli.cluster import add_cluster_flags, join_cluster
from bcd_jax.cli.learner_flags import add_learner_flags
from bcd_jax.cli.parser import Parser
from bcd_jax.learners import REGISTRY

_MOST_ROWS = 40


def add_flags(parser: Parser) -> None:
    add = parser.add_argument_group(
        "grid (give one of --lam, --observational, --order)"
    ).add_argument
    numbers: dict[str, Any] = {"type": float, "nargs": "+", "action": "extend"}
    about = f"one of {', '.join(REGISTRY)}, or FILE.py:NAME for your own Learner"
    add("--learner", required=True, metavar="NAME", help=about)
    add(
        "--epsilon", **numbers, metavar="E", help="above 1 the effect has less entropy (default: 1)"
    )
    add("--lam", **numbers, metavar="L", help="λ, the share of interventions on the effect")
    add("--observational", action="store_true", help="make no interventions")
    add("--order", nargs="+", metavar="cause|effect", help="targets to repeat, in this order")
    add("--runs", type=int, metavar="N", help="runs at each point (default: 100)")

    add = parser.add_argument_group(
        "data (several numbers, here or below, make an axis)"
    ).add_argument
    add("--categories", type=int, nargs="+", metavar="K", help="values of a variable (default: 5)")
    add("--variables", type=int, nargs="+", metavar="N", help="random graphs in place of a pair")
    add(
        "--rows", type=int, nargs="+", metavar="N", help="in a round of your learner (default: 200)"
    )
    add("--direction", metavar="forward|reverse|none", help="the truth (default: forward, X1 → X2)")
    add("--restore", action="store_true", help="undo each intervention before the next")

    add_learner_flags(parser, several=True)

    add = parser.add_argument_group("machine").add_argument
    add("--chunk-size", type=int, metavar="N", help="runs that a device trains at once")
    add("--workers", type=int, metavar="N", help="chunks at once (default: one for each core)")
    add_cluster_flags(parser)
    parser.add_common_flags(out="results/sweep")


def run(**arguments: Any) -> None:
    join_cluster(arguments)
    for name, value in arguments.items():
        if isinstance(value, list) and len(value) == 1:
            (arguments[name],) = value
    result = bcd_jax.sweep(**arguments)
    if not result:  # only process 0 has one
        return
    table = bcd_jax.summarize(result)
    shown = table.loc[:, :"sem"]
    short = dict.fromkeys(table.loc[:, :"lambda"].columns[1:], "{:g}".format)
    print(
        shown.to_string(
            index=False, na_rep="", formatters=short, float_format="%.4f", max_rows=_MOST_ROWS
        )
    )
    print(f"Wrote summary.csv, sweep.nc, sweep.png and sweep.pdf in {arguments['out']}")

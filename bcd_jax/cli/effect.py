"""`bcd effect`."""

import re
from pathlib import Path
from typing import Any

import bcd_jax
from bcd_jax.cli.findings import print_findings
from bcd_jax.cli.parser import Parser


def add_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("result", metavar="RESULT", help="a folder of bcd discover, or its posterior.nc")
    add("cause", metavar="CAUSE", help="the column that is set")
    add("outcome", metavar="OUTCOME", help="the column that is watched")
    about = (
        "compare B with A (default: the cause's quartiles, or its two commonest labels); "
        "write a label like -x with a space before it, as ' -x'"
    )
    add("--values", nargs=2, metavar=("A", "B"), help=about)
    add("--by", metavar="COLUMN", help="also give the effect within its levels or quartiles")
    about = "for a series, the steps after a lasting change (default: 10)"
    add("--horizon", metavar="H", type=int, help=about)
    about = "the table, if it is no longer where bcd discover read it or was not a file"
    add("--table", metavar="FILE", help=about)
    parser.add_output_flags(out="results/effect/CAUSE-OUTCOME", default=False)


def run(cause: str, outcome: str, **arguments: Any) -> None:
    # Each question has a folder of its own, so that the next one need not replace it.
    name = "-".join(re.sub(r"\W+", "_", one)[:40] for one in (cause, outcome))
    out = arguments.setdefault("out", Path("results", "effect", name))
    effect = bcd_jax.effect(cause=cause, outcome=outcome, **arguments)
    print_findings(effect.findings)
    print(effect, f"\nOpen {Path(out, 'effect.html')}", sep="\n")

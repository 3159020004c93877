"""`bcd reproduce`."""

from pathlib import Path
from typing import Any

import bcd_jax
from bcd_jax.cli.parser import Parser


def add_flags(parser: Parser) -> None:
    add = parser.add_argument
    about = "the paper's figure numbers: 3 to 15 (default: all)"
    add("--figures", type=int, nargs="+", action="extend", metavar="N", help=about)
    add("--quick", action="store_true", help="a small preview, in under a minute")
    add("--runs", type=int, metavar="N", help="runs at each point (default: the paper's 100)")
    add("--categories", type=int, metavar="K", help="values of a variable (default: the paper's 5)")
    parser.add_common_flags(out="results/paper")


def run(**arguments: Any) -> None:
    claims = bcd_jax.reproduce(**arguments)
    note = " in this quick preview" if arguments.get("quick") else ""
    print(f"{claims['reproduced'].sum()} of {len(claims)} statements reproduced{note}.")
    for row in claims[~claims["reproduced"]].itertuples():
        print(f"  Figure {row.figure}, {row.verdict}: {row.claim} ({row.measured})")
    print(f"Open {Path(arguments['out'], 'report.html')}")

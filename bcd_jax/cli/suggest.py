"""`bcd suggest`."""

from pathlib import Path
from typing import Any

import bcd_jax
from bcd_jax.api.posterior import USUAL_ROWS
from bcd_jax.cli.parser import Parser
from bcd_jax.report.suggestions import summary


def add_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("result", metavar="RESULT", help="a folder of bcd discover, or its posterior.nc")
    about = "columns that no experiment can set, such as age"
    add("--cannot-set", nargs="+", action="extend", metavar="COLUMN", help=about)
    about = f"rows that the experiment would give (default: {USUAL_ROWS})"
    add("--rows", type=int, metavar="N", help=about)
    parser.add_output_flags(out="results/suggest")


def run(**arguments: Any) -> None:
    print(summary(bcd_jax.suggest(**arguments)))
    print(f"\nOpen {Path(arguments['out'], 'suggestions.html')}")

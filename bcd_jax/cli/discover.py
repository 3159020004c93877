"""`bcd discover`."""

import sys
from pathlib import Path
from typing import Any

import pandas as pd

import bcd_jax
from bcd_jax.cli.learner_flags import add_option_flags
from bcd_jax.cli.parser import Parser
from bcd_jax.discovery.run import METHODS
from bcd_jax.tables.prepare import KINDS


def add_flags(parser: Parser) -> None:
    add = parser.add_argument
    about = "CSV, TSV, spaced text, gzip, xlsx, Parquet, .npy or ENCO's .npz"
    add("table", metavar="TABLE", nargs="?", default=None, help=about)
    add("--example", action="store_true", help="use a simulated table, and show the truth too")
    add("--method", metavar="|".join(METHODS), help="(default: order)")
    add("--knowledge", metavar="FILE", help="orders, tiers, and forbidden or required edges")
    add("--target-column", metavar="NAME", help="names the intervened variable of each row")
    add("--ignore", nargs="+", action="extend", metavar="COLUMN", help="columns to leave out")
    add("--kind", metavar="|".join(KINDS), help="(default: auto, which goes by the columns)")
    add("--drop-missing", action="store_true", help="leave out rows with missing values")
    parser.add_common_flags(out="results/discover")
    add_option_flags(parser, "options of the methods", METHODS)


def run(**arguments: Any) -> None:
    posterior = bcd_jax.discover(**arguments)
    print(*posterior.notes, "", posterior, sep="\n")
    if "truth" in posterior.diagnostics:
        truth = pd.DataFrame(posterior.diagnostics["truth"], columns=["cause", "effect", "kind"])
        print("\nThe truth:")
        for kind, edges in truth.groupby("kind"):
            print(f"  {kind:9}", ", ".join(edges["cause"] + " → " + edges["effect"]))
        print("", bcd_jax.score(posterior, truth), sep="\n")
    sys.stdout.flush()
    for warning in posterior.warnings:
        print(f"\nWarning: {warning}", file=sys.stderr)
    print(f"\nOpen {Path(arguments['out'], 'report.html')}")

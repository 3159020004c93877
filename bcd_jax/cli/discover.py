"""`bcd discover`."""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd

import bcd_jax
from bcd_jax.cli.findings import print_findings
from bcd_jax.cli.learner_flags import add_option_flags
from bcd_jax.cli.parser import Parser
from bcd_jax.discovery.options import METHODS
from bcd_jax.tables.choices import KINDS


class _Words(argparse.Action):
    """Gathers the words of a flag that may be repeated."""

    def __call__(self, parser: Any, given: Any, words: Any, flag: str | None = None) -> None:
        # Before Python 3.13, argparse drops the value of --missing=--, a mark that tables do use.
        setattr(given, self.dest, [*getattr(given, self.dest, ()), *(words or ["--"])])


def add_flags(parser: Parser) -> None:
    add = parser.add_argument
    about = "text such as CSV, a workbook, Stata, SPSS, SAS, JSON, Parquet or NumPy; may be packed"
    add("table", metavar="TABLE", nargs="?", default=None, help=about)
    add("--example", action="store_true", help="use a simulated table, and show the truth too")
    add("--method", metavar="|".join(METHODS), help="(default: order)")
    add("--knowledge", metavar="FILE", help="orders, tiers, and forbidden or required edges")

    add = parser.add_argument_group("the file").add_argument
    add("--sheet", metavar="NAME|N", help="the sheet of a workbook (default: the first with data)")
    about = "the line or row that holds the names, from 1 (default: found from the cells)"
    add("--header", metavar="N|none", help=about)
    about = "of a text file, such as cp1251 (default: UTF-8, UTF-16, UTF-32 or Windows-1252)"
    add("--encoding", metavar="NAME", help=about)

    add = parser.add_argument_group("columns").add_argument
    columns: dict[str, Any] = {"nargs": "+", "action": _Words, "metavar": "COLUMN"}
    add("--ignore", **columns, help="columns to leave out")
    add("--kind", metavar="|".join(KINDS), help="of every column (default: auto, for each its own)")
    add("--nominal", **columns, help="read as labels without an order")
    add("--ordinal", **columns, help="read as ordered levels; or give them: size=small,mid,large")
    add("--continuous", **columns, help="read as measurements")

    add = parser.add_argument_group("time and groups").add_argument
    add("--time", metavar="COLUMN", help="dates or numbers that order the rows (default: dates)")
    about = "the longest lag (default: chosen); without --time, the rows are in order"
    add("--lags", metavar="N", type=int, help=about)
    add("--group", metavar="COLUMN", help="subjects, sites or clusters (default: a repeated name)")

    add = parser.add_argument_group("missing values").add_argument
    about = "further marks for a missing cell, as in --missing=-999"
    add("--missing", nargs="+", action=_Words, metavar="MARK", help=about)
    about = "make a gap a level, in these columns or in all that have levels"
    add("--missing-as-level", nargs="*", action="extend", metavar="COLUMN", help=about)
    add("--drop-missing", action="store_true", help="leave out rows with missing values")

    add = parser.add_argument_group("experiments").add_argument
    add("--target-column", metavar="NAME", help="names the intervened variables of each row")
    about = "words in the target column that mean no intervention"
    add("--no-target", nargs="+", action=_Words, metavar="WORD", help=about)
    add("--context", **columns, help="columns set from outside, which have no causes")
    add("--weight-column", metavar="NAME", help="says how many times each row was seen")
    add("--sampling-weights", metavar="NAME", help="holds a survey's weights")
    parser.add_common_flags(out="results/discover")
    add_option_flags(parser, "options of the methods", METHODS)


def run(**arguments: Any) -> None:
    if arguments.get("missing_as_level") == []:
        arguments["missing_as_level"] = True
    posterior = bcd_jax.discover(**arguments)
    print_findings(posterior.findings)
    print(*posterior.notes, "", posterior, sep="\n")
    if "truth" in posterior.diagnostics:
        truth = pd.DataFrame(posterior.diagnostics["truth"], columns=["cause", "effect", "kind"])
        print("\nThe truth:")
        for kind, edges in truth.groupby("kind"):
            print(f"  {kind:9}", ", ".join(edges["cause"] + " → " + edges["effect"]))
        print("", bcd_jax.score(posterior, truth), sep="\n")
    print(f"\nOpen {Path(arguments['out'], 'report.html')}")

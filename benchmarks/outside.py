"""Accuracy and reliability on other people's tables, beside other people's methods.

Each answer is stored in the folder as it finishes, and is not worked out again: after changing a
method, delete its subfolder. Processes with different suites or methods can share the folder.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from bcd_jax import InputError, NumericalError
from benchmarks.parts import outside_scores as scores
from benchmarks.parts.outside_methods import OURS, PEERS, Answer, OutOfTime, answer, load
from benchmarks.parts.outside_plot import accuracy_and_time_png, reliability_png
from benchmarks.parts.outside_store import save, stored
from benchmarks.parts.outside_tables import POOLED, SUITES, Problem, problems

METHODS = (*OURS, *PEERS, *scores.RECORDED)


def run_missing(folder: Path, method: str, tables: Sequence[Problem], peer_seconds: float) -> None:
    for problem in tables:
        if stored(folder, method, problem) is not None:
            continue
        try:
            load(method)
        except ImportError as error:
            _say(f"{method} is not run: {error}. `make outside` installs the peers.")
            return
        try:
            found = answer(method, problem, peer_seconds)
        except OutOfTime:
            save(folder, method, problem, f"gave up after {peer_seconds:g} CPU seconds")
        except (InputError, NumericalError, ValueError, ArithmeticError) as error:
            _say(f"{method} failed on {problem.label}: {error}")
        else:
            save(folder, method, problem, found)
            figures = scores.measured(found, problem.truth()).items()
            _say(f"{method} {problem.label}: " + ", ".join(f"{k} {v:.3g}" for k, v in figures))


def report(folder: Path, methods: Sequence[str], tables: Sequence[Problem]) -> None:
    """Print and draw what the folder holds for these methods and tables."""
    runs = []
    for method in methods:
        for problem in tables:
            outcome = stored(folder, method, problem)
            if isinstance(outcome, Answer):
                runs.append(scores.Run(method, problem, outcome))
            elif outcome:
                print(f"{method} on {problem.label} {outcome}.")
    each = scores.by_table(runs, tables, methods)
    if each.empty:
        print(f"{folder} holds no results for these methods and tables.")
        return
    if not (lines := scores.by_line(each, tables)).empty:
        print("", lines.to_string(), "", scores.LEGEND, sep="\n")
        if covered := dict.fromkeys(problem.line for problem in tables if problem.line in POOLED):
            print(f"Pooled: {', '.join(covered)}.")
    _print_pairs([run for run in runs if run.problem.suite == scores.PAIRS])
    if pooled := each["line"].isin(POOLED).any():
        runs, each = (
            [run for run in runs if run.problem.line in POOLED],
            each[each["line"].isin(POOLED)],
        )
    title = "Pooled tables" if pooled else "All tables"
    _save_plot(folder / "accuracy_and_time.png", accuracy_and_time_png(each, title))
    if runs:
        _save_plot(folder / "reliability.png", reliability_png(runs, title))


def _print_pairs(runs: Sequence[scores.Run]) -> None:
    figures = {
        method: scores.of_pairs([run for run in runs if run.method == method])
        for method in dict.fromkeys(run.method for run in runs)
    }
    if figures:
        print(
            '\nTübingen pairs, weighted. "sure" is the share of the weight with a sure direction.'
        )
        print(pd.DataFrame.from_dict(figures, orient="index").round(3).to_string(na_rep=""))


def _save_plot(file: Path, content: bytes) -> None:
    # Another process may be drawing it too, so the unfinished file has a name of its own.
    partial = file.with_name(f".{os.getpid()}-{file.name}")
    partial.write_bytes(content)
    partial.replace(file)
    print(f"\nPlot: {file}")


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add, usual = (
        parser.add_argument,
        [method for method in METHODS if method == "order" or method not in OURS],
    )
    add("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    add("--methods", nargs="+", choices=METHODS, default=usual, help="default: order and the peers")
    add("--skip", nargs="+", default=[], metavar="TABLE", help="such as arth150 or messy/clean_0")
    add("--out", type=Path, default=Path("results/outside"), metavar="DIR")
    add("--peer-seconds", type=float, default=60, metavar="S", help="of CPU time for one table")
    add("--stored", action="store_true", help="run nothing, and report what the folder holds")
    arguments = parser.parse_args(words)
    methods = [method for method in METHODS if method in arguments.methods]
    tables = [problem for suite in dict.fromkeys(arguments.suites) for problem in problems(suite)]
    skipped = set(arguments.skip)
    if unknown := skipped - {word for one in tables for word in (one.name, one.label)}:
        _say(f"These suites have no table to skip that is called {', '.join(sorted(unknown))}.")
    wanted = [one for one in tables if skipped.isdisjoint((one.name, one.label))]
    for method in () if arguments.stored else methods:
        if method not in scores.RECORDED:
            run_missing(arguments.out, method, wanted, arguments.peer_seconds)
        elif not scores.RECORDED_FILE.is_file():
            _say(f"{method} is left out: {scores.RECORDED_FILE} is missing.")
    report(arguments.out, methods, wanted)


if __name__ == "__main__":
    main()

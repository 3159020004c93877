"""Well-known graph methods under `bcd audit`: the table of docs/benchmarks.md.

Each wrapper can also be audited alone, as in `bcd audit benchmarks/audits.py:pc --variables 6`.
A stopped run resumes, and a finished audit is read from its folder.
"""

import argparse
import contextlib
import io
import json
from pathlib import Path
from typing import Any

import pandas as pd

import bcd_jax

VARIABLES = 6


def pc(table: pd.DataFrame) -> Any:
    from causallearn.search.ConstraintBased.PC import pc

    return pc(table.to_numpy(), show_progress=False)


def boss(table: pd.DataFrame) -> Any:
    from causallearn.search.PermutationBased.BOSS import boss

    return boss(table.to_numpy(), verbose=False)


def flop(table: pd.DataFrame) -> Any:
    from flopsearch import flop

    return flop(table.to_numpy(), 2.0, restarts=50)  # as in its README


def direct_lingam(table: pd.DataFrame) -> Any:
    from lingam import DirectLiNGAM

    return DirectLiNGAM().fit(table).adjacency_matrix_.T  # its row is the effect


def dagma(table: pd.DataFrame) -> Any:
    from dagma.linear import DagmaLinear

    with contextlib.redirect_stderr(io.StringIO()):  # it always draws a progress bar
        return DagmaLinear("l2").fit(table.to_numpy(copy=True), lambda1=0.02)  # its own example


def discover(table: pd.DataFrame) -> Any:
    return bcd_jax.discover(table, progress=False)


def pc_categorical(table: pd.DataFrame) -> Any:
    from causallearn.search.ConstraintBased.PC import pc

    return pc(table.to_numpy(), indep_test="chisq", show_progress=False)


def discover_categorical(table: pd.DataFrame) -> Any:
    return bcd_jax.discover(table, nominal=list(table), progress=False)


# The slower methods get fewer graphs than the default.
RUNS = {
    "continuous": {pc: 100, boss: 100, flop: 100, direct_lingam: 100, dagma: 20, discover: 20},
    "categorical": {pc_categorical: 100, discover_categorical: 40},
}


def row(verdict: dict[str, Any]) -> dict[str, Any]:
    cells = {"Method": verdict["method"], "Runs": verdict["config"]["runs"]}
    cells["Accuracy"] = f"{verdict['accuracy']:.0%}"
    for bias in [key.removesuffix("_bias") for key in verdict if key.endswith("_bias")]:
        effect = verdict[bias]["effect"]
        cells[bias] = verdict[f"{bias}_bias"] + ("" if effect is None else f" ({effect:+.2f})")
    cells["Probabilities"] = verdict["calibration"]["verdict"] if verdict["calibration"] else ""
    return cells | {"Failures": len(verdict["failures"])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", help="names of wrappers (default: all)")
    parser.add_argument("--out", type=Path, default=Path("results/audits"))
    arguments = parser.parse_args()
    names = [method.__name__ for methods in RUNS.values() for method in methods]
    if unknown := set(arguments.methods) - set(names):
        parser.error(f"no such method: {', '.join(unknown)}. There are {', '.join(names)}")
    for data, methods in RUNS.items():
        rows = []
        for method, runs in methods.items():
            if method.__name__ in (arguments.methods or names):
                out = arguments.out / method.__name__
                if not (out / "verdict.json").exists():
                    bcd_jax.audit(method, variables=VARIABLES, data=data, runs=runs, out=out)
                rows.append(row(json.loads((out / "verdict.json").read_text("utf-8"))))
        if rows:
            print(pd.DataFrame(rows).to_string(index=False), end="\n\n")


if __name__ == "__main__":
    main()

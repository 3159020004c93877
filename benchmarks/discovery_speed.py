"""Time and memory of `bcd discover` beside causal-learn's PC and GES, each in a new process."""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import bcd_jax
from benchmarks.known_graphs import simulated

# Each reads the table and saves causal-learn's matrix of edge marks.
_PEER = "import sys, numpy as np; x = np.loadtxt(sys.argv[1], delimiter=',', skiprows=1); {}"
PEERS = {
    "PC": "from causallearn.search.ConstraintBased.PC import pc; "
    "np.save(sys.argv[2], pc(x, show_progress=False).G.graph)",
    "GES": "from causallearn.search.ScoreBased.GES import ges; "
    "np.save(sys.argv[2], ges(x)['G'].graph)",
}


def timed(arguments: list[str]) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak GB."""
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    with subprocess.Popen([sys.executable, *arguments], stdout=quiet, stderr=quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: python {' '.join(arguments)}")
    peak = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak


def compare(variables: int, rows: int, methods: list[str], folder: Path) -> None:
    case = simulated("interacting", 100, variables, rows)
    table, marks, result = (str(folder / name) for name in ("table.csv", "marks.npy", "result"))
    case.table.to_csv(table, index=False)
    first = None
    for method in methods:
        found: str | np.ndarray = result
        if method in PEERS:
            wall, cpu, peak = timed(["-c", _PEER.format(PEERS[method]), table, marks])
            # A tail at the cause and an arrowhead at the effect. Undirected edges do not count.
            found = (np.load(marks) == -1) & (np.load(marks).T == 1)
        else:
            flags = ["--method", method, "--out", result, "--overwrite"]
            wall, cpu, peak = timed(["-m", "bcd_jax", "discover", table, *flags])
        first = first or wall
        f1 = bcd_jax.score(found, case.truth)["any"].f1
        print(
            f"{variables:7} {rows:7} {method:12} {wall:7.1f} {wall / first:7.2f} {cpu:7.1f} "
            f"{peak:6.2f} {f1:5.2f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    methods = ["order", "variational", *PEERS]
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods)
    sizes = ["10x1000", "10x10000", "20x1000", "50x1000"]
    parser.add_argument("--sizes", nargs="+", default=sizes, metavar="COLUMNSxROWS")
    parser.add_argument("--cache", action="store_true", help="use the compilation cache")
    arguments = parser.parse_args()
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = str(arguments.cache)
    if not importlib.util.find_spec("causallearn"):
        print("causal-learn is not installed, so its rows are left out. `make bench` installs it.")
        arguments.methods = [method for method in arguments.methods if method not in PEERS]
    print("columns    rows method        wall s × first   CPU s     GB    F1")
    with tempfile.TemporaryDirectory() as folder:
        for size in arguments.sizes:
            variables, rows = map(int, size.split("x"))
            compare(variables, rows, arguments.methods, Path(folder))


if __name__ == "__main__":
    main()

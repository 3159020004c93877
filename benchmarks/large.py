"""The time and the memory of whole commands on large jobs, each in a process of its own."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import bcd_jax
from benchmarks.parts.known_graphs import simulated

TABLES = {"20x1000": (20, 1000), "500x1000": (500, 1000), "20x1000000": (20, 1_000_000)}
_SHORT = "sweep --learner cm --lam 0.2 --epochs 10 --batches-per-epoch 4 --runs"
COMMANDS = {
    "sweep-100000": f"{_SHORT} 100000",
    "sweep-1000000": f"{_SHORT} 1000000",
    "enco-graphs": "sweep --learner enco --variables 5 --epsilon 0.1 1 10 --lam 0 0.5 1",
    "study": "reproduce",
}


def timed(words: list[str]) -> str:
    start, command = time.perf_counter(), [sys.executable, "-m", "bcd_jax", *words, "--quiet"]
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdout=quiet, stderr=quiet, env=environment) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: bcd {' '.join(words)}")
    peak = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    cpu = usage.ru_utime + usage.ru_stime
    return f"{time.perf_counter() - start:6.0f} s {cpu:6.0f} CPU s {peak:5.1f} GB"


def measure(job: str, folder: Path) -> str:
    out = ["--out", str(folder / "result")]
    if job in COMMANDS:
        return timed([*COMMANDS[job].split(), *out])
    table, truth = simulated(100, *TABLES[job])
    table.to_parquet(folder / "table")
    cost = timed(["discover", str(folder / "table"), *out])
    return f"{cost}  F1 {bcd_jax.score(folder / 'result', truth)['any'].f1:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    jobs = [*TABLES, *COMMANDS]
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=jobs)
    for job in parser.parse_args().jobs:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{job:14}{measure(job, Path(folder))}", flush=True)


if __name__ == "__main__":
    main()

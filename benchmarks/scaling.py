"""Ten times the runs should cost at most eleven times the time, and no memory but the results'.

Each size is a whole `bcd sweep`, with its chunks, files and figure, in a process of its own.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

# The learner's flags, and the smallest number of runs.
CASES = {
    "short": (["--epochs", "10", "--batches-per-epoch", "4"], 10_000),
    "paper": ([], 128),
}


class Cost(NamedTuple):
    command: float  # wall seconds
    training: float  # of those, from the end of compilation to the last run
    memory: float  # peak megabytes
    result: float  # megabytes


def measure(flags: list[str], runs: int) -> Cost:
    with tempfile.TemporaryDirectory() as out:
        sweep = ["--learner", "cm", "--lam", "0.2", "--runs", str(runs), *flags, "--out", out]
        command = [sys.executable, "-m", "benchmarks.scaling", "--child", json.dumps(sweep)]
        start = time.perf_counter()
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
        seconds, size = time.perf_counter() - start, Path(out, "sweep.nc").stat().st_size
    training, memory = json.loads(done.stdout.splitlines()[-1])
    return Cost(seconds, training, memory, size / 1e6)


def child(flags: list[str]) -> None:
    """Run the command, and print the seconds of training and the peak memory."""
    from bcd_jax.cli import main
    from bcd_jax.files.checkpoints import Checkpoint
    from bcd_jax.sweeps import workers

    returned: dict[str, float] = {}

    def note_first_return(owner: object, name: str) -> None:
        function = getattr(owner, name)

        def noted(*arguments: object) -> object:
            result = function(*arguments)
            returned.setdefault(name, time.perf_counter())
            return result

        setattr(owner, name, noted)

    note_first_return(workers, "chunk_program")
    note_first_return(Checkpoint, "complete")
    if code := main(["sweep", "--quiet", *flags]):
        sys.exit(code)
    kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([returned["complete"] - returned["chunk_program"], kilobytes / 1e3]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--sizes", type=int, default=3, help="how many, each ten times the last")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        child(json.loads(arguments.child))
        return
    for case in arguments.cases:
        flags, fewest = CASES[case]
        measure(flags, 1)  # fills the compilation cache, so that all sizes start alike
        print(f"\n{case:9}  runs  command s  ratio  training s  ratio  peak MB  result MB")
        last = None
        for runs in (fewest * 10**power for power in range(arguments.sizes)):
            cost = measure(flags, runs)
            whole, part = (f"{cost[i] / last[i]:.1f}" if last else "" for i in (0, 1))
            print(
                f"{runs:15,} {cost.command:10.1f} {whole:>6} {cost.training:11.1f} {part:>6} "
                f"{cost.memory:8.0f} {cost.result:10.1f}",
                flush=True,
            )
            last = cost


if __name__ == "__main__":
    main()

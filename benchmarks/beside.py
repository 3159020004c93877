"""CPU time of whole commands, beside an earlier commit of this repository.

Each command runs in a new process, and the two versions take turns. Both compilation caches are
filled beforehand, but for the first run and the study, which compile as a new user's do.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.discovery_speed import timed
from benchmarks.known_graphs import DATA

ROOT = Path(__file__).parents[1]
_WARM_UP = 20  # seconds, by which a discovery has compiled its programs


class Job(NamedTuple):
    words: tuple[str, ...]
    cached: bool = True
    rerun_name: str | None = None  # of a second run on the same folder, if that is timed too


def _discovery(table: str, cached: bool = True) -> Job:
    return Job(("discover", str(DATA / f"{table}.csv")), cached=cached)


JOBS = {
    "penguins": _discovery("ordinary/penguins"),
    "d5": _discovery("mean_variance/d5_mlp_0"),
    "d10": _discovery("mean_variance/d10_mlp_0"),
    "light_tunnel_12": _discovery("light_tunnel/table"),
    "syntren": _discovery("outside/syntren/syntren_01"),
    "light_tunnel_20": _discovery("outside/chambers/lt20_reference"),
    "ecoli70": _discovery("outside/bnlearn/ecoli70"),
    "d20": _discovery("mean_variance/d20_mlp_0"),
    "d50": _discovery("mean_variance/d50_mlp_0"),
    "first_run": _discovery("mean_variance/d5_add_0", cached=False),
    "study": Job(("reproduce",), cached=False, rerun_name="redraw"),
}


def compare(name: str, job: Job, sources: list[Path], folder: Path) -> None:
    times: dict[str, list[float]] = {}
    for number, source in enumerate(sources):
        os.environ["JAX_ENABLE_COMPILATION_CACHE"] = str(job.cached)
        os.environ["PYTHONPATH"] = str(source)
        bcd, out = ["-P", "-m", "bcd_jax"], folder / f"{name}_{number}"
        if job.cached:
            command = [sys.executable, *bcd, *job.words, "--out", f"{out}_warm"]
            with contextlib.suppress(subprocess.TimeoutExpired):
                subprocess.run(command, capture_output=True, timeout=_WARM_UP, check=True)
        for label in filter(None, (name, job.rerun_name)):
            times.setdefault(label, []).append(timed([*bcd, *job.words, "--out", str(out)])[1])
    for label, (earlier, now) in times.items():
        print(f"{label:16} {earlier:9.1f} {now:7.1f} {earlier / now:7.2f}", flush=True)


@contextlib.contextmanager
def checked_out(commit: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        clone = Path(name, "earlier")
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
        subprocess.run(["git", "checkout", "--quiet", commit], cwd=clone, check=True)
        yield clone


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    arguments = parser.parse_args()
    with checked_out(arguments.commit) as earlier:
        print("job              earlier s   now s   ratio")
        for job in arguments.jobs:
            compare(job, JOBS[job], [earlier, ROOT], earlier.parent)


if __name__ == "__main__":
    main()

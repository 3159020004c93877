"""`bcd_jax.sweep`."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import xarray as xr

from bcd_jax._base import checks
from bcd_jax._base.machine import obey_thread_limit
from bcd_jax._base.progress import Advance, announce, show_progress
from bcd_jax.files import formats
from bcd_jax.files.checkpoints import resumable_folder
from bcd_jax.files.sweeps import save_sweep
from bcd_jax.learners.base import PairLearner
from bcd_jax.report.curves import plot_sweep
from bcd_jax.report.style import save_figure
from bcd_jax.sweeps.execute import assist, execute, greet, to_do
from bcd_jax.sweeps.hosts import all_hosts
from bcd_jax.sweeps.layout import choose_layout
from bcd_jax.sweeps.plan import make_plan
from bcd_jax.sweeps.results import label, summarize
from bcd_jax.sweeps.runs import FinishedRuns
from bcd_jax.training import Learner

_FILES = ("summary.csv", "sweep.nc", "sweep.png", "sweep.pdf")


def sweep(
    learner: str | PairLearner | Learner,
    *,
    epsilon: float | Iterable[float] = 1.0,
    lam: float | Iterable[float] | None = None,
    observational: bool = False,
    order: Iterable[str] | None = None,
    runs: int = 100,
    categories: int | Iterable[int] = 5,
    variables: int | Iterable[int] | None = None,
    direction: str = "forward",
    restore: bool = False,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
    chunk_size: int | None = None,
    workers: int | None = None,
    **options: Any,
) -> xr.Dataset:
    """Train a learner `runs` times at each point of a grid of ε × λ.

    Run i has the same key at every point and for every learner, so differences between them are
    paired, and adding points or runs leaves the others as they were: bit for bit on a CPU, and up
    to rounding on an accelerator.

    All local devices are used. After `jax.distributed.initialize`, call this in every process:
    they share the runs, and process 0, which holds the coordinator, alone uses `out` and gets the
    result.

    Args:
        learner: `"mm"`, `"cm"`, `"meta-transfer"`, `"enco"`, or an instance of one. Or your own
            `training.Learner`, also as `"FILE.py:NAME"`, whose options are `epochs` and `rows`.
        epsilon: Values of ε, which sets the entropy asymmetry; 1 means none.
        lam: Values of λ, the share of interventions on the effect.
        observational: In place of `lam`, make no interventions.
        order: In place of `lam`, targets to repeat, such as `["cause", "cause", "effect"]`.
        runs: Runs at each point.
        categories: K, the number of values of each variable.
        variables: N, for random graphs in place of a pair. The belief is then that in the true
            direction, averaged over the true edges.
        direction: The truth: `"forward"` (X1 → X2), `"reverse"` or `"none"`.
        restore: Go back to the original distribution before each intervention.
        seed: From 0 to 2³² − 1.
        out: A folder for `summary.csv`, `sweep.nc` and a figure. By default nothing is written.
            Runs that it already holds, of a finished or a stopped sweep, are not trained again.
        overwrite: Replace a finished sweep in `out`, or a stopped one with other settings.
        progress: Show progress on standard error.
        chunk_size: Runs that a device trains at once. It changes results only by rounding.
        workers: Chunks in progress at once. By default, one for each CPU core that has memory.
        **options: The learner's hyper-parameters, such as `epochs` or `learning_rate`.
            A list of numbers makes one more axis, as it does for `categories` and `variables`.

    Returns:
        `belief` in X1 → X2 by `epsilon`, `lam`, `run` and `epoch`, and the other variables of
        docs/formats.md. An observational sweep has no `lam`. The attribute `config` holds, as
        JSON, the arguments that repeat it. Processes other than 0 get an empty dataset.

    Raises:
        InputError: Before any work, if an argument is bad, the grid is too large for memory, or
            `out` cannot take the result.
        NumericalError: If a run gives NaN.
        ConnectionError: If another process is killed or interrupted.

    >>> result = sweep("mm", epsilon=[0.1, 10], lam=0.2, runs=8, epochs=5, progress=False)
    >>> dict(result.sizes)
    {'epsilon': 2, 'lam': 1, 'run': 8, 'epoch': 5}
    """
    obey_thread_limit()
    with all_hosts() as hosts:
        plan = make_plan(
            learner,
            epsilon=epsilon,
            lam=lam,
            observational=observational,
            order=order,
            runs=runs,
            categories=categories,
            variables=variables,
            direction=direction,
            restore=restore,
            seed=seed,
            **options,
        )
        overwrite = checks.switch("overwrite", overwrite)
        layout = choose_layout(plan, chunk_size, workers, hosts.count)
        if hosts.index:
            assist(plan, layout, hosts)
            return xr.Dataset()
        devices = greet(plan, layout, hosts)

        def showing(finished: FinishedRuns) -> contextlib.AbstractContextManager[Advance]:
            announce(f"Devices: {devices}", progress)
            title = f"{plan.learner.label}: {to_do([finished])}"
            return show_progress(title, finished.work_left, progress)

        if out is None:
            with showing(finished := FinishedRuns(plan)) as advance:
                execute(finished, layout, advance, hosts=hosts)
            return label(plan, layout, finished.outcome())
        with resumable_folder(out, _FILES, {"sweep": plan}, overwrite) as (folder, checkpoints):
            with showing(checkpoints["sweep"].finished) as advance:
                dataset = checkpoints["sweep"].complete(layout, advance, hosts)
            _write(dataset, folder)
        return dataset


def _write(dataset: xr.Dataset, folder: Path) -> None:
    save_sweep(dataset, folder / "sweep.nc")
    formats.save_table(summarize(dataset), folder / "summary.csv")
    save_figure(plot_sweep(dataset), folder / "sweep")

"""`bcd_jax.sweep`."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import xarray as xr

from bcd_jax import checks, formats
from bcd_jax.learners.base import PairLearner
from bcd_jax.output import output_folder
from bcd_jax.progress import show_progress
from bcd_jax.report.curves import plot_sweep
from bcd_jax.report.style import save_figure
from bcd_jax.sweeps import storage
from bcd_jax.sweeps.execute import execute
from bcd_jax.sweeps.plan import Plan, make_plan
from bcd_jax.sweeps.resources import Layout, choose_layout
from bcd_jax.sweeps.results import label, summarize

_FILES = ("summary.csv", storage.DATASET_FILE, "sweep.png", "sweep.pdf")


def sweep(
    learner: str | PairLearner,
    *,
    epsilon: float | Iterable[float] = 1.0,
    lam: float | Iterable[float] | None = None,
    observational: bool = False,
    order: Iterable[str] | None = None,
    runs: int = 100,
    categories: int = 5,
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
    paired, and adding points or runs leaves the others as they were.

    Args:
        learner: `"mm"`, `"cm"`, `"meta-transfer"`, `"enco"`, or an instance of one.
        epsilon: Values of ε, which sets the entropy asymmetry; 1 means none.
        lam: Values of λ, the share of interventions on the effect.
        observational: In place of `lam`, make no interventions.
        order: In place of `lam`, targets to repeat, such as `["cause", "cause", "effect"]`.
        runs: Runs at each point.
        categories: K, the number of values of each variable.
        direction: The truth: `"forward"` (X1 → X2), `"reverse"` or `"none"`.
        restore: Go back to the original distribution before each intervention.
        seed: From 0 to 2³² − 1.
        out: A folder for `summary.csv`, `sweep.nc` and a figure. By default nothing is written.
        overwrite: Replace an earlier sweep in `out`.
        progress: Show progress on standard error.
        chunk_size: Runs that a device trains at once. It changes results only by rounding.
        workers: Chunks in progress at once. By default, one for each CPU core.
        **options: The learner's hyper-parameters, such as `epochs` or `learning_rate`.

    Returns:
        `belief` in X1 → X2 by `epsilon`, `lam`, `run` and `epoch`, and the other variables of
        docs/formats.md. An observational sweep has no `lam`. The attribute `config` holds, as
        JSON, the arguments that repeat it.

    Raises:
        InputError: Before any work, if an argument is bad, the grid is too large for memory, or
            `out` cannot take the result.
        NumericalError: If a run gives NaN.

    >>> result = sweep("mm", epsilon=[0.1, 10], lam=0.2, runs=8, epochs=5, progress=False)
    >>> dict(result.sizes)
    {'epsilon': 2, 'lam': 1, 'run': 8, 'epoch': 5}
    """
    plan = make_plan(
        learner,
        epsilon=epsilon,
        lam=lam,
        observational=observational,
        order=order,
        runs=runs,
        categories=categories,
        direction=direction,
        restore=restore,
        seed=seed,
        **options,
    )
    layout = choose_layout(plan, chunk_size, workers)
    if out is None:
        return _run(plan, layout, progress)
    storage.require_storable(plan)
    overwrite = checks.switch("overwrite", overwrite)
    with output_folder(out, _FILES, overwrite, plan.result_bytes) as folder:
        dataset = _run(plan, layout, progress)
        _write(dataset, folder)
    return dataset


def _run(plan: Plan, layout: Layout, progress: bool) -> xr.Dataset:
    title = f"{plan.learner.label}: {plan.total_runs:,} runs on {layout}"
    with show_progress(title, plan.work, progress) as advance:
        return label(plan, layout, execute(plan, layout, advance))


def _write(dataset: xr.Dataset, folder: Path) -> None:
    formats.save_dataset(dataset, folder / storage.DATASET_FILE)
    formats.save_table(summarize(dataset), folder / "summary.csv")
    save_figure(plot_sweep(dataset), folder / "sweep")

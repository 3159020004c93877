"""Runs all the chunks of a plan, on every worker."""

import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from bcd_jax.errors import NumericalError
from bcd_jax.sweeps.plan import Plan
from bcd_jax.sweeps.program import Outcome, chunk_program
from bcd_jax.sweeps.resources import Layout


def execute(
    plan: Plan, layout: Layout, advance: Callable[[int], None], require_finite: bool = True
) -> Outcome:
    """Train every run. Arrays are ε × λ × runs; `advance` hears of each chunk's work."""
    run_chunk = chunk_program(plan, layout)
    total = plan.total_runs
    outcome: Outcome = {}
    starts = iter(range(0, total, layout.width))
    lock, stop = threading.Lock(), threading.Event()

    def work() -> None:
        while not stop.is_set():
            with lock:
                start = next(starts, None)
            if start is None:
                return
            chunk, count = run_chunk(start), min(layout.width, total - start)
            if require_finite:
                _require_finite(plan, start, chunk)
            with lock:
                for name, values in chunk.items():
                    if name not in outcome:
                        outcome[name] = np.empty((total, *values.shape[1:]), values.dtype)
                    outcome[name][start : start + count] = values[:count]
                advance(count * plan.learner.cost())

    # XLA releases the interpreter's lock, so threads fill the cores of a single CPU device.
    with ThreadPoolExecutor(layout.workers) as pool:
        try:
            workers = [pool.submit(work) for _ in range(layout.workers)]
            wait(workers, return_when=FIRST_EXCEPTION)
        finally:
            stop.set()
    for worker in workers:
        worker.result()
    return {name: x.reshape(*plan.shape, *x.shape[1:]) for name, x in outcome.items()}


def _require_finite(plan: Plan, start: int, chunk: Outcome) -> None:
    finite = np.all(
        [np.isfinite(x).reshape(len(x), -1).all(axis=1) for x in chunk.values()], axis=0
    )
    if not finite.all():
        at: Any
        at, run = plan.scenario(np.array([start + np.argmin(finite)]))
        rate = f"`lam` {at.lam[0]:g}" if plan.lam else "`observational`"
        raise NumericalError(
            f"run {run[0]} of {plan.learner.name} gave NaN or infinity at `epsilon` "
            f"{at.epsilon[0]:g}, {rate}, `seed` {plan.seed}; "
            "extreme options, such as a huge `learning_rate`, can cause this"
        )

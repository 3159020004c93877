"""Runs all the chunks of a plan, on every worker."""

import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

import numpy as np

from bcd_jax.errors import NumericalError
from bcd_jax.sweeps.plan import Plan
from bcd_jax.sweeps.program import Outcome, chunk_program
from bcd_jax.sweeps.resources import Layout


def execute(plan: Plan, layout: Layout, advance: Callable[[int], None]) -> Outcome:
    """Train every run. Arrays are ε × λ × runs; `advance` hears of each chunk's work."""
    run_chunk = chunk_program(plan, layout)
    total = plan.total_runs
    belief = np.empty((total, plan.learner.epochs), np.float32)
    asymmetry = np.empty(total, np.float32)
    starts = iter(range(0, total, layout.width))
    lock, stop = threading.Lock(), threading.Event()

    def work() -> None:
        while not stop.is_set():
            with lock:
                start = next(starts, None)
            if start is None:
                return
            chunk, count = run_chunk(start), min(layout.width, total - start)
            _require_finite(plan, start, chunk)
            belief[start : start + count] = chunk.belief[:count]
            asymmetry[start : start + count] = chunk.entropy_asymmetry[:count]
            with lock:
                advance(count * plan.learner.rows_seen())

    # XLA releases the interpreter's lock, so threads fill the cores of a single CPU device.
    with ThreadPoolExecutor(layout.workers) as pool:
        try:
            workers = [pool.submit(work) for _ in range(layout.workers)]
            wait(workers, return_when=FIRST_EXCEPTION)
        finally:
            stop.set()
    for worker in workers:
        worker.result()
    return Outcome(belief.reshape(*plan.shape, -1), asymmetry.reshape(plan.shape))


def _require_finite(plan: Plan, start: int, chunk: Outcome) -> None:
    finite = np.isfinite(chunk.belief).all(axis=-1) & np.isfinite(chunk.entropy_asymmetry)
    if not finite.all():
        row, column, run = np.unravel_index(start + np.argmin(finite), plan.shape)
        rate = f"`lam` {plan.lam[column]:g}" if plan.lam else "`observational`"
        raise NumericalError(
            f"run {run} of {plan.learner.name} gave NaN or infinity at `epsilon` "
            f"{plan.epsilon[row]:g}, {rate}, `seed` {plan.seed}; "
            "extreme options, such as a huge `learning_rate`, can cause this"
        )

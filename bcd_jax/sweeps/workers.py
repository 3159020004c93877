"""The threads that train this process's share of the runs."""

import collections
import contextlib
import threading
from concurrent.futures import FIRST_EXCEPTION, wait
from typing import Any, Self

import jax
import numpy as np

from bcd_jax._base.errors import NumericalError
from bcd_jax._base.machine import on_a_core, threads
from bcd_jax.sweeps.layout import Layout
from bcd_jax.sweeps.plan import Plan
from bcd_jax.sweeps.program import chunk_program
from bcd_jax.sweeps.runs import Runs


class Workers:
    """Trains `places` in the background while the `with` block lasts.

    XLA releases the interpreter's lock, so threads fill the cores of a single CPU device.
    """

    def __init__(
        self, plan: Plan, layout: Layout, places: np.ndarray, require_finite: bool = True
    ) -> None:
        self._plan, self._layout, self._places = plan, layout, places
        self._require_finite = require_finite
        self._starts = iter(range(0, len(places), layout.width))
        self._finished: collections.deque[Runs] = collections.deque()
        self._lock, self._stop = threading.Lock(), threading.Event()

    def __enter__(self) -> Self:
        count = self._layout.workers if len(self._places) else 0
        with contextlib.ExitStack() as stack:
            pool = stack.enter_context(threads(self._layout.workers))
            stack.callback(self._stop.set)
            self._jobs = [pool.submit(self._work) for _ in range(count)]
            self._ending = stack.pop_all()
        return self

    def __exit__(self, *failure: Any) -> None:
        self._ending.__exit__(*failure)

    def collect(self, seconds: float) -> list[Runs]:
        """The chunks that have finished, after this long or as soon as all have."""
        for job in wait(self._jobs, seconds, FIRST_EXCEPTION).done:
            job.result()
        return self.drain()

    def drain(self) -> list[Runs]:
        """The chunks that have finished, even if a worker has failed."""
        return [self._finished.popleft() for _ in range(len(self._finished))]

    def _work(self) -> None:
        with self._lock:
            train = on_a_core(chunk_program, self._plan, self._layout)
        while not self._stop.is_set():
            with self._lock:
                start = next(self._starts, None)
            if start is None:
                return
            try:
                runs = on_a_core(train, self._places[start : start + self._layout.width])
            except jax.errors.JaxRuntimeError as error:
                if "RESOURCE_EXHAUSTED" not in str(error):
                    raise
                raise MemoryError(
                    f"{self._layout.chunk_size:,} runs at once do not fit in the memory of "
                    f"{self._layout}: lower `chunk_size`"
                ) from error
            if self._require_finite:
                _require_finite(self._plan, runs)
            self._finished.append(runs)


def _require_finite(plan: Plan, runs: Runs) -> None:
    finite = np.all(
        [np.isfinite(x).reshape(len(x), -1).all(axis=1) for x in runs.outcome.values()], axis=0
    )
    if not finite.all():
        at: Any
        at, run = plan.scenario(runs.places[~finite])
        rate = f"`lam` {at.lam[0]:g}" if plan.lam else "`observational`"
        raise NumericalError(
            f"run {run[0]} of {plan.learner.name} gave NaN or infinity at `epsilon` "
            f"{at.epsilon[0]:g}, {rate}, `seed` {plan.seed}; "
            "extreme options, such as a huge `learning_rate`, can cause this"
        )

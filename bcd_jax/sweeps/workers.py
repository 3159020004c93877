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
        parts, within = np.divmod(places, plan.parts[0].total_runs)
        self._chunks = (
            (part, own[start : start + layout.width])
            for part in np.unique(parts)
            for own in [within[parts == part]]
            for start in range(0, len(own), layout.width)
        )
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
        while not self._stop.is_set():
            with self._lock:
                number, places = next(self._chunks, (0, None))
                if places is None:
                    return
                part = self._plan.parts[number]
                train = on_a_core(chunk_program, part, self._layout)
            try:
                runs = on_a_core(train, places)
            except jax.errors.JaxRuntimeError as error:
                if "RESOURCE_EXHAUSTED" not in str(error):
                    raise
                raise MemoryError(
                    f"{self._layout.chunk_size:,} runs at once do not fit in the memory of "
                    f"{self._layout}: lower `chunk_size`"
                ) from error
            if self._require_finite:
                _require_finite(part, runs)
            self._finished.append(runs._replace(places=number * part.total_runs + places))


def _require_finite(plan: Plan, runs: Runs) -> None:
    finite = np.all(
        [np.isfinite(x).reshape(len(x), -1).all(axis=1) for x in runs.outcome.values()], axis=0
    )
    finite &= ((runs.outcome["belief"] >= 0) & (runs.outcome["belief"] <= 1)).all(axis=1)
    if not finite.all():
        at: Any
        at, run = plan.scenario(runs.places[~finite])
        rate = f"`lam` {at.lam[0]:g}" if plan.lam else "`observational`"
        raise NumericalError(
            f"run {run[0]} of {plan.learner.name} gave NaN, or a belief outside [0, 1], at "
            f"`epsilon` {at.epsilon[0]:g}, {rate}, `seed` {plan.seed}; "
            "extreme options, such as a huge `learning_rate`, can cause this"
        )

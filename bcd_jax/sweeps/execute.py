"""Trains the runs that a plan lacks, in one process or in several."""

import collections
import json
import time
from collections.abc import Callable, Collection

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.progress import Advance
from bcd_jax._base.wording import counted
from bcd_jax.sweeps.hosts import Hosts
from bcd_jax.sweeps.layout import Layout
from bcd_jax.sweeps.plan import Plan, first_difference
from bcd_jax.sweeps.runs import FinishedRuns, Runs
from bcd_jax.sweeps.workers import Workers

_TICK_SECONDS = 0.5
_MESSAGE_BYTES = 8 * 2**20  # the coordinator carries about 10 MB a second
ALONE = Hosts()


def execute(
    finished: FinishedRuns,
    layout: Layout,
    advance: Advance,
    save: Callable[[list[Runs]], None] = lambda batches: None,
    hosts: Hosts = ALONE,
    require_finite: bool = True,
) -> None:
    """Train the runs that are left. `save` gets each new run once, and is called at every tick."""
    plan = finished.plan
    hosts.send({"done": np.packbits(finished.done)})
    workers = Workers(plan, layout, _share(finished.done, hosts), require_finite)

    def take(batches: list[Runs]) -> None:
        save(batches)
        for runs in batches:
            finished.add(runs)
        if batches:
            advance(sum(len(runs.places) for runs in batches) * plan.learner.cost())

    with workers:
        try:
            while finished.left:
                due = time.monotonic() + _TICK_SECONDS
                take(workers.collect(_TICK_SECONDS))
                if hosts.peers and finished.left:
                    time.sleep(max(due - time.monotonic(), 0))
                    hosts.send({})
                    for peer in hosts.peers:
                        if message := hosts.receive(peer, promptly=True):
                            take([Runs(message.pop("places"), message)])
        finally:
            save(workers.drain())


def to_do(sweeps: Collection[FinishedRuns]) -> str:
    total, left = sum(len(runs.done) for runs in sweeps), sum(runs.left for runs in sweeps)
    if left == total:
        return counted(total, "run")
    return f"{total - left:,} of {total:,} runs are stored" + (f", {left:,} to go" if left else "")


def greet(plan: Plan, layout: Layout, hosts: Hosts) -> str:
    """On process 0, check that all processes mean the same sweep, and name their devices."""
    devices = collections.Counter([str(layout)])
    for peer in hosts.peers:
        message = hosts.receive(peer)
        if other := first_difference(json.loads(message["arguments"].item()), plan.arguments()):
            raise InputError(f"process {peer} was given another sweep than process 0: {other}")
        devices[message["devices"].item()] += 1
    if not hosts.peers:
        return str(layout)
    return " and ".join(
        f"{kind} in {'1 process' if count == 1 else f'each of {count} processes'}"
        for kind, count in devices.items()
    )


def assist(plan: Plan, layout: Layout, hosts: Hosts) -> None:
    """On any other process, train its share for process 0, until that has the whole result."""
    hosts.send({"arguments": json.dumps(plan.arguments()), "devices": str(layout)})
    done = np.unpackbits(hosts.receive(0)["done"], count=plan.total_runs).view(bool)
    unsent: collections.deque[Runs] = collections.deque()
    with Workers(plan, layout, _share(done, hosts)) as workers:
        while "finished" not in hosts.receive(0):
            if batches := workers.collect(0):
                unsent.extend(Runs.joined(batches).pieces(_MESSAGE_BYTES))
            runs = unsent.popleft() if unsent else None
            hosts.send({"places": runs.places, **runs.outcome} if runs else {})


def _share(done: np.ndarray, hosts: Hosts) -> np.ndarray:
    return np.array_split(np.flatnonzero(~done), hosts.count)[hosts.index]

"""Large and shared machines: quotas, the cap on threads, and many cores with little memory."""

import json
import os
import subprocess
import sys
import time
import types

import jax
import jax.numpy as jnp
import loky
import numpy as np
import optax
import pandas as pd
import pytest

import bcd_jax
from bcd_jax import InputError
from bcd_jax._base import machine, thread_limit
from bcd_jax.api import interventions
from bcd_jax.cli.threads import limit_threads
from bcd_jax.discovery import design, enco, variational
from bcd_jax.files.tables.read import read_table
from bcd_jax.sweeps import layout
from bcd_jax.sweeps.plan import make_plan
from bcd_jax.tables.table import Column, Table
from bcd_jax.training import Learner, Phase

NUMBERS = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 4)), columns=[*"abcd"])


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    """One of the test's own, without the settings of whoever runs it."""
    ours = {thread_limit.VARIABLE, "NPROC", *thread_limit._POOL_SIZES}
    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if k not in ours})
    return os.environ


@pytest.fixture
def large_machine(monkeypatch):
    """64 cores, with this much free memory."""

    def large_machine(free):
        monkeypatch.setattr(loky, "cpu_count", lambda: 64)
        monkeypatch.setattr(jax, "local_devices", lambda: jax.devices("cpu")[:1])
        for module in (machine, layout):
            monkeypatch.setattr(module, "available_bytes", lambda: free)

    return large_machine


class Accepted(Exception):
    """Ends a job that has passed its checks of memory, with the threads of its pool."""


def accept(pool):
    raise Accepted(pool._max_workers)


def test_a_containers_quota_sizes_our_pools_and_those_of_the_libraries(monkeypatch, environment):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(loky, "cpu_count", lambda: 3)
    environment["OMP_NUM_THREADS"] = "2"
    limit_threads("discover", ["table.csv"])
    assert machine.cores_available() == 3
    assert (environment["PJRT_NPROC"], environment["OPENBLAS_NUM_THREADS"]) == ("3", "2")


@pytest.mark.parametrize(("cap", "cores"), [("5", 5), ("500", 64), ("", 64)])
def test_the_variable_caps_the_cores(large_machine, environment, cap, cores):
    large_machine(10**12)
    environment["BCD_THREADS"] = cap
    assert machine.cores_available() == cores


@pytest.mark.parametrize("cap", ["0", "-1", "2.5", "all"])
def test_a_bad_cap_is_named(environment, cap):
    environment["BCD_THREADS"] = cap
    with pytest.raises(InputError, match="BCD_THREADS"):
        bcd_jax.sweep("cm", lam=0.5)


def test_the_flag_goes_before_the_variable(large_machine, environment):
    large_machine(10**12)
    environment["BCD_THREADS"] = "2"
    limit_threads("sweep", ["--lam", "-1", "--threads=4", "--out", "x"])
    assert machine.cores_available() == 4


def test_pools_keep_to_the_cap_together(environment):
    environment["BCD_THREADS"], running = "2", []

    def job():
        running.append(1)
        time.sleep(0.01)
        return running.pop() + len(running)

    with machine.threads(2) as first, machine.threads(2) as second:
        jobs = [pool.submit(machine.on_a_core, job) for pool in (first, second) * 4]
        assert max(one.result() for one in jobs) <= 2


def test_a_cap_that_comes_after_jax_has_started_gets_a_warning():
    jax.devices()
    with pytest.warns(UserWarning, match="before any other work with JAX"):
        thread_limit.size_all_pools.__wrapped__(4096)


CAPPED = """
import json, os, pathlib, numpy, threadpoolctl
os.environ["BCD_THREADS"] = "1"  # after BLAS has started, as in a notebook
from bcd_jax.sweeps.layout import choose_layout
from bcd_jax.sweeps.plan import make_plan
allowed = os.sched_getaffinity(0)
workers = choose_layout(make_plan("cm", lam=0.5)).workers
threads = list(pathlib.Path("/proc/self/task").iterdir())
print(json.dumps({
    "workers": workers,
    "blas": max(pool["num_threads"] for pool in threadpoolctl.threadpool_info()),
    "xla": sum("XLAEigen" in (thread / "comm").read_text() for thread in threads),
    "bound": sum(os.sched_getaffinity(int(thread.name)) != allowed for thread in threads),
}))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the names of threads from /proc")
def test_the_cap_reaches_xla_and_blas_and_binds_no_thread_to_a_core(environment):
    command = [sys.executable, "-W", "error::UserWarning", "-c", CAPPED]
    found = json.loads(subprocess.check_output(command, env=environment | {"JAX_PLATFORMS": "cpu"}))
    assert found.pop("xla") <= 1
    assert found == {"workers": 1, "blas": 1, "bound": 0}


@pytest.mark.parametrize("name", ["order", "variational"])
def test_discovery_uses_fewer_cores_where_memory_is_short(large_machine, monkeypatch, name):
    monkeypatch.setattr(design, "working_bytes", lambda table, threads: (10 + threads) * 10**8)
    monkeypatch.setattr(
        design.RegressionEvidence, "__init__", lambda _, table, pool, *__: accept(pool)
    )
    for free, threads in [(10**12, 64), (1.95 * 10**9, 5), (1.2 * 10**9, 1)]:
        large_machine(free)
        with pytest.raises(Accepted, match=f"^{threads}$"):
            bcd_jax.discover(NUMBERS, method=name, progress=False)


def test_counts_are_not_held_to_the_memory_of_regressions():
    labels = read_table((NUMBERS > 0).map(str), nominal=[*"abcd"])
    assert design.evidence_bytes(labels, 64) < design.evidence_bytes(read_table(NUMBERS), 64) / 10


def test_the_variational_restarts_count_too(large_machine, monkeypatch):
    large_machine(10**10)
    monkeypatch.setattr(variational.Restarts, "working_bytes", lambda *_: 10**9)
    monkeypatch.setattr(machine.ThreadPoolExecutor, "map", lambda pool, *_: accept(pool))
    monkeypatch.setattr(variational, "regression_evidence", lambda *_: None)
    with pytest.raises(Accepted, match=r"^3$"):
        bcd_jax.discover(NUMBERS, method="variational", restarts=64, progress=False)


def test_encos_restarts_take_turns_where_memory_is_short(large_machine, monkeypatch):
    running, most = [], []

    def train_rounds(*_):
        running.append(1)
        time.sleep(0.02)
        most.append(len(running))
        running.pop()
        logits = np.zeros((2, 1, 4, 4))
        yield logits, enco.Outcome(logits, np.zeros(4))

    large_machine(3 * 10**9)
    monkeypatch.setattr(enco, "working_bytes", lambda *_: 10**9)
    monkeypatch.setattr(enco, "train_rounds", train_rounds)
    monkeypatch.setattr(design, "MOST_SAMPLES", 16)
    table = (NUMBERS > 0).assign(target=["a", ""] * 500)
    bcd_jax.discover(table, method="enco", target_column="target", restarts=8, progress=False)
    assert len(most) == 8
    assert max(most) <= 2


def test_effects_use_fewer_cores_where_memory_is_short(large_machine, monkeypatch):
    large_machine(2 * 10**9)
    table = Table.of((Column("a"), Column("b")), np.zeros((400_000, 2)))
    questions = interventions.Interventions(types.SimpleNamespace(diagnostics={}))
    questions._design, questions._model = types.SimpleNamespace(table=table), "a model"
    monkeypatch.setattr(interventions, "stored_evidence", lambda _, pool, __: pool._max_workers)
    with questions._fitting() as (_, threads):
        assert 1 < threads() < 10


def test_a_sweep_uses_fewer_cores_where_memory_is_short(large_machine):
    plan = make_plan("cm", lam=0.5)
    large_machine(10**12)
    roomy = layout.choose_layout(plan)
    large_machine(10 * roomy.chunk_size * plan.learner.working_bytes(5))
    short = layout.choose_layout(plan)
    assert (roomy.workers, short.chunk_size) == (64, roomy.chunk_size)
    assert 1 < short.workers < 10


@pytest.mark.usefixtures("short_runs")
def test_an_audit_counts_the_memory_of_the_users_own_learner(large_machine):
    def loss(params, data, key):
        return jnp.sum((params["x"] - data.rows.sum()) ** 2)

    learner = Learner(
        lambda key, data: {"x": jnp.zeros(10**6)},
        (Phase.from_loss("x", loss, optax.sgd(0.1)),),
        lambda params, data, records: jax.nn.sigmoid(params["x"].std()),
    )
    plan = make_plan(learner, lam=0.5, epochs=2, rows=2)
    large_machine(2 * 10**9)
    assert layout.choose_layout(plan).workers < 64

"""Chunks that suit the device. The accelerators here are stand-ins that report their memory."""

import types

import jax
import numpy as np
import pytest
from helpers import key

import bcd_jax
from bcd_jax import InputError
from bcd_jax._base import compilation, machine
from bcd_jax._base.randomness import open_uniform
from bcd_jax.files.checkpoints import Checkpoint
from bcd_jax.learners import CM
from bcd_jax.sweeps import layout, workers
from bcd_jax.sweeps.plan import make_plan
from bcd_jax.sweeps.runs import Runs

RUN_BYTES = CM().working_bytes(5)


@pytest.fixture
def gpus(monkeypatch):
    def gpus(count, runs_that_fit):
        stats = {"bytes_limit": runs_that_fit * RUN_BYTES}
        gpu = types.SimpleNamespace(platform="gpu", device_kind="Card", memory_stats=lambda: stats)
        monkeypatch.setattr(jax, "local_devices", lambda: [gpu] * count)

    return gpus


@pytest.mark.parametrize(
    ("runs", "devices", "processes"), [(1, 1, 1), (901, 4, 1), (900, 4, 3), (50_000, 2, 1)]
)
def test_an_accelerators_chunks_do_not_follow_the_grid(gpus, runs, devices, processes):
    gpus(devices, runs_that_fit=10**6)
    chosen = layout.choose_layout(make_plan("cm", lam=0.5, runs=runs), processes=processes)
    assert (chosen.chunk_size, chosen.workers) == (1024, 1)
    assert str(chosen) == f"{devices} × Card"


@pytest.mark.parametrize(
    ("seconds_a_run", "runs_that_fit", "chunk_size"),
    [(0.1, 10**6, 512), (100, 10**6, 128), (0.01, 600, 256), (0.01, 1, 1)],
)
def test_an_accelerators_chunks_shrink_for_long_or_large_runs(
    gpus, monkeypatch, seconds_a_run, runs_that_fit, chunk_size
):
    gpus(1, runs_that_fit)
    monkeypatch.setattr(CM, "cost", lambda _: int(seconds_a_run * 1e9))
    assert layout.choose_layout(make_plan("cm", lam=0.5)).chunk_size == chunk_size


def test_a_stopped_sweep_on_an_accelerator_keeps_its_finished_chunks(gpus, monkeypatch, tmp_path):
    def train(places):
        if places[0] >= 2048:
            raise KeyboardInterrupt
        numbers = np.zeros(len(places), np.float32)
        outcome = {"belief": numbers[:, None], "answer": numbers, "entropy_asymmetry": numbers}
        return Runs(places, outcome)

    gpus(1, runs_that_fit=10**6)
    monkeypatch.setattr(workers, "chunk_program", lambda *_: train)
    grid = {"lam": 0.5, "runs": 5000, "epochs": 1}
    with pytest.raises(KeyboardInterrupt):
        bcd_jax.sweep("cm", **grid, out=tmp_path, progress=False)
    chunks = tmp_path / "chunks" / "sweep"
    stored = Checkpoint(make_plan("cm", **grid), tmp_path / "sweep.nc", chunks, overwrite=False)
    assert stored.finished.left == 5000 - 2048


def test_a_chunk_beyond_an_accelerators_memory_is_refused(gpus):
    gpus(1, runs_that_fit=100)
    with pytest.raises(InputError, match="`chunk_size`"):
        layout.choose_layout(make_plan("cm", lam=0.5), chunk_size=101)


def test_running_out_of_memory_all_the_same_names_the_remedy(monkeypatch):
    def exhausted(places):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")

    monkeypatch.setattr(workers, "chunk_program", lambda *_: exhausted)
    with pytest.raises(MemoryError, match="lower `chunk_size`"):
        bcd_jax.sweep("cm", lam=0.5, progress=False)


def test_a_cpus_chunks_shrink_when_runs_are_large(monkeypatch):
    monkeypatch.setattr(jax, "local_devices", lambda: jax.devices("cpu")[:1])
    monkeypatch.setattr(layout, "available_bytes", lambda: 10**9)
    plan = make_plan(CM(batches_per_epoch=20_000), lam=0.5)
    chosen = layout.choose_layout(plan)
    assert 1 <= chosen.chunk_size < 16
    assert chosen.width * chosen.workers * plan.learner.working_bytes(5) < 10**9


def test_a_containers_limit_counts_as_the_free_memory(monkeypatch):
    monkeypatch.setattr(machine, "_limits", lambda: [10**6])
    with pytest.raises(InputError, match="memory"):
        bcd_jax.sweep("cm", lam=0.5)


def test_an_accelerator_draws_the_same_numbers(monkeypatch):
    def draw():
        return open_uniform(jax.random.split(jax.random.fold_in(key(2**32 - 1), 7))[1], (3, 5))

    on_a_cpu = draw()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    np.testing.assert_array_equal(draw(), on_a_cpu)


def test_xla_knows_the_options_for_a_gpu():
    assert jax.jit(lambda x: x + 1).lower(1).compile(compilation.GPU_OPTIONS)(1) == 2

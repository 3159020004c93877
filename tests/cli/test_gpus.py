"""The GPUs that `--distributed` asks JAX for. The schedulers are made up, and nothing connects."""

import os

import jax
import pytest

from bcd_jax.cli.cluster import join_cluster

FOUR = {"CUDA_VISIBLE_DEVICES": "4,5,6,7"}


def slurm(tasks_per_node, task=0, node=0, **others):
    place = {"STEP_TASKS_PER_NODE": tasks_per_node, "LOCALID": task, "NODEID": node}
    return {f"SLURM_{name}": str(value) for name, value in (place | others).items()}


def mpi(tasks, task=0):
    return {"OMPI_COMM_WORLD_LOCAL_SIZE": str(tasks), "OMPI_COMM_WORLD_LOCAL_RANK": str(task)}


CASES = {
    "one task a node hides none": (slurm("1(x2)", node=1) | FOUR, []),
    "nor with Open MPI": (mpi(1), []),
    "a task for each GPU": (slurm("4(x2)", 2, GPUS_ON_NODE=4) | FOUR, [2]),
    "two tasks share four": (slurm("2(x3),1", 1, node=2) | FOUR, [2, 3]),
    "the last node has one task": (slurm("2(x3),1", node=3) | FOUR, []),
    "an uneven share leaves none out": (slurm("3", 2) | FOUR, [2, 3]),
    "more tasks than GPUs": (slurm("8", 6) | FOUR, [3]),
    "mpirun inside a Slurm job": (slurm("1") | mpi(2, 0) | FOUR, [0, 1]),
    "--gpus-per-task": (slurm("2", 1, GPUS_PER_TASK="a100:4") | FOUR, []),
    "--gpu-bind": (slurm("2", 1, GPUS_ON_NODE=8) | FOUR, []),
    "--gpu-bind=none": (slurm("4", 1, GPUS_PER_TASK=1, GPUS_ON_NODE=4) | FOUR, [1]),
    "AMD": (slurm("2", 1) | {"ROCR_VISIBLE_DEVICES": "0,1"}, [1]),
    "an unknown number of GPUs": (mpi(2, 1), None),
    "the user's own choice": (slurm("1") | FOUR | {"JAX_LOCAL_DEVICE_IDS": "1"}, None),
    "a garbled variable": (slurm("many") | FOUR, None),
    "no scheduler": (FOUR, None),
}


@pytest.mark.parametrize(("environment", "expected"), CASES.values(), ids=CASES)
def test_the_tasks_of_a_node_use_all_of_its_gpus(monkeypatch, environment, expected):
    given = {}
    with monkeypatch.context() as patch:
        patch.setattr(jax.distributed, "initialize", lambda **settings: given.update(settings))
        patch.setattr(jax.config, "update", lambda name, value: None)
        patch.setattr(os, "environ", environment)
        join_cluster({"distributed": True})
    assert given == {"local_device_ids": expected}

"""Which of a node's GPUs a task of Slurm or Open MPI takes.

Left alone, JAX gives a node's task number i the GPU number i, however many there are of either.
"""

import re
from collections.abc import Mapping

_VISIBLE = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"


def local_device_ids(environment: Mapping[str, str]) -> list[int] | None:
    """For `jax.distributed.initialize`: None leaves the choice to JAX, and [] hides no device."""
    if environment.get("JAX_LOCAL_DEVICE_IDS") or not (place := _place_on_node(environment)):
        return None
    task, tasks = place
    if tasks == 1:
        return []
    if not (gpus := _visible_gpus(environment)):
        return None
    if _has_its_own(environment, gpus, tasks):
        return []
    # With more tasks than GPUs they share, since JAX cannot open a GPU that is not there.
    return list(range(task * gpus // tasks, (task + 1) * gpus // tasks)) or [task * gpus // tasks]


def _place_on_node(environment: Mapping[str, str]) -> tuple[int, int] | None:
    """This task's number among those on its node, and how many they are."""
    try:
        # As in JAX, mpirun counts before the Slurm job that it may run in.
        if tasks := environment.get("OMPI_COMM_WORLD_LOCAL_SIZE"):
            return int(environment["OMPI_COMM_WORLD_LOCAL_RANK"]), int(tasks)
        by_node = _expanded(environment["SLURM_STEP_TASKS_PER_NODE"])
        return int(environment["SLURM_LOCALID"]), by_node[int(environment["SLURM_NODEID"])]
    except (LookupError, ValueError):
        return None


def _expanded(counts: str) -> list[int]:
    """Slurm's short form for a number on each node.

    >>> _expanded("2(x3),1")
    [2, 2, 2, 1]
    """
    parts = re.findall(r"(\d+)(?:\(x(\d+)\))?", counts)
    return [int(count) for count, nodes in parts for _ in range(int(nodes or 1))]


def _visible_gpus(environment: Mapping[str, str]) -> int:
    """0 if the environment does not say."""
    listed = next(filter(None, map(environment.get, _VISIBLE)), "")
    return len(listed.split(",")) if listed else 0


def _has_its_own(environment: Mapping[str, str], gpus: int, tasks: int) -> bool:
    """With --gpus-per-task or --gpu-bind, Slurm has shared the node's GPUs out already."""
    on_node = environment.get("SLURM_GPUS_ON_NODE", "")
    # A count may follow the kind of card, as in a100:2.
    for_a_task = environment.get("SLURM_GPUS_PER_TASK", "").rpartition(":")[2]
    return for_a_task == str(gpus) or (on_node.isdecimal() and gpus * tasks <= int(on_node))

"""The flags that make `bcd sweep` one of several processes, and which GPUs each one takes."""

import ipaddress
import os
import re
import socket
import time
from collections.abc import Mapping
from typing import Any, NoReturn

import jax

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.progress import announce
from bcd_jax.cli.parser import Parser
from bcd_jax.cli.signals import leave_at_once, stopping_at_once

_BY_HAND = "`coordinator`, `processes` and `process_id`"

_VISIBLE = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"


def add_cluster_flags(parser: Parser) -> None:
    add = parser.add_argument_group("hosts (give every process the same sweep)").add_argument
    add("--distributed", action="store_true", help="join a job of Slurm, Open MPI or Cloud TPU")
    add("--coordinator", metavar="HOST:PORT", help="or by hand: process 0's address, a free port")
    add("--processes", type=int, metavar="N", help="how many processes there are")
    add("--process-id", type=int, metavar="I", help="this one's number, from 0")


def join_cluster(arguments: dict[str, Any]) -> None:
    """Take these flags out of the arguments and, if any is given, wait for the other processes."""
    detect = arguments.pop("distributed", False)
    by_hand = [arguments.pop(name, None) for name in ("coordinator", "processes", "process_id")]
    if by_hand.count(None) not in ((3,) if detect else (0, 3)):
        raise InputError(f"give either `distributed` or all of {_BY_HAND}")
    if not detect and None in by_hand:
        return
    settings = {"local_device_ids": local_device_ids(os.environ)} if detect else _settings(*by_hand)
    # No program spans processes, so Gloo would open its ports for nothing. The preemption service
    # would swallow the SIGTERM on which we save and stop.
    jax.config.update("jax_cpu_collectives_implementation", None)
    jax.config.update("jax_enable_preemption_service", False)
    if not detect:
        waiting = f"Waiting for {by_hand[1]} processes to meet at {by_hand[0]}"
        announce(waiting, arguments.get("progress", True))
    try:
        # Python's handlers could not run during the wait, which may last five minutes.
        with stopping_at_once():
            jax.distributed.initialize(**settings)
    except ValueError as error:
        raise InputError(
            f"`distributed` found no cluster ({error}): start it with srun or mpirun, or give "
            f"{_BY_HAND}"
        ) from error


def leave_cluster(code: int) -> NoReturn:
    """End a failed process at once. At a normal exit, JAX would wait for peers that are gone."""
    # The others read why we stopped from the coordinator, which is a thread of process 0.
    time.sleep(2)
    leave_at_once(code)


def _settings(address: str, processes: int, index: int) -> dict[str, Any]:
    processes = checks.whole("processes", processes)
    index = checks.whole("process_id", index, least=0, most=processes - 1)
    host, _, port = address.rpartition(":")
    if not (host and port.isascii() and port.isdigit() and 0 < int(port) < 2**16):
        raise InputError(f"`coordinator` must be HOST:PORT, got {address!r}")
    settings = {
        "coordinator_address": address,
        "num_processes": processes,
        "process_id": index,
        "cluster_detection_method": "deactivate",
    }
    try:
        number = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return settings  # a host's name may mean its loopback to itself, so all interfaces listen
    if index == 0:
        family = socket.AF_INET6 if number.version == 6 else socket.AF_INET
        try:
            # JAX crashes where it cannot listen.
            socket.create_server((str(number), int(port)), family=family).close()
        except OSError as error:
            raise InputError(
                f"`coordinator` {address} cannot be listened on: {os.strerror(error.errno or 0)}"
            ) from error
    return {**settings, "coordinator_bind_address": address}


def local_device_ids(environment: Mapping[str, str]) -> list[int] | None:
    """The GPUs of a task of Slurm or Open MPI: None leaves the choice to JAX, and [] hides none.

    Left alone, JAX gives a node's task number i the GPU number i, however many there are of either.
    """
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

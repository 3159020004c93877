"""The flag `--threads`, which every command takes."""

import os
from collections.abc import Sequence

from bcd_jax._base import checks
from bcd_jax._base.machine import cores_available
from bcd_jax._base.thread_limit import VARIABLE, size_later_pools
from bcd_jax.cli.parser import Parser


def limit_threads(command: str, arguments: Sequence[str]) -> None:
    """Read this flag ahead of the others, whose modules start BLAS's threads as they load."""
    parser = Parser(prog=f"bcd {command}", add_help=False)
    parser.add_threads_flag()
    if given := vars(parser.parse_known_args(arguments)[0]):
        os.environ[VARIABLE] = str(checks.whole("threads", given["threads"]))
    # The libraries would count the machine's cores, and not a container's share of them.
    if (count := cores_available()) < (os.cpu_count() or 1):
        size_later_pools(count)

"""Running a reader in a process of its own, with a limit on its memory.

The compiled readers take whatever memory a file calls for, and abort if they do not get it. A small
workbook calls for gigabytes if it is damaged, or if many of its cells share one long text.
"""

import contextlib
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import IO

from bcd_jax._base.errors import InputError
from bcd_jax.tables import limits
from bcd_jax.tables.choices import Choices
from bcd_jax.tables.sheet import Remarks, Sheet

Reader = Callable[[IO[bytes], Choices, Remarks], Sheet]
# Pools of threads and of memory would count against the limit.
_FRUGAL = {"OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}


def apart(reader: Reader) -> Reader:
    return lambda *arguments: _run(reader, *arguments)


def _run(reader: Reader, stream: IO[bytes], choices: Choices, remarks: Remarks) -> Sheet:
    command = [sys.executable, "-Pm", __name__, pickle.dumps((reader, choices)).hex()]
    environment = os.environ | _FRUGAL | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with tempfile.TemporaryFile() as copy:
        stream.seek(0)
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        done = subprocess.run(command, stdin=copy, capture_output=True, env=environment)
    if done.returncode:
        raise InputError(
            f"it needs more than the limit of {limits.MAX_MEMORY // 10**6:,} MB of memory, or is "
            "damaged: delete any cells far outside the table, or save the table as CSV"
        ) from ChildProcessError(done.stderr.decode(errors="replace"))
    outcome, said = pickle.loads(done.stdout)
    remarks.notes.extend(said.notes)
    remarks.findings.extend(said.findings)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


if __name__ == "__main__":
    if sys.platform == "linux":
        import resource

        with contextlib.suppress(ValueError):  # if there is a lower limit already
            resource.setrlimit(resource.RLIMIT_DATA, (limits.MAX_MEMORY, limits.MAX_MEMORY))
    (reader, choices), remarks = pickle.loads(bytes.fromhex(sys.argv[1])), Remarks()
    try:
        outcome = reader(sys.stdin.buffer, choices, remarks)
    except MemoryError:
        raise
    except (InputError, ImportError, UnicodeError) as error:
        outcome = error
    except Exception as error:
        outcome = RuntimeError(repr(error))  # since the libraries' own errors do not pickle
    pickle.dump((outcome, remarks), sys.stdout.buffer)

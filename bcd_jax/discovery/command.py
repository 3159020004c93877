"""The command that repeats a discovery."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from bcd_jax.graphs.knowledge import Knowledge
from bcd_jax.report.command import python_line, shell_line


def command_line(config: Mapping[str, Any], knowledge: Any, options: Iterable[str]) -> str:
    """For the shell if the table and the knowledge are files, and otherwise for Python."""
    keys = ("method", "kind", "target_column", "ignore", "drop_missing", "example", *options)
    given = {key: config[key] for key in keys}
    if knowledge is not None:
        given["knowledge"] = knowledge if isinstance(knowledge, Knowledge) else os.fspath(knowledge)
    given["seed"] = config["seed"]
    table = config["table"]
    if isinstance(knowledge, Knowledge) or not (table or config["example"]):
        source = None if config["example"] else repr(table) if table else "table"
        return python_line("discover", source, given)
    return shell_line("discover", table, given)

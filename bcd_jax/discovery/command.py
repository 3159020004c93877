"""The command that repeats a discovery."""

import os
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from bcd_jax.graphs.knowledge import Knowledge


def command_line(config: Mapping[str, Any], knowledge: Any, options: Iterable[str]) -> str:
    """For the shell if the table and the knowledge are files, and otherwise for Python."""
    keys = ("method", "kind", "target_column", "ignore", "drop_missing", "example", *options)
    given = {key: config[key] for key in keys if config[key] or key in options}
    if knowledge is not None:
        given["knowledge"] = knowledge if isinstance(knowledge, Knowledge) else os.fspath(knowledge)
    given["seed"] = config["seed"]
    table = config["table"]
    if isinstance(knowledge, Knowledge) or not (table or config["example"]):
        first = [] if config["example"] else [repr(table) if table else "table"]
        return f"bcd_jax.discover({', '.join(first + [f'{k}={v!r}' for k, v in given.items()])})"
    words = ["bcd", "discover"]
    if table:
        words.append(f"./{table}" if table.startswith("-") else table)
    for key, value in given.items():
        words += _flag("--" + key.replace("_", "-"), value)
    return shlex.join(words)


def _flag(flag: str, value: Any) -> list[str]:
    if value is True:
        return [flag]
    words = list(map(str, value if isinstance(value, list) else [value]))
    # On its own, such a word would be read as a flag.
    if any(word.startswith("-") for word in words):
        return [f"{flag}={word}" for word in words]
    return [flag, *words]

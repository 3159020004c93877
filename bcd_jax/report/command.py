"""The line on a page that repeats its result, for the shell or for Python."""

import shlex
from collections.abc import Mapping
from typing import Any


def shell_line(command: str, subject: str | None, arguments: Mapping[str, Any]) -> str:
    """Arguments that are None, False or empty are left out.

    >>> shell_line("discover", "my table.csv", {"drop_missing": True, "ignore": ["a"], "seed": 0})
    "bcd discover 'my table.csv' --drop-missing --ignore a --seed 0"
    """
    words = ["bcd", command]
    if subject:
        words.append(f"./{subject}" if subject.startswith("-") else subject)
    for name, value in _given(arguments).items():
        words += _flag("--" + name.replace("_", "-"), value)
    return shlex.join(words)


def python_line(function: str, subject: str | None, arguments: Mapping[str, Any]) -> str:
    """`subject` is the source text of the first argument."""
    keywords = [f"{name}={value!r}" for name, value in _given(arguments).items()]
    return f"bcd_jax.{function}({', '.join([subject, *keywords] if subject else keywords)})"


def _given(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in arguments.items()
        if not (value is None or value is False or value == [])
    }


def _flag(flag: str, value: Any) -> list[str]:
    if value is True:
        return [flag]
    words = list(map(str, value if isinstance(value, list) else [value]))
    # On its own, such a word would be read as a flag.
    if any(word.startswith("-") for word in words):
        return [f"{flag}={word}" for word in words]
    return [flag, *words]

"""The line on a page that repeats its result, for the shell or for Python."""

import os
import shlex
from collections.abc import Mapping, Sequence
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


def repeating_line(
    command: str, result: Any, names: Sequence[str], arguments: Mapping[str, Any]
) -> str:
    """For a command on a result: for the shell if that is stored, and otherwise for Python.

    >>> repeating_line("effect", "my result", ["a", "b"], {"values": [-1.5, 2.0], "seed": 0})
    "bcd effect 'my result' a b --values -1.5 2.0 --seed 0"
    """
    stored = os.fspath(result) if isinstance(result, str | os.PathLike) else None
    given = _given(arguments)
    lists = (value for value in given.values() if isinstance(value, list))
    words = [stored, *names, *(word for some in lists for word in some)]
    if stored is None or any(isinstance(word, str) and word.startswith("-") for word in words):
        subjects = ["posterior" if stored is None else repr(stored), *map(repr, names)]
        return python_line(command, ", ".join(subjects), arguments)
    flags = (
        ["--" + name.replace("_", "-"), *map(str, value if isinstance(value, list) else [value])]
        for name, value in given.items()
    )
    return shlex.join(["bcd", command, stored, *names, *(word for flag in flags for word in flag)])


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

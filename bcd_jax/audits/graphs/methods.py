"""What can be audited as a graph method, and how an unfinished audit knows it again."""

import contextlib
import functools
import hashlib
import inspect
from collections.abc import Callable
from typing import Any

import pandas as pd

from bcd_jax._base.errors import InputError
from bcd_jax.audits import methods
from bcd_jax.audits.graphs.biases import BIASES

GraphMethod = Callable[[pd.DataFrame], Any]


def resolve(method: Any) -> tuple[str, GraphMethod]:
    """A name for the method that no control has, and the function to call."""
    name, function = methods.from_file(method)
    if not methods.is_function(function):
        raise InputError(
            "with `variables`, `method` must be a function f(table) that returns a graph, or "
            f"FILE.py:NAME for one, got {function!r}"
        )
    if not methods.takes(function, 1):
        raise InputError(
            "with `variables`, `method` must take the table as its only argument. To audit a "
            "function f(data, targets) for a pair, leave `variables` out"
        )
    name = name or methods.name_of(function)
    taken = name in (bias.control for bias in BIASES.values())
    return name + " (yours)" * taken, function


def fingerprint(function: Any) -> str:
    """Changes with the function's source, the file around it, and the arguments bound to it."""
    parts = []
    while isinstance(function, functools.partial):
        bound = [*enumerate(function.args), *function.keywords.items()]
        # Other objects show an address, which differs in the next process.
        parts += [f"{key}={value}" for key, value in bound if isinstance(value, int | float | str)]
        function = function.func
    owner = function if inspect.isroutine(function) else type(function)
    for code in (owner, inspect.getmodule(owner)):
        with contextlib.suppress(OSError, TypeError):  # compiled, or typed at a prompt
            parts.append(inspect.getsource(code))  # type: ignore[arg-type]
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]

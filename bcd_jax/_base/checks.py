"""Checks of single arguments. Each returns the value as a plain Python one or raises InputError."""

import math
import operator
import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, TypeVar

from bcd_jax._base.errors import InputError

T = TypeVar("T")

# Beyond these, float32 cannot tell the Dirichlet rows from their limits (uniform, one-hot).
EPSILON_RANGE = (1e-6, 1e6)


def whole(name: str, value: Any, least: int = 1, most: int = 2**31 - 1) -> int:
    try:
        if isinstance(value, bool):
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise InputError(f"`{name}` must be a whole number, got {value!r}") from None
    if number < least:
        raise InputError(f"`{name}` must be at least {least}, got {number}")
    if number > most:
        raise InputError(f"`{name}` must be at most {most}, got {number}")
    return number


def finite(name: str, value: Any) -> float:
    try:
        if isinstance(value, bool | str):
            raise TypeError
        number = float(value)
    except (TypeError, ValueError):
        raise InputError(f"`{name}` must be a number, got {value!r}") from None
    if not math.isfinite(number):
        raise InputError(f"`{name}` must be a finite number, got {number}")
    return number


def positive(name: str, value: Any) -> float:
    number = finite(name, value)
    if number <= 0:
        raise InputError(f"`{name}` must be greater than 0, got {number:g}")
    return number


def step_size(name: str, value: Any) -> Any:
    """A positive number, or an optax schedule."""
    return value if callable(value) else positive(name, value)


def optimizer(name: str, value: Any) -> Any:
    if value is not None and not (hasattr(value, "init") and hasattr(value, "update")):
        raise InputError(
            f"`{name}` must be an optax transformation, such as optax.sgd(0.1), got {value!r}"
        )
    return value


def within(name: str, value: Any, low: float, high: float, ends: str = "[]") -> float:
    """A number in an interval, whose `ends` are brackets if closed and parentheses if open."""
    number = finite(name, value)
    above = number >= low if ends[0] == "[" else number > low
    below = number <= high if ends[1] == "]" else number < high
    if not (above and below):
        raise InputError(f"`{name}` must be in {ends[0]}{low:g}, {high:g}{ends[1]}, got {number}")
    return number


def not_negative(name: str, value: Any) -> float:
    return within(name, value, 0, math.inf, "[)")


def fraction(name: str, value: Any) -> float:
    return within(name, value, 0, 1, "()")


def decay(name: str, value: Any) -> float:
    return within(name, value, 0, 1, "[)")


def one_of(name: str, value: Any, choices: Collection[T]) -> T:
    for choice in choices:
        if isinstance(value, str) == isinstance(choice, str) and value == choice:
            return choice
    raise InputError(f"`{name}` must be one of {', '.join(map(str, choices))}, got {value!r}")


def switch(name: str, value: Any) -> bool:
    return one_of(name, value, (True, False))


def each(name: str, values: Any, check: Callable[[Any], T]) -> tuple[T, ...]:
    """One value or several, as a tuple that is not empty."""
    single = isinstance(values, str) or not isinstance(values, Iterable)
    if single or getattr(values, "ndim", 1) == 0:
        values = [values]
    checked = tuple(check(value) for value in values)
    if not checked:
        raise InputError(f"`{name}` needs at least one value")
    return checked


def path(name: str, value: Any) -> Path:
    if not isinstance(value, str | os.PathLike) or not str(value) or "\0" in str(value):
        raise InputError(f"`{name}` must be the path of a file or folder, got {value!r}")
    try:
        return Path(value).expanduser()
    except RuntimeError:  # no such user, as in a name like ~$table.xlsx
        return Path(value)


def epsilon(value: Any) -> float:
    return within("epsilon", positive("epsilon", value), *EPSILON_RANGE)


def lam(value: Any) -> float:
    return within("lam", value, 0, 1)


def categories(value: Any) -> int:
    # A row is stored as the int32 index of its cell in the K × K table.
    return whole("categories", value, least=2, most=math.isqrt(2**31 - 1))


def seed(value: Any) -> int:
    return whole("seed", value, least=0, most=2**32 - 1)

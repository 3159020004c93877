"""The checks of options, where the manual's example of a learner imports them from."""

from bcd_jax._base.checks import (
    categories,
    decay,
    each,
    epsilon,
    finite,
    fraction,
    lam,
    not_negative,
    one_of,
    path,
    positive,
    seed,
    switch,
    whole,
    within,
)

__all__ = [
    "categories",
    "decay",
    "each",
    "epsilon",
    "finite",
    "fraction",
    "lam",
    "not_negative",
    "one_of",
    "path",
    "positive",
    "seed",
    "switch",
    "whole",
    "within",
]

"""A flag for each option of the built-in learners, or of the methods of discovery."""

import dataclasses
from collections.abc import Mapping
from typing import Any, get_args

from bcd_jax import learners
from bcd_jax.cli.parser import Parser, flag


def add_learner_flags(parser: Parser, several: bool = False) -> None:
    add_option_flags(parser, "options of the built-in learners", learners.REGISTRY, several)


def add_option_flags(
    parser: Parser, title: str, owners: Mapping[str, Any], several: bool = False
) -> None:
    """With `several`, a number's flag takes a list."""
    # Learners that share an option may each give it their own meaning and default.
    users: dict[str, dict[tuple[str, Any], list[str]]] = {}
    kinds: dict[str, Any] = {}
    for name, owner in owners.items():
        for field in dataclasses.fields(owner):
            if field.name == "optimizer":  # which only Python can give
                continue
            default = "chosen" if field.default is None else field.default
            meaning = field.metadata["about"], default
            kinds[field.name] = (get_args(field.type) or [field.type])[0]  # `float | None` too
            users.setdefault(field.name, {}).setdefault(meaning, []).append(name)
    add = parser.add_argument_group(title).add_argument
    for option, meanings in users.items():
        kind = kinds[option]
        about = "; ".join(
            f"{', '.join(names)}: {about} (default: {default})"
            for (about, default), names in meanings.items()
        )
        if kind is bool:
            add(flag(option), action="store_true", help=about)
        else:
            metavar = {int: "N", float: "X"}.get(kind, "NAME")
            count: Any = "+" if several and kind is not str else None
            add(flag(option), type=kind, nargs=count, metavar=metavar, help=about)

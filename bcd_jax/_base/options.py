"""Options as the fields of a dataclass, each with its default, its meaning and its check."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

from bcd_jax._base.errors import InputError


def option(default: Any, about: str, check: Callable[[str, Any], Any], traced: bool = False) -> Any:
    """A field that is also an argument of a command's function, and a flag.

    A learner's `traced` one can change without a new compilation.
    """
    # flax reads the last key, so the same field serves a pytree.
    metadata = {"about": about, "check": check, "pytree_node": traced}
    return dataclasses.field(default=default, metadata=metadata)


class Checked:
    """For a frozen dataclass whose fields are made with `option`."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def checked(self) -> Self:
        """The same options as plain Python values, or an InputError that names the bad one."""
        values = {
            field.name: field.metadata["check"](field.name, getattr(self, field.name))
            for field in dataclasses.fields(self)
            if "check" in field.metadata
        }
        return dataclasses.replace(self, **values)

    def with_options(self, options: Mapping[str, Any], owner: str) -> Self:
        """These options set, and all of them checked. Errors speak of the `owner`."""
        for name in options:
            if name not in vars(self):
                listed = ", ".join(f"`{option}`" for option in vars(self))
                raise InputError(f"`{name}` is not an option of {owner}, which has {listed}")
        return dataclasses.replace(self, **options).checked()

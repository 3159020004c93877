"""Options as the fields of a dataclass, each with its default, its meaning and its check."""

import dataclasses
import numbers
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

from bcd_jax._base.errors import InputError


def option(default: Any, about: str, check: Callable[[str, Any], Any], traced: bool = False) -> Any:
    """A field that is also an argument of a command's function, and a flag.

    A learner's `traced` one can change without a new compilation.
    """
    # The last key is flax's word for it.
    metadata = {"about": about, "check": check, "pytree_node": traced}
    return dataclasses.field(default=default, metadata=metadata)


class Checked:
    """For a frozen dataclass whose fields are made with `option`."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __post_init__(self) -> None:
        """A traced option may be an array, whose numbers need not be known yet."""
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            is_array = hasattr(value, "ndim") and not isinstance(value, numbers.Number)
            if "check" in field.metadata and not (is_array and field.metadata["pytree_node"]):
                object.__setattr__(self, field.name, field.metadata["check"](field.name, value))

    def checked(self) -> Self:
        """The same options as plain Python values, or an InputError that names the bad one."""
        checks = {
            name: self.__dataclass_fields__[name].metadata["check"] for name in self.option_names()
        }
        values = {name: check(name, getattr(self, name)) for name, check in checks.items()}
        return dataclasses.replace(self, **values)

    @classmethod
    def option_names(cls) -> list[str]:
        return [
            name for name, field in cls.__dataclass_fields__.items() if "check" in field.metadata
        ]

    def with_options(self, options: Mapping[str, Any], owner: str) -> Self:
        """These options set, and all of them checked. Errors speak of the `owner`."""
        for name in options:
            if name not in self.option_names():
                listed = ", ".join(f"`{option}`" for option in self.option_names())
                raise InputError(f"`{name}` is not an option of {owner}, which has {listed}")
        return dataclasses.replace(self, **options).checked()

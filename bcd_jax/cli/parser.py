"""argparse with one-line errors, and the flags that all commands share."""

import argparse
import re
from typing import Any, NoReturn

from bcd_jax._base.errors import InputError


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class Parser(argparse.ArgumentParser):
    """Flags that are not given stay out of the result, so the library's defaults apply."""

    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would stop working with the next similar flag.
        super().__init__(argument_default=argparse.SUPPRESS, allow_abbrev=False, **settings)
        # Let -1e-3 and -inf reach the checks, where the error names their flag.
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf|nan)", re.IGNORECASE)

    @property
    def flags(self) -> list[str]:
        return list(self._option_string_actions)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")

    def add_threads_flag(self) -> None:
        about = "use at most this many CPU cores (default: all, or the variable BCD_THREADS)"
        self.add_argument("--threads", type=int, metavar="N", help=about)

    def add_common_flags(self, out: str) -> None:
        add = self.add_output_flags(out).add_argument
        add("--quiet", dest="progress", action="store_false", help="show no progress")

    def add_output_flags(self, out: str, default: bool = True) -> Any:
        """Unless `default`, `out` only describes a folder that the command names for itself."""
        self.add_threads_flag()
        group = self.add_argument_group("seed and output")
        add = group.add_argument
        about = "the same seed gives the same result, up to rounding on a GPU or TPU (default: 0)"
        add("--seed", type=int, metavar="N", help=about)
        about = f"folder for the result (default: {out})"
        add("--out", default=out if default else argparse.SUPPRESS, metavar="DIR", help=about)
        add("--overwrite", action="store_true", help="replace an earlier result in that folder")
        return group

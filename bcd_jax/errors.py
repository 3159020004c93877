"""Where tracebacks and pickles of the first release place the errors."""

from bcd_jax._base.errors import InputError, NumericalError

__all__ = ["InputError", "NumericalError"]

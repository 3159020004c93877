"""The errors that users are meant to see."""


class InputError(ValueError):
    """An argument, file or folder cannot be used.

    The message is one line. It puts argument names in backticks, which the command line turns
    into its flags.
    """


class NumericalError(ArithmeticError):
    """A run gave NaN or infinity. The message says how to repeat it."""

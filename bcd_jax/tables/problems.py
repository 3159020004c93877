"""What is wrong with a table, gathered so that the user can mend it all at once."""

import contextlib
from collections.abc import Iterator
from typing import NoReturn

from bcd_jax._base.errors import InputError


class Problems:
    """Checks report here and go on. `name in problems` tells later ones which columns to skip."""

    def __init__(self) -> None:
        self._messages: list[str] = []
        self._columns: set[str] = set()

    def __contains__(self, column: str) -> bool:
        return column in self._columns

    def add(self, message: str, *columns: str) -> None:
        self._messages.append(message)
        self._columns.update(columns)

    @contextlib.contextmanager
    def catching(self, *columns: str) -> Iterator[None]:
        """An InputError ends the block, and is kept as a problem of these columns."""
        try:
            yield
        except InputError as error:
            self.add(str(error), *columns)

    def stop(self, message: str) -> NoReturn:
        """Raise a problem that leaves nothing to check, with those found before it."""
        self.add(message)
        raise self._error()

    def require_none(self) -> None:
        if self._messages:
            raise self._error()

    def _error(self) -> InputError:
        if len(self._messages) == 1:
            return InputError(self._messages[0])
        numbered = (f"({number}) {text}" for number, text in enumerate(self._messages, 1))
        return InputError(f"the table has {len(self._messages)} problems: {'; '.join(numbered)}")

"""The answers of an unfinished audit, from which the same command resumes."""

import collections
import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.versions import stamp
from bcd_jax.files.formats import require_readable
from bcd_jax.files.output import write_atomically, writing_to

JOURNAL_FILE = "unfinished_audit.jsonl"

_WHAT = "audit_answers"
_WAY_OUT = "choose another folder, or start afresh with `overwrite`"


class Journal(collections.UserDict[str, np.ndarray]):
    """Answers by the digest of their data. Each is on disk as soon as it is set.

    The file's first line has the settings, and each later one an answer. With `overwrite`, a file
    that has other settings gives way at the first answer.
    """

    def __init__(
        self, file: Path, settings: Mapping[str, Any], shape: tuple[int, ...], overwrite: bool
    ) -> None:
        super().__init__()
        self.file, self._settings = file, settings
        if file.exists():
            first, *lines = file.read_bytes().split(b"\n")
            try:
                self._require_same_settings(first)
            except InputError:
                if not overwrite:
                    raise
            else:
                self._take(lines, shape)

    def __setitem__(self, table: str, answer: np.ndarray) -> None:
        if not self.data:
            write_atomically(self.file, json.dumps(stamp(_WHAT) | dict(self._settings)).encode())
        # The line break comes first, to end a line that a kill has cut short.
        with self.file.open("a", encoding="utf-8", newline="") as stream:
            stream.write("\n" + json.dumps({"table": table, "answer": answer.tolist()}))
        self.data[table] = answer

    def clear(self) -> None:
        if self.data:
            self.file.unlink()
        self.data.clear()

    def _take(self, lines: list[bytes], shape: tuple[int, ...]) -> None:
        """A damaged line is passed over, so its case is asked about again."""
        for line in lines:
            with contextlib.suppress(ValueError, TypeError, KeyError):
                entry = json.loads(line)
                answer = np.array(entry["answer"], float).reshape(shape)
                self.data[entry["table"]] = np.asarray_chkfinite(answer)

    def _require_same_settings(self, line: bytes) -> None:
        try:
            stored = json.loads(line)
            version = stored["format_version"]
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(f"{self.file} is damaged: {_WAY_OUT}") from error
        require_readable(self.file, _WHAT, version)
        for name, value in self._settings.items():
            if stored.get(name) != value:
                other = f"`{name}` {stored.get(name)}"
                other = "the method as it was before a change" if name == "code" else other
                raise InputError(
                    f"{self.file} holds the answers of an unfinished audit with {other}: "
                    f"finish that one, {_WAY_OUT}"
                )


@contextlib.contextmanager
def journal(
    folder: Path, settings: Mapping[str, Any], shape: tuple[int, ...], overwrite: bool
) -> Iterator[Journal]:
    """The folder's journal. An error in the block gets a note on how to resume."""
    with writing_to(folder):
        kept = Journal(folder / JOURNAL_FILE, settings, shape, overwrite)
    try:
        yield kept
    except BaseException as error:
        if kept:
            error.add_note(f"The answers so far are kept in {folder}: the same command resumes.")
        raise

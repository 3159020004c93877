"""Opening a user's file as bytes or as text, within the limits."""

import contextlib
import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Iterator
from typing import IO, cast

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import escaped
from bcd_jax.tables import limits
from bcd_jax.tables.sheet import Remarks

FilePath = str | os.PathLike[str]

_NOT_TEXT = (
    "this is not text in UTF-8, UTF-16 or Windows-1252, or it is cut short: "
    "save it as UTF-8 text (a table as CSV)"
)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")


@contextlib.contextmanager
def opened(path: FilePath) -> Iterator[IO[bytes]]:
    """The file's bytes, unpacked if it is gzip. Errors raised meanwhile get the file's name."""
    try:
        with contextlib.ExitStack() as stack:
            file = checks.path("path", path)
            stream: IO[bytes] = stack.enter_context(file.open("rb"))
            if not stream.seekable():
                stream = io.BytesIO(stream.read(limits.MAX_BYTES + 1))
            limits.check_size(stream.seek(0, os.SEEK_END))
            if peek(stream, 2) == b"\x1f\x8b":
                stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=stream)))
                # Seeking unpacks without keeping anything, and stops at the end.
                limits.check_size(stream.seek(limits.MAX_BYTES + 1))
            yield stream
    except InputError as error:
        raise InputError(f"{escaped(str(path))}: {error}") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{escaped(str(path))}: the gzip file is damaged or cut short") from error
    except OSError as error:
        raise InputError(f"cannot read {escaped(str(path))}: {error.strerror}") from error


def peek(stream: IO[bytes], size: int) -> bytes:
    stream.seek(0)
    start = stream.read(size)
    stream.seek(0)
    return start


def as_text(stream: IO[bytes], remarks: Remarks) -> tuple[IO[str], int]:
    """The stream decoded, and its number of lines."""
    # JSON's rule tells UTF-8, UTF-16 and UTF-32 apart, with or without a byte-order mark.
    encoding = json.detect_encoding(peek(stream, 4))
    text = io.TextIOWrapper(stream, encoding)
    try:
        try:
            lines = _count_lines(text)
        except UnicodeError:
            if encoding != "utf-8":
                raise
            text = io.TextIOWrapper(text.detach(), "cp1252")
            lines = _count_lines(text)
            remarks.notes.append(
                "The file is not UTF-8 and was read as Windows-1252. "
                "If names look wrong, save it as UTF-8."
            )
    except UnicodeError:
        raise InputError(_NOT_TEXT) from None
    if not encoding.startswith("utf-8"):
        remarks.notes.append(f"The file was read as {encoding.upper()}.")
    return text, lines


def _count_lines(text: io.TextIOWrapper) -> int:
    """Go through the text once, keeping none of it, so that a huge file is refused cheaply."""
    text.seek(0)
    lines = 0
    while block := text.read(limits.MAX_LINE):
        if "\0" in block or _CONTROL.search(block, endpos=4096):
            raise InputError(_NOT_TEXT)
        if len(block) == limits.MAX_LINE and "\n" not in block:
            raise InputError(f"line {lines + 1} is past the limit of {len(block):,} characters")
        lines += block.count("\n")
        limits.check_shape(lines - 1, 1)
    text.seek(0)
    return lines

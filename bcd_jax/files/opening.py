"""Opening a user's file as bytes or as text, within the limits."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import escaped, listed, quoted
from bcd_jax.tables import limits
from bcd_jax.tables.sheet import Remarks

FilePath = str | os.PathLike[str]

_PACKINGS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
# Workbooks and NumPy's files of several arrays are zip archives that are read as a whole.
_OWN_MEMBER = re.compile(r"xl/workbook\.(xml|bin)|content\.xml|data_obs\.npy")
_RANKS = {"utf_8": 0, "cp1252": 1}
_ENCODINGS = [*_RANKS, *(f"utf_{bits}{end}" for bits in (16, 32) for end in ("", "_le", "_be"))]
_DAMAGE = (OSError, EOFError, NotImplementedError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


@contextlib.contextmanager
def opened(path: FilePath) -> Iterator[IO[bytes]]:
    """The file's bytes, unpacked if they are packed. Errors raised meanwhile get its name."""
    name = escaped(str(path))
    try:
        with checks.path("path", path).open("rb") as file, _unpacked(file) as stream:
            yield stream
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    except UnicodeError as error:
        raise InputError(
            f"{name}: this is not text in the expected encoding, or it is cut short: save it as "
            "UTF-8 text (a table as CSV), or give a table's `encoding`"
        ) from error
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or "it is damaged or cut short"
        raise InputError(f"cannot read {name}: {cause}") from error


def _unpacked(file: IO[bytes]) -> IO[bytes]:
    stream: Any = file if file.seekable() else io.BytesIO(file.read(limits.MAX_BYTES + 1))
    limits.check_size(stream.seek(0, os.SEEK_END))
    for signature, unpack in _PACKINGS.items():
        if re.match(signature, peek(stream, 8)):
            stream = unpack(stream)
            # Seeking unpacks without keeping anything, and stops at the end.
            limits.check_size(stream.seek(limits.MAX_BYTES + 1))
    if peek(stream, 4) != b"PK\x03\x04":
        return stream
    archive = zipfile.ZipFile(stream)
    # `zipfile` stops at a member's stated size, so the directory can be trusted.
    limits.check_size(sum(member.file_size for member in archive.infolist()))
    # Folders, and the hidden files that macOS adds, do not count.
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.[^/]*$", name)]
    if any(map(_OWN_MEMBER.fullmatch, names)):
        return stream
    if len(names) != 1:
        held = listed(quoted(name.removesuffix(".npy")) for name in names) if names else "no file"
        raise InputError(
            f"it holds {held}: give one file or array, or ENCO's data_obs and data_int"
        )
    if archive.getinfo(names[0]).flag_bits & 1:
        raise InputError("this archive has a password: unpack it first")
    return archive.open(names[0])


def peek(stream: IO[bytes], size: int) -> bytes:
    stream.seek(0)
    start = stream.read(size)
    stream.seek(0)
    return start


def as_text(stream: IO[bytes], remarks: Remarks, encoding: str | None = None) -> IO[str]:
    from charset_normalizer import from_bytes

    if encoding is None:
        # Beside prose, tables count as a mess of up to 3. UTF-16 in single bytes counts as 4.
        found = from_bytes(
            peek(stream, -1), cp_isolation=_ENCODINGS, threshold=3, preemptive_behaviour=False
        )
        if not found:
            raise UnicodeError
        # Its own ranking is made for prose too, and takes some tables in UTF-8 for Windows-1252.
        encoding = min(found, key=lambda match: _RANKS.get(match.encoding, 2)).encoding
        if encoding != "utf_8":
            name = encoding.upper().replace("_", "-").replace("CP", "Windows-")
            remarks.notes.append(f"The file was read as {name}. If it is not, give --encoding.")
    text = io.TextIOWrapper(stream, encoding)
    text.seek(0)
    if text.read(1) != "\ufeff":
        text.seek(0)
    return text

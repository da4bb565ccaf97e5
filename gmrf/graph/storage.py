"""Files as bytes: compression, damage, and writing whole or not at all."""

import bz2
import gzip
import lzma
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]

_COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def file_format(path: Path) -> str:
    """The extension under any compression, in lower case: ".csv" for edges.CSV.gz."""
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path).suffix.lower()


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a library raises for a damaged file into a ValueError that names the file."""
    damaged = (OSError, EOFError, ValueError, LookupError, SyntaxError, OverflowError)
    try:
        yield
    except (FileNotFoundError, PermissionError):
        raise
    except (*damaged, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        raise ValueError(f"{path} cannot be read as {kind}: {error}") from error


def read_bytes(path: Path) -> bytes:
    with reading(path, "a file"), _COMPRESSED.get(path.suffix.lower(), open)(path, "rb") as file:
        return file.read()


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yield a path to write to, which becomes `path` only if the block ends without an exception.

    It has the same file name, so writers that go by the extension work. A device or a pipe is not replaced,
    but written to directly.
    """
    path = Path(path)
    if path.is_dir():
        raise ValueError(f"Cannot write {path}: it is a folder.")
    if path.exists() and not path.is_file():
        yield path
        return
    target = path.resolve()  # write through a link, and leave it a link
    if not target.parent.is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {target.parent}.")
    with tempfile.TemporaryDirectory(prefix=".gmrf-", dir=target.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)

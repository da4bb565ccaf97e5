"""Writing a file whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yield a path to write to, which becomes `path` only if the block ends without an exception.

    It has the same file name, so writers that go by the extension work. A device or a pipe is not replaced,
    but written to directly.
    """
    path = Path(path)
    with _draft(path) as draft:
        yield draft
        if draft != path:
            target = path.resolve()  # write through a link, and leave it a link
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)


def check_writable(path: Path) -> None:
    """Raise now what `atomic_write` would raise later, and leave nothing behind."""
    with _draft(path) as draft:
        if draft != path:
            draft.touch()


@contextmanager
def _draft(path: Path) -> Iterator[Path]:
    folder = path.resolve().parent
    if path.is_dir():
        raise ValueError(f"Cannot write {path}: it is a folder.")
    if path.exists() and not os.access(path, os.W_OK):
        raise ValueError(f"Cannot write {path}: it is read-only.")
    if path.exists() and not path.is_file():
        yield path
        return
    if not folder.is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {folder}.")
    try:
        with tempfile.TemporaryDirectory(prefix=".gmrf-", dir=folder) as drafts:
            yield Path(drafts, path.name)
    except OSError as error:
        if str(error.filename).startswith(str(folder / ".gmrf-")):  # a name that means nothing to the user
            raise type(error)(error.errno, f"Cannot write here ({error.strerror})", str(path)) from None
        raise

"""Files as bytes: their formats, compression and damage."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

_NOT_READ = {
    "an ArcGIS weights file": (".swm", "Open it with libpysal, and use Graph.from_libpysal or save it as .gal."),
    "a dBase table": (".dbf", "If it belongs to a shapefile, give the .shp file."),
    "a map format": (".kml .kmz .fgb .topojson", "Save it as a GeoPackage (.gpkg)."),
    "a graph format": (".graphml .gml .gexf .dot", "Open it with NetworkX, and use Graph.from_networkx."),
    "a workbook": (".xls .xlsb .ods .numbers", ""),
    "an archive": (".zip .7z .tar .tgz .zst", "Unpack it first."),
    "a document": (".jsonl .xml .html .pdf .docx", ""),
    "a data format": (".feather .arrow .npy .h5 .mat .pkl .pickle .pt .rds .rda .rdata .dta .sav .sqlite .db", ""),
}


def file_format(path: Path) -> str:
    """The extension under any compression, in lower case: ".csv" for edges.CSV.gz. A folder's is "folder"."""
    if path.is_dir():
        return ".parquet" if path.suffix == ".parquet" or any(path.rglob("*.parquet")) else "folder"
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path).suffix.lower()


def refuse_unread_formats(path: Path) -> None:
    for name, (extensions, advice) in _NOT_READ.items():
        if (kind := file_format(path)) in extensions.split():
            advice = advice or "Save the table as .csv, .xlsx or .parquet."
            raise ValueError(f"{path} is {name} ({kind}), which is not read. {advice}")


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


def read_utf8(path: Path, encoding: str) -> bytes:
    """The text as UTF-8, with Unix line ends."""
    advice = "Set the encoding option to the one it was saved in, such as cp1252 or utf-16."
    data = read_bytes(path)
    try:
        if not (encoding == "utf-8" and data.isascii()):  # saves two copies of a large file
            data = data.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}, line {line}: this is not {encoding} text. {advice}") from None
    except LookupError:
        raise ValueError(f"There is no encoding called {encoding!r}.") from None
    if b"\0" in data:
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise ValueError(f"{path}, line {line}: a NUL character suggests this is not {encoding} text. {advice}")
    return b"\n".join([*data.splitlines(), b""]) if b"\r" in data else data

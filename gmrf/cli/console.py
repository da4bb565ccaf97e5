"""What the commands show. Results go to stdout, and everything else to stderr."""

import json
import math
import re
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Annotated, Any

import typer


def printable(text: str) -> str:
    """Control characters in users' text are shown, so that a terminal does not obey them."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def fail(message: str, status: int = 1) -> int:
    say("Error: " + " ".join(message.splitlines()))
    return status


@dataclass(frozen=True)
class Display:
    """The options that every command has for what it shows."""

    json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="No summary and no progress.")] = False

    @contextmanager
    def working(self, message: str) -> Iterator[None]:
        """Show a spinner on a terminal, and let Ctrl-C end even compiled code. Write no files inside it."""
        from rich.console import Console
        from rich.text import Text

        console = Console(stderr=True, quiet=self.quiet)
        with interruptible(), console.status(Text(printable(message))):
            console.show_cursor(True)  # nothing would restore it after Ctrl-C
            yield

    def report(self, summary: Any, table: Any = None, output: Path | None = None) -> None:
        """Show a `Summary`, and write `table` to `output`; without one, the table takes stdout."""
        from gmrf.io import write_table

        if output is not None:
            write_table(table, output)
        shows_table = table is not None and output is None
        if self.json:
            document = {"title": summary.title, **summary.facts, **summary.tables, "notes": summary.notes}
            print(json.dumps(_plain(document | ({"rows": table} if shows_table else {})), indent=2))
            return
        if shows_table:
            write_table(table, text := StringIO())
            print(printable(text.getvalue()) if sys.stdout.isatty() else text.getvalue(), end="")
        if not self.quiet:
            print(printable(str(summary)), file=sys.stderr if shows_table else sys.stdout)


@contextmanager
def interruptible() -> Iterator[None]:
    """Let Ctrl-C end the process at once: Python would wait for compiled code to return."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _plain(value: Any) -> Any:
    """Only what strict JSON allows: tables become lists of rows, and numbers that are not finite null."""
    if hasattr(value, "columns"):
        return _plain(value.rename_axis(value.index.name or "name").reset_index().to_dict("records"))
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, dict):
        return {str(name): _plain(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

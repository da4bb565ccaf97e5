"""The `gmrf` command. Each subcommand imports the library only when it runs, so that `--help` is instant."""

import os
import re
import sys
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import typer

from gmrf.cli.compare import compare
from gmrf.cli.console import fail, say
from gmrf.cli.fit import fit
from gmrf.cli.fit_model import fit_model
from gmrf.cli.generate import generate
from gmrf.cli.links import links
from gmrf.cli.options import expanded
from gmrf.cli.predict import demo, predict
from gmrf.cli.sweep import sweep

app = typer.Typer(
    help="Fill in missing node values, and model attributes, with Gaussian Markov random fields on graphs.",
    epilog="Try: gmrf demo",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo, predict, fit, compare, generate, sweep, fit_model, links):
    app.command()(expanded(command))


def main(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit status. Bad input ends in one line on stderr."""
    _keep_compiled_programs()
    os.environ.setdefault("MPLBACKEND", "agg")  # pictures go to files, so no window system is needed
    arguments = sys.argv[1:] if arguments is None else arguments
    with warnings.catch_warnings():
        warnings.showwarning = partial(_show_warning, set())
        try:
            return app(arguments or ["--help"], "gmrf", standalone_mode=False) or 0
        except typer.TyperException as error:
            return fail(f"{error.format_message()} See --help.", status=2)
        except OSError as error:
            return fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        except (ValueError, ArithmeticError, ImportError) as error:
            return fail(_in_flags(str(error)))
        except MemoryError:
            return fail("There is not enough memory for this job.")


def _show_warning(shown: set[str], message: Warning | str, *_: Any, **__: Any) -> None:
    """Trouble with the cache costs only time. JAX never overwrites an entry, so a damaged one is removed for it."""
    if damaged := re.match(r"Error reading persistent compilation cache entry for '([\w.]+)'", str(message)):
        import jax

        with suppress(OSError):
            for entry in Path(jax.config.values["jax_compilation_cache_dir"]).glob(f"{damaged[1]}-*-cache"):
                entry.unlink()
    elif "persistent compilation cache" not in str(message) and str(message) not in shown:
        shown.add(str(message))  # one command checks its data several times
        say(f"Warning: {message}")


def _in_flags(message: str) -> str:
    """The readers speak of "the id_column option", which is --id-column here."""
    return re.sub(r"the ([a-z_]+) option", lambda match: "the --" + match[1].replace("_", "-") + " option", message)


def _keep_compiled_programs() -> None:
    """A command runs once a process, so without JAX's disk cache every run would compile afresh."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (never raises)
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(caches, "gmrf")))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")

"""How a command ends: its exit status, and a message in place of a traceback."""

import json
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import typer

from cobnut.compiler.errors import CompileError, Location

BAD_INPUT, FAILED_CHECKS, INTERRUPTED = 2, 3, 130
_MISTAKES = (ValueError, TypeError, LookupError, OSError, MemoryError, ImportError, CompileError)

# Python files that the user named. Whatever these raise is the user's to mend.
user_files: set[str] = set()


def say(text: object) -> None:
    """A remark beside the result, kept off the standard output."""
    from cobnut.support.text import printable_lines

    print(printable_lines(text), file=sys.stderr)


def _show_warning(said: set[str], message: object, *_: object, **__: object) -> None:
    """Once, though several steps of a command may give it."""
    if str(message) not in said:
        said.add(str(message))
        say(f"Warning: {message}")


@contextmanager
def reporting_mistakes(as_json: bool) -> Iterator[None]:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with warnings.catch_warnings():
            warnings.showwarning = partial(_show_warning, set())
            yield
    except (typer.Exit, BrokenPipeError):
        raise
    except KeyboardInterrupt:
        say("Interrupted.")
        raise typer.Exit(INTERRUPTED) from None
    except Exception as error:
        from cobnut.results.estimate import EstimationError

        if not isinstance(error, _MISTAKES) and not user_files:
            raise
        message = _describe(error)
        say(f"Error: {message}")
        if as_json:
            print(json.dumps({"ok": False, "error": message}))
        raise typer.Exit(FAILED_CHECKS if isinstance(error, EstimationError) else BAD_INPUT) from None


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}."
    elif isinstance(error, SyntaxError) and error.filename:
        message = f"{error.msg}\n{Location(error.filename, error.lineno or 0).render()}"
    else:
        message = str(error.args[0] if isinstance(error, KeyError) and error.args else error)
    if frames := [
        frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in user_files
    ]:
        line = Location(frames[-1].filename, frames[-1].lineno or 0, frames[-1].colno or 0)
        message = f"{type(error).__name__}: {message}\n{line.render()}"
    return "\n".join([message or type(error).__name__, *getattr(error, "__notes__", [])])

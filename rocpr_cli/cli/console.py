"""Write messages to stderr and results to stdout, and handle the failures of each."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from rocpr_cli.support.errors import RocprError
from rocpr_cli.support.prose import printable

if TYPE_CHECKING:
    from rich.console import Console

_COLOURS = {"error": "1;31", "failed": "1;31", "warning": "33", "wrote": "2", "note": "2"}


def stderr_is_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def say(kind: str, message: str) -> None:
    """Print `kind: message` on stderr, wrapped and coloured if that is a terminal.

    A failure to write is ignored, so that it cannot change the exit status.
    """
    line = f"{kind}: {printable(message)}"
    if stderr_is_terminal():
        from textwrap import fill

        width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        line = fill(
            line, width, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False
        )
        if not os.environ.get("NO_COLOR") and (os.name != "nt" or "WT_SESSION" in os.environ):
            line = f"\x1b[{_COLOURS[kind]}m{kind}:\x1b[0m{line[len(kind) + 1 :]}"
    if sys.stderr is not None:
        with suppress(OSError):
            print(line, file=sys.stderr, flush=True)


@contextmanager
def writing_stdout() -> Iterator[None]:
    """Flush stdout after the block, and turn a failure to write into a `RocprError`.

    A closed pipe stays a `BrokenPipeError`, which has its own exit status.
    """
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        if os.name == "nt" and error.errno == errno.EINVAL:  # a closed pipe, on Windows
            raise BrokenPipeError from None
        raise RocprError(f"cannot write to stdout: {str(error.strerror).lower()}") from None


def write_stdout(data: bytes) -> None:
    remaining = memoryview(data)
    while remaining:  # an unbuffered stdout may take only part
        remaining = remaining[sys.stdout.buffer.write(remaining) :]


def stdout_console() -> "Console":
    """Return a rich console for stdout, with no markup or highlighting."""
    from rich.console import Console

    class StdoutConsole(Console):
        """A console that leaves the exit status to its caller."""

        def on_broken_pipe(self) -> None:
            raise BrokenPipeError  # rich would exit with 1, which means a failed gate

    # Piped output should not depend on which terminal happens to be attached to stderr.
    has_width = sys.stdout.isatty() or os.environ.get("COLUMNS", "").isdigit()
    return StdoutConsole(
        width=None if has_width else 80, highlight=False, emoji=False, markup=False
    )

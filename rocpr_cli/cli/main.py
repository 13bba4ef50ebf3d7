"""The entry point, and the one place that turns what happened into an exit status."""

import gc
import os
import signal
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from rocpr_cli.cli.arguments import parse
from rocpr_cli.cli.console import say
from rocpr_cli.spec.config import merge_config
from rocpr_cli.spec.errors import RocprError
from rocpr_cli.spec.version import VERSION

BAD_INPUT, BUG, INTERRUPTED, PIPE_CLOSED, TERMINATED = 2, 3, 130, 141, 143
_STDIN_PATIENCE = 3  # seconds


def main(arguments: Sequence[str]) -> int:
    try:
        status = _command(arguments)
        sys.stdout.flush()
    except RocprError as error:
        say("error", str(error))
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(
            os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno()
        )  # or Python complains at exit
        return PIPE_CLOSED
    except MemoryError:
        say("error", "out of memory; set --memory lower, so that rows spill to disk sooner")
    except Exception:
        import traceback

        traceback.print_exc()
        say("error", f"this is a bug in rocpr {VERSION}; please report it with the lines above")
        return BUG
    else:
        return status
    return BAD_INPUT


def _command(arguments: Sequence[str]) -> int:
    if (parsed := parse(arguments)) is None:
        return 0
    files, given = parsed
    if given.get("version"):
        print(f"rocpr {VERSION}")
        return 0
    from rocpr_cli.cli.outputs import plan_outputs
    from rocpr_cli.spec.settings import build_settings

    options = merge_config(given)
    settings = build_settings(options)
    outputs = plan_outputs(options, settings)
    if not files and not settings.demo and not settings.positive_scores:
        if not _has_piped_input(outputs.quiet):
            parse(["--help"])
            say("error", "no input; name a file, pipe one in, or try --demo")
            return BAD_INPUT
        files = ["-"]
    from rocpr_cli.cli.command import execute

    gc.freeze()
    gc.enable()
    return execute(files, options, settings, outputs)


def _has_piped_input(quiet: bool) -> bool:
    try:
        mode = os.fstat(sys.stdin.fileno()).st_mode
    except (AttributeError, OSError, ValueError):
        return False
    if stat.S_ISCHR(mode):
        return False
    if os.name == "posix" and not quiet and not stat.S_ISREG(mode):
        from select import select

        if not select([sys.stdin], [], [], _STDIN_PATIENCE)[0]:
            say("note", "no FILE was given, so waiting for input on stdin")
    return True


def _terminate(*_: object) -> NoReturn:
    raise SystemExit(TERMINATED)  # unwinds, so that drafts and workers are cleared away


def run() -> NoReturn:
    # Nothing here uses BLAS, whose threads spin at start-up; and imports make no garbage.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    gc.set_threshold(50_000)
    # Once a block this large has been freed, glibc keeps freed memory for reuse, where it would
    # otherwise hand every band's arrays back to the system and fault them in again.
    bytes(16 << 20)
    signal.signal(signal.SIGTERM, _terminate)
    if sys.stdout is None:
        sys.exit(PIPE_CLOSED)
    with suppress(AttributeError):
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = main(sys.argv[1:])
    with suppress(OSError):
        sys.stdout.flush()
    if sys.modules.keys() & {"multiprocessing", "matplotlib", "coverage"}:
        sys.exit(status)  # these have work to do at exit
    os._exit(status)  # all is written and flushed; tearing down would only add to the wait

"""The command's entry point: set up the process, run, and choose the exit status.

`run` owns the process, and `main` turns exceptions into statuses. The evaluation and its outputs
are in `command.py`, which is imported only once the arguments are known to be valid.
"""

import errno
import gc
import os
import re
import signal
import stat
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import NoReturn, TextIO

from rocpr_cli.cli.console import say, writing_stdout
from rocpr_cli.support.errors import RocprError, UsageError
from rocpr_cli.support.version import VERSION

BAD_INPUT = 2
BUG = 3
# As a shell reports them: 128 plus the number of the signal.
INTERRUPTED = 130
PIPE_CLOSED = 141
TERMINATED = 143  # SIGHUP is reported as SIGTERM is
_TERMINATION_SIGNALS = [
    getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)
]
_STDIN_NOTE_DELAY = 3  # seconds
_SECONDS_TO_UNWIND = 3
_OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC, errno.EAGAIN)

# The CPU features, as numpy 2.4 and earlier versions name them. It ignores unknown names.
_AVX_512 = "X86_V4 AVX512_ICL AVX512_SPR AVX512F AVX512CD AVX512_SKX AVX512_CLX AVX512_CNL"


class Terminated(BaseException):
    """Raised on SIGTERM or SIGHUP, so that temporary files and workers are cleaned up."""


def run() -> NoReturn:
    """Run the command on `sys.argv` and exit the process. This is the `rocpr` script."""
    _tune_before_imports()
    if sys.stdout is None:
        sys.exit(PIPE_CLOSED)
    _clean_environment()
    with suppress(AttributeError):
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        _set_termination_handler(_terminate)
        status = main(sys.argv[1:])
        _set_termination_handler(lambda *_: os._exit(TERMINATED))
    except Terminated:
        status = TERMINATED
    _flush(sys.stdout)
    _flush(sys.stderr)
    if sys.modules.keys() & {"multiprocessing", "matplotlib", "coverage"}:
        sys.exit(status)  # these have work to do at exit
    os._exit(status)  # all is written and flushed; tearing down would only add to the wait


def main(arguments: Sequence[str]) -> int:
    """Run the command with these arguments, report any error, and return the exit status."""
    try:
        return _parse_and_execute(arguments)
    except RocprError as error:
        say("error", str(error))
    except KeyboardInterrupt:
        return INTERRUPTED
    except Terminated:
        return TERMINATED
    except BrokenPipeError:
        return PIPE_CLOSED
    except MemoryError:
        say("error", "out of memory; set --memory lower, so that rows spill to disk sooner")
    except BaseException as error:  # a Rust panic is no Exception, and Python would exit with 1
        if not isinstance(error, OSError) or error.errno not in _OUT_OF_RESOURCES:
            return _report_bug()
        say("error", f"{str(error.strerror).lower()}; raise the limit, or try fewer --jobs")
    return BAD_INPUT


def _report_bug() -> int:
    with suppress(Exception):
        traceback.print_exc()
    say("error", f"this is a bug in rocpr {VERSION}; please report it with the lines above")
    return BUG


def _parse_and_execute(arguments: Sequence[str]) -> int:
    from rocpr_cli.cli.arguments import parse, refuse_split_pattern
    from rocpr_cli.cli.outputs import plan_outputs
    from rocpr_cli.request.options import merge_config
    from rocpr_cli.request.outputs import build_output_options, build_presentation
    from rocpr_cli.request.settings import build_settings

    with writing_stdout():
        parsed = parse(arguments)
        if parsed is None:
            return 0
        if parsed.options.get("version"):
            print(f"rocpr {VERSION}")
            return 0
    options = merge_config(parsed.options)
    settings = build_settings(options)
    refuse_split_pattern(arguments, parsed.files, settings)
    outputs = plan_outputs(build_output_options(options), build_presentation(options), settings)
    if not parsed.files and not settings.demo and not settings.positive_scores:
        if not _has_piped_input(outputs.quiet):
            with writing_stdout():
                parse(["--help"])
            raise UsageError("no input; name a file, pipe one in, or try --demo")
        parsed = parsed._replace(files=["-"])
    # Imported last, so that help and usage errors do not wait for numpy and pyarrow.
    from rocpr_cli.cli.command import execute

    _resume_garbage_collection()
    return execute(parsed, settings, outputs)


def _has_piped_input(quiet: bool) -> bool:
    """Return whether stdin is a pipe or a file, with a note to the user if it stays silent."""
    try:
        mode = os.fstat(sys.stdin.fileno()).st_mode
    except (AttributeError, OSError, ValueError):
        return False
    if stat.S_ISCHR(mode):  # a terminal, or /dev/null
        return False
    if os.name == "posix" and not quiet and not stat.S_ISREG(mode):
        from select import select

        if not select([sys.stdin], [], [], _STDIN_NOTE_DELAY)[0]:
            say("note", "no FILE was given, so waiting for input on stdin")
    return True


def _terminate(*_: object) -> NoReturn:
    """Handle a signal by raising `Terminated`, and exit anyway if cleaning up takes too long."""
    if hasattr(signal, "alarm"):  # in case a library swallows the exception, or waits on a lock
        signal.signal(signal.SIGALRM, lambda *_: os._exit(TERMINATED))
        signal.alarm(_SECONDS_TO_UNWIND)
    raise Terminated


def _set_termination_handler(handler: Callable[..., None]) -> None:
    for signal_number in _TERMINATION_SIGNALS:
        if signal.getsignal(signal_number) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal_number, handler)


def _clean_environment() -> None:
    """Remove inherited settings that would break a library, and make sure that stderr is open."""
    # A notebook passes its backend on, and matplotlib refuses to import if that is not installed.
    os.environ.pop("MPLBACKEND", None)
    for name in ("COLUMNS", "LINES"):
        if not os.environ.get(name, "").lstrip("0").isdecimal():
            os.environ.pop(name, None)
    if sys.stderr is None:  # else the next file opened would get descriptor 2, and messages
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115


def _flush(stream: TextIO) -> None:
    """Flush a stream, or if that fails, discard what it still holds."""
    try:
        stream.flush()
    except OSError:  # Python would try again at exit, and change the status to 120
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _tune_before_imports() -> None:
    """Make the speed settings that must be in place before numpy is imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # unused, and its threads spin at start-up
    if _is_zen_4() and _is_numpy_a_wheel() and "NPY_ENABLE_CPU_FEATURES" not in os.environ:
        os.environ.setdefault("NPY_DISABLE_CPU_FEATURES", _AVX_512)
    gc.disable()  # imports make no garbage
    gc.set_threshold(50_000)
    # Once an allocation this large has been freed, glibc keeps freed memory for reuse. It would
    # otherwise hand each sorted block's arrays back to the system and fault them in again.
    bytes(16 << 20)


def _resume_garbage_collection() -> None:
    gc.freeze()  # what the imports created lives until exit, so it need never be scanned
    gc.enable()


def _is_zen_4() -> bool:
    """Return whether the CPU is an AMD Zen 4.

    There numpy sorts six times slower with AVX-512, whose compressing store is microcoded.
    """
    with suppress(OSError), open("/proc/cpuinfo", "rb", buffering=0) as file:
        return bool(re.search(rb"(?s)AuthenticAMD\s+cpu family\s*: 25\b.*avx512f", file.read(4096)))
    return False


def _is_numpy_a_wheel() -> bool:
    """Return whether numpy was installed from a wheel.

    A numpy compiled for this very CPU would refuse to start with AVX-512 disabled.
    """
    spec = find_spec("numpy")
    return bool(spec and spec.origin and os.path.isdir(os.path.dirname(spec.origin) + ".libs"))

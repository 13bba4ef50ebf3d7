"""The entry point, and the one place that turns what happened into an exit status."""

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
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


_STDIN_PATIENCE = 3  # seconds
_SECONDS_TO_UNWIND = 3
_EXHAUSTED = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC, errno.EAGAIN)

# By their names in numpy 2.4, and in earlier versions. It passes over those that it does not know.
_AVX_512 = "X86_V4 AVX512_ICL AVX512_SPR AVX512F AVX512CD AVX512_SKX AVX512_CLX AVX512_CNL"


class Terminated(BaseException):
    """SIGTERM or SIGHUP arrived. Raising it clears away drafts and workers on the way out."""


def main(arguments: Sequence[str]) -> int:
    try:
        return _command(arguments)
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
        if not isinstance(error, OSError) or error.errno not in _EXHAUSTED:
            return _report_bug()
        say("error", f"{str(error.strerror).lower()}; raise the limit, or try fewer --jobs")
    return BAD_INPUT


def _report_bug() -> int:
    with suppress(Exception):
        traceback.print_exc()
    say("error", f"this is a bug in rocpr {VERSION}; please report it with the lines above")
    return BUG


def _command(arguments: Sequence[str]) -> int:
    from rocpr_cli.cli.arguments import parse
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
    outputs = plan_outputs(build_output_options(options), build_presentation(options), settings)
    if not parsed.files and not settings.demo and not settings.positive_scores:
        if not _has_piped_input(outputs.quiet):
            with writing_stdout():
                parse(["--help"])
            raise UsageError("no input; name a file, pipe one in, or try --demo")
        parsed = parsed._replace(files=["-"])
    # Imported last, so that help and usage errors do not wait for numpy and pyarrow.
    from rocpr_cli.cli.command import execute

    after_imports()
    return execute(parsed, settings, outputs)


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
    if hasattr(signal, "alarm"):  # in case a library swallows the exception, or waits on a lock
        signal.signal(signal.SIGALRM, lambda *_: os._exit(TERMINATED))
        signal.alarm(_SECONDS_TO_UNWIND)
    raise Terminated


def _on_ending_signals(handler: Callable[..., None]) -> None:
    for number in _ENDING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, handler)


def _mend_environment() -> None:
    # A notebook passes its backend on, and matplotlib refuses to import if that is not installed.
    os.environ.pop("MPLBACKEND", None)
    for name in ("COLUMNS", "LINES"):
        if not os.environ.get(name, "").lstrip("0").isdecimal():
            os.environ.pop(name, None)
    if sys.stderr is None:  # or the next file to be opened would get its number, and its messages
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115


def _flush(stream: TextIO) -> None:
    try:
        stream.flush()
    except OSError:  # Python would try again at exit, and change the status to 120
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def run() -> NoReturn:
    before_imports()
    if sys.stdout is None:
        sys.exit(PIPE_CLOSED)
    _mend_environment()
    with suppress(AttributeError):
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        _on_ending_signals(_terminate)
        status = main(sys.argv[1:])
        _on_ending_signals(lambda *_: os._exit(TERMINATED))
    except Terminated:
        status = TERMINATED
    _flush(sys.stdout)
    _flush(sys.stderr)
    if sys.modules.keys() & {"multiprocessing", "matplotlib", "coverage"}:
        sys.exit(status)  # these have work to do at exit
    os._exit(status)  # all is written and flushed; tearing down would only add to the wait


def before_imports() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # unused, and its threads spin at start-up
    if _is_zen_4() and _is_numpy_a_wheel() and "NPY_ENABLE_CPU_FEATURES" not in os.environ:
        os.environ.setdefault("NPY_DISABLE_CPU_FEATURES", _AVX_512)
    gc.disable()  # imports make no garbage
    gc.set_threshold(50_000)
    # Once a block this large has been freed, glibc keeps freed memory for reuse, where it would
    # otherwise hand every band's arrays back to the system and fault them in again.
    bytes(16 << 20)


def after_imports() -> None:
    gc.freeze()  # what they made lives to the end, and need never be scanned
    gc.enable()


def _is_zen_4() -> bool:
    """There numpy sorts six times slower with AVX-512, as its compressing store is microcoded."""
    with suppress(OSError), open("/proc/cpuinfo", "rb", buffering=0) as file:
        return bool(re.search(rb"(?s)AuthenticAMD\s+cpu family\s*: 25\b.*avx512f", file.read(4096)))
    return False


def _is_numpy_a_wheel() -> bool:
    """One that was compiled for this very processor would refuse to start without AVX-512."""
    spec = find_spec("numpy")
    return bool(spec and spec.origin and os.path.isdir(os.path.dirname(spec.origin) + ".libs"))

"""Progress bars on a terminal's stderr."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Self

import rich.progress
from rich.console import Console

from rocpr_cli.support.progress import Advance, Progress
from rocpr_cli.support.prose import printable

_DELAY_SECONDS = 0.6  # a shorter run shows no bars


class ProgressBars(Progress):
    """A `Progress` that draws a bar for each running task. Use it as a context manager."""

    def __init__(self) -> None:
        self._bars = rich.progress.Progress(
            rich.progress.BarColumn(bar_width=30),
            rich.progress.TaskProgressColumn(),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            # Disabled, it keeps count but does not repaint for each new task, which would slow a
            # batch of small files. Its `live` display, started below, repaints on a clock.
            disable=True,
        )
        self._timer = threading.Timer(
            _DELAY_SECONDS, self._bars.live.start, kwargs={"refresh": True}
        )
        self._timer.daemon = True

    def __enter__(self) -> Self:
        self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        self._timer.join()  # it may be starting the display at this moment
        self._bars.live.stop()

    @contextmanager
    def task(self, description: str, total: float | None) -> Iterator[Advance]:
        task = self._bars.add_task(printable(description), total=total or None)
        try:
            yield partial(self._bars.advance, task)
        finally:
            self._bars.remove_task(task)

"""The interface through which long steps report their progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[float], None]  # takes the amount of work done since the last call


class Progress:
    """A progress reporter that shows nothing. The command uses a subclass that draws bars."""

    @contextmanager
    def task(self, description: str, total: float | None) -> Iterator[Advance]:
        """Start a step, and yield the function that advances it. `total` is None if unknown."""
        yield lambda _amount: None

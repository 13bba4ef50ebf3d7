"""A parallel map over threads, for work that releases the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int, ahead: int | None = None
) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order, using up to `jobs` threads.

    To bound memory, only about `ahead` items (by default twice `jobs`) are taken before their
    results are read. A single item starts no thread.
    """
    if jobs <= 1:
        yield from map(function, items)
        return
    errors: list[Exception] = []
    items = _until_error(items, errors)
    first_two = list(islice(items, 2))
    if len(first_two) < 2:
        yield from map(function, first_two)
    else:
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(jobs)
        try:
            pending = deque(pool.submit(function, item) for item in first_two)
            first_two.clear()  # or they would stay in memory to the end
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > (2 * jobs if ahead is None else ahead):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
    if errors:
        raise errors.pop()


def _until_error(items: Iterable[Item], errors: list[Exception]) -> Iterator[Item]:
    """Yield the items until their iterator fails, and put its error in `errors` to raise later.

    An error from the work on an earlier item then comes first, with any number of threads.
    """
    try:
        yield from items
    except Exception as error:
        errors.append(error)

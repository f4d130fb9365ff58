"""Overlapping work that releases the interpreter lock, such as decoding."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def prefetch_map[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], threads: int = 2
) -> Generator[Result]:
    """Like `map`, but a few results are made in advance. Unlike `Executor.map`, only a few, so memory stays flat."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def prefetched[Item](items: Iterator[Item]) -> Iterator[Item]:
    """`items`, none of which is None, with the next few being made while this one is used.

    With only one in advance, the two threads wake each other in turn, and may then be left on one core.
    """
    with ThreadPoolExecutor(1) as pool:
        pending = deque(pool.submit(next, items, None) for _ in range(3))
        while (item := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, items, None))
            yield item

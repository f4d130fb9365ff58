"""Overlapping work that releases the interpreter lock, such as decoding."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice


def prefetch_map[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], threads: int = 2
) -> Generator[Result]:
    """Like `map`, but a few results are made in advance. As with `map`, an error of `items` comes in its turn."""

    def submitted() -> Iterator[Future[Result]]:
        try:
            yield from (pool.submit(work, item) for item in items)
        except Exception as error:
            failed = Future[Result]()
            failed.set_exception(error)
            yield failed

    with ThreadPoolExecutor(threads) as pool:
        pending = deque(islice(futures := submitted(), threads))
        while pending:
            pending.extend(islice(futures, 1))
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

"""Share work among threads that each have a predictor of their own."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def side_by_side(work: Callable[[int, int], T], items: Sequence[int], workers: int) -> dict[int, T]:
    """`work(item, worker)` for each item, started in order. The caller is worker 0.

    No thread outlives the call, so the process may fork afterwards.
    """
    waiting, results = deque(items), {}

    def serve(worker: int) -> None:
        try:
            while True:
                try:
                    item = waiting.popleft()
                except IndexError:
                    return
                results[item] = work(item, worker)
        finally:
            # After an error or Ctrl-C, the others stop too.
            waiting.clear()

    with ThreadPoolExecutor(workers) as pool:
        helpers = [pool.submit(serve, worker) for worker in range(1, min(workers, len(items)))]
        serve(0)
        for helper in helpers:
            helper.result()
    return results

"""Runs cases in a child process, so that a crash or a hang costs one case."""

import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection

SECONDS_PER_CASE = 60

Check = Callable[[str], str | None]


def _serve(check: Check, names: list[str], sender: Connection) -> None:
    for name in names:
        try:
            sender.send(check(name))
        except Exception as error:
            sender.send(f"{type(error).__name__}: {' '.join(str(error).split())[-400:]}")


def isolated(check: Check, names: Iterable[str]) -> Iterator[tuple[str, str | None]]:
    """Each name, with what went wrong: the text that `check` returned, its exception, a crash or a hang."""
    pending = list(names)
    while pending:
        receiver, sender = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(target=_serve, args=(check, pending, sender))
        child.start()
        sender.close()
        try:
            while pending and receiver.poll(SECONDS_PER_CASE):
                problem = receiver.recv()
                yield pending.pop(0), problem
            if pending:
                yield pending.pop(0), f"no answer in {SECONDS_PER_CASE} s"
        except EOFError:
            child.join()
            yield pending.pop(0), f"crashed with exit code {child.exitcode}"
        finally:
            child.kill()
            child.join()
            receiver.close()

"""Write a command's output without losing anything."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ..framework import Error
from ..framework.errors import os_reason


def protect_inputs(outputs: Iterable[Path], files_read: Iterable[Path]) -> None:
    read = {_identity(path) for path in files_read if os.path.exists(path)}
    for output in outputs:
        if os.path.exists(output) and _identity(output) in read:
            raise Error(f"{output}: this file is an input, so it is not overwritten")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A stream whose contents appear at `path` whole or not at all."""
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    except OSError as error:
        raise Error(f"{path}: {os_reason(error, path)}") from None
    finally:
        if os.path.exists(partial):
            partial.unlink()

"""Files that only save time: one that is missing, damaged or cannot be written is ignored."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

_DIGEST_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("PADDLE_LITE_PY_CACHE") or Path(home, "paddle-lite-py"), "opencl")


def _path(key: str) -> Path:
    return folder() / hashlib.sha256(key.encode()).hexdigest()


def holds(key: str) -> bool:
    return os.path.exists(_path(key))


def read(key: str) -> bytes | None:
    try:
        stored = _path(key).read_bytes()
    except OSError:
        return None
    # Drivers crash on a damaged binary, so they must never see one.
    digest, payload = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return payload if digest == hashlib.sha256(payload).digest() else None


def write(key: str, payload: bytes) -> None:
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder()) as staging:
            staged = Path(staging, "entry")
            staged.write_bytes(hashlib.sha256(payload).digest() + payload)
            staged.replace(_path(key))

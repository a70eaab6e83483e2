"""Tell what a file is from its first bytes, and what to do when it is not what was asked for."""

import os
import re
from pathlib import Path

HEAD_SIZE = 512
JOURNAL_SUFFIX = ".pdsaving"

# The first match wins. A protobuf program starts with a newline byte, so JSON is told by its opening key.
# The usual kinds lead, since each pattern that is tried has to be compiled.
_SIGNATURES = {
    "pdmodel": rb"\n[\x80-\xff]{0,4}[\0-\x7f]\x08",
    "params": rb"\0\0\0\0[\0-\x10]\0{7}",
    "json": rb'(\xef\xbb\xbf)?\s*\{\s*"',
    "empty": rb"\Z",
    "nb": rb"[\1\2]\0|[\0\3-\x09]\0[ -~]{4}",
    "lfs": rb"version https://git-lfs",
    "html": rb"(?i)\s*<(!doctype|html|\?xml)",
    "pickle": rb"\x80[\2-\5]",
    "onnx": rb"\x08[\1-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]",
    "archive": rb"PK\x03\x04|\x1f\x8b|\xfd7zXZ|BZh\d|.{257}ustar",
}

# Kinds that are never part of an inference model.
FOREIGN = {
    "lfs": "a Git LFS pointer, not the file itself; run `git lfs pull`",
    "html": "a web page; download the model's raw file instead",
    "pickle": (
        "a pickle, such as a training checkpoint (.pdparams), which is never opened; "
        "export an inference model with paddle.jit.save"
    ),
    "onnx": "an ONNX model; run it with an ONNX runtime, or use the Paddle model that it was converted from",
    "archive": "an archive; pass its path alone, as the model",
}
PROGRAMS = ("pdmodel", "json", "nb")
# Sought anywhere in the head, so that a damaged program is reported and does not give way to a stale .pdmodel.
_JSON_PROGRAM = rb'"base_code"\s*:\s*\{|"program"\s*:\s*\{\s*"regions"'


def kind_of(data: bytes) -> str:
    """A key of the signature table, or "unknown"."""
    head = data[:HEAD_SIZE]
    return next((kind for kind, pattern in _SIGNATURES.items() if re.match(pattern, head, re.DOTALL)), "unknown")


def kind_of_file(path: Path) -> str:
    """Anything but a regular file is "unknown"."""
    return kind_of(_head(path)) if os.path.isfile(path) else "unknown"


def holds_program(path: Path) -> bool:
    """Unlike `kind_of`, this tells Paddle's JSON from labels or settings."""
    kind = kind_of_file(path)
    if kind in ("json", "unknown") and os.path.isfile(path):
        return re.search(_JSON_PROGRAM, _head(path)) is not None
    return kind in PROGRAMS


def is_journal(name: str) -> bool:
    return name.startswith(".") and name.endswith(JOURNAL_SUFFIX)


def _head(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(HEAD_SIZE)

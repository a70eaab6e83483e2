"""Match the files on a command line with a model's inputs."""

import os
from pathlib import Path

from ..framework import Error, LoDTensor
from .arrays import read_tensors

# The input's name, if the argument gives one, and the file.
Source = tuple[str, Path]


def split_source(argument: str) -> Source:
    name, _, path = argument.partition("=")
    return (name, Path(path)) if path and not os.path.exists(argument) else ("", Path(argument))


def read_feeds(sources: list[Source], expected: list[str]) -> dict[str, LoDTensor]:
    feeds: dict[str, LoDTensor] = {}
    unnamed = []
    for name, path in sources:
        content = read_tensors(path)
        if isinstance(content, LoDTensor):
            if not name:
                unnamed.append(content)
                continue
            content = {name: content}
        elif name:
            raise Error(f"{path}: an .npz file names its own arrays; leave out {name}=")
        for key, tensor in content.items():
            if key in feeds:
                raise Error(f"{path}: input {key!r} is given twice")
            if key not in expected:
                raise Error(f"{path}: the model has no input {key!r}; its inputs are {expected}")
            feeds[key] = tensor
    remaining = [name for name in expected if name not in feeds]
    if len(unnamed) > len(remaining):
        raise Error(f"{len(feeds) + len(unnamed)} arrays are given, but the model's inputs are {expected}")
    if missing := remaining[len(unnamed) :]:
        raise Error(f"no array is given for {missing}; the model's inputs are {expected}")
    return feeds | dict(zip(remaining, unnamed, strict=True))

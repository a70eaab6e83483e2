"""The ways in which `paddle.jit.load` and `load_inference_model` name a model's files. Private."""

from __future__ import annotations

import os

from ..formats import Loader
from ..framework import Error, Program
from ..inference import _Path, _path_of_prefix, _program_with_prefix


def load_program(
    path: _Path | None, model_filename: str | bytes | None, params_filename: str | bytes | None
) -> Program:
    """`path` is a prefix, or a folder that holds the named files. Without a path, the names are the files' contents."""
    if path is None:
        if not isinstance(model_filename, bytes) or isinstance(params_filename, str):
            raise Error("with no path, model_filename and params_filename must be the files' contents, as bytes")
        return Loader().load_bytes(model_filename, params_filename or b"")
    path = os.fspath(path)
    is_prefix = _program_with_prefix(path) and not os.path.isdir(path)
    if is_prefix or not (model_filename or params_filename):
        return _path_of_prefix(path).load()
    model = _file_in(path, model_filename, ".pdmodel", ".json") if model_filename else path
    params = _file_in(path, params_filename, ".pdiparams") if params_filename else None
    return Loader().load(model, params)


def _file_in(folder: str, name: str | bytes, *extensions: str) -> str:
    """Paddle 2 lets a name go without its extension, and Fluid drops any folders from it."""
    name = os.fsdecode(name)
    for candidate in (*(name + extension for extension in extensions), name, os.path.basename(name)):
        if os.path.isfile(file := os.path.join(folder, candidate)):
            return file
    return os.path.join(folder, name)

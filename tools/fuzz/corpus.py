"""Sound models, recorded while the tests run."""

from __future__ import annotations

import copy
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import paddle_lite_py as pl
from paddle_lite_py.formats.loader import assemble, load_with_files
from paddle_lite_py.formats.sniff import HEAD_SIZE, kind_of
from paddle_lite_py.framework.access import array_of, held_by
from paddle_lite_py.runtime.feeds import in_feed_order

from . import REPOSITORY

Tensors = dict[str, pl.LoDTensor]
_MOST_BYTES = 1 << 18
_MOST_ALIKE = 24


@dataclass
class Model:
    """Descs and weights, or the contents of a program file and a params file."""

    desc: pl.ProgramDesc | None
    weights: Tensors
    feeds: Tensors
    files: tuple[bytes, bytes] | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    instruction_set: str = ""

    def copy(self) -> Model:
        return Model(self.desc and self.desc.copy(), dict(self.weights), dict(self.feeds), self.files)


# By origin ("operator", "program", "json" or "nb"), then in groups of like models, so that rare ones get their turn.
Corpus = dict[str, dict[str, list[Model]]]


def desc_models(corpus: Corpus) -> list[Model]:
    """Those that are descs and weights, not files."""
    return [model for origin in ("operator", "program") for group in corpus[origin].values() for model in group]


def _tensors(scope: pl.Scope, names: list[str]) -> Tensors:
    held = {name: held_by(scope.find_var(name)) for name in names}
    return {name: copy.copy(value) for name, value in held.items() if array_of(value) is not None}


def _weights(program: pl.Program, desc: pl.ProgramDesc) -> Tensors:
    return _tensors(program.scope, [var.name for block in desc.blocks for var in block.vars if var.persistable])


def _around(op: pl.OpDesc, inputs: Tensors, fed: list[str]) -> Model:
    block = pl.BlockDesc()
    for column, name in enumerate(fed):
        block.append_op("feed", {"X": "feed"}, {"Out": name}, col=column)
    block.ops.append(op.copy())
    for column, name in enumerate(op.output_names[:1]):
        block.append_op("fetch", {"X": name}, {"Out": "fetch"}, col=column)
    for name, tensor in inputs.items():
        shape = tuple(tensor.shape()) if name not in fed else (-1,) * len(tensor.shape())
        block.vars.append(pl.VarDesc(name, shape, np.asarray(tensor).dtype, name not in fed, len(tensor.lod())))
    block.vars += [pl.VarDesc(name) for name in op.output_names]
    weights = {name: tensor for name, tensor in inputs.items() if name not in fed}
    return Model(pl.ProgramDesc([block]), weights, {name: inputs[name] for name in fed})


def _add(corpus: Corpus, origin: str, model: Model) -> None:
    types = " ".join(sorted({op.type for block in model.desc.blocks for op in block.ops}))
    size = sum(np.asarray(tensor).nbytes for tensor in (*model.weights.values(), *model.feeds.values()))
    if size <= _MOST_BYTES and len(corpus[origin].get(types, ())) < _MOST_ALIKE:
        corpus[origin].setdefault(types, []).append(model)


def _add_program(corpus: Corpus, program: pl.Program, feeds: Tensors) -> None:
    model = Model(program.origin_program.copy(), _weights(program, program.origin_program), feeds)
    _add(corpus, "program", model)
    # Optimizing it again reaches the operators and attributes that only the optimizer writes.
    twin = assemble(model.desc.copy(), dict(model.weights))
    _add(corpus, "program", Model(twin.optimize_program, _weights(twin, twin.optimize_program), feeds))


def _ocr() -> Model:
    folder = REPOSITORY / "models/ocr"
    program = pl.Loader().load(folder)
    feeds = {program.origin_program.input_names[0]: pl.LoDTensor(np.zeros((1, 1, 32, 32), np.float32))}
    return Model(program.origin_program, _weights(program, program.origin_program), feeds)


def record(tests: list[str]) -> Corpus:
    corpus: Corpus = defaultdict(dict)
    create, load_bytes, run_tensors = pl.ops.create, pl.Loader.load_bytes, pl.Predictor.run_tensors

    def noting_create(op: pl.OpDesc, scope: pl.Scope) -> pl.ops.Operator:
        inputs = _tensors(scope, op.input_names)
        if inputs.keys() == set(op.input_names) and op.type not in ("feed", "fetch") and "sub_block" not in op.attrs:
            _add(corpus, "operator", _around(op, inputs, list(inputs)))
            _add(corpus, "operator", _around(op, inputs, list(inputs)[:1]))
        return create(op, scope)

    def noting_load(loader: pl.Loader, model: bytes, params: bytes = b"") -> pl.Program:
        program = load_bytes(loader, model, params)
        program.files = model, params
        return program

    def noting_run(predictor: pl.Predictor, feeds: Any = ()) -> list[pl.LoDTensor]:
        results, program = run_tensors(predictor, feeds), predictor._program
        values = zip(predictor.input_names, in_feed_order(predictor.input_names, feeds), strict=True)
        named = {name: copy.copy(v) if isinstance(v, pl.LoDTensor) else pl.LoDTensor(v) for name, v in values}
        _add_program(corpus, program, named)
        if files := getattr(program, "files", None):
            _add(corpus, kind_of(files[0][:HEAD_SIZE]), Model(program.origin_program, {}, named, files))
        return results

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pl.ops, "create", noting_create)
        patch.setattr(pl.Loader, "load_bytes", noting_load)
        patch.setattr(pl.Predictor, "run_tensors", noting_run)
        pytest.main(["-qq", "--no-summary", "-p", "no:cacheprovider", *(str(REPOSITORY / test) for test in tests)])
    corpus["program"]["ocr"] = [_ocr()]
    return dict(corpus)


def add_drawn(corpus: Corpus, folder: Path) -> None:
    """Models that Paddle wrote, which have the operators and attributes that the tests leave out."""
    for inputs in sorted(folder.glob("*/inputs.npz")):
        program, paths = load_with_files(inputs.parent)
        with np.load(inputs) as arrays:
            feeds = {name: pl.LoDTensor(arrays[name]) for name in program.origin_program.input_names}
        _add_program(corpus, program, feeds)
        if paths[0].suffix == ".json":
            files = paths[0].read_bytes(), b"".join(path.read_bytes() for path in paths[1:])
            _add(corpus, "json", Model(program.origin_program, {}, feeds, files))

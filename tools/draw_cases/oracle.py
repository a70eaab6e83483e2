"""Writes cases with real Paddle: for each, a folder with a model, its inputs and Paddle's outputs."""

import json
import re
import sys
import zlib
from pathlib import Path

import numpy as np
import paddle
from paddle import static

from .draw import HAS_SCALARS, PADDLE_3, Draw, Tensor
from .isolation import isolated
from .recipes import RECIPES


def _used_inputs(draw: Draw, program: static.Program, outputs: list[Tensor]) -> list[Tensor]:
    """Paddle refuses to save an input that no output depends on."""
    if PADDLE_3:
        return [tensor for tensor in draw.inputs if not tensor.use_empty()]
    ops = [op for block in program._prune(outputs).blocks for op in block.ops]
    used = {name for op in ops for name in op.desc.input_arg_names(with_attr_var=True)}
    return [tensor for tensor in draw.inputs if tensor.name in used]


def _flattened(results: Tensor) -> list[Tensor]:
    if not isinstance(results, list | tuple):
        return [results]
    return [tensor for part in results for tensor in _flattened(part)]


def write_case(folder: Path, seed: int, odd: str) -> None:
    """The folder's name, family.recipe-number, picks the recipe and seeds the draw along with `seed`."""
    draw = Draw(np.random.default_rng([seed, zlib.crc32(folder.name.encode())]), odd)
    paddle.seed(draw.integer(1, 2**30))
    main, startup, executor = static.Program(), static.Program(), static.Executor(paddle.CPUPlace())
    with static.scope_guard(static.global_scope().new_scope()), paddle.utils.unique_name.guard():
        with static.program_guard(main, startup):
            results = RECIPES[folder.name.rpartition("-")[0]](draw)
            outputs = _flattened(results)
            # Paddle saves no model that lacks inputs.
            outputs += [] if _used_inputs(draw, main, outputs) else [draw.x([1]) + 1]
        executor.run(startup)
        inputs = _used_inputs(draw, main, outputs)
        static.save_inference_model(str(folder / "model"), inputs, outputs, executor, program=main)
        # The answers are those of the saved file, from which Paddle has removed what only training needs.
        program, names, fetches = static.load_inference_model(str(folder / "model"), executor)
        answers = executor.run(program, {name: draw.feeds[name] for name in names}, fetches, return_numpy=False)
    if not all(answer._is_initialized() or 0 in answer.shape() for answer in answers):
        raise ValueError("an output was left without a value")
    if not HAS_SCALARS and any(0 in answer.shape() for answer in answers):
        raise ValueError("an empty output has lost its shape and data type")
    np.savez(folder / "inputs.npz", **draw.feeds)
    np.savez(folder / "outputs.npz", *map(np.array, answers))


def main(folder: str, seed: str, draws: str, pattern: str, odd: str) -> None:
    paddle.enable_static()
    names = [f"{recipe}-{number}" for recipe in RECIPES if re.search(pattern, recipe) for number in range(int(draws))]
    refusals = dict(isolated(lambda name: write_case(Path(folder, name), int(seed), odd), names))
    Path(folder, "refusals.json").write_text(json.dumps(refusals, indent=0))


if __name__ == "__main__":
    main(*sys.argv[1:])

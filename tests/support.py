"""Helpers for building operators and programs in tests."""

import cProfile
import pstats

import numpy as np
from rule_checker import disagreements

import paddle_lite_py as pl
from paddle_lite_py.formats.loader import assemble


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype("float32")


def calls_made(function, *arguments):
    """A measure of work, as times are noisy."""
    profile = cProfile.Profile()
    profile.runcall(function, *arguments)
    return pstats.Stats(profile).total_calls


def run_tensors(op_type, inputs, outputs=("Out",), **attrs):
    """Run one operator, and check its rule. `inputs` maps a slot to an array, a LoDTensor or a list of them.

    `outputs` lists slots, or maps each to its number of variables. Returns {slot: LoDTensor, or a list if counted}.
    """
    scope = pl.Scope()
    input_names = {}
    for slot, values in inputs.items():
        values = values if isinstance(values, list) else [values]
        input_names[slot] = [f"in.{slot}.{index}" for index in range(len(values))]
        for name, value in zip(input_names[slot], values, strict=True):
            tensor = scope.var(name).get_tensor()
            # Read-only, so that an operator that writes into its input fails.
            array = np.asarray(value).view()
            array.flags.writeable = False
            tensor.share_data_with(array)
            tensor.set_lod(value.lod() if isinstance(value, pl.LoDTensor) else [])
    counts = outputs if isinstance(outputs, dict) else dict.fromkeys(outputs)
    output_names = {slot: [f"out.{slot}.{index}" for index in range(count or 1)] for slot, count in counts.items()}
    desc = pl.OpDesc(op_type, input_names, output_names, attrs)
    pl.ops.create(desc, scope).run()
    complaints = disagreements(desc, scope)
    assert not complaints, "\n".join(complaints)
    results = {slot: [scope.find_var(name).get_tensor() for name in names] for slot, names in output_names.items()}
    return {slot: tensors if counts[slot] else tensors[0] for slot, tensors in results.items()}


def run_op(op_type, inputs, output="Out", **attrs):
    """The one output of one operator, as an array."""
    return np.asarray(run_tensors(op_type, inputs, [output], **attrs)[output])


class Builder:
    """Writes a one-block program, an operator at a time."""

    def __init__(self):
        self.block = pl.BlockDesc()
        self.weights = {}

    def declare(self, name=None, **fields):
        name = name or f"v{len(self.block.vars)}"
        self.block.vars.append(pl.VarDesc(name, **fields))
        return name

    def input(self, name, shape, dtype="float32", lod_level=0):
        column = sum(op.type == "feed" for op in self.block.ops)
        self.block.ops.append(pl.OpDesc("feed", {"X": ["feed"]}, {"Out": [name]}, {"col": column}))
        return self.declare(name, shape=tuple(shape), dtype=np.dtype(dtype), lod_level=lod_level)

    def weight(self, array):
        array = np.asarray(array)
        name = self.declare(shape=array.shape, dtype=array.dtype, persistable=True)
        self.weights[name] = pl.LoDTensor(array)
        return name

    def op(self, op_type, inputs, output="Out", declared=None, **attrs):
        """Append an operator and return its output's name. An array among `inputs` becomes a weight."""
        slots = {
            slot: [v if isinstance(v, str) else self.weight(v) for v in (value if isinstance(value, list) else [value])]
            for slot, value in inputs.items()
        }
        name = self.declare(shape=declared)
        self.block.ops.append(pl.OpDesc(op_type, slots, {output: [name]}, attrs))
        return name

    def program(self, *outputs):
        block = self.block.copy()
        for column, name in enumerate(outputs):
            block.ops.append(pl.OpDesc("fetch", {"X": [name]}, {"Out": ["fetch"]}, {"col": column}))
        return assemble(pl.ProgramDesc([block]), self.weights)


def single(op_type, feeds, weights=None, output="Out", **attrs):
    """(program, *feeds) for one operator. `output` is a slot, or a list in which one may repeat."""
    b, given, slots, outputs = Builder(), [], {}, {}
    for slot, values in feeds.items():
        for value in values if isinstance(values, list) else [values]:
            array, levels = np.asarray(value), len(value.lod()) if isinstance(value, pl.LoDTensor) else 0
            slots.setdefault(slot, []).append(b.input(f"x{len(given)}", array.shape, array.dtype, levels))
            given.append(value)
    for slot, values in (weights or {}).items():
        slots[slot] = [b.weight(value) for value in (values if isinstance(values, list) else [values])]
    for slot in output if isinstance(output, list) else [output]:
        outputs.setdefault(slot, []).append(b.declare())
    b.block.ops.append(pl.OpDesc(op_type, slots, outputs, attrs))
    return b.program(*[name for names in outputs.values() for name in names]), *given

"""Loops and branches over sub-blocks."""

import numpy as np

from .._native.operator import Operator, register
from ..framework import Error, LoDTensor, Variable
from ._lod import tensor_of


def _copy_value(source: Variable, target: Variable) -> None:
    """Give `target` the tensor or tensor array in `source`. The data is shared; what holds it is not."""
    value = source._value
    if isinstance(value, list):
        target._value = list(value)
    elif isinstance(value, LoDTensor) and value._array is not None:
        target._value = tensor_of(value._array, value._lod)
    else:
        # A name that only the other branch defines. Whatever reads it reports that it has no value.
        target._value = None


def _single(operator: Operator, slot: str) -> int:
    value = operator.input(slot)
    if value.size != 1:
        raise Error(f"input {slot} must hold one value")
    return int(value.item())


def _chosen(operator: Operator, branches: list[Variable]) -> Variable:
    index = _single(operator, "Mask")
    if not 0 <= index < len(branches):
        raise Error(f"Mask is {index}, but there are {len(branches)} branches")
    return branches[index]


@register("while")
class While(Operator):
    pure = False

    def compute(self) -> None:
        body = self.block()
        while _single(self, "Condition"):
            body.run()


@register("conditional_block", "conditional_block_infer")
class ConditionalBlock(Operator):
    pure = False

    def compute(self) -> None:
        if self.attr("is_scalar_condition", False):
            taken = bool(_single(self, "Cond"))
        else:
            # Fluid's IfElse: the branch runs if split_lod_tensor sent it any rows.
            taken = all(array.size for array in self.input_list("Input"))
        if taken:
            self.block().run()


@register("select_input")
class SelectInput(Operator):
    pure = False

    def compute(self) -> None:
        _copy_value(_chosen(self, self.input_vars("X")), self.output_vars("Out")[0])


@register("select_output")
class SelectOutput(Operator):
    pure = False

    def compute(self) -> None:
        _copy_value(self.input_vars("X")[0], _chosen(self, self.output_vars("Out")))


@register("rnn_memory_helper")
class RnnMemoryHelper(Operator):
    def compute(self) -> None:
        self.set_output("Out", self.input("X"), self.lod("X"))


@register("recurrent")
class Recurrent(Operator):
    """Fluid's StaticRNN. Its block declares one step of each input and output under the name of the whole."""

    pure = False

    def compute(self) -> None:
        body = self.block()
        sequences = self.input_list("inputs")
        step_counts = {len(sequence) for sequence in sequences}
        if len(step_counts) != 1 or 0 in step_counts:
            raise Error(f"the inputs must have one number of steps, above 0; got {sorted(step_counts)}")
        step_inputs = self._step_variables(self.inputs["inputs"])
        step_outputs = self._step_variables(self.outputs.get("outputs", []))
        old_states = self._step_variables(self.attr("ex_states", []))
        new_states = self._step_variables(self.attr("states", []))
        states = self.input_list("initial_states")
        if not len(states) == len(old_states) == len(new_states):
            raise Error("initial_states, ex_states and states must be equally long")

        direction = -1 if self.attr("reverse", False) else 1
        results = []
        for step in range(len(sequences[0]))[::direction]:
            values = [*(sequence[step] for sequence in sequences), *states]
            for variable, value in zip(step_inputs + old_states, values, strict=True):
                variable._value = LoDTensor(value)
            body.run()
            states = [np.asarray(variable.get_tensor()) for variable in new_states]
            results.append([np.asarray(variable.get_tensor()) for variable in step_outputs])
        self.set_outputs("outputs", [np.stack(steps[::direction]) for steps in zip(*results, strict=True)])

    def _step_variables(self, names: list[str]) -> list[Variable]:
        scope = self.block().scope
        declared = scope.local_var_names()
        if missing := [name for name in names if name not in declared]:
            raise Error(f"its block does not declare {', '.join(missing)}")
        return [scope.var(name) for name in names]

"""Fluid's StaticRNN."""

import numpy as np

from .._native.operator import Operator, register
from ..framework import Error, LoDTensor, Variable
from ..framework.access import hold


@register("rnn_memory_helper")
class RnnMemoryHelper(Operator):
    def _infer(self) -> None:
        self._declare_as("Out", self._type("X"))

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
                hold(variable, LoDTensor(value))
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

"""Names for the variables that the quantiser adds."""

from ..framework import ProgramDesc


class Names:
    def __init__(self, desc: ProgramDesc) -> None:
        self._taken = {var.name for block in desc.blocks for var in block.vars}
        for op in (op for block in desc.blocks for op in block.ops):
            self._taken.update(op.input_names, op.output_names)

    def new(self, like: str, role: str) -> str:
        name, serial = f"{like}.{role}", 1
        while name in self._taken:
            serial += 1
            name = f"{like}.{role}_{serial}"
        self._taken.add(name)
        return name

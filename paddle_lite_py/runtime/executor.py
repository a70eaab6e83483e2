"""Run a program block by block."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence

from .. import ops
from .._native.block import Block
from .._native.context import Context
from .._native.operator import has_own_compute
from ..framework import Error, LoDTensor, Program, ProgramDesc, Scope, dataflow
from ..framework.access import array_in, array_of, held_by, hold, lod_of, tensor_of
from ..framework.collector import collector_paused
from ..framework.locking import importing
from ..framework.onednn import fusion_in, refusal
from ..framework.phases import split_init
from .block import bind_blocks
from .feeds import declared_inputs, with_declared_sizes
from .settings import Runtime, Settings


def check_operators(program: ProgramDesc) -> None:
    dataflow.check_blocks(program)
    running = [op for index in dataflow.reachable_blocks(program) for op in program.blocks[index].ops]
    for op in running:
        # A user's own operator may heed the fusion.
        if (fusion := fusion_in(op)) and not ((known := ops._find(op.type)) and has_own_compute(known)):
            raise refusal(fusion)
    used = {op.type for op in running}
    if unknown := sorted(op_type for op_type in used if ops._find(op_type) is None):
        raise Error(f"unknown operators: {', '.join(unknown)}. Add your own with paddle_lite_py.ops.register")


def _bytes_in(held: object) -> int:
    if isinstance(held, list | tuple):
        return sum(map(_bytes_in, held))
    # A device's buffer gives its bytes as `size`.
    return getattr(held, "nbytes", getattr(held, "size", 0))


class Executor:
    """Runs a program over its scope: set the input variables, call `run_block`, read the output variables.

    With `optimize=False` it runs the program as saved, an operator at a time. Every variable then stays in the scope,
    and weights are read afresh on each run. Settings left as None come from the current `Runtime`.
    """

    _constants: frozenset[str]

    @collector_paused()
    def __init__(
        self,
        program: Program,
        optimize: bool = True,
        *,
        threads: int | None = None,
        device: str | None = None,
        precision: str | None = None,
        memory: str | None = None,
    ) -> None:
        settings = Runtime(device, threads, precision, memory)._settings()
        self._read(program, optimize, settings, program.scope)
        if not optimize:
            self._constants = frozenset()
        self._start(program.scope, None)
        # Binding the normal net creates its variables, which must not exist while only the init net has run.
        if self._init is None:
            self._bind()

    @classmethod
    def _private(cls, program: Program, optimize: bool, settings: Settings) -> Executor:
        """One that leaves the program's scope alone, with its init net already run."""
        executor = cls.__new__(cls)
        executor._read(program, optimize, settings, program.scope.new_scope())
        executor._start(executor._scope_with_own_state(), None)
        executor._run_init_operators()
        executor._bind()
        return executor

    def _clone(self) -> Executor:
        """A private executor that shares weights, prepared weights and the init net's results with this one."""
        twin = copy.copy(self)
        twin._start(self._scope_with_own_state(), self._context)
        return twin

    def _read(self, program: Program, optimize: bool, settings: Settings, shared_scope: Scope) -> None:
        """Set what clones have in common."""
        check_operators(program.origin_program)
        self.settings, self._optimize, self._shared_scope = settings, optimize, shared_scope
        self._inputs = declared_inputs(program.origin_program)
        self._init, self._desc = split_init(program.origin_program)
        if optimize:
            self._init, self._desc = split_init(program.optimize_program)
        self._constants = frozenset(dataflow.constant_names(self._desc))
        declared = {var.name: var.persistable for block in self._desc.blocks for var in block.vars}
        stored = {name for name, persistable in declared.items() if persistable}
        # A program written by hand need not declare what it writes.
        stored.update(name for op in self._desc.blocks[0].ops for name in op.output_names if name not in declared)
        self._state = stored - self._constants - {var.name for var in (self._init.blocks[0].vars if self._init else ())}

    def _scope_with_own_state(self) -> Scope:
        scope = self._shared_scope.new_scope()
        for name in self._state:
            state = held_by(self._shared_scope.find_var(name))
            hold(scope.var(name), tensor_of(array_of(state), lod_of(state)) if isinstance(state, LoDTensor) else None)
        return scope

    def _start(self, scope: Scope, twin: Context | None) -> None:
        """Set what each clone has for itself."""
        self.scope = scope
        self._context: Context
        low_precision, low_memory = self.settings.precision == "low", self.settings.memory == "low"
        if self.settings.device == "cpu":
            self._context = Context(self.settings.threads, self._constants, twin, low_precision, low_memory)
        else:
            from ..opencl.context import DeviceContext

            context = DeviceContext(self.settings.threads, self._constants, twin, False, low_memory)
            self._context = context.open(self.settings)
        self._blocks: dict[int, Block] = {}

    @collector_paused()
    def _bind(self) -> None:
        kept: set[str] | None = {*self._desc.input_names, *self._desc.output_names}
        if not self._optimize:
            # A device runs nothing but plans, so there the program as saved is planned too.
            kept = None if self.settings.device == "cpu" else {var.name for var in self._desc.blocks[0].vars}
        self._blocks = bind_blocks(self._desc, self.scope, self._context, kept)

    def _drop_operators(self) -> None:
        """Have the next run bind new ones, unless one may remember earlier runs, as `print` and a user's own do."""
        types = {op.type for block in self._desc.blocks for op in block.ops}
        if "print" not in types and not any(map(ops._is_users, types)):
            self._blocks = {}

    def _run_init_operators(self) -> None:
        if self._init is not None:
            for var in self._init.blocks[0].vars:
                self._shared_scope.var(var.name)
            # To the normal net, what this one writes is constant.
            bind_blocks(self._init, self._shared_scope, Context(self.settings.threads), None)[0].run()
            self._init = None

    def run_init(self, shapes: Mapping[str, Sequence[int]] | None = None) -> None:
        """Run the operators marked `run_once`, unless they have run, and pack weights. `run_block` does what is left.

        Packing needs the inputs' shapes: from `shapes`, from the model, or from the tensors in the scope.
        """
        with importing:
            from .packing import pack_weights

        self._run_init_operators()
        if self.settings.device != "cpu":
            # Binding operators sends their weights. A scope of its own keeps the normal net's variables out of sight.
            bind_blocks(self._desc, self.scope.new_scope(), self._context, frozenset())
        elif self._constants:
            pack_weights(self._desc, self.scope, self._context, shapes or {})

    @property
    def prepared_bytes(self) -> int:
        """The size of the weights packed so far."""
        return _bytes_in(list(self._context.prepared.values()))

    def run_block(self, index: int = 0) -> None:
        """Run one block once. Control-flow operators run their own sub-blocks."""
        if not self._blocks or self._blocks[0].abandon_if_torn():
            self._run_init_operators()
            self._bind()
        if index not in self._blocks:
            raise Error(f"the program runs no block {index}; it has {sorted(self._blocks)}")
        try:
            self._blocks[index].run()
        except Error as error:
            fed = {var.name: array_in(self.scope.find_var(var.name)) for var in self._inputs}
            shapes = {name: array.shape for name, array in fed.items() if array is not None}
            raise with_declared_sizes(error, self._inputs, shapes) from error.__cause__
        if self._context.low_memory:
            self._context.release_arena()

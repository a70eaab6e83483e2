from typing import ClassVar

from .compiled import CompiledOperator
from .context import Context

class PlannedOperator(CompiledOperator):
    data_slots: ClassVar[tuple[str, ...]]
    weight_slots: ClassVar[tuple[str, ...]]
    host_slots: ClassVar[tuple[str, ...]]
    moves_items: ClassVar[bool]
    def _pack_weights(self, context: Context) -> None: ...

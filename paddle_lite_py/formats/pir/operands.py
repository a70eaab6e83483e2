"""Bring an operation's operands into the order that its translation reads, or refuse them.

Operands have no names in the file, so translating a list of another length would put tensors in the wrong slots.
"""

from ...framework import Error
from .graph import Node, Value
from .signatures import SIGNATURES

NIGHTLY_VERSION = 0

# With the operations that Paddle defines by hand. `while` takes any number, which its translation checks.
_SIGNATURES = SIGNATURES | {
    "if": ("cond", ""),
    "select_input": ("cond false true", ""),
    "sparse_weight_embedding": SIGNATURES["embedding"],
}


def conform(node: Node, version: int) -> None:
    # Paddle 3.3 gave this name to another operation.
    if node.type == "rms_norm" and "begin_norm_axis" in node.attrs:
        node.type = "fused_rms_norm_quant"
    if node.type not in _SIGNATURES:
        return
    operands, attributes = _SIGNATURES[node.type]
    _conform_operands(node, operands.split())
    # A release's attributes are all known. A nightly build may have one that changes the result.
    if version == NIGHTLY_VERSION and node.type in SIGNATURES:
        unknown = node.attrs.keys() - {*attributes.split(), "persistable"}
        if unknown:
            raise Error(f"attribute {min(unknown)} is not known; export the model with a released Paddle")


def _conform_operands(node: Node, expected: list[str]) -> None:
    if len(node.operands) > len(expected):
        names = ", ".join(word.rstrip("[]?") for word in expected)
        raise Error(f"it has {len(node.operands)} operands; expected {len(expected)} ({names})")
    for index, word in enumerate(expected):
        if index == len(node.operands):
            node.operands.append(_from_attribute(node, word.rstrip("[]?")))
        operand = node.operands[index]
        if operand is None:
            if not word.endswith("?"):
                raise Error(f"operand {index} ({word.rstrip('[]?')}) is missing")
        elif operand.items is not None and "[]" not in word:
            raise Error(f"operand {index} ({word.rstrip('[]?')}) is a list of tensors; expected one tensor")


def _from_attribute(node: Node, name: str) -> Value | None:
    """The last operands of some operations were attributes in older files."""
    if name not in node.attrs:
        return None
    numbers = node.attrs.pop(name)
    return Value(known=numbers if isinstance(numbers, list) else [numbers])

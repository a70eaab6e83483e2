"""Parse the JSON into a graph. Vectors and in-place updates are resolved here, so the graph has neither."""

import json
import operator
from dataclasses import dataclass
from typing import Any

from ...framework import Error
from ...framework.dataflow import MAX_BLOCK_DEPTH
from ...framework.dtypes import BFLOAT16_CODE, DECLARED_DTYPES, DTYPES
from ...framework.errors import FAULTS, describe
from .graph import Node, Region, Value

NEWEST_VERSION = 4

_DTYPE_CODES = {dtype.name: code for code, dtype in DTYPES.items()} | {"bfloat16": BFLOAT16_CODE}
_ELEMENTS = {
    f"t_{tag}": DECLARED_DTYPES[_DTYPE_CODES[name]]
    for tag, name in {
        **{"bool": "bool", "ui8": "uint8", "index": "int64", "c64": "complex64", "c128": "complex128"},
        **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
        **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
        "bf16": "bfloat16",
    }.items()
}
_IGNORED_ATTRS = frozenset({"place", "struct_name", "stop_gradient", "op_role", "chunk_id", "op_callstack"})
# In-place by name, but at inference they change nothing.
_READ_ONLY = frozenset({"batch_norm_", "sync_batch_norm_"})


def parse(data: bytes) -> tuple[Region, int]:
    """The program and the file's version. Nightly builds write 0, 3.0 and its betas 1, 3.1 2, 3.2 3, and 3.3 4."""
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise Error(f"not a Paddle program, or cut short: it does not parse as JSON ({error})") from None
    header = document.get("base_code") if isinstance(document, dict) else None
    if not isinstance(header, dict) or header.get("magic") != "pir":
        raise Error('this JSON is not a Paddle program: it has no "base_code" with magic "pir"')
    if header.get("version") not in range(NEWEST_VERSION + 1):
        raise Error(f"PIR version {header.get('version')!r} is not supported; versions 0 to {NEWEST_VERSION} are")
    parser = _Parser()
    try:
        return parser.region(document["program"]["regions"][0], 0), header["version"]
    except FAULTS as error:
        raise Error(f"malformed PIR program{parser.place}: {describe(error)}") from None


@dataclass(slots=True)
class _Storage:
    """What an id refers to now. The operand and the result of an in-place operation share one."""

    value: Value
    depth: int


class _Parser:
    def __init__(self) -> None:
        self._visible: dict[int, _Storage] = {}
        self.place = ""

    def region(self, source: Any, depth: int) -> Region:
        if depth > MAX_BLOCK_DEPTH:
            raise Error(f"regions nest more than {MAX_BLOCK_DEPTH} deep")
        region, outer_count = Region(), len(self._visible)
        if len(source["blocks"]) > 1:
            raise Error("a region has several blocks")
        for block in source["blocks"]:
            region.args = [_value(arg["TT"]) for arg in block["args"]]
            for arg, value in zip(block["args"], region.args, strict=True):
                self._define(arg["#"], _Storage(value, depth))
            for op in block["ops"]:
                self._operation(op, region, depth)
        while len(self._visible) > outer_count:
            self._visible.popitem()
        return region

    def _define(self, value_id: int, storage: _Storage) -> None:
        if value_id in self._visible:
            raise Error(f"value {value_id} is defined twice")
        if value_id != 0:
            self._visible[value_id] = storage

    def _find(self, value_id: int) -> _Storage | None:
        if value_id == 0:
            return None
        if value_id not in self._visible:
            raise Error(f"value {value_id} is used where it is not defined")
        storage = self._visible[value_id]
        storage.value.used = True
        return storage

    def _operation(self, op: Any, region: Region, depth: int) -> None:
        self.place = f", at operation {op['#']}"
        if op["#"] == "p":
            attrs = {"name": op["A"][3], "persistable": bool(op.get("OA", [True])[0])}
            region.nodes.append(Node("parameter", [], [_value(op["O"]["TT"])], attrs))
            # A weight outlives the run, as if a region around the program defined it.
            self._define(op["O"]["%"], _Storage(region.nodes[-1].out, -1))
            return
        name = op["#"].split(".", 1)[-1]
        sources = [self._find(operand["%"]) for operand in op["I"]]
        node = Node(
            name.removesuffix("_"),
            [source.value if source else None for source in sources],
            [_value(result.get("TT")) for result in op["O"]],
            {a["N"]: _attribute(a["AT"]) for a in op["A"] if _text(a["N"]) not in _IGNORED_ATTRS},
            [self.region(inner, depth + 1) for inner in op.get("regions", ())],
            on_onednn=op["#"].startswith("onednn_op."),
        )
        if name == "data":
            flags = {a["N"]: _attribute(a["AT"]) for a in op.get("OA", ())}
            node.attrs["persistable"] = flags.get("persistable") == [True]
        if name == "yield":
            region.yields = node.operands
        elif not _resolve_vectors(op["#"], node):
            region.nodes.append(node)
        storages = [_Storage(result, depth) for result in node.results]
        if (name.endswith("_") and name not in _READ_ONLY and sources) or name == "array_pop":
            target = sources[1 if name == "assign_out_" else 0]
            if target and storages:
                _update_in_place(node, target, depth)
                storages[0] = target
        for result, storage in zip(op["O"], storages, strict=True):
            self._define(result["%"], storage)


def _resolve_vectors(name: str, node: Node) -> bool:
    """If `node` only packs or unpacks a vector, make its results the values themselves."""
    if name == "0.combine":
        node.results = [Value(items=[node[index] for index in range(len(node.operands))])]
    elif name == "0.split":
        node.results = node[0].tensors
    elif name == "0.slice":
        node.results = [node[0].tensors[node.attrs["index"]]]
    else:
        return False
    return True


def _update_in_place(node: Node, target: _Storage, depth: int) -> None:
    if target.value.is_array:
        node.results[0] = target.value
    elif target.depth == depth:
        # Whoever reads the old id from here on gets the new value, so no variable is written twice.
        target.value = node.out
    else:
        target.value.mutable = True
        node.overwrites = target.value


def _text(source: Any) -> str:
    if not isinstance(source, str):
        raise Error(f"{source!r} is not a name")
    return source


def _tag(source: Any) -> str:
    return _text(source["#"]).split(".", 1)[-1]


def _value(source: Any) -> Value:
    tag = _tag(source) if source else "NULL"
    if tag == "t_vec":
        return Value(items=[_value(item) for item in source["D"]])
    if tag not in ("t_dtensor", "t_dense_tensor_array"):
        return Value()
    element, dims, _layout, *rest = source["D"]
    shape = tuple(max(operator.index(dim), -1) for dim in dims)
    if tag == "t_dense_tensor_array":
        # Its dims are those of whichever element was written last.
        return Value(None, _ELEMENTS.get(_tag(element)), is_array=True)
    return Value(shape, _ELEMENTS.get(_tag(element)), lod_level=len(rest[0]))


def _attribute(source: Any) -> Any:
    """Versions differ in the width of numbers, which Python's do not have."""
    if "VD" in source:
        return float(source["VD"])
    tag, data = _tag(source), source.get("D")
    if tag == "a_array":
        return [_attribute(item) for item in data]
    if tag == "a_dtype":
        return -1 if data.lower().startswith("undefined") else _dtype_code(data)
    if tag == "a_scalar":
        return complex(*data[1:]) if len(data) > 2 else data[1]
    return complex(*data) if tag in ("a_c64", "a_c128") else data


def _dtype_code(name: str) -> int:
    if name not in _DTYPE_CODES:
        raise Error(f"data type {name} is not supported")
    return _DTYPE_CODES[name]

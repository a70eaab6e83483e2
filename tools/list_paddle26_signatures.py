"""Print what Paddle 2.6 declares of each operator, one a line. It needs that Paddle installed.

python tools/list_paddle26_signatures.py > paddle_lite_py/formats/paddle26/signatures.jsonl
"""

import json
import re
from typing import Any

import paddle
from paddle.base import core, framework

# Compiler primitives, one vendor's kernels, and training over several machines.
NOT_FOR_INFERENCE = re.compile(r"_p$|xpu|^(c|sparse|distributed|partial|pull|push|dgc)_(?!concat$|sum$)")
BOOKKEEPING = re.compile(r"op_|with_quant_attr$")
C_TYPES = {"bool": "bool", "int8": "int8_t", "uint8": "uint8_t", "int16": "int16_t", "int32": "int", "int64": "int64_t"}


def signature(proto: Any, versions: dict[str, Any], kernels: list[str]) -> dict[str, Any]:
    attrs = [attr for attr in proto.attrs if not BOOKKEEPING.match(attr.name)]
    defaults = core.get_op_attrs_default_value(proto.type.encode())
    fields = {
        "type": proto.type,
        "version": versions[proto.type].version_id() if proto.type in versions else 0,
        "inputs": [slot.name for slot in proto.inputs],
        "outputs": [slot.name for slot in proto.outputs],
        "required_outputs": [slot.name for slot in proto.outputs if not slot.dispensable and not slot.duplicable],
        "attr_types": {attr.name: attr.type for attr in attrs},
        "defaults": {attr.name: defaults[attr.name] for attr in attrs if attr.name in defaults},
        "tensor_attrs": [attr.name for attr in attrs if attr.support_tensor],
        "hints": sorted(core.get_op_extra_attrs(proto.type)),
        "lacks": [name for name, c in C_TYPES.items() if kernels and not any(f"[{c}]" in key for key in kernels)],
    }
    return {key: value for key, value in fields.items() if value}


def main() -> None:
    if not paddle.__version__.startswith("2.6."):
        raise SystemExit(f"this is Paddle {paddle.__version__}, not 2.6")
    versions, kernels = core.get_op_version_map(), core._get_all_register_op_kernels()
    for proto in sorted(framework.get_all_op_protos(), key=lambda proto: proto.type):
        keys = kernels.get(proto.type, [])
        onednn_only = keys and not any("[PLAIN]" in key for key in keys)
        if not onednn_only and not NOT_FOR_INFERENCE.search(proto.type):
            fields = signature(proto, versions, keys)
            print(json.dumps(fields, separators=(",", ":"), default=lambda scalar: scalar.value()))


if __name__ == "__main__":
    main()

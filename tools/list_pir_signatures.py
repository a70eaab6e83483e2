"""Write formats/pir/signatures.py: what Paddle declares of each operation that the JSON reader translates.

It needs the newest supported Paddle, on Linux x86-64, and `nm`:  python -m tools.list_pir_signatures

The wheel has no ops.yaml, and Python has no view of these declarations, so they are read from the C++ `GetOpInfo`s.
"""

import ctypes
import re
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

import paddle
from paddle.base import libpaddle

from paddle_lite_py.formats import pir

GET_OP_INFO = re.compile(r"_ZN6paddle7dialect\d+(\w+)Op9GetOpInfo(?:B5cxx11)?Ev$", re.MULTILINE)
SPARSE_VARIANTS = ("Sp", "Sr", "Sr_")
# Sizes in libstdc++, and of the structs in op_yaml_info_util.h, each of which starts with a name and a type's name.
STRING_SIZE, VECTOR_SIZE, INPUT_SIZE, ATTRIBUTE_SIZE = 32, 24, 72, 96
UNWRITTEN = b"\xaa"

HEADER = '''"""Operands and attributes in Paddle {version}. tools/list_pir_signatures.py writes this.

An operand that ends in `?` may be absent, and one with `[]` may be a list of tensors.
"""

# ruff: noqa: E501
# fmt: off
SIGNATURES: dict[str, tuple[str, str]] = {{
'''


def string_at(address: int) -> str:
    return ctypes.string_at(*struct.unpack("QQ", ctypes.string_at(address, 16))).decode()


def elements(vector: bytes, size: int) -> range:
    begin, end, _ = struct.unpack("QQQ", vector)
    return range(begin, end, size)


def operand_at(address: int) -> str:
    is_list = re.search("VectorType|IntArray", string_at(address + STRING_SIZE))
    is_optional = ctypes.c_bool.from_address(address + 2 * STRING_SIZE).value
    return string_at(address) + "[]" * bool(is_list) + "?" * is_optional


def declarations() -> Iterator[tuple[str, list[str], list[str]]]:
    """Each operation's name, operands and attributes."""
    library = ctypes.CDLL(libpaddle.__file__)
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", libpaddle.__file__], text=True)
    for match in GET_OP_INFO.finditer(symbols):
        if match[1].endswith(SPARSE_VARIANTS):
            continue
        # A tuple is returned through a hidden argument, last member first: name, ..., attributes, inputs.
        result = ctypes.create_string_buffer(UNWRITTEN * 2048, 2048)
        library[match[0]](result)
        written = result.raw.rstrip(UNWRITTEN)
        inputs, attributes = written[-VECTOR_SIZE:], written[-2 * VECTOR_SIZE : -VECTOR_SIZE]
        yield (
            string_at(ctypes.addressof(result)).removesuffix("_"),
            [operand_at(address) for address in elements(inputs, INPUT_SIZE)],
            [string_at(address) for address in elements(attributes, ATTRIBUTE_SIZE)],
        )


def main() -> None:
    variants: dict[str, list[list[str]]] = {}
    attributes: dict[str, set[str]] = {}
    for name, operands, attribute_names in declarations():
        variants.setdefault(name, []).append(operands)
        attributes.setdefault(name, set()).update(attribute_names)
    lines = []
    for name in sorted(variants.keys() & pir._TRANSLATIONS.keys()):
        # The in-place variant of an operation that makes a tensor takes that tensor too.
        common, longest = min(variants[name], key=len), max(variants[name], key=len)
        operands = common + [f"{extra.removesuffix('?')}?" for extra in longest[len(common) :]]
        lines.append(f'    "{name}": ("{" ".join(operands)}", "{" ".join(sorted(attributes[name]))}"),\n')
    text = HEADER.format(version=paddle.__version__) + "".join(lines) + "}\n"
    Path(pir.__file__).with_name("signatures.py").write_text(text, "utf-8")


if __name__ == "__main__":
    main()

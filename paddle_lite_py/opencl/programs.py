"""Assemble the kernels' sources into programs, build them, and pack their arguments."""

from __future__ import annotations

import contextlib
import functools
import linecache
import re
import struct
import threading
import warnings
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import resources
from typing import Any, cast

import pyopencl as cl

from .._native.formulas import FORMULAS, KINDS
from . import cache
from .device import Device


@dataclass(frozen=True)
class Tile:
    """One form of the convolution kernel: how much a work-group computes, and what its source needs defined."""

    m: int
    n: int
    threads: int
    defines: Mapping[str, int]


def _plain(m: int, n: int, rows: int, step: int) -> tuple[str, Tile]:
    return f"conv_{m}x{n}", Tile(m, n, m // rows * n // 4, {"TILE_M": m, "TILE_N": n, "ROWS": rows, "STEP": step})


def _mma(m: int, n: int, warp_m: int, warp_n: int, stages: int) -> tuple[str, Tile]:
    defines = {"TILE_M": m, "TILE_N": n, "WARP_M": warp_m, "WARP_N": warp_n, "STAGES": stages}
    return f"mma_{m}x{n}", Tile(m, n, 32 * (m // warp_m) * (n // warp_n), defines)


_LAST_CHEAP_KIND = "kRamp"
# Largest first. The last needs the least of a device.
PLAIN_TILES = dict(
    [
        _plain(128, 64, rows=8, step=16),
        _plain(64, 64, rows=4, step=32),
        _plain(128, 16, rows=4, step=32),
        _plain(64, 32, rows=4, step=16),
        _plain(32, 64, rows=2, step=32),
        _plain(32, 32, rows=2, step=32),
        _plain(16, 32, rows=2, step=32),
    ]
)
CPU_TILES = dict([_plain(32, 32, rows=4, step=16)])
MMA_TILES = dict(
    [
        _mma(128, 128, warp_m=64, warp_n=64, stages=3),
        _mma(128, 64, warp_m=64, warp_n=32, stages=3),
        _mma(64, 128, warp_m=32, warp_n=64, stages=3),
        _mma(128, 32, warp_m=32, warp_n=32, stages=3),
        _mma(64, 64, warp_m=32, warp_n=32, stages=4),
        _mma(64, 32, warp_m=16, warp_n=32, stages=4),
        _mma(32, 64, warp_m=16, warp_n=32, stages=6),
    ]
)
DEPTHWISE_FORMS = {"depthwise": {"SIZE": 0, "STRIDE": 0, "PIXELS": 1}} | {
    f"depthwise_{size}x{size}_{stride}": {"SIZE": size, "STRIDE": stride, "PIXELS": 4 // stride}
    for size in (3, 5)
    for stride in (1, 2)
}


@functools.cache
def _text(name: str) -> str:
    return resources.files(__package__).joinpath(f"kernels/{name}.cl").read_text("utf-8")


def _defined(defines: Mapping[str, object]) -> str:
    return "".join(f"#undef {name}\n#define {name} {value}\n" for name, value in defines.items())


@functools.cache
def _formulas() -> str:
    """The two macros that activate.cl needs."""
    branches = []
    for name, body in FORMULAS.items():
        renamed = re.sub(r"\w+\(", r"formula_\g<0>", body)
        branches.append(f"if (kind == {KINDS[name]}) {{ {renamed} }}")
    cheap = KINDS[_LAST_CHEAP_KIND] + 1
    return _defined({"CHEAP_FORMULAS": " ".join(branches[:cheap]), "COSTLY_FORMULAS": " ".join(branches[cheap:])})


def _variants(template: str, forms: Mapping[str, Mapping[str, int]]) -> str:
    return "".join(_defined(defines) + _text(template).replace("VARIANT", name) for name, defines in forms.items())


@dataclass(frozen=True)
class Signature:
    """A kernel's pointer and image parameters, and the fields of the struct that follows them."""

    memory: list[str]
    fields: list[tuple[str, int]]
    layout: struct.Struct

    def pack(self, values: Mapping[str, Any]) -> bytes:
        """A field that is an array or a struct takes a sequence, which zeros fill up."""
        flat: list[float] = []
        for name, count in self.fields:
            if count:
                flat += values[name]
                flat += [0] * (count - len(values[name]))
            else:
                flat.append(values[name])
        return self.layout.pack(*flat)


def _signatures(source: str) -> dict[str, Signature]:
    formats, fields = {"int": "i", "float": "f"}, {}
    for body, name in re.findall(r"typedef struct {([^}]*)} (\w+);", source):
        members = [
            (member, formats[kind] * int(length or 1), kind in ("int", "float") and not length)
            for kind, names in re.findall(r"(\w+) ([^;]+);", body)
            for member, length in re.findall(r"(\w+)(?:\[(\d+)])?", names)
        ]
        formats[name] = "".join(codes for _, codes, _ in members)
        fields[name] = [(member, 0 if is_scalar else len(codes)) for member, codes, is_scalar in members]
    signatures = {}
    for name, parameters in re.findall(r"^kernel[^{]*?void (\w+)\(([^)]*)\)", source, re.MULTILINE):
        *memory, (kind, _) = (parameter.split() for parameter in parameters.split(","))
        signatures[name] = Signature([words[-1] for words in memory], fields[kind], struct.Struct("=" + formats[kind]))
    return signatures


class Programs:
    """The kernels of one device at one precision. A program holds every form that any shape may call for."""

    def __init__(self, device: Device, half: bool) -> None:
        self.device, self.half = device, half
        self.tensor_cores = half and device.tensor_cores
        self._tiles = MMA_TILES if self.tensor_cores else PLAIN_TILES if device.is_gpu else CPU_TILES
        self._built: dict[str, cl.Program] = {}
        self._lock = threading.Lock()
        self._kernels: dict[str, tuple[str, Signature]] = {}

    def source(self, name: str) -> str:
        flags = {"HALF": self.half, "PTX": self.device.tensor_cores, "GPU": self.device.is_gpu}
        head = _defined({flag: int(on) for flag, on in flags.items()} | {"GROUP": self.device.group_size})
        head += _text("common") + _formulas() + _text("activate")
        if name == "conv":
            limits = self.device.handle.max_work_group_size
            forms = {name: tile.defines for name, tile in self._tiles.items() if tile.threads <= limits}
            if self.tensor_cores:
                return head + _text("conv") + _text("tensor_cores") + _variants("conv_mma", forms)
            return head + _text("conv") + _variants("conv_tile", forms)
        if name == "depthwise":
            return head + _text("conv") + _variants("depthwise", DEPTHWISE_FORMS)
        return head + _text(name)

    def require(self, names: Iterable[str]) -> None:
        with self._lock, self.device.failures():
            if missing := sorted(set(names).difference(self._built)):
                with warnings.catch_warnings(), ThreadPoolExecutor() as pool:
                    # NVIDIA's compiler has remarks even under -w.
                    warnings.simplefilter("ignore", cl.CompilerWarning)
                    programs = list(pool.map(self._build, missing))
                for name, program in zip(missing, programs, strict=True):
                    self._built[name] = program
                    self._kernels |= {kernel: (name, each) for kernel, each in _signatures(self.source(name)).items()}

    def _build(self, name: str) -> cl.Program:
        source, device = self.source(name), self.device
        key = device.identity + source
        if binary := cache.read(key):
            with contextlib.suppress(cl.Error):
                return cl.Program(device.context, [device.handle], [binary]).build(["-w"])
        program = cl.Program(device.context, source).build(["-w"])
        cache.write(key, program.binaries[0])
        return program

    def arguments(self, name: str, memory: Mapping[str, Any], fields: Mapping[str, Any]) -> list[Any]:
        """A kernel's arguments in order. Memory that is not given is null."""
        signature = self._kernels[name][1]
        return [*map(memory.get, signature.memory), signature.pack(fields)]

    def kernel(self, name: str) -> cl.Kernel:
        kernel = cl.Kernel(self._built[self._kernels[name][0]], name)
        # pyopencl files the source of each kernel object's wrapper for good, and searches them all for the next name.
        for file_name in [*linecache.cache]:
            if f"pyopencl invoker for '{name}'" in file_name:
                linecache.cache.pop(file_name, None)
        return kernel

    @functools.cached_property
    def tiles(self) -> dict[str, Tile]:
        """Those that the device can launch, given the registers that they came to need."""
        info, handle = cl.kernel_work_group_info.WORK_GROUP_SIZE, self.device.handle
        return {
            name: tile
            for name, tile in self._tiles.items()
            if name in self._kernels and tile.threads <= cast(int, self.kernel(name).get_work_group_info(info, handle))
        }


@functools.cache
def programs_for(device: Device, half: bool) -> Programs:
    return Programs(device, half)

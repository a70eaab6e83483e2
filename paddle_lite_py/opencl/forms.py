"""Every kernel's source, and the forms that it comes in for devices of different limits."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from .._native.accelerator import CELL_KERNELS

_VECTOR_BYTES = 16
LARGEST_GROUP = 256
# The programs are of about equal size, so that they can be compiled side by side.
_DEPTHWISE_PROGRAM, _FIRST_TILE_PROGRAM, _TILES_TO_A_PROGRAM = 1, 2, 2


@dataclass(frozen=True)
class Form:
    """With `defines`, the last of `files` is a template. `threads` is 0 if any work-group will do.

    `tile` is the rows and columns of a work-group's results, and how much of the depth it takes at a time.
    `costs`, in microseconds, are a step's latency, and the time that one core gives to a step and to the epilogue.
    Those with the same `program` are compiled together. So all models share the programs of the tiles.
    """

    name: str
    files: tuple[str, ...]
    defines: Mapping[str, int] = field(default_factory=dict)
    threads: int = 0
    local_bytes: int = 0
    tile: tuple[int, int, int] = (0, 0, 0)
    costs: tuple[float, float, float] = (1, 1, 1)
    program: int = 0


def _plain(
    m: int, n: int, rows: int, step: int, teams: int, costs: tuple[float, float, float] = (1, 1, 1), kind: str = "conv"
) -> Form:
    operand_vectors = m * (step // 4 + 1) + step * n // 4
    vectors = max(operand_vectors, teams * m * n // 4)
    defines = {"TILE_M": m, "TILE_N": n, "ROWS": rows, "STEP": step, "TEAMS": teams, "LOCAL_VECTORS": vectors}
    defines["SEPARABLE"] = int(kind == "separable")
    name, threads = f"{kind}_{m}x{n}x{step}", m // rows * n // 4 * teams
    return Form(name, ("conv", "conv_tile"), defines, threads, vectors * _VECTOR_BYTES, (m, n, step), costs)


def _mma(m: int, n: int, warp_m: int, warp_n: int, stages: int, costs: tuple[float, float, float]) -> Form:
    warp, step = 32, 32
    defines = {"TILE_M": m, "TILE_N": n, "WARP_M": warp_m, "WARP_N": warp_n, "STAGES": stages}
    threads, local_bytes = warp * (m // warp_m) * (n // warp_n), stages * 2 * step * (m + n)
    return Form(
        f"mma_{m}x{n}", ("conv", "tensor_cores", "conv_mma"), defines, threads, local_bytes, (m, n, step), costs
    )


def _matmul(side: int, step: int) -> Form:
    local_bytes, size = 2 * step * (side + 1) * _VECTOR_BYTES, 4 * side
    defines = {"SIDE": side, "STEP": step}
    return Form(f"matmul_{size}", ("matmul", "matmul_tile"), defines, side * side, local_bytes, (size, size, step))


def _depthwise(name: str, size: int, stride: int, pixels: int) -> Form:
    defines = {"SIZE": size, "STRIDE": stride, "PIXELS": pixels}
    return Form(name, ("conv", "depthwise"), defines, program=_DEPTHWISE_PROGRAM)


def _in_own_programs(*tiles: Form) -> list[Form]:
    return [
        replace(tile, program=_FIRST_TILE_PROGRAM + position // _TILES_TO_A_PROGRAM)
        for position, tile in enumerate(tiles)
    ]


# A convolution chooses among all of these that fit. Each adds 0.3 s or more to a first run, and others gained under 3%.
# The costs were fitted to timings on an H200, which benchmarks/gpu_tiles.py repeats.
PLAIN_TILES = _in_own_programs(
    _plain(128, 16, rows=4, step=32, teams=1, costs=(0.36, 0.45, 0.69)),
    _plain(16, 32, rows=4, step=128, teams=8, costs=(0.20, 0.58, 0.74)),
    _plain(32, 64, rows=8, step=64, teams=4, costs=(0.00, 0.99, 1.13)),
    _plain(64, 64, rows=8, step=32, teams=2, costs=(0.13, 0.82, 1.12)),
)
MMA_TILES = _in_own_programs(
    _mma(128, 64, warp_m=64, warp_n=32, stages=3, costs=(0.03, 0.31, 0.84)),
    _mma(128, 32, warp_m=32, warp_n=32, stages=3, costs=(0.00, 0.29, 0.43)),
    _mma(64, 32, warp_m=16, warp_n=32, stages=4, costs=(0.01, 0.18, 0.23)),
    _mma(32, 64, warp_m=16, warp_n=32, stages=6, costs=(0.00, 0.17, 0.34)),
)
# If none does, or on a CPU, it gets the first of these that fits.
SMALL_TILES = [
    _plain(32, 32, rows=4, step=16, teams=1),
    _plain(16, 16, rows=4, step=16, teams=1),
    _plain(4, 4, rows=4, step=4, teams=1),
]

_BY_FILES = {
    ("movement",): ("map", "repack", "function", "gather_blocks", "pad"),
    ("conv",): ("conv_finish",),
    ("matmul",): ("mask_scores",),
    ("reduce",): ("reduce", "softmax", "layer_norm", "group_norm", "best_class", "top_k"),
    ("resample",): ("pool", "resize", "blend", "spread"),
    ("sampling",): ("grid_sample", "roi_align"),
    ("sequences",): ("pool_sequences", "best_path"),
    ("detection",): ("yolo_box", "shortlist"),
    ("images",): ("buffer_to_image", "image_to_buffer", "add_images"),
}
_FUSED_FILES = ("reduce", "matmul", "fused")

# For each name that a lowering may ask for, the first of these that fits is used.
FORMS: dict[str, list[Form]] = {name: [Form(name, files)] for files, names in _BY_FILES.items() for name in names}
FORMS["matmul"] = [_matmul(8, 16), _matmul(4, 16), _matmul(1, 4)]
FORMS["depthwise"] = [_depthwise("depthwise", 0, 0, 1)]
for _size in (3, 5):
    for _stride in (1, 2):
        _name = f"depthwise_{_size}x{_size}_{_stride}"
        FORMS[_name] = [_depthwise(_name, _size, _stride, 4 // _stride)]
for _cell, _name in enumerate(CELL_KERNELS):
    FORMS[_name] = [Form(_name, ("sequences", "recurrence"), {"CELL": _cell})]

# These only save launches, so a device may do without them.
OPTIONAL_FORMS = {
    "separable": [replace(_plain(16, 32, rows=4, step=128, teams=8, kind="separable"), program=_DEPTHWISE_PROGRAM)],
    "attention": [Form("attention", _FUSED_FILES, local_bytes=9 << 10)],
    "excitation": [Form("excitation", _FUSED_FILES, local_bytes=8 << 10)],
}

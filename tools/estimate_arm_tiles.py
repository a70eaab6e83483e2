"""Estimate, with llvm-mca, how near the inner loops of the ARM tiles come to each core's multiply-add peak.

Usage: python tools/estimate_arm_tiles.py LLVM_MCA COMPILER [FLAG...]

It fails if a loop spills, or falls short on a core that runs out of order. The model assumes that every load hits L1.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

KERNELS = Path(__file__).parents[1] / "pyx" / "kernels"
FLAGS = ["-std=c++17", "-O2", "-g0", "-DPL_ISA=baseline", "-fno-wrapv", "-fno-math-errno", "-fno-strict-aliasing"]
IN_ORDER, OUT_OF_ORDER = ("cortex-a55",), ("cortex-a76", "neoverse-n1")
LEAST_SHARE = 0.85
PRODUCT = re.compile(r"(fmla|sdot|smlal2?)\b")


class Tile(NamedTuple):
    name: str
    source: str
    # Part of the function's mangled name, which has its template arguments.
    symbol: str


TILES = [
    Tile("float32, 6x12", "gemm_tile.cpp", "multiply_tilesILi6ELi3ELi0E"),
    Tile("float32, 5x16", "gemm_tile.cpp", "multiply_tilesILi5ELi4ELi0E"),
    Tile("float32, 8x8", "gemm_tile.cpp", "multiply_tilesILi8ELi2ELi0E"),
    Tile("fp16, 8x16", "narrow/neon_tiles.cpp", "Fp16ELi8ELi2E"),
    Tile("int8 dot product, 5x16", "narrow/neon_tiles.cpp", "Int8QuadsELi5ELi4E"),
    Tile("int8 pairs, 5x16", "narrow/neon_tiles.cpp", "Int8PairsELi5ELi4E"),
]


def output_of(command: list[str], text: str = "") -> str:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def compiled(compiler: tuple[str, ...], source: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        assembly = Path(folder, "tiles.s")
        subprocess.run([*compiler, *FLAGS, "-w", "-S", "-o", assembly, KERNELS / source], check=True)
        return assembly.read_text("utf-8")


def products_in(loop: list[str]) -> list[str]:
    return [line for line in loop if PRODUCT.match(line)]


def inner_loop(assembly: str, symbol: str) -> list[str]:
    """Of the function's loops that are a single block, the one with the most products."""
    function = re.search(rf"^\w*{symbol}\w*:.*?^\s*\.size", assembly, re.MULTILINE | re.DOTALL)
    if function is None:
        sys.exit(f"the compiler has inlined or renamed {symbol}")
    loops, label, block = [], "", []
    for line in function[0].splitlines():
        line = line.partition("//")[0].strip()
        if line.endswith(":"):
            label, block = line[:-1], []
        elif line and not line.startswith((".", "#")):
            block.append(line)
            if line.endswith(label):
                loops.append(block.copy())
    return max(loops, key=lambda loop: len(products_in(loop)))


def cycles(llvm_mca: str, core: str, loop: list[str]) -> int:
    report = output_of([llvm_mca, "-mtriple=aarch64", f"-mcpu={core}"], "\n".join(loop))
    return int(report.partition("Total Cycles:")[2].split()[0])


def share_of_peak(llvm_mca: str, core: str, loop: list[str]) -> float:
    """The peak is the same instructions alone, each with a register of its own so that none waits for another."""
    registers = range(8, 32)
    alone = []
    for position, product in enumerate(products_in(loop)):
        operands = iter([registers[position % len(registers)], 0, 1])
        alone.append(re.sub(r"\bv\d+", lambda _, operands=operands: f"v{next(operands)}", product))
    return cycles(llvm_mca, core, alone) / cycles(llvm_mca, core, loop)


def main(llvm_mca: str, *compiler: str) -> bool:
    sources = {tile.source for tile in TILES}
    assembly = {source: compiled(compiler, source) for source in sources}
    print(f"{'tile':<24}{'spills':>8}", *(f"{core:>12}" for core in IN_ORDER + OUT_OF_ORDER))
    passed = True
    for tile in TILES:
        loop = inner_loop(assembly[tile.source], tile.symbol)
        spills = sum("[sp" in line or "[x29" in line for line in loop)
        shares = {core: share_of_peak(llvm_mca, core, loop) for core in IN_ORDER + OUT_OF_ORDER}
        print(f"{tile.name:<24}{spills:>8}", *(f"{share:>12.0%}" for share in shares.values()))
        passed &= not spills and all(shares[core] >= LEAST_SHARE for core in OUT_OF_ORDER)
    return passed


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    sys.exit(not main(*sys.argv[1:]))

"""Build each pyx/FOLDER/NAME.pyx as paddle_lite_py._native.NAME, and the kernels once for each instruction set."""

import functools
import os
import platform
import re
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_namespace_packages, setup
from setuptools.command.build_ext import build_ext

WINDOWS = sys.platform == "win32"
SOURCES = Path("pyx")
KERNELS = SOURCES / "kernels"
# This module holds the kernel tables; the others reach them through it.
KERNEL_HOST = "context"

BASE_FLAGS = ["/std:c++17"] if WINDOWS else ["-std=c++17", "-O2", "-g0", "-fvisibility=hidden"]
# Cython takes the offset of an operator's weak references in a struct that also has C++ members.
BASE_FLAGS += [] if WINDOWS else ["-Wno-invalid-offsetof"]
# GCC cannot see that a shape holds as many sizes as its rank.
BASE_FLAGS += [] if WINDOWS else ["-Wno-maybe-uninitialized"]
# For tools/test_sanitizers.sh. Kernels form pointers outside their buffers, to prefetch and to pad.
SANITIZER_FLAGS = (
    ["-fsanitize=address,undefined", "-fno-sanitize=pointer-overflow", "-fno-sanitize-recover=all", "-DPL_SANITIZE"]
    if os.environ.get("PADDLE_LITE_PY_SANITIZE")
    else []
)
BASE_FLAGS += [*SANITIZER_FLAGS, "-O1", "-g1"] if SANITIZER_FLAGS else []
KERNEL_FLAGS = [] if WINDOWS else ["-fno-wrapv", "-fno-math-errno", "-fno-strict-aliasing", "-Wno-uninitialized"]
INSTRUCTION_SETS: dict[str, list[str]] = {"baseline": []}
# A universal2 Python names two architectures, of which this machine's is built.
if sysconfig.get_platform().replace("universal2", platform.machine()).endswith(("x86_64", "amd64")):
    INSTRUCTION_SETS["avx2"] = ["/arch:AVX2"] if WINDOWS else ["-mavx2", "-mfma"]
    INSTRUCTION_SETS["avx512"] = (
        ["/arch:AVX512"] if WINDOWS else ["-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl", "-mfma"]
    )


# The compiler uses these only where the source asks, so they are safe on any AVX-512 CPU.
AMX_FLAGS = [] if WINDOWS else ["-mavx512bf16", "-mavx512vnni", "-mamx-tile", "-mamx-bf16", "-mamx-int8"]


class BuildWithKernels(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def run(self) -> None:
        super().run()
        native = Path(self.get_ext_fullpath(f"paddle_lite_py._native.{KERNEL_HOST}")).parent
        (native / "families.txt").write_text(family_index(), encoding="utf-8")

    def build_extension(self, extension: Extension) -> None:
        if extension.name.endswith(f".{KERNEL_HOST}"):
            jobs = [(isa, source) for isa in INSTRUCTION_SETS for source in sorted(KERNELS.rglob("*.cpp"))]
            with ThreadPoolExecutor(self.parallel) as pool:
                extension.extra_objects = list(pool.map(lambda job: self.compile_kernel(*job), jobs))
            extension.depends += extension.extra_objects
        super().build_extension(extension)

    def compile_kernel(self, isa: str, source: Path) -> str:
        folder = os.path.join(self.build_temp, isa)
        built = Path(self.compiler.object_filenames([str(source)], output_dir=folder)[0])
        changed = max(path.stat().st_mtime for path in (Path(__file__), source, *headers_of(source)))
        if self.force or not built.exists() or built.stat().st_mtime < changed:
            amx = AMX_FLAGS if (isa, source.stem) == ("avx512", "amx") else []
            flags = BASE_FLAGS + KERNEL_FLAGS + INSTRUCTION_SETS[isa] + amx
            self.compiler.compile([str(source)], output_dir=folder, macros=[("PL_ISA", isa)], extra_postargs=flags)
        return str(built)


def family_index() -> str:
    """A line for each module that registers operators: its name, and the types that its source shows.

    It only tells paddle_lite_py.ops where to look first. A type that is missing here is found too, more slowly.
    """
    modules = {f"_native.{path.stem}": path for path in sorted(SOURCES.glob("ops/*.pyx"))}
    modules |= {f"ops.{path.stem}": path for path in sorted(Path("paddle_lite_py/ops").glob("[a-z]*.py"))}
    lines = [[name, *registered_types(path.read_text(encoding="utf-8"))] for name, path in modules.items()]
    return "".join(" ".join(line) + "\n" for line in lines)


def registered_types(source: str) -> list[str]:
    """The strings in calls of `register`, and in the tables that those name. The fields of an f-string become *."""
    arguments = " ".join(re.findall(r"\bregister\(([^)]*)\)", source))
    for table in re.findall(r"\b_?[A-Z][A-Z_]+\b", arguments):
        # From its assignment to the next line that is not indented, and every line that adds to it.
        arguments += " ".join(re.findall(rf"^(?:cdef \w+ )?{table}\b.*(?:\n[ )}}\]].*)*", source, re.MULTILINE))
    return list(dict.fromkeys(re.findall(r'"([\w*]+)"', re.sub(r"\{\w+\}", "*", arguments))))


@functools.cache
def headers_of(source: Path) -> frozenset[Path]:
    """The project's headers that a C++ file includes, at any depth."""
    names = re.findall(r'^#include "(.+)"', source.read_text(encoding="utf-8"), re.MULTILINE)
    places = [(folder / name).resolve() for name in names for folder in (source.parent, SOURCES)]
    direct = [path for path in places if path.is_file()]
    return frozenset(direct).union(*map(headers_of, direct))


def extensions() -> list[Extension]:
    modules = [
        Extension(
            f"paddle_lite_py._native.{source.stem}",
            [str(source)],
            language="c++",
            include_dirs=["pyx"],
            extra_compile_args=BASE_FLAGS + os.environ.get("PADDLE_LITE_PY_MODULE_FLAGS", "").split(),
            extra_link_args=[*(SANITIZER_FLAGS or ["-s"]), "-pthread"] if sys.platform == "linux" else [],
        )
        for source in sorted(SOURCES.glob("*/*.pyx"))
    ]
    modules = cythonize(
        modules,
        build_dir="build/cython",
        nthreads=(os.cpu_count() or 1) if sys.platform == "linux" else 0,
        include_path=[declarations_as_package()],
        compiler_directives={"language_level": 3, "auto_pickle": False, "autotestdict": False},
    )
    for module in modules:
        module.depends = [str(header) for header in headers_of(Path(module.sources[0]))]
    return modules


def declarations_as_package() -> str:
    """Cython finds a .pxd by its module's dotted name, so mirror them under that path."""
    package = Path("build/pxd/paddle_lite_py/_native")
    package.mkdir(parents=True, exist_ok=True)
    for folder in (package, package.parent):
        (folder / "__init__.py").touch()
    for source in SOURCES.glob("*/*.pxd"):
        mirror = package / source.name
        if not mirror.exists() or mirror.read_bytes() != source.read_bytes():
            mirror.write_bytes(source.read_bytes())
    return "build/pxd"


setup(
    packages=[*find_namespace_packages(include=["paddle_lite_py*"]), "paddle_lite_py._demo"],
    package_dir={"paddle_lite_py._demo": "models/ocr"},
    package_data={
        "paddle_lite_py": ["py.typed", "_native/*.pyi", "formats/paddle26/*.jsonl", "opencl/kernels/*.cl"],
        "paddle_lite_py._demo": ["model", "params", "line.npy"],
    },
    ext_modules=extensions(),
    cmdclass={"build_ext": BuildWithKernels},
)

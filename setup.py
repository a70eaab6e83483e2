"""Build pyx/ into one library: a module for each FOLDER/NAME.pyx, and the kernels once for each instruction set."""

import functools
import os
import platform
import re
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from Cython.Build import cythonize
from setuptools import Extension, find_namespace_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import PlatformError

SOURCES = Path("pyx")
KERNELS = SOURCES / "kernels"
LIBRARY = "paddle_lite_py._native.library"
# Such as linux-x86_64. A universal2 Python names two architectures, of which this machine's is built.
PLATFORM = sysconfig.get_platform().replace("universal2", platform.machine())

CYTHON_DIRECTIVES = {"language_level": 3, "auto_pickle": False, "autotestdict": False, "freethreading_compatible": True}

BASE_FLAGS = ["-std=c++17", "-O2", "-g0", "-fvisibility=hidden"]
# Cython takes the offset of an operator's weak references in a struct that also has C++ members.
BASE_FLAGS += ["-Wno-invalid-offsetof"]
# Not every module and instruction set calls every helper.
BASE_FLAGS += ["-Wno-unused-function", "-Wno-unneeded-internal-declaration"]
# GCC cannot see that a shape holds as many sizes as its rank. Each compiler has warnings that the other lacks.
BASE_FLAGS += ["-Wno-maybe-uninitialized", "-Wno-unknown-warning-option"]
# For tools/test_sanitizers.sh. Kernels form pointers outside their buffers, to prefetch and to pad.
SANITIZER_FLAGS = (
    ["-fsanitize=address,undefined", "-fno-sanitize=pointer-overflow", "-fno-sanitize-recover=all", "-DPL_SANITIZE"]
    if os.environ.get("PADDLE_LITE_PY_SANITIZE")
    else []
)
BASE_FLAGS += [*SANITIZER_FLAGS, "-O1", "-g1"] if SANITIZER_FLAGS else []
# Builds what a CPU without kernels of its own gets.
IS_PORTABLE = bool(os.environ.get("PADDLE_LITE_PY_PORTABLE"))
BASE_FLAGS += ["-DPL_PORTABLE"] if IS_PORTABLE else []
# Without contraction, a box's overlap or a pixel's position rounds on ARM as it does on x86.
MODULE_FLAGS = [f"-I{SOURCES}", "-ffp-contract=off"]
MODULE_FLAGS += os.environ.get("PADDLE_LITE_PY_MODULE_FLAGS", "").split()
KERNEL_FLAGS = ["-fno-wrapv", "-fno-math-errno", "-fno-strict-aliasing", "-Wno-uninitialized"]
INSTRUCTION_SETS: dict[str, list[str]] = {"baseline": []}
if PLATFORM.endswith(("x86_64", "amd64")) and not IS_PORTABLE:
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma"]
    INSTRUCTION_SETS["avx512"] = ["-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl", "-mfma"]
# The compiler uses these only where the source asks, so they are safe on any AVX-512 CPU.
AMX_FLAGS = ["-mavx512bf16", "-mavx512vnni", "-mamx-tile", "-mamx-bf16", "-mamx-int8"]


class Compilation(NamedTuple):
    source: Path
    folder: str
    flags: list[str]


class BuildLibrary(build_ext):
    """setuptools would compile one extension's sources in turn, with the same flags, and all of them each time."""

    def run(self) -> None:
        super().run()
        native = Path(self.get_ext_fullpath(LIBRARY)).parent
        (native / "families.txt").write_text(family_index(), encoding="utf-8")

    def get_export_symbols(self, extension: Extension) -> list[str]:
        """Each module exports its own entry."""
        return []

    def build_extension(self, extension: Extension) -> None:
        if self.compiler.compiler_type == "msvc":
            raise PlatformError("MSVC cannot compile the kernels; make a Windows wheel with tools/build-wheels")
        with ThreadPoolExecutor(self.parallel or os.cpu_count()) as pool:
            extension.extra_objects = list(pool.map(self.compile, [*kernel_compilations(), *module_compilations()]))
        extension.depends = extension.extra_objects
        super().build_extension(extension)

    def compile(self, job: Compilation) -> str:
        folder = os.path.join(self.build_temp, job.folder)
        built = Path(self.compiler.object_filenames([str(job.source)], output_dir=folder)[0])
        changed = max(path.stat().st_mtime for path in (Path(__file__), job.source, *headers_of(job.source)))
        if self.force or not built.exists() or built.stat().st_mtime < changed:
            self.compiler.compile([str(job.source)], output_dir=folder, extra_postargs=BASE_FLAGS + job.flags)
        return str(built)


def kernel_compilations() -> list[Compilation]:
    jobs = []
    for isa, isa_flags in INSTRUCTION_SETS.items():
        for source in sorted(KERNELS.rglob("*.cpp")):
            amx = AMX_FLAGS if (isa, source.stem) == ("avx512", "amx") else []
            jobs.append(Compilation(source, isa, [f"-DPL_ISA={isa}", *KERNEL_FLAGS, *isa_flags, *amx]))
    return jobs


def module_compilations() -> list[Compilation]:
    """Runs Cython."""
    sources = sorted(SOURCES.glob("*/*.pyx"))
    modules = cythonize(
        [Extension(f"paddle_lite_py._native.{source.stem}", [str(source)], language="c++") for source in sources],
        build_dir="build/cython",
        nthreads=(os.cpu_count() or 1) if sys.platform == "linux" else 0,
        include_path=[declarations_as_package()],
        compiler_directives=CYTHON_DIRECTIVES,
    )
    return [Compilation(Path(module.sources[0]), "modules", MODULE_FLAGS) for module in modules]


def family_index() -> str:
    """A line for each compiled module and each module of operators: its name, and the types that its source shows.

    The types only tell paddle_lite_py.ops where to look first. One that is missing here is found too, more slowly.
    """
    modules = {f"_native.{path.stem}": path for path in sorted(SOURCES.glob("*/*.pyx"))}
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


def library() -> Extension:
    """One library holds one copy of the C++ runtime, where a wheel has to bring its own."""
    link_flags = [*(SANITIZER_FLAGS or ["-s"]), "-pthread"] if PLATFORM.startswith("linux") else []
    return Extension(LIBRARY, [], language="c++", extra_link_args=link_flags)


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


# Cython's worker processes import this file again.
if __name__ == "__main__":
    setup(
        packages=[*find_namespace_packages(include=["paddle_lite_py*"]), "paddle_lite_py._demo"],
        package_dir={"paddle_lite_py._demo": "models/ocr"},
        package_data={
            "paddle_lite_py": ["py.typed", "_native/*.pyi", "formats/paddle26/*.jsonl", "opencl/kernels/*.cl"],
            "paddle_lite_py._demo": ["model", "params", "line.npy"],
        },
        ext_modules=[library()],
        cmdclass={"build_ext": BuildLibrary},
    )

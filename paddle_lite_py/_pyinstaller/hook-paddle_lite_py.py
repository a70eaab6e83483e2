"""Operators are imported from a list, and compiled modules hide their imports, so name them all."""

from PyInstaller.utils.hooks import collect_data_files, collect_dynamic_libs, collect_submodules

# The OpenCL package does not import without its extra, and is then left out.
hiddenimports = collect_submodules("paddle_lite_py", filter=lambda name: "._pyinstaller" not in name, on_error="ignore")
datas = collect_data_files("paddle_lite_py", excludes=["**/*.pyi"])
binaries = collect_dynamic_libs("paddle_lite_py", search_patterns=["*.so", "*.pyd"])

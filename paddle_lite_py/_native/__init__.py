"""The compiled modules, built from pyx/. Private. They are all in one library, where this finds them."""

import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, ModuleSpec

_FOLDER = __path__[0]
_LIBRARY = os.path.join(_FOLDER, f"library{EXTENSION_SUFFIXES[0]}")


def _read_families() -> dict[str, list[str]]:
    package = __name__.rpartition(".")[0]
    with open(os.path.join(_FOLDER, "families.txt"), encoding="utf-8") as lines:
        return {f"{package}.{module}": listed for module, *listed in map(str.split, lines)}


# Each compiled module and each module of operators, with the types that setup.py saw in it. One may be a pattern.
FAMILIES = _read_families()


class _Finder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in FAMILIES or not name.startswith(__name__):
            return None
        return ModuleSpec(name, ExtensionFileLoader(name, _LIBRARY), origin=_LIBRARY)


sys.meta_path.insert(0, _Finder())

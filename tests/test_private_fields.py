"""Only framework/ touches the private fields of Scope, Variable and LoDTensor. Others use framework/access.py."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = ("paddle_lite_py", "pyx", "tools", "benchmarks", "examples")
# A field of another object than `self`, or its name as getattr takes it.
USE = re.compile(r"""(?:(?<!\bself)(?<=[\w)\]])\.|["'])(_value|_array|_lod|_vars)\b""")
# The tensor handles of Paddle's API have a field of this name of their own.
OWN_FIELDS = {("paddle_lite_py/inference.py", "_value"), ("paddle_lite_py/lite.py", "_value")}


def uses_in(name, text):
    for number, line in enumerate(text.splitlines(), 1):
        if not line.startswith(("from ", "import ")):
            yield from (f"{name}:{number}: {field}" for field in USE.findall(line) if (name, field) not in OWN_FIELDS)


def test_the_search_finds_each_form():
    text = 'a._lod\nf()._array\ngetattr(v, "_value")\nself._value\nv._values\nfrom ._lod import spans'
    assert list(uses_in("m.py", text)) == ["m.py:1: _lod", "m.py:2: _array", "m.py:3: _value"]


def test_private_fields_stay_in_the_framework():
    sources = [path for folder in FOLDERS for kind in ("*.py", "*.pyx") for path in (ROOT / folder).rglob(kind)]
    outside = [path for path in sources if path.parent != ROOT / "paddle_lite_py" / "framework"]
    assert outside
    uses = [use for path in outside for use in uses_in(path.relative_to(ROOT).as_posix(), path.read_text("utf-8"))]
    assert not uses, "\n".join(uses)
